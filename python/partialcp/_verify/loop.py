"""The expert's loop, which `Verification` and `Audit` share: asking, recording and saving.

The saved files are described in docs/formats.md.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from partialcp._atomic import head_of, shown
from partialcp._checks import as_count
from partialcp._errors import InputError
from partialcp._expert_files import why_keep
from partialcp._inputs.row_names import row_names
from partialcp._inputs.vectors import as_vector
from partialcp._verify.answers import SKIPPED, Job
from partialcp._verify.items import Items, label_order

if TYPE_CHECKING:
    from typing_extensions import Self

_J = TypeVar("_J", bound=Job)


class ExpertLoop(Generic[_J]):
    """The public methods of a job."""

    _job: _J

    def __init__(self, job: _J, items: Items) -> None:
        self._job = job
        self._items = items
        #: Each place and column that this job has read from a file, or written to one.
        self._taken_up: set[tuple[int, int]] = set()

    @property
    def progress(self) -> dict[str, Any]:
        """The figures that printing the job shows, by name."""
        return self._job.progress()

    @property
    def rows(self) -> NDArray[np.int64]:
        """The positions in the input of the job's sample, checked or not."""
        return np.sort(self._job.positions)

    @property
    def rows_left(self) -> int:
        """The most rows that may still be asked for. Answers tend to settle some of them."""
        return len(self._job.open_rows())

    def next_rows(self, count: int = 25) -> NDArray[np.int64]:
        """Returns the positions in the input of up to `count` rows to check, or none when done."""
        self._job.require_sound()
        return self._job.positions[self._job.open_rows()[: as_count(count, "count", 1)]]

    def record(self, rows: Any, labels: Any) -> Self:
        """Notes the true label of each of `rows`. Recording a row again corrects it.

        A label of None skips its row, which is not asked for again. The guarantee still holds.
        A pandas series of labels is paired by its index, which must hold the rows' ids, their
        names in the index of `proba`, or their positions; or else only count from 0.
        """
        if np.ndim(rows) == 0:
            rows = [rows]
            labels = [labels]
        positions = np.array(as_vector(rows, "rows").tolist())
        if positions.dtype.kind not in "iu" and len(positions):
            raise InputError("rows must be positions in the input, as next_rows gives them")
        index = row_names(labels)
        rows_index = row_names(rows)
        labels = as_vector(labels, "labels")
        if len(positions) != len(labels):
            raise InputError(f"got {len(positions)} rows but {len(labels)} labels; give one each")
        places = self._job.places_of(positions)
        are_of_one_frame = index is not None and rows_index is not None and index.equals(rows_index)
        if index is not None and len(labels) and not are_of_one_frame:
            labels = labels[
                label_order(index, positions, self._items.namings(positions), rows_index)
            ]
        try:
            columns = self._job.classes.encode_some(labels, "labels")
        except InputError as error:
            row = None if error.row is None else int(positions[error.row])
            raise InputError(error.problem, row) from None
        self._job.answers[places] = columns
        self._job.require_sound()
        return self

    def write_sheet(self, path: str | os.PathLike[str], rows: int | None = None) -> None:
        """Writes the rows to check, and the answers so far, as a .csv or .tsv for the expert.

        The expert fills in its column `label`, with ? to skip a row. `rows` limits the new ones.

        Raises:
            InputError: If the file may hold answers, or is an input.
        """
        from partialcp._verify import sheets

        self._job.require_sound()
        most_rows = None if rows is None else as_count(rows, "rows", 1)
        sheets.write_sheet(path, self._job, self._items, most_rows)

    def read_sheets(self, *paths: str | os.PathLike[str], encoding: str | None = None) -> Self:
        """Records the answers in filled sheets. Build the job as before, then call this.

        Raises:
            InputError: If a sheet is of another job, or two labels for a row differ.
        """
        from partialcp._verify import sheets

        lines = sheets.read_sheets(paths, encoding, self._items)
        job = self._job if sheets.are_of(lines, self._job) else self._begun_otherwise()
        sheets.record_sheets(lines, job, self._items)
        self._job = job
        job.require_sound()
        return self

    def _begun_otherwise(self) -> _J:
        """Returns the job as it was if it began with other defaults, which its answers may show."""
        return self._job

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the answers so far, without the data, to a JSON file for `resume`.

        Raises:
            InputError: If the file holds answers that this job has not taken up.
        """
        kind = self._job.file_format
        state = self._job.state()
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
        self._job.restore(state)

    def __repr__(self) -> str:
        return str(self._job)


def _answers_in(state: dict[str, Any]) -> set[tuple[int, int]]:
    return set(zip(state["rows"], state["columns"], strict=True))
