"""Votes for each partition. The client joins the ids, and a worker gets its own rows' votes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask

from partialcp._inputs.batch import Batch
from partialcp._inputs.join import Join, join
from partialcp._inputs.votes import Votes, counts_of
from partialcp.dask import _partitions
from partialcp.dask._partitions import Partition
from partialcp.dask._scheduler import task
from partialcp.io._batch import TableBatch
from partialcp.io._joined import join_keys, with_votes


def of_arrays(proba: Any, scheduler: Any, **fields: Any) -> list[Partition[Batch]]:
    """As `_partitions.of_arrays`, where the candidates may be votes with ids."""
    votes, ids = fields["candidates"], fields["ids"]
    if not isinstance(votes, Votes) or counts_of(votes).ids is None or ids is None:
        return _partitions.of_arrays(proba, scheduler, **fields)
    partitions = _partitions.of_arrays(proba, scheduler, **fields | {"candidates": None})
    found = join(votes, dask.compute(ids, scheduler=scheduler))
    return _attached(partitions, found, _partitions.first_rows(partitions, scheduler), _of_arrays)


def by_ids(
    partitions: Sequence[Partition[TableBatch]],
    of_ids: Sequence[Partition[TableBatch]],
    votes: Votes,
    scheduler: Any,
) -> list[Partition[TableBatch]]:
    tasks = [task(_keys, part.read)(*part.inputs) for part in of_ids]
    keys = dask.compute(*tasks, scheduler=scheduler)
    starts = [0, *accumulate(sum(map(len, own)) for own in keys)]
    return of_table(partitions, join(votes, (ids for own in keys for ids in own)), starts)


def of_table(
    partitions: Sequence[Partition[TableBatch]], found: Join, starts: list[int]
) -> list[Partition[TableBatch]]:
    return _attached(partitions, found, starts, _of_table)


def _attached(
    partitions: Sequence[Partition[Any]], found: Join, starts: list[int], read: Callable[..., Any]
) -> list[Partition[Any]]:
    return [
        Partition(
            partial(read, part.read, found.between(start, end - start)), part.inputs, end - start
        )
        for part, (start, end) in zip(partitions, pairwise(starts), strict=True)
    ]


def _keys(read: Callable[..., Iterator[TableBatch]], *inputs: Any) -> list[Any]:
    return [*join_keys(read(*inputs))]


def _of_table(
    read: Callable[..., Iterator[TableBatch]], found: Join, *inputs: Any
) -> Iterator[TableBatch]:
    return with_votes(read(*inputs), found)


def _of_arrays(read: Callable[..., Iterator[Batch]], found: Join, *inputs: Any) -> Iterator[Batch]:
    return (replace(b, candidates=found.part(0, found.n_predictions)) for b in read(*inputs))
