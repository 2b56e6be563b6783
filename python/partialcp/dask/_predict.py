"""Prediction, a task per partition."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np
import pandas as pd
import pyarrow as pa

from partialcp._errors import InputError, collected_warnings, warn
from partialcp._gate.gate import Gate
from partialcp._inputs.batch import as_chunk
from partialcp._native import Array
from partialcp._predict.calibration import Calibration, refuse_seed_on_few_rows
from partialcp.dask import _frames, _partitions
from partialcp.dask._calibrate import named_columns
from partialcp.dask._partitions import Partition
from partialcp.dask._scheduler import connected, task
from partialcp.io._layout import Layout
from partialcp.io._old import OldSource
from partialcp.io._predict import (
    Predicted,
    draws_by_id,
    predict_batches,
    predicting,
    prediction_table,
)
from partialcp.io._write import conformed, record, tables

_PARTITIONS_IN_FLIGHT = 16


def predict(
    calibration: Calibration | Gate,
    proba: Any,
    *,
    candidates: Any = None,
    allow_empty: bool = True,
    groups: Any = None,
    seed: int | None = None,
    ids: Any = None,
    proba_column: str | None = None,
    ignore: str | Sequence[str] = (),
    check: str = "fast",
    class_prefix: str | None = None,
    indices: str | None = None,
    logprobs: str | None = None,
) -> Any:
    """The sets of `Calibration.predict`, whose keywords it takes, as a lazy Dask collection.

    A Dask array gives a bool array of rows by classes. A data frame or paths give a data frame
    with the id columns, `set` and `size`; it keeps a frame's index, and numbers the rows of files.
    A `Gate` takes a table, and gives `label`, `confidence` and `accepted` in place of sets.
    Data and columns are named as in `calibrate`; a table's
    candidates narrow the sets only if they are named.
    """
    options = {"allow_empty": allow_empty, "seed": seed, "check": check, "threads": 1}
    fields = {"candidates": candidates, "groups": groups, "ids": ids}
    if _partitions.is_array(proba):
        import dask.array as da

        if isinstance(calibration, Gate):
            raise InputError("on Dask a gate takes a data frame or paths; use dd.from_dask_array")
        arrays = _partitions.of_arrays(proba, None, **fields)
        masks, n_rows = _tasks(_mask, calibration, arrays, options, None)
        if seed is not None and ids is None:
            refuse_seed_on_few_rows(n_rows)
        shapes = [(part.n_rows, len(calibration.classes)) for part in arrays]
        return da.concatenate([*map(da.from_delayed, masks, shapes, [bool] * len(masks))])

    import dask.dataframe as dd

    frame, paths, columns = named_columns(proba, fields)
    columns |= {"proba": proba_column, "class_prefix": class_prefix}
    columns |= {"indices": indices, "logprobs": logprobs}
    table = prediction_table(calibration._calibration, keeps_index=True, ignore=ignore, **columns)
    partitions = _partitions.of_table(OldSource(paths, table), table, frame)
    parts, n_rows = _tasks(partial(_parts, table.layout), calibration, partitions, options, None)
    # The id columns' types are known only from rows.
    firsts = (task(_schema)(part).compute() for part in parts)
    schema = next(filter(None, firsts), pa.schema({"set": pa.null(), "size": pa.int64()}))
    if seed is not None and not draws_by_id(schema.names[:-2], table.layout):
        refuse_seed_on_few_rows(n_rows)
    if frame is not None:
        indexes = [part.inputs[0].index for part in partitions]
        no_rows, divisions = (
            dd.utils.make_meta(frame).index,
            frame.known_divisions and frame.divisions,
        )
    else:
        counted = zip(partitions, map(task(_n_rows), parts), strict=True)
        ends = accumulate(n if part.n_rows is None else part.n_rows for part, n in counted)
        indexes = [task(pd.RangeIndex)(*bounds) for bounds in pairwise([0, *ends])]
        no_rows, divisions = pd.RangeIndex(0), None
    frames = [*map(task(_frame, schema), parts, indexes)]
    # Dask would turn the lists into text.
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(frames, _frame(schema, [], no_rows), divisions or None)


def predict_source(
    calibration: Calibration | Gate, source: OldSource, options: dict[str, Any], scheduler: Any
) -> Iterator[Predicted]:
    """The sets in order, fetched a few partitions at a time."""
    partitions = _partitions.of_table(source, source.table)
    with connected(scheduler) as running:
        work = partial(_parts_and_warnings, source.table.layout)
        tasks, _ = _tasks(work, calibration, partitions, options, running)
        for at in range(0, len(tasks), _PARTITIONS_IN_FLIGHT):
            some = tasks[at : at + _PARTITIONS_IN_FLIGHT]
            for parts, warnings in dask.compute(*some, scheduler=running):
                for message in warnings:
                    warn(message)
                yield from parts


def _tasks(
    work: Callable[..., Any],
    calibration: Calibration | Gate,
    partitions: Sequence[Partition[Any]],
    options: dict[str, Any],
    scheduler: Any,
) -> tuple[list[Any], int]:
    """A delayed `work` for each partition; and for a randomised score, the number of rows."""
    of_rows = calibration._calibration
    starts = _partitions.first_rows(partitions, scheduler, of_rows._score.seed is not None)
    drawn = of_rows._reserve_draws(starts[-1]) if options["seed"] is None else 0
    shared = dask.delayed(calibration, traverse=False)
    return [
        task(_run, work, options, start, drawn + start, part.read)(shared, *part.inputs)
        for part, start in zip(partitions, starts, strict=False)
    ], starts[-1]


def _run(
    work: Callable[..., Any],
    options: dict[str, Any],
    first_row: int,
    drawn: int,
    read: Callable[..., Iterator[Any]],
    calibration: Calibration | Gate,
    *inputs: Any,
) -> Any:
    return work(predicting(calibration, options, drawn), read(*inputs), first_row)


def _mask(predict: Callable[..., Any], batches: Iterator[Any], first_row: int) -> Array:
    return np.concatenate([predict(as_chunk(batch, first_row)).to_mask() for batch in batches])


def _parts(layout: Layout, predict: Any, batches: Any, first_row: int) -> list[Predicted]:
    return [*predict_batches(predict, batches, layout, first_row=first_row)]


def _parts_and_warnings(*arguments: Any) -> tuple[list[Predicted], list[str]]:
    """A worker's own warnings would not reach the user."""
    with collected_warnings() as warnings:
        return _parts(*arguments), [*warnings]


def _n_rows(parts: list[Predicted]) -> int:
    return sum(part.n_rows for part in parts)


def _schema(parts: list[Predicted]) -> pa.Schema | None:
    return next((record(columns).schema for columns in tables(parts)), None)


def _frame(schema: pa.Schema, parts: list[Predicted], index: Any) -> Any:
    batches = [conformed(record(columns), schema) for columns in tables(parts)]
    return _frames.of_arrow(pa.Table.from_batches(batches, schema), index)
