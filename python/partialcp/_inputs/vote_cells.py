"""How votes are stored, and the core's work on them: counting, selecting and relabelling."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from partialcp import _core
from partialcp._inputs.arrays import is_a, readable
from partialcp._inputs.classes import Classes
from partialcp._inputs.ids import from_core, id_column, to_core
from partialcp._native import Array, Ragged

#: Rounds of expectation-maximisation.
ROUNDS = 20
#: Each block of predictions is matched with all the annotated ids, so it holds at least as many.
FEWEST_MATCHED = 1 << 20


class VoteMatrix(NamedTuple):
    """Compressed rows of items by labels, in rising order and without zeros."""

    #: int32 counts, or float64 shares.
    values: Array
    indices: Array
    offsets: Array
    n_classes: int
    #: Who gave each cell, if that is known. An item then has a cell per label and annotator.
    annotators: Array | None = None

    def take(self, rows: slice | Array) -> VoteMatrix:
        """Returns some rows. A slice is of consecutive ones, and the row -1 has no votes."""
        if not isinstance(rows, slice):
            return VoteMatrix(*_core.take_votes(self, readable(rows, np.int32)))
        offsets = self.offsets[rows.start : rows.stop + 1]
        cells = slice(offsets[0], offsets[-1])
        annotators = None if self.annotators is None else self.annotators[cells]
        values = self.values[cells]
        indices = self.indices[cells]
        return VoteMatrix(values, indices, offsets - offsets[0], self.n_classes, annotators)

    def shared_among(self, targets: Ragged) -> VoteMatrix:
        """Returns the votes with those of each label shared equally among its row of `targets`."""
        return VoteMatrix(*_core.relabel_votes(self, *targets))

    def merged(self, items: Array, nameless: int) -> VoteMatrix:
        """Returns the votes with each row added to that of its place in `items`."""
        of_cells = np.repeat(items.astype(np.int32), np.diff(self.offsets))
        answers = Answers(of_cells, self.indices, None, self.annotators, self.values.astype(float))
        merged = tally([answers], int(items.max()) + 1, self.n_classes, nameless)
        if self.values.dtype.kind == "i" and not (merged.values % 1).any():
            return merged._replace(values=merged.values.astype(self.values.dtype))
        return merged

    def by_label(self) -> VoteMatrix:
        """Returns one cell for each item and label, whoever voted."""
        if self.annotators is None:
            return self
        ends = np.arange(self.n_classes + 1)
        same = Ragged(ends[:-1].astype(np.int32), ends, self.n_classes)
        return self._replace(annotators=None).shared_among(same)


class Answers(NamedTuple):
    """A batch of answers. A row's labels share its one vote, unless each has a weight."""

    #: None while the items are ids.
    items: Array | None
    #: A negative label is no vote.
    labels: Array
    offsets: Array | None = None
    annotators: Array | None = None
    weights: Array | None = None


class FittedModel(NamedTuple):
    """The annotators' model of a whole table of votes."""

    model: _core.AnnotatorModel
    #: Tells the models of two tables apart.
    digest: str


def tally(batches: list[Answers], n_items: int, n_labels: int, nameless: int = -1) -> VoteMatrix:
    """Counts answers. An annotator other than `nameless` has one vote on an item."""
    return VoteMatrix(*_core.tally_votes(batches, n_items, n_labels, nameless))


def nameless_among(annotators: Any) -> int:
    """Returns the place of the empty name, which stands for anyone, or -1."""
    return int(annotators.cast("large_string").index("").as_py())


class _People(NamedTuple):
    """Who gave a column of answers."""

    #: Their names' rows in the table of annotators.
    rows: slice
    #: If those are a dictionary's: which of its entries they are, and each answer's entry.
    is_used: Array | None = None
    codes: Array | None = None

    def numbers(self, of_rows: Array, n_answers: int) -> Array:
        """Returns each answer's annotator, given those of all the table's rows."""
        if self.is_used is None or self.codes is None:
            return np.full(n_answers, of_rows[self.rows])
        of_entries = np.zeros(len(self.is_used), np.int32)
        of_entries[self.is_used] = of_rows[self.rows]
        return of_entries.take(self.codes)


class Ballots:
    """Collects answers that name their items and annotators, batch by batch, to count them."""

    def __init__(self, labels: Classes, *, lists_are_votes: bool = False) -> None:
        """With `lists_are_votes`, if each item has one row by nobody, each label is a vote."""
        self.labels = labels
        self._lists_are_votes = lists_are_votes
        self._items = _core.IdTable()
        self._annotators = _core.IdTable()
        #: Each column of answers, after its rows in those two tables.
        self._columns: list[tuple[slice, _People, Answers]] = []

    def add(self, ids: Any, columns: Iterable[tuple[Answers, Any]]) -> None:
        """Takes rows' ids, and columns of answers with who gave each of them, or all, or None."""
        import pyarrow as pa

        rows = slice(self._items.add(to_core(ids)), len(self._items))
        for answers, annotators in columns:
            names = pa.array([""]) if annotators is None else annotators
            self._columns.append((rows, self._add_annotators(names), answers))

    def _add_annotators(self, names: Any) -> _People:
        """A dictionary's names go in only once."""
        is_used = None
        codes = None
        if is_a(names, "pyarrow", "DictionaryArray") and not names.null_count:
            codes = names.indices.to_numpy()
            is_used = np.bincount(codes, minlength=len(names.dictionary)) > 0
            names = names.dictionary.filter(is_used)
        first = self._annotators.add(to_core(id_column(names, "the annotators", trim=True)))
        return _People(slice(first, len(self._annotators)), is_used, codes)

    def count(self, prediction_ids: Iterable[Any] = ()) -> tuple[VoteMatrix, Any, Any, Any]:
        """Frees the answers. Returns the votes, their annotators' names and the core's join."""
        numbers, names = self._annotators.distinct()
        self._annotators = _core.IdTable()
        names = from_core(names)
        nameless = nameless_among(names)
        has_names = len(names) > (1 if nameless >= 0 else 0)
        batches = []
        while self._columns:
            rows, people, answers = self._columns.pop()
            who = people.numbers(numbers, rows.stop - rows.start) if has_names else None
            labels = readable(answers.labels, np.int32)
            batches.append((rows.start, answers._replace(labels=labels, annotators=who)))
        matrix, joined, ids = _core.count_votes(
            self._items,
            batches,
            self.labels.count,
            nameless,
            self._lists_are_votes and not has_names,
            map(to_core, prediction_ids),
            max(len(self._items), FEWEST_MATCHED),
        )
        return VoteMatrix(*matrix), names if has_names else None, joined, ids
