"""Each row's worst candidate."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

from partialcp._checks import as_rate
from partialcp._errors import InputError
from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._rules.quantile import QuantileRule
from partialcp._rules.rank import rank, rows_needed
from partialcp._rules.rule import Goal


@dataclass(frozen=True)
class Max(QuantileRule):
    name = "max"
    covers_candidates = True

    delta: Fraction | None = None
    miss_rate: Fraction | None = None

    def __post_init__(self) -> None:
        if self.delta is not None:
            self._settle(delta=as_rate(self.delta, "delta"))
        if self.miss_rate is not None:
            self._settle(miss_rate=as_rate(self.miss_rate, "miss_rate", ends=True) or None)

    def check(self, goal: Goal) -> None:
        if self.miss_rate and self.miss_rate >= (alpha := min(goal.alphas)):
            raise InputError(
                f"miss_rate={float(self.miss_rate):g} uses up all of alpha={float(alpha):g}; "
                "choose a larger alpha"
            )

    def _level(self, alpha: Fraction) -> Fraction:
        return 1 - alpha + self.miss_rate if self.miss_rate else 1 - alpha

    def _target(self, alpha: Fraction, rows: int, values: int, weight: int, sample: bool) -> int:
        return rank(values, self._level(alpha), None if sample else self.delta)

    def _rows_needed(self, alpha: Fraction) -> int:
        return rows_needed(self._level(alpha), self.delta)

    def guarantee(self, outcome: Outcome) -> Guarantee:
        return self._promise(outcome)

    def _promise(self, outcome: Outcome) -> Guarantee:
        if not self.miss_rate:
            return outcome.proven(self.delta)
        return Guarantee(
            "proven",
            f"{outcome.claim(delta=self.delta)} and at most {float(100 * self.miss_rate):.6g}% of "
            f"candidate sets lack the truth{' in each group' * outcome.grouped}.",
        )
