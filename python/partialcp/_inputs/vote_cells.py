"""How votes are stored, and the core's work on them: counting, selecting and relabelling."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from partialcp import _core
from partialcp._inputs.arrays import readable
from partialcp._inputs.classes import Classes
from partialcp._inputs.ids import IdTable, id_column
from partialcp._native import Array, Ragged

#: Rounds of expectation-maximisation.
ROUNDS = 20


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
        values, indices = self.values[cells], self.indices[cells]
        return VoteMatrix(values, indices, offsets - offsets[0], self.n_classes, annotators)

    def shared_among(self, targets: Ragged) -> VoteMatrix:
        """Returns the votes with those of each label shared equally among its row of `targets`."""
        return VoteMatrix(*_core.relabel_votes(self, *targets))

    def by_label(self) -> VoteMatrix:
        """Returns one cell for each item and label, whoever voted."""
        if self.annotators is None:
            return self
        ends = np.arange(self.n_classes + 1)
        same = Ragged(ends[:-1].astype(np.int32), ends, self.n_classes)
        return self._replace(annotators=None).shared_among(same)


class Answers(NamedTuple):
    """A batch of answers. A row's labels share its one vote, unless each has a weight."""

    items: Array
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


class Ballots:
    """Collects answers that name their items and annotators, batch by batch, and counts them."""

    def __init__(self, labels: Classes, *, lists_are_votes: bool = False) -> None:
        """With `lists_are_votes`, if each item has one row by nobody, each label is a vote."""
        self.labels, self._lists_are_votes = labels, lists_are_votes
        #: The item of each row.
        self.items = IdTable()
        self._annotators = IdTable()
        self._answers: list[tuple[slice, slice, Ragged, Array | None]] = []

    def add(self, rows: slice, labels: Ragged, who: Any = None, weights: Any = None) -> None:
        """Takes an answer for these rows of `items`. `who` names each one's annotator, or all's."""
        names = id_column([""] if who is None else who, "the annotators", trim=True)
        self._answers.append((rows, self._annotators.add(names), labels, weights))

    def count_by(self, items: Array, n_items: int) -> tuple[VoteMatrix, Any]:
        """Returns the votes in the order of `items`, and the annotators' names if they have any."""
        people, firsts = self._annotators.number(0)
        names, self._annotators = self._annotators.take(firsts), IdTable()
        nameless = names.cast("large_string").index("").as_py()
        named = len(names) > (nameless >= 0)
        n_rows = sum(rows.stop - rows.start for rows, *_ in self._answers)
        batches = []
        while self._answers:
            rows, who, (indices, offsets, _), weights = self._answers.pop()
            if self._lists_are_votes and not named and n_rows == n_items and offsets is not None:
                weights = np.ones(len(indices)) if weights is None else weights
            given = np.full(len(items[rows]), people[who]) if named else None
            batches.append(Answers(items[rows], readable(indices, "i4"), offsets, given, weights))
        matrix = tally(batches, n_items, self.labels.count, nameless)
        return matrix, names if named else None
