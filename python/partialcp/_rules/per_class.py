"""A threshold for each class, which is safe whichever of the ambiguous rows are truly its own."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import ClassVar

from partialcp import _core, _native
from partialcp._errors import brief, warn
from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._rules.quantile import QuantileRule, Target
from partialcp._rules.rule import Goal, Passes, Scan, in_groups


@dataclass(frozen=True)
class PerClass(QuantileRule):
    name = "max"
    chosen_by: ClassVar[Mapping[str, object]] = {"per_class": True}
    also_takes = frozenset({"verified", "verified_at_random"})
    covers_candidates = True

    def _native(self, goal: Goal) -> _native.Rule:
        return _native.Rule("per_class", levels=_levels(goal))

    def _strata_per_group(self, scan: Scan, goal: Goal) -> int:
        return scan.n_classes * len(goal.alphas)

    def _targets(self, summary: _core.Summary, goal: Goal, sample: bool = False) -> list[Target]:
        counts, levels = summary.counts(), _levels(goal)
        n_classes = len(counts) // (len(summary.rows()) * len(levels))
        return [
            (stratum, levels[stratum // n_classes % len(levels)][0] * (values + 1))
            for stratum, (values, _) in enumerate(counts)
        ]

    def _warn_of_full_sets(self, passes: Passes, goal: Goal) -> None:
        strata = product(passes.groups, range(len(goal.alphas)), passes.labels)
        totals = zip(self._targets(passes.summary, goal), passes.summary.counts(), strict=True)
        short: dict[int, list[tuple[object, object]]] = {}
        for (group, at, label), ((_, target), (_, weight)) in zip(strata, totals, strict=True):
            if weight < target:
                short.setdefault(at, []).append((label, group))
        for at, classes in sorted(short.items()):
            shown = ", ".join(f"{brief(label)}{in_groups([group])}" for label, group in classes[:8])
            more = f" and {len(classes) - 8:,} more" if len(classes) > 8 else ""
            warn(
                f"per_class at alpha={float(goal.alphas[at]):g} needs "
                f"{self._rows_needed(goal.alphas[at]):,} rows whose only candidate is the class; "
                f"these classes have fewer, and are in every set: {shown}{more}"
            )

    def guarantee(self, outcome: Outcome) -> Guarantee:
        return self._promise(outcome)

    def _promise(self, outcome: Outcome) -> Guarantee:
        return outcome.proven(per_class=True)


def _levels(goal: Goal) -> list[tuple[int, int]]:
    # The core's weights have 64 bits. A finer level is rounded up, which only adds coverage.
    finest = 2**62
    return [
        (hit, whole) if whole <= finest else (-(-hit * finest // whole), finest)
        for hit, whole in ((1 - alpha).as_integer_ratio() for alpha in goal.alphas)
    ]
