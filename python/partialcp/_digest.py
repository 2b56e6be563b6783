"""What one pass learns from some rows. Arrays, chunks and Dask all build and merge these."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from partialcp import _core, _native
from partialcp._arrays import as_matrix, readable
from partialcp._batch import Batch, located, native_rows
from partialcp._candidates import is_precise, own_names
from partialcp._classes import Classes
from partialcp._errors import InputError, brief, preview
from partialcp._settings import Settings, require_rule
from partialcp._vectors import factorize, first_row_of

Memory = Literal["everything", "array", "stream", "cluster"]

CHANGED = (
    "the data changed between passes; the source must give the same rows each time, "
    "from a fresh iterator (for data seen once, use Calibrator)"
)

# A first pass cannot count the groups, so it shares its memory among this many.
_GUESSED_GROUPS = 256


class Pass(NamedTuple):
    """What to look for. A later pass repeats the classes and groups that the first one found."""

    memory: Memory
    plan: _core.Plan | None = None
    classes: Classes | None = None
    groups: list[Hashable] | None = None


@dataclass
class Digest:
    summary: _core.Summary | _core.DebiasedSums
    classes: Classes
    groups: list[Hashable] | None
    n_rows: int
    precise: bool

    def merge(self, other: Digest) -> None:
        """Adds `other`. On an error nothing has changed."""
        if self.classes != other.classes:
            raise InputError(
                f"some rows have the classes {preview(self.classes.labels)} and others "
                f"{preview(other.classes.labels)}; give all the same classes in the same order"
            )
        if (self.groups is None) != (other.groups is None):
            raise InputError("some rows have groups and others do not; give groups for all or none")
        index = {group: code for code, group in enumerate(self.groups or ())}
        codes = other.groups and [index.setdefault(group, len(index)) for group in other.groups]
        self.summary.merge(other.summary, codes)  # type: ignore[arg-type]
        self.groups = None if self.groups is None else list(index)
        self.n_rows += other.n_rows
        self.precise &= other.precise


class Prepared:
    """A batch in the core's terms, ready for any number of passes."""

    def __init__(self, batch: Batch, settings: Settings, known: Pass, first_row: int = 0) -> None:
        self._batch, self._settings, self._first_row = batch, settings, first_row
        self.groups: list[Hashable] | None = None
        try:
            self._prepare(known)
        except InputError as error:
            raise located(error, batch, first_row) from None

    def _prepare(self, known: Pass) -> None:
        batch, settings = self._batch, self._settings
        if batch.candidates is None:
            raise InputError("there are no candidates; give each row's candidate set or label")
        if batch.weights is not None:
            require_rule("weights", settings.method.rule)
        matrix = as_matrix(batch.proba)
        names = settings.classes or (None if matrix.names else own_names(batch.candidates))
        self.classes = known.classes or Classes.of(matrix, names)
        if settings.cuts and self.classes.count < 2:
            raise InputError('rule="debiased" needs at least 2 classes; use rule="max"')
        matrix = self.classes.align(matrix, "proba")
        self.n_rows = matrix.n_rows
        groups = None if batch.groups is None else self._group_codes(known.groups)
        self._scoring = settings.score.native(settings.full_check, matrix.sum_tolerance)
        self._rows = native_rows(
            batch,
            matrix,
            self.classes,
            groups,
            settings.score.seed,
            predicting=False,
            first_row=self._first_row,
        )

    def _group_codes(self, known: list[Hashable] | None) -> _native.Groups:
        codes, self.groups = factorize(self._batch.groups, "groups")
        if known is not None:
            index = {group: code for code, group in enumerate(known)}
            for code, group in enumerate(self.groups):
                if group not in index:
                    problem = f"the group {brief(group)} is new: {CHANGED}"
                    raise InputError(problem, first_row_of(codes, code))
            codes = np.array([index[group] for group in self.groups], np.uint32)[codes]
            self.groups = known
        return _native.Groups(readable(codes, np.uint32), len(self.groups))

    def digest(self, step: Pass, *, sample: bool = False) -> Digest:
        settings, rows = self._settings, self._rows
        summary: _core.Summary | _core.DebiasedSums
        try:
            if settings.cuts:
                summary = _core.debiased_sums(
                    rows, self._scoring, [*settings.cuts], settings.threads
                )
            else:
                rule, plan = native_rule(settings), step.plan or self._first_plan(step.memory)
                summary = _core.scan(rows, self._scoring, rule, plan, sample, settings.threads)
        except InputError as error:
            raise located(error, self._batch, self._first_row, self.classes) from None
        return Digest(summary, self.classes, self.groups, self.n_rows, is_precise(rows.candidates))

    def _first_plan(self, memory: Memory) -> _core.Plan:
        settings = self._settings
        strata = self.classes.count * len(settings.alphas) if settings.method.per_class else 1
        if self.groups is not None:
            strata *= len(self.groups) if memory == "array" else _GUESSED_GROUPS
        return _core.Plan.first("everything" if settings.p_values else memory, strata)


def native_rule(settings: Settings) -> _native.Rule:
    method = settings.method
    if not method.per_class:
        return _native.Rule(method.rule, method.mu or 0.0, [])
    # The core's weights have 64 bits. A finer level is rounded up, which only adds coverage.
    finest = 2**62
    levels = [
        (hit, whole) if whole <= finest else (-(-hit * finest // whole), finest)
        for hit, whole in (level.as_integer_ratio() for level in settings.levels)
    ]
    return _native.Rule("per_class", 0.0, levels)
