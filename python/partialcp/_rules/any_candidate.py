"""Each row's best candidate, where any candidate is an acceptable answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from partialcp._rules.extreme import ExtremeRule
from partialcp._rules.guarantee import Guarantee, Outcome, with_full_stop
from partialcp._rules.max import Max


@dataclass(frozen=True)
class AnyCandidate(ExtremeRule):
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
