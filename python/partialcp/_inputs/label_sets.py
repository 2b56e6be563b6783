"""The one ragged type, for candidates and predictions alike."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import islice
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from partialcp import _core
from partialcp._errors import InputError
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import as_array
from partialcp._inputs.classes import Classes, as_names
from partialcp._inputs.taxonomy import Taxonomy
from partialcp._inputs.vectors import label_array
from partialcp._native import Array, Ragged, Sets


class LabelSets:
    """One set of labels per row.

    Build one with `from_mask`, `from_lists` or `from_offsets`. It shares memory with the arrays
    it was built from where it can, so leave those unchanged. Indexing gives one row's labels, or
    a `LabelSets` for a slice or an array of rows.
    """

    __module__ = "partialcp"

    _sets: Sets
    _classes: Classes
    #: Whether the number of classes is only a lower bound, taken from the largest label.
    _open_ended: bool

    def __init__(self) -> None:
        raise TypeError("use LabelSets.from_mask, from_lists or from_offsets")

    @classmethod
    def from_mask(cls, mask: Any, classes: Any = None) -> LabelSets:
        """From a bool or 0/1 matrix of rows by classes: an array, tensor, frame or sparse matrix.

        `classes` gives the label of each column; a data frame's column names are the default.
        """
        names = None if classes is None else as_names(classes)
        sets, header = set_forms.from_matrix(mask, "mask")
        own = label_sets(sets, Classes(set_forms.width(sets), header))
        if names is None:
            return own
        given = Classes(own.n_classes, names)
        matches_header = any(given.find(name) is not None for name in header or ())
        return label_sets(aligned(own, given, "mask") if matches_header else sets, given)

    @classmethod
    def from_lists(
        cls, lists: Any, n_classes: int | None = None, *, classes: Any = None, taxonomy: Any = None
    ) -> LabelSets:
        """From a collection of labels per row: Python lists or sets, or a column of lists.

        Labels are column indices, unless `classes` gives the label of each column. A repeated
        label counts once. `taxonomy` maps each coarse label to finer ones, at any depth, as in
        `{"animal": ["pet", "fox"], "pet": ["cat", "dog"]}`; a label then stands for its leaves.
        """
        if taxonomy is not None:
            tree = Taxonomy(taxonomy, as_classes(n_classes, classes))
            coarse = set_forms.from_lists(lists, tree.nodes, "lists")
            return label_sets(tree.leaves_of(coarse), tree.leaves)
        if n_classes is None and classes is None:
            indices, offsets, _ = set_forms.from_lists(lists, Classes(_core.MAX_CLASSES), "lists")
            count = int(indices.max(initial=0)) + 1
            return label_sets(Ragged(indices, offsets, count), Classes(count), open_ended=True)
        known = as_classes(n_classes, classes)
        return label_sets(set_forms.from_lists(lists, known, "lists"), known)

    @classmethod
    def from_offsets(
        cls, indices: Any, offsets: Any, n_classes: int, *, classes: Any = None
    ) -> LabelSets:
        """From compressed rows: row `i` holds the columns `indices[offsets[i]:offsets[i + 1]]`.

        int32 indices that rise within each row, and int64 offsets, are used without a copy.
        """
        known = as_classes(n_classes, classes)
        return label_sets(set_forms.from_offsets(indices, offsets, known.count), known)

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return self._classes.count

    @property
    def classes(self) -> list[Any]:
        """The label of each column."""
        return list(self._classes.labels)

    @property
    def sizes(self) -> NDArray[np.int64]:
        """The number of labels in each row."""
        return set_forms.sizes_of(self._sets)

    def to_mask(self) -> NDArray[np.bool_]:
        """A bool matrix of rows by classes. Where the sets are stored so, it is not a copy."""
        if not isinstance(self._sets, Ragged):
            return self._sets.view(np.bool_)
        mask = np.zeros((len(self), self.n_classes), np.bool_)
        mask[np.repeat(np.arange(len(self)), self.sizes), self._sets.indices] = True
        return mask

    def to_offsets(self) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """The `indices` and `offsets` that `from_offsets` takes."""
        if isinstance(self._sets, Ragged):
            indices, offsets, _ = self._sets
            return indices, np.arange(len(self) + 1, dtype=np.int64) if offsets is None else offsets
        return _core.to_offsets(self._sets)

    def to_lists(self) -> list[list[Any]]:
        """Each row's labels, in the order of the columns."""
        return _core.to_lists(self._sets, self._classes.names)

    def to_arrow(self) -> Any:
        """Each row's labels, as an Arrow array of lists. Labels of mixed types become text."""
        import pyarrow as pa

        indices, offsets = self.to_offsets()
        if (names := self._classes.names) is None:
            return pa.LargeListArray.from_arrays(offsets, indices)
        labels = label_array(names)
        if labels.type == pa.string():
            labels = labels.cast(pa.large_string())
        return pa.LargeListArray.from_arrays(offsets, labels.take(indices))

    def to_scipy(self) -> Any:
        """A bool `scipy.sparse.csr_array` of rows by classes."""
        from scipy.sparse import csr_array

        indices, offsets = self.to_offsets()
        cells = np.ones(len(indices), np.bool_), indices, offsets
        return csr_array(cells, (len(self), self.n_classes))

    def complement(self) -> LabelSets:
        """The classes that each row lacks: the candidates, where rows say what they are *not*."""
        if self._open_ended:
            raise InputError("these sets do not know all classes; give from_lists classes=")
        return label_sets((~self.to_mask()).view(np.uint8), self._classes)

    def __len__(self) -> int:
        return set_forms.length(self._sets)

    @overload
    def __getitem__(self, rows: int) -> list[Any]: ...
    @overload
    def __getitem__(self, rows: slice | Array | list[int]) -> LabelSets: ...
    def __getitem__(self, rows: Any) -> list[Any] | LabelSets:
        if isinstance(rows, int | np.integer):
            return self[[int(rows)]].to_lists()[0]
        if not isinstance(rows, slice):
            rows = as_array(rows, "the rows")
            if rows.ndim != 1:
                raise IndexError("index LabelSets by rows alone; for cells use to_mask()")
            rows = rows if len(rows) else slice(0)
        return label_sets(set_forms.take(self._sets, rows), self._classes, self._open_ended)

    def __iter__(self) -> Iterator[list[Any]]:
        for start in range(0, len(self), 4096):
            yield from self[start : start + 4096].to_lists()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False and isinstance(self._sets, Ragged):
            raise ValueError("these sets are not stored as a mask, so a copy is needed")
        mask = self.to_mask()
        return np.array(mask, dtype) if copy else np.asarray(mask, dtype)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LabelSets):
            return NotImplemented
        ours, theirs = self.to_offsets(), other.to_offsets()
        same_rows = np.array_equal(ours[0], theirs[0]) and np.array_equal(ours[1], theirs[1])
        return self.classes == other.classes and same_rows

    # Plain values only, so that a pickle outlives the private classes.
    def __getstate__(self) -> tuple[Any, ...]:
        sets = tuple(self._sets) if isinstance(self._sets, Ragged) else self._sets
        return sets, self.n_classes, self._classes.names, self._open_ended

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        sets, count, names, self._open_ended = state
        self._sets = Ragged(*sets) if isinstance(sets, tuple) else sets
        self._classes = Classes(count, names)

    def __repr__(self) -> str:
        shown = ", ".join([*map(repr, islice(self[:5], 5)), *["..."] * (len(self) > 5)])
        return f"<LabelSets: {len(self):,} rows, {self.n_classes:,} classes: {shown}>"


def label_sets(sets: Sets, classes: Classes, open_ended: bool = False) -> LabelSets:
    """Wraps sets that have been checked."""
    made = LabelSets.__new__(LabelSets)
    made._sets, made._classes, made._open_ended = sets, classes, open_ended
    return made


class Stored(NamedTuple):
    sets: Sets
    classes: Classes
    open_ended: bool


def stored(wrapped: LabelSets) -> Stored:
    return Stored(wrapped._sets, wrapped._classes, wrapped._open_ended)


def aligned(wrapped: LabelSets, classes: Classes, what: str) -> Sets:
    """The sets as indices into `classes`: by name where both have names, else by position."""
    sets, own, open_ended = stored(wrapped)
    if open_ended or (own.names and classes.names and own.names != classes.names):
        indices, offsets = wrapped.to_offsets()
        labels = indices if own.names is None else np.fromiter(own.names, object)[indices]
        if own.count == classes.count and own.names and not isinstance(sets, Ragged):
            order = classes.order(own.names, what)
            return sets if order is None else sets[:, order]
        return set_forms.from_flat_labels(labels, offsets, classes, what)
    if own.count != classes.count:
        raise InputError(
            f"{what} has {own.count} columns, but there are {classes.count} classes; give one "
            "column per class, or give each row as a list of labels"
        )
    return sets


def as_classes(n_classes: int | None, classes: Any) -> Classes:
    names: tuple[Hashable, ...] | None = None if classes is None else as_names(classes)
    if n_classes is None and names is not None:
        return Classes(len(names), names)
    if n_classes is None:
        raise InputError("a taxonomy needs classes=, the label of each of the model's columns")
    if not isinstance(n_classes, int | np.integer):
        raise InputError(f"n_classes must be a count, not {n_classes!r}; pass labels as classes=")
    return Classes(int(n_classes), names)
