"""Parquet and Arrow IPC."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from partialcp._errors import InputError
from partialcp.io._layout import Layout
from partialcp.io._piece import BATCH_CELLS, Choose, Piece, by_row

# Without a buffer, Arrow holds a whole row group's bytes, however large its writer made it.
# A small one lets whole pages bypass it, which saves copying them.
_READ_BUFFER = 1 << 16


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        problem = f"this is not a whole {kind} file ({str(error).strip()}); write it again"
        raise InputError(problem, place=str(path)) from None


def row_group_sizes(path: Path) -> list[int]:
    with _reading(path, "Parquet"):
        metadata = pq.read_metadata(path)
    return [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]


def read_parquet(
    path: Path, layout: Layout, choose: Choose, groups: range | None = None, first_row: int = 0
) -> Iterator[Piece]:
    """`groups` limits it to some row groups, of which the first starts at `first_row`."""
    with (
        _reading(path, "Parquet"),
        pq.ParquetFile(path, buffer_size=_READ_BUFFER, pre_buffer=False) as file,
    ):
        needed = choose(file.schema_arrow.names)
        if file.metadata.num_rows:
            group = file.metadata.row_group(0)
            cells = sum(group.column(at).num_values for at in range(group.num_columns))
            size = max(1, BATCH_CELLS * max(group.num_rows, 1) // max(cells, group.num_columns))
            batches = file.iter_batches(size, None if groups is None else list(groups), needed)
            yield from _read_ahead(_pieces(batches, needed, path, first_row))


def _read_ahead(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """Decodes the next piece while this one is used. A list column decodes on one core alone."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, pieces, None)
        while (piece := coming.result()) is not None:
            coming = pool.submit(next, pieces, None)
            yield piece


def read_arrow(path: Path, layout: Layout, choose: Choose) -> Iterator[Piece]:
    with _reading(path, "Arrow IPC"), pa.OSFile(str(path)) as source:
        is_stream = source.read(6) != b"ARROW1"
        source.seek(0)
        reader = pa.ipc.open_stream(source) if is_stream else pa.ipc.open_file(source)
        batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        yield from _pieces(map(_validated, batches), choose(reader.schema.names), path, 0)


def _validated(batch: pa.RecordBatch) -> pa.RecordBatch:
    """IPC buffers are used as they lie, so damaged offsets would be followed."""
    batch.validate(full=True)
    return batch


def _pieces(
    batches: Iterable[pa.RecordBatch], needed: list[str], path: Path, first_row: int
) -> Iterator[Piece]:
    for batch in batches:
        if batch.num_rows:
            yield Piece({name: batch.column(name) for name in needed}, by_row(path, first_row))
        first_row += batch.num_rows
