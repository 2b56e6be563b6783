"""The debiased rule's tests, on the core's sums. The proof is in docs/guarantees.md."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from partialcp._errors import AssumptionError
from partialcp._native import Array
from partialcp._rank import first_true

_BETS = 0.5 ** np.arange(1, 13)
_PENALTIES = -_BETS - np.log1p(-_BETS)

#: How often each check may refuse data that meet the assumptions.
FALSE_ALARMS = 0.001
_CONFIDENCE_BINS = 10
_ROWS_PER_BIN = 50


class Evidence:
    """One group's sums, in the core's units: `G = (K - 1) H` and `U = (K - 1) u`."""

    def __init__(self, at_cuts: Array, sizes: Array, n_classes: int) -> None:
        self._g, self._gg, self._gu = at_cuts.T
        self._sizes = sizes
        rows, size, squared_size = sizes.sum(axis=0)
        self.n_rows = int(rows)
        self._u = rows * n_classes - size
        self._uu = rows * n_classes**2 - 2 * n_classes * size + squared_size
        self._scale = (n_classes - 1) * (1 + (n_classes - 1) / 4)

    def _log_e_values(self, coverage: float) -> Array:
        """At each cut, the evidence that coverage is above `coverage`."""
        total = self._g - coverage * self._u
        squares = self._gg - 2 * coverage * self._gu + coverage**2 * self._uu
        return _log_e_values(total / self._scale, squares / self._scale**2)

    def passed_cuts(self, level: Fraction, delta: Fraction) -> int:
        """How many cuts, from the largest sets on, are shown to cover."""
        shown = self._log_e_values(float(level)) >= -math.log(delta)
        return len(shown) if shown.all() else int(np.argmin(shown))

    def rows_needed(self, level: Fraction, delta: Fraction) -> int:
        """About how many rows like these it takes to show that even full sets cover."""
        gain = float(1 - level) / self._scale
        mean, square = gain * self._u / self.n_rows, gain**2 * self._uu / self.n_rows

        def suffices(n: int) -> bool:
            return bool(_log_e_values(np.array(n * mean), np.array(n * square)) >= -math.log(delta))

        return first_true(suffices, 1, 2**62)

    def check(self, false_alarms: float, where: str) -> None:
        """Raises if the data contradict either assumption."""
        if self._log_e_values(1.0).max() > math.log(len(self._g) / false_alarms):
            found = "the model predicts the false candidates, so they are not uniformly random"
        elif self._size_p_value() < false_alarms:
            found = "the number of candidates depends on the model's confidence"
        else:
            return
        raise AssumptionError(
            f'rule="debiased" does not hold for these rows{where}: {found}. '
            'Use rule="max", which needs no such assumption.'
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
        statistic = ((size - rows * mean)[used] ** 2 / rows[used]).sum() / variance
        return float(chdtrc(used.sum() - 1, statistic))


def _log_e_values(total: Array, squares: Array) -> Array:
    exponents = total[..., None] * _BETS - squares[..., None] * _PENALTIES
    return np.asarray(np.logaddexp.reduce(exponents, axis=-1) - math.log(len(_BETS)))
