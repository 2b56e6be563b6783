"""`partialcp predict`."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Annotated

from partialcp._cli._command import Option, print_json, refuse_overwriting
from partialcp._cli._evaluate import show
from partialcp._cli._input import InputFiles, load_model
from partialcp._cli._options import (
    AllowEmpty,
    Data,
    Json,
    Model,
    PredictionColumnFlags,
    RunFlags,
    Saved,
    Scheduler,
    Seed,
)
from partialcp._errors import InputError
from partialcp._gate.gate import Gate, load
from partialcp._measure.evaluation import summarise
from partialcp._measure.tally import Tally
from partialcp._predict.calibration import refuse_seed_on_few_rows
from partialcp.io import _write
from partialcp.io._predict import Predicted, draws_by_id, predict_batches, predicting


def predict(
    calibration: Saved,
    data: Data,
    *,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="Where to write; CSV on stdout by default."),
    ] = None,
    allow_empty: AllowEmpty = True,
    narrow: Annotated[
        bool, Option("--narrow", help="Keep only each row's candidates; --candidates implies it.")
    ] = False,
    seed: Seed = None,
    columns: PredictionColumnFlags,
    model: Model = None,
    scheduler: Scheduler = None,
    running: RunFlags,
    json: Json = False,
) -> None:
    """Write each row's id and prediction set, or a gate's label.

    Class columns are matched by name. The output may be .parquet, .arrow, .csv, .tsv, .jsonl, or
    .npy for a mask. A gate writes the columns label, confidence and accepted.

    \b
    Examples:
      partialcp predict cal.json test.parquet -o sets.parquet
      partialcp predict cal.json test.csv --id image --no-allow-empty
    """
    if json and output is None:
        raise InputError("--json prints a summary, so the sets need a file; add --output")
    if output is None and sys.__stdout__ is None:
        raise InputError("stdout is closed, so the sets need a file; add --output")
    fitted, network = load(calibration), load_model(model, scheduler)
    named = columns.keywords() | {"narrow": narrow, "keeps_index": True}
    files = InputFiles.to_predict(fitted._calibration, data, network, **named)
    refuse_overwriting(output, [*files.all_files(), calibration, model])
    options = {"allow_empty": allow_empty, "seed": seed, **asdict(running)}
    if scheduler is None:
        convert = partial(files.batch, score=fitted._calibration.score)
        parts = predict_batches(
            predicting(fitted, options), files.batches(), files.table.layout, convert
        )
    else:
        from partialcp.dask._predict import predict_source

        parts = predict_source(fitted, files, options, scheduler)
    tally, counts = Tally(threads=running.threads), Counter[str]()

    def counted(parts: Iterable[Predicted]) -> Iterator[Predicted]:
        """Holds back the last part, so that too few rows are refused before any is written."""
        held: list[Predicted] = []
        for part in parts:
            counts["n_rows"] += part.n_rows
            if isinstance(part.result, dict):
                counts["n_accepted"] += int(part.result["accepted"].sum())
            else:
                tally.add(part.result)
            yield from held
            held = [part]
        if not held:
            raise files.no_rows()
        if seed is not None and not draws_by_id(held[0].ids, files.table.layout):
            refuse_seed_on_few_rows(counts["n_rows"])
        yield from held

    if output is None:
        _write.write_text(_write.tables(counted(parts)), sys.stdout.buffer)
        return
    _write.write(counted(parts), output)
    if not isinstance(fitted, Gate):
        show(summarise(tally), fitted, json)
    elif json:
        print_json(counts)
    else:
        print(f"rows      {counts['n_rows']:,}\naccepted  {counts['n_accepted']:,}")
