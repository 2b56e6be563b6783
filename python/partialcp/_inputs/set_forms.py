"""Turns each form of label sets into a mask or ragged rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partialcp import _core
from partialcp._errors import InputError, Message, Wording, brief
from partialcp._inputs.arrays import (
    as_array,
    as_arrow,
    as_floats,
    frame_columns,
    is_arrow_list,
    is_sparse,
    readable,
    unwrapped,
)
from partialcp._inputs.classes import Classes, Names, as_names
from partialcp._inputs.vectors import is_missing, plain
from partialcp._native import Array, IntegerMask, Ragged, Sets

_FORMS = Wording(
    "for counts use Votes.from_counts, for a column per annotator Votes.from_wide, and for rows "
    "of labels LabelSets.from_lists",
    "name a column of counts with --votes",
)


def width(sets: Sets) -> int:
    return sets.n_classes if isinstance(sets, Ragged) else int(sets.shape[1])


def offsets_of(sizes: Array) -> NDArray[np.int64]:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def full_sets(n_rows: int, n_classes: int) -> Sets:
    """Returns a mask of every class in every row, in the memory of one row."""
    return np.broadcast_to(np.ones(n_classes, np.uint8), (n_rows, n_classes))


def repeats_one_row(sets: Sets) -> bool:
    """Returns whether these are sets as `full_sets` stores them."""
    return not isinstance(sets, Ragged) and len(sets) > 0 and sets.strides[0] == 0


def sizes_of(sets: Sets) -> NDArray[np.int64]:
    if repeats_one_row(sets):
        return np.full(len(sets), np.count_nonzero(sets[0]), np.int64)
    sizes = np.empty(length(sets), np.int64)
    _core.sizes(sets, sizes)
    return sizes


def length(sets: Sets) -> int:
    if not isinstance(sets, Ragged):
        return len(sets)
    return len(sets.indices) if sets.offsets is None else len(sets.offsets) - 1


def is_empty(sets: Sets | IntegerMask, row: int) -> bool:
    if isinstance(sets, IntegerMask):
        return not np.any(sets.cells[row])
    if not isinstance(sets, Ragged):
        return not sets[row].any()
    return sets.offsets is not None and bool(sets.offsets[row] == sets.offsets[row + 1])


def take(sets: Sets, rows: slice | Array) -> Sets:
    if not isinstance(sets, Ragged):
        if repeats_one_row(sets):
            return np.broadcast_to(sets[0], (len(sets[:, 0][rows]), sets.shape[1]))
        return sets[rows]
    indices, offsets, n_classes = sets
    if offsets is None:
        return Ragged(readable(indices[rows], indices.dtype), None, n_classes)
    starts = offsets[:-1][rows]
    ends = offsets[1:][rows]
    taken = offsets_of(ends - starts)
    places = np.repeat(starts - taken[:-1], ends - starts) + np.arange(taken[-1])
    return Ragged(indices[places], taken, n_classes)


def concatenated(parts: list[Sets]) -> Sets:
    """Joins sets end to end. They are ragged if any part is."""
    if all(repeats_one_row(part) and np.array_equal(part[0], parts[0][0]) for part in parts):
        return np.broadcast_to(parts[0][0], (sum(map(len, parts)), width(parts[0])))
    if not any(isinstance(part, Ragged) for part in parts):
        return np.concatenate(list(map(np.asarray, parts)))
    ragged = [p if isinstance(p, Ragged) else Ragged(*_core.to_offsets(p), width(p)) for p in parts]
    sizes = np.concatenate(list(map(sizes_of, ragged)))
    indices = np.concatenate([part.indices for part in ragged])
    return Ragged(indices, offsets_of(sizes), ragged[0].n_classes)


def replaced(sets: Sets, rows: Array, labels: Array | None) -> Sets:
    """Returns a copy in which `rows` hold just their `labels`, or every class if that is None."""
    count = width(sets)
    if not isinstance(sets, Ragged):
        mask = np.array(sets)
        mask[rows] = labels is None
        if labels is not None:
            mask[rows, labels] = 1
        return mask
    if sets.indices.dtype != np.int32:
        sets = Ragged(Classes(count).encode(sets.indices, "candidates"), None, count)
    size = count if labels is None else 1
    added = np.tile(np.arange(count), len(rows)) if labels is None else labels
    both = offsets_of(np.concatenate([sizes_of(sets), np.full(len(rows), size)]))
    order = np.arange(length(sets))
    order[rows] = len(order) + np.arange(len(rows))
    return take(Ragged(np.concatenate([sets.indices, added], dtype=np.int32), both, count), order)


def holds(sets: Sets, labels: Array) -> Array:
    """Returns whether each row holds its label."""
    if not isinstance(sets, Ragged):
        return np.asarray(sets[np.arange(len(labels)), labels] != 0)
    owners = np.repeat(np.arange(len(labels)), sizes_of(sets))
    return np.bincount(owners[sets.indices == labels[owners]], minlength=len(labels)) > 0


def from_matrix(matrix: Any, what: str) -> tuple[Sets, Names | None]:
    """Returns the sets of a 0/1 matrix, and its column names."""
    if is_sparse(matrix) and matrix.ndim == 2:
        return _from_sparse(matrix.tocsr(), what), None
    names = None
    matrix = unwrapped(matrix)
    frame = frame_columns(matrix)
    if frame and frame[1]:
        names = frame[0] and as_names(frame[0], f"the header of {what}")
        matrix = np.stack(frame[1], axis=1)
    array = as_array(matrix, what)
    if array.ndim != 2:
        raise InputError(f"{what} must be a matrix of rows by classes, not of shape {array.shape}")
    if array.dtype.kind == "b":
        return array.view(np.uint8), names
    if array.dtype.kind in "iu" and array.itemsize == 1:
        cells = array.view(np.uint8)
        if cells.max(initial=0) <= 1:
            return cells, names
    elif array.dtype.kind not in "iuf":
        try:
            array = as_floats(array, what)
        except InputError as error:
            problem = Message(f"{what} is not a 0/1 matrix; ", _FORMS)
            raise InputError(problem, error.row, error.column) from None
    mask = array != 0
    if np.count_nonzero(mask) != np.count_nonzero(array == 1):
        row, column = map(int, np.unravel_index(np.argmax(mask & (array != 1)), array.shape))
        raise InputError(
            Message(f"a mask holds only 0 and 1, but {what} holds {array[row, column]}; ", _FORMS),
            row,
            names[column] if names else column,
        )
    return mask.view(np.uint8), names


def _from_sparse(matrix: Any, what: str) -> Ragged:
    # Counts above 1 are repeated entries that SciPy has added up.
    entries = matrix.data if matrix.dtype.kind == "b" else as_floats(matrix.data, what)
    if entries.dtype.kind == "f":
        bad = np.flatnonzero(entries != abs(entries.round()))
        if len(bad):
            raise InputError(
                f"a mask holds only 0 and 1, but {what} holds {entries[bad[0]]}; pass `matrix > 0`",
                row_at(matrix.indptr, int(bad[0])),
                int(matrix.indices[bad[0]]),
            )
    if not entries.all():
        matrix = matrix.copy()
        matrix.eliminate_zeros()
    return from_offsets(matrix.indices, matrix.indptr, matrix.shape[1])


def from_offsets(indices: Any, offsets: Any, n_classes: int) -> Ragged:
    indices = _integers(indices, "indices")
    offsets = _integers(offsets, "offsets")
    offsets = readable(offsets, np.int64)
    if indices.dtype != np.int32:
        # Narrowing would wrap a huge index around to a valid one.
        _core.canonical(np.zeros(len(indices), np.int32), offsets, 1)
        return from_flat_labels(indices, offsets, Classes(n_classes), "indices")
    return _canonical(readable(indices, np.int32), offsets, n_classes)


def _integers(values: Any, what: str) -> Array:
    array = as_array(values, what)
    if array.ndim != 1 or (array.dtype.kind not in "iu" and len(array)):
        raise InputError(f"{what} must be a vector of integers, not {array.dtype}{array.shape}")
    return array if len(array) else array.astype(np.int32)


def _canonical(indices: NDArray[np.int32], offsets: NDArray[np.int64], n_classes: int) -> Ragged:
    return Ragged(*(_core.canonical(indices, offsets, n_classes) or (indices, offsets)), n_classes)


def row_at(offsets: Array, position: int) -> int:
    return int(np.searchsorted(offsets, position, side="right")) - 1


def from_flat_labels(labels: Any, offsets: Array, classes: Classes, what: str) -> Ragged:
    """Builds ragged sets from all rows' labels, laid end to end."""
    try:
        indices = classes.encode(labels, what)
    except InputError as error:
        row = None if error.row is None else row_at(offsets, error.row)
        raise InputError(error.problem, row) from None
    return _canonical(indices, offsets, classes.count)


def arrow_offsets(lists: Any) -> NDArray[np.int64]:
    """Returns the offsets into `lists.flatten()`. A null row is empty."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(lists, pa.ListArray | pa.LargeListArray) and len(lists) and not lists.null_count:
        offsets = lists.offsets.to_numpy()
        return readable(offsets - offsets[0] if offsets[0] else offsets, np.int64)
    return offsets_of(pc.list_value_length(lists).fill_null(0).to_numpy())


def flattened(cells: Any, what: str) -> tuple[Any, Array | None]:
    """Returns a column's labels end to end, and each cell's offset; None if each has one label."""
    column = as_arrow(cells)
    if column is not None:
        return (column.flatten(), arrow_offsets(column)) if is_arrow_list(column) else (cells, None)
    if not isinstance(cells, list | tuple):
        cells = as_array(cells, what)
    if not has_collections(cells):
        return cells, None
    lists = [labels_of(cell, row) for row, cell in enumerate(cells)]
    return list(chain.from_iterable(lists)), offsets_of(np.array(list(map(len, lists))))


def has_collections(cells: Any) -> bool:
    """Returns whether a list or an array has a cell that is more than one label."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind != "O":
        return cells.ndim > 1
    if len(cells) and is_collection(cells[0]):
        return True
    one_of_each_type = dict(zip(map(type, cells), cells, strict=True)).values()
    return any(map(is_collection, one_of_each_type))


def from_lists(lists: Any, classes: Classes, what: str) -> Ragged:
    lists = unwrapped(lists)
    arrow = as_arrow(lists)
    if arrow is not None:
        if is_arrow_list(arrow):
            return from_flat_labels(arrow.flatten(), arrow_offsets(arrow), classes, what)
        lists = arrow.to_pylist()
    if isinstance(lists, str | bytes | Mapping | set) or not isinstance(lists, Iterable):
        raise InputError(f"{what} must hold one collection of labels per row: {brief(lists)}")
    if frame_columns(lists):
        raise InputError(f"{what} is a data frame; pass its one column of lists")
    rows = lists if type(lists) is list else list(lists)
    plain_below = classes.count if classes.names is None else 0

    def column_of(label: object, row: int) -> int:
        if isinstance(plain(label), bool) and not _has_bool_names(classes):
            fix = Wording("for a mask use LabelSets.from_mask", "give one value per class")
            raise InputError(Message(f"{label} is not a label; ", fix), row)
        return classes.column_of(label, row)

    encoded = _core.encode_lists(rows, plain_below, classes.index, column_of, labels_of)
    return Ragged(*encoded, classes.count)


def _has_bool_names(classes: Classes) -> bool:
    return any(isinstance(name, bool) for name in classes.names or ())


def is_collection(value: object) -> bool:
    return isinstance(plain(value), Iterable) and not isinstance(value, str | bytes)


def labels_of(value: Any, row: int) -> list[Any]:
    if isinstance(value, tuple | set | frozenset):
        return list(value)
    if isinstance(value, Mapping):
        raise InputError("a mapping is not a set; for counts by label use Votes.from_counts", row)
    if is_collection(value):
        return value.tolist() if hasattr(value, "tolist") else list(value)
    return [] if is_missing(value) else [value]
