"""Prediction sets as a table, written a batch at a time."""

from __future__ import annotations

import csv
import gzip
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.lib import format as npy

from partialcp._atomic import replacing
from partialcp._errors import InputError
from partialcp._inputs.vectors import as_text
from partialcp.io._paths import suffix
from partialcp.io._predict import Predicted

# What a spreadsheet would run. Numbers and plain words after a sign, such as -4 or -x1, are inert.
_FORMULA = r"^[\s]*(=|[-+@].*[^\w.+-])"
# A class name that would not survive as a bare cell, or between bars.
_FRAGILE_NAME = re.compile(r"^[\s=+@\[{(-]|^0\d|[|;,]|\s$|^$")


def records(parts: Iterable[Predicted], as_texts: bool = False) -> Iterator[pa.RecordBatch]:
    schema = None
    for ids, sets in parts:
        if clash := ids.keys() & {"set", "size"}:
            raise InputError(f"the output has its own column {clash.pop()!r}; rename that id")
        indices, offsets = sets.to_offsets()
        if as_texts:
            column = _joined(sets.classes, indices, offsets)
        else:
            column = pa.ListArray.from_arrays(offsets, _labels(sets.classes).take(indices))
        carried = {name: _plain(values) for name, values in ids.items()}
        batch = pa.record_batch(carried | {"set": column, "size": np.diff(offsets)})
        schema = schema or batch.schema
        try:
            yield batch if as_texts and batch.schema.names == schema.names else batch.cast(schema)
        except (pa.ArrowException, ValueError):
            raise InputError("the id columns differ between the inputs; make them alike") from None


def _plain(column: Any) -> pa.Array:
    column = pa.array(column) if isinstance(column, np.ndarray) else column
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _labels(classes: list[Any]) -> pa.Array:
    one_type = len(set(map(type, classes))) == 1
    return pa.array(classes if one_type else [*map(as_text, classes)])


def _joined(classes: list[Any], indices: Any, offsets: Any) -> pa.Array:
    """`a|b`; or, if any class needs it, a JSON list, which a spreadsheet leaves as text."""
    names = [*map(as_text, classes)]
    fragile = any(map(_FRAGILE_NAME.search, names))
    texts = pa.array([json.dumps(name, ensure_ascii=False) for name in names] if fragile else names)
    lists = pa.ListArray.from_arrays(offsets, texts.take(indices))
    if not fragile:
        return pc.binary_join(lists, "|")
    return pc.binary_join_element_wise("[", pc.binary_join(lists, ", "), "]", "")


def _inert(column: pa.Array) -> list[Any]:
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return list(column.to_pylist())
    return list(pc.replace_substring_regex(column, f"(?s)({_FORMULA})", r"'\1").to_pylist())


def write_csv(parts: Iterable[Predicted], file: IO[str], delimiter: str = ",") -> None:
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    for index, batch in enumerate(records(parts, as_texts=True)):
        if index == 0:
            writer.writerow(_inert(pa.array(batch.schema.names)))
        writer.writerows(zip(*map(_inert, batch.columns), strict=True))


def _write_jsonl(parts: Iterable[Predicted], file: IO[str]) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    for batch in records(parts):
        file.writelines(f"{encode(row)}\n" for row in batch.to_pylist())


def _write_columnar(parts: Iterable[Predicted], file: IO[bytes], open_writer: Any) -> None:
    batches = records(parts)
    with open_writer(file, (first := next(batches)).schema) as writer:
        writer.write_batch(first)
        for batch in batches:
            writer.write_batch(batch)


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
        file.write(sets.to_mask().tobytes())


_Writer = Callable[[Iterable[Predicted], Any], None]
_TEXT_WRITERS: dict[str, _Writer] = {
    ".csv": write_csv,
    ".tsv": lambda parts, file: write_csv(parts, file, "\t"),
    ".jsonl": _write_jsonl,
}
_BINARY_WRITERS: dict[str, _Writer] = {
    ".parquet": lambda parts, file: _write_columnar(parts, file, pq.ParquetWriter),
    **dict.fromkeys(
        (".arrow", ".feather"), lambda parts, file: _write_columnar(parts, file, pa.ipc.new_file)
    ),
    ".npy": _write_mask,
}


def write(parts: Iterable[Predicted], path: Path) -> None:
    """Writes at least one part, in the format that the path's suffix names."""
    kind = suffix(path)
    if kind not in _BINARY_WRITERS and kind.removesuffix(".gz") not in _TEXT_WRITERS:
        problem = (
            "unknown output type; end the name in .parquet, .arrow, .csv, .tsv, .jsonl or .npy"
        )
        raise InputError(problem, place=str(path))
    with replacing(path) as temporary, temporary.open("wb") as file:
        if kind in _BINARY_WRITERS:
            _BINARY_WRITERS[kind](parts, file)
            return
        target: Any = gzip.GzipFile("", "wb", 6, file, mtime=0) if kind.endswith(".gz") else file
        with io.TextIOWrapper(target, "utf-8", newline="") as text:
            _TEXT_WRITERS[kind.removesuffix(".gz")](parts, text)
