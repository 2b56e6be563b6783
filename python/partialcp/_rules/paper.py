"""The paper's other rules, which have no proof from the candidates alone."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

from partialcp import _native
from partialcp._checks import as_rate
from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._rules.quantile import QuantileRule
from partialcp._rules.rank import rank
from partialcp._rules.rule import Goal, Scan


@dataclass(frozen=True)
class Mean(QuantileRule):
    """Takes the mean score of each row's candidates."""

    name = "mean"

    def _promise(self, outcome: Outcome) -> Guarantee:
        return Guarantee(
            "conditional",
            f"{outcome.claim()} and in every row the true label scores no worse than the "
            "candidates' mean. Real data break this: the paper measured coverage 0.66 on MSRCv2, "
            "aiming at 0.90.",
        )


@dataclass(frozen=True)
class All(QuantileRule):
    """Pools every candidate of every row."""

    name = "all"
    also_takes = frozenset()

    def _target(self, alpha: Fraction, rows: int, values: int, weight: int, sample: bool) -> int:
        # More values than rows must not hide that the rows are too few.
        return weight + 1 if rank(rows, 1 - alpha) > rows else rank(values, 1 - alpha)

    def _promise(self, outcome: Outcome) -> Guarantee:
        if outcome.score.name == "lac" and outcome.min_conformities.max() <= 0.5:
            return Guarantee(
                "conditional",
                f"{outcome.claim()} and the true labels would give a threshold of at most 0.5, "
                "which takes an accurate model.",
            )
        return outcome.unproved(
            "pooling all candidates is proved only for the score lac, with a threshold from 0.5 "
            'up. Use "max"'
        )


@dataclass(frozen=True)
class Min(QuantileRule):
    """Takes each row's best candidate."""

    name = "min"

    def _promise(self, outcome: Outcome) -> Guarantee:
        return outcome.unproved(
            'the best candidate often scores better than the true label. Use "max", or where any '
            'candidate is an acceptable answer, cover "any"'
        )


@dataclass(frozen=True)
class Mix(QuantileRule):
    """Blends each row's best and worst candidate."""

    name = "mix"

    mu: float = 0.5

    def __post_init__(self) -> None:
        self._settle(mu=float(as_rate(self.mu, "mu", ends=True)))

    def _native(self, scan: Scan, goal: Goal) -> _native.Rule:
        return _native.Rule(self.name, mu=self.mu)

    def _promise(self, outcome: Outcome) -> Guarantee:
        if self.mu == 0:
            return outcome.covering_candidates()
        return outcome.unproved(
            "with mu above 0 a row's value can be better than the true label's score. Use \"max\""
        )
