"""Whether the model's outputs on some rows are like those on the calibration rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from partialcp._inputs.sampling import SampledColumns
from partialcp._measure.words import percent
from partialcp._native import Array

# Rarer classes are pooled, which bounds the cost of the permutations.
_MOST_CLASSES = 1000
_FEWEST_ROWS = 10
# The test for shared rows is approximate, so its level leaves room.
_SHARED_BY_CHANCE = 1e-6
_FEWEST_DRAWS = 2000
_MOST_DRAWS = 20_000


class Shift(NamedTuple):
    """Each pair is of the calibration rows, and then of the others."""

    #: Each sampled row's largest output.
    confidence: tuple[Array, Array]
    #: The Kolmogorov-Smirnov distance between those.
    distance: float
    distance_chance: float
    #: How many sampled rows have each class as their best.
    best: tuple[Array, Array]
    #: The total variation between those, and its mean where nothing has shifted.
    moved: float
    moved_by_chance: float
    moved_chance: float
    mean_size: tuple[float, float]
    #: Whether the calibration rows were resampled by their `sample_weight`.
    reweighted: bool
    #: Whether the rows are meant to differ, so that a difference is no alarm.
    expected: bool
    #: The significance level of each of the two tests.
    level: float

    @property
    def significant(self) -> bool:
        return min(self.distance_chance, self.moved_chance) <= self.level

    def findings(self) -> list[str]:
        """Words the alarm, if there is one."""
        if not self.significant or self.expected:
            return []
        rows = "reweighted calibration rows" if self.reweighted else "calibration rows"
        doubt = "the weights may be wrong" if self.reweighted else "the promise may not apply"
        text = f"The model's outputs differ from those on the {rows}, so {doubt}."
        if self.distance_chance <= self.level:
            text += f" Its confidence is off by {percent(self.distance)} of the rows."
        if self.moved_chance <= self.level:
            text += f" Its mix of classes is off by {percent(self.moved)} of the rows, where chance"
            text += f" gives {percent(self.moved_by_chance)}."
        return [text]


def share_rows(ours: Array, theirs: Array) -> bool:
    """Returns whether two samples of confidences clearly hold some of the same rows.

    Rounded outputs repeat by chance, but then as readily within a sample as across the two.
    """
    from scipy.special import betainc

    _, places, counts = np.unique(np.r_[ours, theirs], return_inverse=True, return_counts=True)
    of_ours = np.bincount(places[: len(ours)], minlength=len(counts))
    if len(counts) > _FEWEST_ROWS and (2 * of_ours == counts).all():
        return True
    pairs = np.sum(counts == 2)
    across = np.sum(of_ours[counts == 2] == 1)
    chance = 2 * len(ours) * len(theirs) / (len(places) * (len(places) - 1))
    return bool(across and betainc(across, pairs - across + 1, chance) < _SHARED_BY_CHANCE)


def compare_outputs(
    before: SampledColumns,
    after: SampledColumns,
    n_classes: int,
    max_weight: float | None,
    level: float,
) -> Shift | None:
    """Tests for a shift at `level`, or returns None if the rows are too few."""
    from scipy.stats import ks_2samp

    rng = np.random.default_rng(0)
    reweighted = max_weight is not None and "sample_weight" in before
    kept = np.ones(len(before["best"]), bool)
    if max_weight is not None and reweighted:
        # Rejection sampling: if the weights are right, the kept rows are like the test rows.
        kept = rng.random(len(kept)) * max_weight < before["sample_weight"]
    if min(kept.sum(), len(after["best"])) < _FEWEST_ROWS:
        return None
    confidence = before["confidence"][kept], after["confidence"]
    ours, theirs = (
        np.bincount(best, minlength=n_classes) for best in (before["best"][kept], after["best"])
    )
    found = ks_2samp(*confidence, method="asymp")
    moved, by_chance, chance = _class_mix(ours, theirs, level / 2, rng)
    return Shift(
        confidence=confidence,
        distance=float(found.statistic),
        distance_chance=float(found.pvalue),
        best=(ours, theirs),
        moved=moved,
        moved_by_chance=by_chance,
        moved_chance=chance,
        mean_size=(float(before["size"][kept].mean()), float(after["size"].mean())),
        reweighted=reweighted,
        expected=max_weight is not None and not reweighted,
        level=level / 2,
    )


def _class_mix(
    ours: Array, theirs: Array, level: float, rng: np.random.Generator
) -> tuple[float, float, float]:
    """Pearson's statistic against its permutations, which is exact also for rare classes."""
    order = np.argsort(-(ours + theirs), kind="stable")[: np.count_nonzero(ours + theirs)]
    starts = np.arange(min(len(order), _MOST_CLASSES))
    ours, pooled = (np.add.reduceat(counts[order], starts) for counts in (ours, ours + theirs))
    n_ours = ours.sum()
    n_theirs = theirs.sum()
    n_draws = int(np.clip(10 / level, _FEWEST_DRAWS, _MOST_DRAWS))
    tables = np.vstack([ours, rng.multivariate_hypergeometric(pooled, n_ours, n_draws)])
    gaps = tables / n_ours - (pooled - tables) / n_theirs
    statistics = (gaps**2 / pooled).sum(axis=1)
    moved = np.abs(gaps).sum(axis=1) / 2
    chance = np.mean(statistics >= statistics[0] * (1 - 1e-9))
    return float(moved[0]), float(moved[1:].mean()), float(chance)
