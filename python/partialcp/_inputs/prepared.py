"""The first step on every batch: pairing its rows, joining its votes and ordering its classes."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from partialcp._errors import InputError, Keyword, Message
from partialcp._inputs.arrays import frame_columns, unwrapped
from partialcp._inputs.batch import FIELDS, Batch, Place
from partialcp._inputs.candidates import own_names
from partialcp._inputs.classes import Classes, Names
from partialcp._inputs.ids import IdSample, require_distinct
from partialcp._inputs.join import Joined, joined
from partialcp._inputs.matrix import Matrix, as_matrix
from partialcp._inputs.row_names import align_rows, distinct_item_index
from partialcp._inputs.votes import Votes

_PLAIN = frozenset({np.ndarray, Matrix, Place, type(None)})


class Prepared(NamedTuple):
    """A batch that is ready to calibrate on, to predict or to measure."""

    #: All its fields pair by position, `Votes` too.
    batch: Batch
    #: How its votes were matched, if that was by id.
    join: Joined | None
    classes: Classes
    #: The model's outputs, in the order of the classes.
    matrix: Matrix


def prepare(
    batch: Batch, classes: Classes | Names | None, *, look_up_votes: bool = False
) -> Prepared:
    """Reads a batch by `classes`, or by those that it shows, for which the user may give names.

    `look_up_votes` is as `look_up` in `joined`.
    """
    try:
        batch, join = pair_rows(batch, look_up_votes)
        matrix = as_matrix(batch.proba)
        if not isinstance(classes, Classes):
            names = classes
            if not (names or matrix.names):
                names = own_names(batch.candidates)
            if matrix.by_name_only and not names:
                _require_named_columns(batch)
            classes = Classes.of(matrix, names)
        return Prepared(batch, join, classes, classes.align(matrix, "proba"))
    except InputError as error:
        raise batch._place.locate(error) from None


def pair_rows(batch: Batch, look_up_votes: bool) -> tuple[Batch, Joined | None]:
    """Returns the batch with all its fields in one order, and the join if its votes needed one."""
    if _PLAIN.issuperset(map(type, vars(batch).values())):
        return batch, None
    batch = aligned(batch)
    candidates = batch.candidates
    if isinstance(candidates, Votes):
        candidates = joined(candidates, batch.proba, batch.ids, look_up=look_up_votes)
    join = None
    if isinstance(candidates, Joined):
        join = candidates
        if join is not batch.candidates and not batch._place.is_whole:
            join = join._replace(is_whole=False)
        candidates = join.by_row()
    weights = batch.weights
    if weights is batch.candidates:
        weights = candidates
    elif isinstance(weights, Votes):
        found = joined(weights, batch.proba, batch.ids, look_up=True)
        weights = found.by_row() if isinstance(found, Joined) else found
    return replace(batch, candidates=candidates, weights=weights), join


def aligned(batch: Batch) -> Batch:
    """Returns the batch with containers that can be read twice, and its rows aligned by name."""
    given = {name: getattr(batch, name) for name in ("proba", *FIELDS)}
    given = {name: unwrapped(value) for name, value in given.items() if value is not None}
    return replace(batch, **align_rows(**given))


def _require_named_columns(batch: Batch) -> None:
    """Refuses a bare matrix beside scores whose columns have names but no order."""
    for name in ("candidates", "weights"):
        given = getattr(batch, name)
        frame = frame_columns(given)
        if getattr(given, "ndim", None) == 2 and not (frame and frame[0]):
            problem = f"the scores name their classes in no order, and {name} does not; list its "
            raise InputError(Message(problem, "columns with ", Keyword("classes")))


def checked_ids(batch: Batch, earlier: IdSample | None = None) -> IdSample | None:
    """Refuses rows that repeat an item. Of a chunk, returns a sample to add to the `earlier`."""
    ids = batch.ids
    if ids is None:
        if type(batch.proba) is np.ndarray:
            return None
        index = distinct_item_index(batch.proba)
        if index is None or index.nlevels > 1 or batch._place.is_whole:
            return None
        ids = index
    with suppress(InputError):  # Without draws nothing else reads the ids, so any type will do.
        if not batch._place.is_whole:
            return IdSample.of(ids, batch._place.first_row, earlier)
        require_distinct(ids)
    return None
