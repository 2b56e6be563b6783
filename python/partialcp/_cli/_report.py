"""`partialcp report`."""

from __future__ import annotations

import shlex
from dataclasses import asdict, fields, replace
from typing import Annotated, Any

import partialcp
from partialcp._atomic import shown
from partialcp._cli._command import Option, flag, print_json
from partialcp._cli._evaluate import VerdictFlags, as_json
from partialcp._cli._options import (
    AllowEmpty,
    ColumnFlags,
    Data,
    Json,
    ModelFile,
    RunFlags,
    Saved,
    Seed,
    TrueLabels,
)
from partialcp._errors import InputError
from partialcp.io._outputs import refuse_overwriting


def report(
    calibration: Saved,
    data: Data,
    *,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The HTML page.")],
    calibration_data: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="The rows that calibrated, to test for a shift. Repeatable."),
    ] = None,
    sample_weight: Annotated[
        str | None, Option(metavar="COLUMN", help="Their weights, if the calibration had them.")
    ] = None,
    truth: TrueLabels = None,
    testing: VerdictFlags,
    allow_empty: AllowEmpty = True,
    seed: Seed = None,
    columns: ColumnFlags,
    model: ModelFile = None,
    running: RunFlags,
    json: Json = False,
) -> None:
    """Write a page on whether new rows agree with the guarantee, and where sets fail.

    It reads the columns `label`, `candidates` and `group`, where the table has them.

    \b
    Examples:
      partialcp report cal.json test.parquet -o report.html
      partialcp report cal.json test.csv --calibration-data cal.csv \\
          --group site -o report.html
    """
    if sample_weight and not calibration_data:
        raise InputError("--sample-weight needs --calibration-data, and a calibration that had it")
    fitted = partialcp.load(calibration)
    ignore = [*(columns.ignore or ()), *filter(None, [sample_weight])]
    table = columns.table(data, model, truth, ignore=ignore)
    earlier = None
    if calibration_data:
        plain = replace(columns, annotation_id=None, annotations_encoding=None)
        earlier = plain.table(calibration_data, model, sample_weight=sample_weight)
    refuse_overwriting(output, [table, earlier, *columns.files, calibration, model])
    flags = {
        **_changed(columns),
        **_changed(testing),
        "calibration_data": calibration_data,
        "truth": truth,
        "sample_weight": sample_weight,
        "model": model,
        "seed": seed,
        "no_allow_empty": not allow_empty,
        "output": output,
    }
    made = partialcp.report(
        fitted,
        table,
        candidates=columns.read_annotations(table, fitted.classes),
        calibration_rows=earlier,
        verified_at_random=testing.verified_at_random,
        confidence=testing.confidence,
        allow_empty=allow_empty,
        seed=seed,
        command=_command([calibration, *data], flags),
        **asdict(running),
    )
    made.save(output)
    if json:
        verdict = {"status": made.status, "alarms": made.alarms}
        print_json(as_json(made.evaluation, fitted) | verdict)
    else:
        print(made)
    testing.exit(fitted, made.status, made.alarms)


def _changed(flags: Any) -> dict[str, Any]:
    given = ((each, getattr(flags, each.name)) for each in fields(flags))
    return {each.name: value for each, value in given if value != each.default}


def _command(arguments: list[str], flags: dict[str, Any]) -> str:
    """Spells out the command. The page is for passing on, so no URI keeps its keys."""
    parts = ["partialcp", "report", *arguments]
    for name, given in flags.items():
        for value in given if isinstance(given, list) else [given]:
            if value is not None and value is not False:
                parts += [flag(name)] if value is True else [flag(name), str(value)]
    return shlex.join(map(shown, parts))
