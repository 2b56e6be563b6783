"""How a job's rows are named: on a sheet, and by the index of an expert's labels."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from partialcp._errors import InputError, preview
from partialcp._inputs.batch import Batch
from partialcp._inputs.ids import first_repeat, id_column, positions_in
from partialcp._inputs.row_names import is_default, row_names
from partialcp._inputs.vectors import as_vector
from partialcp._native import Array

if TYPE_CHECKING:
    from partialcp.io._table import Table

_BY_POSITION = "if the labels are in the order of the rows, pass labels.to_numpy()"


class Items(Protocol):
    """The names of a job's rows, in memory or in a table."""

    encoding: str | None
    shown_names: Sequence[str]
    has_tokens: bool

    @property
    def table(self) -> Table | None: ...

    @property
    def id_names(self) -> Sequence[str]: ...

    def columns(self, positions: Array, *roles: str) -> dict[str, Any]:
        """Returns these rows' cells in the columns `ids`, and perhaps `show`."""

    def namings(self, positions: Array) -> list[Any]:
        """Returns each way in which these rows are named."""


class ItemsInMemory:
    """The ids and the indexes of an aligned batch."""

    table: Table | None = None
    encoding: str | None = None
    shown_names: Sequence[str] = ()
    has_tokens = False

    def __init__(self, batch: Batch) -> None:
        indexes = [row_names(part) for part in (batch.proba, batch.candidates, batch.ids)]
        self._given = [index for index in indexes if index is not None and not is_default(index)]
        if batch.ids is not None:
            self._given.insert(0, batch.ids)
        self.id_names = ["id"] if self._given else []

    @cached_property
    def _vectors(self) -> list[Array]:
        return [as_vector(naming, "ids") for naming in self._given]

    def columns(self, positions: Array, *roles: str) -> dict[str, Any]:
        return {"id": id_column(self._vectors[0][positions])} if self._given else {}

    def namings(self, positions: Array) -> list[Any]:
        return [vector[positions] for vector in self._vectors]


def label_order(index: Any, positions: Array, namings: list[Any], rows_index: Any) -> Array:
    """Returns where each position's label lies, among labels that have this pandas `index`.

    `rows_index` is that of the positions, if they are a series too.
    """
    in_order = np.arange(len(positions))
    given = id_column(index, "the labels' index")
    orders = set()
    own_names = [positions] if rows_index is None else [positions, rows_index]
    for names in (*own_names, *namings):
        wanted = id_column(names)
        if wanted.cast("large_string").equals(given.cast("large_string")):
            orders.add(tuple(in_order))
        elif not first_repeat(wanted):
            places = positions_in(wanted, given)
            if places.min() >= 0:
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
