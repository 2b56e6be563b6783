"""Votes for each partition. The client joins the ids, and a worker gets its own rows' votes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any

import dask

from partialcp._errors import InputError
from partialcp._inputs.batch import Batch
from partialcp._inputs.candidates import own_names
from partialcp._inputs.classes import Classes, Names
from partialcp._inputs.ids import positions_in
from partialcp._inputs.join import Joined, join
from partialcp._inputs.votes import Votes
from partialcp._rules.rule import Rule
from partialcp.dask import _partitions
from partialcp.dask._partitions import Partition
from partialcp.dask._scheduler import task
from partialcp.io._batch import TableBatch
from partialcp.io._joined import join_keys, with_votes
from partialcp.io._old import OldSource


def of_arrays(proba: Any, scheduler: Any, **fields: Any) -> list[Partition[Batch]]:
    """As `_partitions.of_arrays`, where the candidates may be votes with ids."""
    votes, ids = fields["candidates"], fields["ids"]
    if not isinstance(votes, Votes) or votes._ids is None or ids is None:
        return _partitions.of_arrays(proba, scheduler, **fields)
    _partitions.require_fixed_order(proba, votes)
    partitions = _partitions.of_arrays(proba, scheduler, **fields | {"candidates": None})
    found = join(votes, dask.compute(ids, scheduler=scheduler))
    return _attached(partitions, found, _of_arrays)


def of_source(
    source: OldSource, frame: Any, rule: Rule, scheduler: Any
) -> list[Partition[TableBatch]]:
    """The partitions of a source's files, or of the Dask data `frame` that stands for them."""
    partitions = _partitions.of_table(source, source.table, frame)
    if source.votes is None:
        return partitions
    of_ids = _partitions.of_table(source, source.table.of_ids(), frame)
    ids = dask.compute(*(task(_ids, p.read)(*p.inputs) for p in of_ids), scheduler=scheduler)
    found = source.joined(chain(*ids))
    assert found is not None
    if rule.promised == "panel":
        first = next(part for part, blocks in zip(partitions, ids, strict=True) if blocks)
        classes = source.table.header or task(_classes, first.read)(*first.inputs).compute(
            scheduler=scheduler
        )
        fit_annotators(found.votes, classes.count, classes.names, rule)
    for at, (part, blocks) in enumerate(zip(partitions, ids, strict=True)):
        read = part.read if frame is None else partial(_in_order, part.read, blocks)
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
    return [*join_keys(read(*inputs))]


def _in_order(
    read: Callable[..., Iterator[TableBatch]], joined_ids: list[Any], *inputs: Any
) -> Iterator[TableBatch]:
    """A frame's rows in the order in which they were joined. A merge gives another each time."""
    for rows in read(*inputs):
        [ids], order = join_keys([rows]), None
        if [ids] != joined_ids:
            order = positions_in(joined_ids[0], ids) if joined_ids else None
            if order is None or len(order) != len(ids) or order.min() < 0:
                raise InputError("this frame has other rows each time it is computed; persist it")
        yield rows if order is None else rows.take(order)


def _of_table(
    read: Callable[..., Iterator[TableBatch]], found: Joined, *inputs: Any
) -> Iterator[TableBatch]:
    return with_votes(read(*inputs), found)


def _of_arrays(
    read: Callable[..., Iterator[Batch]], found: Joined, *inputs: Any
) -> Iterator[Batch]:
    return (replace(b, candidates=found) for b in read(*inputs))
