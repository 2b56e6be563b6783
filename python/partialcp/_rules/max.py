"""Rules that take one candidate of each row, so that the conformal lemma applies as it is."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Real

from partialcp import _core, _native
from partialcp._checks import as_rate
from partialcp._errors import InputError, Keyword, Message, brief, warn
from partialcp._rules.by_class import ClassRule
from partialcp._rules.guarantee import Guarantee, Outcome, with_full_stop
from partialcp._rules.quantile import QuantileRule, Target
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
        bound = self.max_weight
        if bound is None:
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
        totals = list(zip(passes.groups, passes.summary.counts(), strict=True))
        for alpha in goal.alphas:
            short = [g for g, (_, w) in totals if self._target(alpha, 0, 0, w, False) > w]
            if short:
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


@dataclass(frozen=True)
class Max(ExtremeRule):
    """Takes each row's worst candidate."""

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
        alpha = min(goal.alphas)
        if self.miss_rate and self.miss_rate >= alpha:
            raise InputError(
                f"a miss_rate of {float(self.miss_rate):g} uses up all of alpha={float(alpha):g}; "
                "choose a larger alpha"
            )

    def _promise(self, outcome: Outcome) -> Guarantee:
        return outcome.covering_candidates(self.delta, self.miss_rate)


@dataclass(frozen=True)
class MaxByClass(ClassRule):
    """Finds thresholds that are safe whichever class each ambiguous row is truly of."""

    name = "max"
    chosen_by = ("per_class", "class_groups")
    also_takes = frozenset({"verified", "verified_at_random"})
    promised = "candidates"
    counted_rows = "rows with no candidate outside it"

    def _native(self, scan: Scan, goal: Goal) -> _native.Rule:
        grouping = None if self.per_class else self.grouping(scan.classes)
        codes = None if grouping is None else grouping.codes
        return _native.Rule("per_class", levels=_levels(goal), class_groups=codes)

    def _targets(self, summary: _core.Summary, goal: Goal, sample: bool = False) -> list[Target]:
        counts = summary.counts()
        levels = _levels(goal)
        n_class_groups = len(counts) // (len(summary.rows()) * len(levels))
        return [
            (stratum, levels[stratum // n_class_groups % len(levels)][0] * (values + 1))
            for stratum, (values, _) in enumerate(counts)
        ]

    def _promise(self, outcome: Outcome) -> Guarantee:
        return outcome.covering_candidates()


def _levels(goal: Goal) -> list[tuple[int, int]]:
    # The core's weights have 64 bits. A finer level is rounded up, which only adds coverage.
    finest = 2**62
    return [
        (hit, whole) if whole <= finest else (-(-hit * finest // whole), finest)
        for hit, whole in ((1 - alpha).as_integer_ratio() for alpha in goal.alphas)
    ]


@dataclass(frozen=True)
class AnyCandidate(ExtremeRule):
    """Takes each row's best candidate, where any candidate is an acceptable answer."""

    name = "min"
    chosen_by = ("cover",)
    promised = "any"
    needs_one_answer = True

    cover: str = "any"

    @property
    def why_labels_are_needed(self) -> str:
        return "a row with no label would count as answered by any class"

    @classmethod
    def is_chosen(cls, name: str, given: Mapping[str, object]) -> bool:
        # The default rule gives way, so that `cover` needs no second keyword.
        return name in (cls.name, Max.name) and given.get("cover") == "any"

    def _promise(self, outcome: Outcome) -> Guarantee:
        if outcome.findings.votes:
            return outcome.conditional(
                outcome.claim("at least one of an item's answers", self.delta),
                "That is an acceptable answer only if all answers are, which votes do not promise",
            )
        claim = with_full_stop(outcome.claim("at least one acceptable answer", self.delta))
        return Guarantee(
            "proven",
            f"{claim} This is for test rows that have such an answer, and says nothing of one true "
            "label.",
        )
