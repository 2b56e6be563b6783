"""What candidates alone say of the true labels' threshold, and which rows can still move it."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from partialcp._calibrate.arrays import calibrate_batch
from partialcp._calibrate.settings import Settings
from partialcp._errors import collected_warnings
from partialcp._inputs.batch import Batch
from partialcp._native import Array
from partialcp._predict.calibration import predictor_of
from partialcp._scores import make_score

_AS_GIVEN = make_score("precomputed", False, None, None, False, None)


class Ranges(NamedTuple):
    """The fits of each row's worst and best candidate, between which the true label's lies."""

    worst: Array
    best: Array
    #: Each row's group, counted from 0.
    codes: Array
    sample_weight: Array | None

    def cuts(self, fits: Array, n_groups: int, settings: Settings) -> Array:
        """Each group's cut, if these were the true labels' fits."""
        goal = settings.goal._replace(score=_AS_GIVEN)
        plain = replace(settings, goal=goal, classes=None, p_values=False, fills_unlabelled=False)
        labels = np.zeros(len(fits), np.int32)
        batch = Batch(-fits[:, None], labels, groups=self.codes, sample_weight=self.sample_weight)
        cuts = np.full(n_groups, -np.inf)
        if len(fits):
            with collected_warnings():
                found = predictor_of(calibrate_batch(batch, plain)[0])
            cuts[np.array(found.groups)] = found.cuts[:, 0]
        return cuts

    def bounds(self, n_groups: int, settings: Settings) -> Bounds:
        safe, hopeful = (self.cuts(fits, n_groups, settings) for fits in (self.worst, self.best))
        # Once a group's two cuts meet, no label can move them.
        is_open = (self.worst < self.best) & (safe < hopeful)[self.codes]
        is_open &= (self.worst < hopeful[self.codes]) & (self.best > safe[self.codes])
        return Bounds(safe, hopeful, is_open)


class Bounds(NamedTuple):
    #: By group: the cuts of `max` and of `min`. That of the true labels lies between.
    safe: Array
    hopeful: Array
    #: By row: whether its label can change the cut.
    is_open: Array
