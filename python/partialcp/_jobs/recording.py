"""The arguments of `record`, as rows' positions and classes' columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from partialcp._errors import InputError, brief, preview
from partialcp._inputs.ids import first_repeat, first_rows, id_column, positions_in
from partialcp._inputs.row_names import is_default, row_names
from partialcp._inputs.vectors import as_text, as_vector
from partialcp._jobs.items import ALIAS, ID
from partialcp._jobs.job import Job
from partialcp._native import Array

_BY_POSITION = "if the labels are in the order of the rows, pass labels.to_numpy()"


def own_positions(job: Job, rows: Any) -> Array:
    """Returns the positions that a user gives, which must be of the job's rows."""
    positions = np.array(as_vector(rows, "rows").tolist())
    if positions.dtype.kind not in "iu" and len(positions):
        raise InputError(
            "rows must be positions in the input, as next_rows gives them; to record by id, pass "
            "one dict or series from ids to labels"
        )
    positions = positions.astype(np.int64)
    others = positions[(positions < 0) | (job.places_of(positions) >= job.n_places)]
    if len(others):
        raise InputError(
            f"the rows {preview(others.tolist())} are not in {job.scope}; record the positions "
            "that next_rows gives"
        )
    return positions


def by_position(job: Job, rows: Any, labels: Any) -> tuple[Array, Array]:
    """Pairs positions with labels: in order, or by the labels' pandas index."""
    if np.ndim(rows) == 0:
        rows = [rows]
        labels = [labels]
    positions = own_positions(job, rows)
    index = row_names(labels)
    rows_index = row_names(rows)
    labels = as_vector(labels, "labels")
    if len(positions) != len(labels):
        raise InputError(f"got {len(positions)} rows but {len(labels)} labels; give one each")
    are_of_one_frame = index is not None and rows_index is not None and index.equals(rows_index)
    if index is not None and len(labels) and not are_of_one_frame:
        namings = list(job.items.columns(positions, ID, ALIAS).values())
        labels = labels[_label_order(index, positions, namings, rows_index)]
    return positions, _columns(job, positions, labels)


def by_id(job: Job, labelled: Any) -> tuple[Array, Array]:
    """Looks up the keys of a mapping, or the index of a series."""
    index = row_names(labelled)
    if index is None and not isinstance(labelled, Mapping):
        raise InputError("record takes rows and their labels, or one dict or series by id")
    id_names = job.items.names_of(ID)
    if index is not None and len(index) and is_default(index):
        raise InputError(
            "this series' index only counts, and names no rows; pass the rows beside it, or if "
            "those numbers are the ids, pass labels.to_dict()"
        )
    pairs = list(labelled.items())
    ids = [id for id, _ in pairs]
    if len(id_names) > 1:
        ids = ["\t".join(map(as_text, id)) if isinstance(id, tuple) else id for id in ids]
    positions = job.items.find(np.fromiter(ids, object)) if ids else np.zeros(0, np.int64)
    if (positions < 0).any():
        unknown = preview([ids[at] for at in np.flatnonzero(positions < 0)])
        fix = "check them" if id_names else "its rows have none, so give positions"
        raise InputError(f"the ids {unknown} are not in {job.scope}; {fix}")
    columns = _columns(job, positions, np.fromiter((label for _, label in pairs), object))
    first = first_rows(id_column(positions))
    differing = np.flatnonzero(columns != columns[first])
    if len(differing):
        raise InputError(f"the id {brief(ids[differing[0]])} has two labels; keep the right one")
    return positions, columns


def _columns(job: Job, positions: Array, labels: Array) -> Array:
    try:
        return job.classes.encode_some(labels, "labels")
    except InputError as error:
        row = None if error.row is None else int(positions[error.row])
        raise InputError(error.problem, row) from None


def _label_order(index: Any, positions: Array, namings: list[Any], rows_index: Any) -> Array:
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
