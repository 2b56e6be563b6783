"""Rules that take one candidate of each row, so that the conformal lemma applies as it is."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real

from partialcp import _core, _native
from partialcp._checks import as_rate
from partialcp._errors import InputError, Keyword, Message, brief, warn
from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._rules.quantile import QuantileRule
from partialcp._rules.rank import level_of, rank, rows_needed
from partialcp._rules.rule import Goal, Passes, Scan, in_groups


@dataclass(frozen=True)
class ExtremeRule(QuantileRule):
    also_takes = frozenset({"p_values", "sample_weight"})

    delta: Fraction | None = None
    max_weight: float | None = None

    def __post_init__(self) -> None:
        if self.delta is not None:
            self._settle(delta=as_rate(self.delta, "delta"))
        if (bound := self.max_weight) is None:
            return
        if isinstance(bound, bool) or not (
            isinstance(bound, Real) and 1e-290 < float(bound) < 1e290
        ):
            raise InputError(f"max_weight must be a finite number above 0, not {brief(bound)}")
        if self.delta is not None:
            raise InputError("sample_weight is not proved with delta; drop one or the other")
        self._settle(max_weight=float(bound))

    def _level(self, alpha: Fraction) -> Fraction:
        return level_of(alpha - self.miss_rate if self.miss_rate else alpha)

    def _native(self, scan: Scan, goal: Goal) -> _native.Rule:
        return _native.Rule(self.name, max_weight=self.max_weight)

    def _target(self, alpha: Fraction, rows: int, values: int, weight: int, sample: bool) -> int:
        if self.max_weight is None:
            return rank(values, self._level(alpha), None if sample else self.delta)
        # The test row may weigh as much as the bound.
        return math.ceil(self._level(alpha) * (weight + _core.weight_units(self.max_weight)))

    def _rows_needed(self, alpha: Fraction) -> int:
        return rows_needed(self._level(alpha), self.delta)

    def _warn_of_full_sets(self, passes: Passes, goal: Goal) -> None:
        if self.max_weight is None:
            return super()._warn_of_full_sets(passes, goal)
        totals = [*zip(passes.groups, passes.summary.counts(), strict=True)]
        for alpha in goal.alphas:
            if short := [g for g, (_, w) in totals if self._target(alpha, 0, 0, w, False) > w]:
                needed = float(self._level(alpha) / (1 - self._level(alpha))) * self.max_weight
                problem = (
                    f"too little weight for alpha={float(alpha):g}{in_groups(short)}, so sets hold "
                    f"every class: the rows must weigh {needed:,.4g} in all; add rows, or clip the "
                    "weights at a smaller "
                )
                warn(Message(problem, Keyword("max_weight")))
        return None

    def guarantee(self, outcome: Outcome) -> Guarantee:
        if self.max_weight is None:
            return self._promise(outcome)
        promise = self._promise(outcome._replace(shifted=True)).text
        return Guarantee(
            "conditional",
            f"{promise} The weights must be the ratio of test to calibration density at a row's "
            f"features, and at most {self.max_weight:g} for every test row; labels and candidates "
            "must depend on the features as before. The weights leave "
            f"{outcome.findings.effective_rows or 0:,.0f} effective rows.",
        )
