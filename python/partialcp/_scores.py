"""What the Python layer knows of each score. The formulas are in the core's `score.rs`.

The core works on *fits*, which are larger where a label fits better. A *cut* is the smallest fit
that a set admits; a threshold is the same bound on the score's scale, for people only.
"""

from __future__ import annotations

from dataclasses import dataclass

from partialcp._native import Scoring


@dataclass(frozen=True)
class Kind:
    #: Whether the score is 1 minus a probability that serves as the fit; else it is minus the fit.
    complements: bool = False
    takes_logits: bool = True
    randomizable: bool = False
    #: Defaults, for a score that takes the keyword.
    penalty: float | None = None
    k_reg: int | None = None


SCORES = {
    "lac": Kind(complements=True),
    "aps": Kind(complements=True, randomizable=True),
    "raps": Kind(randomizable=True, penalty=0.01, k_reg=1),
    "saps": Kind(randomizable=True, penalty=0.2),
    "margin": Kind(),
    "membership": Kind(complements=True),
    "precomputed": Kind(takes_logits=False),
}


@dataclass(frozen=True)
class Score:
    name: str
    logits: bool
    penalty: float | None
    k_reg: int | None
    #: None unless the score is randomised.
    seed: int | None

    def threshold(self, cut: float) -> float:
        return (1.0 if SCORES[self.name].complements else 0.0) - cut

    def fit(self, threshold: float) -> float:
        return self.threshold(threshold)

    def native(self, full_check: bool, sum_tolerance: float) -> Scoring:
        return Scoring(
            self.name, self.penalty or 0.0, self.k_reg or 0, self.logits, full_check, sum_tolerance
        )
