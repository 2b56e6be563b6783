"""Choices made on held-out training rows. None needs a true label."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from partialcp._calibrate.calibrate import calibrate
from partialcp._checks import Rate, as_rate
from partialcp._errors import collected_warnings
from partialcp._inputs.label_sets import LabelSets
from partialcp._native import Array
from partialcp._rules.rank import rows_needed

_BLENDS = (0.5, 0.25, 0.75, 0.0, 1.0)
# A row that a model rules out must not outweigh all others.
_LEAST_MASS = 1e-6


def set_sizes(outputs: Mapping[str, Array], candidates: LabelSets, alpha: Rate) -> dict[str, float]:
    """Returns each score's mean set size under `max`; nothing if the rows are too few."""
    if len(candidates) < rows_needed(1 - as_rate(alpha, "alpha")):
        return {}
    with collected_warnings():  # They would be about calibrations that the user never gets.
        return {
            score: float(calibrate(rows, candidates, alpha, score=score).predict(rows).sizes.mean())
            for score, rows in outputs.items()
        }


def best_score(sizes: Mapping[str, float]) -> str:
    return min(sizes, key=sizes.__getitem__, default="lac")


def best_blend(first: Array, second: Array, candidates: LabelSets) -> float:
    """Returns the share of `second` in the blend that makes the candidates most likely."""
    mask = candidates.to_mask()
    one, other = (np.sum(proba, axis=1, where=mask) + _LEAST_MASS for proba in (first, second))
    return max(_BLENDS, key=lambda share: np.log((1 - share) * one + share * other).sum())
