"""The public face of a predictor."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partialcp._inputs.batch import Batch
from partialcp._inputs.label_sets import LabelSets
from partialcp._predict import saved
from partialcp._predict.predictor import Predictor
from partialcp._rules.guarantee import Guarantee


class Calibration:
    """A threshold with its guarantee. Get one from `calibrate` or `load`."""

    __module__ = "partialcp"

    _predictor: Predictor

    def __init__(self) -> None:
        raise TypeError("use partialcp.calibrate or partialcp.load")

    @property
    def threshold(self) -> float:
        """The largest score in a set; inf if the rows were too few. Of several, the largest.

        It is for people: prediction compares the exact probability behind it.
        """
        return self._predictor.score.threshold(float(self._predictor.cuts.min()))

    @property
    def thresholds(self) -> dict[Any, float]:
        """The threshold by group, by class, or by `(group, class)`; else under the key None."""
        own = self._predictor
        labels = own.classes.labels if own.per_class else [None]
        both = own.groups is not None and own.per_class
        return {
            (group, label) if both else label if group is None else group: own.score.threshold(c)
            for group, cuts in zip(own.groups or [None], own.cuts.tolist(), strict=True)
            for label, c in zip(labels, cuts, strict=True)
        }

    @property
    def n_rows(self) -> int:
        """The number of calibration rows."""
        return sum(self._predictor.rows)

    @property
    def effective_rows(self) -> float:
        """`n_rows`; with `sample_weight`, how many rows of equal weight would say as much."""
        weighted = self._predictor.findings.effective_rows
        return float(self.n_rows) if weighted is None else weighted

    @property
    def alpha(self) -> float:
        """The share of misses allowed."""
        return float(self._predictor.alpha)

    @property
    def rule(self) -> str:
        """The name of the rule."""
        return self._predictor.rule.name

    @property
    def cover(self) -> str:
        """What sets are to hold: the `truth`, or `any` acceptable answer."""
        return str(self._predictor.rule.chosen_by.get("cover", "truth"))

    @property
    def score(self) -> str:
        """The name of the score."""
        return self._predictor.score.name

    @property
    def classes(self) -> list[Any]:
        """The label of each column."""
        return list(self._predictor.classes.labels)

    @property
    def guarantee(self) -> Guarantee:
        """What the sets promise, and under which conditions."""
        return self._predictor.guarantee()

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
        batch = Batch(proba, candidates, groups=groups, ids=ids, draws=draws)
        return self._predictor.predict(batch, allow_empty, seed=seed, check=check, threads=threads)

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
        batch = Batch(proba, groups=groups, ids=ids, draws=draws)
        return self._predictor.p_values(batch, seed=seed, check=check, threads=threads)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a JSON file that `load` reads. A failure leaves an existing file whole."""
        saved.write(path, self._predictor)

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (Calibration,), saved.to_state(self._predictor)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._predictor = saved.from_state(state)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Calibration):
            return NotImplemented
        return saved.identity(self._predictor) == saved.identity(other._predictor)

    def __hash__(self) -> int:
        return hash((self._predictor.alpha, self._predictor.rows, self.threshold))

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
    return calibration_of(saved.read(path))


def calibration_of(predictor: Predictor) -> Calibration:
    calibration = Calibration.__new__(Calibration)
    calibration._predictor = predictor
    return calibration


def voided(calibration: Calibration, reason: str) -> Calibration:
    """A copy that promises nothing, because of `reason`, a clause."""
    own = calibration._predictor
    findings = own.findings._replace(broken=(*own.findings.broken, reason))
    return calibration_of(replace(own, findings=findings))


def predictor_of(calibration: Calibration) -> Predictor:
    return calibration._predictor
