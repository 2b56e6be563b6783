"""Reads CSV and TSV files with Arrow, a block of lines per thread.

Arrow knows no titles and no line numbers, so Python's `csv` module finds the header, and the line
on which a row begins.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from partialcp._errors import InputError
from partialcp.io import _lines
from partialcp.io._files import File
from partialcp.io._header import SAMPLED_ROWS, Row, find_header, require_names
from partialcp.io._layout import Header, Layout, Roles, require_few_columns
from partialcp.io._lines import NOT_DECODED, UNDECODED, Block, at_line
from partialcp.io._raw import RawBatch, plain_array
from partialcp.io._threads import in_parallel

_DELIMITERS = "\t;,|"


class CsvReader:
    def __init__(self, file: File, layout: Layout) -> None:
        blocks = _lines.blocks(file, layout.encoding)
        first = next(blocks, Block(1, ""))
        first_line = next(first.lines(), "")
        require_few_columns(1 + max(first_line.count(mark) for mark in _DELIMITERS), file.name)

        known = layout.known_names()
        readings = {}
        for mark in _DELIMITERS:
            rows = list(islice(_rows(first, mark), SAMPLED_ROWS))
            if rows:
                readings[mark] = find_header(rows, known)
        if not readings:
            raise InputError("the file is empty; it needs a header row and data", place=file.name)
        self._delimiter = max(readings, key=lambda mark: readings[mark][0])
        _, header = readings[self._delimiter]
        require_names(header, known, file)

        self.header = Header(header.cells, from_text=True, decimal_comma=self._delimiter == ";")
        self._file = file
        _, after_header = _split(first, header.end_line)
        self._body = chain([after_header], blocks)

    def batches(self, roles: Roles) -> Iterator[RawBatch]:
        names = self.header.names
        # The first of two columns with one name wins.
        places = {name: str(at) for at, name in reversed(list(enumerate(names)))}
        needed = {name: places[name] for name in roles.needed(places)}
        floats = set(() if roles.packed else roles.numbers).difference(*roles.columns.values())
        types = {at: pa.float64() if name in floats else pa.string() for name, at in needed.items()}
        n_filled = len(names)
        # Mechanical Turk ends its header with two columns that its rows lack until they are filled.
        if names[-2:] == ["Approve", "Reject"]:
            n_filled -= 2
        parser = _Parser(
            source=self._file.name,
            delimiter=self._delimiter,
            names=[str(at) for at in range(len(names))],
            types=types,
            least=min(max(map(int, types), default=0) + 1, n_filled),
        )
        for block, table in parser.tables(_lines.merged(self._body, len(names))):
            cells = {name: plain_array(table[at]) for name, at in needed.items()}
            lines = (row.first_line for row in _rows(block, self._delimiter))
            place = _lines.by_line(self._file, lines)
            if UNDECODED in block.text:
                _lines.refuse_marked(cells, place, UNDECODED, NOT_DECODED)
            if table.num_rows:
                yield RawBatch(cells, place)


def _rows(block: Block, delimiter: str) -> Iterator[Row]:
    """Yields the rows that are not blank, with their lines."""
    csv.field_size_limit(max(csv.field_size_limit(), 4 * _lines.MAX_LINE))
    lines = (line.replace("\0", "\ufffd") for line in block.lines())
    start = block.first_line
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        row = Row(start, block.first_line + reader.line_num, cells)
        start = row.end_line
        if any(map(str.strip, cells)):
            yield row


def _split(block: Block, line: int) -> tuple[Block, Block]:
    before = "".join(islice(block.lines(), line - block.first_line))
    return Block(block.first_line, before), Block(line, block.text[len(before) :])


@dataclass
class _Parser:
    """Turns blocks into tables, whose columns are named by their position."""

    source: str
    delimiter: str
    names: list[str]
    types: dict[str, pa.DataType]
    #: The fewest cells that a row may have.
    least: int

    def tables(self, blocks: Iterator[Block]) -> Iterator[tuple[Block, pa.Table]]:
        held = Block(0, "")  # A row whose quote is still open.
        for block, parsed in in_parallel(self._attempt, blocks):
            if len(held.text) > _lines.MAX_LINE:
                raise _lines.too_long(self.source, held.first_line)
            if held.text:
                stays_open = '"' not in block.text
                block = held = Block(held.first_line, held.text + block.text)
                if stays_open:
                    continue
            table = self._parse(block) if held.text else parsed
            if isinstance(table, Exception):
                raise table
            held = Block(0, "")
            if table is None:
                starts = (row.first_line for row in _rows(block, self.delimiter))
                block, held = _split(block, max(starts, default=block.first_line))
                table = self._parse(block)
                if table is None:
                    break
            yield block, table
        if held.text:
            problem = "a quote opens in this row and never closes; close it, or double it"
            raise InputError(problem, place=at_line(self.source, held.first_line))

    def _attempt(self, block: Block) -> tuple[Block, pa.Table | Exception | None]:
        """An error counts only once it is known that the block begins outside quotes."""
        try:
            return block, self._parse(block)
        except (InputError, pa.ArrowException) as error:
            return block, error

    def _parse(self, block: Block) -> pa.Table | None:
        """Returns None if the block ends inside quotes."""
        text = block.text
        mark = self.delimiter
        if '"' in text and re.search(rf' "(?!")(?<=[{mark} ] ")', text):  # As in `a, "b, c"`.
            text = re.sub(rf'(?<![^{mark}\r\n]) *("[^"]*(?:""[^"]*)*")', r"\1", text)
        # Arrow lets an open quote swallow the rest, so it must be seen to reach a last row.
        last = mark * len(self.names) + UNDECODED
        data = text.encode() + f"\n{last}\n".encode()
        types = self.types
        table = None
        if pa.float64() in types.values():  # A blank row is no row of numbers.
            with suppress(pa.ArrowInvalid):
                table, uneven = self._arrow(data, types)
        if table is None or len(uneven) > 1:
            types = dict.fromkeys(self.names, pa.string())
            table, uneven = self._arrow(data, types)
        if not uneven or uneven.pop().text != last:
            return None
        if '"' in text and (uneven or len(table) < _count_lines(text)):
            self._refuse_stray_quotes(text, block.first_line)
        if uneven:
            evened = "\n".join(self._evened(row, block) for row in uneven)
            table = pa.concat_tables([table, self._arrow(evened.encode() + b"\n", types)[0]])
            is_uneven = np.isin(np.arange(len(table)), [row.number - 1 for row in uneven])
            table = table.take(np.argsort(np.argsort(is_uneven, kind="stable")))
        return table if pa.float64() in types.values() else _without_blanks(table)

    def _refuse_stray_quotes(self, text: str, first_line: int) -> None:
        """Refuses a cell whose opening quote was only text, and has swallowed other cells."""
        mark = re.escape(self.delimiter)
        quoted_cell = rf'(?<![^{mark}\r\n])"([^"]*(?:""[^"]*)*)"( *[^ {mark}\r\n])?'
        for cell in re.finditer(quoted_cell, text):
            inside, text_after = cell.groups()
            if self.delimiter not in inside and "\n" not in inside:
                continue
            lines = inside.splitlines()
            widths = {line.count(self.delimiter) + 1 for line in lines[1:-1]}
            holds_rows = len(self.names) > 1 and widths == {len(self.names)}
            holds_rows &= (lines[0] + lines[-1]).count(self.delimiter) + 1 == len(self.names)
            if text_after or holds_rows:
                line = first_line + _count_lines(text[: cell.start() + 1]) - 1
                raise InputError(
                    f"a quote opens a cell here and takes in other cells, up to line "
                    f"{line + len(lines) - 1}; if the quote is part of the text, double it and put "
                    "quotes around the cell, or save the table as JSON Lines or Parquet",
                    place=at_line(self.source, line),
                )

    def _arrow(self, data: bytes, types: dict[str, pa.DataType]) -> tuple[pa.Table, list[Any]]:
        """Returns the rows that have the header's width, and the others."""
        uneven: list[Any] = []
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=self.names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: uneven.append(row) or "skip",  # type: ignore[func-returns-value]
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=types, include_columns=types, null_values=[]
            ),
        )
        return table, uneven

    def _evened(self, row: Any, block: Block) -> str:
        """A row may lack cells that are not read, as Mechanical Turk's do, or add empty ones."""
        width = len(self.names)
        least = self.least
        kept, *added = row.text.rsplit(self.delimiter, max(row.actual_columns - width, 0))
        if not row.text.replace(self.delimiter, "").replace('""', "").strip():
            return '""' + self.delimiter * (width - 1)
        if row.actual_columns >= least and all(cell.strip() in ("", '""') for cell in added):
            return str(kept + self.delimiter * (width - row.actual_columns))
        rows = _rows(block, self.delimiter)
        bad = (r for r in rows if len(r.cells) < least or any(map(str.strip, r.cells[width:])))
        raise InputError(
            f"the header has {width} cells, and this row {row.actual_columns}; fill every "
            f"column, and put quotes around a cell that holds {self.delimiter!r}",
            place=next((at_line(self.source, each.first_line) for each in bad), self.source),
        )


def _count_lines(text: str) -> int:
    return (text.count("\n") or text.count("\r")) + (not text.endswith(("\r", "\n")))


def _without_blanks(table: pa.Table) -> pa.Table:
    blank = True
    for column in table.columns:
        blank = pc.and_(blank, pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not pc.any(blank).as_py():
            return table
    return table.filter(pc.invert(blank))
