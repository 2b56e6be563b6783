"""Rules that cover the label that an item's annotators choose together. Ties share the row."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from partialcp._rules.guarantee import ASK_AN_EXPERT, Guarantee, Outcome
from partialcp._rules.weighted import Weighted


@dataclass(frozen=True)
class Majority(Weighted):
    """Takes each item's most-voted label."""

    name: ClassVar[str] = "majority"
    promised = "panel"
    exactness: ClassVar[str] = "That bound is exact for any number of rows, with ties broken by lot"

    @classmethod
    def suits(cls, score: str, keywords: Mapping[str, object]) -> bool:
        return False  # Only the rows tell whether there are votes.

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
