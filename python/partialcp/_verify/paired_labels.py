"""Pairs an expert's labels with their rows: by name if they have names, and else by position."""

from __future__ import annotations

from typing import Any

import numpy as np

from partialcp._errors import InputError, preview
from partialcp._inputs.batch import Batch
from partialcp._inputs.ids import first_repeat, id_column, positions_in
from partialcp._inputs.row_names import is_default, row_names
from partialcp._native import Array

_BY_POSITION = "if the labels are in the order of the rows, pass labels.to_numpy()"


def names_of(batch: Batch) -> list[Any]:
    """Returns each way in which an aligned batch names its rows: its ids, and its indexes."""
    indexes = [row_names(part) for part in (batch.proba, batch.candidates, batch.ids)]
    namings = [index for index in indexes if index is not None and not is_default(index)]
    return namings if batch.ids is None else [batch.ids, *namings]


def label_order(index: Any, positions: Array, namings: list[Array], rows_index: Any) -> Array:
    """Returns where each position's label lies, among labels that have this pandas `index`.

    `rows_index` is that of the positions, if they are a series too.
    """
    in_order = np.arange(len(positions))
    given = id_column(index, "the labels' index")
    orders = set()
    own_names = [positions] if rows_index is None else [positions, rows_index]
    for names in (*own_names, *(naming[positions] for naming in namings)):
        wanted = id_column(names)
        if wanted.cast("large_string").equals(given.cast("large_string")):
            orders.add(tuple(in_order))
        elif not first_repeat(wanted) and (places := positions_in(wanted, given)).min() >= 0:
            orders.add(tuple(places))
    if is_default(index) and rows_index is None:
        orders.add(tuple(in_order))
    if len(orders) == 1:
        return np.array(orders.pop())
    if orders:
        raise InputError(
            "the labels' index could mean the rows' names, their positions or nothing; put the "
            "labels in the order of the rows, and pass labels.to_numpy()"
        )
    raise InputError(
        f"the labels' index has {preview(index[:3].tolist())}, which are neither the names of "
        f"these rows nor their positions; give the job those names as ids=, or {_BY_POSITION}"
    )
