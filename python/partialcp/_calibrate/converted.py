"""A batch in the core's terms, ready for any number of passes."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from partialcp import _core
from partialcp._calibrate import fields
from partialcp._calibrate.narrowing import Narrowing, verified_columns
from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import CHANGED, Request, Totals
from partialcp._errors import InputError, Keyword, Message, brief
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import readable
from partialcp._inputs.batch import Batch, located, opened
from partialcp._inputs.candidates import as_sets_or_none, is_precise, own_names
from partialcp._inputs.classes import Classes
from partialcp._inputs.core_rows import core_rows, require_rows, take_rows, warn_if_probabilities
from partialcp._inputs.ids import as_ids, sample_ids
from partialcp._inputs.join import Matched, joined, votes_for
from partialcp._inputs.matrix import Matrix, as_matrix
from partialcp._inputs.row_names import warn_of_repeated_names
from partialcp._inputs.top_k import with_k
from partialcp._inputs.vectors import factorize, first_row_of
from partialcp._inputs.votes import Votes
from partialcp._native import Array, Groups, Rows, Scoring
from partialcp._rules.findings import Findings
from partialcp._rules.rule import Scan

_NOTHING_KNOWN = Request("array")


class ConvertedBatch:
    classes: Classes
    #: Of all the given rows.
    matrix: Matrix
    findings: Findings
    #: The rows that calibrate.
    scan: Scan

    def __init__(
        self, batch: Batch, settings: Settings, known: Request = _NOTHING_KNOWN, first_row: int = 0
    ) -> None:
        self._batch, self._settings, self._first_row = batch, settings, first_row
        self.groups: list[Hashable] | None = None
        #: Which of the given rows calibrate, if not all do.
        self.kept: Array | None = None
        self._unlabelled: dict[Hashable, int] = {}
        try:
            batch = self._with_votes(opened(batch))
            self.ids = batch.ids
            self._read_numbers(batch, known)
            scoring = settings.goal.score.native(settings.full_check, self.matrix.sum_tolerance)
            rows = self._selected(self._core_rows(batch, known), batch.verified, scoring)
            if rows.groups is not None:
                rows = rows._replace(groups=self._recoded(rows.groups, known.groups))
        except InputError as error:
            raise located(error, self._batch, first_row) from None
        n_kept = self.matrix.n_rows if self.kept is None else len(self.kept)
        self.scan = Scan(rows, n_kept, self.classes.count, scoring, settings.threads)

    def _with_votes(self, batch: Batch) -> Batch:
        """Joins votes to their rows, and makes them the weights of a rule that takes any."""
        fields.check(batch, self._settings)
        votes, weights = batch.candidates, batch.weights
        if isinstance(weights, Votes) and weights is not votes:
            batch = replace(batch, weights=votes_for(weights, batch.proba, batch.ids))
        if not isinstance(votes, Votes | Matched):
            return batch
        weighs = self._settings.rule.takes("weights") and (weights is None or weights is votes)
        if isinstance(votes := joined(votes, batch.proba, batch.ids), Matched):
            votes, self.kept = votes
        return replace(batch, candidates=votes, weights=votes if weighs else batch.weights)

    def _read_numbers(self, batch: Batch, known: Request) -> None:
        matrix, names = as_matrix(batch.proba), self._settings.classes
        if not (names or (matrix.names and matrix.labelling)):
            names = own_names(batch.candidates)
        self.classes = known.classes or Classes.of(matrix, names)
        if matrix.indices is not None:
            matrix = with_k(matrix, known.top_k)
        self.matrix = self.classes.align(matrix, "proba")

    def _core_rows(self, batch: Batch, known: Request) -> Rows:
        settings, classes, score = self._settings, self.classes, self._settings.goal.score
        groups = None
        if batch.groups is not None:
            codes, self.groups = factorize(batch.groups, "groups")
            groups = Groups(readable(codes, np.uint32), len(self.groups))
        if batch.weights is not None:
            batch = fields.with_weights_aligned(batch, classes)
        if settings.fills_unlabelled and not isinstance(batch.candidates, Votes | None):
            batch = replace(batch, candidates=as_sets_or_none(batch.candidates, classes))
        seed, first_row = score.seed, self._first_row
        rows = core_rows(
            batch, self.matrix, classes, groups, seed, predicting=False, first_row=first_row
        )
        if known.plan is None and batch.ids is None:
            warn_of_repeated_names(batch.proba)
        if known.plan is None and score.logits:
            warn_if_probabilities(self.matrix, score.sums_to_one)
        if known.plan is None and settings.rule.takes("weights"):
            fields.warn_of_lost_weights(batch, rows)
        return rows

    def _selected(self, rows: Rows, verified: Any, scoring: Scoring) -> Rows:
        """The rows that calibrate, with the candidates that they calibrate on."""
        settings, n_rows = self._settings, self.matrix.n_rows
        findings = Findings(is_precise(rows.candidates), self.matrix.k)
        if self.kept is not None:
            findings = findings._replace(unannotated=n_rows - len(self.kept))
        own = Narrowing(rows, self.matrix, self.kept, findings)
        if verified is not None:
            step = own.keep_verified if settings.verified_at_random else own.use_verified
            step(verified_columns(verified, self.classes, n_rows))
        if settings.rule.needs_one_answer:
            own.drop_empty()
        elif settings.fills_unlabelled and not settings.verified_at_random:
            self._count_by_group(own.fill_empty(settings.rule.takes("weights"), scoring), rows)
        self.findings = own.findings
        self.kept = None if own.kept is None or len(own.kept) == n_rows else own.kept
        return own.rows if self.kept is None else take_rows(own.rows, self.matrix, self.kept)

    def _count_by_group(self, unlabelled: Array, rows: Rows) -> None:
        counts = [len(unlabelled)]
        if rows.groups is not None:
            require_rows(self.matrix.n_rows, len(rows.groups.codes), "groups")
            counts = np.bincount(rows.groups.codes[unlabelled]).tolist()
        self._unlabelled = dict(zip(self.groups or [None], counts, strict=False))

    def _recoded(self, own: Groups, known: list[Hashable] | None) -> Groups:
        """Numbered as in the first pass, and without the groups that kept no row."""
        assert self.groups is not None
        if self.kept is None and known in (None, self.groups):
            return own
        used = range(own.n_groups) if self.kept is None else np.unique(own.codes).tolist()
        names = [self.groups[code] for code in used] if known is None else known
        index = {name: at for at, name in enumerate(names)}
        table = np.zeros(own.n_groups, np.uint32)
        for code in used:
            if (group := self.groups[code]) not in index:
                row = self._given_row(first_row_of(own.codes, code))
                raise InputError(f"the group {brief(group)} is new: {CHANGED}", row)
            table[code] = index[group]
        self.groups = names
        return Groups(table[own.codes], len(names))

    def _given_row(self, row: int) -> int:
        return row if self.kept is None else int(self.kept[row])

    def bracket(self) -> _core.Plan | None:
        """Where these are all the rows: a plan with which one pass is nearly always enough."""
        settings = self._settings
        return None if settings.p_values else settings.rule.bracket(self.scan, settings.goal)

    def totals(self, request: Request) -> Totals:
        settings, scan = self._settings, self.scan
        memory = "everything" if settings.p_values else request.memory
        try:
            summary = settings.rule.summarise(scan, settings.goal, memory, request.plan)
        except InputError as error:
            raise self.placed(error) from None
        is_first = request.classes is None or request.plan is None
        sample = self._id_sample() if is_first and self.ids is not None else None
        return Totals(
            summary=summary,
            classes=self.classes,
            groups=self.groups,
            n_rows=self.matrix.n_rows,
            n_kept=scan.n_rows,
            findings=self.findings,
            id_sample=sample,
            unlabelled=self._unlabelled,
        )

    def _id_sample(self) -> Any:
        if (draws := self.scan.rows.draws) is not None and draws.ids is not None:
            return sample_ids(draws.ids)
        try:
            return sample_ids(as_ids(self.ids, skip_missing=True))
        except InputError:
            return None  # Without draws, nothing else reads the ids, so any will do.

    def placed(self, error: InputError) -> InputError:
        """An error from the core, with its place among the rows as they were given."""
        if (row := error.row) is not None:
            problem, sets = error.problem, self.scan.rows.candidates
            if error.column is None and sets is not None and set_forms.is_empty(sets, row):
                mend = Message("pass ", Keyword("unlabelled", "any"), " to take it as any class")
                problem = Message("the candidate set is empty; label the row, or ", mend)
            error = InputError(problem, self._given_row(row), error.column)
        return self.located(error)

    def located(self, error: InputError) -> InputError:
        return located(error, self._batch, self._first_row, self.classes)
