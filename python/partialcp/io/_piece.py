"""What every file reader gives: some rows of named columns, and where they lie."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from partialcp.io._layout import Layout

#: About this many cells make a batch: enough for threads, and some tens of megabytes at most.
BATCH_CELLS = 1 << 22


class Piece(NamedTuple):
    #: Arrow arrays, or NumPy arrays with one row per sample.
    columns: dict[str, Any]
    #: Words the place of a row of this piece, or of the file.
    place: Callable[[int | None], str]
    #: Whether numbers were text, and so may be rounded.
    from_text: bool = False
    #: Whether the file's dialect makes "1,234" a decimal for certain.
    decimal_comma: bool = False
    #: The label of each column, if the file states them apart from its header.
    classes: tuple[Any, ...] | None = None


#: Given a file's column names, returns those that must be read.
Choose: TypeAlias = Callable[[list[str]], list[str]]
Reader: TypeAlias = Callable[[Path, Layout, Choose], Iterator[Piece]]


def by_row(source: object, first_row: int) -> Callable[[int | None], str]:
    return lambda row: str(source) if row is None else f"{source}, row {first_row + row}"
