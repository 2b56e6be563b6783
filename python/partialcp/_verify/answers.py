"""What `Verification` and `Audit` keep of a job: its sample, and the expert's answers so far."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from partialcp._errors import InputError, preview
from partialcp._inputs.classes import Classes
from partialcp._inputs.label_sets import LabelSets
from partialcp._native import Array
from partialcp._predict.sealed import Format

#: In place of a column: the expert could not decide, or has not been asked.
SKIPPED = -1
UNASKED = -2


class Job(ABC):
    """A sample of rows and the expert's answers so far. A row's *place* is that in the sample."""

    file_format: ClassVar[Format]

    def __init__(self, positions: Array, classes: Classes) -> None:
        #: By place: the row's position in the input, and the column that the expert gave.
        self.positions = positions
        self.answers = np.full(len(positions), UNASKED, np.int32)
        self.classes = classes

    @abstractmethod
    def open_rows(self) -> Array:
        """Returns the places that are still worth asking for, the most useful first."""

    @abstractmethod
    def identities(self) -> list[dict[str, str]]:
        """Returns the settings and the data's hashes as each version of the format has them."""

    def require_sound(self) -> None:  # noqa: B027
        """Refuses to go on if no further answer could lead to a true guarantee."""

    def candidates(self) -> LabelSets | None:
        """Returns the sample's candidates, if an expert's sheet should show them."""
        return None

    @abstractmethod
    def progress(self) -> dict[str, Any]:
        """Returns the figures that printing the job shows."""

    def state(self) -> dict[str, Any]:
        """Returns what a saved file holds."""
        places = np.flatnonzero(self.answers != UNASKED)
        answers = {"rows": places.tolist(), "columns": self.answers[places].tolist()}
        return {"job": self.identities()[-1], **answers}

    def restore(self, state: dict[str, Any]) -> None:
        """Takes up a saved file's answers, if they were given in this job."""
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
        in_sample = (places >= 0) & (places < len(self.answers))
        if not (in_sample & (columns >= SKIPPED) & (columns < self.classes.count)).all():
            raise self.file_format.damaged("its answers do not match its rows")
        ours = self.answers[places]
        differing = places[(ours >= 0) & (columns >= 0) & (ours != columns)]
        if len(differing):
            raise InputError(
                f"this file has other labels than were recorded for the rows "
                f"{preview(self.positions[differing].tolist())}; resume first, and then record"
            )
        self.answers[places] = np.where(ours >= 0, ours, columns)

    @cached_property
    def _by_position(self) -> Array:
        return np.argsort(self.positions)

    def places_of(self, positions: Array) -> Array:
        known = self.positions
        order = self._by_position
        places = order[np.searchsorted(known, positions, sorter=order) % len(known)]
        others = positions[known[places] != positions]
        if len(others):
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
