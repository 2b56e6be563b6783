"""What `Verification` and `Audit` keep of a job: its sample, and the expert's answers so far."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from partialcp._calibrate.settings import Settings
from partialcp._errors import InputError, preview
from partialcp._inputs.classes import Classes
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.matrix import Matrix
from partialcp._jobs.items import Items
from partialcp._native import Array
from partialcp._predict.calibration import Calibration
from partialcp._predict.sealed import Format
from partialcp._rules.findings import Findings

#: In place of a column: the expert could not decide, or has not been asked.
SKIPPED = -1
UNASKED = -2

#: Marks of what has happened to a job. None is ever taken back.
ANOTHER_MODEL = "has answers that were given under another model"
STOPPED_TRUSTING = "stopped trusting the candidates"

_BLOCK_CELLS = 1 << 20


class Frozen(NamedTuple):
    """All that a job needs of its data and its settings, beside its `Items`."""

    #: Its sets hold every class. It knows the classes, the score and how the outputs were read.
    calibration: Calibration
    #: As JSON can hold them.
    settings: dict[str, Any]
    arrays: dict[str, Array]


def without_threshold(
    settings: Settings, classes: Classes, findings: Findings, groups: list[Hashable] | None = None
) -> Calibration:
    """Returns the calibration of a `Frozen` job."""
    n_groups = len(groups or [None])
    return Calibration._of(
        _alpha=settings.goal.alphas[0],
        _rule=settings.rule,
        _score=settings.goal.score,
        _classes=classes,
        _findings=findings,
        _groups=groups and tuple(groups),
        _rows=(1,) * n_groups,
        _min_conformities=np.full((n_groups, 1), -np.inf),
    )


class ModelTag:
    """Tells one model's outputs from another's, in whatever order the rows and columns come."""

    def __init__(self, whole: Matrix | None = None) -> None:
        """Outputs that lie `whole` in memory are read only if the tag is asked for."""
        self._sums: dict[int, int] = {}
        self._unread = whole

    def add(self, matrix: Matrix) -> None:
        values = matrix.values
        if isinstance(values, list):
            sums = np.array([_summed_bits(column) for column in values])
        else:
            blocks = np.array_split(values, 1 + values.size // _BLOCK_CELLS)
            sums = np.sum([_summed_bits(block) for block in blocks], axis=0)
        for column, total in enumerate(sums.tolist()):
            self._sums[column] = (self._sums.get(column, 0) + total) % 2**64

    def __str__(self) -> str:
        if self._unread is not None:
            self.add(self._unread)
            self._unread = None
        return hashlib.sha256(repr(sorted(self._sums.values())).encode()).hexdigest()[:6]


def _summed_bits(values: Array) -> Any:
    """Adds up the rows exactly, and alike for single and double precision."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32, copy=False).view(np.uint32).sum(axis=0, dtype=np.uint64)


class Job(ABC):
    """A sample of rows and the expert's answers so far.

    A row's *position* is that in the input. Tickets and saved files give its *place*: that in the
    sample, or for any other row its position after the sample's places.
    """

    file_format: ClassVar[Format]
    #: In words: the rows that can take an answer.
    scope: ClassVar[str]
    #: The columns that its sheet and its result add to the user's.
    sheet_columns: ClassVar[tuple[str, ...]] = ("label", "ticket")
    result_columns: ClassVar[tuple[str, ...]] = ()

    def __init__(self, positions: Array, classes: Classes, model_tag: ModelTag | str) -> None:
        #: By place in the sample: the row's position, and the column that the expert gave.
        self.positions = positions
        self.answers = np.full(len(positions), UNASKED, np.int32)
        self.classes = classes
        self._model_tag = model_tag
        self.marks: set[str] = set()

    @cached_property
    def model_tag(self) -> str:
        return str(self._model_tag)

    @property
    @abstractmethod
    def items(self) -> Items:
        """The rows that can take an answer."""

    @abstractmethod
    def open_rows(self, count: int) -> Array:
        """Returns up to `count` positions that are worth asking for, the most useful first."""

    @abstractmethod
    def n_open(self) -> int:
        """Returns how many rows are worth asking for now."""

    @abstractmethod
    def identities(self) -> list[dict[str, str]]:
        """Returns the settings and the data's hashes as each version of the format has them."""

    @abstractmethod
    def rows_hash(self) -> str:
        """Returns what two jobs share only if they have the same rows, at the same positions."""

    @abstractmethod
    def frozen(self) -> Frozen:
        """Returns what a folder keeps."""

    @abstractmethod
    def progress(self) -> dict[str, Any]:
        """Returns the figures that printing the job shows."""

    def require_sound(self) -> None:  # noqa: B027
        """Refuses to go on if no further answer could lead to a true guarantee."""

    def require_may_take_other_models(self, place: str) -> None:  # noqa: B027
        """Refuses answers that were given under another model, if they are of no use here."""

    def candidates(self, positions: Array) -> LabelSets | None:
        """Returns some rows' candidates, if an expert's sheet should show them."""
        return None

    def mark(self, event: str) -> None:
        self.marks.add(event)

    @cached_property
    def _by_position(self) -> Array:
        return np.argsort(self.positions)

    def places_of(self, positions: Array) -> Array:
        order = self._by_position
        places = order[np.searchsorted(self.positions, positions, sorter=order) % len(order)]
        return np.where(self.positions[places] == positions, places, len(order) + positions)

    def positions_of(self, places: Array) -> Array:
        size = len(self.positions)
        return np.where(places < size, self.positions[places.clip(0, size - 1)], places - size)

    @property
    def n_places(self) -> int:
        """One more than the last place that can take an answer."""
        return len(self.positions)

    def answers_at(self, positions: Array) -> Array:
        return self.answers[self.places_of(positions)]

    def set_answers(self, positions: Array, columns: Array) -> None:
        """Replaces some rows' answers. Of two for one row, the later stands."""
        self.answers[self.places_of(positions)] = columns

    def answered(self) -> Array:
        """Returns the positions of the rows that have a label, or were skipped."""
        return np.asarray(self.positions[self.answers != UNASKED])

    def state(self) -> dict[str, Any]:
        """Returns what `save` writes."""
        positions = self.answered()
        return {
            "job": self.identities()[-1],
            "rows": self.places_of(positions).tolist(),
            "columns": self.answers_at(positions).tolist(),
        }

    def saved_answers(self, state: dict[str, Any]) -> tuple[Array, Array]:
        """Returns the positions and columns that a saved file adds, if it is of this job."""
        try:
            theirs = dict(state["job"])
            ours = self.identities()[state["version"] - 1]
            places, columns = np.array([state["rows"], state["columns"]], np.int64)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise self.file_format.damaged(repr(error)) from None
        changed = {name for name in ours | theirs if ours.get(name) != theirs.get(name)}
        settings = sorted(changed - {"data", "outputs"})
        if settings:
            then = ", ".join(f"{name} {theirs.get(name)}" for name in settings)
            raise InputError(f"this job had {then}; resume it with the same")
        if changed:
            raise InputError(
                "the data has changed since this job was saved; give the same rows, in their order "
                "(those of from_logprobs may need whole_tokens=True)"
            )
        is_own = (places >= 0) & (places < self.n_places)
        if not (is_own & (columns >= SKIPPED) & (columns < self.classes.count)).all():
            raise self.file_format.damaged("its answers do not match its rows")
        positions = self.positions_of(places)
        recorded = self.answers_at(positions)
        differing = positions[(recorded >= 0) & (columns >= 0) & (recorded != columns)]
        if len(differing):
            raise InputError(
                f"this file has other labels than were recorded for the rows "
                f"{preview(differing.tolist())}; resume first, and then record"
            )
        is_new = (recorded < 0) & (recorded != columns)
        return positions[is_new], columns[is_new]
