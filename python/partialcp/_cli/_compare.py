"""`partialcp compare`."""

from __future__ import annotations

from dataclasses import asdict, fields
from itertools import groupby
from pathlib import Path
from typing import Annotated

from partialcp._cli._calibrate import CalibrationFiles, require_weighted
from partialcp._cli._command import Argument, Option, as_flags, print_json, refuse_overwriting
from partialcp._cli._evaluate import files_to_test, labelled_batches, without
from partialcp._cli._options import (
    CalibrationColumnFlags,
    ColumnFlags,
    Json,
    MethodFlags,
    Model,
    RunFlags,
    Scheduler,
    listed,
)
from partialcp._measure.compare import compare_rules, described
from partialcp._measure.evaluation import Evaluation, summarise
from partialcp._measure.measuring import measure_batch
from partialcp._measure.tally import Tally
from partialcp._predict.calibration import Calibration, Predicting
from partialcp._rules import RULES
from partialcp.io._formats import table_files
from partialcp.io._layout import COLUMNS

_CURVE = [0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3]


def compare(
    data: Annotated[str, Argument(help="The calibration rows: a file, a folder or a glob.")],
    test: Annotated[str, Argument(help="The test rows, with labels or candidates if known.")],
    *,
    alpha: Annotated[
        list[float] | None,
        Option(metavar="RATE", help="Repeatable. By default 0.1, or with --plot from 0.01 to 0.3."),
    ] = None,
    rule: Annotated[
        list[str] | None,
        Option("--rule", "--rules", metavar="NAME", help="Repeatable; by default all that suit."),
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
      partialcp compare cal.csv test.csv --annotations answers.csv
      partialcp compare cal.csv test.csv --rule max,weighted --plot rules.png
    """
    rules = rule and [name for names in rule for name in listed(names) or ()]
    require_weighted(columns, rules or list(RULES))
    if plot is not None:
        from partialcp import _figures

        _figures.image_format(plot)
    source = CalibrationFiles([data], method, columns, running, model, scheduler)
    refuse_overwriting(plot, [*source.files().all_files(), *table_files(test), model])
    named = columns.keywords()
    # A test table need not have the columns that only calibration reads.
    shared = {each.name for each in fields(ColumnFlags)}
    named = without(named, *(role for role in COLUMNS if role in named and role not in shared))

    def in_one_pass(calibrations: list[Calibration]) -> list[Evaluation]:
        files = files_to_test(calibrations, [test], source.model, **named)
        tallies = {
            at: Tally(each._rule, threads=running.threads) for at, each in enumerate(calibrations)
        }
        for batch in labelled_batches(files, calibrations[0]):
            for at, tally in tallies.items():
                measure_batch(
                    calibrations[at],
                    calibrations[at]._prepare(batch),
                    tally,
                    Predicting(**asdict(running)),
                )
        return [*map(summarise, tallies.values())]

    def on_test(calibrations: list[Calibration]) -> list[Evaluation]:
        # A model gives other outputs for each score.
        runs = groupby(calibrations, lambda each: each.score)
        return [found for _, run in runs for found in in_one_pass([*run])]

    alphas = alpha or (_CURVE if plot else [0.1])
    # A column of counts names no annotators, and comes in batches that consensus cannot join.
    panels = (
        ["majority", "consensus"] if columns.annotations else ["majority"] * bool(named["votes"])
    )
    comparison = compare_rules(
        source.calibrate_one_of_many, on_test, alphas, rules, source.keywords(None), panels
    )
    if plot is not None:
        _figures.save(comparison.plot(), plot)
    if json:
        print_json({"rows": comparison.rows})
    else:
        print(as_flags(described(comparison.rows)))
