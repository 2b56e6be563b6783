"""A verification: its sample, the expert's answers so far, and the calibration on them."""

from __future__ import annotations

import hashlib
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from partialcp._calibrate.passes import calibrate_source, in_memory
from partialcp._calibrate.ranges import Bounds, conformity_ranges
from partialcp._calibrate.review import require_among_candidates
from partialcp._calibrate.settings import Settings
from partialcp._errors import InputError, Keyword, Message, Wording
from partialcp._inputs import set_forms
from partialcp._inputs.batch import Batch
from partialcp._inputs.classes import Classes
from partialcp._inputs.core_rows import sets_of, take_rows
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.sampling import places_in_group
from partialcp._jobs.items import Items
from partialcp._jobs.job import SKIPPED, STOPPED_TRUSTING, UNASKED, Frozen, Job
from partialcp._native import Array, Ragged
from partialcp._predict.calibration import Calibration
from partialcp._predict.sealed import Format
from partialcp._rules.rank import level_of, rows_needed
from partialcp._verify.frozen import freeze
from partialcp._verify.sample import Design, Sample

#: From rising positions to those rows' names.
NameRows = Callable[[Array], Items]
_STOP_TRUSTING = Wording(
    "call stop_trusting()", "add --no-trust-candidates, to --job alone if there is a folder"
)


class VerificationJob(Job):
    file_format = Format("partialcp.verification", 2, "verification", "restore the file")
    scope = "this job's sample"
    sheet_columns = ("candidates", "label", "ticket")

    def __init__(
        self, sample: Sample, design: Design, settings: Settings, name_rows: NameRows
    ) -> None:
        super().__init__(sample.positions, sample.classes, sample.model_tag)
        self._name_rows = name_rows
        self.sample = sample
        self.design = design
        self._given_settings = settings
        self.settings = settings
        self._sets = sets_of(sample.rows)
        self._ranges = sample.ranges
        self._last_bounds: tuple[Array, Bounds] | None = None
        if not design.trust_candidates:
            self.mark(STOPPED_TRUSTING)

    @cached_property
    def items(self) -> Items:
        return self._name_rows(np.sort(self.positions))

    @property
    def trusting(self) -> bool:
        return STOPPED_TRUSTING not in self.marks

    def mark(self, event: str) -> None:
        super().mark(event)
        if event == STOPPED_TRUSTING:
            self._stop_trusting()

    def _stop_trusting(self) -> None:
        """Makes every class a candidate of every row, and keeps the sample and the answers."""
        self.settings = self.settings.without_miss_rate()
        self._sets = np.ones((len(self.answers), self.classes.count), np.uint8)
        rows = self.sample.rows._replace(candidates=self._sets)
        worst, best = conformity_ranges(rows, self.sample.scoring)
        self._ranges = self._ranges._replace(worst=worst, best=best)
        self._last_bounds = None

    def _bounds(self) -> Bounds:
        if self._last_bounds and np.array_equal(self._last_bounds[0], self.answers):
            return self._last_bounds[1]
        sample = self.sample
        worst = self._ranges.worst.copy()
        best = self._ranges.best.copy()
        known = np.flatnonzero(self.answers >= 0)
        if len(known):
            labels = Ragged(self.answers[known], None, self.classes.count)
            rows = take_rows(sample.rows, sample.matrix, known)._replace(candidates=labels)
            worst[known], best[known] = conformity_ranges(rows, sample.scoring)
        # A skipped row stays at its worst, whatever else is checked.
        best = np.where(self.answers == SKIPPED, worst, best)
        ranges = self._ranges._replace(worst=worst, best=best)
        self._last_bounds = self.answers.copy(), ranges.bounds(len(sample.budgets), self.settings)
        return self._last_bounds[1]

    def open_rows(self, count: int) -> Array:
        return self.positions[self._open_places()[:count]]

    def n_open(self) -> int:
        return len(self._open_places())

    def _open_places(self) -> Array:
        codes = self._ranges.codes
        limits = self.sample.budgets
        if not self.trusting:
            return np.flatnonzero(self.answers == UNASKED)
        rows = np.flatnonzero(self._bounds().is_open)
        rows = rows[np.argsort(self._ranges.worst[rows], kind="stable")]
        left = limits - np.bincount(codes[self.answers != UNASKED], minlength=len(limits))
        return rows[places_in_group(codes[rows]) < left[codes[rows]]]

    def require_sound(self) -> None:
        if (self.answers == UNASKED).all():
            refusal = self.budget_refusal()
            if refusal:
                raise refusal
        known = np.flatnonzero(self.answers >= 0)
        codes = self._ranges.codes
        if not 0 < len(known) < len(codes):
            return
        outside = known[~set_forms.holds(set_forms.take(self._sets, known), self.answers[known])]
        if len(outside):
            names = np.fromiter(self.sample.groups or [None], object)
            fix = Message(
                "the answers are kept. Correct the label if it was a slip, or else ",
                _STOP_TRUSTING,
                f", which asks for the sample's other {(self.answers == UNASKED).sum():,} rows",
            )
            counts = Counter(names[codes[outside]]), Counter(names[codes])
            require_among_candidates(*counts, self.settings.rule, fix)

    def require_may_take_other_models(self, place: str) -> None:
        problem = Message(
            "this was asked for under another model, or with other data or settings by an earlier "
            "release, and sets need rows that the model has not learnt from. Give the same data "
            "and ",
            Wording("keywords", "flags"),
            " as then; or if the model never learnt from these rows, give their sheets without "
            "the column 'ticket'",
        )
        raise InputError(problem, place=place)

    def budget_refusal(self) -> InputError | None:
        """Says why the budget is hopeless, if it leaves a group every class and no job would."""
        rule = self.settings.rule
        [alpha] = self.settings.goal.alphas
        sizes = self.sample.sizes
        weights = self._ranges.sample_weight
        needed = rows_needed(level_of(alpha - (rule.miss_rate or 0)), rule.delta)
        if rule.max_weight is not None and weights is not None and weights.any():
            needed = math.ceil(needed * rule.max_weight / weights.mean())
        sampled = np.bincount(self._ranges.codes, minlength=len(sizes))
        if not ((sampled < needed) & (sizes >= needed)).any():
            return None
        each = f" in each of the {len(sizes):,} groups" if len(sizes) > 1 else ""
        problem = (
            f"this budget is too small: alpha={float(alpha):g} needs {needed:,} rows{each}, or "
            "sets hold every class; raise alpha, or pass "
        )
        return InputError(Message(problem, Keyword("budget", int(np.minimum(sizes, needed).sum()))))

    def mean_sizes(self) -> tuple[float, float]:
        """Returns the sample's mean set size now, and the least that further labels could give."""
        return self._bounds().mean_sizes(self.sample.matrix, self._ranges.codes, self.settings)

    def calibrate(self) -> Calibration:
        self.require_sound()
        sample = self.sample
        draws = self.sample.rows.draws
        batch = Batch(
            sample.matrix._replace(names=None),
            LabelSets._of(self._sets, Classes(self.classes.count)),
            groups=sample.groups and np.fromiter(sample.groups, object)[self._ranges.codes],
            ids=sample.positions if sample.ids is None else sample.ids,
            draws=draws and draws.given,
            verified=np.maximum(self.answers, SKIPPED),
            sample_weight=sample.rows.sample_weight,
        )
        settings = replace(self.settings, classes=None, keeps_miss_rate=True)
        calibration = calibrate_source(in_memory(batch, settings), settings)[0]
        findings = calibration._findings.with_reading_of(sample.findings)._replace(
            verified_alone=not self.trusting,
            votes=sample.findings.votes and self.trusting,
            unannotated=sample.findings.unannotated,
            unlabelled=sample.findings.unlabelled * self.trusting,
        )
        return calibration._with(_classes=self.classes, _findings=findings)

    def candidates(self, positions: Array) -> LabelSets:
        sets = set_forms.take(sets_of(self.sample.rows), self.places_of(positions))
        return LabelSets._of(sets, self.classes)

    def frozen(self) -> Frozen:
        return freeze(self.sample, self.design, self._given_settings)

    def identities(self) -> list[dict[str, str]]:
        [alpha], score = self._given_settings.goal
        rule = self._given_settings.rule.keywords()
        parts = {
            "alpha": alpha,
            **self.design._asdict(),
            **{name: rule.get(name) for name in ("delta", "max_weight", "miss_rate")},
            **{name: getattr(score, name) for name in ("logits", "penalty", "k_reg")},
            "score": score.name,
            "data": self.sample.fingerprint,
        }
        first = {name: str(value) for name, value in parts.items() if value is not None}
        return [first, first | {"outputs": self.sample.outputs_hash}]

    def rows_hash(self) -> str:
        rows = self.sample.fingerprint, self.sample.outputs_hash
        return hashlib.sha256(
            repr(rows).encode() + self.positions.astype("<i8").tobytes()
        ).hexdigest()

    def state(self) -> dict[str, Any]:
        return super().state() | {"trusting": self.trusting}

    def progress(self) -> dict[str, Any]:
        now, best = self.mean_sizes()
        return {
            "n_rows": len(self.answers),
            "verified": int((self.answers >= 0).sum()),
            "skipped": int((self.answers == SKIPPED).sum()),
            "rows_left": self.n_open(),
            "mean_size": now,
            "best_size": best,
        }

    def __str__(self) -> str:
        return (
            "rows       {n_rows:,} set the threshold\n"
            "verified   {verified:,}, with {skipped:,} skipped and about {rows_left:,} left\n"
            "mean size  {mean_size:.2f} now, and {best_size:.2f} at best"
        ).format(**self.progress())
