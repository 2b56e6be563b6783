"""Prediction on a Dask cluster, a task for each partition."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import dask

from partialcp._cluster.joined import joined_table
from partialcp._cluster.partitions import Partition, as_batches, connected, partition_starts, task
from partialcp._errors import collected_warnings, warn
from partialcp._inputs.batch import Batch, as_chunk
from partialcp._predict.fitted import Fitted, Predicting, drawing_from
from partialcp._predict.rows import predict_batch
from partialcp.io._layout import Layout
from partialcp.io._results import Results
from partialcp.io._rows import TableRows

_PARTITIONS_IN_FLIGHT = 16

#: Predicts on one partition's batches, the first of which starts at the given row.
Work = Callable[[Any, Iterator[Batch], int], Any]


def predict_on_cluster(fitted: Fitted, rows: TableRows, options: Predicting) -> Iterator[Results]:
    """Yields the results in order, fetched a few partitions at a time."""
    work = partial(_results_and_warnings, rows.reader.layout, options)
    with connected(rows.table._scheduler) as running:
        tasks, _ = prediction_tasks(work, fitted, joined_table(rows, running), options, running)
        for start in range(0, len(tasks), _PARTITIONS_IN_FLIGHT):
            some = tasks[start : start + _PARTITIONS_IN_FLIGHT]
            for parts, warnings in dask.compute(*some, scheduler=running):
                for message in warnings:
                    warn(message)
                yield from parts


def prediction_tasks(
    work: Work,
    fitted: Fitted,
    partitions: Sequence[Partition[Any]],
    options: Predicting,
    scheduler: Any = None,
) -> tuple[list[Any], int]:
    """Returns a delayed `work` for each partition, and the number of rows if draws need it."""
    calibration = fitted._calibration
    is_randomised = calibration._score.seed is not None
    starts = partition_starts(partitions, scheduler, needed=is_randomised)
    first_draw = 0
    if is_randomised and options.seed is None:
        first_draw = calibration._drawn.reserve(starts[-1])
    shared = dask.delayed(fitted, traverse=False)
    tasks = [
        task(_run, work, start, first_draw + start, part.read)(shared, *part.inputs)
        for part, start in zip(partitions, starts, strict=False)
    ]
    return tasks, starts[-1]


def partition_results(
    layout: Layout, options: Predicting, fitted: Fitted, batches: Iterator[Batch], first_row: int
) -> list[Results]:
    results = []
    for batch in batches:
        results.append(predict_batch(fitted, as_chunk(batch, first_row), layout, options))
        first_row += results[-1].n_rows
    return results


def _results_and_warnings(*arguments: Any) -> tuple[list[Results], list[str]]:
    """A worker's own warnings would not reach the user."""
    with collected_warnings() as warnings:
        return partition_results(*arguments), list(warnings)


def _run(
    work: Work,
    first_row: int,
    first_draw: int,
    read: Callable[..., Iterator[Any]],
    fitted: Fitted,
    *inputs: Any,
) -> Any:
    return work(drawing_from(fitted, first_draw), as_batches(read(*inputs)), first_row)
