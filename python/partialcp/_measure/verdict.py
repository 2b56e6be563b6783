"""Whether the measured rows agree with what a calibration promises; see docs/report.md."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from partialcp._inputs.classes import Classes
from partialcp._measure.tally import BREAKDOWNS, SliceKind, Slices, Tally
from partialcp._native import Array
from partialcp._predict.calibration import Calibration
from partialcp._proportions import Proportions
from partialcp._rules.rule import FALSE_ALARMS

#: How the chance of a false alarm is shared: the promise, the other slices, and a shift.
PROMISE = 1 / 2
OTHER_SLICES = 1 / 4
SHIFT = 1 / 4

#: Stands for an estimate where there are only the two bounds on coverage.
BOUNDS = "bounds"


class SliceTest(NamedTuple):
    """One rate in the slices of one kind, each against the target."""

    kind: SliceKind
    slices: Slices
    #: Whether the calibration aims at the target in each of them.
    promised: bool
    #: The name of the rate that is tested, or `BOUNDS`.
    estimate: str
    #: The two bounds, or the estimate twice.
    at_worst: Proportions
    at_best: Proportions
    #: Whether a slice has a rate that could be low or not.
    testable: Array
    #: Significantly below the target, even at best.
    low: Array
    #: Significantly below the target at worst.
    doubtful: Array


class Verdict(NamedTuple):
    #: First the overall rate that is promised, if it was measured.
    tests: list[SliceTest]
    #: Whether an overall rate's interval allows twice the misses aimed at.
    vague: bool
    #: Whether labels lie outside their candidates, where the promise needs them not to.
    refuted: bool
    #: Whether the rows that have votes or labels are clearly no random sample.
    selected: bool

    @property
    def overall(self) -> list[SliceTest]:
        return [test for test in self.tests if test.kind == "overall"]

    @property
    def status(self) -> str:
        promised = [test for test in self.tests if test.promised]
        if any(test.low.any() for test in promised):
            return "short"
        doubtful = self.vague or any(test.doubtful.any() for test in promised)
        if doubtful or self.refuted or self.selected:
            return "undecided"
        return "agrees" if self.overall else "unmeasured"

    @property
    def alarms(self) -> tuple[str, ...]:
        alarms: list[str] = []
        if self.refuted:
            alarms.append("candidates")
        if self.status == "short":
            alarms.append("promise")
        alarms += [test.kind for test in self.tests if test.kind != "overall" and test.low.any()]
        return tuple(dict.fromkeys(alarms))


def judge(calibration: Calibration, tally: Tally, confidence: float) -> Verdict:
    """Chance alone marks any slice low at most `(PROMISE + OTHER_SLICES)(1 - confidence)` often."""
    alpha = float(calibration._alpha)
    promised = {
        "overall": True,
        "class": calibration._rule.per_class,
        "class_group": True,
        "group": calibration._groups is not None,
        "size": False,
    }
    planned = []
    for kind in ("overall", *BREAKDOWNS):
        # Where calibration took abstentions as any class, its promise is for those rows too.
        slices = tally.slices(kind, with_abstentions=calibration._findings.unlabelled > 0)
        estimates = _estimates(calibration, tally, slices) if slices.keys else []
        planned += [(kind, slices, each) for each in estimates[: None if promised[kind] else 1]]
    tests = []
    for kind, slices, estimate in planned:
        names = ("coverage_lower", "coverage_upper") if estimate == BOUNDS else (estimate,) * 2
        at_worst, at_best = (slices.rates[name] for name in names)
        testable = at_best.trials > 0
        # That an empty set never covers is no finding.
        testable[0] &= kind != "size" or slices.keys[0] != 0
        # Bonferroni's shares: one for each test in a family, divided among that test's slices.
        family = sum(promised[other] == promised[kind] for other, *_ in planned)
        share = (PROMISE if promised[kind] else OTHER_SLICES) / family / max(testable.sum(), 1)
        level = (1 - confidence) * share
        rows = _calibration_rows(calibration, tally, kind, slices, estimate)
        low = doubtful = testable & (at_best.shortfall(1 - alpha, rows) < level)
        if estimate == BOUNDS:
            # The lower bound must also make up for the candidate sets that may lack the truth.
            target = 1 - alpha + float(calibration._rule.miss_rate or 0)
            doubtful = testable & (at_worst.shortfall(target, rows) < level)
        test = SliceTest(
            kind, slices, promised[kind], estimate, at_worst, at_best, testable, low, doubtful
        )
        tests.append(test)
    least = [t.at_worst.intervals(confidence)[0][0] for t in tests if t.kind == "overall"]
    samples = ["labelled"] if tally.labels_estimate else []
    if tally.voted and not tally.covers_any:
        samples.append("bounded")
    selected = bool(tests) and any(_is_selected(tally, sample, alpha) for sample in samples)
    vague = min(least, default=1) < 1 - 2 * alpha
    return Verdict(tests, vague, _is_refuted(calibration, tally), selected)


def _estimates(calibration: Calibration, tally: Tally, slices: Slices) -> list[str]:
    """Lists what to test: what is promised of votes, if anything, and then the true label."""
    rule = calibration._rule
    found = calibration._findings
    if rule.promised == "any":
        return [name for name in slices.rates if name == "any_coverage"]
    of_votes = {"drawn": "vote_coverage", "panel": "panel_coverage"}.get(rule.promised)
    if rule.promised == "candidates" and found.votes and not found.verified:
        # Thresholds by class cover each vote as often, but not all of a row's at once.
        of_votes = "vote_coverage" if rule.by_class else "every_vote"
    if found.precise or tally.has_another_panel(found):
        of_votes = None
    names = [name for name in (of_votes, "coverage") if name in slices.rates]
    # Votes never promised to hold the truth, and nor do candidates that calibration distrusted.
    distrusted = tally.voted or (found.verified_alone and "candidates" in tally.given)
    if not names and "coverage_upper" in slices.rates and not distrusted:
        return [BOUNDS]
    return names


def _is_refuted(calibration: Calibration, tally: Tally) -> bool:
    found = calibration._findings
    outside = tally.outside
    if not outside or found.precise or found.verified_alone:
        return False
    if found.votes or tally.voted:
        return not tally.labels_estimate  # Random labels decide whether votes may stand in.
    bound = calibration._rule.miss_rate
    if bound:
        rows = tally.total("labelled" if tally.labels_estimate else "rows")
        inside = Proportions(np.array([rows - outside]), np.array([rows]))
        return bool(inside.shortfall(float(1 - bound), np.inf)[0] < FALSE_ALARMS)
    return True


def _is_selected(tally: Tally, sample: str, alpha: float) -> bool:
    """Returns whether a sample's set sizes are clearly unlike all rows', by enough to matter."""
    ours, everyone = (tally.column("size", name).cumsum() for name in (sample, "rows"))
    distance = np.abs(ours / ours[-1] - everyone / everyone[-1]).max()
    # Hoeffding's bound at each size, which also holds for a sample without replacement.
    chance = 2 * len(np.unique(everyone)) * np.exp(-2 * ours[-1] * distance**2)
    return bool(distance > alpha / 4 and chance < FALSE_ALARMS)


def _calibration_rows(
    calibration: Calibration, tally: Tally, kind: SliceKind, slices: Slices, estimate: str
) -> Array | float:
    """Returns how many calibration rows each slice's threshold rests on."""
    if calibration._rule.delta and calibration._groups is None:
        return np.inf  # The promise is then of this very threshold.
    alpha = float(calibration._alpha)
    n_rows = sum(calibration._rows)
    worth = (calibration._findings.effective_rows or n_rows) / n_rows
    if calibration._rule.weighs_rows:
        # The rows that miss may be the heavy ones, and coverage then varies up to this much more.
        worth *= min(alpha, 1 - alpha) / max(alpha, 1 - alpha)
    rows: Array | float = worth * n_rows
    if calibration._groups is not None:
        groups = tally.slices("group")
        known = Classes(len(calibration._groups), calibration._groups)
        # A new group's sets hold every class, whatever the calibration rows were.
        places = map(known.find, groups.keys)
        of_groups = worth * np.array(
            [np.inf if g is None else calibration._rows[g] for g in places]
        )
        # The groups' thresholds err independently, each in its share of the rows.
        variance = ((groups.rows / groups.rows.sum()) ** 2 / of_groups).sum()
        rows = of_groups if kind == "group" else 1 / variance if variance else np.inf
    if calibration._rule.by_class and kind in ("class", "class_group"):
        # Nobody knows how many calibration rows were of a class; these rows suggest its share.
        members = slices.rows if estimate == BOUNDS else slices.rates[estimate].trials
        shares = members / (tally.total("rows") if estimate == BOUNDS else members.sum())
        rows = np.maximum(rows * shares, (1 - alpha) / alpha)
    return rows
