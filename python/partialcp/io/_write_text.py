"""Writes results as CSV or JSON Lines, which threads spell a slice at a time."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import IO, Any

import numpy as np
import pyarrow as pa

from partialcp import _core
from partialcp._errors import InputError, brief
from partialcp._inputs.classes import Classes
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.vectors import as_text, texts_of
from partialcp.io._numbers import is_text
from partialcp.io._results import Columns, arrow_column
from partialcp.io._threads import in_parallel

# A class name that would not survive as a bare cell, or between bars.
_FRAGILE_NAME = re.compile(r"^[\s=+@\[{(-]|^0\d|[|;,]|\s$|^$")
# Up to here, sets are spelt faster from a mask, eight classes at a time.
_FEW_CLASSES = 32
_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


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
    column = arrow_column(column)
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


def write_text(
    batches: Iterable[Columns],
    file: IO[bytes],
    threads: int | None = None,
    *,
    delimiter: str | None = ",",
) -> None:
    """Writes CSV, of which no text runs in a spreadsheet; or without a delimiter, JSON Lines."""

    def spell(columns: Columns) -> tuple[list[str], Any]:
        return list(columns), _lines(columns, delimiter)

    for at, (names, lines) in enumerate(in_parallel(spell, batches, threads)):
        if at == 0 and delimiter:
            file.write(_lines({name: pa.array([name]) for name in names}, delimiter))
        file.write(lines)
