"""A verdict in plain words."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from partialcp._measure.tables import ESTIMATES, printable
from partialcp._measure.tally import SliceKind, Tally
from partialcp._measure.verdict import BOUNDS, SliceTest, Verdict
from partialcp._native import Array
from partialcp._predict.calibration import Calibration

#: The name of each rate that may be tested, and of each kind of slice.
TITLES = ESTIMATES | {"every_vote": "every vote covered", BOUNDS: "coverage bounds"}
NOUNS = {"class": "class", "class_group": "class group", "group": "group", "size": "set size"}

_LONGEST_NAME = 60
_NAMED_SLICES = 3
_HELD = {
    "coverage": "the true label in {} of {:,} labelled rows",
    "every_vote": "every vote in {} of {:,} rows",
    "vote_coverage": "{} of a row's votes, on average over {:,} rows",
    "panel_coverage": "the panel's label in {} of {:,} rows",
    "any_coverage": "an acceptable answer in {} of the {:,} rows that have one",
}
_ASK = "an expert's labels on a random sample of these rows would tell"
_ANOTHER_PANEL = (
    "The panel's label is not tested: these votes fit another model of the annotators than the "
    "calibration's did, and so choose other labels. Calibrate and test with one table of votes, "
    "which holds both sets of rows."
)


class Explanation(NamedTuple):
    headline: str
    observation: str
    #: A sentence or two for each alarm beside that of the overall rate.
    findings: list[str]

    def __str__(self) -> str:
        paragraphs = [f"{self.headline}. {self.observation}", *self.findings]
        return "\n\n".join(textwrap.fill(paragraph, 80) for paragraph in paragraphs)


def explain(
    verdict: Verdict, calibration: Calibration, tally: Tally, level: float, more: Sequence[str] = ()
) -> Explanation:
    """Words a verdict, with intervals at the confidence `level`, and `more` findings."""
    findings = [*_low_slices(verdict), *more]
    aim = "target" if calibration.guarantee.status == "none" else "promise"
    headline = {
        "agrees": f"These rows agree with the {aim}",
        "short": f"These rows fall short of the {aim}",
        "undecided": f"These rows cannot tell whether the {aim} is met",
        "unmeasured": "These rows do not measure coverage",
    }[verdict.status]
    estimates = {test.estimate for test in verdict.overall}
    of_votes_alone = estimates and not estimates & {"coverage", "any_coverage", BOUNDS}
    if verdict.refuted:
        headline = f"The labels refute the {'votes' if tally.voted else 'candidates'}"
        if verdict.status == "short":
            headline += f", and fall short of the {aim}"
    elif verdict.status == "agrees" and of_votes_alone:
        headline += " on votes"
    elif [test.low[0] for test in verdict.overall] == [False, True]:
        headline += " for the true label"
    if findings and verdict.status != "short" and not verdict.refuted:
        count = f"{len(findings)} alarms" if len(findings) > 1 else "an alarm"
        headline += f", {'but' if verdict.status == 'agrees' else 'and'} raise {count}"
    sentences = [_outside(tally)] if tally.outside else []
    for test in reversed(verdict.overall):
        sentences += [_measured(test, tally, level), _against_target(test, calibration)]
    if tally.has_another_panel(calibration._findings):
        sentences.append(_ANOTHER_PANEL)
    if of_votes_alone or (not estimates and "candidates" in tally.given):
        sentences.append(f"Whether sets hold the true label is not measured: {_ASK}.")
    elif not estimates:
        lacking = "acceptable answers" if tally.covers_any else "labels or candidates"
        sentences.append(f"The rows have no {lacking}, so only their sets' sizes are known.")
    elif verdict.status == "undecided" and not any(t.doubtful[0] for t in verdict.overall):
        if verdict.vague:
            sentences.append("The rows leave room for twice the misses aimed at: more would tell.")
        elif not (verdict.refuted or verdict.selected):
            sentences.append(f"In some groups or classes the bounds allow less: {_ASK}.")
    if verdict.selected:
        sentences.append("Set sizes show that the annotated or labelled rows are no random sample.")
    return Explanation(headline, " ".join([*sentences, *_caveats(calibration, tally)]), findings)


def percent(share: float) -> str:
    """Writes a share with enough digits to tell it from all or nothing."""
    margin = min(share, 1 - share)
    return f"{share:.{3 if 0 < margin < 0.0005 else 2 if 0 < margin < 0.005 else 1}%}"


def short_name(key: object) -> str:
    text = printable(str(key)[: _LONGEST_NAME + 1])
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"


def counted(count: int, kind: SliceKind) -> str:
    return f"{count:,} {NOUNS[kind]}{'' if count == 1 else 'es' if kind == 'class' else 's'}"


def rate_of(test: SliceTest, at: int, between: str = "to") -> str:
    ends = [test.at_worst, test.at_best] if test.estimate == BOUNDS else [test.at_best]
    return f" {between} ".join(percent(hits[at] / trials[at]) for hits, trials in ends)


def worst_first(test: SliceTest) -> Array:
    """Orders slices by the most that each rate could be, so that a few unlucky rows do not lead."""
    return np.lexsort((test.at_worst.values, test.at_best.intervals(0.95)[1], ~test.low))


def _outside(tally: Tally) -> str:
    labels = f"{tally.outside:,} of {tally.total('labelled'):,} true labels"
    if tally.voted:
        return f"{labels} got no vote."
    return f"{labels} are not among their candidates, which therefore give no bounds on coverage."


def _measured(test: SliceTest, tally: Tally, level: float) -> str:
    if test.estimate == BOUNDS:
        trust = ", if the candidates hold the truth" if "candidates" in tally.given else ""
        between = rate_of(test, 0, "and")
        return f"Coverage is between {between}, whatever the missing labels are{trust}."
    held = _HELD[test.estimate].format(rate_of(test, 0), test.at_best.trials[0])
    low, high = (percent(end[0]) for end in test.at_best.intervals(level))
    return f"Sets hold {held} ({100 * level:g}% interval: {low} to {high})."


def _against_target(test: SliceTest, calibration: Calibration) -> str:
    target = f"the target of {float(100 * (1 - calibration._alpha)):g}%"
    bounded = test.estimate == BOUNDS
    delta = calibration._groups is None and calibration._rule.delta
    luck = f"the luck of these rows{'' if delta else ' and of the calibration rows'} explains"
    if test.low[0]:
        allowed = (
            f" The promise allows that of {float(100 * delta):g}% of calibrations." if delta else ""
        )
        subject = "Even the upper bound" if bounded else "That"
        return f"{subject} is further below {target} than {luck}.{allowed}"
    if test.doubtful[0]:
        return f"Only the lower bound is too low for {target}: {_ASK}."
    subject = "The lower bound" if bounded else "That"
    if test.at_worst.values[0] >= float(1 - calibration._alpha):
        return f"{subject} meets {target}."
    return f"{subject} is below {target}, but by no more than {luck}."


def _caveats(calibration: Calibration, tally: Tally) -> list[str]:
    if tally.covers_any:
        return []
    labelled = tally.total("labelled")
    notes = []
    if 0 < labelled < tally.total("rows"):
        notes.append(
            "The labelled rows must be a random sample."
            if tally.labels_estimate
            else f"The {labelled:,} labels estimate nothing, since they were not declared to be "
            "verified at random."
        )
    if calibration._findings.unlabelled and tally.total("abstained"):
        notes.append("A row on which all abstained counts as covered if any answer would be.")
    if tally.left_out:
        notes.append(
            f"{tally.left_out:,} rows have no annotation and are left out, so the others must be a "
            "random sample."
        )
    return notes


def _low_slices(verdict: Verdict) -> list[str]:
    """Writes a sentence for each test in which some slices are significantly below the target."""
    sentences = []
    for test in sorted(verdict.tests, key=lambda test: not test.promised):
        n_low = int(test.low.sum())
        if test.kind == "overall" or not n_low:
            continue
        named = ", ".join(
            f"{short_name(test.slices.keys[at])} ({rate_of(test, at)})"
            for at in worst_first(test)[: min(n_low, _NAMED_SLICES)]
        )
        more = f" and {n_low - _NAMED_SLICES:,} more" if n_low > _NAMED_SLICES else ""
        share = f"{n_low:,} of {counted(int(test.testable.sum()), test.kind)}"
        rate = (
            f" for “{TITLES[test.estimate]}”" if test.estimate not in ("coverage", BOUNDS) else ""
        )
        scope = f"No rate is promised by {NOUNS[test.kind]}."
        scope = "The target applies to each." if test.promised else scope
        sentences.append(f"Below the target{rate} in {share}: {named}{more}. {scope}")
    return sentences
