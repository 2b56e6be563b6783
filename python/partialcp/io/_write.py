"""Prediction sets as a table, written a batch at a time."""

from __future__ import annotations

import gzip
import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.lib import format as npy

from partialcp._atomic import Location, replacing
from partialcp._errors import InputError, brief
from partialcp._inputs.vectors import as_text, label_array
from partialcp.io._files import File
from partialcp.io._numbers import is_text
from partialcp.io._predict import Predicted
from partialcp.io._raw import BATCH_CELLS

# What a spreadsheet would run, unless it is a plain number.
_FORMULA, _NUMBER = r"^\s*[-=+@]", r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
# A class name that would not survive as a bare cell, or between bars.
_FRAGILE_NAME = re.compile(r"^[\s=+@\[{(-]|^0\d|[|;,]|\s$|^$")
_LEAST_ROW_GROUP = 1 << 16


def records(parts: Iterable[Predicted], as_texts: bool = False) -> Iterator[pa.RecordBatch]:
    """The ids, `set` and `size` of each part."""
    names, spell = None, None
    for ids, sets in parts:
        if clash := ids.keys() & {"set", "size"}:
            raise InputError(f"the output has its own column {clash.pop()!r}; rename that id")
        if [*ids] != (names := [*ids] if names is None else names):
            raise InputError("the id columns differ between the inputs; make them alike")
        spell = spell or (_joiner if as_texts else _lister)(sets.classes)
        indices, offsets = sets.to_offsets()
        carried = {name: _decoded(column) for name, column in ids.items()}
        yield pa.record_batch(carried | {"set": spell(indices, offsets), "size": np.diff(offsets)})


def _decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _lister(classes: list[Any]) -> Callable[[Any, Any], pa.Array]:
    labels = label_array(classes)
    return lambda indices, offsets: pa.ListArray.from_arrays(offsets, labels.take(indices))


def _joiner(classes: list[Any]) -> Callable[[Any, Any], pa.Array]:
    """`a|b`; or, if any class needs it, a JSON list, which a spreadsheet leaves as text."""
    names = [*map(as_text, classes)]
    if not any(map(_FRAGILE_NAME.search, names)):
        bare = _lister(names)
        return lambda *sets: pc.binary_join(bare(*sets), "|")
    quoted = _lister([json.dumps(name, ensure_ascii=False) for name in names])
    return lambda *sets: pc.binary_join_element_wise(
        "[", pc.binary_join(quoted(*sets), ", "), "]", ""
    )


def conformed(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The batch with the types of an earlier one, if no id changes by that."""
    if batch.schema == schema:
        return batch
    with suppress(pa.ArrowException, ValueError):
        if (cast := batch.cast(schema)).cast(batch.schema) == batch:
            return cast
    pairs = zip(schema, batch.schema, strict=False)
    first, later = next((a for a in pairs if a[0] != a[1]), (schema[0], batch.schema[0]))
    raise InputError(
        f"the id {first.name!r} is {first.type} in some rows and {later.type} in others, and "
        "one column cannot hold both as they are; make them alike, or write CSV or JSON Lines"
    )


def _plain(value: object) -> object:
    """An id as JSON and CSV can hold it."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        raise InputError(f"the id {brief(value)} is not text; write Parquet or Arrow") from None


def _cells(column: pa.Array, delimiter: str) -> pa.Array:
    if pa.types.is_integer(column.type):
        return column.cast(pa.string()).fill_null("")
    if not is_text(column):
        values = map(_plain, column.to_pylist())
        column = pa.array([None if value is None else str(value) for value in values], pa.string())
    texts = column.cast(pa.string()).fill_null("")
    if pc.any(risky := pc.match_substring_regex(texts, _FORMULA)).as_py():
        risky = pc.and_not(risky, pc.match_substring_regex(texts, _NUMBER))
        texts = pc.if_else(risky, pc.binary_join_element_wise("'", texts, ""), texts)
    # Spreadsheets also split at the other marks, and would run what follows one.
    if pc.any(fragile := pc.match_substring_regex(texts, rf'["\r\n\t;{delimiter}]')).as_py():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
        texts = pc.if_else(fragile, quoted, texts)
    return texts


def write_csv(batches: Iterable[pa.RecordBatch], file: IO[bytes], delimiter: str = ",") -> None:
    """Columns of plain values, of which no text runs in a spreadsheet."""

    def write_rows(columns: Iterable[pa.Array]) -> None:
        rows = pc.binary_join_element_wise(*(_cells(c, delimiter) for c in columns), delimiter)
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")[0]
        file.writelines([text.as_buffer(), b"\n"] if len(rows) else [])

    for index, batch in enumerate(batches):
        if index == 0:
            write_rows(pa.array([name]) for name in batch.schema.names)
        write_rows(batch.columns)


def _write_jsonl(parts: Iterable[Predicted], file: IO[bytes]) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    for batch in records(parts):
        columns = batch.to_pydict()
        columns |= {name: map(_plain, columns[name]) for name in batch.schema.names[:-2]}
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        file.write("".join(f"{encode(row)}\n" for row in rows).encode())


def _write_columnar(parts: Iterable[Predicted], file: IO[bytes], open_writer: Any) -> None:
    batches = records(parts)
    with open_writer(file, (first := next(batches)).schema) as writer:
        # With many classes a batch has few rows, and a writer keeps a record of each row group.
        held, n_rows, n_bytes = [], 0, 0
        for batch in chain([first], batches):
            held.append(conformed(batch, first.schema))
            n_rows, n_bytes = n_rows + batch.num_rows, n_bytes + batch.nbytes
            if n_rows >= _LEAST_ROW_GROUP or n_bytes >= 256 * _LEAST_ROW_GROUP:
                writer.write_table(pa.Table.from_batches(held))
                held, n_rows, n_bytes = [], 0, 0
        if held:
            writer.write_table(pa.Table.from_batches(held))


def _write_mask(parts: Iterable[Predicted], file: IO[bytes]) -> None:
    def write_header(n_rows: int, n_classes: int) -> None:
        # NumPy pads the header so that the number of rows can grow in place.
        header = {"descr": "|b1", "fortran_order": False, "shape": (n_rows, n_classes)}
        file.seek(0)
        npy.write_array_header_1_0(file, header)
        file.seek(0, io.SEEK_END)

    n_rows = 0
    for _, sets in parts:
        write_header(n_rows := n_rows + len(sets), sets.n_classes)
        for start in range(0, len(sets), step := max(1, BATCH_CELLS // sets.n_classes)):
            file.write(sets[start : start + step].to_mask().tobytes())


_Writer = Callable[[Iterable[Predicted], Any], None]
_TEXT_WRITERS: dict[str, _Writer] = {
    ".csv": lambda parts, file: write_csv(records(parts, as_texts=True), file),
    ".tsv": lambda parts, file: write_csv(records(parts, as_texts=True), file, "\t"),
    ".jsonl": _write_jsonl,
}
WRITERS: dict[str, _Writer] = {
    **_TEXT_WRITERS,
    **{f"{suffix}.gz": writer for suffix, writer in _TEXT_WRITERS.items()},
    ".parquet": partial(_write_columnar, open_writer=pq.ParquetWriter),
    **dict.fromkeys((".arrow", ".feather"), partial(_write_columnar, open_writer=pa.ipc.new_file)),
    ".npy": _write_mask,
}


def write(parts: Iterable[Predicted], path: Location) -> None:
    """Writes at least one part, in the format that the path's suffix names."""
    if (target := File.at(path)).suffix not in WRITERS:
        known = ".parquet, .arrow, .csv, .tsv, .jsonl or .npy"
        raise InputError(f"unknown output type; end the name in {known}", place=target.name)
    with replacing(path) as temporary, temporary.open("wb") as file:
        zipped = target.suffix.endswith(".gz")
        with gzip.GzipFile("", "wb", 6, file, mtime=0) if zipped else nullcontext(file) as stream:
            WRITERS[target.suffix](parts, stream)
