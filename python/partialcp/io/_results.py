"""Results as rows of a table, in slices and in Arrow."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from partialcp._errors import InputError
from partialcp._inputs.label_sets import LabelSets
from partialcp.io._numbers import is_text

#: Some rows by column: Arrow or NumPy arrays, or `LabelSets`.
Columns = Mapping[str, Any]

# The text of so many labels stays in the cache, and in memory that the next slice uses again.
_SLICE_LABELS = 1 << 18


class Results(NamedTuple):
    """Some rows to write: the columns that name them, and those of their result."""

    ids: dict[str, Any]
    columns: dict[str, Any]

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.columns.values())))


def tables(parts: Iterable[Results]) -> Iterator[Columns]:
    """The ids of each part beside its result. Sets come in slices that hold few enough labels."""
    names = None
    for ids, columns in parts:
        is_sets = "set" in columns
        clash = ids.keys() & columns.keys()
        if clash:
            raise InputError(f"the output has its own column {clash.pop()!r}; rename that id")
        if names is None:
            names = list(ids)
        if list(ids) != names:
            raise InputError("the id columns differ between the inputs; make them alike")
        ids = {name: arrow_column(column) for name, column in ids.items()}
        total = columns["size"].sum() if is_sets else 0
        if total <= _SLICE_LABELS:
            yield ids | columns
            continue
        starts = np.cumsum(columns["size"]).searchsorted(np.arange(0, total, _SLICE_LABELS))
        for start, end in pairwise([*np.unique(starts), None]):
            yield {name: column[start:end] for name, column in (ids | columns).items()}


def record(columns: Columns, coded: bool = False) -> pa.RecordBatch:
    """The rows in Arrow. With `coded`, sets and dictionaries of text stay dictionaries."""
    return pa.record_batch({name: arrow_column(column, coded) for name, column in columns.items()})


def arrow_column(column: Any, coded: bool = False) -> pa.Array:
    """As `record`, for one column."""
    if isinstance(column, LabelSets):
        indices, offsets = column.to_offsets()
        labels = column._classes.in_arrow
        members = pa.DictionaryArray.from_arrays(indices, labels, safe=False)
        coded = coded and is_text(labels)
        return pa.ListArray.from_arrays(offsets, members if coded else members.dictionary_decode())
    if isinstance(column, np.ndarray):
        column = pa.array(column, mask=np.isnan(column) if column.dtype.kind == "f" else None)
    if pa.types.is_dictionary(column.type) and not (coded and is_text(column.dictionary)):
        return column.dictionary_decode()
    return column


def conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The batch with the types of an earlier one, if no id changes by that."""
    for at, (first, column) in enumerate(zip(schema, batch.columns, strict=True)):
        if column.type != first.type:
            batch = batch.set_column(at, first, _cast_exactly(column, first))
    return batch


def _cast_exactly(column: pa.Array, first: pa.Field) -> pa.Array:
    with suppress(pa.ArrowException, ValueError):
        cast = column.cast(first.type)
        if cast.cast(column.type) == column:
            return cast
    raise InputError(
        f"the id {first.name!r} is {first.type} in some rows and {column.type} in others, and "
        "one column cannot hold both as they are; make them alike, or write CSV or JSON Lines"
    )
