"""Prediction on a `Table`, to memory or to a file."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from partialcp._checks import as_threads
from partialcp._inputs.batch import Batch
from partialcp._predict.fitted import (
    Fitted,
    Output,
    Predicting,
    drawing_from,
    refuse_seed_on_few_rows,
)
from partialcp._predict.rows import draws_by_id, predict_batch, rows_to_predict
from partialcp.io._outputs import refuse_overwriting
from partialcp.io._results import Results, tables
from partialcp.io._rows import TableRows
from partialcp.io._write import is_slow_to_write, write
from partialcp.io._write_text import write_text

#: More draws than any table has rows.
_RESERVED_DRAWS = 1 << 44


def results(
    fitted: Fitted, given: Batch, options: Predicting, by_batch: bool = False
) -> Iterator[Results]:
    """Yields the rows' results in order. `given` holds the table, and the fields beside it."""
    rows = rows_to_predict(fitted._calibration, given, index_as_ids=True)
    layout = rows.reader.layout
    if rows.table._scheduler is None:
        parts = _predict_here(fitted, rows, options, by_batch)
    else:
        from partialcp._predict.cluster import predict_on_cluster

        parts = predict_on_cluster(fitted, rows, options)
    # The last part is held back, so that too few rows are refused before any is written.
    held = None
    n_rows = 0
    for part in parts:
        if held is not None:
            yield held
        held = part
        n_rows += part.n_rows
    if held is None:
        raise rows.table._no_rows()
    if options.seed is not None and given.draws is None and not draws_by_id(held.ids, layout):
        refuse_seed_on_few_rows(n_rows)
    yield held


def _predict_here(
    fitted: Fitted, rows: TableRows, options: Predicting, by_batch: bool
) -> Iterator[Results]:
    """A row's draw follows from its position, whichever thread comes to it first."""
    calibration = fitted._calibration
    draws_afresh = calibration._score.seed is not None and options.seed is None
    first_draw = calibration._drawn.reserve(_RESERVED_DRAWS) if draws_afresh else 0

    def predict(batch: Batch) -> Results:
        drawing = drawing_from(fitted, first_draw + batch._place.first_row)
        return predict_batch(drawing, batch, rows.reader.layout, options)

    yield from rows.map(predict, as_threads(options.threads), by_batch)
    if draws_afresh:
        first_unused = first_draw + (rows.reader.n_rows or 0)
        calibration._drawn.give_back(first_unused, first_draw + _RESERVED_DRAWS)


def write_results(
    fitted: Fitted, given: Batch, options: Predicting, output: Output
) -> dict[str, Any]:
    """Writes the rows' results, and returns their summary."""
    counts = Counter[str]()

    def counted(by_batch: bool = False) -> Iterator[Results]:
        for part in results(fitted, given, options, by_batch):
            counts["n_rows"] += part.n_rows
            if "accepted" in part.columns:
                counts["n_accepted"] += int(np.count_nonzero(part.columns["accepted"]))
            else:
                sizes = part.columns["size"]
                counts["labels"] += int(sizes.sum())
                counts["empty"] += len(sizes) - int(np.count_nonzero(sizes))
                counts["singletons"] += int(np.count_nonzero(sizes == 1))
            yield part

    threads = as_threads(options.threads)
    if isinstance(output, str | os.PathLike):
        refuse_overwriting(output, [given.proba])
        write(counted(by_batch=is_slow_to_write(output)), output, threads)
    else:
        write_text(tables(counted()), output, threads)
    n_rows = counts["n_rows"]
    if "n_accepted" in counts:
        return dict(counts)
    return {
        "n_rows": n_rows,
        "mean_size": counts["labels"] / n_rows,
        "empty_share": counts["empty"] / n_rows,
        "singleton_share": counts["singletons"] / n_rows,
    }
