"""An expert's sheets, for `Verification` and `Audit`. A sheet holds a job's whole state."""

from __future__ import annotations

import hashlib
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from partialcp._atomic import Location, opened, replacing, shown
from partialcp._errors import InputError, Message, Wording, brief, preview, warn
from partialcp._inputs.classes import Classes
from partialcp._inputs.spelling import Spelling, loose
from partialcp._native import Array
from partialcp._verify.answers import SKIPPED, UNASKED, Job
from partialcp.io._files import File
from partialcp.io._lines import encoding_called
from partialcp.io._outputs import refuse_replacing_inputs
from partialcp.io._sheet import (
    DELIMITERS,
    MAY_HAVE_ANSWERS,
    SheetLine,
    SheetReader,
    blank_lines,
    cell_texts,
)
from partialcp.io._write import write_text

if TYPE_CHECKING:
    from partialcp._verify.items import Items

#: The lines of each sheet that was given back.
Sheets = list[list[SheetLine]]
_SKIP = "?"
# A comma before three digits may part thousands, so that is no number here.
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*|,(?!\d{3}$)\d+)?|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)


def read_sheets(paths: Iterable[Location], encoding: str | None, items: Items) -> Sheets:
    reader = SheetReader(items.id_names or ["row"], encoding or items.encoding)
    with encoding_called("answers_encoding"):
        return [list(reader.lines(path)) for path in paths]


def are_of(sheets: Sheets, job: Job) -> bool:
    """Says whether the sheets, if there are any, were written for this job."""
    stamps = tuple(_stamps(job))
    tickets = [line.ticket for sheet in sheets for line in sheet]
    return not tickets or any(ticket.startswith(stamps) for ticket in tickets)


def record_sheets(sheets: Sheets, job: Job, items: Items) -> None:
    """Takes up the answers. A label beats a skip, and two labels for one row are refused."""
    labels = SheetLabels(job.classes)
    ticket = _ticket_pattern(_stamps(job))
    answered = []
    for sheet in sheets:
        kept_as_text = labels.kept_as_text(line.label for line in sheet)
        for line in sheet:
            if not line.label:
                continue
            found = ticket.fullmatch(line.ticket)
            if not found or int(found[1]) >= len(job.answers):
                raise _foreign_ticket_error(line, items)
            with line.batch.placed("label"):
                column = labels.column(line.label, kept_as_text, line.row)
            answered.append((int(found[1]), column, line))
    _require_own_items(job, items, [(place, line) for place, _, line in answered])

    answers = job.answers.copy()
    sources: dict[int, SheetLine] = {}
    for place, column, line in answered:
        if answers[place] < 0:
            answers[place] = column
            sources[place] = line
        elif column not in (SKIPPED, answers[place]):
            first = sources.get(place, "the one that was recorded")
            raise InputError(f"one row has two labels: {first}, and {line}; clear the wrong one")
    if sheets and not answered:
        warn("the sheet has no answers; write them in its column 'label'")
    job.answers[:] = answers


def _foreign_ticket_error(line: SheetLine, items: Items) -> InputError:
    keywords = Wording("keywords", "flags")
    subtle = Wording("budget, seed and annotator", "--budget, --seed and --annotator")
    if items.has_tokens:
        subtle = Wording(
            "budget, seed, annotator and whole_tokens",
            "--budget, --seed, --annotator and --whole-tokens",
        )
    problem = Message(
        f"{brief(line.ticket)} is no ticket of this job; give the same data and ",
        keywords,
        " as for the sheet, down to ",
        subtle,
        ", and leave its tickets as they are",
    )
    return InputError(problem, line.row, "ticket", line.batch.place(line.row))


def _require_own_items(job: Job, items: Items, answered: list[tuple[int, SheetLine]]) -> None:
    """Refuses a row that names another ticket's item, as when only some columns were sorted."""
    if not any(line.names for _, line in answered):
        return
    ids = items.columns(job.positions, "ids") or {"row": pa.array(job.positions)}
    for column, cells in ids.items():
        name = loose(column)
        texts = cell_texts(cells)
        keys = [_id_key(text) for text in texts]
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


def require_untouched(path: Location, job: Job, items: Items) -> None:
    """Refuses to replace an input, any answers, or a sheet of this job in which a cell changed."""
    if items.table is not None:
        refuse_replacing_inputs(path, [items.table])
    ticket = _ticket_pattern(_stamps(job)[-1:])
    lines = blank_lines(path, [*items.id_names, *items.shown_names])
    matches = [ticket.fullmatch(line.ticket) for line in lines]
    places = np.array([int(match[1]) for match in matches if match], np.int64)
    if not len(places) or places.max() >= len(job.answers):
        return
    blank = _encoded(path, job, items, places, np.full(len(places), UNASKED))
    with opened(path) as file:
        header = file.readline()
        rest = file.read()
    if blank.startswith(header) and blank != header + rest:
        raise InputError(MAY_HAVE_ANSWERS, place=shown(path))


def write_sheet(path: Location, job: Job, items: Items, most_rows: int | None) -> None:
    """Lists the rows to check, and then the answers so far."""
    if File.at(path).suffix not in DELIMITERS:
        raise InputError("end a sheet's name in .csv or .tsv", place=shown(path))
    answered = np.flatnonzero(job.answers != UNASKED)
    places = np.concatenate([job.open_rows()[:most_rows], answered])
    sheet = _encoded(path, job, items, places, job.answers[places])
    require_untouched(path, job, items)
    with replacing(path, checked=True) as temporary:
        temporary.write_bytes(sheet)


def _encoded(path: Location, job: Job, items: Items, places: Array, answers: Array) -> bytes:
    positions = job.positions[places]
    item = items.columns(positions, "ids", "show")
    candidates = job.candidates()
    labels = SheetLabels(job.classes)
    stamp = _stamps(job)[-1]
    columns: dict[str, Any] = {} if candidates is None else {"candidates": candidates[places]}
    columns["label"] = pa.array(map(labels.cell, answers.tolist()), pa.string())
    columns["ticket"] = pa.array([f"{stamp}-{place}" for place in places], pa.string())
    for name in item:
        if name.casefold() in columns:
            raise InputError(f"the sheet has its own column {name!r}; show another")
    sheet = io.BytesIO()
    sheet.write("\N{BYTE ORDER MARK}".encode())  # Without it, Excel garbles all but ASCII.
    write_text([(item or {"row": positions}) | columns], sheet, DELIMITERS[File.at(path).suffix])
    return sheet.getvalue()


def _ticket_pattern(stamps: Sequence[str]) -> re.Pattern[str]:
    return re.compile(rf"(?:{'|'.join(stamps)})-(\d{{1,18}})")


def _stamps(job: Job) -> Sequence[str]:
    """Returns how tickets may start. Spreadsheets change ids such as 007, but not these."""
    texts = (repr(sorted(identity.items())).encode() for identity in job.identities())
    return [f"job-{hashlib.sha256(text).hexdigest()[:10]}" for text in texts]


def _id_key(text: str) -> object:
    """Returns what is left of an id after a spreadsheet, which makes 7 of 007."""
    text = text.strip().removeprefix("'")
    number = number_in(text)
    return unicodedata.normalize("NFC", text) if number is None else number


def number_in(text: str) -> Decimal | None:
    """Returns the number that a spreadsheet would make of a cell, or None."""
    text = text.strip()
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


class SheetLabels:
    """Turns cells into the columns of `classes`, and back.

    A spreadsheet may have taken a label for a number.
    """

    def __init__(self, classes: Classes) -> None:
        self._spelling = Spelling(classes.labels)
        self._by_number: dict[Decimal | None, list[str]] = defaultdict(list)
        for text in self._spelling.texts:
            number = number_in(text)
            if number is not None:
                self._by_number[number].append(text)

    def cell(self, column: int) -> str:
        """Spells an answer. Brackets keep a spreadsheet from making one class of two."""
        if column < 0:
            return {SKIPPED: _SKIP, UNASKED: ""}[column]
        text = self._spelling.texts[column]
        return f"[{text}]" if len(self._same_number(text)) > 1 else text

    def kept_as_text(self, cells: Iterable[str]) -> set[Decimal | None]:
        """Returns the numbers that a sheet spells as no spreadsheet would, such as 1.10."""
        classes = set(self._spelling.texts).intersection(cell.strip() for cell in cells)
        numbers = {text: number for text in classes if (number := number_in(text)) is not None}
        return {number for text, number in numbers.items() if text != f"{number.normalize():f}"}

    def column(self, cell: str, kept_as_text: set[Decimal | None], row: int) -> int:
        """Returns the column that a cell names, or `SKIPPED`."""
        text = cell.strip()
        rivals = self._same_number(cell)
        if len(rivals) > 1 and not (text in rivals and number_in(text) in kept_as_text):
            raise InputError(
                f"{brief(text)} could be any of the classes {preview(rivals)}, which a spreadsheet "
                f"takes for one number; write the right one in brackets, as [{rivals[-1]}]",
                row,
            )
        # A label that a spreadsheet would run was written with a quote before it.
        spellings = cell, cell.removeprefix("'"), text.removeprefix("[").removesuffix("]"), *rivals
        for spelling in spellings:
            found = self._spelling.find(spelling)
            if found is not None:
                return found
        if text == _SKIP:
            return SKIPPED
        raise InputError(
            f"{brief(cell)} is not one of the classes ({preview(self._spelling.texts)}); write one "
            f"of them, or {_SKIP} to skip the row",
            row,
        )

    def _same_number(self, text: str) -> list[str]:
        return self._by_number.get(number_in(text), [])
