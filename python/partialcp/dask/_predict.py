"""Prediction, a task per partition."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np
import pandas as pd
import pyarrow as pa

from partialcp._errors import collected_warnings, warn
from partialcp._inputs.batch import Batch
from partialcp._native import Array
from partialcp._predict.calibration import Calibration, predictor_of
from partialcp._predict.predictor import DrawCounter
from partialcp.dask import _frames, _partitions
from partialcp.dask._calibrate import named_columns
from partialcp.dask._partitions import Partition
from partialcp.dask._scheduler import connected, task
from partialcp.io._batch import TableBatch
from partialcp.io._files import File
from partialcp.io._predict import (
    Predicted,
    predict_batches,
    prediction_table,
    warn_of_other_classes,
)
from partialcp.io._table import Table
from partialcp.io._write import conformed, records

_PARTITIONS_IN_FLIGHT = 16


def predict(
    calibration: Calibration,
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
) -> Any:
    """The sets of `Calibration.predict`, whose keywords it takes, as a lazy Dask collection.

    A Dask array gives a bool array of rows by classes. A data frame or paths give a data frame
    with the id columns, `set` and `size`; it keeps a frame's index, and numbers the rows of files.
    Data and columns are named as in `calibrate`; a table's
    candidates narrow the sets only if they are named.
    """
    options = {"allow_empty": allow_empty, "seed": seed, "check": check, "threads": 1}
    fields = {"candidates": candidates, "groups": groups, "ids": ids}
    if _partitions.is_array(proba):
        import dask.array as da

        arrays = _partitions.of_arrays(proba, None, **fields)
        masks = _tasks(_mask, calibration, arrays, options, None)
        shapes = [(part.n_rows, len(calibration.classes)) for part in arrays]
        return da.concatenate([*map(da.from_delayed, masks, shapes, [bool] * len(masks))])

    import dask.dataframe as dd

    data, columns = named_columns(proba, fields)
    table = prediction_table(
        calibration,
        ignore=ignore,
        proba=proba_column,
        class_prefix=class_prefix,
        indices=indices,
        **columns,
    )
    warn_of_other_classes(calibration, table.layout, partial(_first_batches, data))
    tables = _partitions.of_table(data, table)
    parts = _tasks(_parts, calibration, tables, options, None)
    # The id columns' types are known only from rows.
    firsts = (task(_schema)(part).compute() for part in parts)
    schema = next(filter(None, firsts), pa.schema({"set": pa.null(), "size": pa.int64()}))
    indexes, no_rows, divisions = _indexes(data, tables, parts)
    frames = [*map(task(_frame, schema), parts, indexes)]
    # Dask would turn the lists into text.
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(frames, _frame(schema, [], no_rows), divisions)


def _first_batches(data: Any, table: Table) -> Iterator[TableBatch]:
    if _partitions.is_frame(data):
        return _frames.read(table, "partition 0", data.partitions[0].compute())
    return table.batches(_partitions.files_of(data))


def _indexes(
    data: Any, partitions: list[Partition[TableBatch]], parts: list[Any]
) -> tuple[list[Any], Any, Any]:
    """Each partition's index, an empty one, and the divisions. Rows of files are numbered."""
    if _partitions.is_frame(data):
        from dask.dataframe.utils import make_meta

        indexes = [part.inputs[0].index for part in partitions]
        return indexes, make_meta(data).index, data.divisions if data.known_divisions else None
    sizes = [
        task(_n_rows)(own) if part.n_rows is None else part.n_rows
        for part, own in zip(partitions, parts, strict=True)
    ]
    return (
        [task(pd.RangeIndex)(*ends) for ends in pairwise([0, *accumulate(sizes)])],
        pd.RangeIndex(0),
        None,
    )


def _n_rows(parts: list[Predicted]) -> int:
    return sum(len(part.sets) for part in parts)


def predict_files(
    calibration: Calibration,
    files: list[File],
    table: Table,
    options: dict[str, Any],
    scheduler: Any,
) -> Iterator[Predicted]:
    """The sets in order, fetched a few partitions at a time."""
    partitions = _partitions.of_files(files, table)
    with connected(scheduler) as running:
        tasks = _tasks(_parts_and_warnings, calibration, partitions, options, running)
        for at in range(0, len(tasks), _PARTITIONS_IN_FLIGHT):
            some = tasks[at : at + _PARTITIONS_IN_FLIGHT]
            for parts, warnings in dask.compute(*some, scheduler=running):
                for message in warnings:
                    warn(message)
                yield from parts


def _tasks(
    function: Callable[..., Any],
    calibration: Calibration,
    partitions: Sequence[Partition[Any]],
    options: dict[str, Any],
    scheduler: Any,
) -> list[Any]:
    starts, drawn = [0] * (len(partitions) + 1), 0
    randomized = predictor_of(calibration).score.seed is not None
    if randomized or all(part.n_rows is not None for part in partitions):
        starts = _partitions.first_rows(partitions, scheduler)
    if options["seed"] is None:
        drawn = predictor_of(calibration).reserve_draws(starts[-1])
    shared = dask.delayed(calibration, traverse=False)
    return [
        task(function, options, start, drawn + start, part.read)(shared, *part.inputs)
        for part, start in zip(partitions, starts, strict=False)
    ]


def _mask(
    options: dict[str, Any],
    first_row: int,
    drawn: int,
    read: Callable[..., Iterator[Batch]],
    calibration: Calibration,
    *inputs: Any,
) -> Array:
    own = replace(predictor_of(calibration), drawn=DrawCounter(drawn))
    sets = (own.predict(batch, first_row=first_row, **options) for batch in read(*inputs))
    return np.concatenate([*map(np.asarray, sets)])


def _parts(
    options: dict[str, Any],
    first_row: int,
    drawn: int,
    read: Callable[..., Iterator[TableBatch]],
    calibration: Calibration,
    *inputs: Any,
) -> list[Predicted]:
    own = replace(predictor_of(calibration), drawn=DrawCounter(drawn))
    return list(predict_batches(own, read(*inputs), first_row=first_row, **options))


def _parts_and_warnings(*arguments: Any) -> tuple[list[Predicted], list[str]]:
    """A worker's own warnings would not reach the user."""
    with collected_warnings() as warnings:
        return _parts(*arguments), [*warnings]


def _schema(parts: list[Predicted]) -> pa.Schema | None:
    return next((batch.schema for batch in records(parts)), None)


def _frame(schema: pa.Schema, parts: list[Predicted], index: Any) -> Any:
    table = pa.Table.from_batches([conformed(batch, schema) for batch in records(parts)], schema)
    return _frames.of_arrow(table, index)
