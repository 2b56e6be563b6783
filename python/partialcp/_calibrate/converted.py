"""A batch in the core's terms, ready for any number of passes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from partialcp import _core
from partialcp._calibrate import fields
from partialcp._calibrate.left_out import OutputSample
from partialcp._calibrate.level_weights import LevelWeights
from partialcp._calibrate.narrowing import Narrowing
from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import CHANGED, Request, Totals
from partialcp._errors import InputError, Keyword, Message, brief
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import readable
from partialcp._inputs.batch import Batch, PlacedBatch, located, normalise_containers
from partialcp._inputs.candidates import as_sets_or_none, is_precise, own_names
from partialcp._inputs.classes import Classes
from partialcp._inputs.core_rows import core_rows, refuse_probabilities, require_rows, take_rows
from partialcp._inputs.ids import IdSample, require_distinct
from partialcp._inputs.join import Joined, joined, votes_for
from partialcp._inputs.matrix import Matrix, as_matrix
from partialcp._inputs.row_names import item_index, require_distinct_names
from partialcp._inputs.top_k import to_calibrate
from partialcp._inputs.vectors import factorize, first_row_of
from partialcp._inputs.votes import Votes
from partialcp._native import Array, Groups, Rows, Scoring
from partialcp._rules.findings import Findings
from partialcp._rules.rule import Scan

_NOTHING_KNOWN = Request("array")


class ConvertedBatch:
    """Joins, aligns and narrows a batch once. `known` holds what earlier batches showed."""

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
        self._by_group: dict[str, Counter[Hashable]] = {}
        #: The rows that have a label, and each given row's group, if labelled rows were chosen.
        self._chosen: tuple[Array | None, Array, list[Hashable]] | None = None
        #: The join, if it was one of the whole input and not of this batch alone.
        self._join: Joined | None = None
        self._annotators: str | None = None
        try:
            batch = self._with_votes(normalise_containers(batch), known)
            self.ids = batch.ids
            self._read_numbers(batch, known)
            scoring = settings.goal.score.native(settings.full_check, self.matrix.sum_tolerance)
            rows = self._selected(self._core_rows(batch, known), batch, scoring)
            if rows.groups is not None:
                rows = rows._replace(groups=self._recoded(rows.groups, known.groups))
        except InputError as error:
            raise located(error, self._batch, first_row) from None
        n_kept = self.matrix.n_rows if self.kept is None else len(self.kept)
        placed = self.matrix, first_row, self.kept
        self.scan = Scan(rows, n_kept, self.classes, scoring, settings.threads, *placed)

    def _with_votes(self, batch: Batch, known: Request) -> Batch:
        """Joins votes to their rows, and makes them the weights of a rule that takes any."""
        takes_weights = self._settings.rule.takes("weights")
        read_weights = batch.default_weights if isinstance(batch, PlacedBatch) else None
        if takes_weights and batch.weights is None and read_weights:
            batch = replace(batch, weights=read_weights())
        fields.check(batch, self._settings)
        votes, weights = batch.candidates, batch.weights
        self._voted = isinstance(votes, Votes | Joined)
        if isinstance(weights, Votes) and weights is not votes:
            batch = replace(batch, weights=votes_for(weights, batch.proba, batch.ids))
        if not self._voted:
            return batch
        weighs = takes_weights and (weights is None or weights is votes)
        if isinstance(votes := joined(votes, batch.proba, batch.ids), Joined):
            self._join = votes if known.whole or votes is batch.candidates else None
            self.kept, votes = None if known.fills_unannotated else votes.rows, votes.by_row()
        return replace(batch, candidates=votes, weights=votes if weighs else batch.weights)

    def _read_numbers(self, batch: Batch, known: Request) -> None:
        matrix, names = as_matrix(batch.proba), self._settings.classes
        if not (names or matrix.names):
            names = own_names(batch.candidates)
        if matrix.by_name_only and not names:
            fields.require_named_columns(batch)
        self.classes = known.classes or Classes.of(matrix, names)
        if matrix.indices is not None:
            matrix = to_calibrate(matrix, known.top_k, known.may_leak)
        self.matrix = self.classes.align(matrix, "proba")

    def _core_rows(self, batch: Batch, known: Request) -> Rows:
        settings, classes, score = self._settings, self.classes, self._settings.goal.score
        groups = None
        if batch.groups is not None:
            codes, self.groups = factorize(batch.groups, "groups")
            groups = Groups(readable(codes, np.uint32), len(self.groups))
        if batch.weights is not None:
            batch = fields.with_weights_aligned(batch, classes)
        if settings.rule.promised == "panel" and batch.weights is not None:
            batch = self._with_panel_labels(batch)
        if settings.fills_unlabelled and not isinstance(batch.candidates, Votes | None):
            batch = replace(batch, candidates=as_sets_or_none(batch.candidates, classes))
        seed, first_row = score.seed, self._first_row
        rows = core_rows(
            batch, self.matrix, classes, groups, seed, predicting=False, first_row=first_row
        )
        if known.plan is None and batch.ids is None:
            require_distinct_names(batch.proba)
        if known.plan is None and score.logits:
            refuse_probabilities(self.matrix, score.sums_to_one)
        if known.plan is None and settings.rule.takes("weights"):
            fields.check_weights(batch, rows, settings.rule)
        return rows

    def _with_panel_labels(self, batch: Batch) -> Batch:
        """Makes the labels that the weights vote for the candidates, in equal shares."""
        rule, votes, self._voted = self._settings.rule, batch.weights, True
        votes = votes if isinstance(votes, Votes) else Votes.from_counts(votes)
        labels = rule.promised_votes(votes, self.classes, self._settings.threads)
        self._annotators = rule.fitted_on(votes, self.classes)
        return replace(batch, candidates=labels, weights=None)

    def _selected(self, rows: Rows, batch: Batch, scoring: Scoring) -> Rows:
        """Returns the rows that calibrate, with the candidates that they calibrate on."""
        settings, n_rows = self._settings, self.matrix.n_rows
        checked_by_sums = settings.goal.score.shows_missing_class
        findings = Findings(
            precise=is_precise(rows.candidates),
            top_k=self.matrix.k,
            unannotated=0 if self.kept is None else n_rows - len(self.kept),
            votes=self._voted,
            unpredicted=0 if self._join is None else self._join.unpredicted,
            n_tokens=self.matrix.n_tokens,
            whole_tokens=bool(self.matrix.whole_tokens),
            other_columns=() if checked_by_sums else self.matrix.other_columns,
            annotators_model=self._annotators,
        )
        narrowing = Narrowing(rows, self.matrix, self.kept, findings)
        if batch.verified is not None:
            labels = self.classes.encode_some(batch.verified, "verified")
            require_rows(n_rows, len(labels), "verified")
            if settings.verified_at_random:
                narrowing.keep_verified(labels)
            else:
                self._count("outside", narrowing.use_verified(labels), rows)
        may_leave_out = self.kept is not None and not (self._join and self._join.complete)
        if (may_leave_out or settings.verified_at_random) and not settings.rule.weighs_rows:
            self._chosen = narrowing.kept, self._group_codes(rows), self.groups or [None]
        if settings.rule.needs_one_answer:
            narrowing.drop_empty()
        elif settings.fills_unlabelled and not settings.verified_at_random:
            filled = narrowing.fill_empty(settings.rule.fills_with_worst, scoring)
            self._count("unlabelled", filled, rows)
        self.findings, kept = narrowing.findings, narrowing.kept
        if settings.rule.miss_bound:
            self._count("kept", kept, rows)
        self.kept = None if kept is None or len(kept) == n_rows else kept
        rows = narrowing.rows
        return rows if self.kept is None else take_rows(rows, self.matrix, self.kept)

    def _group_codes(self, rows: Rows) -> Array:
        if rows.groups is None:
            return np.broadcast_to(0, self.matrix.n_rows)
        require_rows(self.matrix.n_rows, len(rows.groups.codes), "groups")
        return rows.groups.codes

    def _count(self, kind: str, counted: Array | None, rows: Rows) -> None:
        """Counts some of the given rows by group; all of them if `counted` is None."""
        codes = self._group_codes(rows)[slice(None) if counted is None else counted]
        counts = [len(codes)] if rows.groups is None else np.bincount(codes).tolist()
        self._by_group[kind] = +Counter(dict(zip(self.groups or [None], counts, strict=False)))

    def _recoded(self, given: Groups, known: list[Hashable] | None) -> Groups:
        """Numbers the groups as in the first pass, without those that kept no row."""
        assert self.groups is not None
        if self.kept is None and known in (None, self.groups):
            return given
        used = range(given.n_groups) if self.kept is None else np.unique(given.codes).tolist()
        names = [self.groups[code] for code in used] if known is None else known
        index = {name: at for at, name in enumerate(names)}
        table = np.zeros(given.n_groups, np.uint32)
        for code in used:
            if (group := self.groups[code]) not in index:
                row = self._given_row(first_row_of(given.codes, code))
                raise InputError(f"the group {brief(group)} is new: {CHANGED}", row)
            table[code] = index[group]
        self.groups = names
        return Groups(table[given.codes], len(names))

    def _given_row(self, row: int) -> int:
        return row if self.kept is None else int(self.kept[row])

    def bracket(self) -> _core.Plan | None:
        """Returns a plan that nearly always needs just one pass, where these are all the rows."""
        settings = self._settings
        return None if settings.p_values else settings.rule.bracket(self.scan, settings.goal)

    def totals(self, request: Request) -> Totals:
        """Makes one pass over the rows."""
        settings = self._settings
        memory = "everything" if settings.p_values else request.memory
        try:
            summary = settings.rule.summarise(self.scan, settings.goal, memory, request.plan)
        except InputError as error:
            raise self.placed(error) from None
        return self.observed(summary, request.whole, request.classes is None or not request.plan)

    def observed(self, summary: Any = None, whole: bool = False, sampled: bool = True) -> Totals:
        """Returns all that `review` needs of these rows. `whole` says that there are no others."""
        settings, known = self._settings, (self.classes, self.groups, self.matrix.n_rows)
        totals = Totals(summary, *known, self.scan.n_rows, self.findings, None, self._by_group)
        totals.may_leak = frozenset({self.matrix.may_leak})
        if not sampled:
            return totals
        ids = self.ids
        if ids is None and not whole and (index := item_index(self._batch.proba)) is not None:
            ids = index if index.nlevels == 1 else None
        if ids is not None and self._join is None:  # A join has checked its ids.
            # Without draws, nothing else reads the ids, so those of any type will do.
            with suppress(InputError):
                if whole:
                    require_distinct(ids)
                else:
                    totals.id_sample = IdSample.of(ids, self._first_row)
        totals.level_weights = LevelWeights.of(self.scan.rows.weights)
        if self._chosen:
            totals.outputs = OutputSample.of(self.scan, settings.goal.score, *self._chosen)
        return totals

    def placed(self, error: InputError) -> InputError:
        """Gives an error from the core its place among the rows as they were given."""
        if (row := error.row) is not None:
            problem, sets = error.problem, self.scan.rows.candidates
            if error.column is None and sets is not None and set_forms.is_empty(sets, row):
                return self._without_candidates(self._given_row(row))
            error = InputError(problem, self._given_row(row), error.column)
        return self.located(error)

    def _without_candidates(self, row: int) -> InputError:
        fix = Message("pass ", Keyword("unlabelled", "any"), " to take it as any class")
        if self._join is None:
            problem = Message("the candidate set is empty; label the row, or ", fix)
            return self.located(InputError(problem, row))
        problem = Message("all the answers on this item abstain; add one that does not, or ", fix)
        error = self.located(InputError(problem, row))
        prediction = error.place or f"row {error.row}"
        place = f"{self._join.source}, on the item that is predicted in {prediction}"
        return InputError(problem, error.row, place=place)

    def located(self, error: InputError) -> InputError:
        return located(error, self._batch, self._first_row, self.classes)
