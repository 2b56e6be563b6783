"""Annotations: how often each label was given to each item."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from partialcp._errors import InputError, Message, Wording, brief
from partialcp._inputs import set_forms, vote_forms
from partialcp._inputs.arrays import as_array, readable, unwrapped
from partialcp._inputs.classes import Classes, Names, as_names
from partialcp._inputs.ids import id_column, positions_in, require_present
from partialcp._inputs.label_sets import LabelSets, label_sets
from partialcp._inputs.row_names import is_default, row_names
from partialcp._inputs.taxonomy import Taxonomy
from partialcp._native import Array, Ragged


@dataclass(frozen=True)
class Counts:
    """What a `Votes` holds."""

    #: A SciPy `csr_array` of items by labels, in canonical form, with no stored zeros.
    matrix: Any
    labels: Classes
    #: Whether the user stated the order of the labels: by `classes=`, or by a matrix's columns.
    declared: bool = False
    in_columns: bool = False
    #: Each item's id, as an Arrow array.
    ids: Any = None
    #: Whether the user chose the order of the items, so that position may pair them.
    ordered: bool = True
    #: The pandas index that the items came with, to check a pairing by position.
    index: Any = None


class Votes:
    """Each item's votes. They serve wherever candidates do, and as the weights of `weighted`.

    An item's candidates are the labels with a vote. Votes with ids are joined on the predictions'
    index or `ids`; others pair by position. Each constructor takes `classes`, the label of each
    of the model's columns, for predictions that do not name them.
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
        abstain: Any = None,
        classes: Any = None,
        taxonomy: Any = None,
    ) -> Votes:
        """From a table with a row per annotation, in any order.

        Args:
            table: A data frame, or a mapping of columns.
            id: The column that names the item.
            label: The column of answers. In a list of labels, each gets a vote.
            abstain: An answer, or a list of them, that is no vote. Missing ones never are.
            classes: The label of each of the model's columns.
            taxonomy: As in `LabelSets.from_lists`. A coarse vote is shared among its classes.
        """
        table = unwrapped(table)
        ids = id_column(vote_forms.column(table, id), brief(id))
        require_present(ids, brief(id))
        items = ids.dictionary_encode()
        answers = vote_forms.column(table, label)
        owners, n_items = items.indices.to_numpy(), len(items.dictionary)
        matrix, labels = vote_forms.from_long(owners, n_items, answers, abstain)
        counts = Counts(matrix, labels, ids=items.dictionary, ordered=False)
        if taxonomy is None:
            return _declaring(counts, classes)
        if classes is None:
            raise InputError("a taxonomy needs classes=, the label of each of the model's columns")
        return refined(votes_of(counts), Taxonomy(taxonomy, Classes.named(classes)))

    @classmethod
    def from_wide(cls, matrix: Any, *, abstain: Any = None, classes: Any = None) -> Votes:
        """From a row per item and a column per annotator or labelling function.

        NaN, None, empty text and `abstain` are no vote. A frame's index gives the ids.
        """
        found = vote_forms.from_wide(unwrapped(matrix), abstain)
        return _declaring(Counts(*found, **_names_of(matrix)), classes)

    @classmethod
    def from_counts(cls, counts: Any, *, classes: Any = None) -> Votes:
        """From counts: a matrix of items by classes, dense or sparse, or a dict by label per item.

        A frame's columns name the classes, and its index gives the ids.
        """
        matrix, labels, in_columns = vote_forms.from_counts(unwrapped(counts))
        if classes is not None and labels.names is None:
            labels = Classes(labels.count, as_names(classes))
        own = Counts(matrix, labels, in_columns=in_columns, **_names_of(counts))
        return _declaring(own, classes)

    @classmethod
    def from_lists(cls, lists: Any, *, abstain: Any = None, classes: Any = None) -> Votes:
        """From a list of labels per item, in which repeats count. A series' index gives the ids."""
        found = vote_forms.from_lists(unwrapped(lists), abstain)
        return _declaring(Counts(*found, **_names_of(lists)), classes)

    @property
    def classes(self) -> list[Any]:
        """The label of each column of `to_counts`: those given, or else those voted for."""
        return list(self._counts.labels.labels)

    @property
    def ids(self) -> list[Any] | None:
        """Each item's id, or None."""
        return None if self._counts.ids is None else list(self._counts.ids.to_pylist())

    def to_counts(self) -> Array:
        """A dense matrix of items by `classes`."""
        return np.asarray(self._counts.matrix.toarray())

    def to_sets(self) -> LabelSets:
        """The labels with a vote, for each item."""
        return label_sets(counted_sets(self._counts.matrix), self._counts.labels)

    def reindex(self, ids: Any) -> Votes:
        """The votes of each of `ids`, which then pair by position. An unknown id has none."""
        if self._counts.ids is None:
            raise InputError("these votes have no ids; index them by position")
        places = positions_in(id_column(ids), self._counts.ids)
        known = np.flatnonzero(places >= 0)
        return spread(self[places[known]], known, len(places))

    @property
    def shape(self) -> tuple[int, int]:
        """The number of items, and of `classes`."""
        return len(self), self._counts.labels.count

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.to_counts(), dtype)

    def __len__(self) -> int:
        return int(self._counts.matrix.shape[0])

    def __getitem__(self, rows: Any) -> Votes:
        own = self._counts
        if isinstance(rows, tuple) and rows[1:] == (...,):
            rows = rows[0]  # As scikit-learn splits rows.
        if isinstance(rows, int | np.integer):
            raise IndexError("index Votes by a slice or a list of rows")
        if isinstance(rows, slice):
            places = np.arange(*rows.indices(len(self)))
        elif (places := as_array(rows, "the rows")).dtype.kind != "i" or places.min(initial=0) < 0:
            places = np.arange(len(self))[places if len(places) else slice(0)]
        ids = None if own.ids is None else own.ids.take(places)
        return votes_of(replace(own, matrix=own.matrix[places], ids=ids, index=None))

    def __repr__(self) -> str:
        matrix = self._counts.matrix
        return f"<Votes: {matrix.sum():,.0f} on {len(self):,} items, {matrix.shape[1]:,} labels>"

    # Plain values only, so that a pickle outlives the private classes.
    def __getstate__(self) -> dict[str, Any]:
        own, matrix = self._counts, self._counts.matrix
        cells = matrix.data, matrix.indices, matrix.indptr
        labels = own.labels.count, own.labels.names
        return vars(own) | {"matrix": cells, "labels": labels, "index": None}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        labels = Classes(*state["labels"])
        counts, indices, offsets = state["matrix"]
        matrix = vote_forms.compressed(counts, indices, offsets, labels.count)
        self._counts = Counts(**{**state, "matrix": matrix, "labels": labels})


def votes_of(counts: Counts) -> Votes:
    votes = Votes.__new__(Votes)
    votes._counts = counts
    return votes


def counts_of(votes: Votes) -> Counts:
    return votes._counts


def declared_names(votes: Votes) -> Names | None:
    return votes._counts.labels.names if votes._counts.declared else None


def _names_of(value: Any) -> dict[str, Any]:
    index = row_names(value)
    ids = None if index is None or is_default(index) else id_column(index, "the index")
    return {"ids": ids, "index": index}


def _declaring(counts: Counts, classes: Any) -> Votes:
    if classes is None:
        return votes_of(counts)
    known = Classes.named(classes)
    matrix = _relabelled(counts, known, "the votes")
    return votes_of(replace(counts, matrix=matrix, labels=known, declared=True, in_columns=True))


def refined(votes: Votes, taxonomy: Taxonomy) -> Votes:
    """With each coarse vote shared among the classes beneath it."""
    matrix = _relabelled(votes._counts, taxonomy.nodes, "the votes") @ taxonomy.shares
    matrix.sort_indices()
    return votes_of(replace(votes._counts, matrix=matrix, labels=taxonomy.leaves, declared=True))


def spread(votes: Votes, rows: Array, n_rows: int) -> Votes:
    """The votes at these rising `rows` of `n_rows`, to pair by position."""
    own, sizes = votes._counts.matrix, np.zeros(n_rows, np.int64)
    sizes[rows] = np.diff(own.indptr)
    matrix = vote_forms.compressed(own.data, own.indices, set_forms.offsets_of(sizes), own.shape[1])
    return votes_of(replace(votes._counts, matrix=matrix, ids=None, ordered=True))


def aligned_counts(votes: Votes, classes: Classes, what: str = "candidates") -> Any:
    """The counts, as a sparse matrix of rows by `classes`, for rows that pair by position."""
    if not votes._counts.ordered:
        mend = Wording(
            "give the predictions' ids=, or put the votes in order with votes.reindex(ids)",
            "name the predictions' column of ids with --id",
        )
        raise InputError(Message("these votes name their items, and have no order; ", mend))
    return _relabelled(votes._counts, classes, what)


def counted_sets(matrix: Any) -> Ragged:
    indices, offsets = readable(matrix.indices, np.int32), readable(matrix.indptr, np.int64)
    return Ragged(indices, offsets, matrix.shape[1])


def _relabelled(counts: Counts, classes: Classes, what: str) -> Any:
    matrix, own = counts.matrix, counts.labels
    places: list[int | None]
    if own.names is None or (counts.in_columns and own.count == classes.count):
        if own.count != classes.count:
            raise InputError(
                f"{what} has {own.count} columns, but there are {classes.count} classes; give one "
                "count per class"
            )
        order = classes.order(own.names, what)
        places = list(range(own.count)) if order is None else np.argsort(order).tolist()
    else:
        places = [*map(classes.find, own.names)]
    if places == list(range(classes.count)):
        return matrix
    columns = np.array([-1 if at is None else at for at in places], np.int32)[matrix.indices]
    if columns.min(initial=0) < 0:
        raise _unknown(counts, classes, int(np.argmin(columns)))
    offsets = matrix.indptr.copy()
    moved = vote_forms.compressed(matrix.data.copy(), columns, offsets, classes.count)
    moved.sum_duplicates()
    return moved


def _unknown(counts: Counts, classes: Classes, cell: int) -> InputError:
    row = set_forms.row_at(counts.matrix.indptr, cell)
    error = classes.unknown(counts.labels.labels[counts.matrix.indices[cell]], row)
    if counts.ids is None:
        return error
    return InputError(error.problem, place=f"the votes on item {brief(counts.ids[row].as_py())}")
