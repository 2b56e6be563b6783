"""The expert's loop, which `Verification` and `Audit` share: asking, recording and saving.

The saved files are described in docs/formats.md.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from partialcp._atomic import head_of, shown
from partialcp._checks import as_count
from partialcp._errors import InputError, preview
from partialcp._expert_files import why_keep
from partialcp._inputs.batch import Batch
from partialcp._inputs.classes import Classes
from partialcp._inputs.row_names import row_names
from partialcp._inputs.vectors import as_vector
from partialcp._native import Array
from partialcp._predict.sealed import Format
from partialcp._verify.paired_labels import label_order, names_of

if TYPE_CHECKING:
    from typing_extensions import Self

#: In place of a column: the expert could not decide, or has not been asked.
SKIPPED, UNASKED = -1, -2


class Job(ABC):
    """A sample of rows and the expert's answers so far. A row's *place* is that in the sample."""

    file_format: ClassVar[Format]

    def __init__(self, positions: Array, classes: Classes) -> None:
        #: By place: the row's position in the input, and the column that the expert gave.
        self.positions, self.answers = positions, np.full(len(positions), UNASKED, np.int32)
        self.classes = classes

    @abstractmethod
    def open_rows(self) -> Array:
        """Returns the places that are still worth asking for, the most useful first."""

    @abstractmethod
    def identities(self) -> list[dict[str, str]]:
        """Returns the settings and the data's hashes as each version of the format has them."""

    def require_sound(self) -> None:  # noqa: B027
        """Refuses to go on if no further answer could lead to a true guarantee."""

    def state(self) -> dict[str, Any]:
        """Returns what a saved file holds."""
        places = np.flatnonzero(self.answers != UNASKED)
        answers = {"rows": places.tolist(), "columns": self.answers[places].tolist()}
        return {"job": self.identities()[-1], **answers}

    def restore(self, state: dict[str, Any]) -> None:
        """Takes up a saved file's answers, if they were given in this job."""
        try:
            theirs, ours = dict(state["job"]), self.identities()[state["version"] - 1]
            places, columns = np.array([state["rows"], state["columns"]], np.int64)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise self.file_format.damaged(repr(error)) from None
        changed = {name for name in ours | theirs if ours.get(name) != theirs.get(name)}
        if settings := sorted(changed - {"data", "outputs"}):
            then = ", ".join(f"{name} {theirs.get(name)}" for name in settings)
            raise InputError(f"this job had {then}; resume it with the same")
        if changed:
            raise InputError(
                "the data has changed since this job was saved; give the same rows, in their order "
                "(those of from_logprobs may need whole_tokens=True)"
            )
        in_sample = (places >= 0) & (places < len(self.answers))
        if not (in_sample & (columns >= SKIPPED) & (columns < self.classes.count)).all():
            raise self.file_format.damaged("its answers do not match its rows")
        ours = self.answers[places]
        if len(differing := places[(ours >= 0) & (columns >= 0) & (ours != columns)]):
            raise InputError(
                f"this file has other labels than were recorded for the rows "
                f"{preview(self.positions[differing].tolist())}; resume first, and then record"
            )
        self.answers[places] = np.where(ours >= 0, ours, columns)

    @cached_property
    def _by_position(self) -> Array:
        return np.argsort(self.positions)

    def places_of(self, positions: Array) -> Array:
        known, order = self.positions, self._by_position
        places = order[np.searchsorted(known, positions, sorter=order) % len(known)]
        if len(others := positions[known[places] != positions]):
            raise InputError(
                f"the rows {preview(others.tolist())} are not in this job's sample; record the "
                "positions that next_rows gives"
            )
        return np.asarray(places)

    def counts(self) -> dict[str, int]:
        return {
            "verified": int((self.answers >= 0).sum()),
            "skipped": int((self.answers == SKIPPED).sum()),
            "rows_left": len(self.open_rows()),
        }


_J = TypeVar("_J", bound=Job)


class ExpertLoop(Generic[_J]):
    """The public methods of a job."""

    _job: _J

    def __init__(self, job: _J, batch: Batch) -> None:
        """`batch` holds the job's rows, aligned by their names."""
        self._job, self._namings = job, names_of(batch)
        #: Each place and column that this job has read from a file, or written to one.
        self._taken_up: set[tuple[int, int]] = set()

    @cached_property
    def _names(self) -> list[Array]:
        """Each naming as a vector. Only a series of labels needs them."""
        return [as_vector(naming, "ids") for naming in self._namings]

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
            rows, labels = [rows], [labels]
        positions = np.array(as_vector(rows, "rows").tolist())
        if positions.dtype.kind not in "iu" and len(positions):
            raise InputError("rows must be positions in the input, as next_rows gives them")
        index, rows_index = row_names(labels), row_names(rows)
        labels = as_vector(labels, "labels")
        if len(positions) != len(labels):
            raise InputError(f"got {len(positions)} rows but {len(labels)} labels; give one each")
        places = self._job.places_of(positions)
        are_of_one_frame = index is not None and rows_index is not None and index.equals(rows_index)
        if index is not None and len(labels) and not are_of_one_frame:
            labels = labels[label_order(index, positions, self._names, rows_index)]
        try:
            columns = self._job.classes.encode_some(labels, "labels")
        except InputError as error:
            row = None if error.row is None else int(positions[error.row])
            raise InputError(error.problem, row) from None
        self._job.answers[places] = columns
        self._job.require_sound()
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the answers so far, without the data, to a JSON file for `resume`.

        Raises:
            InputError: If the file holds answers that this job has not taken up.
        """
        kind, state = self._job.file_format, self._job.state()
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
