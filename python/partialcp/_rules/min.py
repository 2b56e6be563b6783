"""Each row's best candidate."""

from __future__ import annotations

from dataclasses import dataclass

from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._rules.quantile import QuantileRule


@dataclass(frozen=True)
class Min(QuantileRule):
    name = "min"

    def _promise(self, outcome: Outcome) -> Guarantee:
        return outcome.unproved(
            'the best candidate often scores better than the true label. Use "max", or where any '
            'candidate is an acceptable answer, cover "any"'
        )
