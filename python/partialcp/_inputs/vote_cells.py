"""How votes are stored, and the core's work on them: counting, selecting and relabelling."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from partialcp import _core
from partialcp._errors import InputError, Message, brief
from partialcp._inputs.arrays import readable
from partialcp._inputs.classes import Classes, abstain_keyword
from partialcp._inputs.ids import IdTable, id_column
from partialcp._inputs.vectors import as_text
from partialcp._native import Array, Ragged

#: Rounds of expectation-maximisation.
ROUNDS = 20


class Cells(NamedTuple):
    """Compressed rows of items by labels, in rising order and without zeros."""

    #: int32 counts, or float64 shares.
    values: Array
    indices: Array
    offsets: Array
    n_classes: int
    #: Who gave each cell, if that is known. An item then has a cell per label and annotator.
    annotators: Array | None = None

    def take(self, rows: slice | Array) -> Cells:
        """Returns some rows. A slice is of consecutive ones, and the row -1 has no votes."""
        if not isinstance(rows, slice):
            return Cells(*_core.take_votes(self, readable(rows, np.int32)))
        offsets = self.offsets[rows.start : rows.stop + 1]
        cells = slice(offsets[0], offsets[-1])
        annotators = None if self.annotators is None else self.annotators[cells]
        values, indices = self.values[cells], self.indices[cells]
        return Cells(values, indices, offsets - offsets[0], self.n_classes, annotators)

    def shared_among(self, targets: Ragged) -> Cells:
        """Returns the votes with those of each label shared equally among its row of `targets`."""
        return Cells(*_core.relabel_votes(self, *targets))

    def by_label(self) -> Cells:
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


class Fitted(NamedTuple):
    """The annotators' model of a whole table of votes."""

    model: _core.AnnotatorModel
    #: Tells the models of two tables apart.
    digest: str


@dataclass(frozen=True)
class Counts:
    """What a `Votes` holds."""

    matrix: Cells
    labels: Classes
    #: Whether the user stated the order of the labels: by `classes=`, or by a matrix's columns.
    declared: bool = False
    in_columns: bool = False
    #: Each item's id, as an Arrow array.
    ids: Any = None
    #: Whether the user chose the order of the items, so that position may pair them.
    ordered: bool = True
    #: The pandas index that the items came with.
    index: Any = None
    #: Each annotator's name, as an Arrow array, if the votes say who gave them.
    annotators: Any = None
    #: The table that these items were selected from, and its models by their classes.
    whole: Counts | None = None
    models: dict[tuple[str, ...], Fitted] = field(default_factory=dict)

    def select(self, rows: slice | Array) -> Counts:
        """Returns some items, without their names, to pair by position."""
        matrix, whole = self.matrix.take(rows), self.whole or replace(self, ids=None, index=None)
        return replace(self, matrix=matrix, ids=None, index=None, ordered=True, whole=whole)

    def fitted(self, classes: Classes, threads: int | None = None) -> Fitted:
        """Returns the annotators' model, which is fitted once on the whole table."""
        if (key := tuple(map(as_text, classes.labels))) not in self.models:
            cells = (self.whole or self).cells(classes)
            model = _core.AnnotatorModel.fit(cells, None, False, ROUNDS, threads)
            self.models[key] = Fitted(model, sha256(model.to_bytes()).hexdigest())
        return self.models[key]

    def cells(self, classes: Classes, what: str = "the votes") -> Cells:
        """Returns the matrix with a column for each of `classes`."""
        labels, places = self.labels, list[int | None](range(classes.count))
        if labels == classes:
            return self.matrix
        if labels.names is not None and not (self.in_columns and labels.count == classes.count):
            places = [*map(classes.find, labels.names)]
        elif labels.count != classes.count:
            raise InputError(
                f"{what} has {labels.count} columns, but there are {classes.count} classes; give "
                "one count per class"
            )
        elif (order := classes.order(labels.names, what)) is not None:
            places = np.argsort(order).tolist()
        if places == list(range(classes.count)):
            return self.matrix
        known = np.array([place for place in places if place is not None], np.int32)
        ends = np.cumsum([0, *(place is not None for place in places)])
        try:
            return self.matrix.shared_among(Ragged(known, ends, classes.count))
        except InputError as error:
            raise self._unknown(classes, error.row or 0, error.column) from None

    def _unknown(self, classes: Classes, row: int, column: Any) -> InputError:
        label = self.labels.labels[column]
        problem = classes.unknown(label, row).problem
        if isinstance(label, str):
            problem = Message(problem, "; or if it is no answer, pass ", abstain_keyword(label))
        if self.ids is None:
            return InputError(problem, row)
        return InputError(problem, place=f"the votes on item {brief(self.ids[row].as_py())}")


def tally(batches: list[Answers], n_items: int, n_labels: int, nameless: int = -1) -> Cells:
    """Counts answers. An annotator other than `nameless` has one vote on an item."""
    return Cells(*_core.tally_votes(batches, n_items, n_labels, nameless))


class Ballots:
    """Collects answers that name their items and annotators, batch by batch, and counts them."""

    def __init__(self, labels: Classes, *, lists_are_votes: bool = False) -> None:
        """With `lists_are_votes`, if each item has one row by nobody, each label is a vote."""
        self._labels, self._lists_are_votes = labels, lists_are_votes
        #: The item of each row.
        self.items = IdTable()
        self._annotators = IdTable()
        self._answers: list[tuple[slice, slice, Ragged, Array | None]] = []

    def add(self, rows: slice, labels: Ragged, who: Any = None, weights: Any = None) -> None:
        """Takes an answer for these rows of `items`. `who` names each one's annotator, or all's."""
        names = id_column([""] if who is None else who, "the annotators", trim=True)
        self._answers.append((rows, self._annotators.add(names), labels, weights))

    def count(self) -> Counts:
        """Returns the votes with their ids, and frees the answers."""
        items, firsts = self.items.number(0)
        ids, self.items = self.items.take(firsts), IdTable()
        return replace(self.count_by(items, len(ids)), ids=ids, ordered=False)

    def count_by(self, items: Array, n_items: int) -> Counts:
        """Returns the votes in the order of `items`, which numbers the item of each row."""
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
        matrix = tally(batches, n_items, self._labels.count, nameless)
        return Counts(matrix, self._labels, annotators=names if named else None)
