"""Reads JSON in batches. The core pulls the wanted paths out of each record, and skips the rest.

A column's type follows what its batch holds. Values of several types become text, which is read as
a cell of CSV would be.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice, takewhile
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partialcp import _core
from partialcp._errors import InputError, brief
from partialcp._inputs.json_cells import array_of
from partialcp._inputs.spelling import loose
from partialcp._native import Array, BrokenJson
from partialcp.io import _lines
from partialcp.io._files import File
from partialcp.io._layout import (
    OTHER_KEYS,
    USUAL_COLUMNS,
    Header,
    KeyPath,
    Layout,
    Roles,
    require_few_columns,
)
from partialcp.io._paths import concatenated, present
from partialcp.io._raw import BATCH_CELLS, Cells, RawBatch

MAX_RECORD = 1 << 28
#: An object that has so many keys, and none that names a column, is keyed by id.
_MOST_COLUMN_NAMES = 1 << 14
_SAMPLED_BYTES = 1 << 18
#: These show a file's form, unless its first line is longer than 4 MiB.
_FIRST_CHUNKS = 8
#: Spark writes JSON Lines as `.json` too. In one document, commas would part the objects.
_LINES = re.compile(rb"\}\s*\n\s*\{|\A\s*\Z")


class _Records(NamedTuple):
    """A batch as the core gives it."""

    cells: Cells
    #: The keys of a keyed file.
    ids: pa.Array | None
    #: Every key of these records, with the first of them that has it.
    keys: list[tuple[str, int]]
    lines: Array
    first_row: int


class JsonReader:
    """The header has the keys of the first records, until `read_whole_header` is called."""

    def __init__(self, file: File, layout: Layout) -> None:
        self._file = file
        self._layout = layout
        #: The columns that a keyed file's keys stand for, and its values that are no objects.
        self._id = next((name for name in layout.named.get("ids", ()) if "*" not in name), "id")
        self._label = layout.named.get("label", ["label"])[0]
        #: "sequence", "list", "keyed", or "columns" for pandas' object per column.
        self.form = "sequence"
        self.is_one_record = False
        self._id_is_key = False
        self._has_whole_header = False
        if re.match(rb"\s*\[", self._head(1)):
            self.form = "list"
        elif file.suffix in (".json", ".json.gz") and not _LINES.search(self._head(_FIRST_CHUNKS)):
            self._open_object()
            return
        self._read_header()

    def _head(self, n_chunks: int) -> bytes:
        return b"".join(islice(self._chunks(), n_chunks))

    def _open_object(self) -> None:
        """One object is a record if its keys name columns, and else is keyed by id."""
        self.form = "keyed"
        batches = []
        names: list[str] = []
        for records in self._records([], bare_key=_lines.UNDECODED):
            assert records.ids is not None
            batches.append(records)
            names += records.ids[:_MOST_COLUMN_NAMES].to_pylist()
            if len(names) >= _MOST_COLUMN_NAMES:
                break
        given = self._layout.given_names()
        spelt = set(map(loose, names))
        has_columns = not spelt.isdisjoint(map(loose, [*USUAL_COLUMNS, *given]))
        has_paths = any(loose(name.split(".")[0]) in spelt for name in given if "." in name)
        all_objects = all(key != _lines.UNDECODED for each in batches for key, _ in each.keys)
        if has_columns and all_objects:
            self.form = "columns"
        elif has_columns or has_paths:
            self.form = "sequence"
            self.is_one_record = True
        else:
            self._read_header()
            return
        self.header = Header(names, from_text=True, is_open=self.is_one_record)

    def _read_header(self, is_whole: bool = False) -> None:
        names: dict[str, int] = {}
        for records in self._records([]):
            names.update(records.keys)
            require_few_columns(len(names), self._file.name)
            if names and not is_whole:
                break
        self._id_is_key = self.form == "keyed" and bool(names) and self._id not in names
        listed = [self._id, *names] if self._id_is_key else list(names)
        self.header = Header(listed, from_text=True, is_open=True)

    def read_whole_header(self) -> None:
        """A key may be left out where it has no value, as in rows that are not verified."""
        if not self._has_whole_header:
            self._read_header(is_whole=True)
            self._has_whole_header = True

    def batches(self, roles: Roles) -> Iterator[RawBatch]:
        if self.form == "columns":
            return self._of_columns(roles)
        return self._batches(roles)

    def _batches(self, roles: Roles) -> Iterator[RawBatch]:
        columns = roles._replace(paths={}).needed(self.header.names)
        paths: list[KeyPath] = [(name,) for name in columns]
        for path in roles.paths.values():
            paths.append((path[0], *takewhile(lambda step: "*" not in step, path[1:])))
        known = set(self.header.names)
        # Each column of a batch has a fixed cost, so a very wide table needs longer ones.
        batch_bytes = max(2 * _lines.BLOCK, min(len(paths) << 10, 1 << 26))
        for records in self._records(paths, batch_bytes, keeps_others=(OTHER_KEYS,) in paths):
            place = partial(self._place, records._replace(cells={}, keys=[]))
            absent = pa.nulls(len(records.lines))
            cells = {name: records.cells.get(name, absent) for name, *_ in paths}
            new_keys = {}
            if OTHER_KEYS not in cells:
                new_keys = {key: place(row) for key, row in records.keys if key not in known}
                known.update(new_keys)
            yield _with_all_numbers(RawBatch(cells, place, new_keys), roles)

    def sample(self) -> Cells:
        """Returns all that the first records hold, in the first columns."""
        names = self.header.names[:256]
        if self.form == "columns":
            return next(self._of_columns(Roles(columns={"show": names}))).cells
        paths = [(name,) for name in names]
        first = next(self._records(paths, _SAMPLED_BYTES, lenient=True), None)
        return {} if first is None else first.cells

    def _of_columns(self, roles: Roles) -> Iterator[RawBatch]:
        """Each column is a record, of which the keys name the rows."""
        needed = roles.needed(self.header.names)
        entries = {}
        for records in self._records([], keeps_others=True, most_records=1):
            assert records.ids is not None
            name = records.ids[0].as_py()
            if name in needed:
                entries[name] = records.cells[OTHER_KEYS].values.flatten()
        keys = concatenated([pa.nulls(0, pa.string()), *(own for own, _ in entries.values())])
        keys = keys.unique()
        cells = {}
        for name, (own_keys, values) in entries.items():
            places = pc.index_in(keys, own_keys)
            cells[name] = values.take(places)

        def place(row: int | None) -> str:
            if row is None:
                return self._file.name
            return f"{self._file}, key {brief(keys[row].as_py())}"

        if len(keys):
            yield _with_all_numbers(RawBatch(cells, place), roles)

    def _chunks(self) -> Iterator[bytes]:
        return _lines.utf8_chunks(self._file, self._layout.encoding)

    def _records(
        self,
        paths: Sequence[KeyPath],
        most_bytes: int | None = None,
        *,
        bare_key: str | None = None,
        keeps_others: bool = False,
        lenient: bool = False,
        most_records: int | None = None,
    ) -> Iterator[_Records]:
        reader = _core.RecordReader(
            "keyed" if self.form == "columns" else self.form,
            paths,
            bare_key=bare_key or self._label,
            keeps_others=keeps_others,
            lenient=lenient,
            batch_bytes=most_bytes or _lines.BLOCK,
            batch_records=most_records or 8 * BATCH_CELLS // max(len(paths), 1),
            record_bytes=MAX_RECORD,
        )
        first_row = 0
        try:
            for columns, others, ids, keys, lines in _batches(reader, self._chunks()):
                cells = {name: array_of(column) for name, column in columns}
                if ids:
                    ids = array_of(ids)
                if others:
                    cells[OTHER_KEYS] = array_of(others)
                if self._id_is_key:
                    cells[self._id] = ids
                yield _Records(cells, ids, keys, lines, first_row)
                first_row += len(lines)
        except BrokenJson as broken:
            raise self._error(broken) from None

    def _place(self, records: _Records, row: int | None) -> str:
        if row is None:
            return self._file.name
        if records.ids is not None:
            line = _lines.at_line(self._file, records.lines[row])
            return f"{line}, key {brief(records.ids[row].as_py())}"
        return self._place_of(records.lines[row], records.first_row + row)

    def _place_of(self, line: int, row: int) -> str:
        """A whole list may stand on one line."""
        place = _lines.at_line(self._file, line)
        return place if self.form == "sequence" else f"{place}, row {row}"

    def _error(self, broken: BrokenJson) -> InputError:
        place = self._place_of(broken.line, broken.row)
        if broken.kind == "not text":
            return InputError(_lines.NOT_DECODED, None, broken.path, place)
        problem = broken.problem
        if broken.kind == "too long":
            problem = f"a record is longer than {MAX_RECORD:,} bytes; write one for each item"
        elif broken.path:
            problem += f". The path is {brief(broken.path)}"
        return InputError(problem, place=place)


class JoinedReader(JsonReader):
    """Reads files of one record each, with the same keys, as if they were the lines of one."""

    def __init__(self, files: list[File], layout: Layout) -> None:
        self._files = files[:1]  # The first shows the form and the header.
        super().__init__(files[0], layout)
        self._files = files

    def _chunks(self) -> Iterator[bytes]:
        for file in self._files:
            yield from _lines.utf8_chunks(file, self._layout.encoding)

    def _place_of(self, line: int, row: int) -> str:
        return self._files[row].name


def _batches(reader: _core.RecordReader, chunks: Iterator[bytes]) -> Iterator[Any]:
    for chunk in chain(chunks, [None]):
        if chunk is not None:
            reader.feed(chunk)
        while batches := reader.read(is_complete=chunk is None):
            yield from batches


def _with_all_numbers(batch: RawBatch, roles: Roles) -> RawBatch:
    for name in roles.numbers:
        if name in batch.cells and batch.cells[name].null_count:
            row = int(np.argmax(~present(batch.cells[name])))
            problem = "the value is missing; fill it in or drop the row"
            raise InputError(problem, None, name, batch.place(row))
    return batch
