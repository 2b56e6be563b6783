"""Chooses a gate's cuts on a pilot, and tests them on the other rows. docs/gate.md proves it."""

from __future__ import annotations

import hashlib
import math
from fractions import Fraction
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from partialcp import _core
from partialcp._checks import Rate, as_rate
from partialcp._errors import Keyword, Message
from partialcp._native import Array
from partialcp._rules.findings import Findings
from partialcp._rules.guarantee import percent
from partialcp._rules.rank import first_true
from partialcp._rules.rule import Rule

N_CUTS = 200
# The walk starts where a sample should hold 15% more rows than it needs to pass with two errors.
_SPARE = Fraction(115, 100)
_FIRST_ERRORS = 2
# With so many times the rows that the first test needs, a labelled pilot repays its cost.
_AMPLE = 8
# With no more rows than this outside one bin, no pilot is drawn.
_FEW_UNTIED = 16
#: The share of the labelled rows that choose the cuts, and are not tested.
PILOT_SHARE = 1 / 8
#: The chance with which a sample of the advised size should pass.
_POWER = 0.95


class ErrorBound(NamedTuple):
    """At most the share `error` of the accepted rows is wrong, with probability `1 - delta`."""

    error: Fraction
    delta: Fraction

    @classmethod
    def of(cls, error: Rate, delta: Rate) -> ErrorBound:
        return cls(as_rate(error, "error"), as_rate(delta, "delta"))

    def _allowed(self, n_tested: int) -> int:
        return _core.binomial_errors(n_tested, float(self.error), float(self.delta))

    def allowed_errors(self, tested: Array) -> Array:
        """Returns the most errors with which each cut passes, or -1 if it cannot."""
        return np.array(list(map(self._allowed, tested.tolist())), np.int64)

    def first_cut(self, expected: Array) -> int | None:
        """Returns the cut to test first, or None if the sample is too small for any.

        `expected` is how many tested rows each cut accepts on average, whatever their labels.
        """
        counted_on = np.floor(expected / float(_SPARE) + 1e-9).astype(np.int64)
        enough = self.allowed_errors(counted_on) >= _FIRST_ERRORS
        return int(enough.argmax()) if enough.any() else None

    def sample_needed(self) -> int:
        """Returns the size of sample from which the cut that accepts all rows can be the first."""
        # By Chernoff's bound, so many rows are more than enough.
        plenty = min(math.ceil((16 - 8 * math.log(self.delta)) / self.error), 2**62)
        least = first_true(lambda n: self._allowed(n) >= _FIRST_ERRORS, 1, plenty)
        return math.ceil(least * _SPARE)


def walk(errors: Array, allowed: Array, first: int) -> int | None:
    """Returns the last cut before the first that fails, or None if the cut `first` does."""
    n_passed = int(np.append(errors[first:] > allowed[first:], True).argmax())
    return first + n_passed - 1 if n_passed else None


class TradeOff(NamedTuple):
    """What calibration saw at each cut, from the surest rows to all of them."""

    #: The largest doubt that each cut accepts.
    max_doubts: Array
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
        return -1.0 if self.certified is None else float(self.max_doubts[self.certified])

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
    unused_will_do = (
        is_scarce or not use_pilot_errors
    ) and unused.sum() >= n_labelled * PILOT_SHARE
    tied = _tied_bin(right + wrong)
    if unused_will_do:
        pilot = _Pilot(np.zeros_like(right), np.zeros_like(wrong), unused)
        bins, first = pilot.cuts(bound, n_labelled, use_pilot_errors)
    elif tied is not None:
        bins = np.unique([tied, len(everyone) - 1])
        first = 0
    else:
        pilot = _Pilot(*draw_pilot(right, wrong), unused)
        right = right - pilot.right
        wrong = wrong - pilot.wrong
        bins, first = pilot.cuts(bound, right.sum() + wrong.sum(), use_pilot_errors)
    rows = (right + wrong).cumsum()[bins]
    errors = wrong.cumsum()[bins]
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
