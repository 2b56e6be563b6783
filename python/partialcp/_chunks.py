"""Calibration on rows that arrive in chunks."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from partialcp import _settings
from partialcp._batch import Batch, as_batch, located
from partialcp._calibration import Calibration
from partialcp._digest import Digest, Pass, Prepared
from partialcp._errors import InputError
from partialcp._passes import calibrate_in_passes
from partialcp._settings import Options, Rate, Rates, Settings

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Source = Callable[[], Iterable[Any]]
_Result = TypeVar("_Result", Calibration, list[Calibration])


@overload
def calibrate_chunks(
    source: Source, alpha: Rate = 0.1, **options: Unpack[Options]
) -> Calibration: ...
@overload
def calibrate_chunks(
    source: Source, alpha: Rates, **options: Unpack[Options]
) -> list[Calibration]: ...
def calibrate_chunks(
    source: Source, alpha: Rate | Rates = 0.1, **options: Unpack[Options]
) -> Calibration | list[Calibration]:
    """Gives exactly the result of `calibrate`, in memory that does not grow with the rows.

    Args:
        source: Called once per pass, for a fresh iterator over the same rows. It yields pairs
            `(proba, candidates)`, or a `Batch` to add weights, groups, ids or draws.
        alpha: As in `calibrate`, like all other keywords.

    Raises:
        InputError: For bad input, or if the rows change between passes.
    """
    settings = _settings.parse(alpha, **options)
    if not callable(source):
        raise InputError(
            "source must be a function that returns a fresh iterator, such as `lambda: chunks`; "
            "for data seen once, use Calibrator"
        )
    return calibrate_in_passes(
        settings, lambda step: digest_chunks(source(), settings, step), Pass("stream")
    )


def digest_chunks(
    chunks: Iterable[Any],
    settings: Settings,
    step: Pass,
    first_row: int = 0,
    total: Digest | None = None,
) -> Digest | None:
    """Adds the chunks to `total`, or to a new digest; None if there are no rows."""
    for chunk in chunks:
        batch = as_batch(chunk)
        if _is_empty(batch.proba) and _is_empty(batch.candidates):
            continue
        if total is not None:
            step = step._replace(classes=total.classes)
        digest = Prepared(batch, settings, step, first_row).digest(step)
        if total is None:
            total = digest
        else:
            try:
                total.merge(digest)
            except InputError as error:
                raise located(error, batch, first_row) from None
        first_row += digest.n_rows
    return total


def _is_empty(rows: Any) -> bool:
    shape = getattr(rows, "shape", None)
    return shape[0] == 0 if shape else hasattr(rows, "__len__") and shape is None and not len(rows)


class Calibrator(Generic[_Result]):
    """Calibrates on rows that are seen only once, with exactly the result of `calibrate`.

    It takes the keywords of `calibrate`, and keeps 8 bytes per row: for `all` 8 per candidate,
    for `weighted` and `per_class` 16 per candidate, and for `debiased` nothing. It pickles, so
    workers can each fill one and send it back to be merged.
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
        self._settings = _settings.parse(alpha, **options)
        self._digest: Digest | None = None
        self._drew_by_position = False
        self._lock = threading.Lock()

    @property
    def n_rows(self) -> int:
        """The number of rows so far."""
        return self._digest.n_rows if self._digest else 0

    def update(
        self,
        proba: Any,
        candidates: Any,
        *,
        weights: Any = None,
        groups: Any = None,
        ids: Any = None,
        draws: Any = None,
    ) -> Self:
        """Adds rows, given as in `calibrate`. After an error, none of them has been added."""
        self._add(Batch(proba, candidates, weights, groups, ids, draws))
        return self

    def _add(self, batch: Batch) -> None:
        with self._lock:
            before = self.n_rows
            self._digest = digest_chunks(
                [batch], self._settings, Pass("everything"), before, self._digest
            )
            if self._settings.score.seed is not None and self.n_rows > before:
                self._drew_by_position |= batch.ids is None and batch.draws is None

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
            if self._digest is None:
                self._digest = copy.deepcopy(other._digest)
            elif other._digest is not None:
                self._digest.merge(other._digest)
            self._drew_by_position |= other._drew_by_position
        return self

    def finish(self) -> _Result:
        """The calibration on the rows so far. More rows may follow."""
        with self._lock:
            return calibrate_in_passes(  # type: ignore[return-value]
                self._settings, lambda _: self._digest, Pass("everything")
            )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())
