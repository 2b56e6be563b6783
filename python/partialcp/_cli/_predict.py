"""`partialcp predict`."""

from __future__ import annotations

import sys
from dataclasses import asdict
from typing import Annotated

import partialcp
from partialcp._cli._command import Option, print_json
from partialcp._cli._evaluate import as_json
from partialcp._cli._options import (
    AllowEmpty,
    Data,
    Json,
    ModelFile,
    PredictionColumnFlags,
    RunFlags,
    Saved,
    Scheduler,
    Seed,
    load_fitted,
)
from partialcp._errors import InputError
from partialcp.io._layout import CANDIDATE_ROLES
from partialcp.io._outputs import refuse_overwriting


def predict(
    calibration: Saved,
    data: Data,
    *,
    output: Annotated[
        str | None,
        Option(
            "--output", "-o", metavar="PATH", help="A file or FOLDER/; CSV on stdout by default."
        ),
    ] = None,
    allow_empty: AllowEmpty = True,
    narrow: Annotated[
        bool, Option("--narrow", help="Keep only each row's candidates; --candidates implies it.")
    ] = False,
    seed: Seed = None,
    columns: PredictionColumnFlags,
    model: ModelFile = None,
    scheduler: Scheduler = None,
    running: RunFlags,
    json: Json = False,
) -> None:
    """Write each row's id and prediction set, or a gate's label.

    Class columns are matched by name. The output may be .parquet, .arrow, .csv, .tsv, .jsonl, or
    .npy for a mask. A name that ends in / is a folder, which gets Parquet in parts, on all cores.
    A gate writes the columns label, confidence and accepted.

    \b
    Examples:
      partialcp predict cal.json test.parquet -o sets.parquet
      partialcp predict cal.json shards/ -o sets/
      partialcp predict cal.json test.csv --id image --no-allow-empty
    """
    if json and output is None:
        raise InputError("--json prints a summary, so the sets need a file; add --output")
    if output is None and sys.__stdout__ is None:
        raise InputError("stdout is closed, so the sets need a file; add --output")
    fitted = load_fitted(calibration)
    table = columns.table(data, model, scheduler=scheduler)
    refuse_overwriting(output, [table, columns.taxonomy, calibration, model])
    target = sys.stdout.buffer if output is None else output
    narrow = narrow or any(getattr(columns, role) for role in CANDIDATE_ROLES)
    if isinstance(fitted, partialcp.Gate):
        if narrow or seed is not None or not allow_empty:
            raise InputError("a gate gives no sets, so it takes no seed, candidates or allow_empty")
        counts = fitted.predict(table, output=target, **asdict(running))
        if json:
            print_json(counts)
        elif output is not None:
            print(f"rows      {counts['n_rows']:,}\naccepted  {counts['n_accepted']:,}")
        return
    sizes = fitted.predict(
        table,
        output=target,
        candidates=True if narrow else None,
        allow_empty=allow_empty,
        seed=seed,
        **asdict(running),
    )
    if json:
        print_json(as_json(partialcp.Evaluation(**sizes), fitted))
    elif output is not None:
        print(partialcp.Evaluation(**sizes))
