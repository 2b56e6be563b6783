"""Which of a job's rows each answer is for: by its ticket, or else by its ids."""

from __future__ import annotations

import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from partialcp._errors import NOTES, InputError, Message, Wording, brief, preview
from partialcp._inputs.ids import as_one_id
from partialcp._jobs.items import ID
from partialcp._jobs.job import ANOTHER_MODEL, Job
from partialcp._jobs.sheet_labels import number_in
from partialcp._jobs.sheets import TICKET, stamps
from partialcp._native import Array
from partialcp.io._sheet import SheetLine, cell_texts

# A spreadsheet keeps 15 digits of a number.
_ROUNDING = Decimal("1e-14")


def rows_of_lines(all_lines: list[SheetLine], name: str, job: Job) -> tuple[Array, bool]:
    """Returns each answered line's row, or -1; and whether any was answered under another model.

    The job's own ticket says which row is meant. Without one, the ids do.
    """
    _require_own_items(all_lines, job)
    lines = [line for line in all_lines if line.label]
    positions = _by_ticket(lines, job)
    others = np.flatnonzero(positions < 0)
    if not len(others):
        return positions, False

    id_names = job.items.names_of(ID)
    of_another_model = False
    n_foreign = 0
    for line in (lines[at] for at in others):
        ticket = TICKET.fullmatch(line.ticket)
        is_named = len(line.ids) == max(len(id_names), 1) and all(line.ids.values())
        # Another job's row numbers may be those of another order.
        if not is_named or (ticket and not id_names):
            raise _unnamed_error(line)
        n_foreign += bool(ticket)
        of_another_model |= ticket is not None and ticket[3] != job.model_tag
    if of_another_model:
        job.require_may_take_other_models(lines[others[0]].place())

    ids = ["\t".join(lines[at].ids.values()) for at in others]
    # An id that a spreadsheet would run was written with a quote before it.
    unquoted = ["\t".join(id.removeprefix("'") for id in lines[at].ids.values()) for at in others]
    as_given, without_quote = np.split(job.items.find(pa.array(ids + unquoted)), 2)
    positions[others] = np.where(as_given >= 0, as_given, without_quote)
    unknown = [ids[at] for at in np.flatnonzero(positions[others] < 0)]
    _note_unknown(unknown, len(lines), name, job)
    if n_foreign:
        NOTES.info(
            f"{n_foreign:,} answers in {name} were asked for with other data or settings. "
            "They count, but this job has a sample of its own"
        )
    return positions, of_another_model


def rows_of_job(earlier: Job, name: str, job: Job) -> tuple[Array, bool]:
    """As `rows_of_lines`, for another job's answers."""
    rows = earlier.answered()
    if not len(rows):
        return rows, False
    of_another_model = ANOTHER_MODEL in earlier.marks or earlier.model_tag != job.model_tag
    if of_another_model:
        job.require_may_take_other_models(name)
    if earlier.rows_hash() == job.rows_hash():
        return rows, of_another_model

    ids = earlier.items.columns(rows, ID)
    ours = job.items.names_of(ID)
    theirs = earlier.items.names_of(ID)
    if len(ours) > 1 and set(ours) == set(theirs):
        ids = {column: ids[column] for column in ours}
    elif len(ours) != 1 or len(theirs) != 1:
        problem = "that job's rows and these have no ids in common; give both the same id columns"
        raise InputError(problem, place=name)
    joined = as_one_id(ids)
    positions = job.items.find(joined)
    _note_unknown(joined.filter(positions < 0).to_pylist(), len(rows), name, job)
    return positions, of_another_model


def _note_unknown(ids: list[Any], n_answers: int, name: str, job: Job) -> None:
    if len(ids) == n_answers:
        problem = f"none of its ids, such as {preview(ids, 3)}, is in {job.scope}; check them"
        raise InputError(problem, place=name)
    if ids:
        NOTES.info(
            f"{len(ids):,} answers in {name} are left out, since their ids are not in {job.scope}: "
            f"{preview(ids, 3)}"
        )


def _by_ticket(lines: list[SheetLine], job: Job) -> Array:
    """Returns the position of each line that has one of the job's tickets, and else -1."""
    own = stamps(job)
    tickets = (TICKET.fullmatch(line.ticket) for line in lines)
    places = np.array([int(each[2]) if each and each[1] in own else -1 for each in tickets], int)
    return np.where((places >= 0) & (places < job.n_places), job.positions_of(places), -1)


def _unnamed_error(line: SheetLine) -> InputError:
    if not line.ticket:
        return InputError("this answer has no id and no ticket; give it one", place=line.place())
    problem = Message(
        f"{brief(line.ticket)} is no ticket of this job, and no id names its row; give the same "
        "data and ",
        Wording("keywords", "flags"),
        " as for the sheet, and leave its tickets as they are",
    )
    return InputError(problem, None, "ticket", line.place())


def _require_own_items(lines: list[SheetLine], job: Job) -> None:
    """Refuses a row that names another ticket's item, as when only some columns were sorted."""
    positions = _by_ticket(lines, job)
    lines = [line for line, position in zip(lines, positions, strict=True) if position >= 0]
    if not any(line.ids and line.label for line in lines):
        return
    own = positions[positions >= 0]
    asked = np.concatenate([own, np.setdiff1d(job.positions, own)])
    for name, cells in job.items.columns(asked, ID).items():
        texts = cell_texts(cells)
        keys = [_id_key(text) for text in texts]
        known = set(keys)
        for line, text, own_key in zip(lines, texts, keys, strict=False):
            key = _id_key(line.ids.get(name, text))
            if line.label and key in known and not _may_be(key, own_key):
                raise InputError(
                    f"this row names the item {brief(line.ids[name])}, but its ticket is that of "
                    f"{brief(text)}, as when only some columns are sorted; if its id and label "
                    "belong together, delete the column 'ticket'",
                    place=line.place(),
                )


def _may_be(key: object, own_key: object) -> bool:
    if isinstance(key, Decimal) and isinstance(own_key, Decimal):
        return abs(key - own_key) <= abs(own_key) * _ROUNDING
    return key == own_key


def _id_key(text: str) -> object:
    """Returns what is left of an id after a spreadsheet, which makes 7 of 007."""
    text = text.strip().removeprefix("'")
    number = number_in(text)
    return unicodedata.normalize("NFC", text) if number is None else number
