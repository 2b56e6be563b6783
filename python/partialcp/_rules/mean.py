"""The mean of each row's candidates."""

from __future__ import annotations

from dataclasses import dataclass

from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._rules.quantile import QuantileRule


@dataclass(frozen=True)
class Mean(QuantileRule):
    name = "mean"

    def _promise(self, outcome: Outcome) -> Guarantee:
        return Guarantee(
            "conditional",
            f"{outcome.claim()} and in every row the true label scores no worse than the "
            "candidates' mean. Real data break this: the paper measured coverage 0.66 on MSRCv2, "
            "aiming at 0.90.",
        )
