"""The one ragged type, for candidates and predictions alike."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from partialcp import _core
from partialcp._errors import InputError
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import as_array
from partialcp._inputs.classes import Classes, as_names
from partialcp._inputs.row_names import as_index, is_default, row_names
from partialcp._inputs.taxonomy import Taxonomy
from partialcp._native import Array, Ragged, Sets


class LabelSets:
    """One set of labels per row.

    Build one with `from_mask`, `from_lists` or `from_offsets`. It shares memory with the arrays
    it was built from where it can, so leave those unchanged. Indexing gives one row's labels, or
    a `LabelSets` for a slice or an array of rows. Sets that come from a pandas frame or series
    keep its `index`, by which they are paired with other inputs.

    Examples:
        >>> sets = partialcp.LabelSets.from_lists([["cat"], ["dog", "cat"]], classes=["cat", "dog"])
        >>> sets.to_mask().tolist()
        [[True, False], [True, True]]
    """

    __module__ = "partialcp"

    _sets: Sets
    _classes: Classes
    #: Whether the number of classes is only a lower bound, taken from the largest label.
    _open_ended: bool
    _index: Any

    def __init__(self) -> None:
        raise TypeError("use LabelSets.from_mask, from_lists or from_offsets")

    @classmethod
    def _of(
        cls, sets: Sets, classes: Classes, open_ended: bool = False, index: Any = None
    ) -> LabelSets:
        """Wraps sets that have been checked."""
        made = cls.__new__(cls)
        made._sets = sets
        made._classes = classes
        made._open_ended = open_ended
        made._index = index
        return made

    @classmethod
    def from_mask(cls, mask: Any, classes: Any = None) -> LabelSets:
        """Builds sets from a bool or 0/1 array, tensor, frame or sparse matrix of rows by classes.

        `classes` gives the label of each column; a data frame's column names are the default.
        """
        names = None if classes is None else as_names(classes)
        sets, header = set_forms.from_matrix(mask, "mask")
        given = LabelSets._of(sets, Classes(set_forms.width(sets), header), index=row_names(mask))
        if names is None:
            return given
        known = Classes(given.n_classes, names)
        sets = given._aligned(known, "mask") if known.matches_any(header or ()) else sets
        return LabelSets._of(sets, known, index=given.index)

    @classmethod
    def from_lists(
        cls, lists: Any, n_classes: int | None = None, *, classes: Any = None, taxonomy: Any = None
    ) -> LabelSets:
        """Builds sets from labels per row: Python lists or sets, or a column of lists.

        Labels are column indices, unless `classes` gives the label of each column. A repeated
        label counts once. `taxonomy` maps each coarse label to finer ones, at any depth, as in
        `{"animal": ["pet", "fox"], "pet": ["cat", "dog"]}`; a label then stands for its leaves.
        """
        index = row_names(lists)
        if taxonomy is not None:
            tree = Taxonomy(taxonomy, as_classes(n_classes, classes))
            coarse = set_forms.from_lists(lists, tree.nodes, "lists")
            return LabelSets._of(tree.leaves_of(coarse), tree.leaves, index=index)
        if n_classes is None and classes is None:
            indices, offsets, _ = set_forms.from_lists(lists, Classes(_core.MAX_CLASSES), "lists")
            count = int(indices.max(initial=0)) + 1
            return LabelSets._of(Ragged(indices, offsets, count), Classes(count), True, index)
        known = as_classes(n_classes, classes)
        return LabelSets._of(set_forms.from_lists(lists, known, "lists"), known, index=index)

    @classmethod
    def from_offsets(
        cls, indices: Any, offsets: Any, n_classes: int, *, classes: Any = None
    ) -> LabelSets:
        """Builds sets in which row `i` holds the columns `indices[offsets[i]:offsets[i + 1]]`.

        int32 indices that rise within each row, and int64 offsets, are used without a copy.
        """
        known = as_classes(n_classes, classes)
        return LabelSets._of(set_forms.from_offsets(indices, offsets, known.count), known)

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return self._classes.count

    @property
    def classes(self) -> list[Any]:
        """The label of each column."""
        return list(self._classes.labels)

    @property
    def index(self) -> Any:
        """The pandas index that names the rows, or None."""
        return self._index

    def __partialcp_index__(self) -> Any:
        return self._index

    @property
    def sizes(self) -> NDArray[np.int64]:
        """The number of labels in each row."""
        return set_forms.sizes_of(self._sets)

    def to_mask(self) -> NDArray[np.bool_]:
        """Returns a bool matrix of rows by classes, without a copy if the sets are stored so."""
        if not isinstance(self._sets, Ragged):
            return self._sets.view(np.bool_)
        mask = np.zeros((len(self), self.n_classes), np.bool_)
        mask[np.repeat(np.arange(len(self)), self.sizes), self._sets.indices] = True
        return mask

    def to_offsets(self) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Returns the `indices` and `offsets` that `from_offsets` takes."""
        if isinstance(self._sets, Ragged):
            indices, offsets, _ = self._sets
            return indices, np.arange(len(self) + 1, dtype=np.int64) if offsets is None else offsets
        return _core.to_offsets(self._sets)

    def to_lists(self) -> list[list[Any]]:
        """Returns each row's labels, in the order of the columns."""
        return _core.to_lists(self._sets, self._classes.names)

    def to_arrow(self) -> Any:
        """Returns an Arrow array of each row's labels. Labels of mixed types become text."""
        import pyarrow as pa

        indices, offsets = self.to_offsets()
        if self._classes.names is None:
            return pa.LargeListArray.from_arrays(offsets, indices)
        labels = self._classes.in_arrow
        if labels.type == pa.string():
            labels = labels.cast(pa.large_string())
        return pa.LargeListArray.from_arrays(offsets, labels.take(indices))

    def to_scipy(self) -> Any:
        """Returns a bool `scipy.sparse.csr_array` of rows by classes."""
        from scipy.sparse import csr_array

        indices, offsets = self.to_offsets()
        cells = np.ones(len(indices), np.bool_), indices, offsets
        return csr_array(cells, (len(self), self.n_classes))

    def complement(self) -> LabelSets:
        """Returns the classes that each row lacks, for labels that say what a row is *not*."""
        if self._open_ended:
            raise InputError("these sets do not know all classes; give from_lists classes=")
        return LabelSets._of((~self.to_mask()).view(np.uint8), self._classes, index=self._index)

    def _aligned(self, classes: Classes, what: str) -> Sets:
        """Returns the sets as indices into `classes`: by name if both have names, else in order."""
        names = self._classes.names
        if self._open_ended or (names and classes.names and names != classes.names):
            if not isinstance(self._sets, Ragged):
                return classes.reordered(self._sets, names, what)
            indices, offsets = self.to_offsets()
            labels = indices if names is None else np.fromiter(names, object)[indices]
            return set_forms.from_flat_labels(labels, offsets, classes, what)
        if self.n_classes != classes.count:
            raise InputError(
                f"{what} has {self.n_classes} columns, but there are {classes.count} classes; give "
                "one column per class, or give each row as a list of labels"
            )
        return self._sets

    def __len__(self) -> int:
        return set_forms.length(self._sets)

    @overload
    def __getitem__(self, rows: int) -> list[Any]: ...
    @overload
    def __getitem__(self, rows: slice | Array | list[int]) -> LabelSets: ...
    def __getitem__(self, rows: Any) -> list[Any] | LabelSets:
        if isinstance(rows, int | np.integer):
            return _core.to_lists(
                set_forms.take(self._sets, np.array([rows])), self._classes.names
            )[0]
        if not isinstance(rows, slice):
            rows = as_array(rows, "the rows")
            if rows.ndim != 1:
                raise IndexError("index LabelSets by rows alone; for cells use to_mask()")
            rows = rows if len(rows) else slice(0)
        index = None if self._index is None or is_default(self._index) else self._index[rows]
        return LabelSets._of(
            set_forms.take(self._sets, rows), self._classes, self._open_ended, index
        )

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
        ours = self.to_offsets()
        theirs = other.to_offsets()
        same_rows = np.array_equal(ours[0], theirs[0]) and np.array_equal(ours[1], theirs[1])
        return self.classes == other.classes and same_rows

    # Plain values only, so that a pickle outlives the private classes.
    def __getstate__(self) -> tuple[Any, ...]:
        sets: Any = tuple(self._sets) if isinstance(self._sets, Ragged) else self._sets
        if set_forms.repeats_one_row(self._sets) and sets[0].all():
            sets = len(sets)
        index = self._index
        names = None if index is None else (index.tolist(), list(index.names))
        return sets, self.n_classes, self._classes.names, self._open_ended, names

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        # The first version of this state ended before the index.
        sets, count, names, self._open_ended = state[:4]
        index = state[4] if len(state) > 4 else None
        self._index = index and as_index(index[0]).set_names(index[1])
        if isinstance(sets, int):
            sets = set_forms.full_sets(sets, count)
        self._sets = Ragged(*sets) if isinstance(sets, tuple) else sets
        self._classes = Classes(count, names)

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self[:5]))
        if len(self) > 5:
            shown += ", ..."
        return f"<LabelSets: {len(self):,} rows, {self.n_classes:,} classes: {shown}>"


def as_classes(n_classes: int | None, classes: Any) -> Classes:
    names: tuple[Hashable, ...] | None = None if classes is None else as_names(classes)
    if n_classes is None and names is not None:
        return Classes(len(names), names)
    if n_classes is None:
        raise InputError("a taxonomy needs classes=, the label of each of the model's columns")
    if not isinstance(n_classes, int | np.integer):
        raise InputError(f"n_classes must be a count, not {n_classes!r}; pass labels as classes=")
    return Classes(int(n_classes), names)
