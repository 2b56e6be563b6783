"""The sheet that an expert fills in. It holds the whole state of a job."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from partialcp._atomic import replacing
from partialcp._errors import InputError, brief, preview
from partialcp._inputs.core_rows import sets_of
from partialcp._inputs.label_sets import label_sets
from partialcp._inputs.vectors import as_text
from partialcp._native import Array
from partialcp._verify.job import SKIPPED, UNASKED, Job
from partialcp.io._batch import TableBatch
from partialcp.io._formats import table_files
from partialcp.io._layout import Layout
from partialcp.io._predict import Predicted
from partialcp.io._spelling import Spelling
from partialcp.io._table import Table
from partialcp.io._write import records, write_csv

_SKIP = "?"
_OWN_COLUMNS = ("candidates", "label", "ticket")


def _stamp(job: Job) -> str:
    """The start of each ticket. Spreadsheets change ids such as 007, and leave this alone."""
    return f"job-{hashlib.sha256(repr(sorted(job.identity().items())).encode()).hexdigest()[:10]}"


def write(path: str, job: Job, rows: Array, shown: dict[str, pa.Array]) -> None:
    """`shown` has the columns that tell the expert which item each of `rows` is."""
    sample, stamp = job.sample, _stamp(job)
    if clash := [name for name in shown if name.casefold() in _OWN_COLUMNS]:
        raise InputError(f"the sheet has its own column {clash[0]!r}; show another")
    sets = label_sets(sets_of(sample.rows), sample.classes)[rows]
    [spelt] = records([Predicted({}, sets)], as_texts=True)
    answers = {SKIPPED: _SKIP, UNASKED: ""} | dict(enumerate(map(as_text, sample.classes.labels)))
    columns = (shown or {"row": sample.positions[rows]}) | {
        "candidates": spelt["set"],
        "label": pa.array([answers[column] for column in job.answers[rows].tolist()], pa.string()),
        "ticket": pa.array([f"{stamp}-{row}" for row in rows.tolist()], pa.string()),
    }
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write("\N{BYTE ORDER MARK}".encode())  # Without it, Excel garbles other than ASCII.
        write_csv([pa.record_batch(columns)], file, "\t" if path.lower().endswith(".tsv") else ",")


def filled_rows(
    paths: Sequence[str], encoding: str | None
) -> Iterator[tuple[TableBatch, int, str, str]]:
    """Each row that has an answer: its batch, its place there, its ticket and the answer."""
    layout = Layout.of(extra=["ticket", "label"], encoding=encoding)
    table = Table(replace(layout, numbers=None, wanted=frozenset({"extra"})))
    for path in paths:
        for batch in table.batches(table_files(path)):
            tickets, labels = (column.to_pylist() for column in batch.columns("extra").values())
            for at, (ticket, label) in enumerate(zip(tickets, labels, strict=True)):
                if label is not None and as_text(label).strip():
                    yield batch, at, str(ticket or "").strip().casefold(), as_text(label)


def record(paths: Sequence[str], job: Job, encoding: str | None) -> None:
    """Takes up the sheets' answers. A later sheet corrects an earlier one."""
    classes, ours = Spelling(job.sample.classes.labels), re.compile(rf"{_stamp(job)}-(\d+)")
    for path in paths:
        answers: dict[int, int] = {}
        for batch, at, ticket, label in filled_rows([path], encoding):
            with batch.placed("ticket"):
                if not (found := ours.fullmatch(ticket)) or int(found[1]) >= len(job.answers):
                    raise InputError(
                        f"{brief(ticket)} is no ticket of this job; give the data and the flags "
                        "that the sheet was written with, and leave its tickets as they are",
                        at,
                    )
            with batch.placed("label"):
                column = _column(label, classes, at)
                if answers.setdefault(int(found[1]), column) != column:
                    raise InputError("an earlier row gives this ticket another label; keep one", at)
        job.record(np.array([*answers], np.int64), np.array([*answers.values()], np.int32))


def _column(label: str, classes: Spelling, row: int) -> int:
    # A label that a spreadsheet would run was written with a quote before it.
    for text in (label, label.removeprefix("'")):
        if (found := classes.find(text)) is not None:
            return found
    if label.strip() == _SKIP:
        return SKIPPED
    raise InputError(
        f"{brief(label)} is not one of the classes ({preview(classes.texts)}); write one of them, "
        f"or {_SKIP} to skip the row",
        row,
    )
