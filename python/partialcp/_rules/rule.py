"""What every rule does: summarise rows, solve for its thresholds, and state its guarantee."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from fractions import Fraction
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple

from partialcp import _core
from partialcp._errors import preview
from partialcp._inputs.classes import Classes
from partialcp._inputs.prepared import Prepared
from partialcp._native import Array, Rows, Scoring
from partialcp._rules.findings import Findings
from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._scores import Score

#: How often a statistical check may refuse rows that meet its assumption.
FALSE_ALARMS = 1e-4

#: What a pass may hold on to; see the core's `Memory`.
Memory = Literal["everything", "array", "stream", "cluster"]

#: What sets hold at the stated rate: the true label, a row's whole candidate set, any one of its
#: candidates, a label drawn by its weights, or the label that its panel of annotators chose.
Promised = Literal["truth", "candidates", "any", "drawn", "panel"]


class ClassGroups(NamedTuple):
    """The classes that share a threshold."""

    #: For each class, its group's place in `names`.
    codes: Sequence[int]
    names: Sequence[Hashable]


class Goal(NamedTuple):
    alphas: tuple[Fraction, ...]
    score: Score


class Scan(NamedTuple):
    """The rows of a batch that calibrate, as the core is to read them."""

    rows: Rows
    n_rows: int
    classes: Classes
    #: The group that each of the rows' codes stands for.
    groups: list[Hashable] | None
    scoring: Scoring
    threads: int | None
    #: All the batch's rows, and which of them are in `rows`, if not all are.
    given: Prepared
    kept: Array | None
    #: Each given row's group as a code, and the group of each code.
    given_groups: tuple[Array, list[Hashable]] | None
    #: The given rows that have a label, where others have none and they must be a random sample.
    labelled: Array | None
    findings: Findings
    #: The rows of each group that are `kept`, `unlabelled`, or verified `outside` their candidates.
    by_group: dict[str, Counter[Hashable]]


class Passes(NamedTuple):
    """What a first pass found in all the rows, and a way to make another."""

    summary: Any
    classes: Classes
    #: `[None]` without groups.
    groups: Sequence[Hashable]
    repeat: Callable[[_core.Plan], Any]
    findings: Findings


class Solution(NamedTuple):
    #: By group, alpha and class. The last axis has one threshold, unless each class has its own.
    min_conformities: Array
    #: The number of rows in each group.
    rows: list[int]


class _SharedKeywords:
    """The keywords that several rules take. A rule that does not take one has its default."""

    delta: Fraction | None = None
    miss_rate: Fraction | None = None
    max_weight: float | None = None
    per_class: bool = False
    #: Pairs of a class and its group.
    class_groups: Any = None


@dataclass(frozen=True)
class Rule(_SharedKeywords, ABC):
    """How the candidates' scores become thresholds. A subclass's fields are its keywords."""

    name: ClassVar[str]
    promised: ClassVar[Promised] = "truth"
    #: For a variant: the keywords, any of which chooses it in place of the plain rule of its name.
    chosen_by: ClassVar[tuple[str, ...]] = ()
    #: What else only some rules take: a row's fields, and `p_values`.
    also_takes: ClassVar[frozenset[str]] = frozenset()
    #: Whether rows that have no candidate are left out.
    needs_one_answer: ClassVar[bool] = False

    @property
    def weighs_rows(self) -> bool:
        """Whether every row needs a `sample_weight`."""
        return self.max_weight is not None

    @property
    def by_class(self) -> bool:
        """Whether each class has a threshold of its own."""
        return self.per_class or self.class_groups is not None

    @property
    def why_labels_are_needed(self) -> str | None:
        """The reason, if a row with no label cannot be taken as any class."""
        return None

    def without_miss_rate(self) -> Rule:
        return self

    def grouping(self, classes: Classes) -> ClassGroups | None:
        """Returns the groups of classes that each have their own promise, if there are any."""
        return None

    @classmethod
    def is_chosen(cls, name: str, given: Mapping[str, object]) -> bool:
        values = map(given.get, cls.chosen_by)
        return name == cls.name and any(each is not None and each is not False for each in values)

    @classmethod
    @cache
    def takes(cls, keyword: str) -> bool:
        return keyword in {*cls.also_takes, *(each.name for each in fields(cls))}

    @classmethod
    def suits(cls, score: str, keywords: Mapping[str, object]) -> bool:
        """Returns whether a comparison should try the rule unasked."""
        return True

    def keywords(self) -> dict[str, Any]:
        """Returns what a saved calibration must keep."""
        return dict(vars(self))

    def check(self, goal: Goal) -> None:
        """Raises if the keywords do not suit the alphas or the score."""

    def bracket(self, scan: Scan, goal: Goal) -> _core.Plan | None:
        """Plans the first pass from a sample of rows in memory, if that would save a pass."""
        return None

    def anticipate(self, summary: Any, goal: Goal) -> None:
        """Guesses where to look, early in a stream's first pass, which may save the second."""
        return None

    @abstractmethod
    def summarise(self, scan: Scan, goal: Goal, memory: Memory, plan: _core.Plan | None) -> Any:
        """Returns what one pass needs of these rows. Summaries have `merge`, and pickle."""

    @abstractmethod
    def solve(self, passes: Passes, goal: Goal) -> Solution:
        """Finds the thresholds, and warns where the rows are too few."""

    @abstractmethod
    def guarantee(self, outcome: Outcome) -> Guarantee:
        """Words the promise, where nothing in the rows speaks against it."""

    def _settle(self, **checked: object) -> None:
        """Replaces keywords by their checked values."""
        vars(self).update(checked)


def in_groups(groups: Sequence[Hashable]) -> str:
    if list(groups) == [None]:
        return ""
    return f" in {'groups' if len(groups) > 1 else 'group'} {preview(groups)}"
