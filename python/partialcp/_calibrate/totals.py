"""What one pass asks for, and what it learns. Arrays, chunks and Dask all build and merge these."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from partialcp import _core
from partialcp._calibrate.left_out import OutputSample
from partialcp._calibrate.level_weights import LevelWeights
from partialcp._calibrate.settings import Settings
from partialcp._errors import InputError, Message, Wording, preview, warn
from partialcp._inputs.classes import Classes
from partialcp._inputs.ids import IdSample
from partialcp._inputs.logprobs import require_same_tokens
from partialcp._inputs.prepared import checked_ids
from partialcp._rules.findings import Findings
from partialcp._rules.rule import Memory, Scan

_MOST_WARNINGS = 8
_COUNTED = ("kept", "unlabelled", "outside")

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
    #: Whether rows that nobody annotated count as any class, and are not left out.
    fills_unannotated: bool = False
    #: For top-k outputs: whether some rows have shown that the lists may give away the label.
    may_leak: bool = False
    #: The sample of the ids in this pass's earlier batches.
    id_sample: IdSample | None = None


@dataclass
class Totals:
    """What a pass found in some rows."""

    #: What the rule needs of them; None where they are only checked.
    summary: Any
    classes: Classes
    groups: list[Hashable] | None
    n_rows: int
    #: How many of the rows calibrate.
    n_kept: int
    findings: Findings
    #: As in `Scan`.
    by_group: Mapping[str, Counter[Hashable]]
    #: How the batches were read; see `Request.may_leak`. All must be read alike.
    may_leak: frozenset[bool] = frozenset()
    id_sample: IdSample | None = None
    outputs: OutputSample | None = None
    level_weights: LevelWeights | None = None
    #: Held back, since a worker's would not reach the user, and each chunk would repeat them.
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, scan: Scan, summary: Any, settings: Settings, request: Request | None = None
    ) -> Totals:
        """Returns all that `review` needs of a batch. A later pass takes no samples again."""
        request = request or Request("stream")
        batch, join, _, matrix = scan.given
        totals = cls(
            summary=summary,
            classes=scan.classes,
            groups=scan.groups,
            n_rows=matrix.n_rows,
            n_kept=scan.n_rows,
            findings=scan.findings,
            by_group=scan.by_group,
            may_leak=frozenset({matrix.may_leak}),
        )
        if request.classes is not None and request.plan is not None:
            return totals
        if join is None or not join.is_whole:  # A join has checked its ids.
            totals.id_sample = checked_ids(batch, request.id_sample)
        if isinstance(scan.rows.weights, np.ndarray):
            totals.level_weights = LevelWeights.of(scan.rows.weights)
        if scan.labelled is not None and not settings.rule.weighs_rows:
            totals.outputs = OutputSample.of(scan, settings.goal.score)
        return totals

    def count(self, kind: str) -> Counter[Hashable]:
        return self.by_group.get(kind, Counter())

    def hold(self, warnings: Iterable[str]) -> None:
        self.warnings = tuple(dict.fromkeys([*self.warnings, *warnings]))[:_MOST_WARNINGS]

    def give_warnings(self) -> None:
        held = self.warnings
        self.warnings = ()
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
        require_same_tokens(self.findings.n_tokens, other.findings.n_tokens)
        if self.findings.whole_tokens != other.findings.whole_tokens:
            raise InputError("only some rows were read with whole_tokens=True; read all alike")
        if self.findings.annotators_model != other.findings.annotators_model:
            fix = Wording("slice one Votes, or join it by id", "give them with --annotations")
            raise InputError(Message('the rule "consensus" needs all votes in one table; ', fix))
        index = {group: code for code, group in enumerate(self.groups or ())}
        codes = other.groups and [index.setdefault(group, len(index)) for group in other.groups]
        if self.summary is not None:
            self.summary.merge(other.summary, codes)
        self.groups = None if self.groups is None else list(index)
        if not self.n_kept:
            self.level_weights = other.level_weights
        elif self.level_weights and other.n_kept:
            self.level_weights = self.level_weights.merge(other.level_weights)
        self.n_rows += other.n_rows
        self.n_kept += other.n_kept
        self.id_sample = _merged(self.id_sample, other.id_sample)
        self.may_leak |= other.may_leak
        self.outputs = _merged(self.outputs, other.outputs)
        self.by_group = {kind: self.count(kind) + other.count(kind) for kind in _COUNTED}
        self.hold(other.warnings)
        self.findings = self.findings.merged(other.findings)


def _merged(first: Any, second: Any) -> Any:
    return first.merge(second) if first is not None and second is not None else first or second
