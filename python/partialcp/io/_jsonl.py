"""JSON Lines. Arrow parses blocks whose types are regular, and Python the rest."""

from __future__ import annotations

import io
import itertools
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json

from partialcp._errors import InputError
from partialcp.io import _lines
from partialcp.io._layout import Layout
from partialcp.io._piece import Choose, Piece


def read(path: Path, layout: Layout, choose: Choose) -> Iterator[Piece]:
    needed = None
    for line, text in _lines.blocks(path, layout.encoding):
        if text.isspace():
            continue
        table = _parse_regular(text, path, line)
        if table is None:
            table = _parse_irregular(text, path, line)
        needed = needed or choose(table.column_names)
        columns = {
            name: table[name].combine_chunks()
            if name in table.column_names
            else pa.nulls(len(table))
            for name in needed
        }
        yield Piece(columns, partial(_place, path, line, text), from_text=True)


def _filled_lines(text: str, first: int) -> Iterator[tuple[int, str]]:
    return ((line, row) for line, row in enumerate(io.StringIO(text), first) if row.strip())


def _objects(text: str, path: Path, first: int) -> Iterator[dict[str, Any]]:
    for line, row in _filled_lines(text, first):
        try:
            value = json.loads(row, object_pairs_hook=_without_repeats)
            json.dumps(value, ensure_ascii=False).encode()
            reason = None if isinstance(value, dict) else f"it is a {type(value).__name__}"
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", str(error))
        if reason:
            problem = f"this is not a JSON object ({reason}); write one object per line"
            raise InputError(problem, place=_lines.at_line(path, line))
        yield value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError("a key repeats")
    return value


def _parse_regular(text: str, path: Path, line: int) -> pa.Table | None:
    first, data = next(_objects(text, path, line)), text.encode()
    # Arrow would read text that looks like a date as one, and a huge id as a float.
    texts = pa.schema(
        [(name, pa.string()) for name, cell in first.items() if isinstance(cell, str)]
    )
    if any(type(cell) is int and abs(cell) >= 2**63 for cell in first.values()):
        return None
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(block_size=len(data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=texts),
        )
    except pa.ArrowException:
        return None
    if any("timestamp" in str(field.type) for field in table.schema):
        return None
    return table.select([*first, *(name for name in table.column_names if name not in first)])


def _parse_irregular(text: str, path: Path, line: int) -> pa.Table:
    """A column of mixed types becomes text, which is read as a CSV cell would be."""
    rows = list(_objects(text, path, line))

    def column(cells: list[Any]) -> pa.Array:
        try:
            return pa.array(cells)
        except (pa.ArrowException, OverflowError):
            return pa.array(
                [c if c is None or isinstance(c, str) else json.dumps(c) for c in cells]
            )

    names = dict.fromkeys(itertools.chain.from_iterable(rows))
    return pa.table({name: column([row.get(name) for row in rows]) for name in names})


def _place(path: Path, line: int, text: str, row: int | None) -> str:
    found = (
        None if row is None else next(itertools.islice(_filled_lines(text, line), row, None), None)
    )
    return _lines.at_line(path, found[0]) if found else str(path)
