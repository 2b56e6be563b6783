"""Every candidate, with its share of its row's weight."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction

from partialcp import _core
from partialcp._checks import as_rate
from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._rules.quantile import QuantileRule
from partialcp._rules.rank import first_true


@dataclass(frozen=True)
class Weighted(QuantileRule):
    name = "weighted"
    also_takes = frozenset({"weights"})

    delta: Fraction | None = None

    def __post_init__(self) -> None:
        if self.delta is not None:
            self._settle(delta=as_rate(self.delta, "delta"))

    @property
    def saved_version(self) -> int:
        return 2 if self.delta else 1

    def _target(self, alpha: Fraction, rows: int, values: int, weight: int, sample: bool) -> int:
        if self.delta is None or sample:
            return math.ceil((rows + 1) * _core.ROW_WEIGHT * (1 - alpha))
        delta, total = self.delta, rows * _core.ROW_WEIGHT
        too_much = first_true(lambda lost: not _passes(lost, rows, alpha, delta), 0, total)
        return total - too_much + 1

    def _rows_needed(self, alpha: Fraction) -> int:
        if (delta := self.delta) is None:
            return super()._rows_needed(alpha)
        return first_true(lambda rows: _passes(0, rows, alpha, delta), 1, 2**63)

    def guarantee(self, outcome: Outcome) -> Guarantee:
        return outcome.proven(self.delta) if outcome.findings.precise else self._promise(outcome)

    def _promise(self, outcome: Outcome) -> Guarantee:
        claim = outcome.claim("a label drawn by the weights", self.delta).removesuffix(".")
        return Guarantee(
            "conditional",
            f"{claim}. That is the true label's coverage only if the weights are its distribution.",
        )


def _passes(lost: int, rows: int, alpha: Fraction, delta: Fraction) -> bool:
    """The Hoeffding-Bentkus test that the mean loss is below `alpha`, given the weight lost."""
    from scipy.special import betaincc, rel_entr

    if not rows or (loss := Fraction(lost, rows * _core.ROW_WEIGHT)) >= alpha:
        return False
    divergence = rel_entr(float(loss), float(alpha)) + rel_entr(float(1 - loss), float(1 - alpha))
    misses = math.ceil(loss * rows)
    tail = betaincc(misses + 1.0, float(rows - misses), float(alpha)) if misses < rows else 1.0
    # The margins keep rounding from passing a test that exact arithmetic would fail.
    hoeffding = math.exp(-rows * (divergence - 1e-15))
    return bool(min(hoeffding, math.e * tail) <= float(delta) * (1 - 1e-9))
