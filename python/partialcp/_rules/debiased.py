"""Tests of coverage that discount uniformly random false candidates; see docs/guarantees.md."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from partialcp import _core
from partialcp._checks import as_rate
from partialcp._errors import AssumptionError, InputError, Keyword, Message, warn
from partialcp._native import Array
from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._rules.rank import first_true
from partialcp._rules.rule import (
    FALSE_ALARMS,
    Goal,
    Memory,
    Passes,
    Rule,
    Scan,
    Solution,
    in_groups,
)
from partialcp._scores import SCORES, Score

_MAX_GRID = 4096
_BETS = 0.5 ** np.arange(1, 13)
_PENALTIES = -_BETS - np.log1p(-_BETS)

_CONFIDENCE_BINS = 10
_ROWS_PER_BIN = 50


@dataclass(frozen=True)
class Debiased(Rule):
    name = "debiased"

    delta: Fraction = Fraction(1, 20)
    grid: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        self._settle(delta=as_rate(self.delta, "delta"))
        if self.grid is not None:
            self._settle(grid=_as_grid(self.grid))

    @classmethod
    def suits(cls, score: str, keywords: Mapping[str, object]) -> bool:
        return SCORES[score].complements or keywords.get("grid") is not None

    def keywords(self) -> dict[str, Any]:
        return {"delta": self.delta}  # Once the threshold is found, the grid has no more to say.

    def check(self, goal: Goal) -> None:
        if not self.suits(goal.score.name, vars(self)):
            raise InputError(
                Message(
                    f'the rule "debiased" has no natural grid for the score {goal.score.name!r}; ',
                    "pass ",
                    Keyword("grid"),
                    " with the thresholds to try, chosen without looking at the calibration rows",
                )
            )

    def summarise(
        self, scan: Scan, goal: Goal, memory: Memory, plan: _core.Plan | None
    ) -> _core.DebiasedSums:
        if scan.classes.count < 2:
            raise InputError('the rule "debiased" needs at least 2 classes; use "max"')
        min_conformities = _min_conformities(self.grid, goal.score)
        return _core.debiased_sums(scan.rows, scan.scoring, min_conformities, scan.threads)

    def solve(self, passes: Passes, goal: Goal) -> Solution:
        by_group = [
            GroupSums(at_thresholds, sizes, passes.classes.count)
            for at_thresholds, sizes in passes.summary.by_group()
        ]
        for group, sums in zip(passes.groups, by_group, strict=True):
            sums.check(FALSE_ALARMS / len(by_group), in_groups([group]))
        levels = [1 - alpha for alpha in goal.alphas]
        passed = np.array([[each.n_passed(at, self.delta) for at in levels] for each in by_group])
        for alpha, counts in zip(goal.alphas, passed.T, strict=True):
            failed = np.flatnonzero(counts == 0).tolist()
            if failed:
                where = in_groups([passes.groups[group] for group in failed])
                cause = by_group[failed[0]].shortfall(1 - alpha, self.delta)
                warn(f"at alpha={float(alpha):g}{where}, {cause}; the sets hold every class")
        min_conformities = np.array([-math.inf, *_min_conformities(self.grid, goal.score)])
        return Solution(min_conformities[passed][..., None], [each.n_rows for each in by_group])

    def guarantee(self, outcome: Outcome) -> Guarantee:
        return Guarantee(
            "conditional",
            f"{outcome.claim(delta=self.delta)}, false candidates are picked uniformly at random, "
            "and the number of candidates is independent of the features and the true label. The "
            "checks of these assumptions passed, which does not prove them.",
        )


def _as_grid(thresholds: Any) -> tuple[float, ...]:
    try:
        grid = sorted(set(map(float, thresholds)))
    except (TypeError, ValueError):
        grid = []
    if not (1 <= len(grid) <= _MAX_GRID and all(map(math.isfinite, grid))):
        raise InputError(f"grid must list from 1 to {_MAX_GRID:,} finite thresholds")
    return tuple(grid)


@lru_cache(maxsize=8)
def _min_conformities(grid: tuple[float, ...] | None, score: Score) -> list[float]:
    """Returns the rising conformities at which to test; by default evenly spaced in logit."""
    if grid is None:
        return [1 / (1 + math.exp(16 - step / 16)) for step in range(513)]
    return sorted(set(map(score.conformity, grid)))


class GroupSums:
    """One group's sums, in the core's units: `G = (K - 1) H` and `U = (K - 1) u`."""

    def __init__(self, at_thresholds: Array, sizes: Array, n_classes: int) -> None:
        self._g, self._gg, self._gu = at_thresholds.T
        self._sizes = sizes
        rows, size, squared_size = sizes.sum(axis=0)
        self.n_rows = int(rows)
        self._u = rows * n_classes - size
        self._uu = rows * n_classes**2 - 2 * n_classes * size + squared_size
        self._scale = (n_classes - 1) * (1 + (n_classes - 1) / 4)

    def _log_e_values(self, coverage: float) -> Array:
        """Returns, at each threshold, the evidence that coverage is above `coverage`."""
        total = self._g - coverage * self._u
        squares = self._gg - 2 * coverage * self._gu + coverage**2 * self._uu
        return _log_e_values(total / self._scale, squares / self._scale**2)

    def n_passed(self, level: Fraction, delta: Fraction) -> int:
        """Counts the thresholds, from the largest sets on, that are shown to cover."""
        shown = self._log_e_values(float(level)) >= -math.log(delta)
        return len(shown) if shown.all() else int(np.argmin(shown))

    def shortfall(self, level: Fraction, delta: Fraction) -> str:
        """Says why no threshold passed."""
        gain = float(1 - level) / self._scale
        mean = gain * self._u / self.n_rows
        square = gain**2 * self._uu / self.n_rows

        def suffices(n: int) -> bool:
            return bool(_log_e_values(np.array(n * mean), np.array(n * square)) >= -math.log(delta))

        needed = first_true(suffices, 1, 2**62)
        if self.n_rows < needed < 2**62:
            return f"about {needed:,} rows are needed, and there are {self.n_rows:,}"
        return "even the largest threshold of the grid is not shown to cover"

    def check(self, false_alarms: float, where: str) -> None:
        """Raises if the data contradict either assumption."""
        if self._log_e_values(1.0).max() > math.log(2 * len(self._g) / false_alarms):
            found = "the model predicts the false candidates, so they are not uniformly random"
        # This p-value is approximate, so its half of the false alarms has a wide margin.
        elif self._size_p_value() < false_alarms / 10:
            found = "the number of candidates depends on the model's confidence"
        else:
            return
        raise AssumptionError(
            f'the rule "debiased" does not hold for these rows{where}: {found}. '
            'Use "max", which needs no such assumption.'
        )

    def _size_p_value(self) -> float:
        """Tests that the mean number of candidates is the same at every top probability."""
        from scipy.special import chdtrc

        # The pooling looks at the model's outputs alone, so it is fixed as far as sizes go.
        counts = self._sizes[:, 0]
        n_bins = min(_CONFIDENCE_BINS, self.n_rows // _ROWS_PER_BIN)
        pooled = ((np.cumsum(counts) - counts / 2) * n_bins // self.n_rows).astype(np.intp)
        rows, size, squares = (np.bincount(pooled, column) for column in self._sizes.T)
        mean = size.sum() / self.n_rows
        variance = squares.sum() / self.n_rows - mean**2
        used = rows > 0
        if used.sum() < 2 or variance <= 0:
            return 1.0
        # A bin's own spread keeps a few large sets from looking like a trend.
        spread = np.maximum(rows * variance, squares - 2 * mean * size + rows * mean**2)
        statistic = ((size - rows * mean)[used] ** 2 / spread[used]).sum()
        return float(chdtrc(used.sum() - 1, statistic))


def _log_e_values(total: Array, squares: Array) -> Array:
    exponents = total[..., None] * _BETS - squares[..., None] * _PENALTIES
    return np.asarray(np.logaddexp.reduce(exponents, axis=-1) - math.log(len(_BETS)))
