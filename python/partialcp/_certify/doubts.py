"""Best labels and their doubts, and the cuts that part sure rows from doubtful ones.

A row's *doubt* is the probability of the labels other than its best, so its confidence is
`1 - doubt`. A *cut* accepts the rows whose doubt is at most the cut.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from partialcp import _core
from partialcp._errors import InputError, Message, Wording
from partialcp._native import Array, Rows, Scoring
from partialcp._rules.rule import Scan

N_CUTS = 200


def best_labels(
    rows: Rows,
    scoring: Scoring,
    n_rows: int,
    threads: int | None = None,
    to_calibrate: bool = False,
) -> tuple[Array, Array]:
    """Returns each row's most probable column and its doubt, within its candidates if any.

    With `to_calibrate`, the column is -1 where a top-k list may hold it only for being the truth.
    """
    columns, doubts = np.empty(n_rows, np.int32), np.empty(n_rows)
    _core.best_labels(rows, scoring, to_calibrate, columns, doubts, threads)
    return columns, doubts


class DoubtCounts:
    """Counts rows by their doubt, to three digits, in flat memory."""

    def __init__(self) -> None:
        self._counts = np.zeros(_core.DOUBT_BINS, np.int64)

    def add(self, doubts: Array) -> DoubtCounts:
        _core.count_doubts(doubts, self._counts)
        return self

    def cuts(self) -> tuple[Array, Array]:
        """Returns rising cuts at the doubts' quantiles, and exactly how many rows each accepts.

        Tied rows stay together, and the last cut accepts any row. There must be rows.
        """
        bins = np.flatnonzero(self._counts != 0)
        totals = np.cumsum(self._counts[bins])
        wanted = -(-totals[-1] * np.arange(1, N_CUTS + 1) // N_CUTS)
        chosen = np.unique(np.searchsorted(totals, wanted))
        cuts = (((bins[chosen] + 1) << _core.DOUBT_SHIFT) - 1).view(np.float64)
        return np.append(cuts[:-1], 1.0), totals[chosen]


def count_by_cut(cuts: Array, doubts: Array) -> Array:
    """Returns how many of these rows each cut accepts."""
    return np.bincount(np.searchsorted(cuts, doubts), minlength=len(cuts)).cumsum()


class GuessCounts(NamedTuple):
    """How many guesses were right, wrong or of unused rows, by doubt. They merge in any order."""

    counts: Counter[str]

    def merge(self, other: GuessCounts, _groups: object) -> None:
        self.counts.update(other.counts)


def count_guesses(scan: Scan, covers_any: bool) -> GuessCounts:
    """Judges the best label of each row that calibrates, and counts the other rows too."""
    if scan.rows.groups is not None:
        fix = Wording("drop groups", "skip their column with --ignore")
        raise InputError(Message("a gate has one cut for all rows; ", fix))
    batch, _, _, matrix = scan.given
    try:
        labels, doubts = best_labels(
            Rows(matrix.native()), scan.scoring, matrix.n_rows, scan.threads, to_calibrate=True
        )
    except InputError as error:
        if scan.kept is None or error.row is None:
            raise
        # The caller would look this row up among those that calibrate.
        located = batch._place.locate(error, scan.classes)
        place = located.place or f"row {located.row}"
        raise InputError(error.problem, None, located.column, place) from None
    candidates = scan.rows.candidates
    assert candidates is not None
    counts = _core.count_guesses(labels, doubts, candidates, scan.kept, covers_any, scan.threads)
    return GuessCounts(Counter(counts))
