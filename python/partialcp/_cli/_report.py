"""`partialcp report`."""

from __future__ import annotations

import shlex
from dataclasses import asdict, fields
from typing import Annotated, Any

from partialcp._atomic import shown
from partialcp._cli._command import Option, flag, print_json, refuse_overwriting
from partialcp._cli._evaluate import VerdictFlags, as_json, files_to_test, labelled_batches, without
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
    TrueLabels,
)
from partialcp._errors import AssumptionError, InputError
from partialcp._gate.gate import Gate, load
from partialcp._measure.report.build import report_of, require_charts
from partialcp._measure.report.study import SAME_ROWS, study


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
    model: Model = None,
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
    require_charts()
    fitted, network = load(calibration), load_model(model)
    if isinstance(fitted, Gate):
        raise InputError("a report is on prediction sets; measure a gate with partialcp evaluate")
    if sample_weight and not (calibration_data and fitted._rule.weighs_rows):
        raise InputError("--sample-weight needs --calibration-data, and a calibration that had it")
    named = columns.keywords(truth) | {"sample_weight": sample_weight}
    files = files_to_test([fitted], data, network, ["group"], **without(named, "sample_weight"))
    earlier = None
    if calibration_data:
        unneeded = ["label", *["group"] * (fitted._groups is None)]
        plain = without(named, *unneeded) | {"annotations": None, "truth": None}
        also = ("candidates", *["sample_weight"] * bool(sample_weight))
        earlier = InputFiles.to_predict(fitted, calibration_data, network, also=also, **plain)
        if {f.identity() for f in files.files} & {f.identity() for f in earlier.files}:
            raise AssumptionError(SAME_ROWS)
    read = [*files.all_files(), *(earlier.all_files() if earlier else ())]
    refuse_overwriting(output, [*read, calibration, model])
    found = study(
        fitted,
        labelled_batches(files, fitted),
        labelled_batches(earlier, fitted) if earlier else None,
        verified_at_random=testing.verified_at_random or files.has_partial_truth(),
        confidence=testing.confidence,
        allow_empty=allow_empty,
        seed=seed,
        **asdict(running),
    )
    flags = _changed(columns) | _changed(testing) | {"calibration_data": calibration_data}
    flags |= {"truth": truth, "sample_weight": sample_weight, "model": model, "seed": seed}
    flags |= {"no_allow_empty": not allow_empty, "output": output}
    joined = files.joined()
    made = report_of(
        found, {"command": _command([calibration, *data], flags)}, joined and joined.votes
    )
    made.save(output)
    if json:
        verdict = {"status": made.status, "alarms": made.alarms}
        print_json(as_json(made.evaluation, fitted) | verdict)
    else:
        print(made)
    testing.exit(made.status, fitted, found.verdict.refuted)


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
