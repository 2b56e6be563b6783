"""What `aggregate` returns, and the files that it writes."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from partialcp._certify import class_names
from partialcp._checks import as_count, as_flag
from partialcp._errors import InputError, Message, Wording, preview
from partialcp._expert_files import is_untouched_aggregate
from partialcp._inputs.classes import Classes
from partialcp._inputs.ids import as_one_id
from partialcp._jobs.items import ID, SHOWN, Items
from partialcp._native import Array
from partialcp._rules.guarantee import Guarantee

_SHOWN_CLASSES = 12
_WRITTEN_ROWS = 1 << 17


class BestLabels:
    """Each item's best label, as `aggregate` returns it. Arrays are in the input's order.

    It holds no probability, since without an expert that would be far too sure.

    Attributes:
        rank: Each item's place, from 0 for the surest label to the least sure.
        changed: Whether another label has more votes than the best one.
        n_votes: How many votes each item has.
        agreement: `Votes.agreement` on these items.
        n_unpredicted: How many items have votes but no row of the model, and are left out.
        classes: The label of each of the model's columns, or else all that have a vote.
        index: The input's pandas index, or None.
    """

    __module__ = "partialcp"

    def __init__(
        self,
        *,
        columns: Array,
        given: Array,
        rank: NDArray[np.int64],
        n_votes: Array,
        support: Array | None,
        agreement: float,
        n_unpredicted: int,
        classes: Classes,
        items: Items,
        index: Any,
    ) -> None:
        self._columns = columns
        self._given = given
        #: With one label a row and a model: the model's probability of that label.
        self._support = support
        self._classes = classes
        #: The columns that name and show the items, in one part.
        self._items = items
        self.rank = rank
        self.changed: NDArray[np.bool_] = (given >= 0) & (given != columns)
        self.n_votes = n_votes if (n_votes % 1).any() else n_votes.astype(np.int64)
        self.agreement = agreement
        self.n_unpredicted = n_unpredicted
        self.classes = list(classes.labels)
        self.index = index

    @cached_property
    def labels(self) -> Array:
        """Each item's best label. It is None if there is neither a vote nor a model."""
        return self._named(self._columns)

    @cached_property
    def given(self) -> Array:
        """Each item's most-voted label, or None. In a tie it is the best label, if that is tied."""
        return self._named(self._given)

    def _named(self, columns: Array) -> Array:
        names = class_names(self._classes, columns.clip(0))
        if columns.min() < 0:
            names = names.astype(object)
            names[columns < 0] = None
        return names

    @cached_property
    def ids(self) -> list[Any] | None:
        """Each item's id, or None."""
        items = self._items
        if not items.names_of(ID):
            return None
        [whole] = items.parts(items.names)
        return list(as_one_id(items.named(whole, ID)).to_pylist())

    @property
    def guarantee(self) -> Guarantee:
        """Says that nothing is promised."""
        audit = Wording("Audit(proba, votes, error=0.05, labels_are_votes=True)", "an audit")
        text = "these labels and their ranks are guesses. For a bound on the errors, use "
        return Guarantee("none", Message(text, audit, "."))

    def least_sure(self, count: int) -> NDArray[np.int64]:
        """Returns the positions of the `count` items that most need a vote, least sure first."""
        count = min(as_count(count, "count", 1), len(self))
        from_last = len(self) - 1 - self.rank
        rows = np.flatnonzero(from_last < count)
        return rows[np.argsort(from_last[rows])]

    def wrong_first(self) -> NDArray[np.int64]:
        """Returns the positions of all items, by how likely their `given` label is to be wrong.

        With one label a row, that goes by the model's probability of it. Otherwise the changed
        labels come first, from the surest on, and then the others, from the least sure on.
        """
        trust = self._support
        if trust is None and self.n_votes.max() <= 1:
            raise InputError("with one label a row, only a model can doubt it; give its outputs")
        if trust is None:
            trust = np.where(self.changed, self.rank, 2 * len(self) - self.rank)
        return np.argsort(np.where(self._given < 0, np.inf, trust), kind="stable")

    def write_labels(self, path: str | os.PathLike[str], *, wrong_first: bool = False) -> None:
        """Writes each item's id, `label`, `given`, `changed`, `rank` and `n_votes`.

        The formats are those of `predict`. No file is replaced but an earlier one of `aggregate`.

        Args:
            path: The file.
            wrong_first: Whether to order the rows as the method of that name does.
        """

        def labelled(columns: Array) -> pa.Array:
            return pa.DictionaryArray.from_arrays(columns, self._classes.in_arrow, mask=columns < 0)

        def columns_of(rows: Array) -> dict[str, Any]:
            return {
                "label": labelled(self._columns[rows]),
                "given": labelled(self._given[rows]),
                "changed": self.changed[rows],
                "rank": self.rank[rows],
                "n_votes": self.n_votes[rows],
            }

        is_ordered = as_flag(wrong_first, "wrong_first")
        self._write(path, self.wrong_first() if is_ordered else np.arange(len(self)), columns_of)

    def write_least_sure(self, path: str | os.PathLike[str], count: int) -> None:
        """Writes the id, `rank` and `n_votes` of the items of `least_sure`, for annotators.

        It shows no label, which would sway them. Files are as in `write_labels`.
        """

        def columns_of(rows: Array) -> dict[str, Any]:
            return {"rank": self.rank[rows], "n_votes": self.n_votes[rows]}

        self._write(path, self.least_sure(count), columns_of)

    def _write(
        self,
        path: str | os.PathLike[str],
        positions: Array,
        columns_of: Callable[[Array], dict[str, Any]],
    ) -> None:
        from partialcp.io._outputs import refuse_replacing_all_but
        from partialcp.io._results import Results
        from partialcp.io._write import write

        items = self._items
        [whole] = items.parts(items.names)
        copied = [*items.names_of(ID), *items.names_of(SHOWN)]

        def results() -> Iterator[Results]:
            for start in range(0, len(positions), _WRITTEN_ROWS):
                rows = positions[start : start + _WRITTEN_ROWS]
                yield Results(items.named(whole.take(rows), ID, SHOWN), columns_of(rows))

        refuse_replacing_all_but(partial(is_untouched_aggregate, copied=copied), path)
        write(results(), path)

    def __partialcp_index__(self) -> Any:
        return self.index

    def __len__(self) -> int:
        return len(self.rank)

    def __str__(self) -> str:
        return f"{self.summary()}\nguarantee  {self.guarantee}"

    def summary(self) -> str:
        """Returns the items, the classes, the agreement and the changed labels, in words."""
        items = f"{len(self):,}, with {self.n_votes.sum():,.0f} votes"
        n_unvoted = np.count_nonzero(self._given < 0)
        if n_unvoted:
            items += f"; {n_unvoted:,} have none"
        if self.n_unpredicted:
            items += f"; {self.n_unpredicted:,} more have no prediction, and are left out"
        agreement = f"{self.agreement:.3f} by Krippendorff's alpha, where 0 is chance and 1 is full"
        if math.isnan(self.agreement):
            agreement = "unknown: it takes items with two votes, and two labels among those"
        n_changed = np.count_nonzero(self.changed)
        return (
            f"items      {items}\n"
            f"classes    {len(self.classes):,}: {preview(self.classes, _SHOWN_CLASSES)}\n"
            f"agreement  {agreement}\n"
            f"changed    {n_changed:,} from the most-voted label: {n_changed / len(self):.1%}"
        )

    def __repr__(self) -> str:
        n_changed = np.count_nonzero(self.changed)
        return f"<BestLabels: {len(self):,} guesses, {n_changed:,} changed, no guarantee>"
