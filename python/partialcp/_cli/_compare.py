"""`partialcp compare`."""

from __future__ import annotations

from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from partialcp._cli._calibrate import CalibrationFiles, require_weighted
from partialcp._cli._command import as_flags, print_json, refuse_overwriting
from partialcp._cli._evaluate import measure
from partialcp._cli._options import (
    CalibrationColumnFlags,
    Json,
    MethodFlags,
    Model,
    RunFlags,
    Scheduler,
    listed,
)
from partialcp._measure.compare import compare_rules, described
from partialcp._measure.evaluate import Evaluation
from partialcp._predict.calibration import Calibration
from partialcp._rules import RULES
from partialcp.io._formats import table_files

_CURVE = [0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3]


def compare(
    data: Annotated[str, Argument(help="The calibration rows: a file, a folder or a glob.")],
    test: Annotated[str, Argument(help="The test rows, with labels or candidates if known.")],
    *,
    alpha: Annotated[
        list[float] | None,
        Option(help="Repeatable. By default 0.1, or with --plot from 0.01 to 0.3."),
    ] = None,
    rule: Annotated[
        list[str] | None, Option("--rule", "--rules", help="Repeatable; all by default.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw size and coverage against alpha.")
    ] = None,
    method: MethodFlags,
    columns: CalibrationColumnFlags,
    model: Model = None,
    scheduler: Scheduler = None,
    running: RunFlags,
    json: Json = False,
) -> None:
    """Put the rules side by side: set size, coverage and guarantee.

    \b
    Examples:
      partialcp compare cal.csv test.csv
      partialcp compare cal.csv test.csv --rule max --rule weighted --plot rules.png
    """
    rules = rule and [name for names in rule for name in listed(names) or ()]
    require_weighted(columns, rules or list(RULES))
    if plot is not None:
        from partialcp._measure import plots

        plots.image_format(plot)
    source = CalibrationFiles([data], method, columns, running, model, scheduler)
    refuse_overwriting(plot, [*source.files().all_files(), *table_files(test), model])
    if columns.annotated:
        columns.annotated.all_predictions = [*table_files(data), *table_files(test)]

    def on_test(calibrations: list[Calibration]) -> list[Evaluation]:
        # A model gives other outputs for each score.
        runs = groupby(calibrations, lambda each: each.score)
        rest = [test], columns, source.model, asdict(running)
        return [found for _, run in runs for found in measure([*run], *rest)]

    alphas = alpha or (_CURVE if plot else [0.1])
    comparison = compare_rules(
        source.calibrate_one_of_many, on_test, alphas, rules, source.keywords(None)
    )
    if plot is not None:
        plots.save(comparison.plot(), plot)
    if json:
        print_json({"rows": comparison.rows})
    else:
        print(as_flags(described(comparison.rows)))
