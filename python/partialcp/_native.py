"""The plain records that cross into the Rust core, which reads their fields by name."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

#: A float32 or float64 matrix with any strides, or its columns.
Values: TypeAlias = Array | list[Array]


class Ragged(NamedTuple):
    """Each row's class indices, rising. Without offsets, one precise label per row, maybe int64."""

    indices: NDArray[np.int32]
    offsets: NDArray[np.int64] | None
    n_classes: int


#: A mask's bytes, or ragged rows.
Sets: TypeAlias = NDArray[np.uint8] | Ragged


class SparseWeights(NamedTuple):
    values: NDArray[np.float64]
    indices: NDArray[np.int32]
    offsets: NDArray[np.int64]
    n_classes: int


class Groups(NamedTuple):
    codes: NDArray[np.uint32]
    n_groups: int


class Draws(NamedTuple):
    seed: int
    predicting: bool
    first_row: int
    ids: NDArray[np.uint64] | None
    given: NDArray[np.float64] | None


class Rows(NamedTuple):
    values: Values
    candidates: Sets | None
    weights: Array | SparseWeights | None
    groups: Groups | None
    draws: Draws | None
    #: For covariate shift: the weight of each row. It goes with `Rule.max_weight`.
    sample_weight: NDArray[np.float64] | None = None


class Scoring(NamedTuple):
    name: str
    penalty: float
    free_ranks: int
    logits: bool
    full_check: bool
    sum_tolerance: float


class Rule(NamedTuple):
    name: str
    mu: float = 0.0
    #: For `per_class`: each coverage level as a numerator and a denominator.
    levels: Sequence[tuple[int, int]] = ()
    #: For `max` and `min`: the bound on `Rows.sample_weight`.
    max_weight: float | None = None
