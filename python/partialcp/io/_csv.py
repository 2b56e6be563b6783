"""CSV and TSV. Arrow parses regular blocks; Python's reader takes the rest, and finds lines."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from partialcp._errors import InputError
from partialcp.io import _lines
from partialcp.io._layout import Layout
from partialcp.io._piece import Choose, Piece
from partialcp.io._spelling import loose

_DELIMITERS = "\t;,|"
_SNIFFED_ROWS = 40
_DECIMAL = re.compile(r"-?\d*[.,]\d+(e[-+]?\d+)?", re.IGNORECASE)


class _Record(NamedTuple):
    #: Counted from 0 in its block.
    first_line: int
    end_line: int
    cells: list[str]


class _OpenQuote(Exception):
    """The text ends inside the record that starts at `args[0]`."""


def _records(text: str, delimiter: str) -> Iterator[_Record]:
    """The records that are not blank."""
    csv.field_size_limit(max(csv.field_size_limit(), 4 * _lines.MAX_LINE))
    n_lines, start = text.count("\n"), 0
    # One more line follows the text; a record that swallows it has an open quote.
    lines = itertools.chain(io.StringIO(text.replace("\0", "\ufffd")), ["\n"])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        if start < n_lines < reader.line_num:
            raise _OpenQuote(start)
        if any(map(str.strip, cells)):
            yield _Record(start, reader.line_num, cells)
        start = reader.line_num


def _split_lines(text: str, n_lines: int) -> tuple[str, str]:
    tail = text.split("\n", n_lines)[-1]
    return text[: len(text) - len(tail)], tail


def _find_header(text: str, telltales: set[str]) -> tuple[str, _Record] | None:
    """The delimiter and the header, which titles and notes may precede."""

    def filled(record: _Record) -> int:
        return sum(bool(cell.strip()) for cell in record.cells)

    def told(record: _Record) -> bool:
        return any(loose(cell) in telltales for cell in record.cells)

    options = []
    for delimiter in _DELIMITERS:
        sample: list[_Record] = []
        with suppress(_OpenQuote):
            sample.extend(itertools.islice(_records(text, delimiter), _SNIFFED_ROWS))
        if not sample:
            continue
        usual = sorted(map(filled, sample))[len(sample) * 3 // 4]
        wide = [record for record in sample if filled(record) >= max(usual - 1, min(usual, 2))]
        header = next(filter(told, wide), wide[0])
        below, width = sample[sample.index(header) :], len(header.cells)
        regular = sum(len(record.cells) == width for record in below) >= 0.8 * len(below)
        merit = (told(header), width > 1, regular, -header.first_line, width)
        options.append((merit, delimiter, header))
    return max(options, key=lambda option: option[0])[1:] if options else None


def read(path: Path, layout: Layout, choose: Choose) -> Iterator[Piece]:
    blocks, telltales = _lines.blocks(path, layout.encoding), layout.telltales()
    line, text = next(blocks, (1, ""))
    if (found := _find_header(text, telltales)) is None:
        raise InputError("the file is empty; it needs a header row and data", place=str(path))
    delimiter, header = found
    names = header.cells
    if any(_DECIMAL.fullmatch(name) for name in names) and not telltales & {*map(loose, names)}:
        problem = "this row holds numbers, not column names; add a header row"
        raise InputError(problem, place=_lines.at_line(path, line + header.first_line))
    needed = {name: names.index(name) for name in choose(names)}
    rest = (line + header.end_line, _split_lines(text, header.end_line)[1])
    for line, text in _whole_records(itertools.chain([rest], blocks), delimiter, path):
        table = _parse_regular(text, delimiter, len(names))
        if table is None:
            table = _parse_irregular(text, delimiter, names, path, line)
        columns = {name: table.column(at).combine_chunks() for name, at in needed.items()}
        if table.num_rows:
            place = partial(_place, path, line, text, delimiter)
            yield Piece(columns, place, from_text=True, decimal_comma=delimiter == ";")


def _whole_records(
    blocks: Iterator[tuple[int, str]], delimiter: str, path: Path
) -> Iterator[tuple[int, str]]:
    """Moves a record whose quoted cell runs past its block's end to the next block."""
    held_line, held = 0, ""
    for line, text in blocks:
        line, text, held = held_line if held else line, held + text, ""
        try:
            if not _plainly_closed(text, delimiter):
                all(_records(text, delimiter))
        except _OpenQuote as open_quote:
            held_line = line + open_quote.args[0]
            text, held = _split_lines(text, open_quote.args[0])
            if len(held) > _lines.MAX_LINE:
                raise _lines.too_long(path, held_line) from None
        yield line, text
    if held:
        raise _unclosed(path, held_line)


def _plainly_closed(text: str, delimiter: str) -> bool:
    """Whether quotes only wrap whole cells. Counting them would be fooled by a stray one."""
    cells = rf'\A(("([^"]|"")*"|[^"{delimiter}\n]*)[{delimiter}\n])*\z'
    return '"' not in text or bool(pc.match_substring_regex(text, cells).as_py())


def _unclosed(path: Path, line: int) -> InputError:
    problem = "a quote opens in this row and never closes; close it, or double it"
    return InputError(problem, place=_lines.at_line(path, line))


def _parse_regular(text: str, delimiter: str, width: int) -> pa.Table | None:
    if f'{delimiter} "' in text:
        return None
    names, data = [str(at) for at in range(width)], text.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    blank = None
    for column in table.columns:
        empty = pc.equal(pc.utf8_trim_whitespace(column), "")
        blank = empty if blank is None else pc.and_(blank, empty)
        if not pc.any(blank).as_py():
            return table
    return table.filter(pc.invert(blank))


def _parse_irregular(
    text: str, delimiter: str, names: list[str], path: Path, line: int
) -> pa.Table:
    width = max(at for at, name in enumerate(names) if name.strip()) + 1
    rows = []
    try:
        for first_line, _, cells in _records(text, delimiter):
            if len(cells) < width or any(map(str.strip, cells[len(names) :])):
                raise InputError(
                    f"the header has {width} cells, and this row {len(cells)}; fill every "
                    f"column, and put quotes around a cell that holds {delimiter!r}",
                    place=_lines.at_line(path, line + first_line),
                )
            rows.append(cells)
    except _OpenQuote as open_quote:
        raise _unclosed(path, line + open_quote.args[0]) from None
    return pa.table({str(at): pa.array([r[at] for r in rows], pa.string()) for at in range(width)})


def _place(path: Path, line: int, text: str, delimiter: str, row: int | None) -> str:
    record = None if row is None else next(itertools.islice(_records(text, delimiter), row, None))
    return _lines.at_line(path, line + record.first_line) if record else str(path)
