"""What an audit and a gate share: best labels, cuts, and the walk that certifies a cut.

A row's *doubt* is the probability of the labels other than its best, so its confidence is
`1 - doubt`. A *cut* accepts the rows whose doubt is at most its `max_doubt`. The walk goes from
sure rows to doubtful ones, and docs/certified.md proves it.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partialcp import _core
from partialcp._checks import Rate, as_rate
from partialcp._errors import InputError, Message, Wording
from partialcp._inputs.classes import Classes
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.set_forms import offsets_of
from partialcp._native import Array, Ragged, Rows, Scoring
from partialcp._rules.guarantee import Guarantee
from partialcp._rules.rank import first_true
from partialcp._rules.rule import Scan

N_CUTS = 200
# The walk starts where a sample should hold 15% more rows than it needs to pass with two errors.
_SPARE = Fraction(115, 100)
_FIRST_ERRORS = 2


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


class DoubtCounts:
    """Counts rows by their doubt, to three digits, in flat memory."""

    def __init__(self) -> None:
        self._counts = np.zeros(_core.DOUBT_BINS, np.int64)

    def add(self, doubts: Array) -> DoubtCounts:
        _core.count_doubts(doubts, self._counts)
        return self

    def cuts(self) -> tuple[Array, Array]:
        """Returns rising cuts at the doubts' quantiles, and exactly how many rows each accepts.

        Tied rows stay together, and the last cut accepts any row. There must be rows.
        """
        bins = np.flatnonzero(self._counts != 0)
        totals = np.cumsum(self._counts[bins])
        wanted = -(-totals[-1] * np.arange(1, N_CUTS + 1) // N_CUTS)
        chosen = np.unique(np.searchsorted(totals, wanted))
        cuts = (((bins[chosen] + 1) << _core.DOUBT_SHIFT) - 1).view(np.float64)
        return np.append(cuts[:-1], 1.0), totals[chosen]


def count_by_cut(cuts: Array, doubts: Array) -> Array:
    """Returns how many of these rows each cut accepts."""
    return np.bincount(np.searchsorted(cuts, doubts), minlength=len(cuts)).cumsum()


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


class ErrorBound(NamedTuple):
    """At most the share `error` of the accepted rows is wrong, with probability `1 - delta`.

    Every array has an entry per cut. `table_rows` is how many of a table's rows each cut accepts,
    for a sample drawn from that table without replacement. Without it, the sampled rows are i.i.d.
    """

    error: Fraction
    delta: Fraction

    @classmethod
    def of(cls, error: Rate, delta: Rate) -> ErrorBound:
        return cls(as_rate(error, "error"), as_rate(delta, "delta"))

    def most_wrong(self, n_rows: int) -> int:
        """Returns how many of `n_rows` may be wrong within the bound."""
        return n_rows * self.error.numerator // self.error.denominator

    def _allowed(self, n_sampled: int, n_rows: int | None) -> int:
        if n_rows is None:
            return _core.binomial_errors(n_sampled, float(self.error), float(self.delta))
        too_many = self.most_wrong(n_rows) + 1
        return _core.hypergeometric_errors(n_sampled, n_rows, too_many, float(self.delta))

    def allowed_errors(self, sampled: Array, table_rows: Array | None = None) -> Array:
        """Returns the most errors with which each cut passes, or -1 if it cannot."""
        sizes = [None] * len(sampled) if table_rows is None else table_rows.tolist()
        return np.array(list(map(self._allowed, sampled.tolist(), sizes)), np.int64)

    def first_cut(self, expected: Array, table_rows: Array | None = None) -> int | None:
        """Returns the cut to test first, or None if the sample is too small for any.

        `expected` is how many sampled rows each cut accepts on average. It must not come from the
        sample's labels, nor, for a table, from the sample at all.
        """
        counted_on = np.floor(expected / float(_SPARE) + 1e-9).astype(np.int64)
        enough = self.allowed_errors(counted_on, table_rows) >= _FIRST_ERRORS
        return int(enough.argmax()) if enough.any() else None

    def sample_needed(self, n_rows: int | None = None) -> int:
        """Returns the size of sample from which the cut that accepts all rows can be the first."""
        # By Chernoff's bound, so many rows are more than enough.
        plenty = min(math.ceil((16 - 8 * math.log(self.delta)) / self.error), 2**62)
        most = min(n_rows or plenty, plenty)
        least = first_true(lambda n: self._allowed(n, n_rows) >= _FIRST_ERRORS, 1, most)
        return math.ceil(least * _SPARE)


def walk(errors: Array, allowed: Array, first: int) -> int | None:
    """Returns the last cut before the first that fails, or None if the cut `first` does."""
    n_passed = int(np.append(errors[first:] > allowed[first:], True).argmax())
    return first + n_passed - 1 if n_passed else None


@dataclass(frozen=True, eq=False, repr=False)
class CertifiedLabels:
    """A label for each row, and which of them are accepted. Arrays are in the input's order.

    Attributes:
        labels: Each row's best label, as the class's name, or the expert's where it was checked.
        confidence: The label's estimated probability; 1 where it was checked. It only ranks rows.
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
