"""Prediction on Dask collections and files, as a lazy collection."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask
import pandas as pd
import pyarrow as pa

from partialcp._cluster import frames
from partialcp._cluster.joined import joined_table
from partialcp._cluster.partitions import Partition, array_partitions, is_array, task
from partialcp._errors import InputError
from partialcp._gate.gate import Gate
from partialcp._inputs.batch import Batch, as_chunk
from partialcp._native import Array
from partialcp._predict.calibration import Calibration
from partialcp._predict.cluster import partition_results, prediction_tasks
from partialcp._predict.fitted import Fitted, Predicting, refuse_seed_on_few_rows
from partialcp._predict.rows import draws_by_id, rows_to_predict
from partialcp.dask._data import split_keywords
from partialcp.io._results import Results, conformed, record, tables
from partialcp.io._rows import TableRows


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

    Examples:
        >>> calibration = partialcp.dask.calibrate("labelled.csv")
        >>> list(partialcp.dask.predict(calibration, "labelled.csv").columns)
        ['id', 'set', 'size']
    """
    options = Predicting(allow_empty, seed, check, threads=1)
    fields = {"candidates": candidates, "groups": groups, "ids": ids}
    if is_array(proba):
        if not isinstance(calibration, Calibration):
            raise InputError("on Dask a gate takes a data frame or paths; use dd.from_dask_array")
        return _masks(calibration, array_partitions(proba, None, **fields), options, ids)
    columns = {"proba_column": proba_column, "class_prefix": class_prefix, "ignore": ignore}
    tokens = {"indices": indices, "logprobs": logprobs}
    given, _ = split_keywords(proba, fields | columns | tokens)
    if candidates is not None and given.candidates is None:
        given.candidates = True
    rows = rows_to_predict(calibration._calibration, given, index_as_ids=True)
    return _data_frame(calibration, rows, options)


def _masks(
    calibration: Calibration, partitions: list[Partition[Batch]], options: Predicting, ids: Any
) -> Any:
    import dask.array as da

    masks, n_rows = prediction_tasks(partial(_mask, options), calibration, partitions, options)
    if options.seed is not None and ids is None:
        refuse_seed_on_few_rows(n_rows)
    blocks = [
        da.from_delayed(mask, (part.n_rows, len(calibration.classes)), bool)
        for mask, part in zip(masks, partitions, strict=True)
    ]
    return da.concatenate(blocks)


def _mask(
    options: Predicting, calibration: Calibration, batches: Iterator[Batch], first_row: int
) -> Array:
    [batch] = batches
    return calibration._predict(as_chunk(batch, first_row), options).to_mask()


def _data_frame(fitted: Fitted, rows: TableRows, options: Predicting) -> Any:
    import dask.dataframe as dd

    partitions = joined_table(rows, None)
    layout = rows.reader.layout
    work = partial(partition_results, layout, options)
    parts, n_rows = prediction_tasks(work, fitted, partitions, options)
    # The id columns' types are known only from rows.
    schemas = (task(_schema)(part).compute() for part in parts)
    schema = next(filter(None, schemas), pa.schema({"set": pa.null(), "size": pa.int64()}))
    if options.seed is not None and not draws_by_id(schema.names[:-2], layout):
        refuse_seed_on_few_rows(n_rows)

    frame = rows.table._frame
    if frame is not None:
        indexes = [part.inputs[0].index for part in partitions]
        empty_index = dd.utils.make_meta(frame).index
        divisions = frame.divisions if frame.known_divisions else None
    else:
        sizes = [
            task(_n_rows)(results) if partition.n_rows is None else partition.n_rows
            for partition, results in zip(partitions, parts, strict=True)
        ]
        indexes = [task(pd.RangeIndex)(*bounds) for bounds in pairwise([0, *accumulate(sizes)])]
        empty_index = pd.RangeIndex(0)
        divisions = None
    delayed = [task(_frame, schema)(*each) for each in zip(parts, indexes, strict=True)]
    # Dask would turn the lists into text.
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed(delayed, _frame(schema, [], empty_index), divisions)


def _n_rows(parts: list[Results]) -> int:
    return sum(part.n_rows for part in parts)


def _schema(parts: list[Results]) -> pa.Schema | None:
    return next((record(columns).schema for columns in tables(parts)), None)


def _frame(schema: pa.Schema, parts: list[Results], index: Any) -> Any:
    batches = [conformed(record(columns), schema) for columns in tables(parts)]
    return frames.of_arrow(pa.Table.from_batches(batches, schema), index)
