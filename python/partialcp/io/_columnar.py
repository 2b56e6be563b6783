"""Reads Parquet and Arrow IPC files."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from partialcp._errors import InputError
from partialcp.io._files import File
from partialcp.io._layout import Header, KeyPath, Layout, Roles
from partialcp.io._raw import BATCH_CELLS, LEAST_ROWS, Part, RawBatch, by_row, plain_array

# Without a buffer, Arrow holds a whole row group's bytes, however large its writer made it.
# A small one lets whole pages bypass it, which saves copying them; a store wants few requests.
_LOCAL_BUFFER = 1 << 16
_REMOTE_BUFFER = 1 << 21
#: These have few distinct values, which are read as the dictionaries that Parquet stores.
_LABEL_ROLES = ("candidates", "complement", "label", "verified", "group", "annotator")
#: Each row group has its own dictionary, so a batch cannot span two. Small ones are read plain.
_LEAST_DICTIONARY_ROWS = 1 << 14
#: Each part opens a reader of its own, so small row groups go together.
_LEAST_PART_BATCHES = 2
_MOST_PART_BYTES = 96 << 20
_BAD_METADATA = ValueError, LookupError, TypeError, AttributeError


@contextmanager
def _as_input_error(file: File, kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        problem = f"this is not a whole {kind} file ({str(error).strip()}); write it again"
        raise InputError(problem, place=file.name) from None


class _Decoding(NamedTuple):
    """How a file's row groups are read."""

    columns: list[str]
    #: The columns, or their lists' elements, that stay the dictionaries that Parquet stores.
    coded: list[str]
    has_dictionaries: bool
    batch_rows: int
    #: About the memory of one decoded row.
    row_bytes: float


class ParquetReader:
    """Reads a file, or only some of its row `groups`."""

    def __init__(self, file: File, layout: Layout, groups: range | None = None) -> None:
        with file.open() as stored, _as_input_error(file, "Parquet"):
            parquet = pq.ParquetFile(stored)
            self._schema = parquet.schema_arrow
            self._metadata = metadata = parquet.metadata
        self._file = file
        self._groups = groups or range(metadata.num_row_groups)
        self.group_sizes = [
            metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)
        ]
        self.header, self._ranges = _header(self._schema, lambda: metadata.num_rows)

    def batches(self, roles: Roles) -> Iterator[RawBatch]:
        """Arrow's threads decode each batch, a column each."""
        for part in self.parts(roles, use_threads=True):
            yield from part.batches

    def parts(self, roles: Roles, use_threads: bool = False) -> Iterator[Part]:
        """Yields each row group, or run of small ones, to be decoded by whoever takes it.

        The results of a huge one would not all fit in memory. Arrow's threads decode those here,
        and every batch is a part. They help with the last one too, which has no other after it.
        """
        sizes = self.group_sizes
        if not any(sizes):
            return
        decoding = self._decoding(roles)
        stored = self._file.open()  # The parts share it, so all read one version of the file.
        first_row = sum(sizes[: self._groups.start])
        end_row = sum(sizes[: self._groups.stop])
        for groups in self._runs(_LEAST_PART_BATCHES * decoding.batch_rows):
            n_rows = sum(sizes[at] for at in groups)
            is_huge = n_rows * decoding.row_bytes > _MOST_PART_BYTES
            is_last = first_row + n_rows == end_row
            records = self._records(stored, groups, decoding, use_threads or is_huge or is_last)
            batches = _raw_batches(records, roles, self._ranges, self._file, first_row)
            if is_huge:
                yield from (Part(batch.n_rows, [batch]) for batch in batches)
            else:
                yield Part(n_rows, batches)
            first_row += n_rows

    def _runs(self, least_rows: int) -> Iterator[list[int]]:
        """Yields the row groups that have rows, in runs of at least so many but for the last."""
        run = []
        n_rows = 0
        for at in self._groups:
            if self.group_sizes[at]:
                run.append(at)
                n_rows += self.group_sizes[at]
            if n_rows >= least_rows:
                yield run
                run = []
                n_rows = 0
        if run:
            yield run

    def _decoding(self, roles: Roles) -> _Decoding:
        """Plans the reading by the largest row group."""
        needed = roles.needed(self._schema.names)
        largest = self._metadata.row_group(int(np.argmax(self.group_sizes)))
        chunks = [largest.column(at) for at in range(largest.num_columns)]
        n_cells = max(1, sum(chunk.num_values for chunk in chunks))
        batch_rows = max(1, min(LEAST_ROWS, len(needed)), BATCH_CELLS * largest.num_rows // n_cells)

        unread = set(self._schema.names).difference(needed)
        labels = {name for role in _LABEL_ROLES for name in roles.columns.get(role, ())}
        n_bytes = 0
        coded = []
        for chunk in chunks:
            name = chunk.path_in_schema.partition(".list.")[0]
            if name not in unread:
                n_bytes += max(chunk.total_uncompressed_size, 4 * chunk.num_values)
            if name in labels and largest.num_rows >= _LEAST_DICTIONARY_ROWS and _is_coded(chunk):
                coded.append(chunk.path_in_schema)
        label_types = [self._schema.field(name).type for name in labels.intersection(needed)]
        has_dictionaries = bool(coded) or "dictionary" in str(label_types)
        return _Decoding(needed, coded, has_dictionaries, batch_rows, n_bytes / largest.num_rows)

    def _records(
        self, stored: Any, groups: list[int], decoding: _Decoding, use_threads: bool
    ) -> Iterator[pa.RecordBatch]:
        runs = [[at] for at in groups] if decoding.has_dictionaries else [groups]
        with _as_input_error(self._file, "Parquet"):
            parquet = pq.ParquetFile(
                stored,
                metadata=self._metadata,
                read_dictionary=decoding.coded,
                buffer_size=_LOCAL_BUFFER if self._file.is_local else _REMOTE_BUFFER,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            for run in runs:
                yield from parquet.iter_batches(
                    decoding.batch_rows, run, decoding.columns, use_threads
                )


def _is_coded(chunk: pq.ColumnChunkMetaData) -> bool:
    """Writers give up on a dictionary that grows large, and then take 4 bytes a value or more."""
    return bool(
        chunk.has_dictionary_page and chunk.total_uncompressed_size < 3 * chunk.num_values + 4096
    )


class ArrowReader:
    def __init__(self, file: File, layout: Layout) -> None:
        self._file = file
        with file.open() as stored, _as_input_error(file, "Arrow IPC"):
            schema, records = _ipc(stored)
            count_rows = cache(lambda: sum(record.num_rows for record in records))
            self.header, self._ranges = _header(schema, count_rows)

    def batches(self, roles: Roles) -> Iterator[RawBatch]:
        with self._file.open() as stored, _as_input_error(self._file, "Arrow IPC"):
            _, records = _ipc(stored)
            slices = chain.from_iterable(map(_sliced, records))
            yield from _raw_batches(slices, roles, self._ranges, self._file, 0)


def _ipc(stored: Any) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    if stored.read_at(6, 0) != b"ARROW1":
        stored.seek(0)
        stream = pa.ipc.open_stream(stored)
        return stream.schema, stream
    reader = pa.ipc.open_file(stored)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches))


def _sliced(record: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Yields a stored batch, which may hold all the rows, in slices that threads can share."""
    record.validate(full=True)  # IPC buffers are used as they lie, so damage would be followed.
    n_cells = max(1, record.get_total_buffer_size() // 4)  # PyArrow 18 has no `nbytes` for views.
    step = max(LEAST_ROWS, BATCH_CELLS * len(record) // n_cells)
    for start in range(0, len(record), step):
        yield record.slice(start, step)


def _header(schema: pa.Schema, count_rows: Callable[[], int]) -> tuple[Header, dict[str, range]]:
    """Returns the header, and the columns that pandas stored as the two ends of an index."""
    levels = []
    ranges = {}
    with suppress(*_BAD_METADATA):
        levels = list(schema.pandas_metadata["index_columns"])
        ranges = {
            str(level["name"]): range(level["start"], level["stop"], level["step"])
            for level in levels
            if isinstance(level, dict) and level["name"] not in (None, *schema.names)
        }
    label_names = {}
    with suppress(*_BAD_METADATA):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        label_names = dict(_label_names(features, ()))
    # Tools that filter rows keep the metadata, which then describes other rows.
    ranges = {name: numbers for name, numbers in ranges.items() if len(numbers) == count_rows()}
    index = [*ranges, *(level for level in levels if level in schema.names)]
    names = [*schema.names, *ranges]
    return Header(names, not_classes=index, levels=index, label_names=label_names), ranges


def _label_names(feature: Any, path: KeyPath) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yields each path that Hugging Face describes as a `ClassLabel`, with its names."""
    if isinstance(feature, list):
        yield from _label_names(feature[0], path)
    elif not isinstance(feature.get("_type"), str):
        for key, inner in feature.items():
            yield from _label_names(inner, (*path, key))
    elif feature["_type"] == "ClassLabel":
        yield ".".join(path), tuple(map(str, feature["names"]))
    elif "feature" in feature:
        yield from _label_names(feature["feature"], path)


def _raw_batches(
    records: Iterable[Any], roles: Roles, ranges: dict[str, range], file: File, first_row: int
) -> Iterator[RawBatch]:
    for record in filter(len, records):
        cells = {
            name: plain_array(record.column(name)) for name in roles.needed(record.schema.names)
        }
        for name in roles.needed(ranges):
            rows = np.arange(first_row, first_row + len(record))
            cells[name] = pa.array(rows * ranges[name].step + ranges[name].start)
        yield RawBatch(cells, by_row(file, first_row))
        first_row += len(record)
