"""Each row's best candidate, where any candidate is an acceptable answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from partialcp._rules.extreme import ExtremeRule
from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._rules.max import Max


@dataclass(frozen=True)
class AnyCandidate(ExtremeRule):
    name = "min"
    chosen_by: ClassVar[Mapping[str, object]] = {"cover": "any"}
    needs_one_answer = True

    @property
    def saved_version(self) -> int:
        return 2

    @classmethod
    def is_chosen(cls, name: str, given: Mapping[str, object]) -> bool:
        # The default rule gives way, so that `cover` needs no second keyword.
        return super().is_chosen(cls.name if name == Max.name else name, given)

    def _promise(self, outcome: Outcome) -> Guarantee:
        claim = outcome.claim("at least one acceptable answer", self.delta).removesuffix(".")
        return Guarantee(
            "proven",
            f"{claim}. This is for test rows that have such an answer, and says nothing of one "
            "true label.",
        )
