"""What the Python layer knows of each score. The formulas are in the core's `score.rs`.

The core works on *conformities*, which are larger where a label fits better. A set admits each
label from its `min_conformity` up. A threshold is that bound on the score's scale, for people only.
"""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any

from partialcp._checks import as_count, as_flag, one_of
from partialcp._errors import InputError, Keyword, Message, brief
from partialcp._native import Scoring


@dataclass(frozen=True)
class Kind:
    #: Whether the score is 1 minus the conformity, which is then a probability; else its negative.
    complements: bool = False
    takes_logits: bool = True
    sums_to_one: bool = True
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
    "membership": Kind(complements=True, sums_to_one=False),
    "precomputed": Kind(takes_logits=False, sums_to_one=False),
}


@dataclass(frozen=True)
class Score:
    name: str
    logits: bool
    penalty: float | None
    k_reg: int | None
    #: None unless the score is randomised.
    seed: int | None
    sums_to_one: bool
    #: Whether the outputs are probabilities, whose sum is wrong if a class is left out.
    shows_missing_class: bool

    def threshold(self, min_conformity: float) -> float:
        return (1.0 if SCORES[self.name].complements else 0.0) - min_conformity

    def conformity(self, threshold: float) -> float:
        return self.threshold(threshold)

    def native(self, full_check: bool, sum_tolerance: float) -> Scoring:
        return Scoring(
            self.name, self.penalty or 0.0, self.k_reg or 0, self.logits, full_check, sum_tolerance
        )


def make_score(
    name: str, logits: bool, penalty: Any, k_reg: Any, randomized: bool, seed: Any
) -> Score:
    kind = SCORES[one_of(name, SCORES, "score")]
    if as_flag(logits, "logits") and not kind.takes_logits:
        raise InputError(
            Message(f"the score {name!r} is used as it is; drop ", Keyword("logits", True))
        )
    randomized = as_flag(randomized, "randomized") or seed is not None
    for keyword, used, trait in (
        ("penalty", penalty is not None, "penalty"),
        ("k_reg", k_reg is not None, "k_reg"),
        ("randomisation (seed, draws or randomized)", randomized, "randomizable"),
    ):
        if used and not getattr(kind, trait):
            takers = " or ".join(repr(name) for name, k in SCORES.items() if getattr(k, trait))
            raise InputError(f"{keyword} needs the score {takers}, not {name!r}")
    if penalty is not None and not (isinstance(penalty, Real) and 0 <= float(penalty) < 1e100):
        raise InputError(f"penalty must be a finite number from 0 up, not {brief(penalty)}")
    return Score(
        name=name,
        logits=bool(logits),
        penalty=kind.penalty if penalty is None else float(penalty),
        k_reg=kind.k_reg if k_reg is None else as_count(k_reg, "k_reg", 0),
        seed=as_count(0 if seed is None else seed, "seed", 0) if randomized else None,
        sums_to_one=kind.sums_to_one,
        shows_missing_class=kind.takes_logits and not logits,
    )
