"""Finds the header among the top rows of a text file or a worksheet, below any titles."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from partialcp._errors import InputError
from partialcp._inputs.spelling import loose
from partialcp.io._files import File
from partialcp.io._lines import at_line

SAMPLED_ROWS = 40
_DECIMAL = re.compile(r"-?\d*[.,]\d+(e[-+]?\d+)?", re.IGNORECASE)


class Row(NamedTuple):
    first_line: int
    #: The line after its last.
    end_line: int
    cells: list[str]


def count_known(row: Row, known: Collection[str]) -> int:
    return sum(loose(cell) in known for cell in row.cells)


def find_header(rows: list[Row], known: Collection[str]) -> tuple[tuple[Any, ...], Row]:
    """Returns how well the rows form a table, and the first full row that has a `known` name."""
    filled = [sum(bool(cell.strip()) for cell in row.cells) for row in rows]
    usual = sorted(filled)[len(rows) * 3 // 4]
    full = [at for at, count in enumerate(filled) if count >= max(usual - 1, min(usual, 2))]
    at = next((at for at in full if count_known(rows[at], known)), full[0])
    header = rows[at]
    width = len(rows[at].cells)
    regular = sum(len(row.cells) == width for row in rows[at:]) >= 0.8 * len(rows[at:])
    # A wrong delimiter splits a few cells, and leaves their quotes behind.
    unbroken = not any('"' in cell for cell in header.cells)
    named = count_known(header, known) > 0
    return (named, width > 1, unbroken, -header.first_line, regular, width), header


def require_names(header: Row, known: Collection[str], file: File) -> None:
    if any(map(_DECIMAL.fullmatch, header.cells)) and not count_known(header, known):
        problem = "this row holds numbers, not column names; add a header row"
        raise InputError(problem, place=at_line(file, header.first_line))
