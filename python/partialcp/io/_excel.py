"""Excel workbooks. A sheet's cells are read as those of a CSV file are."""

from __future__ import annotations

import csv
import io
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from partialcp._errors import InputError, preview, require
from partialcp._inputs.vectors import as_text
from partialcp.io import _csv
from partialcp.io._files import File
from partialcp.io._layout import Layout
from partialcp.io._lines import Block
from partialcp.io._raw import Choose, RawBatch
from partialcp.io._spelling import loose

_BLOCK_ROWS = 1 << 12
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    SyntaxError,
    TypeError,
    ValueError,
)


@contextmanager
def _reading(file: File) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # They are all about styles.
            yield
    except _DAMAGE as error:
        problem = f"this is not a whole Excel workbook ({error}); save it again as .xlsx"
        raise InputError(problem, place=file.name) from None


def read(file: File, layout: Layout, choose: Choose) -> Iterator[RawBatch]:
    openpyxl = require("openpyxl", "xlsx")
    with file.open() as stored:
        with _reading(file):
            book = openpyxl.load_workbook(stored, read_only=True, data_only=True)
        sheet = _data_sheet(book.worksheets, layout.telltales(), file)
        yield from _csv.read_blocks(_blocks(sheet, file), file.name, layout, choose, ",")


def _data_sheet(sheets: list[Any], telltales: set[str], file: File) -> Any:
    """The one whose header has the most names that we look for."""

    def merit(sheet: Any) -> tuple[int, bool]:
        found = _csv.find_header(next(_blocks(sheet, file), Block(1, b"")), telltales, ",")
        told = len(telltales.intersection(map(loose, found[1].cells))) if found else -1
        return told, sheet.sheet_state == "visible"

    if len(sheets) == 1:
        return sheets[0]
    merits = [*map(merit, sheets)]
    best = [sheet for sheet, own in zip(sheets, merits, strict=True) if own == max(merits)]
    if len(best) != 1 and max(merits, default=[1])[0] > 0:
        titles = preview([sheet.title for sheet in best])
        problem = f"the sheets {titles} all look like the table; save each as a file of its own"
        raise InputError(problem, place=file.name)
    return best[0]


def _blocks(sheet: Any, file: File) -> Iterator[Block]:
    sheet.reset_dimensions()  # Some writers state them wrongly, and rows would be lost.
    rows, line, width = sheet.iter_rows(values_only=True), 1, 0
    while True:
        with _reading(file):
            some = [*islice(rows, _BLOCK_ROWS)]
        if not some:
            return
        text, width = io.StringIO(), max(width, *map(len, some))
        texts = (("" if cell is None else as_text(cell) for cell in row) for row in some)
        csv.writer(text).writerows(islice(chain(row, [""] * width), width) for row in texts)
        yield Block(line, text.getvalue().encode())
        line += len(some)
