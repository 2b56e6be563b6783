"""What every rule does: summarise rows, solve for its cuts, and state its guarantee."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from fractions import Fraction
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple

from partialcp import _core
from partialcp._errors import preview
from partialcp._native import Array, Rows, Scoring
from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._scores import Score

#: What a pass may hold on to; see the core's `Memory`.
Memory = Literal["everything", "array", "stream", "cluster"]


class Goal(NamedTuple):
    alphas: tuple[Fraction, ...]
    score: Score


class Scan(NamedTuple):
    """Some rows, and how the core is to read them."""

    rows: Rows
    n_rows: int
    n_classes: int
    scoring: Scoring
    threads: int | None


class Passes(NamedTuple):
    """What a first pass found in all the rows, and a way to make another."""

    summary: Any
    labels: Sequence[Hashable]
    #: `[None]` without groups.
    groups: Sequence[Hashable]
    #: For top-k outputs: how many classes each row lists.
    top_k: int | None
    repeat: Callable[[_core.Plan], Any]


class Solution(NamedTuple):
    #: By group, alpha and class. The last axis has one cut, unless each class has its own.
    cuts: Array
    #: The number of rows in each group.
    rows: list[int]
    effective_rows: float | None = None


@dataclass(frozen=True)
class Rule(ABC):
    """How the candidates' scores become thresholds. A subclass's fields are its keywords."""

    name: ClassVar[str]
    #: For a variant: the keywords that choose it in place of the plain rule of its name.
    chosen_by: ClassVar[Mapping[str, object]] = {}
    #: What else only some rules take: a row's fields, and `p_values`.
    also_takes: ClassVar[frozenset[str]] = frozenset()
    #: Whether sets must hold whole candidate sets, which is what the score `membership` is for.
    covers_candidates: ClassVar[bool] = False
    #: Whether the promise is only for rows that have a candidate, so that others are left out.
    needs_one_answer: ClassVar[bool] = False

    @property
    def weighs_rows(self) -> bool:
        """Whether every row needs a `sample_weight`."""
        return False

    @property
    def miss_bound(self) -> Fraction:
        """The share of candidate sets that the promise allows to lack the truth."""
        return Fraction(0)

    @property
    def saved_version(self) -> int:
        """The first version of the saved calibration that knew the rule with these keywords."""
        return 1

    @classmethod
    def is_chosen(cls, name: str, given: Mapping[str, object]) -> bool:
        return name == cls.name and all(given.get(k) == v for k, v in cls.chosen_by.items())

    @classmethod
    @cache
    def takes(cls, keyword: str) -> bool:
        return keyword in {*cls.chosen_by, *cls.also_takes, *(each.name for each in fields(cls))}

    @classmethod
    def suits(cls, score: str, keywords: Mapping[str, object]) -> bool:
        """Whether a comparison should try the rule unasked."""
        return True

    def keywords(self) -> dict[str, Any]:
        """What a saved calibration must keep, for `make_rule`."""
        return {**self.chosen_by, **vars(self)}

    def check(self, goal: Goal) -> None:  # noqa: B027
        """Raises if the keywords do not suit the alphas or the score."""

    def bracket(self, scan: Scan, goal: Goal) -> _core.Plan | None:
        """A first plan from a sample of rows that are all in memory, if one would save a pass."""
        return None

    def anticipate(self, summary: Any, goal: Goal) -> None:
        """Early in a stream's first pass: guesses where to look, in case that saves the second."""
        return None

    @abstractmethod
    def summarise(self, scan: Scan, goal: Goal, memory: Memory, plan: _core.Plan | None) -> Any:
        """What one pass needs of these rows. Summaries have `merge`, and pickle."""

    @abstractmethod
    def solve(self, passes: Passes, goal: Goal) -> Solution:
        """The cuts. It warns where the rows are too few."""

    @abstractmethod
    def guarantee(self, outcome: Outcome) -> Guarantee:
        """The promise, where nothing in the rows speaks against it."""

    def _settle(self, **checked: object) -> None:
        """Replaces keywords by their checked values."""
        vars(self).update(checked)


def in_groups(groups: Sequence[Hashable]) -> str:
    return "" if [*groups] == [None] else f" in group{'s' * (len(groups) > 1)} {preview(groups)}"
