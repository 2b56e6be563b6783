"""Reads JSON Lines with Arrow, and whole JSON documents with Python's `json` module.

Arrow is given the types of the first rows: left to infer them, it would round large ids and take
text for dates. A block that has other keys or types is read as a document's records are.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.json

from partialcp._errors import InputError, brief
from partialcp._inputs.spelling import loose
from partialcp.io import _lines
from partialcp.io._files import File
from partialcp.io._layout import USUAL_COLUMNS, Header, Layout, Roles
from partialcp.io._lines import NOT_DECODED, UNDECODED, Block, at_line
from partialcp.io._raw import Cells, RawBatch, Reader, in_parallel, plain_array

MAX_DOCUMENT = 1 << 28
_MOST_COMPRESSED = 100
_SAMPLED_ROWS = 100
_BATCH_ROWS = 1 << 16


def json_reader(file: File, layout: Layout) -> Reader:
    if _is_document(file, layout):
        return RecordReader(records(file, layout), file.name)
    return _LinesReader(file, layout)


def records(file: File, layout: Layout) -> Iterator[Record]:
    """Yields the objects of JSON Lines or an array, or the entries of one object keyed by id."""
    if not _is_document(file, layout):
        for block in _lines.blocks(file, layout.encoding):
            yield from _objects(block, file)
    elif not isinstance(whole := document(file, layout.encoding), dict):
        for at, value in enumerate(whole if isinstance(whole, list) else [whole]):
            yield _record(value, f"{file}, row {at}")
    elif set(map(loose, whole)) & set(map(loose, [*USUAL_COLUMNS, *layout.given_names()])):
        if not all(isinstance(column, dict) for column in whole.values()):
            yield Record(whole, file.name)
            return
        for key in dict.fromkeys(chain(*whole.values())):  # pandas writes an object per column.
            yield Record({n: c.get(key) for n, c in whole.items()}, f"{file}, key {brief(key)}")
    else:
        ids = layout.named.get("ids", ["id"])[0]
        label = layout.named.get("label", ["label"])[0]
        for key, value in whole.items():
            fields = value if isinstance(value, dict) else {label: value}
            yield Record({ids: key} | fields, f"{file}, key {brief(key)}")


def _is_document(file: File, layout: Layout) -> bool:
    """Spark writes JSON Lines as `.json` too. In one document, commas would part the objects."""
    if file.suffix not in (".json", ".json.gz"):
        return next(_lines.blocks(file, layout.encoding), Block(1, "")).text.startswith("[")
    head = "".join(block.text for block in islice(_document_blocks(file, layout.encoding), 2))
    return head.lstrip().startswith("[") or not re.search(r"\}\s*\n\s*\{|\A\s*\Z", head)


def _document_blocks(file: File, encoding: str | None) -> Iterator[Block]:
    length = 0
    most = min(MAX_DOCUMENT, max(_lines.MAX_LINE, _MOST_COMPRESSED * file.size()))
    problem = (
        f"a JSON document may have {MAX_DOCUMENT:,} characters, and unpack to {_MOST_COMPRESSED} "
        "times its size; write JSON Lines or Parquet"
    )
    for block in _lines.blocks(file, encoding, most):
        length = length + len(block.text)
        if length > most:
            raise InputError(problem, place=file.name)
        yield block


def document(file: File, encoding: str | None) -> Any:
    return _parse("".join(block.text for block in _document_blocks(file, encoding)), file, 1)


class _LinesReader:
    def __init__(self, file: File, layout: Layout) -> None:
        blocks = (each for each in _lines.blocks(file, layout.encoding) if not each.text.isspace())
        first = list(islice(blocks, 1))
        sample = list(islice(_objects(first[0], file), _SAMPLED_ROWS)) if first else []
        # A key may be left out where it has no value, as for rows that are not verified.
        present = {loose(key) for key in keys_of(sample)}
        given = layout.given_names()
        for name in [*given, *USUAL_COLUMNS]:
            if loose(name) not in present:
                searched = _lines.blocks(file, layout.encoding) if name in given else first
                sample += islice(_having(name, searched, file), 1)
        self.header = Header(keys_of(sample), from_text=True)
        self._file = file
        self._sample = sample
        self._blocks = chain(first, blocks)

    def batches(self, roles: Roles) -> Iterator[RawBatch]:
        keys = self.header.names
        needed = roles.needed(keys)
        options = _options(self._sample, roles, keys)

        def parse(block: Block) -> pa.Table | None:
            data = block.text.encode()
            reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
            with suppress(pa.ArrowException):
                return pyarrow.json.read_json(pa.BufferReader(data), reading, options)
            return None

        for block, table in in_parallel(parse, _lines.merged(self._blocks, len(needed))):
            place = _lines.by_line(self._file, (line for line, _ in _filled_lines(block)))
            if table is not None and UNDECODED not in block.text:
                yield RawBatch({name: plain_array(table[name]) for name in needed}, place)
                continue
            rows = list(_objects(block, self._file))
            known = set(keys)
            new_keys: dict[str, str] = {}
            for row in rows:
                for key in row.fields:
                    if key not in known:
                        new_keys.setdefault(key, row.place)
            keys = [*keys, *new_keys]
            options = _options(rows[-_SAMPLED_ROWS:], roles, keys)
            yield RawBatch(cells_of(rows, roles, keys), place, new_keys)


def _having(name: str, blocks: Iterable[Block], file: File) -> Iterator[Record]:
    for block in blocks:
        if f'"{name}"' in block.text or json.dumps(name) in block.text:
            yield from (record for record in _objects(block, file) if name in record.fields)


def _options(sample: list[Record], roles: Roles, header: list[str]) -> Any:
    """Makes Arrow fail on any key or type that the sample lacks."""
    types = {n: as_column([r.fields.get(n) for r in sample]).type for n in header}
    for name in roles.numbers:  # A probability of 1 or 0 says nothing of the later ones.
        if types[name] in (pa.int64(), pa.list_(pa.int64())):
            types[name] = pa.list_(pa.float64()) if pa.types.is_list(types[name]) else pa.float64()
    rounded = [name for name in roles.columns.get("ids", ()) if types.get(name) == pa.float64()]
    schema = pa.schema(types | dict.fromkeys(rounded, pa.null()))
    return pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")


def _filled_lines(block: Block) -> Iterator[tuple[int, str]]:
    yield from (pair for pair in enumerate(block.lines(), block.first_line) if pair[1].strip())


def _objects(block: Block, file: File) -> Iterator[Record]:
    for line, text in _filled_lines(block):
        yield _record(_parse(text.rstrip(), file, line), at_line(file, line))


def _record(value: Any, place: str) -> Record:
    if not isinstance(value, dict):
        problem = f"this is not a JSON object, but {brief(value)}; write one object per row"
        raise InputError(problem, place=place)
    return Record(value, place)


def _parse(text: str, file: File, line: int) -> Any:
    try:
        value = json.loads(text, object_pairs_hook=_without_repeats)
        if "\\ud" in text or "\\uD" in text:
            json.dumps(value, ensure_ascii=False).encode()  # Half a surrogate pair is no text.
    except (ValueError, RecursionError) as error:
        reason = str(error)
        if isinstance(error, json.JSONDecodeError):
            reason = f"{error.msg} at {brief(text[error.pos : error.pos + 20])}"
        problem = f"this is not valid JSON ({reason}); correct it"
        place = at_line(file, line + getattr(error, "lineno", 1) - 1)
        raise InputError(
            _lines.NOT_DECODED if UNDECODED in text else problem, place=place
        ) from None
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {brief(key)} twice")
    return value


class Record(NamedTuple):
    """A row as Python's values, with the place that an error about it should name."""

    fields: dict[str, Any]
    place: str


class RecordReader:
    """Holds the records in memory, since any of them may add a column."""

    def __init__(self, records: Iterable[Record], source: str) -> None:
        self._records = list(records)
        self._source = source
        self.header = Header(keys_of(self._records), from_text=True)

    def batches(self, roles: Roles) -> Iterator[RawBatch]:
        for start in range(0, len(self._records), _BATCH_ROWS):
            records = self._records[start : start + _BATCH_ROWS]
            place = partial(_place, self._source, [record.place for record in records])
            yield RawBatch(cells_of(records, roles, self.header.names), place)


def _place(source: str, places: list[str], row: int | None) -> str:
    return source if row is None else places[row]


def keys_of(records: list[Record]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(record.fields for record in records)))


def cells_of(records: list[Record], roles: Roles, header: list[str]) -> Cells:
    cells = {}
    ids = roles.columns.get("ids", ())
    numbers = set(roles.numbers)
    for name in roles.needed(header):
        values = [record.fields.get(name) for record in records]
        if name in numbers and None in values:
            problem = "the value is missing; fill it in or drop the row"
            raise InputError(problem, None, name, records[values.index(None)].place)
        mixed = name in ids and len(set(map(type, values)) - {type(None)}) > 1
        cells[name] = column = _as_texts(values) if mixed else as_column(values)
        if "string" in str(column.type) and UNDECODED in json.dumps(values, ensure_ascii=False):
            row = next(at for at, value in enumerate(values) if "\\uffff" in ascii(value))
            raise InputError(NOT_DECODED, None, name, records[row].place)
    return cells


def as_column(values: list[Any]) -> pa.Array:
    """Values of mixed types or shapes become text, which is read as a CSV cell would be."""
    nested = (value for value in values if isinstance(value, dict | list))
    shapes = set(map(_shape, nested))
    if len(shapes) > 1 or None in shapes:
        return _as_texts(values)
    try:
        return pa.array(values)
    except OverflowError:
        unsigned = all(v is None or (type(v) is int and 0 <= v < 2**64) for v in values)
        return pa.array(values, pa.uint64()) if unsigned else _as_texts(values)
    except pa.ArrowException:
        return _as_texts(values)


def _shape(value: dict[str, Any] | list[Any]) -> frozenset[str] | None:
    """Returns an object's keys, and no keys for a list; None if either holds an object."""
    is_object = isinstance(value, dict)
    kinds = set(map(type, value.values() if isinstance(value, dict) else value))
    return None if dict in kinds else frozenset(value if is_object else ())


def _as_texts(values: list[Any]) -> pa.Array:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    return pa.array([v if v is None or isinstance(v, str) else encode(v) for v in values], "string")
