"""Takes up the answers in files: sheets, tables of ids and labels, exports, and other jobs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

import partialcp
from partialcp._atomic import Location, shown
from partialcp._errors import NOTES, InputError, Message, Wording, brief, warn
from partialcp._expert_files import HEAD_BYTES, is_saved_job
from partialcp._jobs.folder import ANSWERED, UNANSWERED, Folder, digest
from partialcp._jobs.items import ID
from partialcp._jobs.job import ANOTHER_MODEL, SKIPPED, UNASKED, Job
from partialcp._jobs.matching import rows_of_job, rows_of_lines
from partialcp._jobs.sheet_labels import SheetLabels
from partialcp._jobs.sheets import stamps
from partialcp._native import Array
from partialcp.io._formats import table_files
from partialcp.io._sheet import SheetLine, SheetReader

_CORRECT = Wording("give its file to corrections=", "give its file to --corrections")


class Returned(NamedTuple):
    """One file of answers, or another job."""

    name: str
    lines: list[SheetLine]
    #: The file's bytes, as they were before it was read.
    data: bytes = b""
    job: Job | None = None


class _Answer(NamedTuple):
    position: int
    column: int
    line: SheetLine
    source: str


def read_files(
    paths: Iterable[Location], job: Job, label: str | None, encoding: str | None
) -> Iterator[Returned]:
    reader = SheetReader(job.items.names_of(ID) or ["row"], label, encoding)
    for path in paths:
        if Folder.is_at(path):
            # That job reads its own sheet, whose tickets only it knows.
            yield Returned(shown(path), [], job=partialcp.load(path)._current(encoding))
            continue
        for file in table_files(path):
            with file.open() as stored:
                data = stored.read()
            if is_saved_job(data[:HEAD_BYTES]):
                problem = "this is a saved job, which has no ids; in Python, give it to resume"
                raise InputError(problem, place=file.name)
            yield Returned(file.name, list(reader.lines(file, job.classes)), data)


def are_of(files: list[Returned], job: Job) -> bool:
    """Says whether the sheets among these files, if there are any, were written for this job."""
    own = tuple(stamps(job))
    tickets = [line.ticket for file in files for line in file.lines if line.ticket]
    return not tickets or any(ticket.startswith(own) for ticket in tickets)


def take_up(files: list[Returned], job: Job, folder: Folder | None, correct: bool) -> None:
    """Adds all the files' answers to the job, or none."""
    given = []
    any_of_another_model = False
    states = {}
    for file in files:
        source = file.name
        if file.job is not None:
            lines, columns = _answers_of(file.job, file.name, job)
            positions, of_another_model = rows_of_job(file.job, file.name, job)
        else:
            lines = [line for line in file.lines if line.label]
            columns = _columns(lines, job)
            positions, of_another_model = rows_of_lines(file.lines, file.name, job)
            if folder is not None:
                source = folder.keep_copy(PurePosixPath(file.name).name, file.data)
                states[digest(file.data)] = ANSWERED if lines else UNANSWERED
            if not lines:
                warn(f"{file.name} has no answers; write them in its column 'label'")
        any_of_another_model |= of_another_model
        for position, column, line in zip(positions.tolist(), columns, lines, strict=True):
            if position >= 0:
                given.append(_Answer(position, column, line, source))

    if folder is None:
        job.set_answers(*_arrays(_news(given, job, None, correct)))
        if any_of_another_model:
            job.mark(ANOTHER_MODEL)
        return
    with folder.writing(job):
        news = _news(given, job, folder, correct)
        folder.add(*_arrays(news), [answer.source for answer in news])
        if any_of_another_model:
            folder.mark(ANOTHER_MODEL)
        for name, state in states.items():
            if folder.noted(name) in (None, UNANSWERED):
                folder.note(name, state)


def _arrays(answers: list[_Answer]) -> tuple[Array, Array]:
    positions = np.array([answer.position for answer in answers], np.int64)
    return positions, np.array([answer.column for answer in answers], np.int32)


def _news(given: list[_Answer], job: Job, folder: Folder | None, correct: bool) -> list[_Answer]:
    """Returns the answers that change the job. A label beats a skip, and two labels are refused."""
    news: dict[int, _Answer] = {}
    for answer, recorded in zip(given, job.answers_at(_arrays(given)[0]).tolist(), strict=True):
        earlier = news.get(answer.position)
        standing = recorded if earlier is None else earlier.column
        if answer.column == standing or (answer.column == SKIPPED and standing >= 0):
            continue
        if earlier is not None and standing >= 0:
            both = f"{earlier.line}, and {answer.line}"
            raise InputError(f"one row has two labels: {both}; clear the wrong one")
        if standing != UNASKED and folder is not None and _is_outdated(answer, folder, correct):
            continue
        if standing >= 0 and not correct:
            first = brief(SheetLabels(job.classes).cell(standing))
            if folder is not None:
                first += f" from {folder.sources_of(answer.position, standing)[0]}"
            problem = (
                f"one row has two labels: the recorded {first}, and {answer.line}; clear the "
                "second, or if it is the right one, "
            )
            raise InputError(Message(problem, _CORRECT))
        news[answer.position] = answer
    return list(news.values())


def _is_outdated(answer: _Answer, folder: Folder, correct: bool) -> bool:
    """Says whether an answer was taken up before, and has been corrected since."""
    sources = folder.sources_of(answer.position, answer.column)
    if not correct:
        return bool(sources)
    # A kept copy has a digest before its name.
    is_same_file = answer.source.partition("-")[2] in (each.partition("-")[2] for each in sources)
    if is_same_file:
        NOTES.info(f"{answer.line} was corrected since; to go back to it, give it in a new file")
    return is_same_file


def _answers_of(earlier: Job, name: str, job: Job) -> tuple[list[SheetLine], list[int]]:
    """Returns another job's answers in words, and as columns of this job's classes."""
    theirs = earlier.answers_at(earlier.answered()).tolist()
    ours = {SKIPPED: SKIPPED}
    for column in set(theirs) - {SKIPPED}:
        label = earlier.classes.labels[column]
        found = job.classes.find_column(label)
        if found is None:
            problem = f"that job has answers of the class {brief(label)}; give this job that class"
            raise InputError(problem, place=name)
        ours[column] = found
    labels = SheetLabels(earlier.classes)
    lines = {column: SheetLine(lambda: name, "", labels.cell(column), {}) for column in ours}
    return [lines[column] for column in theirs], [ours[column] for column in theirs]


def _columns(lines: list[SheetLine], job: Job) -> list[int]:
    labels = SheetLabels(job.classes)
    kept_as_text = labels.kept_as_text(line.label for line in lines)
    by_cell: dict[str, int] = {}
    for line in lines:
        if line.label not in by_cell:
            try:
                by_cell[line.label] = labels.column(line.label, kept_as_text)
            except InputError as error:
                raise InputError(error.problem, None, "label", line.place()) from None
    return [by_cell[line.label] for line in lines]
