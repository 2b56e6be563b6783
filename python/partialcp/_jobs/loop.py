"""The expert's loop, which `Verification` and `Audit` share: asking, recording and saving.

The saved files are described in docs/formats.md.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from partialcp._atomic import Location, head_of, shown
from partialcp._checks import as_count
from partialcp._errors import InputError, Keyword, Message, brief
from partialcp._expert_files import SHEET, why_keep
from partialcp._inputs.arrays import is_table
from partialcp._inputs.ids import as_one_id
from partialcp._jobs import recording
from partialcp._jobs.folder import Folder, starting
from partialcp._jobs.items import ID, Items
from partialcp._jobs.job import ANOTHER_MODEL, SKIPPED, Job
from partialcp._native import Array

if TYPE_CHECKING:
    from typing_extensions import Self

_J = TypeVar("_J", bound=Job)


class ExpertLoop(ABC, Generic[_J]):
    """The public methods of a job."""

    _job: _J

    def _begin(self, job: _J, folder: Folder | None, encoding: str | None) -> None:
        """`encoding` is that of the job's table."""
        self._job = job
        self._folder = folder
        self._encoding = encoding
        #: The rows that this very object has recorded in the folder.
        self._recorded: set[int] = set()
        #: Each place and column that this job has read from a saved file, or written to one.
        self._taken_up: set[tuple[int, int]] = set()
        if folder is not None:
            folder.update(job)

    @abstractmethod
    def _open(self, folder: Folder) -> None:
        """Becomes the job that a folder holds."""

    def _open_new(self, folder: Folder) -> None:
        """As `_open`, and writes the first sheet, unless this job has begun before."""
        self._open(folder)
        if not (len(self._job.answered()) or folder.unread_sheets()):
            self.write_sheet()

    def _start_in(self, folder: Location) -> None:
        """Moves a job that has no answers into a folder."""
        items = self._job.items
        with starting(folder) as draft:
            Items.of(items.parts(items.names), draft)
            started = Folder.start(folder, draft, self._job, self._encoding)
        self._open_new(started)

    def _become(self, job: _J) -> None:
        """Replaces a job that has no answers, also in its folder."""
        if self._folder is not None:
            self._folder.discard_unanswered(self._job)
        self._job = job
        if self._folder is not None:
            self._start_in(self._folder.path)

    def _current(self, encoding: str | None = None, label: str | None = None) -> _J:
        """Returns the job, with all that other writers and the expert have put into its folder."""
        if self._folder is not None:
            self._folder.update(self._job)
            sheets = self._folder.unread_sheets(again=label is not None)
            if sheets:
                self._read(sheets, encoding, label)
        return self._job

    @property
    def progress(self) -> dict[str, Any]:
        """The figures that printing the job shows, by name."""
        return self._current().progress()

    @property
    def rows(self) -> NDArray[np.int64]:
        """The positions in the input of the job's sample, checked or not."""
        return np.sort(self._job.positions)

    @property
    def rows_left(self) -> int:
        """How many rows are asked for now. Answers may change how many more are needed."""
        return self._current().n_open()

    def next_rows(self, count: int = 25) -> NDArray[np.int64]:
        """Returns the positions in the input of up to `count` rows to check, or none when done."""
        job = self._current()
        job.require_sound()
        return job.open_rows(as_count(count, "count", 1))

    def ids_of(self, rows: Any) -> list[Any]:
        """Returns the ids of the rows at these positions, which a job knows without its data."""
        positions = recording.own_positions(self._current(), rows)
        return list(as_one_id(self._job.items.columns(positions, ID)).to_pylist())

    def record(self, rows: Any, labels: Any = ...) -> Self:
        """Notes the true label of each of `rows`. A job that has a folder saves it at once.

        Recording a row again corrects it. A label of None skips its row, which is not asked for
        again. The guarantee still holds. A skip withdraws a label only by position, and never
        another writer's.

        Args:
            rows: Positions in the input. Or alone, a dict or a pandas series from ids to labels.
            labels: A label for each position. A pandas series is paired by its index, which must
                hold the rows' ids, their names in the index of `proba`, or their positions; or
                else only count from 0.

        Raises:
            InputError: If another writer has just given a row another label. The rest are saved.
        """
        job = self._job
        if labels is ...:
            positions, columns = recording.by_id(job, rows)
        else:
            positions, columns = recording.by_position(job, rows, labels)
        is_kept = np.ones(len(positions), bool)
        for at in np.flatnonzero((columns == SKIPPED) & (job.answers_at(positions) >= 0)):
            is_own = self._folder is None or positions[at] in self._recorded
            is_kept[at] = is_own and labels is not ...
        self._add(positions[is_kept], columns[is_kept], "record")
        self._job.require_sound()
        return self

    def _mark(self, event: str) -> None:
        """Notes an event, also in the folder."""
        if self._folder is None:
            self._job.mark(event)
            return
        with self._folder.writing(self._job):
            self._folder.mark(event)

    def _add(self, positions: Array, columns: Array, source: str) -> None:
        """Adds answers, but replaces no label that this job has not seen."""
        job = self._job
        if self._folder is None:
            job.set_answers(positions, columns)
            return
        with self._folder.writing(job) as unseen:
            theirs = np.array([unseen.get(row, SKIPPED) for row in positions.tolist()], np.int32)
            is_free = theirs < 0
            sources = [source] * int(is_free.sum())
            self._folder.add(positions[is_free], columns[is_free], sources)
        self._recorded.update(positions[is_free].tolist())
        differing = np.flatnonzero(~is_free & (columns >= 0) & (columns != theirs))
        if len(differing):
            at = differing[0]
            first, second = (brief(job.classes.labels[each[at]]) for each in (theirs, columns))
            problem = (
                f"another writer has just labelled this row {first}, and not {second}; to replace "
                "their labels, record these rows again. The other answers are saved"
            )
            raise InputError(problem, int(positions[at]))

    def read_answers(
        self,
        *paths: str | os.PathLike[str],
        corrections: Iterable[str | os.PathLike[str]] = (),
        label: str | None = None,
        encoding: str | None = None,
    ) -> Self:
        """Records the answers in files. A job reads the sheet in its own folder unasked.

        Args:
            *paths: Filled sheets, tables of ids and labels, exports, or other jobs' folders.
            corrections: More such files, whose labels replace recorded ones.
            label: The column or the question that has the answers; `label` by default. Without
                any file, it is that of the folder's sheet.
            encoding: That of text files and of the folder's sheet, if it is not the table's.

        Raises:
            InputError: If two labels for a row differ.
        """
        corrections = (
            [corrections] if isinstance(corrections, str | os.PathLike) else [*corrections]
        )
        if paths:
            self._read(paths, encoding, label)
        if corrections:
            self._read(corrections, encoding, label, correct=True)
        self._current(encoding, None if paths or corrections else label).require_sound()
        return self

    def _read(
        self, paths: Any, encoding: str | None, label: str | None = None, correct: bool = False
    ) -> None:
        from partialcp._jobs import returned

        encoding = encoding or self._encoding
        files = list(returned.read_files(paths, self._job, label, encoding))
        if not returned.are_of(files, self._job):
            self._begin_otherwise(partial(returned.are_of, files))
        returned.take_up(files, self._job, self._folder, correct)

    def _begin_otherwise(self, fits: Callable[[_J], bool]) -> None:
        """Becomes the job that other defaults would have begun, if that `fits` earlier answers."""

    def write_sheet(self, rows: int | None = None) -> Path | None:
        """Puts the rows to check on the folder's sheet, and in its tasks for Label Studio.

        The expert fills in the column `label`, with ? to skip a row. The sheet that this replaces
        is read first, and kept.

        Args:
            rows: The most rows on this sheet and on later ones; at first 100,000.

        Returns:
            The sheet's path, or None if no row is left.
        """
        from partialcp._jobs import sheets

        if self._folder is None:
            problem = "a sheet lies in the job's folder; start the job with "
            raise InputError(Message(problem, Keyword("folder", "review", "job")))
        job = self._current()
        job.require_sound()
        sheets.write_sheet(self._folder, job, None if rows is None else as_count(rows, "rows", 1))
        return self._folder.path / SHEET if job.n_open() else None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the answers so far, without the data, to a JSON file for `resume`.

        Raises:
            InputError: If the file holds answers that this job has not taken up.
        """
        kind = self._job.file_format
        state = self._current().state()
        known = self._taken_up | _answers_in(state)
        head = head_of(path)
        is_ours = kind.name.encode() in head and self._holds_only(path, known)
        if not is_ours and why_keep(shown(path), head):
            raise InputError(
                "this file may hold answers that this job has not taken up; resume from it first, "
                "or save under another name",
                place=shown(path),
            )
        kind.write(path, {"format": kind.name, "version": kind.version, **state}, checked=True)
        self._taken_up = known

    def _holds_only(self, path: str | os.PathLike[str], known: set[tuple[int, int]]) -> bool:
        """Returns whether a file is of this job, and has no label beyond the `known` ones."""
        kind = self._job.file_format
        try:
            saved = kind.read(path, kind.parse)
            labels = {answer for answer in _answers_in(saved) if answer[1] != SKIPPED}
            return saved["job"] in self._job.identities() and labels <= known
        except (ValueError, KeyError, TypeError):
            return False

    def resume(self, path: str | os.PathLike[str]) -> Self:
        """Takes up the answers that `save` wrote. Build the job as before, then call this.

        Raises:
            InputError: If the data or the settings have changed.
        """
        kind = self._job.file_format

        def take_up(data: bytes) -> None:
            state = kind.parse(data)
            self._restore(state)
            self._taken_up |= _answers_in(state)

        kind.read(path, take_up)
        return self

    def _restore(self, state: dict[str, Any]) -> None:
        positions, columns = self._current().saved_answers(state)
        if state.get("of_another_model"):  # First, so that no crash leaves the answers unmarked.
            self._mark(ANOTHER_MODEL)
        self._add(positions, columns, "resume")

    def __repr__(self) -> str:
        return str(self._current())


def _answers_in(state: dict[str, Any]) -> set[tuple[int, int]]:
    return set(zip(state["rows"], state["columns"], strict=True))


def encoding_of(proba: Any) -> str | None:
    return proba._keywords["encoding"] if is_table(proba) else None
