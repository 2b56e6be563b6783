"""Candidate sets simulated from true labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from partialcp._checks import as_count, as_rate
from partialcp._errors import InputError
from partialcp._inputs.classes import Classes
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.matrix import as_matrix
from partialcp._inputs.row_names import align_rows


def random_contamination(labels: Any, n_classes: int, p: float, *, seed: int = 0) -> LabelSets:
    """Adds each false label with probability `p`, and one at random where none was added.

    `labels` are column indices. These sets meet the assumptions of `rule="debiased"`.

    Examples:
        >>> sets = partialcp.experiments.random_contamination(labels, n_classes=3, p=0.1)
        >>> int(sets.sizes.min())
        2
    """
    n_classes = as_count(n_classes, "n_classes", 2)
    p = float(as_rate(p, "p", ends=True))
    truth = Classes(n_classes).encode(labels, "labels")
    generator = np.random.default_rng(as_count(seed, "seed", 0))
    rows = np.arange(len(truth))
    mask = generator.random((len(truth), n_classes)) < p
    mask[rows, truth] = False
    extra = (truth + generator.integers(1, n_classes, len(truth))) % n_classes
    mask[rows, extra] |= ~mask.any(axis=1)
    mask[rows, truth] = True
    return LabelSets.from_mask(mask)


def instance_dependent_contamination(labels: Any, proba: Any, *, seed: int = 0) -> LabelSets:
    """Adds false label `k` with probability `proba[k]` over the largest false label's.

    `labels` are column indices, and `proba` comes from a model trained on them.

    Examples:
        >>> sets = partialcp.experiments.instance_dependent_contamination(labels, proba)
        >>> partialcp.evaluate(sets, labels).coverage
        1.0
    """
    labels, proba = align_rows(labels=labels, proba=proba).values()
    chances = as_matrix(proba).dense().astype(np.float64)
    truth = Classes(chances.shape[1]).encode(labels, "labels")
    if len(truth) != len(chances):
        raise InputError(f"got {len(truth)} labels but {len(chances)} rows of proba")
    bad = np.argwhere(~((chances >= 0) & (chances <= 1)))
    if len(bad):
        row, column = map(int, bad[0])
        raise InputError("this is not a probability; apply a softmax first", row, column)
    rows = np.arange(len(truth))
    chances[rows, truth] = 0
    draws = np.random.default_rng(as_count(seed, "seed", 0)).random(chances.shape)
    mask = draws * chances.max(axis=1, keepdims=True) < chances
    mask[rows, truth] = True
    return LabelSets.from_mask(mask)
