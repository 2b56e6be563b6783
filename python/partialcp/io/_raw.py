"""What every format's reader takes and gives."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

import pyarrow as pa

from partialcp._inputs.set_forms import arrow_offsets
from partialcp.io._layout import Header, Roles

#: About this many cells make a batch, which fits the cache and outweighs its steps in Python.
BATCH_CELLS = 1 << 20
#: Each column of a batch has a fixed cost, which fewer rows would make quadratic in the columns.
LEAST_ROWS = 128
_PLAIN_TYPES = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}

#: Words the place of one of a batch's rows, or with None of its file.
InFile: TypeAlias = Callable[[int | None], str]
#: Columns by name: Arrow arrays, or the arrays of a NumPy file.
Cells: TypeAlias = dict[str, Any]


class RawBatch(NamedTuple):
    """At least one row, as a file has it."""

    cells: Cells
    place: InFile
    #: The keys that first show in these rows of JSON Lines, each with its place.
    new_columns: Mapping[str, str] = {}

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.cells.values()), ()))


class Part(NamedTuple):
    """The unit of work: consecutive rows, which one thread reads without any other."""

    n_rows: int
    batches: Iterable[RawBatch]
    new_columns: Mapping[str, str] = {}


class Reader(Protocol):
    """An open file or frame."""

    #: It has no names if the file is empty, and its format allows that.
    header: Header

    def batches(self, roles: Roles) -> Iterator[RawBatch]:
        """Yields the columns that have a role. It may be called once."""


def parts_of(reader: Reader, roles: Roles, by_batch: bool = False) -> Iterator[Part]:
    """Yields the parts that a format has. Without any, or `by_batch`, each batch is a part."""
    if hasattr(reader, "parts") and not by_batch:
        yield from reader.parts(roles)
        return
    for batch in reader.batches(roles):
        yield Part(batch.n_rows, [batch], batch.new_columns)


def by_row(source: object, first_row: int) -> InFile:
    return lambda row: str(source) if row is None else f"{source}, row {first_row + row}"


def plain_array(column: Any) -> pa.Array:
    """Returns one array, without the views that most of Arrow's kernels lack."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind = column.type
    if "_view" not in str(kind):
        return column
    if pa.types.is_dictionary(kind):
        return pa.DictionaryArray.from_arrays(column.indices, plain_array(column.dictionary))
    if hasattr(kind, "value_field"):  # Arrow's own cast of a list view loses values.
        values = plain_array(column.flatten())
        return pa.LargeListArray.from_arrays(arrow_offsets(column), values, mask=column.is_null())
    return column.cast(_PLAIN_TYPES.get(kind.id, kind))
