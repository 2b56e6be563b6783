"""Krippendorff's alpha for nominal labels, from sums that add up over batches."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from partialcp import _core
from partialcp._inputs.vote_cells import VoteMatrix
from partialcp._native import Array


class Coincidences(NamedTuple):
    """Sums over the items that have two votes or more."""

    #: Their votes for each label.
    by_label: Array = np.zeros(1)
    #: For each vote, the share of its item's other votes that differ from it.
    disagreeing: float = 0.0

    def add(self, votes: VoteMatrix) -> Coincidences:
        """Returns the sums with more items, whose labels are in the same order."""
        by_label, disagreeing = _core.count_coincidences(votes)
        return Coincidences(self.by_label + by_label, self.disagreeing + disagreeing)

    @property
    def alpha(self) -> float:
        """One minus the disagreement over that of chance; NaN if chance gives none."""
        n_votes = self.by_label.sum()
        differing_pairs = self.by_label @ (n_votes - self.by_label)
        if differing_pairs <= 0:
            return math.nan
        return float(1 - self.disagreeing * (n_votes - 1) / differing_pairs)
