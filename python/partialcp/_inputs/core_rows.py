"""A batch as the core's `Rows`."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from partialcp._errors import InputError, Keyword, Message
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import as_array, as_floats, is_a, is_sparse, readable
from partialcp._inputs.candidates import as_sets
from partialcp._inputs.classes import Classes
from partialcp._inputs.ids import as_ids
from partialcp._inputs.matrix import Matrix, as_matrix
from partialcp._inputs.prepared import Prepared
from partialcp._inputs.vectors import as_draws, as_numbers, factorize
from partialcp._inputs.votes import Votes, counted_sets, take_weights
from partialcp._native import (
    Array,
    Draws,
    Groups,
    IntegerMask,
    Ragged,
    Rows,
    Sets,
    SparseWeights,
)

_SNIFFED_CELLS = 4096
# So many logits hardly ever all lie in [0, 1], so their sums may show more rounding.
_TELLING_CELLS = 16


def core_rows(prepared: Prepared, groups: Groups | None, draws: Draws | None) -> Rows:
    """Converts a batch for the core. `draws` says how to draw, if the score is randomised."""
    batch, _, classes, matrix = prepared
    if draws is not None:
        ids = None if batch.ids is None else as_ids(batch.ids)
        given = None if batch.draws is None else as_draws(batch.draws)
        draws = draws._replace(ids=ids, given=given)
    elif batch.draws is not None:
        problem = "draws need a randomised score; calibrate with "
        raise InputError(Message(problem, Keyword("randomized", True)))

    candidates = batch.candidates
    # The core checks integers as it reads them.
    are_integers = _is_native_integers(candidates)
    weights = None
    sets: Sets | IntegerMask | None
    if candidates is None:
        sets = None
    elif isinstance(candidates, Votes):
        counts = candidates._weights(classes)
        sets = counted_sets(counts)
        weights = counts if batch.weights is candidates else None
    elif (
        are_integers and candidates.ndim == 1 and candidates.dtype == np.int64 and not classes.names
    ):
        sets = Ragged(readable(candidates, np.int64), None, classes.count)
    elif are_integers and candidates.shape[1:] == (classes.count,) and candidates.itemsize > 1:
        sets = IntegerMask(candidates)
    else:
        sets = as_sets(candidates, classes)

    rows = Rows(matrix.native(), sets, weights, groups, draws)
    if weights is None and batch.weights is not None:
        rows = rows._replace(weights=as_weights(batch.weights, classes))
    if batch.sample_weight is not None:
        rows = rows._replace(sample_weight=as_numbers(batch.sample_weight, "sample_weight"))
    return rows


def as_groups(groups: Any) -> tuple[Groups, list[Hashable]]:
    """Returns each row's group as a code, and the group that each code stands for."""
    codes, names = factorize(groups, "groups")
    return Groups(readable(codes, np.uint32), len(names)), names


def _is_native_integers(value: Any) -> bool:
    if type(value) is not np.ndarray:
        return False
    return value.dtype.kind in "iu" and value.dtype.isnative and value.flags.aligned


def sets_of(rows: Rows) -> Sets:
    """Returns the rows' candidates in a form that Python can take apart."""
    if isinstance(rows.candidates, IntegerMask):
        return set_forms.from_matrix(rows.candidates.cells, "candidates")[0]
    assert rows.candidates is not None
    return rows.candidates


def as_weights(weights: Any, classes: Classes) -> Array | SparseWeights:
    if isinstance(weights, Votes):
        return weights._weights(classes, "weights")
    if is_sparse(weights) and weights.ndim == 2:
        return sparse_weights(weights.tocsr())
    if is_a(weights, "torch", "Tensor"):
        weights = as_array(weights, "weights")
    if not (_is_native_integers(weights) and weights.ndim == 2):
        matrix = as_matrix(weights, "weights")
        weights = classes.reordered(matrix.dense(), matrix.names, "weights")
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


def require_rows(n_rows: int, found: int, what: str) -> None:
    if found != n_rows:
        raise InputError(
            f"got {n_rows} rows of probabilities but {found} of {what}; they pair by position"
        )


def take_rows(rows: Rows, matrix: Matrix, kept: Array) -> Rows:
    """Returns only the `kept` rows, each with the draw that it had."""

    def take(values: Any, what: str) -> Any:
        if values is None:
            return None
        if isinstance(values, Ragged):
            require_rows(matrix.n_rows, set_forms.length(values), what)
            return set_forms.take(values, kept)
        if isinstance(values, SparseWeights):
            require_rows(matrix.n_rows, len(values.offsets) - 1, what)
            return take_weights(values, kept)
        require_rows(matrix.n_rows, len(values), what)
        return values[kept]

    draws = rows.draws
    groups = rows.groups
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


def refuse_probabilities(matrix: Matrix, sum_to_one: bool) -> None:
    """Refuses values that were called logits, if the first rows are plainly probabilities."""
    if matrix.indices is not None:
        raise InputError(Message("TopK holds log-probabilities; drop ", Keyword("logits", True)))
    head = matrix.take(slice(max(1, _SNIFFED_CELLS // matrix.n_columns))).dense()
    # A binary model's one logit is read as the pair (0, logit), which may look like anything.
    is_one_column = matrix.n_columns <= 2 and not head[:, :-1].any()
    if is_one_column or not (((head >= 0) & (head <= 1)).all() and head.any()):
        return
    is_telling = head.size >= _TELLING_CELLS
    tolerance = 0.03 if is_telling else 0.001
    sums_fit = np.allclose(head.sum(axis=1, dtype=float), 1, rtol=0, atol=tolerance)
    if sums_fit if sum_to_one else is_telling:
        raise InputError(
            Message(
                "these are probabilities, but ",
                Keyword("logits", True),
                " takes them for logits; give logits both to calibrate and to predict, or "
                "calibrate without it",
            )
        )
