"""JSON Lines and JSON arrays.

Python's parser reads a few rows, and Arrow the rest with their types. Left to infer them, Arrow
would round large ids, take text for dates, and make a column of every key at any depth.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.json

from partialcp._errors import InputError, preview
from partialcp.io import _label_studio, _lines
from partialcp.io._files import File
from partialcp.io._layout import Layout, Roles
from partialcp.io._lines import Block, at_line
from partialcp.io._raw import Choose, RawBatch, by_row, in_parallel, least_bytes, plain_array
from partialcp.io._spelling import loose

_SAMPLED_ROWS = 100
_MOST_UNREAD_KEYS = 64

_Rows: TypeAlias = list[dict[str, Any]]


def read(file: File, layout: Layout, choose: Choose) -> Iterator[RawBatch]:
    if file.suffix in (".json", ".json.gz"):  # Spark writes JSON Lines under this name.
        chunks = _lines.utf8_chunks(file, layout.encoding)
        if (head := next(chunks, b"")).lstrip().startswith(b"["):
            return _read_array(b"".join([head, *chunks]), file, choose)
    return _read_lines(file, layout, choose)


def _read_array(data: bytes, file: File, choose: Choose) -> Iterator[RawBatch]:
    rows = _parse(data, file, 1, "write one array of objects")
    for at, row in enumerate(rows):
        if not isinstance(row, dict):
            problem = f"this is a {type(row).__name__}, not a JSON object; write an object per row"
            raise InputError(problem, place=by_row(file, 0)(at))
    place = by_row(file, 0)
    if _label_studio.is_export(rows):
        rows, place = _label_studio.flattened(rows, file)
    if rows:
        header = _keys(rows)
        yield RawBatch(_columns(rows, choose(header), header, place), len(rows), place, True)


def _read_lines(file: File, layout: Layout, choose: Choose) -> Iterator[RawBatch]:
    blocks = _lines.blocks(file, layout.encoding)
    if (first := next((block for block in blocks if not block.data.isspace()), None)) is None:
        return
    parser = _Parser(file, layout, choose, first)
    # The first block may still add columns, so the others wait for it.
    rest = _lines.merged(blocks, least_bytes(len(parser.needed)))
    parsed = chain([(first, parser.regular(first))], in_parallel(parser.regular, rest))
    for block, table in parsed:
        table = parser.irregular(block) if table is None else table
        columns = {name: plain_array(table[name]) for name in parser.needed}
        if table.num_rows:
            yield RawBatch(columns, table.num_rows, partial(_place, file, block), from_text=True)


class _Parser:
    def __init__(self, file: File, layout: Layout, choose: Choose, first: Block) -> None:
        self._file, self._choose = file, choose
        rows = [*islice(_objects(first, file), _SAMPLED_ROWS)]
        try:
            self._name_columns(_keys(rows))
        except InputError:
            # A key may be left out where it has no value, as for rows that are not verified.
            self._name_columns(_keys(rows + _rows_that_name(file, layout, first)))
        self._learn_types(rows, first)

    def _name_columns(self, header: list[str]) -> None:
        self._header, self._roles = header, self._choose(header)
        self.needed = self._roles.needed(header)

    def _learn_types(self, rows: _Rows, block: Block) -> dict[str, pa.Array]:
        columns = _columns(rows, self._roles, self._header, partial(_place, self._file, block))
        types = {name: column.type for name, column in columns.items()}
        types |= {name: _as_floats(types[name]) for name in self._roles.numbers}
        unread = [name for name in self._header if name not in types]
        cells = {name: [row.get(name) for row in rows] for name in unread[:_MOST_UNREAD_KEYS]}
        flat = not any(isinstance(cell, dict | list) for own in cells.values() for cell in own)
        # A new key makes Arrow fail, so that Python looks at it; beside nested or very many
        # unread keys, only a key that could have a role does.
        if strict := flat and len(cells) == len(unread):
            types |= {name: _array(own).type for name, own in cells.items()}
        else:
            absent = Layout().telltales() - {*map(loose, self._header)}
            types = dict.fromkeys(absent, pa.null()) | types
        ids = self._roles.columns.get("ids", ())
        self._options = pyarrow.json.ParseOptions(
            pa.schema(types | {name: pa.null() for name in ids if types.get(name) == pa.float64()}),
            unexpected_field_behavior="error" if strict else "ignore",
        )
        return columns

    def regular(self, block: Block) -> pa.Table | None:
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block.data) + 1)
        try:
            table = pyarrow.json.read_json(pa.BufferReader(block.data), options, self._options)
        except pa.ArrowException:
            return None
        return table

    def irregular(self, block: Block) -> pa.Table:
        rows, before = [*_objects(block, self._file)], self.needed
        if (header := [*dict.fromkeys(self._header + _keys(rows))]) != self._header:
            self._name_columns(header)
        if block.line > 1 and (late := [name for name in self.needed if name not in before]):
            row = next(at for at, row in enumerate(rows) if late[0] in row)
            problem = f"the rows before this one lack {preview(late)}; give every row the same keys"
            raise InputError(problem, place=_place(self._file, block, row))
        return pa.table(self._learn_types(rows, block))


def _rows_that_name(file: File, layout: Layout, first: Block) -> _Rows:
    """The first block's rows, and for each column that the user named a row that has it."""
    rows = [*_objects(first, file)]
    for name in {*map(loose, layout.given_names())} - {*map(loose, _keys(rows))}:
        [key, *_] = [
            json.dumps(each).encode() for each in layout.given_names() if loose(each) == name
        ]
        if block := next((b for b in _lines.blocks(file, layout.encoding) if key in b.data), None):
            rows += islice((row for row in _objects(block, file) if json.loads(key) in row), 1)
    return rows


def _as_floats(kind: pa.DataType) -> pa.DataType:
    """A probability of 1 or 0 in the first rows says nothing of the others."""
    if pa.types.is_list(kind):
        return pa.list_(_as_floats(kind.value_type))
    return pa.float64() if pa.types.is_integer(kind) else kind


def _keys(rows: _Rows) -> list[str]:
    return [*dict.fromkeys(chain.from_iterable(rows))]


def _columns(rows: _Rows, roles: Roles, header: list[str], place: Any) -> dict[str, pa.Array]:
    columns, ids, numbers = {}, roles.columns.get("ids", ()), set(roles.numbers)
    for name in roles.needed(header):
        cells = [row.get(name) for row in rows]
        if name in numbers and None in cells:
            problem = "the value is missing; fill it in or drop the row"
            raise InputError(problem, None, name, place(cells.index(None)))
        mixed = name in ids and len({*map(type, cells)} - {type(None)}) > 1
        columns[name] = _as_texts(cells) if mixed else _array(cells)
    return columns


def _array(cells: list[Any]) -> pa.Array:
    """A column of mixed types or shapes becomes text, which is read as a CSV cell would be."""
    if len({_shape(cell) for cell in cells if isinstance(cell, dict | list)}) > 1 or any(
        _shape(cell) is None for cell in cells[:1] if isinstance(cell, dict | list)
    ):
        return _as_texts(cells)
    try:
        return pa.array(cells)
    except OverflowError:
        unsigned = all(cell is None or (type(cell) is int and 0 <= cell < 2**64) for cell in cells)
        return pa.array(cells, pa.uint64()) if unsigned else _as_texts(cells)
    except pa.ArrowException:
        return _as_texts(cells)


def _shape(cell: dict[str, Any] | list[Any]) -> frozenset[str] | None:
    """An object's keys, and none for a list; None if objects are nested in it."""
    is_object = isinstance(cell, dict)
    kinds = {*map(type, cell.values() if isinstance(cell, dict) else cell)}
    return None if kinds & {dict, list} else frozenset(cell if is_object else ())


def _as_texts(cells: list[Any]) -> pa.Array:
    texts = [c if c is None or isinstance(c, str) else json.dumps(c) for c in cells]
    return pa.array(texts, pa.string())


def _filled_lines(block: Block) -> Iterator[tuple[int, bytes]]:
    return (
        (line, row) for line, row in enumerate(block.data.splitlines(), block.line) if row.strip()
    )


def _objects(block: Block, file: File) -> Iterator[dict[str, Any]]:
    for line, row in _filled_lines(block):
        if not isinstance(value := _parse(row, file, line, "write one object per line"), dict):
            problem = f"this is not a JSON object, but a {type(value).__name__}; write one per line"
            raise InputError(problem, place=at_line(file, line))
        yield value


def _parse(data: bytes, file: File, line: int, mend: str) -> Any:
    try:
        value = json.loads(data.decode(), object_pairs_hook=_without_repeats)
        if b"\\ud" in data or b"\\uD" in data:
            json.dumps(value, ensure_ascii=False).encode()  # Half a surrogate pair is no text.
    except (ValueError, RecursionError) as error:
        problem = f"this is not a JSON object ({getattr(error, 'msg', error)}); {mend}"
        place = at_line(file, line + getattr(error, "lineno", 1) - 1)
        raise InputError(problem, place=place) from None
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError("a key repeats")
    return value


def _place(file: File, block: Block, row: int | None) -> str:
    found = None if row is None else next(islice(_filled_lines(block), row, None), None)
    return at_line(file, found[0]) if found else file.name
