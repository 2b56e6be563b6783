"""Parquet and Arrow IPC."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from partialcp._errors import InputError
from partialcp.io._files import File
from partialcp.io._layout import Layout
from partialcp.io._raw import BATCH_CELLS, LEAST_ROWS, Choose, RawBatch, by_row, plain_array

# Without a buffer, Arrow holds a whole row group's bytes, however large its writer made it.
# A small one lets whole pages bypass it, which saves copying them; a store wants few requests.
_LOCAL_BUFFER, _REMOTE_BUFFER = 1 << 16, 1 << 21


@contextmanager
def _reading(file: File, kind: str) -> Iterator[Any]:
    with file.open() as stored:
        try:
            yield stored
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if isinstance(error, OSError) and error.errno:
                raise
            problem = f"this is not a whole {kind} file ({str(error).strip()}); write it again"
            raise InputError(problem, place=file.name) from None


def row_group_sizes(file: File) -> list[int]:
    with _reading(file, "Parquet") as stored:
        return _sizes(pq.read_metadata(stored))


def _sizes(metadata: pq.FileMetaData) -> list[int]:
    return [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]


def read_parquet(
    file: File, layout: Layout, choose: Choose, groups: range | None = None, first_row: int = 0
) -> Iterator[RawBatch]:
    """`groups` limits it to some row groups, of which the first starts at `first_row`."""
    with _reading(file, "Parquet") as stored:
        parquet = pq.ParquetFile(
            stored,
            buffer_size=_LOCAL_BUFFER if file.is_local else _REMOTE_BUFFER,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        metadata = parquet.metadata
        needed, ranges = _choose(parquet.schema_arrow, choose, metadata.num_rows)
        if metadata.num_rows:
            group = metadata.row_group(int(np.argmax(_sizes(metadata))))
            cells = sum(group.column(at).num_values for at in range(group.num_columns))
            least = min(LEAST_ROWS, len(needed))
            size = max(1, least, BATCH_CELLS * group.num_rows // max(cells, 1))
            batches = parquet.iter_batches(size, None if groups is None else list(groups), needed)
            yield from _read_ahead(_raw_batches(batches, needed, ranges, file, first_row))


def _read_ahead(batches: Iterator[RawBatch]) -> Iterator[RawBatch]:
    """Decodes the next batch while this one is used. A list column decodes on one core alone."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def read_arrow(file: File, layout: Layout, choose: Choose) -> Iterator[RawBatch]:
    with _reading(file, "Arrow IPC") as stored:
        is_stream = stored.read(6) != b"ARROW1"
        stored.seek(0)
        reader = pa.ipc.open_stream(stored) if is_stream else pa.ipc.open_file(stored)
        batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        yield from _raw_batches(map(_validated, batches), *_choose(reader.schema, choose), file, 0)


def _validated(batch: pa.RecordBatch) -> pa.RecordBatch:
    """IPC buffers are used as they lie, so damaged offsets would be followed."""
    batch.validate(full=True)
    return batch


def _choose(
    schema: pa.Schema, choose: Choose, n_rows: int | None = None
) -> tuple[list[str], dict[str, range]]:
    """The columns to read, and those that pandas stored as the two ends of an index."""
    try:
        levels = (schema.pandas_metadata or {}).get("index_columns", [])
        ranges = {
            str(level["name"]): range(level["start"], level["stop"], level["step"])
            for level in levels
            if isinstance(level, dict) and level["name"] not in (None, *schema.names)
        }
    except (ValueError, LookupError, TypeError, AttributeError):
        levels, ranges = [], {}
    # Tools that filter rows keep the metadata, which then describes other rows.
    ranges = {name: own for name, own in ranges.items() if n_rows in (None, len(own))}
    index = [*ranges, *(level for level in levels if isinstance(level, str))]
    roles = choose([*schema.names, *ranges], index)
    return roles.needed(schema.names), {name: ranges[name] for name in roles.needed(ranges)}


def _raw_batches(
    batches: Iterable[pa.RecordBatch],
    needed: list[str],
    ranges: dict[str, range],
    file: File,
    first_row: int,
) -> Iterator[RawBatch]:
    for batch in batches:
        rows = slice(first_row, first_row + batch.num_rows)
        if batch.num_rows:
            columns = {name: plain_array(batch.column(name)) for name in needed}
            for name, index in ranges.items():
                own = np.arange(rows.start, rows.stop) * index.step + index.start
                columns[name] = pa.array(own)
            yield RawBatch(columns, batch.num_rows, by_row(file, first_row))
        first_row = rows.stop
