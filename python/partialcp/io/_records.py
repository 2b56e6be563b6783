"""Turns records, such as JSON objects or what an export's adapter makes, into columns."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from partialcp._errors import InputError
from partialcp.io._layout import Header, Roles
from partialcp.io._lines import NOT_DECODED, UNDECODED
from partialcp.io._raw import Cells, RawBatch

_BATCH_ROWS = 1 << 16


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
    return [*dict.fromkeys(chain.from_iterable(record.fields for record in records))]


def cells_of(records: list[Record], roles: Roles, header: list[str]) -> Cells:
    cells, ids, numbers = {}, roles.columns.get("ids", ()), set(roles.numbers)
    for name in roles.needed(header):
        values = [record.fields.get(name) for record in records]
        if name in numbers and None in values:
            problem = "the value is missing; fill it in or drop the row"
            raise InputError(problem, None, name, records[values.index(None)].place)
        mixed = name in ids and len({*map(type, values)} - {type(None)}) > 1
        cells[name] = column = _as_texts(values) if mixed else as_column(values)
        if "string" in str(column.type) and UNDECODED in json.dumps(values, ensure_ascii=False):
            row = next(at for at, value in enumerate(values) if "\\uffff" in ascii(value))
            raise InputError(NOT_DECODED, None, name, records[row].place)
    return cells


def as_column(values: list[Any]) -> pa.Array:
    """Values of mixed types or shapes become text, which is read as a CSV cell would be."""
    nested = (value for value in values if isinstance(value, dict | list))
    if len(shapes := {*map(_shape, nested)}) > 1 or None in shapes:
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
    kinds = {*map(type, value.values() if isinstance(value, dict) else value)}
    return None if dict in kinds else frozenset(value if is_object else ())


def _as_texts(values: list[Any]) -> pa.Array:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    return pa.array([v if v is None or isinstance(v, str) else encode(v) for v in values], "string")
