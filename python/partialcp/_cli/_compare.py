"""`partialcp compare`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import partialcp
from partialcp._cli._command import Argument, Option, as_flags, print_json
from partialcp._cli._options import (
    CalibrationColumnFlags,
    Json,
    MethodFlags,
    ModelFile,
    RunFlags,
    Scheduler,
    check_plot,
    listed,
    save_plot,
)
from partialcp._measure.tables import comparison_text
from partialcp.io._layout import CALIBRATION_ROLES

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
    model: ModelFile = None,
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
    table = columns.table([data], model, scheduler=scheduler, **method.table_keywords())
    # A test table need not have the columns that only calibration reads.
    unneeded = [getattr(columns, role) for role in CALIBRATION_ROLES]
    ignore = [*(columns.ignore or ()), *filter(None, unneeded)]
    test_table = columns.table([test], model, ignore=ignore, **dict.fromkeys(CALIBRATION_ROLES))
    check_plot(plot, [table, test_table, *columns.files, method.class_groups, model])
    keywords = method.keywords(columns.encoding) | asdict(running)
    votes = columns.read_annotations(table)
    comparison = partialcp.compare(
        table,
        votes,
        test_table,
        test_candidates=votes,
        alpha=alpha or (_CURVE if plot else [0.1]),
        rules=rules,
        **keywords,
    )
    if plot is not None:
        save_plot(comparison.plot(), plot)
    if json:
        print_json({"rows": comparison.rows})
    else:
        print(as_flags(comparison_text(comparison.rows)))
