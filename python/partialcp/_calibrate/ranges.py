"""What candidates alone say of the true labels' threshold, and which rows can still move it."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from partialcp import _core
from partialcp._calibrate.passes import calibrate_source, in_memory
from partialcp._calibrate.settings import Settings
from partialcp._errors import collected_warnings
from partialcp._inputs import set_forms
from partialcp._inputs.batch import Batch
from partialcp._inputs.classes import Classes
from partialcp._inputs.core_rows import sets_of
from partialcp._inputs.matrix import Matrix
from partialcp._native import Array, Rows, Scoring
from partialcp._predict.calibration import Calibration
from partialcp._predict.fitted import Predicting
from partialcp._rules.findings import Findings
from partialcp._scores import make_score

_MEASURED_CELLS = 1 << 17
_FEWEST_MEASURED = 200
_AS_GIVEN = make_score("precomputed", False, None, None, False, None)


class Ranges(NamedTuple):
    """The conformities of each row's worst and best candidate. The true label's lies between."""

    worst: Array
    best: Array
    #: Each row's group, counted from 0.
    codes: Array
    sample_weight: Array | None

    def min_conformities(self, conformities: Array, n_groups: int, settings: Settings) -> Array:
        """Returns each group's threshold, if these were the true labels' conformities."""
        goal = settings.goal._replace(score=_AS_GIVEN)
        plain = replace(settings, goal=goal, classes=None, p_values=False, fills_unlabelled=False)
        labels = np.zeros(len(conformities), np.int32)
        batch = Batch(
            -conformities[:, None], labels, groups=self.codes, sample_weight=self.sample_weight
        )
        min_conformities = np.full(n_groups, -np.inf)
        if len(conformities):
            with collected_warnings():
                found = calibrate_source(in_memory(batch, plain), plain)[0]
            min_conformities[np.array(found._groups)] = found._min_conformities[:, 0]
        return min_conformities

    def bounds(self, n_groups: int, settings: Settings) -> Bounds:
        safe = self.min_conformities(self.worst, n_groups, settings)
        optimistic = self.min_conformities(self.best, n_groups, settings)
        # Once a group's two thresholds meet, no label can move them.
        is_open = (self.worst < self.best) & (safe < optimistic)[self.codes]
        is_open &= (self.worst < optimistic[self.codes]) & (self.best > safe[self.codes])
        return Bounds(safe, optimistic, is_open)


class Bounds(NamedTuple):
    #: By group: the thresholds of `max` and of `min`. The true labels' threshold lies between.
    safe: Array
    optimistic: Array
    #: By row: whether its label can change the threshold.
    is_open: Array

    def mean_sizes(self, matrix: Matrix, codes: Array, settings: Settings) -> tuple[float, float]:
        """Returns these rows' mean set size under the safe thresholds, and the optimistic."""
        rows = spaced_rows(matrix)
        batch = Batch(matrix.take(rows)._replace(names=None), groups=codes[rows])

        def mean_size(min_conformities: Array) -> float:
            calibration = Calibration._of(
                _rule=settings.rule,
                _score=settings.goal.score,
                _classes=Classes(matrix.n_columns),
                _findings=Findings(False),
                _groups=tuple(range(len(min_conformities))),
                _rows=(1,) * len(min_conformities),
                _min_conformities=min_conformities[:, None],
            )
            with collected_warnings():
                return float(calibration._predict(batch, Predicting()).sizes.mean())

        return mean_size(self.safe), mean_size(self.optimistic)


def spaced_rows(matrix: Matrix) -> Array:
    """Returns enough of the rows to measure set sizes on."""
    step = min(
        matrix.n_rows * matrix.n_columns // _MEASURED_CELLS, matrix.n_rows // _FEWEST_MEASURED
    )
    return np.arange(0, matrix.n_rows, max(step, 1))


def conformity_ranges(rows: Rows, scoring: Scoring) -> tuple[Array, Array]:
    """Returns the conformity of each row's worst candidate, and of its best."""
    conformities = _core.candidate_conformities(rows, scoring, None)
    starts = set_forms.offsets_of(set_forms.sizes_of(sets_of(rows)))[:-1]
    return np.minimum.reduceat(conformities, starts), np.maximum.reduceat(conformities, starts)
