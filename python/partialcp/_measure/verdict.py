"""Whether the measured rows agree with what a calibration promises; see docs/report.md."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from partialcp._inputs.classes import Classes
from partialcp._measure.evaluation import KINDS
from partialcp._measure.rates import Rates
from partialcp._measure.tally import Kind, Slices, Tally
from partialcp._native import Array
from partialcp._predict.calibration import Calibration, predictor_of

#: How the chance of a false alarm is shared: the promise, the other slices, and a shift.
PROMISE, OTHER_SLICES, SHIFT = 1 / 2, 1 / 4, 1 / 4

Status = Literal["agrees", "short", "undecided", "unmeasured"]


class Tested(NamedTuple):
    """The slices of one kind, each against the target."""

    slices: Slices
    #: Whether the calibration aims at the target in each of them.
    promised: bool
    #: The estimate that is tested; None where there are only the two bounds.
    estimate: str | None
    #: Whether a slice has a rate that could be low or not.
    testable: Array
    #: Significantly below the target, even at best.
    low: Array
    #: Significantly below the target at worst. For an estimate, this is `low`.
    doubtful: Array


class Verdict(NamedTuple):
    #: Only the kinds of which coverage was measured.
    tested: dict[Kind, Tested]
    #: Whether the overall rate's interval allows twice the misses aimed at.
    vague: bool

    @property
    def status(self) -> Status:
        promised = [each for each in self.tested.values() if each.promised]
        if not promised:
            return "unmeasured"
        if any(each.low.any() for each in promised):
            return "short"
        doubtful = self.vague or any(each.doubtful.any() for each in promised)
        return "undecided" if doubtful else "agrees"


def judge(calibration: Calibration, tally: Tally, confidence: float) -> Verdict:
    """Chance alone marks any slice low at most `(PROMISE + OTHER_SLICES)(1 - confidence)` often."""
    predictor, target = predictor_of(calibration), 1 - calibration.alpha
    promised = {
        "overall": True,
        "group": predictor.groups is not None,
        "class": predictor.per_class,
    }
    every: tuple[Kind, ...] = ("overall", *KINDS)
    slices = {kind: tally.slices(kind) for kind in every}
    slices = {
        kind: own
        for kind, own in slices.items()
        if own.keys
        and (_promised_estimate(calibration, own.rates) or "coverage_upper" in own.rates)
    }
    # Bonferroni's shares: one for each kind in a family, divided among that kind's slices.
    kinds = [promised.get(kind, False) for kind in slices]
    tested = {}
    for (kind, own), is_promised in zip(slices.items(), kinds, strict=True):
        share = (PROMISE if is_promised else OTHER_SLICES) / kinds.count(is_promised)
        estimate = _promised_estimate(calibration, own.rates)
        at_best, at_worst = (own.rates[estimate or f"coverage_{end}"] for end in ("upper", "lower"))
        testable = at_best.trials > 0
        # That an empty set never covers is no finding.
        testable[0] &= kind != "size" or own.keys[0] != 0
        level = (1 - confidence) * share / max(testable.sum(), 1)
        rows = _calibration_rows(calibration, tally, kind, own)
        low = doubtful = testable & (at_best.shortfall(target, rows) < level)
        if estimate is None:
            doubtful = testable & (at_worst.shortfall(target, rows) < level)
        tested[kind] = Tested(own, is_promised, estimate, testable, low, doubtful)
    if (overall := tested.get("overall")) is None:
        return Verdict({}, vague=True)
    [least], _ = overall.slices.rates[overall.estimate or "coverage_lower"].intervals(confidence)
    return Verdict(tested, vague=least < 1 - 2 * calibration.alpha)


def _promised_estimate(calibration: Calibration, rates: dict[str, Rates]) -> str | None:
    predictor = predictor_of(calibration)
    rule, precise = predictor.rule, predictor.findings.precise
    choices = ["coverage"]
    if rule.needs_one_answer:
        choices = ["any_coverage"]
    elif rule.takes("weights") and not precise:
        choices = ["vote_coverage", *choices]
    return next((name for name in choices if name in rates), None)


def _calibration_rows(
    calibration: Calibration, tally: Tally, kind: Kind, slices: Slices
) -> Array | float:
    """How many calibration rows each slice's threshold rests on."""
    predictor = predictor_of(calibration)
    if predictor.rule.keywords().get("delta"):
        return np.inf  # The promise is then of this very threshold.
    worth, alpha = calibration.effective_rows / calibration.n_rows, calibration.alpha
    if predictor.rule.weighs_rows:
        # The rows that miss may be the heavy ones, and coverage then varies up to this much more.
        worth *= min(alpha, 1 - alpha) / max(alpha, 1 - alpha)
    rows: Array | float = worth * calibration.n_rows
    if predictor.groups is not None:
        groups, known = tally.slices("group"), Classes(len(predictor.groups), predictor.groups)
        # A new group's sets hold every class, whatever the calibration rows were.
        counts = [
            np.inf if at is None else predictor.rows[at] for at in map(known.find, groups.keys)
        ]
        of_groups = worth * np.array(counts)
        # The groups' thresholds err independently, each in its share of the rows.
        variance = ((groups.rows / groups.rows.sum()) ** 2 / of_groups).sum()
        rows = of_groups if kind == "group" else 1 / variance if variance else np.inf
    if predictor.per_class and kind == "class":
        # Nobody knows how many calibration rows were of a class; these rows suggest its share.
        known_rows = tally.total("labelled" if tally.labels_estimate else "rows")
        fewest = (1 - alpha) / alpha
        rows = np.maximum(rows * np.maximum(slices.rows, 1) / known_rows, fewest)
    return rows
