"""`partialcp predict`."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Annotated

from typer import Option

from partialcp._cli._command import refuse_overwriting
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
from partialcp._measure.evaluation import summarise
from partialcp._measure.evidence import Evidence
from partialcp._measure.tally import Tally
from partialcp._predict.calibration import load, predictor_of
from partialcp.io import _write
from partialcp.io._predict import Predicted, predict_batches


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
    """Write each row's prediction set, beside its id.

    Class columns are matched by name. The output may be .parquet, .arrow, .csv, .tsv, .jsonl, or
    .npy for a mask.

    \b
    Examples:
      partialcp predict cal.json test.parquet -o sets.parquet
      partialcp predict cal.json test.csv --id image --no-allow-empty
    """
    if json and output is None:
        raise InputError("--json prints a summary, so the sets need a file; add --output")
    fitted, network = load(calibration), load_model(model, scheduler)
    files = InputFiles.to_predict(fitted, data, network, narrow=narrow, **columns.keywords())
    files.writes_ids = not (output or "").endswith(".npy")
    refuse_overwriting(output, [*files.all_files(), calibration, model])
    options = {"allow_empty": allow_empty, "seed": seed, **asdict(running)}
    if scheduler is None:
        convert = partial(files.batch, score=fitted.score)
        parts = predict_batches(predictor_of(fitted), files.batches(), convert, **options)
    else:
        from partialcp.dask._predict import predict_files

        parts = predict_files(fitted, files.files, files.table, options, scheduler)
    tally = Tally(threads=running.threads)
    parts = _counted(parts, tally, files)
    if output is None:
        _write.WRITERS[".csv"](parts, sys.stdout.buffer)
    else:
        _write.write(parts, output)
        show(summarise(tally), fitted, json)


def _counted(parts: Iterable[Predicted], tally: Tally, files: InputFiles) -> Iterator[Predicted]:
    for part in parts:
        tally.add(part.sets, Evidence())
        yield part
    if not tally.total("rows"):
        raise files.no_rows()
