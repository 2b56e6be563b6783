"""The public class of a verification."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from partialcp._checks import Rate
from partialcp._errors import InputError, Keyword, Message
from partialcp._inputs.arrays import is_table
from partialcp._inputs.batch import FIELDS, Batch
from partialcp._inputs.prepared import aligned
from partialcp._inputs.votes import Votes
from partialcp._predict.calibration import Calibration
from partialcp._verify.answers import UNASKED
from partialcp._verify.items import Items, ItemsInMemory
from partialcp._verify.job import VerificationJob
from partialcp._verify.loop import ExpertLoop
from partialcp._verify.reading import Passes
from partialcp._verify.start import Starter

if TYPE_CHECKING:
    from typing_extensions import Self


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

    def __init__(
        self,
        proba: Any,
        candidates: Any = None,
        alpha: Rate = 0.1,
        *,
        budget: int | None = None,
        seed: int = 0,
        trust_candidates: bool | None = None,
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
        items: Items
        if is_table(proba):
            from partialcp._calibrate.tables import table_to_calibrate
            from partialcp.io._sheet import TableItems

            if proba._truth is not None or proba._keywords.get("verified"):
                keyword = Keyword("verified" if proba._truth is None else "truth")
                raise InputError(Message("a job takes labels from its own sheets; drop ", keyword))
            # Once rows are verified, class probabilities give smaller sets than memberships.
            options["score"] = options.get("score") or "lac"
            table_rows, options = table_to_calibrate(given, options, keeps_ids=True)
            rows = table_rows.batches
            items = TableItems(proba, table_rows.reader.layout)
            has_votes = has_votes or bool(proba._keywords["votes"])
        else:
            rows = aligned(given)
            items = ItemsInMemory(rows)
        self._starter = starter = Starter(rows, alpha, budget, seed, trust_candidates, options)
        super().__init__(starter.new(has_votes), items)
        # If a saved job could hold answers, `resume` must get its turn: `next_rows` refuses then.
        refusal = self._job.budget_refusal()
        if refusal and starter.trust is not False and not len(starter.begun(True).open_rows()):
            raise refusal

    @property
    def mean_size(self) -> float:
        """The mean size of the sets that `calibrate` would give now."""
        return self._job.mean_sizes()[0]

    @property
    def best_size(self) -> float:
        """The least that further labels could make it, if they are among the candidates."""
        return self._job.mean_sizes()[1]

    def stop_trusting(self) -> Self:
        """Goes on without the candidates, on the same sample and with the answers so far.

        Every row of the sample is then asked for, which may be more than the budget. With
        `miss_rate`, do so only after a refusal: choosing between two thresholds is not covered.
        """
        self._job.stop_trusting()
        return self

    def calibrate(self) -> Calibration:
        """Returns the calibration on the answers so far."""
        return self._job.calibrate()

    def _begun_otherwise(self) -> VerificationJob:
        trusting = not self._job.design.trust_candidates
        is_fresh = (self._job.answers == UNASKED).all()
        if is_fresh and self._starter.can_resume_with(trusting):
            return self._starter.begun(trusting)
        return self._job

    def _restore(self, state: dict[str, Any]) -> None:
        saved = state.get("job")
        trusted = isinstance(saved, dict) and saved.get("trust_candidates") == "True"
        job = self._job if trusted == self._job.design.trust_candidates else self._begun_otherwise()
        job.restore(state)
        if job.trusting and state.get("trusting") is False:
            job.stop_trusting()
        self._job = job
