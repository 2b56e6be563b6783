"""A gate's calibration, as a rule that every source of rows can serve. docs/gate.md proves it."""

from __future__ import annotations

import copy
import hashlib
import math
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from partialcp import _core
from partialcp._calibrate.settings import Settings, make_settings
from partialcp._certify.doubts import N_CUTS, best_labels
from partialcp._certify.walk import ErrorBound, walk
from partialcp._checks import Rate, one_of
from partialcp._errors import InputError, Keyword, Message, Wording, warn
from partialcp._gate.advice import PILOT_SHARE, why_nothing
from partialcp._native import Array, Rows
from partialcp._rules.any_candidate import AnyCandidate
from partialcp._rules.findings import Findings
from partialcp._rules.max import Max
from partialcp._rules.panel import Consensus, Majority
from partialcp._rules.rule import Goal, Memory, Passes, Rule, Scan, Solution

# With so many times the rows that the first test needs, a labelled pilot repays its cost.
_AMPLE = 8
# With no more rows than this outside one bin, no pilot is drawn.
_FEW_UNTIED = 16
_KEYWORDS = {"classes", "logits", "cover", "verified_at_random", "unlabelled", "check", "threads"}
_NOT_PROVED = {
    "miss_rate": "the rows that lack the truth may all be among the accepted ones",
    "sample_weight": "its test needs rows that are like the new ones",
}
_NO_GROUPS = Wording("drop groups", "skip their column with --ignore")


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


class _DoubtHistograms(NamedTuple):
    """The core's counts of each kind of row, by doubt. They merge in any order."""

    counts: Counter[str]

    def merge(self, other: _DoubtHistograms, _groups: object) -> None:
        self.counts.update(other.counts)


class _Gating(Rule):
    """Replaces a rule's threshold by the walk. The rule still says what each row's labels are."""

    allows_groups = False
    needs_one_answer = False
    fills_with_worst = False

    def bracket(self, scan: Scan, goal: Goal) -> None:
        return None

    def anticipate(self, summary: Any, goal: Goal) -> None:
        return None

    def summarise(self, scan: Scan, goal: Goal, memory: Memory, plan: _core.Plan | None) -> Any:
        if scan.rows.groups is not None:
            raise InputError(Message("a gate has one cut for all rows; ", _NO_GROUPS))
        assert scan.rows.candidates is not None
        outputs, n_rows = Rows(scan.given.matrix.native()), scan.given.matrix.n_rows
        try:
            labels, doubts = best_labels(
                outputs, scan.scoring, n_rows, scan.threads, to_calibrate=True
            )
        except InputError as error:
            if scan.kept is None or error.row is None:
                raise
            # The caller would look this row up among those that calibrate.
            place = f"row {scan.given.batch._place.first_row + error.row}"
            raise InputError(error.problem, None, error.column, place) from None
        judged = scan.rows.candidates, scan.kept, self.promised == "any"
        counts = _core.count_guesses(labels, doubts, *judged, scan.threads)
        return _DoubtHistograms(Counter(counts))

    def solve(self, passes: Passes, goal: Goal) -> Solution:
        bound = ErrorBound(goal.alphas[0], self.keywords()["delta"])
        counts, findings = passes.summary.counts, passes.findings
        # Which of the pilot's rows were verified may depend on the other rows.
        impartial = findings.verified_alone or not findings.verified
        found = _walked(bound, impartial, **counts)
        if found.certified is None:
            warn(found.why_nothing(bound, self, findings))
        (solved := copy.copy(self))._settle(trade_off=found)
        least = math.inf if found.certified is None else 1 - found.cuts[found.certified]
        n_rows = int(counts["right"].sum() + counts["wrong"].sum())
        return Solution(np.full((1, 1, 1), least), [n_rows], rule=solved)


def draw_pilot(right: Array, wrong: Array) -> tuple[Array, Array]:
    """Returns how many of each bin's right and wrong rows are in the pilot.

    The draw sees the counts alone, so the order of the rows cannot matter.
    """
    counts = np.array([right, wrong], "<i8")
    digest = hashlib.sha256(counts.tobytes()).digest()
    random = np.random.default_rng(int.from_bytes(digest, "big"))
    pilot_right, pilot_wrong = random.binomial(counts, PILOT_SHARE)
    return pilot_right, pilot_wrong


def _walked(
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


class _MaxGate(_Gating, Max):
    pass


class _AnyGate(_Gating, AnyCandidate):
    pass


class _MajorityGate(_Gating, Majority):
    pass


class _ConsensusGate(_Gating, Consensus):
    pass


_GATES = {Max: _MaxGate, AnyCandidate: _AnyGate, Majority: _MajorityGate, Consensus: _ConsensusGate}


def gate_settings(error: Rate, delta: Rate = 0.05, rule: str = "max", **options: Any) -> Settings:
    """Checks the keywords of `calibrate_gate`, other than the rows' fields."""
    bound = ErrorBound.of(error, delta)
    for name in sorted(options.keys() - _KEYWORDS, reverse=True):
        if options.pop(name) is not None:
            reason = _NOT_PROVED.get(name, "it has one cut, on the model's confidence")
            raise InputError(Message("a gate takes no ", Keyword(name), f": {reason}; drop it"))
    rule = one_of(rule, ("max", "majority", "consensus"), "gate's rule")
    settings = make_settings(bound.error, rule=rule, delta=bound.delta, **options)
    return replace(settings, rule=_GATES[type(settings.rule)](**settings.rule.keywords()))
