"""The sheet that an expert fills in, for `verify` and `audit`. It holds a job's whole state."""

from __future__ import annotations

import hashlib
import io
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa

from partialcp._atomic import Location, head_of, opened, refuse_replacing_answers, replacing, shown
from partialcp._cli._command import Option
from partialcp._cli._input import InputFiles
from partialcp._cli._sheet_labels import SheetLabels, number_in
from partialcp._errors import InputError, brief, warn
from partialcp._expert_files import is_result
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.spelling import Spelling, loose
from partialcp._inputs.vectors import as_text
from partialcp._native import Array
from partialcp._verify.loop import SKIPPED, UNASKED, Job
from partialcp.io._batch import TableBatch
from partialcp.io._files import File
from partialcp.io._formats import table_files
from partialcp.io._layout import Layout, Roles
from partialcp.io._lines import encoding_called
from partialcp.io._table import Table
from partialcp.io._write import write_text

DELIMITERS = {".csv": ",", ".tsv": "\t"}
NEXT_STEP = "The output is a sheet. Fill in its column 'label', and give it to --answers."
_MAY_HAVE_ANSWERS = (
    "this sheet may have answers; give it to --answers, with those in its column 'label', and "
    "name another output"
)
_OWN_COLUMNS = ("row", "candidates", "label", "ticket")


@dataclass
class SheetFlags:
    answers: Annotated[
        list[str] | None, Option(metavar="FILE", help="A sheet that was filled in. Repeatable.")
    ] = None
    answers_encoding: Annotated[
        str | None, Option(metavar="NAME", help="That of those sheets, if it is not that of DATA.")
    ] = None
    show: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column for the sheet, such as a URL. Repeatable."),
    ] = None
    rows: Annotated[
        int | None,
        Option(min=1, metavar="N", help="The most new rows on a sheet; fewer can save checks."),
    ] = None


class _Line(NamedTuple):
    batch: TableBatch
    row: int
    ticket: str
    label: str
    #: The cells that may name the item, by column.
    names: dict[str, str]

    def __str__(self) -> str:
        return f"{brief(self.label.strip())} in {self.batch.place(self.row)}"


class _SheetTable(Table):
    """Reads the ticket and the label, and those of the item's ids that are still there."""

    def __init__(self, id_names: Sequence[str], encoding: str | None) -> None:
        layout = Layout.of(extra=["ticket", "label"], encoding=encoding)
        super().__init__(replace(layout, numbers=None, wanted=frozenset({"extra"})))
        self._ids = Spelling(id_names)
        self.column_names: list[str] = []

    def _roles(self, header: list[str], index: Collection[str]) -> Roles:
        roles, self.column_names = super()._roles(header, index), header
        ids = [name for name in header if self._ids.find(name) is not None]
        return roles._replace(columns={**roles.columns, "item": ids})

    def lines(self, path: Location) -> Iterator[_Line]:
        for batch in self.batches(table_files(path)):
            tickets, labels = map(_texts, batch.columns("extra").values())
            ids = {loose(name): _texts(cells) for name, cells in batch.columns("item").items()}
            for row, (ticket, label) in enumerate(zip(tickets, labels, strict=True)):
                names = {name: cells[row] for name, cells in ids.items()}
                yield _Line(batch, row, ticket.strip().casefold(), label, names)


class Sheets:
    """Reads the sheets that were given back, and writes the next."""

    def __init__(self, flags: SheetFlags, files: InputFiles) -> None:
        self._flags, self._files = flags, files
        self.paths = flags.answers or []
        self._sheets = []
        for path in self.paths:
            table = _SheetTable(
                self._id_names, flags.answers_encoding or files.table.layout.encoding
            )
            with encoding_called("answers_encoding"):
                self._sheets.append([*table.lines(path)])

    @cached_property
    def _id_names(self) -> list[str]:
        """The columns by which a sheet names its items."""
        first = next(_item_batches(self._files, "ids"), None)
        return [*first.roles.columns.get("ids", ["row"])] if first else ["row"]

    def are_of(self, job: Job) -> bool:
        """Says whether the sheets, if there are any, were written for this job."""
        stamps = tuple(_stamps(job))
        tickets = [line.ticket for sheet in self._sheets for line in sheet]
        return not tickets or any(ticket.startswith(stamps) for ticket in tickets)

    def record(self, job: Job) -> None:
        """Takes up the answers. A label beats a skip, and two labels for one row are refused."""
        labels, sources = SheetLabels(job.classes), dict[int, _Line]()
        ticket = _ticket_pattern(_stamps(job))
        answered = []
        for sheet in self._sheets:
            kept_as_text = labels.kept_as_text(line.label for line in sheet)
            for line in (line for line in sheet if line.label):
                place = self._place_of(line, ticket, job)
                with line.batch.placed("label"):
                    column = labels.column(line.label, kept_as_text, line.row)
                answered.append((place, column, line))
        self._require_own_items(job, [(place, line) for place, _, line in answered])
        for place, column, line in answered:
            if job.answers[place] < 0:
                job.answers[place], sources[place] = column, line
            elif column not in (SKIPPED, job.answers[place]):
                raise InputError(
                    f"one row has two labels: {sources[place]}, and {line}; clear the wrong one"
                )
        if self.paths and not answered:
            warn("the sheet has no answers; write them in its column 'label'")
        job.require_sound()

    def _place_of(self, line: _Line, ticket: re.Pattern[str], job: Job) -> int:
        found = ticket.fullmatch(line.ticket)
        if found and int(found[1]) < len(job.answers):
            return int(found[1])
        flags = "--budget, --seed and --annotator"
        if "logprobs" in self._files.table.layout.named:
            flags = "--budget, --seed, --annotator and --whole-tokens"
        problem = (
            f"{brief(line.ticket)} is no ticket of this job; give the same data and flags as for "
            f"the sheet, down to {flags}, and leave its tickets as they are"
        )
        raise InputError(problem, line.row, "ticket", line.batch.place(line.row))

    def _require_own_items(self, job: Job, answered: list[tuple[int, _Line]]) -> None:
        """Refuses a row that names another ticket's item, as when only some columns were sorted."""
        if not any(line.names for _, line in answered):
            return
        ids = _item_columns(self._files, job.positions, "ids")
        columns = {loose(name): _texts(cells) for name, cells in ids.items()}
        for name, texts in (columns or {"row": [*map(str, job.positions)]}).items():
            keys = [*map(_id_key, texts)]
            sampled = set(keys)
            for place, line in answered:
                key = _id_key(line.names.get(name, texts[place]))
                if key != keys[place] and key in sampled:
                    raise InputError(
                        f"this row names the item {brief(line.names[name])}, but its ticket is "
                        f"that of {brief(texts[place])}, as when only some columns are sorted; "
                        "give each row its own ticket again, from a new copy of the sheet",
                        place=line.batch.place(line.row),
                    )

    def refuse_losing_answers(self, path: Location) -> None:
        """Refuses to replace any text table but a result, or a sheet that looks blank."""
        self._blank_lines(path)

    def require_untouched(
        self, path: str, job: Job, has_ids: bool, sets: LabelSets | None = None
    ) -> None:
        """Also refuses a sheet of this job in which any cell has changed."""
        ticket = _ticket_pattern(_stamps(job)[-1:])
        found = [ticket.fullmatch(line.ticket) for line in self._blank_lines(path)]
        places = np.array([int(each[1]) for each in found if each], np.int64)
        if not len(places) or places.max() >= len(job.answers):
            return
        blank = self._encoded(path, job, places, np.full(len(places), UNASKED), has_ids, sets)
        with opened(path) as file:
            header, rest = file.readline(), file.read()
        if blank.startswith(header) and blank != header + rest:
            raise InputError(_MAY_HAVE_ANSWERS, place=shown(path))

    def _blank_lines(self, path: Location) -> list[_Line]:
        """Returns the lines of a sheet that has no label and no added column, or refuses."""
        if File.at(path).suffix not in DELIMITERS:
            refuse_replacing_answers(path)
            return []
        head = head_of(path)
        if not head.strip() or is_result(head):
            return []
        table = _SheetTable([], None)
        ours = Spelling([*_OWN_COLUMNS, *self._id_names, *(self._flags.show or ())])
        with suppress(InputError):
            lines = [*table.lines(path)]
            has_own_columns = all(ours.find(name) is not None for name in table.column_names)
            if has_own_columns and not any(line.label for line in lines):
                return lines
        raise InputError(_MAY_HAVE_ANSWERS, place=shown(path))

    def write(self, path: str, job: Job, has_ids: bool, sets: LabelSets | None = None) -> None:
        """Lists the rows to check, and then the answers so far. `sets` are the candidates."""
        answered = np.flatnonzero(job.answers != UNASKED)
        places = np.concatenate([job.open_rows()[: self._flags.rows], answered])
        sheet = self._encoded(path, job, places, job.answers[places], has_ids, sets)
        self.require_untouched(path, job, has_ids, sets)
        with replacing(path, checked=True) as temporary:
            temporary.write_bytes(sheet)

    def _encoded(
        self,
        path: str,
        job: Job,
        places: Array,
        answers: Array,
        has_ids: bool,
        sets: LabelSets | None,
    ) -> bytes:
        positions, stamp = job.positions[places], _stamps(job)[-1]
        item = {}
        if has_ids or self._flags.show:
            item = _item_columns(self._files, positions, "ids", "extra")
        labels = SheetLabels(job.classes)
        columns: dict[str, Any] = {} if sets is None else {"candidates": sets[places]}
        columns["label"] = pa.array(map(labels.cell, answers.tolist()), pa.string())
        columns["ticket"] = pa.array([f"{stamp}-{place}" for place in places], pa.string())
        if clash := [name for name in item if name.casefold() in columns]:
            raise InputError(f"the sheet has its own column {clash[0]!r}; show another")
        sheet = io.BytesIO()
        sheet.write("\N{BYTE ORDER MARK}".encode())  # Without it, Excel garbles all but ASCII.
        delimiter = DELIMITERS[File.at(path).suffix]
        write_text([(item or {"row": positions}) | columns], sheet, delimiter)
        return sheet.getvalue()


def _ticket_pattern(stamps: Sequence[str]) -> re.Pattern[str]:
    return re.compile(rf"(?:{'|'.join(stamps)})-(\d{{1,18}})")


def _stamps(job: Job) -> Sequence[str]:
    """Returns how tickets may start. Spreadsheets change ids such as 007, but not these."""
    texts = (repr(sorted(identity.items())).encode() for identity in job.identities())
    return [f"job-{hashlib.sha256(text).hexdigest()[:10]}" for text in texts]


def _texts(cells: pa.Array) -> list[str]:
    texts = ("" if cell is None else as_text(cell) for cell in cells.to_pylist())
    return [text if text.strip() else "" for text in texts]


def _id_key(text: str) -> object:
    """Returns what is left of an id after a spreadsheet, which makes 7 of 007."""
    text = text.strip().removeprefix("'")
    number = number_in(text)
    return unicodedata.normalize("NFC", text) if number is None else number


def _item_batches(files: InputFiles, *roles: str) -> Iterator[TableBatch]:
    """Makes a pass that reads only the columns of these roles."""
    layout = files.table.layout
    named = {role: names for role, names in layout.named.items() if role in roles}
    layout = replace(
        layout, numbers=None, expected=None, named=named, wanted=frozenset(roles), required=()
    )
    return Table(layout).batches(files.files)


def _item_columns(files: InputFiles, positions: Array, *roles: str) -> dict[str, pa.Array]:
    """Returns these rows' cells in the columns of some roles."""
    rising, first_row, parts = np.sort(positions), 0, []
    for batch in _item_batches(files, *roles):
        start, end = np.searchsorted(rising, [first_row, first_row + batch.n_rows])
        columns = {name: cells for role in roles for name, cells in batch.columns(role).items()}
        if not columns:
            return {}
        rows = rising[start:end] - first_row
        parts.append(pa.table({name: cells.take(rows) for name, cells in columns.items()}))
        first_row += batch.n_rows
    whole = pa.concat_tables(parts, promote_options="permissive")
    whole = whole.take(np.searchsorted(rising, positions))
    return {name: whole[name].combine_chunks() for name in whole.column_names}
