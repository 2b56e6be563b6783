"""What every format's reader takes and gives."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import pyarrow as pa

from partialcp.io._files import File
from partialcp.io._layout import Layout, Roles

#: About this many cells make a batch: enough for threads, and some tens of megabytes at most.
BATCH_CELLS = 1 << 22
#: Each column of a batch has a fixed cost, which fewer rows would make quadratic in the columns.
LEAST_ROWS = 128
_MOST_THREADS = 8

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class RawBatch(NamedTuple):
    """Some rows of named columns as the file has them, and where they lie."""

    #: Arrow arrays, or NumPy arrays with one row per sample.
    columns: dict[str, Any]
    n_rows: int
    #: Words the place of one of these rows, or of the file.
    place: Callable[[int | None], str]
    #: Whether numbers were text, and so may be rounded.
    from_text: bool = False
    #: Whether the file's dialect makes "1,234" a decimal for certain.
    decimal_comma: bool = False
    #: The label of each column, if the file states them apart from its header.
    classes: tuple[Any, ...] | None = None


class Choose(Protocol):
    """Gives roles to a file's columns. Those that `index` the rows are never classes."""

    def __call__(self, header: list[str], index: Collection[str] = ()) -> Roles: ...


Reader: TypeAlias = Callable[[File, Layout, Choose], Iterator[RawBatch]]


def least_bytes(n_columns: int) -> int:
    """The size of `LEAST_ROWS` rows as text, where a usual block would hold fewer."""
    return 8 * LEAST_ROWS * n_columns if n_columns > 1024 else 0


def by_row(source: object, first_row: int) -> Callable[[int | None], str]:
    return lambda row: str(source) if row is None else f"{source}, row {first_row + row}"


def in_parallel(
    function: Callable[[_Item], _Result], items: Iterable[_Item]
) -> Iterator[tuple[_Item, _Result]]:
    """Each item with its result, in order. Threads work a few items ahead."""
    n_threads = min(pa.cpu_count(), _MOST_THREADS)
    coming: deque[tuple[_Item, Future[_Result]]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for item in items:
            coming.append((item, pool.submit(function, item)))
            if len(coming) > n_threads:
                yield coming[0][0], coming.popleft()[1].result()
        yield from ((item, future.result()) for item, future in coming)


def plain_array(column: Any) -> pa.Array:
    """One array, without the views that Polars writes and most of Arrow's kernels lack."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind = _without_views(column.type)
    return column if kind == column.type else column.cast(kind)


def _without_views(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type), kind.ordered)
    if hasattr(kind, "value_field") and _without_views(kind.value_type) != kind.value_type:
        return pa.large_list(_without_views(kind.value_type))
    views = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
    return views.get(kind.id, kind)
