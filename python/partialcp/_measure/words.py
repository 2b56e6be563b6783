"""A verdict in plain words."""

from __future__ import annotations

import numpy as np

from partialcp._measure.evaluation import printable
from partialcp._measure.tally import Kind, Tally
from partialcp._measure.verdict import Tested, Verdict
from partialcp._native import Array
from partialcp._predict.calibration import Calibration, predictor_of

_LONGEST_NAME = 60
_NAMED_SLICES = 3
_PLURALS = {"class": "classes", "group": "groups", "size": "set sizes"}


def percent(share: float) -> str:
    """With enough digits to tell a share from all or nothing."""
    margin = min(share, 1 - share)
    return f"{share:.{3 if 0 < margin < 0.0005 else 2 if 0 < margin < 0.005 else 1}%}"


def short_name(key: object) -> str:
    text = printable(str(key)[: _LONGEST_NAME + 1])
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"


def counted(count: int, kind: Kind) -> str:
    return f"{count:,} {_PLURALS[kind] if count != 1 else 'set size' if kind == 'size' else kind}"


def headline(verdict: Verdict, calibration: Calibration) -> str:
    aim = "target" if calibration.guarantee.status == "none" else "promise"
    return {
        "agrees": f"These rows agree with the {aim}",
        "short": f"These rows fall short of the {aim}",
        "undecided": f"These rows cannot tell whether the {aim} is met",
        "unmeasured": "These rows do not measure coverage",
    }[verdict.status]


def observation(verdict: Verdict, calibration: Calibration, tally: Tally, level: float) -> str:
    """What the rows show of the overall rate, at the confidence `level`."""
    if (overall := verdict.tested.get("overall")) is None:
        lacking = "acceptable answers" if tally.covers_any else "labels or candidates"
        return f"The rows have no {lacking}, so only their sets' sizes are known."
    target, rates = f"the target of {100 * (1 - calibration.alpha):g}%", overall.slices.rates
    if overall.estimate is None:
        said = f"Coverage is between {rate_of(overall, 0)}, whatever the missing labels are"
        said += ", if the candidates hold the truth." if tally.has("candidates") else "."
    else:
        own = rates[overall.estimate]
        held = {
            "coverage": "the true label in {} of {:,} labelled rows",
            "vote_coverage": "{} of a row's votes, on average over {:,} rows",
            "any_coverage": "an acceptable answer in {} of the {:,} rows that have one",
        }[overall.estimate].format(rate_of(overall, 0), own.trials[0])
        low, high = (percent(end[0]) for end in own.intervals(level))
        said = f"Sets hold {held} ({100 * level:g}% interval: {low} to {high})."
    sentences = [said, _against(target, overall, calibration)]
    if verdict.status == "undecided" and not overall.doubtful[0]:
        sentences.append(
            "The rows leave room for twice the misses aimed at: more rows, here or in calibration, "
            "would tell."
            if verdict.vague
            else "In some groups or classes the bounds allow less: verified labels would tell."
        )
    return " ".join([*sentences, *_caveats(overall, tally)])


def _against(target: str, overall: Tested, calibration: Calibration) -> str:
    delta = predictor_of(calibration).rule.keywords().get("delta")
    luck = "these rows" if delta else "these rows and of the calibration rows"
    subject = "That" if overall.estimate else "Even the upper bound"
    if overall.low[0]:
        allowed = (
            f" The promise allows that of {float(100 * delta):g}% of calibrations." if delta else ""
        )
        return f"{subject} is further below {target} than the luck of {luck} explains.{allowed}"
    if overall.doubtful[0]:
        return (
            f"Only the lower bound is clearly under {target}. To decide, verify a random sample "
            "of these rows."
        )
    subject = "That" if overall.estimate else "The lower bound"
    if (
        overall.slices.rates[overall.estimate or "coverage_lower"].values[0]
        >= 1 - calibration.alpha
    ):
        return f"{subject} meets {target}."
    return f"{subject} is below {target}, but by no more than the luck of {luck} explains."


def _caveats(overall: Tested, tally: Tally) -> list[str]:
    labelled, notes = tally.total("labelled"), []
    if 0 < labelled < tally.total("rows") and overall.estimate == "coverage":
        notes.append("The labelled rows must be a random sample.")
    elif 0 < labelled < tally.total("rows") and overall.estimate is None:
        notes.append(
            f"The {labelled:,} labels only narrow the bounds, since they were not declared to be "
            "verified at random."
        )
    if tally.left_out and not tally.covers_any:
        notes.append(
            f"{tally.left_out:,} rows have no annotation and are left out, so the others must be a "
            "random sample."
        )
    return notes


def rate_of(tested: Tested, at: int, between: str = "and") -> str:
    names = [tested.estimate] if tested.estimate else ["coverage_lower", "coverage_upper"]
    rates = (tested.slices.rates[name] for name in names)
    return f" {between} ".join(percent(own.hits[at] / own.trials[at]) for own in rates)


def worst_first(tested: Tested) -> Array:
    """By the most that each slice's rate could be, so that a few unlucky rows do not lead."""
    rates = tested.slices.rates[tested.estimate or "coverage_upper"]
    worst = tested.slices.rates[tested.estimate or "coverage_lower"].values
    return np.lexsort((worst, rates.intervals(0.95)[1], ~tested.low))


def low_slices(verdict: Verdict) -> list[str]:
    """A sentence for each kind of slice of which some are significantly below the target."""
    sentences = []
    for kind, tested in sorted(verdict.tested.items(), key=lambda item: not item[1].promised):
        if kind == "overall" or not (n_low := int(tested.low.sum())):
            continue
        named = ", ".join(
            f"{short_name(tested.slices.keys[at])} ({rate_of(tested, at, 'to')})"
            for at in worst_first(tested)[: min(n_low, _NAMED_SLICES)]
        )
        more = f" and {n_low - _NAMED_SLICES:,} more" * (n_low > _NAMED_SLICES)
        share = f"{n_low:,} of {counted(int(tested.testable.sum()), kind)}"
        scope = (
            "The target applies to each." if tested.promised else f"No rate is promised by {kind}."
        )
        sentences.append(f"Below the target in {share}: {named}{more}. {scope}")
    return sentences
