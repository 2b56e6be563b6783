"""Every candidate, with its share of its row's weight."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from partialcp import _core
from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._rules.quantile import QuantileRule


@dataclass(frozen=True)
class Weighted(QuantileRule):
    name = "weighted"
    also_takes = frozenset({"weights"})

    def _target(self, alpha: Fraction, rows: int, values: int, weight: int, sample: bool) -> int:
        return math.ceil((rows + 1) * _core.ROW_WEIGHT * (1 - alpha))

    def _promise(self, outcome: Outcome) -> Guarantee:
        return Guarantee(
            "conditional",
            f"{outcome.claim('a label drawn by the weights')}. That is the true label's coverage "
            "only if the weights are its distribution.",
        )
