"""What a calibration promises. The proofs are in docs/guarantees.md."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from typing import Literal

from partialcp._settings import Method

Status = Literal["proven", "conditional", "none"]


@dataclass(frozen=True)
class Guarantee:
    """What a calibration promises; `str()` says it in plain words.

    Attributes:
        status: `"proven"` needs only exchangeable rows whose candidates hold the truth,
            `"conditional"` needs more than the data can confirm, and `"none"` promises nothing.
        text: The promise and its conditions.
    """

    __module__ = "partialcp"

    status: Status
    text: str

    def __str__(self) -> str:
        return f"{self.status}: {self.text}"


def guarantee(
    method: Method, alpha: Fraction, *, precise: bool, grouped: bool, past_half: bool
) -> Guarantee:
    """`past_half` says that the score is `lac` and that every threshold is at least 0.5."""
    rule = method.rule
    scopes = ["group"] * grouped + ["true class"] * method.per_class
    rate = f"at least {percent(1 - alpha)} of the time"
    rate += f" in each {' and '.join(scopes)}" if scopes else ""
    if method.delta:
        rate += f", with probability {percent(1 - method.delta)} over the calibration rows"
        rate += " (for each group apart)" if grouped else ""
    rows = "i.i.d." if method.delta else "exchangeable"
    claim = f"sets hold the true label {rate}, if rows are {rows}"

    if rule == "debiased":
        return Guarantee(
            "conditional",
            f"{claim}, false candidates are picked uniformly at random, and the number of "
            "candidates is independent of the features and the true label. The checks of these "
            "assumptions passed, which does not prove them.",
        )
    if method.miss_rate:
        misses = f"at most {float(100 * method.miss_rate):.6g}% of candidate sets lack the truth"
        return Guarantee("proven", f"{claim} and {misses}{' in each group' * grouped}.")
    if precise:
        return Guarantee("proven", f"{claim}.")
    if rule == "max" or (rule == "mix" and method.mu == 0):
        return Guarantee("proven", f"{claim} and every candidate set holds the truth.")
    if rule == "weighted":
        return Guarantee(
            "conditional",
            f"sets hold a label drawn by the weights {rate}, if rows are {rows}. That is the true "
            "label's coverage only if the weights are its distribution.",
        )
    if rule == "mean":
        return Guarantee(
            "conditional",
            f"{claim} and in every row the true label scores no worse than the candidates' mean. "
            "Real data break this: the paper measured coverage 0.66 on MSRCv2, aiming at 0.90.",
        )
    if rule == "all" and past_half:
        return Guarantee(
            "conditional",
            f"{claim} and the true labels would give a threshold of at most 0.5, "
            "which takes an accurate model.",
        )
    reason = {
        "all": 'pooling all candidates is proved only for score="lac" with a threshold from 0.5 up',
        "min": "the best candidate often scores better than the true label",
        "mix": "with mu above 0 a row's value can be better than the true label's score",
    }[rule]
    return Guarantee("none", f'coverage may fall below {percent(1 - alpha)}: {reason}. Use "max".')


def percent(share: Fraction) -> str:
    """Rounded down, so that it never claims too much."""
    value = Context(prec=12, rounding=ROUND_FLOOR).divide(
        Decimal(100 * share.numerator), Decimal(share.denominator)
    )
    return f"{value.normalize():f}%"
