"""`Verification`: from a user's keywords to a job, new or as it was begun earlier."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from partialcp._calibrate.settings import make_settings
from partialcp._checks import Rate, as_count, as_flag
from partialcp._errors import InputError, Keyword, Message
from partialcp._inputs.arrays import is_table
from partialcp._inputs.batch import FIELDS, Batch
from partialcp._inputs.prepared import aligned
from partialcp._inputs.votes import Votes
from partialcp._jobs.folder import Folder
from partialcp._jobs.items import ID, SHOWN, Items, names_in_memory
from partialcp._jobs.job import STOPPED_TRUSTING
from partialcp._jobs.loop import ExpertLoop, encoding_of
from partialcp._native import Array
from partialcp._predict.calibration import Calibration
from partialcp._rules import require_taken
from partialcp._verify.frozen import thaw
from partialcp._verify.job import NameRows, VerificationJob
from partialcp._verify.sample import Design, Passes, drawn, whole

if TYPE_CHECKING:
    from typing_extensions import Self

    from partialcp.io._layout import Layout
    from partialcp.io._table import Table


class Verification(ExpertLoop[VerificationJob]):
    """Chooses the rows that an expert should check, for sets as small as true labels give.

    Loop over `next_rows` and `record`, then `calibrate`. You may stop at any point: the guarantee
    holds, and sets are only larger. Printing a job shows how far it has come. Choose the score,
    the budget and the seed before any row is checked, and do not try several.

    If the job trusts the candidates and the expert gives a label outside them, `record` keeps the
    answers and raises `AssumptionError`. Correct the label, or call `stop_trusting`.

    Args:
        proba: As in `calibrate`. Leave it unchanged while the job lasts. With a budget, a `Table`
            takes flat memory.
        candidates: As in `calibrate`.
        alpha: The share of misses to allow.
        budget: The most rows to ask for, shared equally among groups. The job then calibrates on
            the largest random sample that so many labels can settle. Without one it uses every
            row, and ends at exactly the threshold of the true labels.
        seed: The seed of the sample, and of the draws if `randomized`.
        trust_candidates: Whether every row's candidates hold its true label. If false, every
            sampled row is asked for, and one without an answer counts as any class. It is true by
            default, except for `Votes` with a budget. A resumed job goes on as it began, unless
            this is false: then it stops trusting.
        folder: Where to keep the job and each answer, for `load`. It also gets a sheet.
        **options: Keywords of `calibrate` that suit the rule `max`, except `per_class` and
            `class_groups`.

    Raises:
        InputError: For bad input, and for a budget so small that sets would hold every class.

    Examples:
        >>> job = partialcp.Verification(proba, candidates, budget=100)
        >>> while len(rows := job.next_rows()):
        ...     job = job.record(rows, labels[rows])
        >>> job.calibrate().guarantee.status
        'proven'
    """

    __module__ = "partialcp"

    #: While the job has its data.
    _starter: Starter | None = None

    def __init__(
        self,
        proba: Any,
        candidates: Any = None,
        alpha: Rate = 0.1,
        *,
        budget: int | None = None,
        seed: int = 0,
        trust_candidates: bool | None = None,
        folder: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        fields = {name: options.pop(name) for name in FIELDS if name in options}
        if fields.get("verified") is not None:
            raise InputError("a job takes verified labels through record; drop verified")
        if fields.get("draws") is not None:
            options["randomized"] = True
        given = Batch(proba, candidates, **fields)
        has_votes = isinstance(candidates, Votes)
        rows: Batch | Passes
        name_rows: NameRows
        if is_table(proba):
            from partialcp._calibrate.tables import table_to_calibrate

            if proba._truth is not None or proba._keywords.get("verified"):
                keyword = Keyword("verified" if proba._truth is None else "truth")
                raise InputError(Message("a job takes labels from its own sheets; drop ", keyword))
            table_rows, options = table_to_calibrate(given, options, keeps_ids=True)
            rows = table_rows.batches
            name_rows = partial(_named_in_table, proba, table_rows.reader.layout)
            has_votes = has_votes or bool(proba._keywords["votes"])
        else:
            rows = aligned(given)
            name_rows = partial(_named_in_memory, rows)
        starter = Starter(rows, name_rows, alpha, budget, seed, trust_candidates, options)
        job = starter.new(has_votes)
        self._starter = starter
        self._begin(job, None, encoding_of(proba))
        if folder is not None:
            job.require_sound()
            self._start_in(folder)
            return
        # If a saved job could hold answers, `resume` must get its turn: `next_rows` refuses then.
        refusal = job.budget_refusal()
        if refusal and starter.trust is not False and not starter.begun(True).n_open():
            raise refusal

    def _open(self, folder: Folder) -> None:
        thawed = thaw(folder.frozen(), folder.description["model_tag"])
        job = VerificationJob(*thawed, partial(_named_in_folder, folder))
        self._begin(job, folder, folder.description["encoding"])

    @property
    def mean_size(self) -> float:
        """The mean size of the sets that `calibrate` would give now."""
        return self._current().mean_sizes()[0]

    @property
    def best_size(self) -> float:
        """The least that further labels could make it, if they are among the candidates."""
        return self._current().mean_sizes()[1]

    def stop_trusting(self) -> Self:
        """Goes on without the candidates, on the same sample and with the answers so far.

        Every row of the sample is then asked for, which may be more than the budget. With
        `miss_rate`, do so only after a refusal: choosing between two thresholds is not covered.
        """
        self._mark(STOPPED_TRUSTING)
        return self

    def calibrate(self) -> Calibration:
        """Returns the calibration on the answers so far."""
        return self._current().calibrate()

    def _begin_otherwise(self, fits: Callable[[VerificationJob], bool]) -> None:
        trusting = not self._job.design.trust_candidates
        starter = self._starter
        if starter is None or len(self._job.answered()) or not starter.can_resume_with(trusting):
            return
        job = starter.begun(trusting)
        if not fits(job):
            return
        self._become(job)
        if self._folder is not None and not job.trusting:
            self.stop_trusting()

    def _restore(self, state: dict[str, Any]) -> None:
        saved = state.get("job")
        trusted = isinstance(saved, dict) and saved.get("trust_candidates") == "True"
        if trusted != self._job.design.trust_candidates:
            # If the file is of neither job, this says why.
            self._begin_otherwise(lambda job: bool(job.saved_answers(state)))
        super()._restore(state)
        if self._job.trusting and state.get("trusting") is False:
            self.stop_trusting()


def _named_in_memory(batch: Batch, positions: Array) -> Items:
    names = {name: cells.take(positions) for name, cells in names_in_memory(batch).items()}
    return Items.of([pa.table({"row": positions, **names})])


def _named_in_table(table: Table, layout: Layout, positions: Array) -> Items:
    columns = table._columns_at(positions, layout, {"ids": ID, "show": SHOWN})
    return Items.of([pa.table({"row": positions, **columns})])


def _named_in_folder(folder: Folder, _positions: Array) -> Items:
    return folder.items()


class Starter:
    """Checks the keywords once. `options` are those of `calibrate`."""

    def __init__(
        self,
        rows: Batch | Passes,
        name_rows: NameRows,
        alpha: Rate,
        budget: int | None,
        seed: int,
        trust_candidates: bool | None,
        options: dict[str, Any],
    ) -> None:
        self._rows = rows
        self._name_rows = name_rows
        self._seed = as_count(seed, "seed", 0)
        self._budget = None if budget is None else as_count(budget, "budget", 1)
        #: None if the user did not say.
        self.trust = (
            None if trust_candidates is None else as_flag(trust_candidates, "trust_candidates")
        )
        # The core gives one seed separate streams for the draws and for the sample.
        draws_seed = seed if options.get("randomized") else None
        self._settings = settings = make_settings(alpha, seed=draws_seed, **options)
        require_taken(settings.rule, "verified")
        if settings.many:
            raise InputError("which rows to verify depends on alpha; give one")
        if settings.rule.chosen_by or settings.verified_at_random:
            keyword = next(iter(settings.rule.chosen_by), "verified_at_random")
            raise InputError(
                f"rows cannot be chosen for {keyword}; verify rows of your own choice, and "
                "calibrate with their labels"
            )

    def new(self, has_votes: bool) -> VerificationJob:
        """Starts a job. Votes never promised to hold the truth, so a budget does not trust them."""
        usual = not (has_votes and self._budget)
        return self.begun(usual if self.trust is None else self.trust)

    def can_resume_with(self, trusting: bool) -> bool:
        """Says whether the keywords suit a job that began so. Trust can only be given up."""
        return trusting or not self.trust

    def begun(self, trusting: bool) -> VerificationJob:
        """Builds the job on the sample that a trusting or a distrusting start draws."""
        rows = self._rows
        design = Design(self._budget, self._seed, trusting)
        settings = self._settings if trusting else replace(self._settings, fills_unlabelled=True)
        if isinstance(rows, Batch) and self._budget is None:
            chosen = whole(rows, settings)
        else:
            chosen = drawn(rows, settings, design)
        job = VerificationJob(chosen, design, settings, self._name_rows)
        if trusting and self.trust is False:
            job.mark(STOPPED_TRUSTING)
        return job
