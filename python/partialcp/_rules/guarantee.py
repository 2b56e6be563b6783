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

_TRUTH = "the true label"
#: How a promise on votes becomes one of the truth.
ASK_AN_EXPERT = "an expert's labels on a random sample of rows decide that"
#: What verified rows must be, to calibrate alone.
A_RANDOM_SAMPLE = (
    "those to verify were a random sample, of a size fixed beforehand, on which the model has not "
    "trained"
)


@dataclass(frozen=True)
class Guarantee:
    """What a calibration promises; `str()` says it in plain words.

    Attributes:
        status: What is known of the true label. `"proven"` needs only exchangeable rows whose
            candidates hold it, `"conditional"` needs more than the data can confirm, as on votes,
            and `"none"` promises nothing.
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
    min_conformities: Array
    grouped: bool
    findings: Findings
    #: Whether test rows may come from another distribution.
    shifted: bool = False
    #: "true class" or "group of classes", if coverage holds in each.
    class_scope: str = ""

    def claim(self, held: str = _TRUTH, delta: Fraction | None = None) -> str:
        """Returns a sentence that further conditions may continue."""
        of_classes = self.class_scope if held == _TRUTH else self.class_scope.removeprefix("true ")
        scopes = ["group"] if self.grouped else []
        if of_classes:
            scopes.append(of_classes)
        rate = f"at least {percent(1 - self.alpha)} of the time"
        if scopes:
            rate += f" in each {' and '.join(scopes)}"
        if delta:
            rate += f", with probability {percent(1 - delta)} over the calibration rows"
            if self.grouped:
                rate += " (for each group apart)"
        rows = "i.i.d." if delta else "independent" if self.shifted else "exchangeable"
        return f"sets hold {held} {rate}, if rows are {rows}"

    def covering_candidates(
        self, delta: Fraction | None = None, miss_rate: Fraction | None = None
    ) -> Guarantee:
        """Words the promise of a threshold that no choice among the candidates would raise."""
        found = self.findings
        claim = self.claim(delta=delta)
        trust = "every candidate set holds the truth"
        if miss_rate:
            scope = " in each group" if self.grouped else ""
            if self.shifted:
                scope += " among test rows"
            trust = f"at most {float(100 * miss_rate):.6g}% of candidate sets lack the truth{scope}"
        elif found.precise:
            trust = "their labels are right"
        if found.verified_alone:
            trust = A_RANDOM_SAMPLE
        elif found.votes and not found.precise:
            doubt = f"which votes do not promise; {ASK_AN_EXPERT}"
            if found.verified:  # Verified rows calibrate on their label, and not on every answer.
                return Guarantee("conditional", f"{claim} and {trust}, {doubt}.")
            proved = self.claim("every answer that an item is given", delta)
            scope = self.class_scope.removeprefix("true ")
            if scope:
                proved = self.claim("an item's answers", delta)
                proved += f". Each {scope} counts only its own answers, and the items that have one"
            return self.conditional(proved, f"That covers the true label if {trust}, {doubt}")
        return Guarantee("proven", f"{claim} and {trust}.")

    def conditional(self, proved: str, condition: str) -> Guarantee:
        """Words what is proved of some other label, and then what makes it hold of the truth."""
        return Guarantee("conditional", f"{with_full_stop(proved)} {condition}.")

    def unproved(self, reason: str) -> Guarantee:
        return Guarantee("none", f"coverage may fall below {percent(1 - self.alpha)}: {reason}.")

    def qualified(self, promise: Guarantee, n_rows: int) -> Guarantee:
        """Adds to a rule's promise what its `n_rows` showed."""
        found = self.findings
        notes = [promise.text]
        if found.broken:
            return self.unproved("; ".join(found.broken))
        if found.verified:
            notes.append(f"{found.verified:,} rows were verified, and those labels must be right.")
        if found.outside and not found.precise:
            notes.append(f"{found.outside:,} of them were not among their candidates.")
        if found.unlabelled:
            notes.append(f"{found.unlabelled:,} rows had no label, and count as any class.")
        if found.unannotated:
            notes.append(
                f"The annotated rows must be a random sample: {found.unannotated:,} others were "
                "left out."
            )
        if found.unpredicted:
            notes.append(
                f"{found.unpredicted:,} annotated items had no prediction, and were left out."
            )
        if found.unanswerable:
            share = 100 * found.unanswerable / (found.unanswerable + n_rows)
            notes.append(f"{share:.3g}% of the rows had none, and were left out.")
        return Guarantee(promise.status, " ".join(notes))


def with_full_stop(sentence: str) -> str:
    """Ends a sentence in one full stop, though its last word may be "i.i.d."."""
    return f"{sentence.removesuffix('.')}."


def percent(share: Fraction) -> str:
    """Writes a share as a percentage, rounded down so that it never claims too much."""
    value = Context(prec=12, rounding=ROUND_FLOOR).divide(
        Decimal(100 * share.numerator), Decimal(share.denominator)
    )
    return f"{value.normalize():f}%"
