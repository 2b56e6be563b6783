"""`partialcp evaluate`."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from partialcp._cli._command import print_json
from partialcp._cli._input import InputFiles, load_model
from partialcp._cli._options import (
    AllowEmpty,
    ColumnFlags,
    Data,
    Json,
    Model,
    RunFlags,
    Saved,
    Seed,
)
from partialcp._errors import InputError
from partialcp._measure.evaluate import Evaluation, count, summarise
from partialcp._predict.calibration import Calibration, load, predictor_of

if TYPE_CHECKING:
    from partialcp.torch._ensemble import Ensemble


def evaluate(
    calibration: Saved,
    data: Data,
    *,
    allow_empty: AllowEmpty = True,
    seed: Seed = None,
    columns: ColumnFlags,
    model: Model = None,
    running: RunFlags,
    json: Json = False,
) -> None:
    """Measure set size and coverage on rows that calibration did not see.

    A column `label` gives coverage, and a column `candidates` two bounds on it.

    \b
    Example:
      partialcp evaluate cal.json test.csv
    """
    fitted, options = load(calibration), {"allow_empty": allow_empty, "seed": seed}
    [evaluation] = measure([fitted], data, columns, load_model(model), options | asdict(running))
    show(evaluation, fitted, json)


def measure(
    calibrations: list[Calibration],
    data: list[str],
    columns: ColumnFlags,
    model: Ensemble | None,
    options: dict[str, Any],
) -> list[Evaluation]:
    """Evaluates calibrations of the same rows and score, in one pass."""
    if not calibrations:
        return []
    first, first_row, roles = calibrations[0], 0, None
    also = ("label", "candidates")
    files = InputFiles.to_predict(first, data, model, also=also, **columns.keywords())
    totals: list[Counter[str]] = [Counter() for _ in calibrations]
    for rows in files.batches():
        batch, labels = files.batch(rows, first.score), rows.labels(predictor_of(first).classes)
        candidates, batch.candidates = batch.candidates, None
        with rows.placed():
            if (own := (labels is None, candidates is None)) != (roles := roles or own):
                raise InputError("only some files have labels or candidates; make them alike")
            for calibration, total in zip(calibrations, totals, strict=True):
                sets = predictor_of(calibration).predict(batch, first_row=first_row, **options)
                total.update(count(sets, labels, candidates))
        first_row += rows.n_rows
    return [*map(summarise, totals)]


def show(evaluation: Evaluation, calibration: Calibration, as_json: bool) -> None:
    if as_json:
        used = {name: getattr(calibration, name) for name in ("threshold", "rule", "alpha")}
        print_json(asdict(evaluation) | used)
    else:
        print(evaluation)
