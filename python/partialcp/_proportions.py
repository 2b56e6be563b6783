"""Observed rates: their intervals, and the test of one against a target."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from partialcp._native import Array


class Proportions(NamedTuple):
    """One rate per slice. A row that covers a share of its votes is that share of a hit."""

    hits: Array
    trials: Array

    @property
    def values(self) -> Array:
        """NaN where there was no trial."""
        return ratio(self.hits, self.trials)

    def intervals(self, confidence: float) -> tuple[Array, Array]:
        """Returns the two ends of each Clopper-Pearson interval."""
        from scipy.special import betaincinv

        hits = self.hits
        misses = self.trials - self.hits
        tail = (1 - confidence) / 2
        low = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0)
        return low, np.where(misses > 0, betaincinv(hits + 1, misses, 1 - tail), 1)

    def shortfall(self, target: float, calibration_rows: Array | float) -> Array:
        """Returns the chance of so few hits, from a threshold that covers at `target` on average.

        Over draws of `n` calibration rows, coverage is at least a Beta((n + 1) target, (n + 1)
        (1 - target)) variable. An infinite `n` stands for a coverage of exactly `target`. A rate
        that reaches the target gets 1.
        """
        from scipy.special import betainc

        low = self.values < target
        if not low.any():
            return np.ones(len(low))
        hits = self.hits[low]
        misses = (self.trials - self.hits)[low]
        n = np.broadcast_to(calibration_rows, low.shape)[low] + 1.0
        # There are at most h hits exactly if coverage is below the (h + 1)-th of as many uniforms.
        chances = 1 - betainc(hits + 1, misses, target)
        fixed = np.isinf(n)
        shapes = np.array([n * target, n * (1 - target), hits + 1, misses])[:, ~fixed]
        distinct, places = np.unique(shapes, axis=1, return_inverse=True)
        chances[~fixed] = _below(*distinct)[places.ravel()]
        found = np.ones(len(low))
        found[low] = chances
        return found


def ratio(parts: Array, wholes: Array) -> Array:
    return np.asarray(parts / np.where(wholes > 0, wholes, np.nan))


def _below(a: Array, b: Array, c: Array, d: Array) -> Array:
    """P(Beta(a, b) < Beta(c, d)), by Gauss-Hermite quadrature over the narrower of the two."""
    from scipy.special import betainc, betaincinv

    # Mirroring both variables swaps their roles.
    a, b, c, d = np.where(a + b > c + d, [d, c, b, a], [a, b, c, d])[..., None]
    levels, weights = _quadrature()
    return np.asarray(betainc(a, b, betaincinv(c, d, levels)) @ weights)


@cache
def _quadrature() -> tuple[Array, Array]:
    from scipy.special import ndtr

    nodes, weights = np.polynomial.hermite_e.hermegauss(32)
    return ndtr(nodes), weights / weights.sum()
