"""Asking the expert: the sheet in a job's folder, and the tickets by which its rows are known."""

from __future__ import annotations

import hashlib
import io
import re
from pathlib import Path
from typing import Any

import pyarrow as pa

from partialcp._atomic import replacing
from partialcp._errors import NOTES, InputError
from partialcp._expert_files import CONFIGURATION, SHEET, TASKS
from partialcp._jobs import label_studio
from partialcp._jobs.folder import UNANSWERED, WRITTEN, Folder, digest
from partialcp._jobs.items import ID, SHOWN
from partialcp._jobs.job import Job
from partialcp._native import Array
from partialcp.io._write_text import write_text

#: A job's stamp, the row's place, and the model's tag, which an earlier release did not write.
TICKET = re.compile(r"(job-[0-9a-f]{10})-(\d{1,18})(?:-([0-9a-f]{6}))?")

_MOST_ROWS = 100_000
_ROWS_NOTE = "rows a sheet"


def stamps(job: Job) -> list[str]:
    """Returns how the job's tickets may start. Spreadsheets change an id 007, but not these."""
    texts = (repr(sorted(identity.items())).encode() for identity in job.identities())
    return [f"job-{hashlib.sha256(text).hexdigest()[:10]}" for text in texts]


def write_sheet(folder: Folder, job: Job, most_rows: int | None) -> None:
    """Replaces the sheet and the tasks with the rows that are open, or removes them if none is."""
    _note_other_sheets(folder)
    path = folder.path / SHEET
    if not (job.n_open() or path.exists() or (folder.path / TASKS).exists()):
        return
    with folder.writing(job):
        if most_rows:
            folder.note(_ROWS_NOTE, most_rows)
        positions = job.open_rows(folder.noted(_ROWS_NOTE) or _MOST_ROWS)
        if not len(positions):
            _replace_sheet(folder, None)
            for name in (TASKS, CONFIGURATION):
                (folder.path / name).unlink(missing_ok=True)
            return

        shown = job.items.columns(positions, ID, SHOWN)
        candidates = job.candidates(positions)
        if candidates is not None:
            shown["candidates"] = candidates
        tickets = _tickets(job, positions)
        for name, data in label_studio.files(shown, tickets, job.classes).items():
            _write(folder.path / name, data)
        sheet = _encoded(shown | {"label": pa.repeat("", len(tickets)), "ticket": tickets})
        if folder.state_of(path) == UNANSWERED and folder.noted(digest(sheet)) == WRITTEN:
            # The expert may have answered in another column, and should find that work as it was.
            NOTES.info(f"{SHEET} was changed but has no labels; for a fresh one, delete it")
        elif not path.exists() or path.read_bytes() != sheet:
            _replace_sheet(folder, sheet)
            folder.note(digest(sheet), WRITTEN)


def _replace_sheet(folder: Folder, sheet: bytes | None) -> None:
    """Replaces or removes the sheet, unless the expert has saved it since it was read."""
    path = folder.path / SHEET
    following = path.with_name(".next-sheet")
    if sheet is not None:
        _write(following, sheet)
    before = _last_change(path)
    if folder.state_of(path) is None or _last_change(path) != before:
        following.unlink(missing_ok=True)
        problem = "this sheet was saved again just now; run this once more, to read it"
        raise InputError(problem, place=f"{folder.name}/{SHEET}")
    if sheet is None:
        path.unlink(missing_ok=True)
    else:
        following.replace(path)


def _last_change(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None


def _write(path: Path, data: bytes) -> None:
    with replacing(path, checked=True) as temporary:
        temporary.write_bytes(data)


def _note_other_sheets(folder: Folder) -> None:
    """Says which files look like the sheet, but are not read unasked."""
    for file in sorted(folder.path.glob("[!.~]*")):
        is_alike = Path(SHEET).stem in file.name.casefold() and file.is_file()
        if is_alike and folder.state_of(file) is None:
            NOTES.info(f"{file.name} is not read; if it has answers, save it as {SHEET}")


def _tickets(job: Job, positions: Array) -> pa.Array:
    stamp = stamps(job)[-1]
    places = job.places_of(positions).tolist()
    return pa.array([f"{stamp}-{place}-{job.model_tag}" for place in places], pa.string())


def _encoded(columns: dict[str, Any]) -> bytes:
    sheet = io.BytesIO()
    sheet.write("\N{BYTE ORDER MARK}".encode())  # Without it, Excel garbles all but ASCII.
    write_text([columns], sheet)
    return sheet.getvalue()
