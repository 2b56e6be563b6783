"""A blend of each row's best and worst candidate."""

from __future__ import annotations

from dataclasses import dataclass

from partialcp import _native
from partialcp._checks import as_rate
from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._rules.quantile import QuantileRule
from partialcp._rules.rule import Goal


@dataclass(frozen=True)
class Mix(QuantileRule):
    name = "mix"

    mu: float = 0.5

    def __post_init__(self) -> None:
        self._settle(mu=float(as_rate(self.mu, "mu", ends=True)))

    def _native(self, goal: Goal) -> _native.Rule:
        return _native.Rule(self.name, mu=self.mu)

    def _promise(self, outcome: Outcome) -> Guarantee:
        if self.mu == 0:
            return outcome.proven()
        return outcome.unproved(
            "with mu above 0 a row's value can be better than the true label's score. Use \"max\""
        )
