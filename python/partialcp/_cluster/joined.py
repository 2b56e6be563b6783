"""Votes for each partition. The client joins the ids, and a worker gets its own rows' votes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any

import dask

from partialcp._cluster.partitions import (
    Partition,
    array_partitions,
    require_fixed_order,
    table_partitions,
    task,
)
from partialcp._errors import InputError
from partialcp._inputs.batch import Batch
from partialcp._inputs.candidates import own_names
from partialcp._inputs.classes import Classes, Names
from partialcp._inputs.ids import positions_in
from partialcp._inputs.join import Joined, join
from partialcp._inputs.votes import Votes
from partialcp._rules.rule import Rule
from partialcp.io._batch import TableBatch
from partialcp.io._reader import id_reader
from partialcp.io._rows import CHANGED_WHILE_READ, TableRows


def joined_arrays(proba: Any, scheduler: Any, **fields: Any) -> list[Partition[Batch]]:
    """As `array_partitions`, where the candidates may be votes with ids."""
    votes = fields["candidates"]
    ids = fields["ids"]
    if not isinstance(votes, Votes) or votes._ids is None or ids is None:
        return array_partitions(proba, scheduler, **fields)
    require_fixed_order(proba, votes)
    partitions = array_partitions(proba, scheduler, **fields | {"candidates": None})
    found = join(votes, dask.compute(ids, scheduler=scheduler))
    return _attached(partitions, found, _of_arrays)


def joined_table(
    rows: TableRows, scheduler: Any, rule: Rule | None = None
) -> list[Partition[TableBatch]]:
    """Returns a table's partitions, each with its own votes and the model that `rule` needs."""
    table = rows.table
    if table._model is not None or table._truth is not None:
        raise InputError("a table's model and truth work on this machine alone, and not on Dask")
    if rows.arrays:
        raise InputError(f"on a cluster, {next(iter(rows.arrays))} must name a column of the table")
    if table._frame is None:
        table._read_classes(rows.reader)  # The first file orders the classes for all workers.
    partitions = table_partitions(table, rows.reader)
    if rows.votes is None:
        return partitions
    of_ids = table_partitions(table, id_reader(rows.reader.layout))
    ids = dask.compute(
        *(task(_ids, part.read)(*part.inputs) for part in of_ids), scheduler=scheduler
    )
    found = rows.join(chain(*ids))
    if rule is not None and rule.name == "consensus":
        first = next(part for part, blocks in zip(partitions, ids, strict=True) if blocks)
        classes = rows.reader.number_names
        if classes is None:
            classes = task(_classes, first.read)(*first.inputs).compute(scheduler=scheduler)
        fit_annotators(found.votes, classes.count, classes.names, rule)
    for at, (part, blocks) in enumerate(zip(partitions, ids, strict=True)):
        read = part.read if table._frame is None else partial(_in_order, part.read, blocks)
        partitions[at] = Partition(read, part.inputs, sum(map(len, blocks)))
    return _attached(partitions, found, _of_table)


def fit_annotators(votes: Any, n_classes: int, names: Names | None, rule: Rule) -> None:
    """Fits the rule's model on the client, so that each partition's votes take it along."""
    if rule.name == "consensus" and isinstance(votes, Votes):
        votes._fitted(Classes(n_classes, names or own_names(votes)))


def _classes(read: Callable[..., Iterator[TableBatch]], *inputs: Any) -> Classes:
    return Classes.of(next(read(*inputs)).numbers(), None)


def _attached(
    partitions: Sequence[Partition[Any]], found: Joined, read: Callable[..., Any]
) -> list[Partition[Any]]:
    bounds = pairwise([0, *accumulate(part.n_rows or 0 for part in partitions)])
    return [
        replace(part, read=partial(read, part.read, found.between(start, end - start)))
        for part, (start, end) in zip(partitions, bounds, strict=True)
    ]


def _ids(read: Callable[..., Iterator[TableBatch]], *inputs: Any) -> list[Any]:
    return [rows.join_key() for rows in read(*inputs)]


def _in_order(
    read: Callable[..., Iterator[TableBatch]], joined_ids: list[Any], *inputs: Any
) -> Iterator[TableBatch]:
    """A frame's rows in the order in which they were joined. A merge gives another each time."""
    for rows in read(*inputs):
        ids = rows.join_key()
        order = None
        if [ids] != joined_ids:
            order = positions_in(joined_ids[0], ids) if joined_ids else None
            if order is None or len(order) != len(ids) or order.min() < 0:
                raise InputError("this frame has other rows each time it is computed; persist it")
        yield rows if order is None else rows.take(order)


def _of_table(
    read: Callable[..., Iterator[TableBatch]], found: Joined, *inputs: Any
) -> Iterator[TableBatch]:
    first_row = 0
    for rows in read(*inputs):
        rows.join = found.between(first_row, rows.n_rows)
        first_row += rows.n_rows
        yield rows
    if first_row != found.n_rows:
        raise InputError(CHANGED_WHILE_READ)


def _of_arrays(
    read: Callable[..., Iterator[Batch]], found: Joined, *inputs: Any
) -> Iterator[Batch]:
    return (replace(b, candidates=found) for b in read(*inputs))
