"""The words that every rule's promise is made of. The proofs are in docs/guarantees.md."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from typing import Literal, NamedTuple

from partialcp._native import Array
from partialcp._rules.findings import Findings
from partialcp._scores import Score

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


class Outcome(NamedTuple):
    """What a promise depends on, beside the rule."""

    alpha: Fraction
    score: Score
    cuts: Array
    grouped: bool
    findings: Findings
    #: Whether test rows may come from another distribution.
    shifted: bool = False

    def claim(
        self, held: str = "the true label", delta: Fraction | None = None, per_class: bool = False
    ) -> str:
        """A sentence that further conditions may continue."""
        scopes = ["group"] * self.grouped + ["true class"] * per_class
        rate = f"at least {percent(1 - self.alpha)} of the time"
        rate += f" in each {' and '.join(scopes)}" if scopes else ""
        if delta:
            rate += f", with probability {percent(1 - delta)} over the calibration rows"
            rate += " (for each group apart)" * self.grouped
        rows = "i.i.d." if delta else "independent" if self.shifted else "exchangeable"
        return f"sets hold {held} {rate}, if rows are {rows}"

    def proven(self, delta: Fraction | None = None, per_class: bool = False) -> Guarantee:
        """For a threshold that is never below that of the true labels."""
        trust = "" if self.findings.precise else " and every candidate set holds the truth"
        if self.findings.verified_alone:
            trust = " and the verified ones are a random sample, of a size fixed beforehand"
        claim = self.claim(delta=delta, per_class=per_class) + trust
        return Guarantee("proven", f"{claim.removesuffix('.')}.")

    def unproved(self, reason: str) -> Guarantee:
        return Guarantee("none", f"coverage may fall below {percent(1 - self.alpha)}: {reason}.")

    def qualified(self, promise: Guarantee, n_rows: int) -> Guarantee:
        """A rule's promise, in the light of what its `n_rows` showed."""
        found, notes = self.findings, [promise.text]
        if found.broken:
            return self.unproved("; ".join(found.broken))
        if found.verified and not found.verified_alone:
            notes.append(f"{found.verified:,} rows were verified, and those labels must be right.")
        if found.unlabelled:
            notes.append(f"{found.unlabelled:,} rows had no label, and count as any class.")
        if found.unannotated:
            notes.append(
                f"The annotated rows must be a random sample: {found.unannotated:,} others were "
                "left out."
            )
        if found.unanswerable:
            share = 100 * found.unanswerable / (found.unanswerable + n_rows)
            notes.append(f"{share:.3g}% of the rows had none, and were left out.")
        return Guarantee(promise.status, " ".join(notes))


def percent(share: Fraction) -> str:
    """Rounded down, so that it never claims too much."""
    value = Context(prec=12, rounding=ROUND_FLOOR).divide(
        Decimal(100 * share.numerator), Decimal(share.denominator)
    )
    return f"{value.normalize():f}%"
