"""Recognises which form the user's candidates have."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from partialcp._errors import InputError, Message, Wording
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import (
    as_array,
    as_arrow,
    frame_columns,
    frame_of_rows,
    is_arrow_list,
    is_sparse,
    unwrapped,
)
from partialcp._inputs.classes import Classes, Names
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.vectors import as_vector
from partialcp._inputs.votes import Votes, counted_sets
from partialcp._native import Array, Ragged, Sets

_SNIFFED_ROWS = 256


def as_sets(value: Any, classes: Classes, what: str = "candidates") -> Sets:
    """Returns any form of candidates as indices into `classes`."""
    if (
        type(value) is np.ndarray
        and value.dtype.kind == "b"
        and value.shape[1:] == (classes.count,)
    ):
        return value.view(np.uint8)
    if isinstance(value, LabelSets):
        return value._aligned(classes, what)
    if isinstance(value, Votes):
        return counted_sets(value._weights(classes, what))
    if isinstance(value := unwrapped(value), Iterator | range):
        value = list(value)
    if not (is_sparse(value) or frame_columns(value)):
        if (arrow := as_arrow(value)) is not None:
            return _from_arrow(arrow, classes, what)
        if not isinstance(value, list | tuple):
            value = as_array(value, what)
        if isinstance(value, list | tuple) or value.ndim == 1:
            return _from_rows(value, classes, what)
    if _is_a_column_of_labels(value, classes):
        return as_sets(as_vector(value, what), classes, what)
    return _from_matrix(value, classes, what)


def as_sets_or_none(value: Any, classes: Classes) -> LabelSets:
    """As `as_sets`, but a missing label in a vector gives an empty set."""
    try:
        return LabelSets._of(as_sets(value, classes), classes)
    except InputError as error:
        try:
            labels = classes.encode_some(value, "candidates")
        except InputError:
            raise error from None
    offsets = set_forms.offsets_of(labels >= 0)
    return LabelSets._of(Ragged(labels[labels >= 0], offsets, classes.count), classes)


def _is_a_column_of_labels(matrix: Any, classes: Classes) -> bool:
    if is_sparse(matrix) or getattr(matrix, "shape", ())[1:] != (1,) or classes.count == 1:
        return False
    names, columns = frame_columns(matrix) or (None, [matrix])
    return columns[0].dtype.kind != "b" and not classes.matches_any(names or ())


def _from_matrix(matrix: Any, classes: Classes, what: str) -> Sets:
    sets, names = set_forms.from_matrix(matrix, what)
    if not isinstance(sets, Ragged):
        sets = classes.reordered(sets, names, what)
    return LabelSets._of(sets, Classes(set_forms.width(sets)))._aligned(classes, what)


def _from_rows(rows: Any, classes: Classes, what: str) -> Sets:
    holds_objects = not isinstance(rows, np.ndarray) or rows.dtype.kind == "O"
    if not (holds_objects and any(map(set_forms.is_collection, _one_of_each_type(rows)))):
        return set_forms.from_labels(rows, classes, what)
    if _rows_are_a_mask(rows, classes, what):
        named = frame_of_rows(listed := list(rows))
        return _from_matrix([*map(list, rows)] if named is listed else named, classes, what)
    if all(_is_ordered(row) and len(row) == classes.count for row in rows):
        _refuse_counts(np.array([*map(list, rows[:_SNIFFED_ROWS])]), what)
    return set_forms.from_lists(rows, classes, what)


def _refuse_counts(rows: Array, what: str) -> None:
    """Refuses rows of one number per class that repeat a number."""
    if rows.dtype.kind in "iuf" and rows.ndim == 2 and not np.diff(np.sort(rows)).all():
        fix = Wording(
            "say which with Votes.from_counts, Votes.from_lists or LabelSets.from_lists",
            "name a column of counts with --votes, or write labels as text such as 0|2",
        )
        problem = f"{what} has one number per class, so it could hold counts or labels; "
        raise InputError(Message(problem, fix))


def repeats_labels(value: Any, sets: object) -> bool:
    """Returns whether `value`, from which `sets` came, lists a label twice in some row."""
    if not isinstance(sets, Ragged) or sets.offsets is None or is_sparse(value):
        return False
    if isinstance(value, LabelSets | Votes | Iterator):
        return False
    if (arrow := as_arrow(value)) is not None:
        return len(arrow.flatten()) > len(sets.indices)
    sizes = set_forms.sizes_of(sets).tolist()
    return any(_is_ordered(row) and len(row) > size for row, size in zip(value, sizes, strict=True))


def own_names(value: Any) -> Names | None:
    """Returns the class names that the candidates carry, if any."""
    if isinstance(value, Votes):
        return value._labels.names if value._declared else None
    return value._classes.names if isinstance(value, LabelSets) else None


def is_precise(sets: object) -> bool:
    """Returns whether the user gave a vector of labels, and not sets that are all singletons."""
    return isinstance(sets, Ragged) and sets.offsets is None


def _one_of_each_type(rows: Any) -> Iterator[object]:
    yield from rows[:1]
    yield from dict(zip(map(type, rows), rows, strict=True)).values()


def _from_arrow(array: Any, classes: Classes, what: str) -> Sets:
    if not is_arrow_list(array):
        return set_forms.from_labels(array, classes, what)
    # Only lists that all have one value per class can be a mask.
    if len(array) and len(cells := array.flatten()) == len(array) * classes.count:
        full_rows = np.diff(set_forms.arrow_offsets(array)) == classes.count
        mask = cells.to_numpy(zero_copy_only=False).reshape(len(array), -1)
        if full_rows.all() and mask.dtype.kind in "biuf":
            if np.isin(mask, (0, 1)).all():
                _rows_are_a_mask(mask[:1], classes, what)
                return set_forms.from_matrix(mask, what)[0]
            _refuse_counts(mask[:_SNIFFED_ROWS], what)
    return set_forms.from_lists(array, classes, what)


def _rows_are_a_mask(rows: Any, classes: Classes, what: str) -> bool:
    """Returns whether nested lists are a mask. It raises if they could also be labels."""

    def is_mask_row(row: Any) -> bool:
        return _is_ordered(row) and len(row) == classes.count and all(map(_is_bit, row))

    if not all(map(is_mask_row, rows)):
        return False
    could_be_labels = classes.find(0) is not None or classes.find(1) is not None
    if classes.count == 1 and classes.find(rows[0][0]) is not None:
        return False
    if could_be_labels and np.asarray(rows[0]).dtype.kind != "b":
        fix = Wording(
            "say which with LabelSets.from_mask or LabelSets.from_lists",
            "write a mask as true and false, or labels as text such as 0|1",
        )
        problem = f"{what} could be a 0/1 mask or rows of the labels 0 and 1; "
        raise InputError(Message(problem, fix))
    return True


def _is_ordered(row: Any) -> bool:
    return isinstance(row, list | tuple) or getattr(row, "ndim", 0) == 1


def _is_bit(cell: Any) -> bool:
    return isinstance(cell, int | float | np.number | np.bool_) and cell in (0, 1)
