"""The rules on votes, in which each label has its share of a row. Tied labels share it equally."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import ClassVar, NamedTuple

from partialcp import _core, _native
from partialcp._checks import as_rate
from partialcp._errors import InputError
from partialcp._inputs.classes import Classes
from partialcp._inputs.vote_cells import VoteMatrix
from partialcp._inputs.votes import Votes
from partialcp._rules.by_class import ClassRule
from partialcp._rules.guarantee import ASK_AN_EXPERT, Guarantee, Outcome
from partialcp._rules.quantile import Target
from partialcp._rules.rank import first_true
from partialcp._rules.rule import Goal, Promised, Scan

_BY_CLASS = "per_class or class_groups"


@dataclass(frozen=True)
class Weighted(ClassRule):
    """Takes every candidate, with its share of its row's weight."""

    name = "weighted"
    also_takes = frozenset({"weights"})
    promised: ClassVar[Promised] = "drawn"
    counted_rows = "rows' worth of weight"

    delta: Fraction | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.delta is not None:
            self._settle(delta=as_rate(self.delta, "delta"))
            if self.by_class:
                raise InputError(f"{_BY_CLASS} is not proved with delta; drop one or the other")

    @property
    def why_labels_are_needed(self) -> str | None:
        reason = f"{_BY_CLASS} is not proved for {self.name!r} on rows with no label"
        return reason if self.by_class else None

    def _native(self, scan: Scan, goal: Goal) -> _native.Rule:
        grouping = self.grouping(scan.classes)
        return _native.Rule("weighted", class_groups=None if grouping is None else grouping.codes)

    def _targets(self, summary: _core.Summary, goal: Goal, sample: bool = False) -> list[Target]:
        if not self.by_class:
            return super()._targets(summary, goal, sample)
        counts = summary.counts()
        n_class_groups = len(counts) // len(summary.rows())
        return [
            (stratum, self._target(alpha, 0, *counts[stratum], sample))
            for first in range(0, len(counts), n_class_groups)
            for alpha in goal.alphas
            for stratum in range(first, first + n_class_groups)
        ]

    def _target(self, alpha: Fraction, rows: int, values: int, weight: int, sample: bool) -> int:
        if self.delta is None or sample:
            return math.ceil((weight + _core.ROW_WEIGHT) * (1 - alpha))
        delta = self.delta
        total = rows * _core.ROW_WEIGHT
        too_much = first_true(lambda lost: not _passes(lost, rows, alpha, delta), 0, total)
        return total - too_much + 1

    def _rows_needed(self, alpha: Fraction) -> int:
        delta = self.delta
        if delta is None:
            return super()._rows_needed(alpha)
        return first_true(lambda rows: _passes(0, rows, alpha, delta), 1, 2**63)

    def _promise(self, outcome: Outcome) -> Guarantee:
        return outcome.conditional(
            outcome.claim("a label drawn by the weights", self.delta),
            "That is the true label's coverage if the weights are its distribution",
        )


def _passes(lost: int, rows: int, alpha: Fraction, delta: Fraction) -> bool:
    """The Hoeffding-Bentkus test that the mean loss is below `alpha`, given the weight lost."""
    from scipy.special import betaincc, rel_entr

    if not rows:
        return False
    loss = Fraction(lost, rows * _core.ROW_WEIGHT)
    if loss >= alpha:
        return False
    divergence = rel_entr(float(loss), float(alpha)) + rel_entr(float(1 - loss), float(1 - alpha))
    misses = math.ceil(loss * rows)
    tail = betaincc(misses + 1.0, float(rows - misses), float(alpha)) if misses < rows else 1.0
    # The margins keep rounding from passing a test that exact arithmetic would fail.
    hoeffding = math.exp(-rows * (divergence - 1e-15))
    return bool(min(hoeffding, math.e * tail) <= float(delta) * (1 - 1e-9))


class Panel(NamedTuple):
    #: One vote for each item's label, or for each label that ties.
    labels: Votes
    #: A digest of the annotators' model, if the rule has one. All rows must share it.
    model: str | None = None


@dataclass(frozen=True)
class Majority(Weighted):
    """Takes each item's most-voted label."""

    name: ClassVar[str] = "majority"
    promised = "panel"
    exactness: ClassVar[str] = "That bound is exact for any number of rows, with ties broken by lot"

    @classmethod
    def suits(cls, score: str, keywords: Mapping[str, object]) -> bool:
        return False  # Only the rows tell whether there are votes.

    def panel(self, votes: Votes, classes: Classes, threads: int | None = None) -> Panel:
        """Returns the label that each item's annotators choose together."""
        votes = votes._aligned(classes)
        chosen = _core.majority_labels(votes._matrix, threads)
        return Panel(votes._relabelled(VoteMatrix(*chosen)))

    def _promise(self, outcome: Outcome) -> Guarantee:
        return outcome.conditional(
            outcome.claim(f"the panel's label, chosen by {self.name},", self.delta),
            f"{self.exactness}. It holds for the true label if the panel is right wherever a "
            f"set misses the truth; {ASK_AN_EXPERT}",
        )


@dataclass(frozen=True)
class Consensus(Majority):
    """Takes each item's most probable label, under a model of how each annotator errs."""

    name = "consensus"
    exactness = "That bound is approximate, since the annotators' model is fitted on these rows"

    def panel(self, votes: Votes, classes: Classes, threads: int | None = None) -> Panel:
        votes = votes._aligned(classes)
        model, digest = votes._fitted(classes, threads)
        chosen = model.consensus(votes._matrix, threads)
        return Panel(votes._relabelled(VoteMatrix(*chosen)), digest)
