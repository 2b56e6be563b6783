"""The search that all rules share whose threshold is a quantile of the rows' values."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from partialcp import _core, _native
from partialcp._errors import InputError, warn
from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._rules.rank import first_true, level_of, rank, rows_needed
from partialcp._rules.rule import Goal, Memory, Passes, Rule, Scan, Solution, in_groups

# Below this many rows, keeping every value costs less than a sample would save.
_SAMPLE_FROM = 1 << 15
# A first pass over a stream cannot count the groups, so it shares its memory among this many.
_GUESSED_GROUPS = 256

#: A stratum, and the weight that its values must reach.
Target = tuple[int, int]


@dataclass(frozen=True)
class QuantileRule(Rule):
    """By default each row has one value, from the core's rule of the same name."""

    also_takes = frozenset({"p_values"})

    def guarantee(self, outcome: Outcome) -> Guarantee:
        if self.per_class:
            outcome = outcome._replace(class_scope="true class")
        elif self.class_groups is not None:
            outcome = outcome._replace(class_scope="group of classes")
        # With one label per row, every such rule is plain split conformal prediction.
        if outcome.findings.precise:
            return outcome.covering_candidates(self.delta)
        return self._promise(outcome)

    @abstractmethod
    def _promise(self, outcome: Outcome) -> Guarantee:
        """Words the guarantee on candidate sets."""

    def _native(self, scan: Scan, goal: Goal) -> _native.Rule:
        return _native.Rule(self.name)

    def _target(self, alpha: Fraction, rows: int, values: int, weight: int, sample: bool) -> int:
        """Returns the weight that a group's values must reach. Past `weight`, sets hold all."""
        return rank(values, level_of(alpha))

    def _rows_needed(self, alpha: Fraction) -> int:
        return rows_needed(1 - alpha)

    def _targets(self, summary: _core.Summary, goal: Goal, sample: bool = False) -> list[Target]:
        """Lists the weights to reach: by group, then alpha, then group of classes."""
        targets: list[Target] = []
        # Among thousands of groups, many have the same totals.
        known: dict[tuple[int, tuple[int, int]], list[int]] = {}
        for group, totals in enumerate(zip(summary.rows(), summary.counts(), strict=True)):
            if totals not in known:
                rows, counts = totals
                known[totals] = [self._target(a, rows, *counts, sample) for a in goal.alphas]
            for weight in known[totals]:
                targets.append((group, weight))
        return targets

    def bracket(self, scan: Scan, goal: Goal) -> _core.Plan | None:
        # Without a bracket, every row of logits needs its exact softmax.
        if scan.n_rows * (scan.classes.count if scan.scoring.logits else 1) < _SAMPLE_FROM:
            return None
        try:
            sample = self.summarise(scan, goal, "everything", None, sample=True)
        except InputError:
            return None  # The full pass finds the earliest bad row.
        return sample.bracket(self._targets(sample, goal, sample=True))

    def anticipate(self, summary: _core.Summary, goal: Goal) -> None:
        summary.anticipate(self._targets(summary, goal, sample=True))

    def summarise(
        self, scan: Scan, goal: Goal, memory: Memory, plan: _core.Plan | None, sample: bool = False
    ) -> _core.Summary:
        rule = self._native(scan, goal)
        if plan is None:
            # A stratum is the values that share a quantile.
            grouping = self.grouping(scan.classes)
            n_strata = 1 if grouping is None else len(grouping.names)
            n_strata *= len(rule.levels) or 1
            if scan.rows.groups is not None:
                n_strata *= scan.rows.groups.n_groups if memory == "array" else _GUESSED_GROUPS
            plan = _core.Plan.first(memory, n_strata)
        return _core.scan(scan.rows, scan.scoring, rule, plan, sample, scan.threads)

    def solve(self, passes: Passes, goal: Goal) -> Solution:
        summary = passes.summary
        rows = summary.rows()
        search = _core.Search(summary, self._targets(summary, goal))
        while (plan := search.advance(summary)) is not None:
            summary = passes.repeat(plan)
        min_conformities = search.answers()
        if -np.inf in min_conformities:
            self._warn_of_full_sets(passes, goal)
            if passes.findings.top_k:
                self._warn_of_unlisted(passes, goal)
        if (
            0.0 in min_conformities
            and goal.score.name in ("lac", "membership")
            and not self.by_class
        ):
            _warn_of_zeros(passes, goal, min_conformities)
        by_stratum = np.array(min_conformities).reshape(len(rows), len(goal.alphas), -1)
        grouping = self.grouping(passes.classes)
        if grouping is None:
            return Solution(by_stratum, rows)
        return Solution(np.take(by_stratum, grouping.codes, axis=-1), rows)

    def _warn_of_full_sets(self, passes: Passes, goal: Goal) -> None:
        rows = passes.summary.rows()
        for alpha in goal.alphas:
            needed = self._rows_needed(alpha)
            sized = zip(passes.groups, rows, strict=True)
            short = [group for group, count in sized if count < needed]
            if short:
                found = f"{min(rows):,}" if len(short) == 1 else "fewer"
                warn(
                    f"too few rows for alpha={float(alpha):g}: {needed:,} rows are needed, and "
                    f"there are {found}{in_groups(short)}; the threshold is inf, so sets hold "
                    "every class"
                )

    def _warn_of_unlisted(self, passes: Passes, goal: Goal) -> None:
        """Warns where a threshold has to admit the classes outside the top k, which all tie."""
        summary = passes.summary
        counts = passes.summary.counts()
        listed = passes.repeat(_core.Plan.counting_infinite(len(counts))).finite_weights()

        def unserved(goal: Goal) -> bool:
            targets = self._targets(summary, goal)
            return any(listed[at] < target <= counts[at][1] for at, target in targets)

        def serves(thousandths: int) -> bool:
            alone = goal._replace(alphas=(Fraction(thousandths, 1000),))
            return all(target <= listed[at] for at, target in self._targets(summary, alone))

        if unserved(goal):
            fix = "list more"
            start = math.ceil(1000 * min(goal.alphas))
            if len(counts) == len(passes.groups):
                least = first_true(serves, start, 1000)
                if least < 1000:
                    fix += (
                        f", or raise alpha to {least / 1000:g}, the smallest that this k can serve"
                    )
            warn(
                f"too many candidates lie outside the best {passes.findings.top_k} classes, so "
                f"sets hold every class; {fix}"
            )


def _warn_of_zeros(passes: Passes, goal: Goal, min_conformities: list[float]) -> None:
    """Warns where a threshold has to admit the probability 0, and so admits every class."""
    groups = [
        passes.groups[at // len(goal.alphas)]
        for at, min_conformity in enumerate(min_conformities)
        if min_conformity == 0
    ]
    warn(
        f"too many rows{in_groups(list(dict.fromkeys(groups)))} have a candidate whose probability "
        "is exactly 0, so sets hold every class; give unrounded probabilities or logits, or raise "
        "alpha"
    )
