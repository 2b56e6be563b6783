"""The sheet that an expert fills in, as a file: reading its lines, and telling a blank one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from partialcp._atomic import Location, head_of, refuse_replacing_answers, shown
from partialcp._errors import InputError, Message, Wording, brief
from partialcp._expert_files import is_result
from partialcp._inputs.spelling import Spelling, loose
from partialcp._inputs.vectors import as_text
from partialcp._native import Array
from partialcp.io._batch import TableBatch
from partialcp.io._files import File
from partialcp.io._formats import table_files
from partialcp.io._layout import Layout, Roles
from partialcp.io._reader import TableReader
from partialcp.io._table import Table

DELIMITERS = {".csv": ",", ".tsv": "\t"}
MAY_HAVE_ANSWERS = Message(
    "this sheet may have answers; give it to ",
    Wording("read_sheets", "--answers"),
    ", with those in its column 'label', and name another output",
)
_OWN_COLUMNS = ("row", "candidates", "label", "ticket")


class SheetLine(NamedTuple):
    batch: TableBatch
    row: int
    ticket: str
    label: str
    #: The cells that may name the item, by column.
    names: dict[str, str]

    def __str__(self) -> str:
        return f"{brief(self.label.strip())} in {self.batch.place(self.row)}"


class SheetReader(TableReader):
    """Reads the ticket and the label, and those of the item's ids that are still there."""

    def __init__(self, id_names: Sequence[str], encoding: str | None) -> None:
        super().__init__(Layout.of(show=["ticket", "label"], encoding=encoding).only("show"))
        self._ids = Spelling(id_names)
        self.column_names: list[str] = []

    def roles(self, names: list[str], not_classes: Collection[str]) -> Roles:
        roles = super().roles(names, not_classes)
        self.column_names = names
        ids = [name for name in names if self._ids.find(name) is not None]
        return roles._replace(columns={**roles.columns, "item": ids})

    def lines(self, path: Location) -> Iterator[SheetLine]:
        for batch in self.batches(table_files(path)):
            tickets, labels = map(cell_texts, batch.columns("show").values())
            ids = {loose(name): cell_texts(cells) for name, cells in batch.columns("item").items()}
            for row, (ticket, label) in enumerate(zip(tickets, labels, strict=True)):
                names = {name: cells[row] for name, cells in ids.items()}
                yield SheetLine(batch, row, ticket.strip().casefold(), label, names)


class TableItems:
    """How a sheet names the rows of a table."""

    def __init__(self, table: Table, layout: Layout) -> None:
        self.table = table
        self._layout = layout
        self.encoding = layout.encoding
        self.shown_names: Sequence[str] = layout.named.get("show", ())
        self.has_tokens = "logprobs" in layout.named

    @cached_property
    def id_names(self) -> Sequence[str]:
        first = next(TableReader(self._layout.only("ids")).batches(self.table._files), None)
        return list(first.roles.columns.get("ids", ())) if first else []

    def columns(self, positions: Array, *roles: str) -> dict[str, pa.Array]:
        """Returns these rows' cells in the columns of some roles."""
        if not (self.id_names or ("show" in roles and self.shown_names)):
            return {}
        return self.table._columns_at(positions, self._layout.only(*roles))

    def namings(self, positions: Array) -> list[Any]:
        """Returns each way in which these rows are named."""
        return list(self.columns(positions, "ids").values())


def blank_lines(path: Location, item_names: Iterable[str]) -> list[SheetLine]:
    """Returns the lines of a sheet that has no label and no added column.

    It refuses any other text table but a result, and any other file that may hold answers.
    """
    if File.at(path).suffix not in DELIMITERS:
        refuse_replacing_answers(path)
        return []
    head = head_of(path)
    if not head.strip() or is_result(head):
        return []
    reader = SheetReader([], None)
    ours = Spelling([*_OWN_COLUMNS, *item_names])
    with suppress(InputError):
        lines = list(reader.lines(path))
        has_own_columns = all(ours.find(name) is not None for name in reader.column_names)
        if has_own_columns and not any(line.label for line in lines):
            return lines
    raise InputError(MAY_HAVE_ANSWERS, place=shown(path))


def cell_texts(cells: pa.Array) -> list[str]:
    texts = ("" if cell is None else as_text(cell) for cell in cells.to_pylist())
    return [text if text.strip() else "" for text in texts]
