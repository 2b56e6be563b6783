"""From a user's keywords to a verification, new or as it was begun earlier."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from partialcp._calibrate.settings import make_settings
from partialcp._checks import Rate, as_count, as_flag
from partialcp._errors import InputError
from partialcp._inputs.batch import Batch
from partialcp._rules import require_taken
from partialcp._verify import sample
from partialcp._verify.job import VerificationJob
from partialcp._verify.reading import Passes


class Starter:
    """Checks the keywords once. `options` are those of `calibrate`."""

    def __init__(
        self,
        rows: Batch | Passes,
        alpha: Rate,
        budget: int | None,
        seed: int,
        trust_candidates: bool | None,
        options: dict[str, Any],
    ) -> None:
        self._rows, self._seed = rows, as_count(seed, "seed", 0)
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
        rows, design = self._rows, sample.Design(self._budget, self._seed, trusting)
        settings = self._settings if trusting else replace(self._settings, fills_unlabelled=True)
        if isinstance(rows, Batch) and self._budget is None:
            chosen = sample.whole(rows, settings)
        else:
            chosen = sample.drawn(rows, settings, design)
        job = VerificationJob(chosen, design, settings)
        if trusting and self.trust is False:
            job.stop_trusting()
        return job
