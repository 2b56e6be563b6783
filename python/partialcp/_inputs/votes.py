"""Annotations: which labels each item was given, how often, and by whom."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from partialcp._errors import InputError, Message, Wording
from partialcp._inputs import set_forms, vote_forms
from partialcp._inputs.arrays import as_array, readable, unwrapped
from partialcp._inputs.classes import Classes, Names, as_names
from partialcp._inputs.ids import IdTable, comparable, first_repeat, id_column, positions_in, shared
from partialcp._inputs.label_sets import LabelSets, label_sets
from partialcp._inputs.row_names import is_default, row_names
from partialcp._inputs.taxonomy import Taxonomy
from partialcp._inputs.vote_cells import Cells, Counts
from partialcp._native import Array, Ragged, SparseWeights
from partialcp._proportions import Proportions


class Votes:
    """Holds each item's votes, to use as candidates and by the rules that count them.

    An item's candidates are the labels with a vote. Each answer is one vote, shared equally if it
    lists several labels. Votes with ids are joined on the predictions' index or `ids`; others pair
    by position. Each constructor takes `classes`, the label of each of the model's columns, for
    predictions that do not name them.

    A selection such as `votes[:500]` shares the annotators' model of the table that it came from.
    """

    __module__ = "partialcp"

    _counts: Counts

    def __init__(self) -> None:
        raise TypeError("use Votes.from_long, from_wide, from_counts or from_lists")

    @classmethod
    def from_long(
        cls,
        table: Any,
        *,
        id: Any = "id",
        label: Any = "label",
        annotator: Any = None,
        abstain: Any = None,
        classes: Any = None,
        taxonomy: Any = None,
    ) -> Votes:
        """Counts a table that has a row per answer, in any order.

        Args:
            table: A data frame, or a mapping of columns.
            id: The column that names the item.
            label: The column of answers. The labels in a list share one vote.
            annotator: The column that names who answered. All of one annotator's answers on an
                item are then one vote.
            abstain: An answer, or a list of them, that is no vote. Missing ones never are.
            classes: The label of each of the model's columns.
            taxonomy: As in `LabelSets.from_lists`. A coarse vote is shared among its classes.
        """
        known = None if classes is None else Classes.named(classes)
        count = None if known is None else known.count
        counts = vote_forms.from_long(unwrapped(table), id, label, annotator, abstain, count)
        if taxonomy is None:
            return _declaring(counts, known and known.names)
        if known is None:
            raise InputError("a taxonomy needs classes=, the label of each of the model's columns")
        return refined(votes_of(counts), Taxonomy(taxonomy, known))

    @classmethod
    def from_wide(cls, matrix: Any, *, abstain: Any = None, classes: Any = None) -> Votes:
        """Counts a table that has a row per item, and a column per annotator or labelling rule.

        NaN, None, empty text and `abstain` are no vote. A frame's index gives the ids.
        """
        return _declaring(_named(vote_forms.from_wide(unwrapped(matrix), abstain), matrix), classes)

    @classmethod
    def from_counts(cls, counts: Any, *, classes: Any = None) -> Votes:
        """Takes a matrix of items by classes, dense or sparse, or a dict of counts per item.

        A frame's columns name the classes, and its index gives the ids.
        """
        found = vote_forms.from_counts(unwrapped(counts))
        if classes is not None and found.labels.names is None:
            found = replace(found, labels=Classes(found.labels.count, as_names(classes)))
        return _declaring(_named(found, counts), classes)

    @classmethod
    def from_lists(cls, lists: Any, *, abstain: Any = None, classes: Any = None) -> Votes:
        """Counts a list of labels per item, each one vote. A series' index gives the ids."""
        return _declaring(_named(vote_forms.from_lists(unwrapped(lists), abstain), lists), classes)

    @property
    def classes(self) -> list[Any]:
        """The label of each column of `to_counts`: those given, or else those voted for."""
        return list(self._counts.labels.labels)

    @property
    def ids(self) -> list[Any] | None:
        """Each item's id, or None."""
        return None if self._counts.ids is None else list(self._counts.ids.to_pylist())

    def to_counts(self) -> Array:
        """Returns a dense matrix of items by `classes`."""
        values, indices, offsets, *_ = self._counts.matrix.by_label()
        counts = np.zeros(self.shape, values.dtype)
        counts[np.repeat(np.arange(len(self)), np.diff(offsets)), indices] = values
        return counts

    def to_sets(self) -> LabelSets:
        """Returns the labels with a vote, for each item."""
        return label_sets(Ragged(*self._counts.matrix.by_label()[1:4]), self._counts.labels)

    def annotators(self) -> Any:
        """Returns an Arrow table of each `annotator`, their `answers` and their `accuracy`.

        The accuracy is the share of answers that the annotators' model takes to be right, on the
        items that someone else answered too, with one average answer added. It knows no true
        label, so errors that annotators share count as right. `accuracy_low` and `accuracy_high`
        are a 95% interval for the luck of the items, and the lowest upper end comes first. All
        three are null for an annotator who shares items with fewer than two others.
        """
        import pyarrow as pa

        counts = self._counts
        if counts.annotators is None:
            fix = Wording("annotator= in Votes.from_long, or use Votes.from_wide", "--annotator")
            raise InputError(Message("these votes do not say who gave them; pass ", fix))
        model = counts.fitted(counts.labels).model
        answers, compared, right = model.agreements(counts.matrix, len(counts.annotators))
        average = (right.sum() + 1) / (compared.sum() + 2)
        low, high = Proportions(right, compared).intervals(0.95)
        accuracy = (right + average) / (compared + 1)
        figures = {"accuracy": accuracy, "accuracy_low": low, "accuracy_high": high}
        answers = answers.round().astype(np.int64)
        table = pa.table({"annotator": counts.annotators, "answers": answers})
        for name, values in figures.items():
            table = table.append_column(name, pa.array(values, mask=compared == 0))
        order = [("accuracy_high", "ascending"), ("annotator", "ascending")]
        return table.filter(answers > 0).sort_by(order)

    def reindex(self, ids: Any) -> Votes:
        """Returns the votes of each of `ids`, to pair by position. An unknown id has none."""
        return votes_of(self._counts.select(items_of(self, ids)))

    @property
    def shape(self) -> tuple[int, int]:
        """The number of items, and of `classes`."""
        return len(self), self._counts.labels.count

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.to_counts(), dtype)

    def __len__(self) -> int:
        return len(self._counts.matrix.offsets) - 1

    def __getitem__(self, rows: Any) -> Votes:
        counts = self._counts
        if isinstance(rows, tuple) and rows[1:] == (...,):
            rows = rows[0]  # As scikit-learn splits rows.
        if isinstance(rows, int | np.integer):
            raise IndexError("index Votes by a slice or a list of rows")
        if isinstance(rows, slice):
            places = np.arange(*rows.indices(len(self)))
        elif (places := as_array(rows, "the rows")).dtype.kind != "i" or (
            places.min(initial=0) < 0 or places.max(initial=0) >= len(self)
        ):
            places = np.arange(len(self))[places if len(places) else slice(0)]
        chosen = counts.select(places)
        if counts.ids is not None:
            index = None if counts.index is None else counts.index.take(places)
            chosen = replace(chosen, ids=counts.ids.take(places), index=index)
        return votes_of(replace(chosen, ordered=counts.ordered))

    def __repr__(self) -> str:
        total = self._counts.matrix.values.sum()
        return f"<Votes: {total:,.0f} on {len(self):,} items, {self.shape[1]:,} labels>"

    # A selection travels without its whole table, but with any model that was fitted on that.
    def __getstate__(self) -> dict[str, Any]:
        matrix, labels = self._counts.matrix, self._counts.labels
        plain = {"matrix": (*matrix[:3], matrix.annotators), "labels": (labels.count, labels.names)}
        return vars(self._counts) | plain | {"whole": None, "models": {**self._counts.models}}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        labels, (values, indices, offsets, *who) = Classes(*state["labels"]), state["matrix"]
        matrix = Cells(values, indices, readable(offsets, np.int64), labels.count, *who)
        self._counts = Counts(**{**state, "matrix": matrix, "labels": labels})


def votes_of(counts: Counts) -> Votes:
    votes = Votes.__new__(Votes)
    votes._counts = counts
    return votes


def counts_of(votes: Votes) -> Counts:
    return votes._counts


def declared_names(votes: Votes) -> Names | None:
    return votes._counts.labels.names if votes._counts.declared else None


def _named(counts: Counts, value: Any) -> Counts:
    if (index := row_names(value)) is None or is_default(index):
        return replace(counts, index=index)
    # An index with a title mostly comes from grouping or pivoting, which reorders the items.
    ordered = not any(index.names) or (index.nlevels == 1 and is_default(index.rename(None)))
    return replace(counts, ids=id_column(index, "the index"), index=index, ordered=ordered)


def _declaring(counts: Counts, classes: Any) -> Votes:
    votes = votes_of(counts)
    return votes if classes is None else aligned_votes(votes, Classes.named(classes))


def items_of(votes: Votes, ids: Any) -> Array:
    """Returns the row of `votes` that has each of `ids`, or -1."""
    if votes._counts.ids is None:
        raise InputError("these votes have no ids; index them by position")
    items = comparable(votes._counts.ids, ids := id_column(ids))
    if rows := first_repeat(items):
        raise shared(items[rows[0]].as_py(), "rows of votes")
    return positions_in(ids, items)


def aligned_votes(votes: Votes, classes: Classes, what: str = "the votes") -> Votes:
    """Returns the same votes with a column for each of `classes`."""
    counts = replace(votes._counts, matrix=votes._counts.cells(classes, what), labels=classes)
    return votes_of(replace(counts, declared=True, in_columns=True))


def refined(votes: Votes, taxonomy: Taxonomy) -> Votes:
    """Returns the votes with each coarse one shared among the classes beneath it."""
    matrix = votes._counts.cells(taxonomy.nodes).shared_among(taxonomy.beneath)
    counts = replace(votes._counts, matrix=matrix, labels=taxonomy.leaves, declared=True)
    return votes_of(replace(counts, whole=None, models={}))


def concatenated(parts: Sequence[Votes]) -> Votes:
    """Returns a table of its own from votes on the same classes, to pair by position."""
    counts, table = [part._counts for part in parts], IdTable()
    values, indices, offsets, widths, who = zip(*(part.matrix for part in counts), strict=True)
    ends = set_forms.offsets_of(np.concatenate([*map(np.diff, offsets)]))
    matrix = Cells(np.concatenate(values), np.concatenate(indices), ends, widths[0])
    if any(part.annotators is None for part in counts):
        return votes_of(Counts(matrix, counts[0].labels, True, True))
    spans = [table.add(part.annotators) for part in counts]
    numbers, firsts = table.number(0)
    who = tuple(
        numbers[span][[] if each is None else each] for span, each in zip(spans, who, strict=True)
    )
    matrix = matrix._replace(annotators=np.concatenate(who))
    return votes_of(Counts(matrix, counts[0].labels, True, True, annotators=table.take(firsts)))


def vote_weights(votes: Votes, classes: Classes, what: str = "candidates") -> SparseWeights:
    """Returns the counts by `classes`, for rows that pair by position."""
    if not votes._counts.ordered:
        fix = Wording(
            "give the predictions' ids=, or put the votes in order with votes.reindex(ids)",
            "name the predictions' column of ids with --id",
        )
        problem = "these votes name their items, but the predictions do not; "
        raise InputError(Message(problem, fix))
    return SparseWeights(*votes._counts.cells(classes, what).by_label()[:4])


def take_weights(weights: SparseWeights, rows: Array) -> SparseWeights:
    """Returns the weights of these rows."""
    values = weights.values if weights.values.dtype == np.int32 else readable(weights.values, float)
    return SparseWeights(*Cells(values, *weights[1:]).take(rows)[:4])


def counted_sets(weights: SparseWeights) -> Ragged:
    """Returns the labels that have a weight."""
    return Ragged(weights.indices, weights.offsets, weights.n_classes)
