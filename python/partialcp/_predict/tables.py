"""Prediction on a `Table`, to memory or to a file."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from partialcp._inputs.batch import Batch
from partialcp._predict.fitted import Fitted, Output, Predicting, refuse_seed_on_few_rows
from partialcp._predict.rows import draws_by_id, predict_batches, rows_to_predict
from partialcp.io import _write
from partialcp.io._outputs import refuse_overwriting
from partialcp.io._write import Results


def results(fitted: Fitted, given: Batch, options: Predicting) -> Iterator[Results]:
    """Yields the rows' results in order. `given` holds the table, and the fields beside it."""
    rows = rows_to_predict(fitted._calibration, given, index_as_ids=True)
    layout = rows.reader.layout
    if rows.table._scheduler is None:
        parts = predict_batches(fitted, rows.batches(), layout, options)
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


def write_results(
    fitted: Fitted, given: Batch, options: Predicting, output: Output
) -> dict[str, Any]:
    """Writes the rows' results, and returns their summary."""
    counts = Counter[str]()

    def counted() -> Iterator[Results]:
        for part in results(fitted, given, options):
            counts["n_rows"] += part.n_rows
            if "accepted" in part.columns:
                counts["n_accepted"] += int(np.count_nonzero(part.columns["accepted"]))
            else:
                sizes = part.columns["size"]
                counts["labels"] += int(sizes.sum())
                counts["empty"] += len(sizes) - int(np.count_nonzero(sizes))
                counts["singletons"] += int(np.count_nonzero(sizes == 1))
            yield part

    if isinstance(output, str | os.PathLike):
        refuse_overwriting(output, [given.proba])
        _write.write(counted(), output)
    else:
        _write.write_text(_write.tables(counted()), output)
    n_rows = counts["n_rows"]
    if "n_accepted" in counts:
        return dict(counts)
    return {
        "n_rows": n_rows,
        "mean_size": counts["labels"] / n_rows,
        "empty_share": counts["empty"] / n_rows,
        "singleton_share": counts["singletons"] / n_rows,
    }
