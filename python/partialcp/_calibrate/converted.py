"""A batch in the core's terms, ready for any number of passes."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from partialcp import _core
from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import CHANGED, Request, Totals
from partialcp._errors import InputError, brief
from partialcp._inputs.arrays import as_matrix, readable
from partialcp._inputs.batch import Batch, located, native_rows
from partialcp._inputs.candidates import is_precise, own_names
from partialcp._inputs.classes import Classes
from partialcp._inputs.vectors import factorize, first_row_of
from partialcp._native import Groups
from partialcp._rules import require_taken
from partialcp._rules.findings import Findings
from partialcp._rules.rule import Scan

_NOTHING_KNOWN = Request("array")


class ConvertedBatch:
    def __init__(
        self, batch: Batch, settings: Settings, known: Request = _NOTHING_KNOWN, first_row: int = 0
    ) -> None:
        self._batch, self._settings, self._first_row = batch, settings, first_row
        self.groups: list[Hashable] | None = None
        try:
            self._convert(known)
        except InputError as error:
            raise located(error, batch, first_row) from None

    def _convert(self, known: Request) -> None:
        batch, settings, score = self._batch, self._settings, self._settings.goal.score
        if batch.candidates is None:
            raise InputError("there are no candidates; give each row's candidate set or label")
        if batch.weights is not None:
            require_taken(settings.rule, "weights")
        matrix = as_matrix(batch.proba)
        names = settings.classes or (None if matrix.names else own_names(batch.candidates))
        self.classes = classes = known.classes or Classes.of(matrix, names)
        matrix = classes.align(matrix, "proba")
        groups = None if batch.groups is None else self._group_codes(known.groups)
        rows = native_rows(
            batch, matrix, classes, groups, score.seed, predicting=False, first_row=self._first_row
        )
        scoring = score.native(settings.full_check, matrix.sum_tolerance)
        self.scan = Scan(rows, matrix.n_rows, classes.count, scoring, settings.threads)
        self._findings = Findings(is_precise(rows.candidates))

    def _group_codes(self, known: list[Hashable] | None) -> Groups:
        codes, self.groups = factorize(self._batch.groups, "groups")
        if known is not None:
            index = {group: code for code, group in enumerate(known)}
            for code, group in enumerate(self.groups):
                if group not in index:
                    problem = f"the group {brief(group)} is new: {CHANGED}"
                    raise InputError(problem, first_row_of(codes, code))
            codes = np.array([index[group] for group in self.groups], np.uint32)[codes]
            self.groups = known
        return Groups(readable(codes, np.uint32), len(self.groups))

    def bracket(self) -> _core.Plan | None:
        """Where these are all the rows: a plan with which one pass is nearly always enough."""
        settings = self._settings
        return None if settings.p_values else settings.rule.bracket(self.scan, settings.goal)

    def totals(self, request: Request) -> Totals:
        settings = self._settings
        memory = "everything" if settings.p_values else request.memory
        try:
            summary = settings.rule.summarise(self.scan, settings.goal, memory, request.plan)
        except InputError as error:
            raise located(error, self._batch, self._first_row, self.classes) from None
        return Totals(summary, self.classes, self.groups, self.scan.n_rows, self._findings)
