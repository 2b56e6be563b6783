"""Chooses a gate's cuts on a pilot, and tests them on the other rows. docs/gate.md proves it."""

from __future__ import annotations

import hashlib
from typing import NamedTuple

import numpy as np

from partialcp import _core
from partialcp._certify.doubts import N_CUTS
from partialcp._certify.walk import ErrorBound, walk
from partialcp._errors import Message
from partialcp._gate.advice import PILOT_SHARE, why_nothing
from partialcp._native import Array
from partialcp._rules.findings import Findings
from partialcp._rules.rule import Rule

# With so many times the rows that the first test needs, a labelled pilot repays its cost.
_AMPLE = 8
# With no more rows than this outside one bin, no pilot is drawn.
_FEW_UNTIED = 16


class TradeOff(NamedTuple):
    """What calibration saw at each cut, from the surest rows to all of them."""

    #: The largest doubt that each cut accepts.
    cuts: Array
    #: The share of all the given rows that it accepts.
    shares: Array
    #: The calibrating rows that it accepts, and the errors among them.
    rows: Array
    errors: Array
    #: The cut at which the walk began, and the last that passed.
    first: int
    certified: int | None

    @property
    def max_doubt(self) -> float:
        """The largest doubt that is accepted, or -1."""
        return -1.0 if self.certified is None else float(self.cuts[self.certified])

    def why_nothing(self, bound: ErrorBound, rule: Rule, findings: Findings) -> Message:
        """Says why no cut was certified, and how to go on."""
        on_votes_alone = findings.votes and not findings.verified
        return why_nothing(
            bound,
            n_sure=int(self.rows[self.first]),
            n_errors=int(self.errors[self.first]),
            n_tested=int(self.rows[-1]),
            stray_votes_count=on_votes_alone and rule.promised == "candidates",
        )


def draw_pilot(right: Array, wrong: Array) -> tuple[Array, Array]:
    """Returns how many of each bin's right and wrong rows are in the pilot.

    The draw sees the counts alone, so the order of the rows cannot matter.
    """
    counts = np.array([right, wrong], "<i8")
    digest = hashlib.sha256(counts.tobytes()).digest()
    random = np.random.default_rng(int.from_bytes(digest, "big"))
    pilot_right, pilot_wrong = random.binomial(counts, PILOT_SHARE)
    return pilot_right, pilot_wrong


def walk_cuts(
    bound: ErrorBound, use_pilot_errors: bool, right: Array, wrong: Array, unused: Array
) -> TradeOff:
    """Fixes the cuts on the pilot, and tests them on the other rows. Counts are by bin of doubt."""
    everyone = right + wrong + unused
    n_labelled = right.sum() + wrong.sum()
    is_scarce = n_labelled * (1 - PILOT_SHARE) < _AMPLE * bound.sample_needed()
    unused_will_do = is_scarce and unused.sum() >= n_labelled * PILOT_SHARE
    tied = _tied_bin(right + wrong)
    if unused_will_do:
        pilot = _Pilot(np.zeros_like(right), np.zeros_like(wrong), unused)
        bins, first = pilot.cuts(bound, n_labelled, use_pilot_errors)
    elif tied is not None:
        bins, first = np.unique([tied, len(everyone) - 1]), 0
    else:
        pilot = _Pilot(*draw_pilot(right, wrong), unused)
        right, wrong = right - pilot.right, wrong - pilot.wrong
        bins, first = pilot.cuts(bound, right.sum() + wrong.sum(), use_pilot_errors)
    rows, errors = (right + wrong).cumsum()[bins], wrong.cumsum()[bins]
    certified = walk(errors, bound.allowed_errors(rows), first)
    shares = everyone.cumsum()[bins] / everyone.sum()
    return TradeOff(_core.gate_edges()[bins], shares, rows, errors, first, certified)


def _tied_bin(counts: Array) -> int | None:
    """Returns the bin that holds all but a few rows, whose counts are too few to seed a draw."""
    fullest = int(counts.argmax())
    n_others = counts.sum() - counts[fullest]
    return fullest if n_others <= _FEW_UNTIED and n_others < counts[fullest] else None


class _Pilot(NamedTuple):
    """The rows that choose the cuts. Counts are by bin of doubt."""

    right: Array
    wrong: Array
    unused: Array

    def cuts(self, bound: ErrorBound, n_tested: int, use_errors: bool) -> tuple[Array, int]:
        """Returns the bin of each cut, and which of them to test first."""
        # From here on, each count is of all the rows up to a bin.
        wrong = self.wrong.cumsum()
        judged = self.right.cumsum() + wrong
        rows = judged + self.unused.cumsum()
        quantiles = np.searchsorted(rows, rows[-1] * np.arange(1, N_CUTS) / N_CUTS)
        bins = np.append(np.unique(quantiles[rows[quantiles] < rows[-1]]), len(rows) - 1)
        first = bound.first_cut(n_tested * rows[bins] / max(rows[-1], 1))
        first = len(bins) - 1 if first is None else first
        if use_errors and judged[-1]:
            # The first test has the fewest rows, and one unlucky error there would lose everything.
            # So begin halfway to the cut that the pilot's own errors speak most clearly for.
            seen = np.maximum(judged[bins], 1)
            clearest = np.argmax((float(bound.error) * seen - wrong[bins]) / np.sqrt(seen))
            first = max(first, int(np.searchsorted(rows[bins], rows[bins][clearest] / 2)))
        return bins, first
