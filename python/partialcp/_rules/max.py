"""Each row's worst candidate."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction

from partialcp._checks import as_rate
from partialcp._errors import InputError
from partialcp._rules.extreme import ExtremeRule
from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._rules.rule import Goal


@dataclass(frozen=True)
class Max(ExtremeRule):
    name = "max"
    also_takes = ExtremeRule.also_takes | {"verified", "verified_at_random"}
    promised = "candidates"

    miss_rate: Fraction | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.miss_rate is not None:
            self._settle(miss_rate=as_rate(self.miss_rate, "miss_rate", ends=True) or None)

    def without_miss_rate(self) -> Max:
        return replace(self, miss_rate=None)

    def check(self, goal: Goal) -> None:
        if self.miss_rate and self.miss_rate >= (alpha := min(goal.alphas)):
            raise InputError(
                f"a miss_rate of {float(self.miss_rate):g} uses up all of alpha={float(alpha):g}; "
                "choose a larger alpha"
            )

    def _promise(self, outcome: Outcome) -> Guarantee:
        return outcome.covering_candidates(self.delta, self.miss_rate)
