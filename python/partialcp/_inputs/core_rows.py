"""A batch as the core's `Rows`."""

from __future__ import annotations

from typing import Any

import numpy as np

from partialcp._errors import InputError, Keyword, Message, warn
from partialcp._inputs import set_forms, vote_forms
from partialcp._inputs.arrays import as_array, as_floats, is_a, is_sparse, readable
from partialcp._inputs.batch import Batch
from partialcp._inputs.candidates import as_sets
from partialcp._inputs.classes import Classes
from partialcp._inputs.ids import as_ids
from partialcp._inputs.matrix import Matrix, as_matrix
from partialcp._inputs.vectors import as_draws, as_numbers
from partialcp._inputs.votes import Votes, aligned_counts, counted_sets
from partialcp._native import (
    Array,
    Draws,
    Groups,
    IntegerMask,
    Ragged,
    Rows,
    Sets,
    SparseWeights,
    Weights,
)

_SNIFFED_CELLS = 4096


def core_rows(
    batch: Batch,
    matrix: Matrix,
    classes: Classes,
    groups: Groups | None,
    seed: int | None,
    *,
    predicting: bool,
    first_row: int,
) -> Rows:
    """`matrix` is the batch's own, already aligned with `classes`."""
    draws = None
    if seed is not None:
        ids = None if batch.ids is None else as_ids(batch.ids)
        given = None if batch.draws is None else as_draws(batch.draws)
        draws = Draws(seed, predicting, first_row, ids, given)
    elif batch.draws is not None:
        problem = "draws need a randomised score; calibrate with "
        raise InputError(Message(problem, Keyword("randomized", True)))
    sets: Sets | IntegerMask | None
    weights: Weights | None
    if batch.weights is batch.candidates and isinstance(batch.weights, Votes):
        counts = aligned_counts(batch.weights, classes)
        sets, weights = counted_sets(counts), sparse_weights(counts)
    else:
        sets = None if batch.candidates is None else _candidates(batch.candidates, classes)
        weights = None if batch.weights is None else as_weights(batch.weights, classes)
    ratios = batch.sample_weight
    ratios = None if ratios is None else as_numbers(ratios, "sample_weight")
    return Rows(matrix.native(), sets, weights, groups, draws, ratios)


def _candidates(candidates: Any, classes: Classes) -> Sets | IntegerMask:
    # The core checks integers as it reads them.
    if _is_native_integers(candidates):
        if candidates.ndim == 1 and candidates.dtype == np.int64 and classes.names is None:
            return Ragged(readable(candidates, np.int64), None, classes.count)
        if candidates.shape[1:] == (classes.count,) and candidates.itemsize > 1:
            return IntegerMask(candidates)
    return as_sets(candidates, classes)


def _is_native_integers(value: Any) -> bool:
    if type(value) is not np.ndarray:
        return False
    return value.dtype.kind in "iu" and value.dtype.isnative and value.flags.aligned


def sets_of(rows: Rows) -> Sets:
    """The rows' candidates, in a form that Python can take apart."""
    if isinstance(rows.candidates, IntegerMask):
        return set_forms.from_matrix(rows.candidates.cells, "candidates")[0]
    assert rows.candidates is not None
    return rows.candidates


def as_weights(weights: Any, classes: Classes) -> Array | SparseWeights:
    if isinstance(weights, Votes):
        return sparse_weights(aligned_counts(weights, classes, "weights"))
    if is_sparse(weights) and weights.ndim == 2:
        return sparse_weights(weights.tocsr())
    if is_a(weights, "torch", "Tensor"):
        weights = as_array(weights, "weights")
    if not (_is_native_integers(weights) and weights.ndim == 2):
        matrix = as_matrix(weights, "weights")
        weights = classes.spread(matrix.dense(), matrix.names, "weights")
    classes.align(Matrix(weights, len(weights), weights.shape[1]), "weights")
    return np.asarray(weights)


def sparse_weights(matrix: Any) -> SparseWeights:
    counts = matrix.data if _is_native_integers(matrix.data) else as_floats(matrix.data, "weights")
    return SparseWeights(
        readable(counts, counts.dtype),
        readable(matrix.indices, np.int32),
        readable(matrix.indptr, np.int64),
        matrix.shape[1],
    )


def weight_matrix(weights: SparseWeights) -> Any:
    return vote_forms.compressed(*weights)


def require_rows(n_rows: int, found: int, what: str) -> None:
    if found != n_rows:
        raise InputError(
            f"got {n_rows} rows of probabilities but {found} of {what}; they pair by position"
        )


def take_rows(rows: Rows, matrix: Matrix, kept: Array) -> Rows:
    """Only the `kept` rows, each with the draw that it had."""

    def take(values: Any, what: str) -> Any:
        if values is None:
            return None
        if isinstance(values, Ragged):
            require_rows(matrix.n_rows, set_forms.length(values), what)
            return set_forms.take(values, kept)
        cells = weight_matrix(values) if isinstance(values, SparseWeights) else values
        require_rows(matrix.n_rows, cells.shape[0], what)
        return cells[kept] if cells is values else sparse_weights(cells[kept])

    draws, groups = rows.draws, rows.groups
    if draws is not None:
        positions = kept.astype(np.uint64) + np.uint64(draws.first_row)
        ids = positions if draws.ids is None else take(draws.ids, "ids")
        draws = draws._replace(ids=ids, given=take(draws.given, "draws"))
    return Rows(
        values=matrix.take(kept).native(),
        candidates=None if rows.candidates is None else take(sets_of(rows), "candidates"),
        weights=take(rows.weights, "weights"),
        groups=groups and groups._replace(codes=take(groups.codes, "groups")),
        draws=draws,
        sample_weight=take(rows.sample_weight, "sample_weight"),
    )


def warn_if_probabilities(matrix: Matrix, sum_to_one: bool) -> None:
    """For values that were called logits."""
    if matrix.indices is not None:
        raise InputError(Message("TopK holds log-probabilities; drop ", Keyword("logits", True)))
    head = matrix.take(slice(max(1, _SNIFFED_CELLS // matrix.n_columns))).dense()
    if head.size < 2 or not ((head >= 0) & (head <= 1)).all():
        return
    if np.allclose(head.sum(axis=1, dtype=float), 1, atol=0.03) if sum_to_one else head.size >= 16:
        warn(
            Message(
                "these look like probabilities, but ",
                Keyword("logits", True),
                " takes them for logits; give calibration and prediction the same kind of output, "
                "or sets will not cover",
            )
        )
