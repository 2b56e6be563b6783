"""Passes on a Dask cluster: a task for each partition, and a tree of merges."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from partialcp._calibrate.passes import Source, total_chunks
from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import Request, Totals
from partialcp._cluster.joined import joined_table
from partialcp._cluster.partitions import Partition, as_batches, connected, partition_starts, task
from partialcp.io._rows import TableRows

_MERGED_AT_ONCE = 8


def table_on_cluster(rows: TableRows, settings: Settings, scheduler: Any) -> Source:
    return on_cluster(
        lambda running: joined_table(rows, running, settings.rule), settings, scheduler
    )


def on_cluster(
    partitions_on: Callable[[Any], Sequence[Partition[Any]]], settings: Settings, scheduler: Any
) -> Source:
    """`partitions_on` lists the partitions, given the running scheduler."""
    # Dask already keeps every core busy.
    settings = replace(settings, threads=settings.threads or 1)
    with connected(scheduler) as running:
        partitions = partitions_on(running)
        starts = partition_starts(partitions, running, needed=settings.goal.score.seed is not None)

    def run_pass(request: Request) -> Totals | None:
        level = [
            task(_total, settings, request, start, part.read)(*part.inputs)
            for part, start in zip(partitions, starts, strict=False)
        ]
        while len(level) > 1:
            runs = range(0, len(level), _MERGED_AT_ONCE)
            level = [task(_merge)(*level[at : at + _MERGED_AT_ONCE]) for at in runs]
        with connected(scheduler) as running:
            return level[0].compute(scheduler=running) if level else None

    return Source(run_pass, Request("cluster"))


def _total(
    settings: Settings,
    request: Request,
    first_row: int,
    read: Callable[..., Iterator[Any]],
    *inputs: Any,
) -> Totals | None:
    return total_chunks(as_batches(read(*inputs)), settings, request, first_row)


def _merge(*parts: Totals | None) -> Totals | None:
    total = None
    for part in filter(None, parts):
        if total is None:
            total = copy.deepcopy(part)  # If a worker dies, Dask uses a task's inputs again.
        else:
            total.merge(part)
    return total
