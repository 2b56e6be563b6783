"""Annotations: which labels each item was given, how often, and by whom."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from partialcp import _core
from partialcp._errors import InputError, Message, Wording, brief, preview
from partialcp._inputs import set_forms, vote_forms
from partialcp._inputs.agreement import Coincidences
from partialcp._inputs.arrays import as_array, readable, unwrapped
from partialcp._inputs.classes import Classes, abstain_keyword, as_names
from partialcp._inputs.ids import (
    duplicate_id_error,
    first_alike,
    first_repeat,
    from_core,
    id_column,
    positions_in,
    require_distinct,
    to_core,
    uploaded_files,
)
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.row_names import is_default, row_names
from partialcp._inputs.taxonomy import Taxonomy
from partialcp._inputs.vectors import as_text
from partialcp._inputs.vote_cells import ROUNDS, Ballots, FittedModel, VoteMatrix, nameless_among
from partialcp._inputs.vote_files import VoteFiles
from partialcp._native import Array, Ragged, SparseWeights
from partialcp._proportions import Proportions

if TYPE_CHECKING:
    from partialcp._inputs.join import Joined


class TableJoin(NamedTuple):
    """A join that was made while the votes were counted, which is faster than one afterwards."""

    #: Says which files and columns gave the predictions' ids.
    key: object
    joined: Joined
    #: Reads the ids of the matched predictions, which counting did not keep.
    read_ids: Callable[[], Any]


class Votes:
    """Holds each item's votes, to use as candidates and by the rules that count them.

    An item's candidates are the labels with a vote. Each answer is one vote, shared equally if it
    lists several labels. Votes with ids are joined on the predictions' index or `ids`; others pair
    by position. Each constructor takes `classes`, the label of each of the model's columns, for
    predictions that do not name them.

    A selection such as `votes[:500]` shares the annotators' model of the table that it came from.

    Examples:
        >>> answers = {"id": ["a", "a", "b"], "label": ["cat", "dog", "dog"]}
        >>> votes = partialcp.Votes.from_long(answers)
        >>> votes.ids, votes.classes, votes.to_counts().tolist()
        (['a', 'b'], ['cat', 'dog'], [[1, 1], [0, 1]])
    """

    __module__ = "partialcp"

    _matrix: VoteMatrix
    _labels: Classes
    #: Whether the user stated the order of the labels: by `classes=`, or by a matrix's columns.
    _declared = False
    _in_columns = False
    #: Whether the user chose the order of the items, so that position may pair them.
    _ordered = True
    #: The pandas index that the items came with.
    _index: Any = None
    #: The columns that the ids came from.
    _id_names: tuple[str, ...] = ("id",)
    #: Each annotator's name, as an Arrow array, if the votes say who gave them.
    _annotators: Any = None
    #: The table that these items were selected from, and its models by their classes.
    _whole: Votes | None = None
    _models: dict[tuple[str, ...], FittedModel]
    _files: VoteFiles | None = None
    _table_join: TableJoin | None = None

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
        ballots, id_type = vote_forms.from_long(
            unwrapped(table), id, label, annotator, abstain, count
        )
        votes = cls._counted(ballots)
        votes._ids = votes._ids.cast(id_type)
        votes._id_names = (str(id),)
        if taxonomy is None:
            return votes if known is None else votes._aligned(known)
        if known is None:
            raise InputError("a taxonomy needs classes=, the label of each of the model's columns")
        return votes._refined(Taxonomy(taxonomy, known))

    @classmethod
    def from_wide(cls, matrix: Any, *, abstain: Any = None, classes: Any = None) -> Votes:
        """Counts a table that has a row per item, and a column per annotator or labelling rule.

        NaN, None, empty text and `abstain` are no vote. A frame's index gives the ids.
        """
        counted, labels, annotators = vote_forms.from_wide(unwrapped(matrix), abstain)
        return cls._of(counted, labels, _annotators=annotators)._named_as(matrix, classes)

    @classmethod
    def from_counts(cls, counts: Any, *, classes: Any = None) -> Votes:
        """Takes a matrix of items by classes, dense or sparse, or a dict of counts per item.

        A frame's columns name the classes, and its index gives the ids.
        """
        counted, labels, in_columns = vote_forms.from_counts(unwrapped(counts))
        if classes is not None and labels.names is None:
            labels = Classes(labels.count, as_names(classes))
        return cls._of(counted, labels, _in_columns=in_columns)._named_as(counts, classes)

    @classmethod
    def from_lists(cls, lists: Any, *, abstain: Any = None, classes: Any = None) -> Votes:
        """Counts a list of labels per item, each one vote. A series' index gives the ids."""
        counted, labels = vote_forms.from_lists(unwrapped(lists), abstain)
        return cls._of(counted, labels)._named_as(lists, classes)

    @property
    def classes(self) -> list[Any]:
        """The label of each column of `to_counts`: those given, or else those voted for."""
        return list(self._labels.labels)

    @property
    def ids(self) -> list[Any] | None:
        """Each item's id, or None."""
        return None if self._ids is None else list(self._ids.to_pylist())

    def to_counts(self) -> Array:
        """Returns a dense matrix of items by `classes`."""
        values, indices, offsets, *_ = self._matrix.by_label()
        counts = np.zeros(self.shape, values.dtype)
        counts[np.repeat(np.arange(len(self)), np.diff(offsets)), indices] = values
        return counts

    def to_sets(self) -> LabelSets:
        """Returns the labels with a vote, for each item."""
        return LabelSets._of(Ragged(*self._matrix.by_label()[1:4]), self._labels)

    def agreement(self) -> float:
        """Returns Krippendorff's alpha for nominal labels: 1 is full agreement, and 0 is chance.

        Only items with two votes or more count. It is NaN if there is none, or if all their votes
        are for one label. A vote that several labels share agrees with others by its shares.

        Examples:
            >>> votes = partialcp.Votes.from_lists([["cat", "cat"], ["dog", "dog"], ["cat", "dog"]])
            >>> round(votes.agreement(), 3)
            0.444
        """
        return Coincidences().add(self._aligned(self._own_classes())._matrix).alpha

    def annotators(self) -> Any:
        """Returns an Arrow table of each `annotator`, their `answers` and their `accuracy`.

        The accuracy is the share of answers that the annotators' model takes to be right, on the
        items that someone else answered too, with one average answer added. It knows no true
        label, so errors that annotators share count as right. `accuracy_low` and `accuracy_high`
        are a 95% interval for the luck of the items, and the lowest upper end comes first. All
        three are null for an annotator who shares items with fewer than two others.
        """
        import pyarrow as pa

        if self._annotators is None:
            fix = Wording("annotator= in Votes.from_long, or use Votes.from_wide", "--annotator")
            raise InputError(Message("these votes do not say who gave them; pass ", fix))
        model = self._fitted(self._labels).model
        answers, compared, right = model.agreements(self._matrix, len(self._annotators))
        average = (right.sum() + 1) / (compared.sum() + 2)
        low, high = Proportions(right, compared).intervals(0.95)
        accuracy = (right + average) / (compared + 1)
        figures = {"accuracy": accuracy, "accuracy_low": low, "accuracy_high": high}
        answers = answers.round().astype(np.int64)
        table = pa.table({"annotator": self._annotators, "answers": answers})
        for name, values in figures.items():
            table = table.append_column(name, pa.array(values, mask=compared == 0))
        order = [("accuracy_high", "ascending"), ("annotator", "ascending")]
        return table.filter(answers > 0).sort_by(order)

    def reindex(self, ids: Any) -> Votes:
        """Returns the votes of each of `ids`, to pair by position. An unknown id has none."""
        votes, places = self._places_of(ids)
        return votes._select(places)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of items, and of `classes`."""
        return len(self), self._labels.count

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.to_counts(), dtype)

    def __len__(self) -> int:
        return len(self._matrix.offsets) - 1

    def __getitem__(self, rows: Any) -> Votes:
        if isinstance(rows, tuple) and rows[1:] == (...,):
            rows = rows[0]  # As scikit-learn splits rows.
        if isinstance(rows, int | np.integer):
            raise IndexError("index Votes by a slice or a list of rows")
        if isinstance(rows, slice):
            places = np.arange(*rows.indices(len(self)))
        else:
            places = as_array(rows, "the rows")
            are_numbers = places.dtype.kind == "i"
            if not are_numbers or places.min(initial=0) < 0 or places.max(initial=0) >= len(self):
                places = np.arange(len(self))[places if len(places) else slice(0)]
        chosen = self._select(places)
        chosen._ordered = self._ordered
        if self._ids is not None:
            chosen._ids = self._ids.take(places)
            chosen._index = None if self._index is None else self._index.take(places)
        return chosen

    def __repr__(self) -> str:
        total = self._matrix.values.sum()
        return f"<Votes: {total:,.0f} on {len(self):,} items, {self.shape[1]:,} labels>"

    # A selection travels without its whole table, but with any model that was fitted on that.
    def __getstate__(self) -> dict[str, Any]:
        changed = {"_whole": None, "_table_join": None, "_ids": self._ids}
        return vars(self) | changed | {"_models": dict(self._models)}

    @cached_property
    def _ids(self) -> Any:
        """Each item's id, as an Arrow array, or None."""
        return None if self._table_join is None else self._table_join.read_ids()

    @classmethod
    def _of(cls, matrix: VoteMatrix, labels: Classes, **fields: Any) -> Votes:
        votes = cls.__new__(cls)
        vars(votes).update(_matrix=matrix, _labels=labels, _models={}, **fields)
        return votes

    @classmethod
    def _counted(cls, ballots: Ballots) -> Votes:
        """Returns the votes with their ids, and frees the answers."""
        matrix, annotators, _, (ids, _) = ballots.count()
        ids = from_core(ids)
        return cls._of(matrix, ballots.labels, _annotators=annotators, _ids=ids, _ordered=False)

    def _with(self, **fields: Any) -> Votes:
        """Returns a copy in which some fields are replaced."""
        votes = Votes.__new__(Votes)
        vars(votes).update(vars(self), **fields)
        return votes

    def _named_as(self, source: Any, classes: Any) -> Votes:
        """Names new votes' items by the index of their `source`, and their labels by `classes`."""
        self._index = index = row_names(source)
        if index is not None and not is_default(index):
            self._ids = id_column(index, "the index")
            self._id_names = (index.name,) if isinstance(index.name, str) else ("id",)
            # An index with a title mostly comes from grouping or pivoting, which reorders items.
            only_counts = index.nlevels == 1 and is_default(index.rename(None))
            self._ordered = not any(index.names) or only_counts
        return self if classes is None else self._aligned(Classes.named(classes))

    def _own_classes(self) -> Classes:
        """Returns the classes where no model names them."""
        if self._files is None or not self._files.found_classes or self._declared:
            return self._labels
        return self._files.own_classes(self._labels)

    def _id_columns(self) -> dict[str, Any]:
        """Returns the ids by the columns that they came from, which must name each item once."""
        import pyarrow.compute as pc

        if self._ids is None:
            return {}
        require_distinct(self._ids)
        if self._files is not None:
            self._files.require_one_spelling(self._ids)
        names = self._id_names
        if len(names) == 1:
            return {names[0]: self._ids}
        parts = pc.split_pattern(self._ids.cast("large_string"), "\t", max_splits=len(names) - 1)
        if pc.min(pc.list_value_length(parts)).as_py() < len(names):
            raise InputError(f"some items lack one of the ids {preview(names)}; fill it in")
        return {name: pc.list_element(parts, at) for at, name in enumerate(names)}

    def _select(self, rows: slice | Array) -> Votes:
        """Returns some items, without their names, to pair by position."""
        nameless = self._with(_ids=None, _index=None, _table_join=None)
        whole = nameless if self._whole is None else self._whole
        return nameless._with(_matrix=self._matrix.take(rows), _ordered=True, _whole=whole)

    def _places_of(self, ids: Any) -> tuple[Votes, Array]:
        """Returns the votes as `ids` name them, and the item there that has each, or -1."""
        if self._ids is None:
            raise InputError("these votes have no ids; index them by position")
        ids = id_column(ids)
        votes = self._named_like(ids)
        repeat = first_repeat(votes._ids)
        if repeat:
            raise duplicate_id_error(votes._ids[repeat[0]].as_py(), "rows of votes")
        return votes, positions_in(ids, votes._ids)

    def _named_like(self, ids: Any) -> Votes:
        """Names Label Studio's uploads by their files, if `ids` are named so.

        A file that several projects have is one item. Two of one name in one project may differ.
        """
        uploads = uploaded_files(self._ids, ids)
        if uploads is None:
            return self
        names, projects = uploads
        firsts, items = np.unique(first_alike(names), return_inverse=True)
        if len(firsts) == len(self) or len(np.unique(first_alike(names, projects))) < len(self):
            return self._with(_ids=names)
        nameless = -1 if self._annotators is None else nameless_among(self._annotators)
        matrix = self._matrix.merged(items, nameless)
        return self._with(_matrix=matrix, _ids=names.take(firsts), _whole=None, _models={})

    def _aligned(self, classes: Classes, what: str = "the votes") -> Votes:
        """Returns the same votes with a column for each of `classes`."""
        matrix = self._matrix
        labels = self._labels
        places: Sequence[int | None] | None = None
        if labels == classes:
            pass
        elif self._files is not None and self._files.found_classes and not self._declared:
            places = [classes.find_column(name) for name in labels.labels]
            if self._files.has_rejections and len(set(places) - {None}) < classes.count:
                raise self._files.rejections_error()
        elif labels.names is not None and not (self._in_columns and labels.count == classes.count):
            places = [classes.find(name) for name in labels.names]
        elif labels.count != classes.count:
            raise InputError(
                f"{what} has {labels.count} columns, but there are {classes.count} classes; give "
                "one count per class"
            )
        else:
            order = classes.order(labels.names, what)
            places = order and np.argsort(order).tolist()
        if places is not None and places != list(range(classes.count)):
            known = np.array([place for place in places if place is not None], np.int32)
            ends = np.cumsum([0, *(place is not None for place in places)])
            try:
                matrix = matrix.shared_among(Ragged(known, ends, classes.count))
            except InputError as error:
                raise self._unknown_label(classes, error.row or 0, error.column) from None
        return self._with(_matrix=matrix, _labels=classes, _declared=True, _in_columns=True)

    def _unknown_label(self, classes: Classes, row: int, column: Any) -> InputError:
        label = self._labels.labels[column]
        problem = classes.unknown(label, row).problem
        if isinstance(label, str):
            problem = Message(problem, "; or if it is no answer, pass ", abstain_keyword(label))
        if self._ids is None:
            return InputError(problem, row)
        return InputError(problem, place=f"the votes on item {brief(self._ids[row].as_py())}")

    def _refined(self, taxonomy: Taxonomy) -> Votes:
        """Returns the votes with each coarse one shared among the classes beneath it."""
        matrix = self._aligned(taxonomy.nodes)._matrix.shared_among(taxonomy.beneath)
        return self._with(
            _matrix=matrix, _labels=taxonomy.leaves, _declared=True, _whole=None, _models={}
        )

    def _weights(self, classes: Classes, what: str = "candidates") -> SparseWeights:
        """Returns the counts by `classes`, for rows that pair by position."""
        if not self._ordered:
            fix = Wording(
                "give the predictions' ids=, or put the votes in order with votes.reindex(ids)",
                "name the predictions' column of ids with --id",
            )
            problem = "these votes name their items, but the predictions do not; "
            raise InputError(Message(problem, fix))
        return SparseWeights(*self._aligned(classes, what)._matrix.by_label()[:4])

    def _relabelled(self, matrix: VoteMatrix) -> Votes:
        """Returns the same items with other votes, which nobody gave."""
        return self._with(_matrix=matrix, _annotators=None, _whole=None, _models={})

    def _fitted(self, classes: Classes, threads: int | None = None) -> FittedModel:
        """Returns the annotators' model, which is fitted once on the whole table."""
        key = tuple(map(as_text, classes.labels))
        if key not in self._models:
            whole = self if self._whole is None else self._whole
            matrix = whole._aligned(classes)._matrix
            model = _core.AnnotatorModel.fit(matrix, None, False, ROUNDS, threads)
            self._models[key] = FittedModel(model, sha256(model.to_bytes()).hexdigest())
        return self._models[key]


def concatenated(parts: Sequence[Votes]) -> Votes:
    """Returns a table of its own from votes on the same classes, to pair by position."""
    values, indices, offsets, widths, codes = zip(*(part._matrix for part in parts), strict=True)
    ends = set_forms.offsets_of(np.concatenate([np.diff(each) for each in offsets]))
    matrix = VoteMatrix(np.concatenate(values), np.concatenate(indices), ends, widths[0])
    votes = Votes._of(matrix, parts[0]._labels, _declared=True, _in_columns=True)
    if any(part._annotators is None for part in parts):
        return votes
    table = _core.IdTable()
    starts = [table.add(to_core(part._annotators)) for part in parts]
    numbers, names = table.distinct()
    renumbered = [
        numbers[start:][[] if each is None else each]
        for start, each in zip(starts, codes, strict=True)
    ]
    matrix = matrix._replace(annotators=np.concatenate(renumbered))
    return votes._with(_matrix=matrix, _annotators=from_core(names))


def take_weights(weights: SparseWeights, rows: Array) -> SparseWeights:
    """Returns the weights of these rows."""
    values = weights.values if weights.values.dtype == np.int32 else readable(weights.values, float)
    return SparseWeights(*VoteMatrix(values, *weights[1:]).take(rows)[:4])


def counted_sets(weights: SparseWeights) -> Ragged:
    """Returns the labels that have a weight."""
    return Ragged(weights.indices, weights.offsets, weights.n_classes)
