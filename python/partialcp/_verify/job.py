"""A sample, the expert's answers so far, and what follows from them."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from partialcp._calibrate.arrays import calibrate_batch
from partialcp._calibrate.settings import Settings, make_settings
from partialcp._checks import Rate, as_count, as_flag
from partialcp._errors import InputError, preview, warn
from partialcp._inputs.batch import Batch
from partialcp._inputs.classes import Classes
from partialcp._inputs.core_rows import sets_of, take_rows
from partialcp._inputs.label_sets import label_sets
from partialcp._native import Array, Ragged
from partialcp._predict.calibration import Calibration, calibration_of, predictor_of
from partialcp._rules import require_taken
from partialcp._verify.bounds import Bounds, Ranges
from partialcp._verify.first_rows import places_in_group
from partialcp._verify.reading import fit_ranges
from partialcp._verify.sample import Design, Sample

#: In place of a column: the expert could not decide, or has not been asked.
SKIPPED, UNASKED = -1, -2


def make_design(
    alpha: Rate, budget: int | None, seed: int, trust_candidates: bool, options: dict[str, Any]
) -> tuple[Design, Settings]:
    """`options` are the keywords of `calibrate`."""
    design = Design(
        budget=None if budget is None else as_count(budget, "budget", 1),
        seed=as_count(seed, "seed", 0),
        trust_candidates=as_flag(trust_candidates, "trust_candidates"),
    )
    # The core gives one seed separate streams for the draws and for the sample.
    settings = make_settings(alpha, seed=seed if options.get("randomized") else None, **options)
    require_taken(settings.rule, "verified")
    if settings.many:
        raise InputError("which rows to verify depends on alpha; give one")
    if settings.rule.chosen_by or settings.verified_at_random:
        keyword = next(iter(settings.rule.chosen_by), "verified_at_random")
        raise InputError(
            f"rows cannot be chosen for {keyword}; verify rows of your own choice, and calibrate "
            "with their labels"
        )
    if not design.trust_candidates:
        settings = replace(settings, fills_unlabelled=True)
    return design, settings


class Job:
    """Rows are numbered by their place in the sample."""

    def __init__(self, sample: Sample, design: Design, settings: Settings) -> None:
        self.sample, self.design, self.settings = sample, design, settings
        self.answers = np.full(len(sample.positions), UNASKED, np.int32)
        self._sets, self._given = sets_of(sample.rows), sample.ranges
        if not design.trust_candidates:
            self._sets = np.ones((len(self.answers), sample.classes.count), np.uint8)
            worst, best = fit_ranges(sample.rows._replace(candidates=self._sets), sample.scoring)
            self._given = self._given._replace(worst=worst, best=best)

    def record(self, rows: Array, columns: Array) -> None:
        self.answers[rows] = columns
        vars(self).pop("_bounds", None)

    def _ranges(self) -> Ranges:
        sample, worst, best = self.sample, self._given.worst.copy(), self._given.best.copy()
        if len(known := np.flatnonzero(self.answers >= 0)):
            labels = Ragged(self.answers[known], None, sample.classes.count)
            rows = take_rows(sample.rows, sample.matrix, known)._replace(candidates=labels)
            worst[known], best[known] = fit_ranges(rows, sample.scoring)
        # A skipped row stays at its worst, whatever else is checked.
        return self._given._replace(
            worst=worst, best=np.where(self.answers == SKIPPED, worst, best)
        )

    @cached_property
    def _bounds(self) -> Bounds:
        return self._ranges().bounds(len(self.sample.budgets), self.settings)

    def open_rows(self) -> Array:
        """All that are still to be asked for, the most telling first."""
        codes, limits = self._given.codes, self.sample.budgets
        if not self.design.trust_candidates:
            return np.flatnonzero(self.answers == UNASKED)
        rows = np.flatnonzero(self._bounds.is_open)
        rows = rows[np.argsort(self._given.worst[rows], kind="stable")]
        left = limits - np.bincount(codes[self.answers != UNASKED], minlength=len(limits))
        return rows[places_in_group(codes[rows]) < left[codes[rows]]]

    def mean_sizes(self) -> tuple[float, float]:
        """On the sample's rows: now, and the least that further labels could give."""
        return self._bounds.mean_sizes(self.sample.matrix, self._given.codes, self.settings)

    def calibrate(self) -> Calibration:
        sample, draws = self.sample, self.sample.rows.draws
        numbered, trusted = Classes(sample.classes.count), self.design.trust_candidates
        groups = sample.groups and np.fromiter(sample.groups, object)[self._given.codes]
        batch = Batch(
            sample.matrix._replace(names=None),
            label_sets(self._sets, numbered),
            groups=groups,
            ids=sample.positions if sample.ids is None else sample.ids,
            draws=draws and draws.given,
            verified=np.maximum(self.answers, SKIPPED),
            sample_weight=sample.rows.sample_weight,
        )
        [found] = calibrate_batch(batch, replace(self.settings, classes=None))
        named = zip(sample.groups or (), sample.budgets, strict=False)
        if unfunded := [name for name, budget in named if not budget]:
            warn(f"the budget does not reach the groups {preview(unfunded)}; raise it")
        predictor = predictor_of(found)
        findings = predictor.findings._replace(
            verified_alone=not trusted,
            unannotated=sample.findings.unannotated,
            unlabelled=sample.findings.unlabelled * trusted,
        )
        return calibration_of(replace(predictor, classes=sample.classes, findings=findings))

    def identity(self) -> dict[str, str]:
        """What answers must have been given under, each part as text."""
        [alpha], score = self.settings.goal
        rule = self.settings.rule.keywords()
        parts = {
            "alpha": alpha,
            **self.design._asdict(),
            **rule,
            **vars(score),
            "score": score.name,
        }
        del parts["name"]
        given = {name: str(value) for name, value in parts.items() if value is not None}
        return given | {"seed": str(self.design.seed), "data": self.sample.fingerprint}

    def progress(self) -> dict[str, Any]:
        now, best = self.mean_sizes()
        return {
            "n_rows": len(self.answers),
            "verified": int((self.answers >= 0).sum()),
            "skipped": int((self.answers == SKIPPED).sum()),
            "rows_left": len(self.open_rows()),
            "mean_size": now,
            "best_size": best,
        }

    def __str__(self) -> str:
        return (
            "rows       {n_rows:,} calibrate\n"
            "verified   {verified:,}, with {skipped:,} skipped and about {rows_left:,} left\n"
            "mean size  {mean_size:.2f} now, and {best_size:.2f} at best"
        ).format(**self.progress())
