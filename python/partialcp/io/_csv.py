"""CSV and TSV. Arrow parses regular blocks; Python's reader takes the rest, and finds lines."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from partialcp._errors import InputError
from partialcp.io import _lines
from partialcp.io._files import File
from partialcp.io._layout import MAX_COLUMNS, Layout, require_few_columns
from partialcp.io._lines import Block, at_line
from partialcp.io._raw import Choose, RawBatch, in_parallel, least_bytes, plain_array
from partialcp.io._spelling import loose

_DELIMITERS = "\t;,|"
_SNIFFED_ROWS = 40
_DECIMAL = re.compile(r"-?\d*[.,]\d+(e[-+]?\d+)?", re.IGNORECASE)


class _Record(NamedTuple):
    first_line: int
    end_line: int
    cells: list[str]


class _OpenQuote(Exception):
    """The block ends inside the record that starts at line `args[0]`."""


def _records(block: Block, delimiter: str, spaced: bool = True) -> Iterator[_Record]:
    """The records that are not blank. If `spaced`, spaces may follow a delimiter."""
    csv.field_size_limit(max(csv.field_size_limit(), 4 * _lines.MAX_LINE))
    ended = False

    def lines() -> Iterator[str]:
        nonlocal ended
        text = io.TextIOWrapper(io.BytesIO(block.data), "utf-8", newline="")
        yield from (line.replace("\0", "\ufffd") for line in text)
        ended = True

    reader, start = csv.reader(lines(), delimiter=delimiter, skipinitialspace=spaced), block.line
    for cells in reader:
        if ended:
            raise _OpenQuote(start)
        del cells[MAX_COLUMNS + 1 :]
        if len(cells) > MAX_COLUMNS or any(map(str.strip, cells)):
            yield _Record(start, block.line + reader.line_num, cells)
        start = block.line + reader.line_num


def _from_line(block: Block, line: int) -> Block:
    ends = re.finditer(rb"\r\n?|\n", block.data)
    start = max((end.end() for end in islice(ends, line - block.line)), default=0)
    return Block(line, block.data[start:])


def find_header(block: Block, telltales: set[str], delimiters: str) -> tuple[str, _Record] | None:
    """The delimiter and the header, which titles and notes may precede."""

    def filled(record: _Record) -> int:
        return sum(bool(cell.strip()) for cell in record.cells)

    def told(record: _Record) -> bool:
        return any(loose(cell) in telltales for cell in record.cells)

    options = []
    for delimiter in delimiters:
        sample: list[_Record] = []
        with suppress(_OpenQuote):
            sample.extend(islice(_records(block, delimiter), _SNIFFED_ROWS))
        if not sample:
            continue
        usual = sorted(map(filled, sample))[len(sample) * 3 // 4]
        wide = [record for record in sample if filled(record) >= max(usual - 1, min(usual, 2))]
        too_wide = (record for record in sample if len(record.cells) > MAX_COLUMNS)
        header = next(chain(too_wide, filter(told, wide)), wide[0])
        below, width = sample[sample.index(header) :], len(header.cells)
        regular = sum(len(record.cells) == width for record in below) >= 0.8 * len(below)
        merit = (told(header), width > 1, regular, -header.first_line, width)
        options.append((merit, delimiter, header))
    return max(options, key=lambda option: option[0])[1:] if options else None


def read(file: File, layout: Layout, choose: Choose) -> Iterator[RawBatch]:
    return read_blocks(_lines.blocks(file, layout.encoding), file.name, layout, choose)


def read_blocks(
    blocks: Iterator[Block],
    source: str,
    layout: Layout,
    choose: Choose,
    delimiters: str = _DELIMITERS,
) -> Iterator[RawBatch]:
    first, telltales = next(blocks, Block(1, b"")), layout.telltales()
    top = first.data.partition(b"\n")[0].partition(b"\r")[0]
    require_few_columns(1 + max(map(top.count, delimiters.encode())), source)
    if (found := find_header(first, telltales, delimiters)) is None:
        raise InputError("the file is empty; it needs a header row and data", place=source)
    delimiter, (header_line, end_line, names) = found
    if any(_DECIMAL.fullmatch(name) for name in names) and not telltales & {*map(loose, names)}:
        problem = "this row holds numbers, not column names; add a header row"
        raise InputError(problem, place=at_line(source, header_line))
    roles, places = choose(names), {name: at for at, name in reversed([*enumerate(names)])}
    needed = {name: places[name] for name in roles.needed(names)}
    floats = {*roles.numbers} - {name for own in roles.columns.values() for name in own}
    parser = _Parser(source, delimiter, len(names), needed, set() if roles.packed else floats)
    held = Block(0, b"")
    rest = _lines.merged(chain([_from_line(first, end_line)], blocks), least_bytes(len(names)))
    for block, table in in_parallel(parser.regular, rest):
        if held.data:  # A quoted cell ran on into this block, so its parse is void.
            block, held = Block(held.line, held.data + block.data), Block(0, b"")
            table = parser.regular(block)
        if table is None:
            table, held = parser.irregular(block)
        if table.num_rows:
            columns = {name: plain_array(table[str(at)]) for name, at in needed.items()}
            place = partial(parser.place, block)
            yield RawBatch(columns, table.num_rows, place, True, decimal_comma=delimiter == ";")
    if held.data:
        problem = "a quote opens in this row and never closes; close it, or double it"
        raise InputError(problem, place=at_line(source, held.line))


@dataclass
class _Parser:
    """From blocks to tables, whose columns are named by their place."""

    source: str
    delimiter: str
    width: int
    needed: dict[str, int]
    floats: set[str]

    @cached_property
    def _names(self) -> list[str]:
        return [*map(str, range(self.width))]

    def regular(self, block: Block) -> pa.Table | None:
        if not block.data or self._is_spaced(block.data):
            return None
        last = self._names[-1]
        types = {last: pa.string()} | {
            str(at): pa.float64() if name in self.floats else pa.string()
            for name, at in self.needed.items()
        }
        # A row of empty cells is no row of numbers, so only text needs the search for them.
        table = self._arrow(block.data, types) if self.floats else None
        if table is None:
            table = self._arrow(block.data, dict.fromkeys(self._names, pa.string()))
            table = None if table is None else _without_blanks(table)
        return table

    def _arrow(self, data: bytes, types: dict[str, pa.DataType]) -> pa.Table | None:
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=self._names
                ),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=types, include_columns=types, null_values=[]
                ),
            )
        except pa.ArrowInvalid:
            return None
        # Arrow lets an open quote swallow the rest of the block, with its last line break.
        last_cell = table[self._names[-1]][-1].as_py() if table.num_rows else ""
        return None if str(last_cell).endswith(("\n", "\r")) else table

    def _is_spaced(self, data: bytes) -> bool:
        """Whether spaces lie between a delimiter and an opening quote."""
        if b'"' not in data or b" " not in data or f'{self.delimiter} "'.encode() not in data:
            return False
        cell, end = rf'"([^"]|"")*"|[^"{self.delimiter}\r\n]*', rf"[{self.delimiter}\r\n]"
        return not pc.match_substring_regex(data, rf'\A(({cell}){end})*("([^"]|"")*)?\z').as_py()

    def irregular(self, block: Block) -> tuple[pa.Table, Block]:
        """The whole records, and the rest of the block if a quote is open at its end."""
        rows, held, least = [], Block(0, b""), max(self.needed.values(), default=0) + 1
        try:
            for line, _, cells in _records(block, self.delimiter, self._is_spaced(block.data)):
                if len(cells) < least or any(map(str.strip, cells[self.width :])):
                    raise InputError(
                        f"the header has {self.width} cells, and this row {len(cells)}; fill every "
                        f"column, and put quotes around a cell that holds {self.delimiter!r}",
                        place=at_line(self.source, line),
                    )
                rows.append(cells)
        except _OpenQuote as open_quote:
            held = _from_line(block, open_quote.args[0])
            _lines.require_short(held.data, self.source, held.line)
        columns = {str(at): [cells[at] for cells in rows] for at in self.needed.values()}
        return pa.table(columns, pa.schema(dict.fromkeys(columns, pa.string()))), held

    def place(self, block: Block, row: int | None) -> str:
        if row is None:
            return self.source
        records = _records(block, self.delimiter, self._is_spaced(block.data))
        return at_line(self.source, next(islice(records, row, None)).first_line)


def _without_blanks(table: pa.Table) -> pa.Table:
    blank = None
    for column in table.columns:
        empty = pc.invert(pc.utf8_length(pc.utf8_trim_whitespace(column)).cast(pa.bool_()))
        blank = empty if blank is None else pc.and_(blank, empty)
        if not pc.any(blank).as_py():
            return table
    return table.filter(pc.invert(blank))
