"""What one pass asks for, and what it learns. Arrays, chunks and Dask all build and merge these."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from partialcp import _core
from partialcp._errors import InputError, preview, warn
from partialcp._inputs.classes import Classes
from partialcp._inputs.ids import merge_samples
from partialcp._native import Array
from partialcp._rules.findings import Findings
from partialcp._rules.rule import Memory

_MOST_WARNINGS = 8

CHANGED = (
    "the data changed between passes; the source must give the same rows each time, "
    "from a fresh iterator (for data seen once, use Calibrator)"
)


class Request(NamedTuple):
    """What to look for. A later pass repeats the classes and groups that the first one found."""

    memory: Memory
    plan: _core.Plan | None = None
    classes: Classes | None = None
    groups: list[Hashable] | None = None
    top_k: int | None = None


@dataclass
class Totals:
    #: The rule's own.
    summary: Any
    classes: Classes
    groups: list[Hashable] | None
    n_rows: int
    #: How many of the rows calibrate.
    n_kept: int
    findings: Findings
    id_sample: Array | None
    #: By group: the rows that were taken as any class.
    unlabelled: Mapping[Hashable, int]
    #: Held back, since a worker's would not reach the user, and each chunk would repeat them.
    warnings: tuple[str, ...] = ()

    def hold(self, warnings: Iterable[str]) -> None:
        self.warnings = tuple(dict.fromkeys([*self.warnings, *warnings]))[:_MOST_WARNINGS]

    def give_warnings(self) -> None:
        held, self.warnings = self.warnings, ()
        for message in held:
            warn(message)

    def merge(self, other: Totals) -> None:
        """Adds `other`. On an error nothing has changed."""
        if self.classes != other.classes:
            raise InputError(
                f"some rows have the classes {preview(self.classes.labels)} and others "
                f"{preview(other.classes.labels)}; give all the same classes in the same order"
            )
        if (self.groups is None) != (other.groups is None):
            raise InputError("some rows have groups and others do not; give groups for all or none")
        if self.findings.top_k != other.findings.top_k:
            raise InputError("some rows list more classes than others; give all as TopK of one k")
        index = {group: code for code, group in enumerate(self.groups or ())}
        codes = other.groups and [index.setdefault(group, len(index)) for group in other.groups]
        self.summary.merge(other.summary, codes)
        self.groups = None if self.groups is None else list(index)
        self.n_rows += other.n_rows
        self.n_kept += other.n_kept
        samples = [each for each in (self.id_sample, other.id_sample) if each is not None]
        self.id_sample = merge_samples(*samples) if samples else None
        if other.unlabelled:
            self.unlabelled = Counter(self.unlabelled) + Counter(other.unlabelled)
        self.hold(other.warnings)
        self.findings = self.findings.merged(other.findings)
