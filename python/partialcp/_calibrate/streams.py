"""Calibration on rows that arrive in chunks."""

from __future__ import annotations

import copy
import threading
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from partialcp._calibrate.passes import Chunks, Source, calibrate_source, in_chunks, total_chunks
from partialcp._calibrate.settings import Options, make_settings
from partialcp._calibrate.totals import Request, Totals
from partialcp._checks import Rate, Rates
from partialcp._errors import InputError
from partialcp._inputs.batch import Batch
from partialcp._predict.calibration import Calibration

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


_KEEP_ALL = Request("everything")
_Result = TypeVar("_Result", Calibration, list[Calibration])


@overload
def calibrate_chunks(
    source: Chunks, alpha: Rate = 0.1, **options: Unpack[Options]
) -> Calibration: ...
@overload
def calibrate_chunks(
    source: Chunks, alpha: Rates, **options: Unpack[Options]
) -> list[Calibration]: ...
def calibrate_chunks(
    source: Chunks, alpha: Rate | Rates = 0.1, **options: Unpack[Options]
) -> Calibration | list[Calibration]:
    """Gives exactly the result of `calibrate`, in memory that does not grow with the rows.

    Args:
        source: Called once per pass, for a fresh iterator over the same rows. It yields pairs
            `(proba, candidates)`, or a `Batch` to add a row's other fields.
        alpha: As in `calibrate`, like all other keywords.

    Raises:
        InputError: For bad input, or if the rows change between passes.

    Examples:
        >>> chunks = [(proba[:500], candidates[:500]), (proba[500:], candidates[500:])]
        >>> partialcp.calibrate_chunks(lambda: chunks) == partialcp.calibrate(proba, candidates)
        True
    """
    settings = make_settings(alpha, **options)
    if not callable(source):
        raise InputError(
            "source must be a function that returns a fresh iterator, such as `lambda: chunks`; "
            "for data seen once, use Calibrator"
        )
    return settings.as_asked(calibrate_source(in_chunks(source, settings), settings))


class Calibrator(Generic[_Result]):
    """Calibrates on rows that are seen only once, with exactly the result of `calibrate`.

    It takes the keywords of `calibrate`, and keeps 8 bytes per row: for `all` 8 per candidate,
    for the rules on votes or by class up to 16 per candidate, and for `debiased` nothing. It
    pickles, so workers can each fill one and send it back to be merged.

    Examples:
        >>> first = partialcp.Calibrator().update(proba[:500], candidates[:500])
        >>> second = partialcp.Calibrator().update(proba[500:], candidates[500:])
        >>> first.merge(second).finish().n_rows
        1000
    """

    __module__ = "partialcp"

    @overload
    def __init__(
        self: Calibrator[Calibration], alpha: Rate = 0.1, **options: Unpack[Options]
    ) -> None: ...
    @overload
    def __init__(
        self: Calibrator[list[Calibration]], alpha: Rates, **options: Unpack[Options]
    ) -> None: ...
    def __init__(self, alpha: Rate | Rates = 0.1, **options: Unpack[Options]) -> None:
        self._settings = make_settings(alpha, **options)
        self._totals: Totals | None = None
        self._drew_by_position = False
        self._lock = threading.Lock()

    @property
    def n_rows(self) -> int:
        """The number of rows so far."""
        return self._totals.n_rows if self._totals else 0

    def update(
        self,
        proba: Any,
        candidates: Any,
        *,
        weights: Any = None,
        groups: Any = None,
        ids: Any = None,
        draws: Any = None,
        verified: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Adds rows, given as in `calibrate`. After an error, none of them has been added."""
        batch = Batch(proba, candidates, weights, groups, ids, draws, verified, sample_weight)
        with self._lock:
            before = self.n_rows
            self._totals = total_chunks([batch], self._settings, _KEEP_ALL, before, self._totals)
            if self._settings.goal.score.seed is not None and self.n_rows > before:
                self._drew_by_position |= ids is None and draws is None
            if self._totals is not None:
                self._totals.give_warnings()
        return self

    def merge(self, other: Calibrator[Any]) -> Self:
        """Adds the rows of a calibrator with the same settings, which stays as it is."""
        if not isinstance(other, Calibrator) or other._settings != self._settings:
            raise InputError("only calibrators with the same settings merge; build both alike")
        if other is self:
            raise InputError("merging a calibrator with itself would count each row twice")
        first, second = sorted((self._lock, other._lock), key=id)
        with first, second:
            if self._drew_by_position and other._drew_by_position:
                raise InputError(
                    "both calibrators numbered their rows from 0, so their random draws repeat; "
                    "pass ids= or draws= to update"
                )
            if self._totals is None:
                self._totals = copy.deepcopy(other._totals)
            elif other._totals is not None:
                self._totals.merge(other._totals)
            self._drew_by_position |= other._drew_by_position
        return self

    def finish(self) -> _Result:
        """Returns the calibration on the rows so far. More rows may follow."""
        with self._lock:
            found = calibrate_source(
                Source(lambda request: self._totals, _KEEP_ALL), self._settings
            )
        return self._settings.as_asked(found)  # type: ignore[return-value]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())
