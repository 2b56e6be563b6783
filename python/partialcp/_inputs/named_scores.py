"""Reads scores that each row names for itself, as transformers' pipelines give them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from partialcp._errors import InputError, preview
from partialcp._inputs.arrays import as_arrow, as_table, is_a, is_arrow_list, to_column
from partialcp._inputs.spelling import natural_order
from partialcp._native import Array

_EVERY_CLASS = "call the pipeline with top_k=None, and write one row as [row]"


def named_scores(rows: Any) -> tuple[tuple[Any, ...], Array] | None:
    """Returns the sorted labels and a matrix of their scores, or None for rows of another form.

    A row is a list of `{"label": ..., "score": ...}`, or has the lists `labels` and `scores`.
    """
    column = _as_records(rows)
    if column is None:
        return None
    if is_arrow_list(column):
        if not _has_fields(column.values, "label", "score"):
            return None
        pairs = column.flatten()
        return _by_name(_sizes(column), _field(pairs, "label"), _field(pairs, "score"))
    if _has_fields(column, "label", "score"):
        raise InputError(f"each row has the score of one label alone; {_EVERY_CLASS}")
    if not _has_fields(column, "labels", "scores") or not is_arrow_list(_field(column, "labels")):
        return None
    labels, scores = _field(column, "labels"), _field(column, "scores")
    if not is_arrow_list(scores) or not np.array_equal(_sizes(labels), _sizes(scores)):
        raise InputError("each row must have one of its scores for each of its labels")
    return _by_name(_sizes(labels), labels.flatten(), scores.flatten())


def _as_records(rows: Any) -> Any:
    """Returns an Arrow array, if the rows may be records or lists of them."""
    if (arrow := as_arrow(rows)) is not None:
        return arrow
    is_arrow_table = is_a(rows, "pyarrow", "Table", "RecordBatch")
    if is_arrow_table or is_a(rows, "polars", "DataFrame") or is_a(rows, "pandas", "DataFrame"):
        if not {"labels", "scores"} <= {*(rows.column_names if is_arrow_table else rows.columns)}:
            return None
        if (table := as_table(rows)) is not None:
            return as_arrow(table.select(["labels", "scores"]).to_struct_array())
        rows = rows[["labels", "scores"]].to_dict("records")
    if not (isinstance(rows, list | tuple) or is_a(rows, "pandas", "Series")):
        return None
    first = next(iter(rows), None)
    if isinstance(first, list | np.ndarray) and np.ndim(first[:1]) == 1 and len(first):
        first = first[0]
    if not isinstance(first, Mapping) or not {"score", "scores"} & first.keys():
        return None
    return to_column(list(rows), f"the rows differ in form; {_EVERY_CLASS}")


def _has_fields(column: Any, *names: str) -> bool:
    return is_a(column, "pyarrow", "StructArray") and {*names} <= {f.name for f in column.type}


def _field(records: Any, name: str) -> Any:
    return records.flatten()[records.type.get_field_index(name)]


def _sizes(lists: Any) -> Array:
    return np.asarray(lists.value_lengths().fill_null(0))


def _by_name(sizes: Array, labels: Any, scores: Any) -> tuple[tuple[Any, ...], Array]:
    encoded = labels.dictionary_encode(null_encoding="encode")
    found = encoded.dictionary.to_pylist()
    names = sorted(found, key=natural_order)
    place_of = {name: at for at, name in enumerate(names)}
    columns = np.array([place_of[name] for name in found], int)[np.asarray(encoded.indices)]
    wrong = np.flatnonzero(sizes != len(names))
    if not len(wrong):
        columns = columns.reshape(len(sizes), len(names))
        wrong = np.flatnonzero((np.sort(columns, axis=1) != np.arange(len(names))).any(axis=1))
    if len(wrong):
        problem = f"this row does not score each of the labels {preview(names)} once"
        raise InputError(f"{problem}; {_EVERY_CLASS}", int(wrong[0]))
    values = scores.to_numpy(zero_copy_only=False).reshape(columns.shape)
    return tuple(names), np.take_along_axis(values, np.argsort(columns, axis=1), axis=1)
