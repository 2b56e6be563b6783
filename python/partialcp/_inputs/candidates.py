"""Recognises which form the user's candidates have."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from partialcp._errors import InputError, Message, Wording
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import (
    as_array,
    as_arrow,
    frame_columns,
    frame_of_rows,
    is_a,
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
    is_bool_array = type(value) is np.ndarray and value.dtype.kind == "b"
    if is_bool_array and value.shape[1:] == (classes.count,):
        return cast(Sets, value.view(np.uint8))
    if isinstance(value, LabelSets):
        return value._aligned(classes, what)
    if isinstance(value, Votes):
        return counted_sets(value._weights(classes, what))
    value = unwrapped(value)
    if isinstance(value, Iterator | range):
        value = list(value)
    if is_sparse(value) or frame_columns(value):
        return _from_matrix(value, classes, what)
    column = as_arrow(value)
    if column is not None:
        has_lists = is_arrow_list(column)
    else:
        column = value if isinstance(value, list | tuple) else as_array(value, what)
        if isinstance(column, np.ndarray) and column.ndim != 1:
            return _from_matrix(column, classes, what)
        has_lists = set_forms.has_collections(column)
    if not has_lists:
        return Ragged(classes.encode(column, what), None, classes.count)
    numbers = _one_number_per_class(column, classes.count)
    if numbers is not None and _is_a_mask(numbers, classes, what):
        has_names = is_a(column[0], "pandas", "Series")
        return _from_matrix(frame_of_rows(list(column)) if has_names else numbers, classes, what)
    return set_forms.from_lists(column, classes, what)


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


def _from_matrix(matrix: Any, classes: Classes, what: str) -> Sets:
    """Reads a mask, or a single column of labels."""
    if getattr(matrix, "shape", ())[1:] == (1,) and classes.count > 1 and not is_sparse(matrix):
        names, columns = frame_columns(matrix) or (None, [matrix])
        if columns[0].dtype.kind != "b" and not classes.matches_any(names or ()):
            return as_sets(as_vector(matrix, what), classes, what)
    sets, names = set_forms.from_matrix(matrix, what)
    if not isinstance(sets, Ragged):
        sets = classes.reordered(sets, names, what)
    return LabelSets._of(sets, Classes(set_forms.width(sets)))._aligned(classes, what)


def _one_number_per_class(lists: Any, n_classes: int) -> Array | None:
    """Returns a column of lists as a matrix, if each has as many numbers as there are classes."""
    if not len(lists):
        return None
    if isinstance(lists, list | tuple | np.ndarray):
        if not all(_is_ordered(row) and len(row) == n_classes for row in lists):
            return None
        numbers = np.array([list(row) for row in lists])
    elif (np.diff(set_forms.arrow_offsets(lists)) == n_classes).all():
        numbers = lists.flatten().to_numpy(zero_copy_only=False).reshape(-1, n_classes)
    else:
        return None
    return numbers if numbers.ndim == 2 and numbers.dtype.kind in "biuf" else None


def _is_a_mask(numbers: Array, classes: Classes, what: str) -> bool:
    """Tells a mask from lists of labels, and refuses numbers that could be either, or counts."""
    if not np.isin(numbers, (0, 1)).all():
        if np.diff(np.sort(numbers[:_SNIFFED_ROWS])).all():
            return False
        fix = Wording(
            "say which with Votes.from_counts, Votes.from_lists or LabelSets.from_lists",
            "name a column of counts with --votes, or write labels as text such as 0|2",
        )
        problem = f"{what} has one number per class, so it could hold counts or labels; "
        raise InputError(Message(problem, fix))
    if classes.count == 1 and classes.find(numbers[0, 0]) is not None:
        return False
    could_be_labels = classes.find(0) is not None or classes.find(1) is not None
    if could_be_labels and numbers.dtype.kind != "b":
        fix = Wording(
            "say which with LabelSets.from_mask or LabelSets.from_lists",
            "write a mask as true and false, or labels as text such as 0|1",
        )
        problem = f"{what} could be a 0/1 mask or rows of the labels 0 and 1; "
        raise InputError(Message(problem, fix))
    return True


def repeats_labels(value: Any, sets: object) -> bool:
    """Returns whether `value`, from which `sets` came, lists a label twice in some row."""
    if not isinstance(sets, Ragged) or sets.offsets is None or is_sparse(value):
        return False
    if isinstance(value, LabelSets | Votes | Iterator):
        return False
    arrow = as_arrow(value)
    if arrow is not None:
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


def _is_ordered(row: Any) -> bool:
    return isinstance(row, list | tuple) or getattr(row, "ndim", 0) == 1
