"""Telling which form the user's candidates have."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from partialcp._errors import InputError
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import as_array, as_arrow, frame_columns, is_arrow_list, is_sparse
from partialcp._inputs.classes import Classes, Names
from partialcp._inputs.label_sets import LabelSets, aligned, label_sets, stored
from partialcp._native import Ragged, Sets


def as_sets(value: Any, classes: Classes, what: str = "candidates") -> Sets:
    """Any form of candidates, as indices into `classes`."""
    if (
        type(value) is np.ndarray
        and value.dtype.kind == "b"
        and value.shape[1:] == (classes.count,)
    ):
        return value.view(np.uint8)
    if isinstance(value, LabelSets):
        return aligned(value, classes, what)
    if isinstance(value, Iterator | range):
        value = list(value)
    if (arrow := as_arrow(value)) is not None:
        return _from_arrow(arrow, classes, what)
    if not (isinstance(value, list | tuple) or is_sparse(value) or frame_columns(value)):
        value = as_array(value, what)
        if value.ndim == 1 and value.dtype.kind != "O":
            return set_forms.from_labels(value, classes, what)
    if isinstance(value, list | tuple) or getattr(value, "ndim", 2) == 1:
        if not any(map(set_forms.is_collection, _one_of_each_type(value))):
            return set_forms.from_labels(value, classes, what)
        if not _rows_are_a_mask(value, classes, what):
            return set_forms.from_lists(value, classes, what)
        value = [list(row) for row in value]
    sets, names = set_forms.from_matrix(value, what)
    if names and (order := classes.order(names, what)) and not isinstance(sets, Ragged):
        sets = sets[:, order]
    return aligned(label_sets(sets, Classes(set_forms.width(sets))), classes, what)


def own_names(value: Any) -> Names | None:
    """The class names that candidates carry themselves."""
    return stored(value).classes.names if isinstance(value, LabelSets) else None


def is_precise(sets: Sets | None) -> bool:
    """Whether the user gave a vector of labels; sets that happen to be singletons do not count."""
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
        if full_rows.all() and mask.dtype.kind in "biuf" and np.isin(mask, (0, 1)).all():
            _rows_are_a_mask(mask[:1], classes, what)
            return set_forms.from_matrix(mask, what)[0]
    return set_forms.from_lists(array, classes, what)


def _rows_are_a_mask(rows: Any, classes: Classes, what: str) -> bool:
    """Whether nested lists are a mask and not rows of labels. Raises if they could be either."""

    def is_mask_row(row: Any) -> bool:
        ordered = isinstance(row, list | tuple) or getattr(row, "ndim", 0) == 1
        return ordered and len(row) == classes.count and all(map(_is_bit, row))

    if not all(map(is_mask_row, rows)):
        return False
    could_be_labels = classes.find(0) is not None or classes.find(1) is not None
    if classes.count == 1 and classes.find(rows[0][0]) is not None:
        return False
    if could_be_labels and np.asarray(rows[0]).dtype.kind != "b":
        raise InputError(
            f"{what} could be a 0/1 mask or rows of the labels 0 and 1; "
            "say which with LabelSets.from_mask or LabelSets.from_lists"
        )
    return True


def _is_bit(cell: Any) -> bool:
    return isinstance(cell, int | float | np.number | np.bool_) and cell in (0, 1)
