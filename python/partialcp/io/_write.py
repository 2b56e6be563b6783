"""Results as a table, written a batch at a time. Threads encode the next while one is written."""

from __future__ import annotations

import base64
import gzip
import io
import json
import math
import os
import re
import stat
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache, partial
from itertools import chain, pairwise
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.lib import format as npy

from partialcp import _core
from partialcp._atomic import Location, replacing
from partialcp._errors import InputError, brief
from partialcp._inputs.classes import Classes
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.vectors import as_text, texts_of
from partialcp.io._files import File
from partialcp.io._numbers import is_text
from partialcp.io._raw import BATCH_CELLS, in_parallel, read_ahead

#: Some rows by column: Arrow or NumPy arrays, or `LabelSets`.
Columns = Mapping[str, Any]

# A class name that would not survive as a bare cell, or between bars.
_FRAGILE_NAME = re.compile(r"^[\s=+@\[{(-]|^0\d|[|;,]|\s$|^$")
_LEAST_ROW_GROUP = 1 << 17
# The text of so many labels stays in the cache, and in memory that the next slice uses again.
_SLICE_LABELS = 1 << 18
# Up to here, sets are spelt faster from a mask, eight classes at a time.
_FEW_CLASSES = 32
_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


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
        ids = {name: _as_arrow(column) for name, column in ids.items()}
        total = columns["size"].sum() if is_sets else 0
        if total <= _SLICE_LABELS:
            yield ids | columns
            continue
        starts = np.cumsum(columns["size"]).searchsorted(np.arange(0, total, _SLICE_LABELS))
        for start, end in pairwise([*np.unique(starts), None]):
            yield {name: column[start:end] for name, column in (ids | columns).items()}


def record(columns: Columns, coded: bool = False) -> pa.RecordBatch:
    """The rows in Arrow. With `coded`, sets and dictionaries of text stay dictionaries."""
    return pa.record_batch({name: _as_arrow(column, coded) for name, column in columns.items()})


def _as_arrow(column: Any, coded: bool = False) -> pa.Array:
    if isinstance(column, LabelSets):
        (indices, offsets) = column.to_offsets()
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


def _plain(value: object) -> object:
    """An id as JSON and CSV can hold it."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        raise InputError(f"the id {brief(value)} is not text; write Parquet or Arrow") from None


@lru_cache(maxsize=1)
def _spelling(classes: Classes, identity: int, is_json: bool) -> tuple[Any, Sequence[str]]:
    """`a|b`; or, if any class needs it, a JSON list, which a spreadsheet leaves as text.

    It is cached by `identity` too, since the classes 0 and 1 equal False and True.
    """
    names = classes.in_arrow.to_pylist() if is_json else list(map(as_text, classes.labels))
    if is_json or any(map(_FRAGILE_NAME.search, names)):
        return texts_of(pa.array(map(_as_json, names))), ("[", ", ", "]")
    return texts_of(pa.array(names)), ("", "|", "")


def _cells(column: Any, is_json: bool) -> tuple[Any, Any]:
    """A column as the core's `text_lines` takes it, and which of its rows have a value."""
    if isinstance(column, LabelSets):
        few = column.n_classes <= _FEW_CLASSES
        members = column.to_mask().view(np.uint8).ravel() if few else column.to_offsets()
        return (members, *_spelling(column._classes, id(column._classes), is_json)), None
    is_computed = isinstance(column, np.ndarray) and column.dtype.kind in "bf"
    column = _as_arrow(column)
    verbatim = False
    if column.type == pa.int64() and not column.null_count:
        return column.to_numpy(), None
    if pa.types.is_integer(column.type) or is_computed:
        column = column.cast(pa.string())
        verbatim = True
    elif getattr(column.type, "unit", None) == "ns":  # Python's times stop at microseconds.
        column = column.cast(pa.string())
    elif not is_text(column):
        values = map(_plain, column.to_pylist())
        verbatim = is_json
        spell = _as_json if is_json else str
        column = pa.array([None if each is None else spell(each) for each in values], pa.string())
    present = column.is_valid().cast(pa.uint8()).to_numpy() if column.null_count else None
    return (texts_of(column), verbatim), present


def _lines(columns: Columns, delimiter: str | None) -> Any:
    """Lines of CSV, or without a delimiter of JSON."""
    prefixes = [
        delimiter * bool(at) if delimiter else f"{', ' if at else '{'}{_as_json(name)}: "
        for at, name in enumerate(columns)
    ]
    cells = [
        (p, *_cells(c, not delimiter)) for p, c in zip(prefixes, columns.values(), strict=True)
    ]
    n_rows = len(next(iter(columns.values())))
    ending = "\n" if delimiter else "}\n"
    return _core.text_lines(cells, n_rows, ord(delimiter) if delimiter else None, ending)


def write_text(batches: Iterable[Columns], file: IO[bytes], delimiter: str | None = ",") -> None:
    """Writes CSV, of which no text runs in a spreadsheet; or without a delimiter, JSON Lines."""
    for at, (columns, lines) in enumerate(in_parallel(lambda c: _lines(c, delimiter), batches)):
        if at == 0 and delimiter:
            file.write(_lines({name: pa.array([name]) for name in columns}, delimiter))
        file.write(lines)


def _write_arrow(batches: Iterable[Columns], file: IO[bytes]) -> None:
    records = (batch for _, batch in in_parallel(record, batches))
    first = next(records)
    with pa.ipc.new_file(file, first.schema) as writer:
        _write_in_groups(chain([first], records), first.schema, writer)


def _write_parquet(batches: Iterable[Columns], file: IO[bytes]) -> None:
    """Labels go in as a dictionary, so none is hashed again, but read back as plain text."""
    records = in_parallel(partial(record, coded=True), batches)
    columns, first = next(records)
    plain = record({name: column[:0] for name, column in columns.items()}).schema
    others = [field.name for field in plain if field == first.schema.field(field.name)]
    coded = ["set.list.element", "size", *(columns.keys() - others)]
    with pq.ParquetWriter(
        file, first.schema, use_dictionary=coded, write_statistics=others, store_schema=False
    ) as writer:
        _write_in_groups(chain([first], (batch for _, batch in records)), first.schema, writer)
        writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(plain.serialize())})


def _write_in_groups(records: Iterable[pa.RecordBatch], schema: pa.Schema, writer: Any) -> None:
    """Arrow's writer takes one thread, which is kept from all other work."""
    for group in read_ahead(_row_groups(records, schema)):
        writer.write_table(group)


def _row_groups(records: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.Table]:
    """With many classes a batch has few rows, and a writer keeps a record of each row group."""
    held = []
    n_rows = 0
    n_bytes = 0
    for batch in records:
        held.append(conformed(batch, schema))
        n_rows = n_rows + batch.num_rows
        n_bytes = n_bytes + batch.nbytes
        if n_rows >= _LEAST_ROW_GROUP or n_bytes >= 128 * _LEAST_ROW_GROUP:
            yield pa.Table.from_batches(held)
            held = []
            n_rows = 0
            n_bytes = 0
    if held:
        yield pa.Table.from_batches(held)


def _write_mask(batches: Iterable[Columns], file: IO[bytes]) -> None:
    n_rows = 0
    for columns in batches:
        sets = columns.get("set")
        if not isinstance(sets, LabelSets):
            raise InputError("only sets make a mask; write .parquet, .arrow, .csv or .jsonl")
        # NumPy pads the header so that the number of rows can grow in place.
        n_rows = n_rows + len(sets)
        shape = n_rows, sets.n_classes
        file.seek(0)
        npy.write_array_header_1_0(file, {"descr": "|b1", "fortran_order": False, "shape": shape})
        file.seek(0, io.SEEK_END)
        step = max(1, BATCH_CELLS // sets.n_classes)
        for start in range(0, len(sets), step):
            file.write(sets[start : start + step].to_mask().tobytes())


_DELIMITERS = {".csv": ",", ".tsv": "\t", ".jsonl": None}
_WRITERS: dict[str, Callable[[Iterable[Columns], Any], None]] = {
    suffix + zipped: partial(write_text, delimiter=delimiter)
    for suffix, delimiter in _DELIMITERS.items()
    for zipped in ("", ".gz")
}
_WRITERS |= {".parquet": _write_parquet, ".npy": _write_mask}
_WRITERS |= dict.fromkeys((".arrow", ".feather"), _write_arrow)


@contextmanager
def _syncing(file: IO[bytes]) -> Iterator[None]:
    """Sends a file to the disk as it grows, so that little is left to wait for at its end."""
    done = threading.Event()

    def sync() -> None:
        while not done.wait(0.1) and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            os.fsync(file.fileno())

    with ThreadPoolExecutor(1) as pool:
        syncs = pool.submit(sync)
        try:
            yield
        finally:
            done.set()
        syncs.result()


def write(parts: Iterable[Results], path: Location, *, checked: bool = False) -> None:
    """Writes at least one part, in the format that the suffix names, through `replacing`."""
    target = File.at(path)
    if target.suffix not in _WRITERS:
        known = ".parquet, .arrow, .csv, .tsv, .jsonl or .npy"
        raise InputError(f"unknown output type; end the name in {known}", place=target.name)
    with (
        replacing(path, checked=checked) as temporary,
        temporary.open("wb") as file,
        _syncing(file),
    ):
        zipped = target.suffix.endswith(".gz")
        with gzip.GzipFile("", "wb", 6, file, mtime=0) if zipped else nullcontext(file) as stream:
            _WRITERS[target.suffix](tables(read_ahead(iter(parts))), stream)
