"""What the rules share that can give each class, or each group of classes, its own threshold."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import product
from typing import Any, ClassVar

from partialcp._errors import InputError, brief, preview, warn
from partialcp._inputs.classes import Classes, as_names
from partialcp._inputs.vectors import factorize
from partialcp._rules.quantile import QuantileRule
from partialcp._rules.rule import ClassGroups, Goal, Passes, in_groups


@dataclass(frozen=True)
class ClassRule(QuantileRule):
    """With neither keyword, all classes share a threshold."""

    #: Which rows count towards a class's threshold, for a warning that they are too few.
    counted_rows: ClassVar[str]

    per_class: bool = False
    #: Given as a mapping, and kept as pairs of a class and its group.
    class_groups: Any = None

    def __post_init__(self) -> None:
        if self.class_groups is None:
            return
        if self.per_class:
            raise InputError("per_class puts each class in a group of its own; drop class_groups")
        if not hasattr(self.class_groups, "items"):
            raise InputError(
                "class_groups must map each class to its group, as dict(zip(classes, groups)) does"
            )
        given = list(self.class_groups.items())
        labels = as_names([label for label, _ in given], "class_groups")
        codes, names = factorize([group for _, group in given], "class_groups")
        pairs = zip(labels, (names[code] for code in codes), strict=True)
        self._settle(class_groups=tuple(sorted(pairs, key=repr)))

    def grouping(self, classes: Classes) -> ClassGroups | None:
        if self.class_groups is None:
            return ClassGroups(range(classes.count), classes.labels) if self.per_class else None
        group_of: dict[int, Hashable] = {}
        for label, group in self.class_groups:
            at = classes.find(label)
            if at is not None and group_of.setdefault(at, group) != group:
                raise InputError(f"class_groups gives {brief(label)} two groups; keep one")
        missing = [label for at, label in enumerate(classes.labels) if at not in group_of]
        if missing:
            raise InputError(f"class_groups lacks {preview(missing)}; give every class a group")
        index: dict[Hashable, int] = {}
        codes = [index.setdefault(group_of[at], len(index)) for at in range(classes.count)]
        return ClassGroups(codes, list(index))

    def _warn_of_full_sets(self, passes: Passes, goal: Goal) -> None:
        grouping = self.grouping(passes.classes)
        if grouping is None:
            return super()._warn_of_full_sets(passes, goal)
        strata = product(passes.groups, goal.alphas, grouping.names)
        counts = passes.summary.counts()
        short: dict[Any, list[str]] = {alpha: [] for alpha in goal.alphas}
        for (group, alpha, name), (at, target) in zip(
            strata, self._targets(passes.summary, goal), strict=True
        ):
            if counts[at][1] < target:
                short[alpha].append(f"{brief(name)}{in_groups([group])}")
        noun = "class" if self.per_class else "group of classes"
        for alpha, names in short.items():
            if names:
                more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
                warn(
                    f"at alpha={float(alpha):g}, each {noun} needs "
                    f"{self._rows_needed(alpha):,} {self.counted_rows}; these have fewer, and are "
                    f"in every set: {', '.join(names[:8])}{more}"
                )
        return None
