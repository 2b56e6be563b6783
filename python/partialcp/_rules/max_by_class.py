"""`max` by class: thresholds that are safe whichever class each ambiguous row is truly of."""

from __future__ import annotations

from dataclasses import dataclass

from partialcp import _core, _native
from partialcp._rules.by_class import ClassRule
from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._rules.quantile import Target
from partialcp._rules.rule import Goal, Scan


@dataclass(frozen=True)
class MaxByClass(ClassRule):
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
        counts, levels = summary.counts(), _levels(goal)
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
