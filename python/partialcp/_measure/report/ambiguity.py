"""Why sets are large: the labels that share them, and what verified labels could gain."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from partialcp._calibrate.arrays import calibrate_batch
from partialcp._calibrate.settings import make_settings
from partialcp._errors import collected_warnings
from partialcp._inputs.arrays import Matrix
from partialcp._inputs.batch import Batch
from partialcp._inputs.label_sets import LabelSets
from partialcp._measure.report.sample import Columns
from partialcp._predict.calibration import predictor_of
from partialcp._predict.predictor import Predictor

#: A larger set says little of any pair, and costs its size squared.
LARGEST_PAIRED = 64
_PAIRS = 8
# With fewer misses to allow, the thresholds are mostly luck.
_FEWEST_MISSES = 5


class Pair(NamedTuple):
    first: int
    second: int
    #: The share of all sets that hold both.
    share: float
    #: The same, among the sets that hold either.
    overlap: float


class Gain(NamedTuple):
    """Mean set sizes, each from one threshold for all rows."""

    n_rows: int
    by_max: float
    #: None unless every row has a label.
    by_labels: float | None
    #: No labels could give smaller sets.
    by_min: float


def frequent_pairs(sets: Any) -> list[Pair]:
    """`sets` are compressed rows."""
    from scipy.sparse import triu

    counts = sets.astype(np.int32)
    together, alone = triu(counts.T @ counts, 1, "coo"), counts.sum(axis=0)
    top = np.lexsort((together.col, together.row, -together.data))[:_PAIRS]
    found = zip(
        *(part[top].tolist() for part in (together.row, together.col, together.data)), strict=True
    )
    return [
        Pair(a, b, both / sets.shape[0], both / (alone[a] + alone[b] - both))
        for a, b, both in found
    ]


def verifying_gain(predictor: Predictor, fitted_on: Columns, tested_on: Columns) -> Gain | None:
    """Calibrates on one sample's candidates, and predicts the other's rows."""
    candidates = fitted_on["candidates"]
    if len(kept := np.flatnonzero(np.diff(candidates.indptr))) * predictor.alpha < _FEWEST_MISSES:
        return None

    def matrix(values: Any) -> Matrix:
        # They have been checked, under the tolerance of their source.
        return Matrix(values, len(values), predictor.classes.count, sum_tolerance=1.0)

    def mean_size(rule: str, truth: Any) -> float:
        settings = make_settings([predictor.alpha], rule=rule)
        settings = replace(settings, goal=settings.goal._replace(score=predictor.score))
        with collected_warnings():
            [found] = calibrate_batch(Batch(matrix(fitted_on["values"][kept]), truth), settings)
            return float(
                predictor_of(found).predict(Batch(matrix(tested_on["values"]))).sizes.mean()
            )

    own, labels = candidates[kept], fitted_on.get("labels")
    sets = LabelSets.from_offsets(own.indices, own.indptr, predictor.classes.count)
    labelled = labels is not None and labels[kept].min() >= 0
    by_labels = mean_size("max", fitted_on["labels"][kept]) if labelled else None
    return Gain(len(kept), mean_size("max", sets), by_labels, mean_size("min", sets))
