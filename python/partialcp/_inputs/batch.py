"""Rows as the user gives them, and as the core takes them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np

from partialcp._errors import InputError, brief
from partialcp._inputs.arrays import Matrix, as_floats, as_matrix, is_sparse, readable
from partialcp._inputs.candidates import as_sets
from partialcp._inputs.classes import Classes
from partialcp._inputs.vectors import as_draws, as_ids
from partialcp._native import Array, Draws, Groups, Ragged, Rows, Sets, SparseWeights


class Column(NamedTuple):
    """How a table holds one of a row's fields."""

    #: The keyword of `read_batches`, and the flag, that names the column.
    keyword: str
    cells: Literal["sets", "number per class", "number", "label", "group", "id"]
    help: str
    #: The names by which it is found unasked.
    usual_names: tuple[str, ...] = ()


def _optional(column: Column | None = None, *, predicts: bool = False) -> Any:
    """`predicts` says that prediction takes the field too."""
    return field(default=None, metadata={"column": column, "predicts": predicts})


@dataclass
class Batch:
    """Some rows for `calibrate_chunks`. Each field is as in `calibrate`; rows pair by position."""

    __module__ = "partialcp"

    proba: Any
    candidates: Any = _optional(
        Column("candidates", "sets", "The candidate sets", ("candidates",)), predicts=True
    )
    weights: Any = _optional(
        Column("weights", "number per class", "For weighted: a list of weights", ("weights",))
    )
    groups: Any = _optional(
        Column("group", "group", "Each row's group", ("group", "groups")), predicts=True
    )
    ids: Any = _optional(Column("ids", "id", "A row's id", ("id", "ids")), predicts=True)
    draws: Any = _optional(predicts=True)


#: A row's optional fields. Every source of rows takes them from here.
FIELDS = {each.name: each.metadata for each in fields(Batch) if each.metadata}


@dataclass
class PlacedBatch(Batch):
    """A batch that knows where its rows came from."""

    #: Words the place in a file of a row, or of the whole batch.
    place: Callable[[int | None], str] = field(kw_only=True, repr=False, compare=False)


class RowFields(TypedDict, total=False):
    """The `FIELDS` beside the candidates, for type checkers."""

    weights: Any
    groups: Any
    ids: Any
    draws: Any


def as_batch(item: Any) -> Batch:
    if isinstance(item, Batch):
        return item
    names = [each.name for each in fields(Batch)]
    if isinstance(item, Mapping) and "proba" in item and item.keys() <= set(names):
        return Batch(**item)
    if isinstance(item, tuple | list) and 2 <= len(item) <= len(names):
        return Batch(*item)
    raise InputError(
        f"a chunk must be a pair (proba, candidates) or a partialcp.Batch, not {brief(item)}"
    )


def native_rows(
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
        raise InputError("draws need a randomised score; calibrate with randomized=True")
    return Rows(
        matrix.values,
        None if batch.candidates is None else _candidates(batch.candidates, classes),
        None if batch.weights is None else _weights(batch.weights, classes),
        groups,
        draws,
    )


def _candidates(candidates: Any, classes: Classes) -> Sets:
    is_vector = type(candidates) is np.ndarray and candidates.ndim == 1
    if is_vector and candidates.dtype == np.int64 and classes.names is None:
        # The core checks these as it reads them.
        return Ragged(readable(candidates, np.int64), None, classes.count)
    return as_sets(candidates, classes)


def _weights(weights: Any, classes: Classes) -> Array | SparseWeights:
    if is_sparse(weights) and weights.ndim == 2:
        rows = weights.tocsr()
        return SparseWeights(
            readable(as_floats(rows.data, "weights"), np.float64),
            readable(rows.indices, np.int32),
            readable(rows.indptr, np.int64),
            rows.shape[1],
        )
    matrix = classes.align(as_matrix(weights, "weights"), "weights")
    return matrix.dense().astype(np.float64, copy=False)


def located(
    error: InputError, batch: Batch, first_row: int, classes: Classes | None = None
) -> InputError:
    """The error with its place in the whole input, and its column's name."""
    if error.place is not None:
        return error
    column: Hashable = error.column
    if classes and classes.names and isinstance(column, int) and 0 <= column < classes.count:
        column = (classes.columns or classes.names)[column]
    return InputError(
        error.problem,
        None if error.row is None else first_row + error.row,
        column,
        batch.place(error.row) if isinstance(batch, PlacedBatch) else None,
    )
