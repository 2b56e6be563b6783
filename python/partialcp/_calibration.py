"""The result of calibration, and prediction with it."""

from __future__ import annotations

import math
import os
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partialcp import _core, _saved
from partialcp._arrays import as_matrix
from partialcp._batch import Batch, located, native_rows
from partialcp._classes import Classes
from partialcp._errors import InputError, preview, warn
from partialcp._fitted import Fitted
from partialcp._guarantee import Guarantee, guarantee
from partialcp._label_sets import LabelSets
from partialcp._native import Array, Groups, Rows, Scoring
from partialcp._settings import as_count, as_flag, as_threads, is_full_check
from partialcp._vectors import factorize


class Calibration:
    """A threshold with its guarantee. Get one from `calibrate` or `load`."""

    __module__ = "partialcp"

    _fitted: Fitted
    #: How many rows have drawn by position, so that a later call draws afresh.
    _drawn: int
    _lock: threading.Lock

    def __init__(self) -> None:
        raise TypeError("use partialcp.calibrate or partialcp.load")

    @classmethod
    def _of(cls, fitted: Fitted, drawn: int = 0) -> Calibration:
        made = cls.__new__(cls)
        made._fitted, made._drawn, made._lock = fitted, drawn, threading.Lock()
        return made

    @property
    def threshold(self) -> float:
        """The largest score in a set; inf if the rows were too few. Of several, the largest.

        It is for people: prediction compares the exact probability behind it.
        """
        return self._fitted.score.threshold(float(self._fitted.cuts.min()))

    @property
    def thresholds(self) -> dict[Any, float]:
        """The threshold by group, by class, or by `(group, class)`; else under the key None."""
        fitted = self._fitted
        labels = fitted.classes.labels if fitted.method.per_class else [None]
        both = fitted.groups is not None and fitted.method.per_class
        return {
            (group, label) if both else label if group is None else group: fitted.score.threshold(c)
            for group, cuts in zip(fitted.groups or [None], fitted.cuts.tolist(), strict=True)
            for label, c in zip(labels, cuts, strict=True)
        }

    @property
    def n_rows(self) -> int:
        """The number of calibration rows."""
        return sum(self._fitted.rows)

    @property
    def alpha(self) -> float:
        """The share of misses allowed."""
        return float(self._fitted.alpha)

    @property
    def rule(self) -> str:
        """The name of the rule."""
        return self._fitted.method.rule

    @property
    def score(self) -> str:
        """The name of the score."""
        return self._fitted.score.name

    @property
    def classes(self) -> list[Any]:
        """The label of each column."""
        return list(self._fitted.classes.labels)

    @property
    def guarantee(self) -> Guarantee:
        """What the sets promise, and under which conditions."""
        fitted = self._fitted
        return guarantee(
            fitted.method,
            fitted.alpha,
            precise=fitted.precise,
            grouped=fitted.groups is not None,
            past_half=self.score == "lac" and bool(fitted.cuts.max() <= 0.5),
        )

    def predict(
        self,
        proba: Any,
        *,
        candidates: Any = None,
        allow_empty: bool = True,
        groups: Any = None,
        seed: int | None = None,
        ids: Any = None,
        draws: Any = None,
        check: str = "fast",
        threads: int | None = None,
    ) -> LabelSets:
        """The prediction set of each row.

        Args:
            proba: As at calibration. A data frame's columns are matched by name.
            candidates: The rows' own candidate sets, to intersect with. Coverage is kept.
            allow_empty: If false, an empty set gets its best label.
            groups: Each row's group, if calibration had groups. A new group gets every class.
            seed: For a randomised score: repeat the draws of this seed. By default each call
                goes on where the last one stopped.
            ids: Each row's id, which then sets its draw in place of its position.
            draws: Each row's own uniform draw.
            check: As in `calibrate`.
            threads: As in `calibrate`.
        """
        batch = Batch(proba, candidates, None, groups, ids, draws)
        return self._predict(batch, allow_empty, seed=seed, check=check, threads=threads)

    def _predict(
        self,
        batch: Batch,
        allow_empty: bool = True,
        *,
        seed: int | None = None,
        first_row: int = 0,
        check: str = "fast",
        threads: int | None = None,
    ) -> LabelSets:
        """`first_row` is the batch's place in the whole input."""
        fitted = self._fitted
        allow_empty, threads = as_flag(allow_empty, "allow_empty"), as_threads(threads)
        rows, scoring, shape = self._prepare(batch, seed, first_row, check)
        cuts = fitted.cuts
        if fitted.groups is not None:
            cuts = np.vstack([cuts, np.full(cuts.shape[1], -math.inf)])
        mask = np.empty(shape, np.uint8)
        per_class, out = fitted.method.per_class, mask.reshape(-1)
        try:
            _core.predict(rows, scoring, cuts.flatten(), per_class, allow_empty, out, threads)
        except InputError as error:
            raise located(error, batch, first_row, fitted.classes) from None
        return LabelSets._of(mask, fitted.classes)

    def p_values(
        self,
        proba: Any,
        *,
        groups: Any = None,
        seed: int | None = None,
        ids: Any = None,
        draws: Any = None,
        check: str = "fast",
        threads: int | None = None,
    ) -> NDArray[np.float64]:
        """Each label's conformal p-value: the set at any `alpha` is `p_values > alpha`.

        Calibrate with `p_values=True` first. The arguments are those of `predict`.
        """
        fitted, threads = self._fitted, as_threads(threads)
        if fitted.references is None:
            raise InputError("p-values need every row's value; calibrate with p_values=True")
        batch = Batch(proba, None, None, groups, ids, draws)
        rows, scoring, shape = self._prepare(batch, seed, 0, check)
        references: list[Array] = fitted.references + [np.empty(0)] * (fitted.groups is not None)
        p_values = np.empty(shape)
        try:
            _core.p_values(rows, scoring, references, p_values.reshape(-1), threads)
        except InputError as error:
            raise located(error, batch, 0, fitted.classes) from None
        return p_values

    def _prepare(
        self, batch: Batch, seed: int | None, first_row: int, check: str
    ) -> tuple[Rows, Scoring, tuple[int, int]]:
        score, classes = self._fitted.score, self._fitted.classes
        full_check = is_full_check(check)
        if seed is not None and score.seed is None:
            raise InputError("seed needs a randomised score; calibrate with randomized=True")
        try:
            matrix = classes.align(as_matrix(batch.proba), "proba")
            position = first_row
            if seed is None and batch.ids is None and batch.draws is None:
                position = self._reserve_draws(matrix.n_rows)
            seed = score.seed if seed is None else as_count(seed, "seed", 0)
            groups = self._group_codes(batch.groups)
            rows = native_rows(
                batch, matrix, classes, groups, seed, predicting=True, first_row=position
            )
        except InputError as error:
            raise located(error, batch, first_row) from None
        return rows, score.native(full_check, matrix.sum_tolerance), (matrix.n_rows, classes.count)

    def _reserve_draws(self, n_rows: int) -> int:
        """The position of the first of `n_rows` unused draws."""
        if self._fitted.score.seed is None:
            return 0
        with self._lock:
            self._drawn += n_rows
            return self._drawn - n_rows

    def _group_codes(self, groups: Any) -> Groups | None:
        """Codes into the calibrated groups; all new groups share one more."""
        known = self._fitted.groups
        if known is None and groups is None:
            return None
        if known is None:
            raise InputError("this calibration has no groups; drop them, or calibrate with groups")
        if groups is None:
            raise InputError("this calibration is per group; give each row's group")
        codes, names = factorize(groups, "groups")
        found = [*map(Classes(len(known), known).find, names)]
        if new := [name for name, code in zip(names, found, strict=True) if code is None]:
            warn(
                f"calibration saw no rows of the groups {preview(new)}; their sets hold every class"
            )
        table = np.array([len(known) if code is None else code for code in found], np.uint32)
        return Groups(table[codes], len(known) + 1)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a JSON file that `load` reads. A failure leaves an existing file whole."""
        _saved.write(path, self._fitted, self._drawn)

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (Calibration,), _saved.to_state(self._fitted, self._drawn)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self._of(*_saved.from_state(state))))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Calibration):
            return NotImplemented
        return _saved.to_state(self._fitted, 0) == _saved.to_state(other._fitted, 0)

    def __hash__(self) -> int:
        return hash((self._fitted.alpha, self._fitted.rows, self.threshold))

    def __repr__(self) -> str:
        return (
            f"<Calibration: rule={self.rule!r}, score={self.score!r}, alpha={self.alpha:g}, "
            f"threshold={self.threshold:.9g}, {self.n_rows:,} rows, {self.guarantee.status}>"
        )


def load(path: str | os.PathLike[str]) -> Calibration:
    """Reads a file that `Calibration.save` wrote. It predicts the same sets, bit for bit.

    Raises:
        InputError: If the file is damaged, or from a newer release.
    """
    return Calibration._of(*_saved.read(path))
