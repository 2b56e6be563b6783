"""An expert's answers as lines of text: from a sheet, any table of ids and labels, or an export."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from partialcp._errors import InputError, brief, preview
from partialcp._expert_files import are_of_a_result
from partialcp._inputs.classes import Classes
from partialcp._inputs.spelling import Spelling
from partialcp._inputs.vectors import as_text
from partialcp.io._batch import TableBatch
from partialcp.io._excel import ExcelReader, Workbook
from partialcp.io._exports.crowd_tables import drop_rejected, tool_columns
from partialcp.io._exports.read import Exports
from partialcp.io._files import File
from partialcp.io._formats import reader_of
from partialcp.io._layout import Layout, Roles, find_path
from partialcp.io._lines import encoding_called
from partialcp.io._paths import is_list, without_lists
from partialcp.io._reader import TableReader
from partialcp.io._sources import AnswerSource


class SheetLine(NamedTuple):
    #: Words where the line is.
    place: Callable[[], str]
    ticket: str
    label: str
    #: The cells that name the item, by the job's names for their columns. Some may be gone.
    ids: dict[str, str]

    def __str__(self) -> str:
        return f"{brief(self.label.strip())} in {self.place()}"


class SheetReader(TableReader):
    """Reads the label, the ticket and the item's ids. One of the last two is enough."""

    def __init__(self, id_names: Sequence[str], label: str | None, encoding: str | None) -> None:
        super().__init__(Layout.of(ids=[*id_names, "ticket"], label=label, encoding=encoding))
        self._id_names = id_names
        self._label = label or "label"

    def roles(self, names: list[str], not_classes: Collection[str]) -> Roles:
        paths = {}

        def find(name: str) -> list[str]:
            path = find_path(name, names) or ()
            if path and names.count(path[0]) > 1:
                raise InputError(f"the header repeats {name!r}; give each column its own name")
            if len(path) > 1:
                paths[name] = path
            return [name] if len(path) > 1 else list(path)

        ticket = find("ticket")
        if not ticket and are_of_a_result(names):
            raise InputError(
                "by its columns 'confidence' or 'changed', this is a result of audit, aggregate or "
                "a gate, and our own guesses cannot check themselves; give a table of just the ids "
                "and the expert's labels"
            )
        ids = {f"id {name}": find(name) for name in self._id_names}
        if ticket and "annotation_id" in names:  # Label Studio's JSON-MIN has the task's id there.
            ids.pop("id id", None)
        if not find(self._label):
            problem = f"there is no column {self._label!r} among {preview(names, 40)}"
            raise InputError(f"{problem}; give the column of answers that name")
        if not (ticket or all(ids.values())):
            problem = f"there is no column {preview(self._id_names)} among {preview(names, 40)}"
            raise InputError(f"{problem}; give the items' ids that name")
        columns = {"label": find(self._label), "ticket": ticket, **ids}
        if not ticket:
            columns["ids"] = [name for found in ids.values() for name in found]
        return Roles(columns=columns | tool_columns(names), paths=paths)

    def lines(self, file: File, classes: Classes) -> Iterator[SheetLine]:
        with encoding_called("answers_encoding"):
            for batch in self._batches_of(file, classes):
                [labels] = map(cell_texts, batch.columns("label").values())
                tickets = next(map(cell_texts, batch.columns("ticket").values()), None)
                ids = {
                    name: cell_texts(cells)
                    for name in self._id_names
                    for cells in batch.columns(f"id {name}").values()
                }
                for row, label in enumerate(labels):
                    ticket = tickets[row].strip().casefold() if tickets else ""
                    own_ids = {name: cells[row] for name, cells in ids.items()}
                    yield SheetLine(partial(batch.place, row), ticket, label, own_ids)

    def _batches_of(self, file: File, classes: Classes) -> Iterator[TableBatch]:
        tabs = self._tabs_with_answers(file) if file.suffix == ".xlsx" else []
        for opening in tabs:
            yield from self.read(opening, file.name)
        if tabs:
            return
        exports = Exports(self, prefers_data=True)
        if exports.collect(AnswerSource(partial(reader_of(file), file, self.layout), file.name)):
            yield from exports.batches(self.labels_of(classes), Counter())
        else:
            yield from drop_rejected(partial(self.batches, [file]), Counter())

    def _tabs_with_answers(self, file: File) -> list[Callable[[], ExcelReader]]:
        """Leaves out such tabs as one of notes, or one that lists the classes."""
        tabs: list[Callable[[], ExcelReader]] = []
        book = Workbook(file)
        for title in book.visible_tabs():
            opening = partial(ExcelReader, file, replace(self.layout, sheet=title), book)
            with suppress(InputError):  # A tab may be empty.
                names = Spelling(opening().header.names)
                needed = ["ticket"], [self._label, *self._id_names]
                if any(None not in map(names.find, each) for each in needed):
                    tabs.append(opening)
        return tabs


def cell_texts(cells: pa.Array) -> list[str]:
    if is_list(cells):
        cells = without_lists(cells)
    texts = ("" if cell is None else as_text(cell) for cell in cells.to_pylist())
    return [text if text.strip() else "" for text in texts]
