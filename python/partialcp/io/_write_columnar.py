"""Writes results as Arrow IPC or Parquet. Arrow encodes a file on one thread."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from partialcp._inputs.label_sets import LabelSets
from partialcp.io._results import Columns, conformed, record
from partialcp.io._threads import in_parallel

#: With many classes a batch has few rows, and a writer keeps a record of each row group.
_GROUP_ROWS = 1 << 17
#: The rows of each file in a folder.
_PART_ROWS = 1 << 19
#: Fewer rows make a group or a part if they take more than this much memory each.
_ROW_BYTES = 128
_PART_NAME = re.compile(r"part-\d{6,}\.parquet")
#: In the metadata of a folder's file: the columns that we wrote.
_PART_KEY = b"partialcp:part"


def write_arrow(batches: Iterable[Columns], file: IO[bytes], threads: int | None) -> None:
    first, batches = _with_first(batches)
    schema = _schema(first, coded=False)
    convert = partial(_table, schema=schema, coded=False)
    with pa.ipc.new_file(file, schema) as writer:
        for table in in_parallel(convert, _gathered(batches, _GROUP_ROWS), threads):
            writer.write_table(table)


def write_parquet(batches: Iterable[Columns], file: IO[bytes], threads: int | None) -> None:
    """This thread only encodes, which takes longest. Others make its next row groups."""
    first, batches = _with_first(batches)
    with _parquet_writer(file, first) as writer:
        convert = partial(_table, schema=writer.schema, coded=True)
        groups = _gathered(batches, _GROUP_ROWS)
        for table in in_parallel(convert, groups, threads, are_large=True):
            writer.write_table(table)


def parquet_parts(
    batches: Iterable[Columns], threads: int | None
) -> Iterator[tuple[str, pa.Buffer]]:
    """Yields the name and the bytes of each file of a folder. They are encoded side by side."""
    first, batches = _with_first(batches)

    def encode(part: list[Columns]) -> pa.Buffer:
        encoded = pa.BufferOutputStream()
        with _parquet_writer(encoded, first) as writer:
            for group in _gathered(part, _GROUP_ROWS):
                writer.write_table(_table(group, writer.schema, coded=True))
            writer.add_key_value_metadata({_PART_KEY: json.dumps(list(first))})
        return encoded.getvalue()

    parts = _gathered(batches, _PART_ROWS)
    for number, data in enumerate(in_parallel(encode, parts, threads, are_large=True)):
        yield f"part-{number:06}.parquet", data


def is_our_part(path: Path) -> bool:
    """Returns whether `parquet_parts` made this file, and nobody has added a column since."""
    if not (_PART_NAME.fullmatch(path.name) and path.is_file()):
        return False
    with path.open("rb") as file, suppress(pa.ArrowException, LookupError, TypeError, ValueError):
        stored = pq.ParquetFile(file)
        return bool(json.loads(stored.metadata.metadata[_PART_KEY]) == stored.schema_arrow.names)
    return False


@contextmanager
def _parquet_writer(file: Any, first: Columns) -> Iterator[pq.ParquetWriter]:
    """Labels go in as a dictionary, so none is hashed again, but read back as plain text."""
    plain = _schema(first, coded=False)
    schema = _schema(first, coded=True)
    others = [field.name for field in plain if field == schema.field(field.name)]
    coded = ["set.list.element", "size", *(first.keys() - others)]
    with pq.ParquetWriter(
        file, schema, use_dictionary=coded, write_statistics=others, store_schema=False
    ) as writer:
        yield writer
        writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(plain.serialize())})


def _with_first(batches: Iterable[Columns]) -> tuple[Columns, Iterator[Columns]]:
    """Returns the first batch's columns without their rows, and all the batches."""
    later = iter(batches)
    first = next(later)
    return {name: column[:0] for name, column in first.items()}, chain([first], later)


def _schema(columns: Columns, coded: bool) -> pa.Schema:
    return record(columns, coded).schema


def _table(batches: list[Columns], schema: pa.Schema, coded: bool) -> pa.Table:
    return pa.Table.from_batches([conformed(record(each, coded), schema) for each in batches])


def _gathered(batches: Iterable[Columns], least_rows: int) -> Iterator[list[Columns]]:
    held = []
    n_rows = 0
    n_bytes = 0
    for columns in batches:
        held.append(columns)
        n_rows += len(next(iter(columns.values())))
        for column in columns.values():
            is_sets = isinstance(column, LabelSets)
            n_bytes += 4 * int(columns["size"].sum()) if is_sets else column.nbytes
        if n_rows >= least_rows or n_bytes >= _ROW_BYTES * least_rows:
            yield held
            held = []
            n_rows = 0
            n_bytes = 0
    if held:
        yield held
