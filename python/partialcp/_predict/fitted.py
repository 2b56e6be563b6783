"""What a calibration and a gate share: how they are asked to predict."""

from __future__ import annotations

import os
import secrets
import threading
from typing import IO, TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from partialcp._errors import InputError, Keyword, Message
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.prepared import Prepared
from partialcp._rules.guarantee import Guarantee

if TYPE_CHECKING:
    from partialcp._predict.calibration import Calibration

# The mean of fewer fixed draws is far from that of fresh ones.
_FEW_DRAWS = 32

#: A path, whose suffix names the format; or a binary file, which gets CSV.
Output: TypeAlias = str | os.PathLike[str] | IO[bytes]
OUTPUT_NEEDS_A_TABLE = "output needs a Table; for rows in memory, save what predict returns"


class Predicting(NamedTuple):
    """The keywords of `Calibration.predict` that are no field of a row."""

    allow_empty: bool = True
    seed: int | None = None
    check: str = "fast"
    threads: int | None = None


class Fitted(Protocol):
    """What `load` returns: a `Calibration` or a `Gate`. Tables and measures take either."""

    @property
    def guarantee(self) -> Guarantee: ...

    def predict(self, proba: Any) -> Any: ...

    def save(self, path: str | os.PathLike[str]) -> None: ...

    @property
    def _calibration(self) -> Calibration:
        """Knows the classes, and how to read new rows."""

    def _sets(self, prepared: Prepared, options: Predicting) -> LabelSets:
        """Returns the rows' result as sets, to measure."""

    def _columns(self, prepared: Prepared, options: Predicting) -> dict[str, Any]:
        """Returns the rows' result as columns, to write."""


class DrawCounter:
    """The position of the next unused draw, so that no two calls share one.

    Without a `start`, and in every copy or forked process, it begins at a random position.
    Otherwise each process that serves a single row would give it the same draw.
    """

    def __init__(self, start: int | None = 0) -> None:
        self.count = secrets.randbits(62) if start is None else start
        self._process = os.getpid()
        self._lock = threading.Lock()

    def reserve(self, n_rows: int) -> int:
        """Returns the position of the first of `n_rows` unused draws."""
        if self._process != os.getpid():
            vars(self).update(vars(DrawCounter(None)))
        with self._lock:
            first = self.count
            self.count += n_rows
        return first

    def give_back(self, start: int, end: int) -> None:
        """Frees the end of a reservation, unless another call has reserved since."""
        with self._lock:
            if self.count == end:
                self.count = start

    def __reduce__(self) -> tuple[Any, ...]:
        return DrawCounter, (None,)


def drawing_from(fitted: Fitted, first_draw: int) -> Fitted:
    """Returns what predicts one batch or partition, with draws that were reserved for it."""
    calibration = fitted._calibration
    if calibration._score.seed is None:
        return fitted
    return calibration._with(_drawn=DrawCounter(first_draw))


def refuse_seed_on_few_rows(n_rows: int) -> None:
    """Refuses a whole input that is too short to draw by `seed` and position."""
    if 0 < n_rows < _FEW_DRAWS:
        problem = (
            f" gives every call the same draws, which breaks coverage on fewer than {_FEW_DRAWS} "
            "rows at a time; drop it, or for results that repeat, give each row's "
        )
        raise InputError(Message(Keyword("seed"), problem, Keyword("ids")))
