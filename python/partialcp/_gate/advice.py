"""What a gate that accepts nothing tells its user."""

from __future__ import annotations

import math
from statistics import NormalDist

from partialcp._certify.walk import ErrorBound
from partialcp._errors import Keyword, Message
from partialcp._rules.guarantee import percent

#: The share of the labelled rows that choose the cuts, and are not tested.
PILOT_SHARE = 1 / 8
#: The chance with which a sample of the advised size should pass.
_POWER = 0.95


def why_nothing(
    bound: ErrorBound, *, n_sure: int, n_errors: int, n_tested: int, stray_votes_count: bool
) -> Message:
    """Explains that the first cut failed, with `n_errors` among `n_sure` of the tested rows."""
    reason = f"{n_sure:,} calibration rows are too few"
    if n_errors:
        reason = f"{n_errors:,} of the {n_sure:,} surest calibration rows count as errors"
    problem = (
        f"the gate accepts nothing: {reason}, so an error of at most {percent(bound.error)} "
        "cannot be shown; "
    )
    if n_errors and stray_votes_count:
        return Message(
            problem,
            "under the rule max a single stray vote is an error, so to be judged by the label that "
            "the annotators choose together, pass ",
            Keyword("rule", "consensus"),
            ", or for counts that come in chunks or a column, ",
            Keyword("rule", "majority"),
        )
    if n_errors and n_errors >= n_sure * bound.error:
        fix = "improve the model or its labels, or allow more errors, and calibrate on fresh rows"
    else:
        size = _fresh_sample(bound, n_errors / max(n_sure, 1)) * max(n_tested, 1) / max(n_sure, 1)
        rounded = round(size, 1 - int(math.log10(size)))
        fix = f"calibrate once more, on a fresh sample of {rounded:,.0f} labelled rows"
    return Message(problem, fix, ". Using these rows again until a gate passes voids its bound")


def _fresh_sample(bound: ErrorBound, seen_error: float) -> float:
    """Returns about how many rows a cut needs in order to pass, if its error is as it was seen."""
    allowed = float(bound.error)
    expected = max(seen_error, allowed / 2)  # A few rows without errors show little.
    quantile = NormalDist().inv_cdf
    test_margin = max(-quantile(float(bound.delta)), 0) * math.sqrt(allowed * (1 - allowed))
    luck_margin = quantile(_POWER) * math.sqrt(expected * (1 - expected))
    return ((test_margin + luck_margin) / (allowed - expected)) ** 2 / (1 - PILOT_SHARE)
