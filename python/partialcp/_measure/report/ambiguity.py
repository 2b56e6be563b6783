"""Why sets are large: the labels that share them, and what verified labels could gain."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from partialcp._calibrate.passes import calibrate_source, in_memory
from partialcp._calibrate.settings import make_settings
from partialcp._errors import collected_warnings
from partialcp._inputs.batch import Batch
from partialcp._inputs.matrix import Matrix
from partialcp._inputs.sampling import SampledColumns
from partialcp._native import Array
from partialcp._predict.calibration import Calibration

#: A larger set says little of any pair, and costs its size squared.
LARGEST_PAIRED = 64
_PAIRS = 8
# With fewer misses to allow, the thresholds are mostly luck.
_FEWEST_MISSES = 5


class Pair(NamedTuple):
    first: int
    second: int
    #: The share of the sets that hold both.
    share: float
    #: The same, among the sets that hold either.
    overlap: float


class Gain(NamedTuple):
    """Mean set sizes, each from one threshold for all rows; None where too few rows tell."""

    by_max: float | None
    by_labels: float | None
    #: No labels could give smaller sets.
    by_min: float | None


def frequent_pairs(sets: Any) -> list[Pair]:
    """Returns the labels that most often share a set. `sets` are compressed rows."""
    from scipy.sparse import triu

    counts = sets.astype(np.int32)
    together = triu(counts.T @ counts, 1, "coo")
    alone = counts.sum(axis=0)
    top = np.lexsort((together.col, together.row, -together.data))[:_PAIRS]
    found = zip(
        *(part[top].tolist() for part in (together.row, together.col, together.data)), strict=True
    )
    return [
        Pair(a, b, both / sets.shape[0], both / (alone[a] + alone[b] - both))
        for a, b, both in found
    ]


def verifying_gain(
    calibration: Calibration, annotated: SampledColumns, tested: SampledColumns
) -> Gain | None:
    """Calibrates on the candidates of `annotated`, and on the labels of `tested`."""

    def matrix(values: Array) -> Matrix:
        # They have been checked, under the tolerance of their source.
        return Matrix(values, len(values), calibration._classes.count, sum_tolerance=1.0)

    def mean_size(rule: str, sample: SampledColumns, column: str) -> float | None:
        truth = sample.get(column)
        if truth is None:
            return None
        kept = np.flatnonzero(truth >= 0 if column == "labels" else np.diff(truth.indptr))
        if len(kept) * calibration._alpha < _FEWEST_MISSES:
            return None
        settings = make_settings([calibration._alpha], rule=rule)
        settings = replace(settings, goal=settings.goal._replace(score=calibration._score))
        with collected_warnings():
            [found] = calibrate_source(
                in_memory(Batch(matrix(sample["values"][kept]), truth[kept]), settings), settings
            )
            return float(found.predict(matrix(tested["values"])).sizes.mean())

    gain = Gain(
        by_max=mean_size("max", annotated, "candidates"),
        by_labels=mean_size("max", tested, "labels"),
        by_min=mean_size("min", annotated, "candidates"),
    )
    return None if gain.by_labels is None and gain.by_min is None else gain
