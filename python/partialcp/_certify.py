"""What an audit and a gate share: best labels, and their result.

A row's *doubt* is the probability of the labels other than its best.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partialcp import _core
from partialcp._errors import InputError, Message, Wording
from partialcp._inputs.classes import Classes
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.set_forms import offsets_of
from partialcp._native import Array, Ragged, Rows, Scoring
from partialcp._rules.guarantee import Guarantee
from partialcp._rules.rule import Scan


def best_labels(
    rows: Rows,
    scoring: Scoring,
    n_rows: int,
    threads: int | None = None,
    to_calibrate: bool = False,
) -> tuple[Array, Array]:
    """Returns each row's most probable column and its doubt, within its candidates if any.

    With `to_calibrate`, the column is -1 where a top-k list may hold it only for being the truth.
    """
    columns = np.empty(n_rows, np.int32)
    doubts = np.empty(n_rows)
    _core.best_labels(rows, scoring, to_calibrate, columns, doubts, threads)
    return columns, doubts


class GuessCounts(NamedTuple):
    """How many guesses were right, wrong or of unused rows, by doubt. They merge in any order."""

    counts: Counter[str]

    def merge(self, other: GuessCounts, _groups: object) -> None:
        self.counts.update(other.counts)


def count_guesses(scan: Scan, covers_any: bool) -> GuessCounts:
    """Judges the best label of each row that calibrates, and counts the other rows too."""
    if scan.rows.groups is not None:
        fix = Wording("drop groups", "skip their column with --ignore")
        raise InputError(Message("a gate has one cut for all rows; ", fix))
    batch, _, _, matrix = scan.given
    try:
        labels, doubts = best_labels(
            Rows(matrix.native()), scan.scoring, matrix.n_rows, scan.threads, to_calibrate=True
        )
    except InputError as error:
        if scan.kept is None or error.row is None:
            raise
        # The caller would look this row up among those that calibrate.
        located = batch._place.locate(error, scan.classes)
        place = located.place or f"row {located.row}"
        raise InputError(error.problem, None, located.column, place) from None
    candidates = scan.rows.candidates
    assert candidates is not None
    counts = _core.count_guesses(labels, doubts, candidates, scan.kept, covers_any, scan.threads)
    return GuessCounts(Counter(counts))


@dataclass(frozen=True, eq=False, repr=False)
class CertifiedLabels:
    """A label for each row, and which of them are accepted. Arrays are in the input's order.

    Attributes:
        labels: Each row's best label, as the class's name, or the expert's where it was checked.
        confidence: From an audit: the probability that the label is right, as fitted to the sample;
            1 where it was checked, and NaN where no answer bears on it. From a gate: the model's
            own probability, which only ranks rows.
        accepted: Whether the guarantee covers the row. The other rows need review.
        checked: Whether an expert gave the label. Such rows are accepted.
        guarantee: The bound on the share of wrong labels among the accepted rows.
        classes: The label of each of the model's columns.
        index: The input's pandas index, or None.
    """

    __module__ = "partialcp"

    labels: Array
    confidence: NDArray[np.float64]
    accepted: NDArray[np.bool_]
    checked: NDArray[np.bool_]
    guarantee: Guarantee
    classes: list[Any]
    index: Any = None
    _by_class: Callable[[], Any] | None = field(default=None, kw_only=True)

    def by_class(self) -> Any:
        """Returns an Arrow table of what an audit accepted and found wrong in each class.

        The bound is on all classes together, so this is where one of them may stand out.
        docs/certified.md describes the columns.
        """
        if self._by_class is None:
            raise InputError("only an audit's sample tells classes apart; evaluate a gate's labels")
        return self._by_class()

    def __partialcp_index__(self) -> Any:
        return self.index

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        accepted = int(self.accepted.sum())
        checked = int(self.checked.sum())
        return (
            f"<CertifiedLabels: {accepted - checked:,} accepted unseen, {checked:,} checked, "
            f"{len(self) - accepted:,} to review>"
        )


def class_names(classes: Classes, columns: Array) -> Array:
    """Returns the name of each column's class."""
    if classes.names is None:
        return columns.astype(np.int64)
    if set(map(type, classes.names)) in ({int}, {float}, {bool}):
        return np.asarray(np.array(classes.names)[columns])
    return np.asarray(np.fromiter(classes.names, object, classes.count)[columns])


def accepted_sets(
    columns: Array, accepted: Array, classes: Classes, index: Any = None
) -> LabelSets:
    sets = Ragged(columns[accepted], offsets_of(accepted), classes.count)
    return LabelSets._of(sets, classes, index=index)
