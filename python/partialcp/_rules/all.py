"""Every candidate of every row, pooled."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._rules.quantile import QuantileRule
from partialcp._rules.rank import rank


@dataclass(frozen=True)
class All(QuantileRule):
    name = "all"
    also_takes = frozenset()

    def _target(self, alpha: Fraction, rows: int, values: int, weight: int, sample: bool) -> int:
        # More values than rows must not hide that the rows are too few.
        return weight + 1 if rank(rows, 1 - alpha) > rows else rank(values, 1 - alpha)

    def _promise(self, outcome: Outcome) -> Guarantee:
        if outcome.score.name == "lac" and outcome.cuts.max() <= 0.5:
            return Guarantee(
                "conditional",
                f"{outcome.claim()} and the true labels would give a threshold of at most 0.5, "
                "which takes an accurate model.",
            )
        return outcome.unproved(
            "pooling all candidates is proved only for the score lac, with a threshold from 0.5 "
            'up. Use "max"'
        )
