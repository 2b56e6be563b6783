"""`partialcp report`."""

from __future__ import annotations

from dataclasses import asdict, fields, replace
from typing import Annotated, Any

import partialcp
from partialcp._cli._command import (
    Argument,
    Option,
    given_flags,
    guarantee_lines,
    print_json,
    spelt_out,
)
from partialcp._cli._evaluate import VerdictFlags, as_json
from partialcp._cli._jobs import DataOrNone, open_job
from partialcp._cli._options import (
    AllowEmpty,
    ColumnFlags,
    Json,
    ModelFile,
    RunFlags,
    Seed,
    TrueLabels,
    load_fitted,
)
from partialcp._errors import InputError
from partialcp.io._outputs import refuse_overwriting


def report(
    calibration: Annotated[
        str | None,
        Argument(metavar="[CALIBRATION]", help="A file that calibrate saved. --job replaces it."),
    ] = None,
    data: DataOrNone = None,
    *,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The HTML page.")],
    job: Annotated[
        str | None,
        Option(metavar="FOLDER", help="Report on this audit; or with DATA, on a job's sets."),
    ] = None,
    error: Annotated[
        float | None, Option(metavar="NUMBER", help="For an audit with a budget: another error.")
    ] = None,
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
      partialcp report --job review -o report.html
    """
    arguments = [*filter(None, [calibration]), *(data or ())]
    if job is not None and not arguments:
        _of_audit(job, error, output, json)
        return
    if error is not None:
        raise InputError("--error is for a report on an audit, by --job alone; drop it")
    if sample_weight and not calibration_data:
        raise InputError("--sample-weight needs --calibration-data, and a calibration that had it")
    if job is not None:
        fitted = open_job(job, *given_flags()).calibrate()
        calibration = None
        data = arguments
    elif calibration is not None and data:
        fitted = load_fitted(calibration)
    else:
        raise InputError("give a calibration and then new rows to test it on, or else --job")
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
        "job": job,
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
        command=spelt_out("report", arguments, flags),
        **asdict(running),
    )
    made.save(output)
    if json:
        verdict = {"status": made.status, "alarms": made.alarms}
        print_json(as_json(made.evaluation, fitted) | verdict)
    else:
        print(made)
    testing.exit(fitted, made.status, made.alarms)


def _of_audit(folder: str, error: float | None, output: str, json: bool) -> None:
    refuse_overwriting(output, [])
    job = open_job(folder, "error")
    if error is not None and isinstance(job, partialcp.Audit):
        job.error = error
    command = spelt_out("report", [], {"job": folder, "error": error, "output": output})
    made = partialcp.report(job, command=command)
    made.save(output)
    if json:
        by_class = job.by_class().to_pylist()
        print_json(job.progress | {"guarantee": asdict(job.guarantee), "by_class": by_class})
    else:
        print(job, guarantee_lines(job.guarantee), sep="\n")


def _changed(flags: Any) -> dict[str, Any]:
    given = ((each, getattr(flags, each.name)) for each in fields(flags))
    return {each.name: value for each, value in given if value != each.default}
