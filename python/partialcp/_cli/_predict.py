"""`partialcp predict` and `partialcp evaluate`."""

from __future__ import annotations

import io
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from partialcp._cli._command import print_json, refuse_overwriting
from partialcp._cli._options import Columns, Data, Json, Model, Running, Saved, Scheduler
from partialcp._cli._rows import Rows, load_model, no_rows, require_same_classes
from partialcp._errors import InputError
from partialcp._measure.evaluate import Evaluation, count, summarise
from partialcp._predict.calibration import Calibration, load, predictor_of
from partialcp.io import _write
from partialcp.io._predict import Predicted, predict_chunks, prediction_table

if TYPE_CHECKING:
    from partialcp.torch._ensemble import Ensemble

AllowEmpty = Annotated[bool, Option(help="Without it, an empty set gets its best label.")]
Seed = Annotated[int | None, Option(help="The seed of a randomised score's draws.")]


def predict(
    calibration: Saved,
    data: Data,
    *,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Where to write; CSV on stdout by default."),
    ] = None,
    allow_empty: AllowEmpty = True,
    narrow: Annotated[
        bool, Option("--narrow", help="Keep only each row's candidates; --candidates implies it.")
    ] = False,
    seed: Seed = None,
    columns: Columns,
    model: Model = None,
    scheduler: Scheduler = None,
    running: Running,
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
    require_same_classes(network, fitted)
    rows = Rows(data, prediction_table(fitted, narrow=narrow, **columns.keywords()), network)
    refuse_overwriting(output, [*rows.files, calibration, model])
    options = {"allow_empty": allow_empty, "seed": seed, **asdict(running)}
    if scheduler is None:
        batch_of = partial(rows.batch, score=fitted.score)
        parts = predict_chunks(predictor_of(fitted), rows.chunks(), batch_of, **options)
    else:
        from partialcp.dask._predict import predict_table

        parts = predict_table(fitted, rows.files, rows.table, options, scheduler)
    counts: Counter[str] = Counter()
    parts = _counted(parts, counts, rows)
    if output is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        _write.write_csv(parts, sys.stdout)
    else:
        _write.write(parts, output)
        _show(summarise(counts), fitted, json)


def _counted(parts: Iterable[Predicted], counts: Counter[str], rows: Rows) -> Iterator[Predicted]:
    for part in parts:
        counts.update(count(part.sets, None, None))
        yield part
    if not counts["rows"]:
        raise no_rows(rows.files)


def evaluate(
    calibration: Saved,
    data: Data,
    *,
    allow_empty: AllowEmpty = True,
    seed: Seed = None,
    columns: Columns,
    model: Model = None,
    running: Running,
    json: Json = False,
) -> None:
    """Measure set size and coverage on rows that calibration did not see.

    A column `label` gives coverage, and a column `candidates` two bounds on it.

    \b
    Example:
      partialcp evaluate cal.json test.csv
    """
    fitted, network = load(calibration), load_model(model)
    require_same_classes(network, fitted)
    options = {"allow_empty": allow_empty, "seed": seed, **asdict(running)}
    [evaluation] = measure([fitted], data, columns, network, options)
    _show(evaluation, fitted, json)


def measure(
    calibrations: list[Calibration],
    data: list[str],
    columns: Columns,
    model: Ensemble | None,
    options: dict[str, Any],
) -> list[Evaluation]:
    """Evaluates calibrations of the same rows and score, in one pass."""
    if not calibrations:
        return []
    first = calibrations[0]
    table = prediction_table(first, also=("label", "candidates"), **columns.keywords())
    rows, first_row = Rows(data, table, model), 0
    totals: list[Counter[str]] = [Counter() for _ in calibrations]
    roles = None
    for chunk in rows.chunks():
        batch, labels = rows.batch(chunk, first.score), chunk.labels(predictor_of(first).classes)
        candidates, batch.candidates = batch.candidates, None
        with chunk.placed():
            if (own := (labels is None, candidates is None)) != (roles := roles or own):
                raise InputError("only some files have labels or candidates; make them alike")
            for calibration, total in zip(calibrations, totals, strict=True):
                sets = predictor_of(calibration).predict(batch, first_row=first_row, **options)
                total.update(count(sets, labels, candidates))
        first_row += chunk.n_rows
    return [*map(summarise, totals)]


def _show(evaluation: Evaluation, calibration: Calibration, as_json: bool) -> None:
    if as_json:
        used = {name: getattr(calibration, name) for name in ("threshold", "rule", "alpha")}
        print_json(asdict(evaluation) | used)
    else:
        print(evaluation)
