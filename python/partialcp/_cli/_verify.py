"""`partialcp verify`."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated

import partialcp
from partialcp._atomic import shown
from partialcp._cli._command import Option, guarantee_lines, print_json, refusing
from partialcp._cli._options import (
    NEXT_STEP,
    Alpha,
    CalibrationColumnFlags,
    Data,
    Json,
    MethodFlags,
    ModelFile,
    RunFlags,
    SheetFlags,
    has_suffix,
)
from partialcp._errors import InputError
from partialcp.io._outputs import refuse_overwriting


@refusing(
    "verified", "verified_at_random", "per_class", "class_groups", "cover", "mu", "grid", "weights"
)
def verify(
    data: Data,
    *,
    output: Annotated[
        str | None,
        Option(
            "--output", "-o", metavar="FILE", help="A sheet (.csv), or the calibration (.json)."
        ),
    ] = None,
    alpha: Alpha = 0.1,
    budget: Annotated[
        int | None,
        Option(metavar="N", help="The most rows to check. Without one, all are held in memory."),
    ] = None,
    sheet_flags: SheetFlags,
    trust_candidates: Annotated[
        bool | None,
        Option(help="Without trust, all sampled rows are asked for: the default for votes."),
    ] = None,
    method: MethodFlags,
    columns: CalibrationColumnFlags,
    model: ModelFile = None,
    running: RunFlags,
    json: Json = False,
) -> None:
    """Have an expert check some rows, for smaller sets.

    Fill in the sheet's column `label`, with ? where the label cannot be decided. Give it back with
    the same data and flags, for the next sheet or the calibration. You may stop at any point.

    \b
    Examples:
      partialcp verify cal.parquet --budget 200 --show url -o to-check.csv
      partialcp verify cal.parquet --budget 200 --show url \\
        --answers to-check.csv -o cal.json
    """
    is_sheet = has_suffix(output, ".csv", ".tsv")
    is_calibration = has_suffix(output, ".json")
    if output and not (is_sheet or is_calibration):
        problem = "end a sheet's name in .csv or .tsv, and a calibration's in .json"
        raise InputError(problem, place=shown(output))
    table = columns.table(data, model, show=sheet_flags.show, **method.table_keywords())
    answers = sheet_flags.answers or []
    inputs = [table, *columns.files, method.class_groups, *answers, model]
    refuse_overwriting(output, inputs, sheet_of=table)
    keywords = method.keywords(columns.encoding) | asdict(running)
    seed = keywords.pop("seed") or 0
    job = partialcp.Verification(
        table,
        columns.read_annotations(table),
        alpha,
        budget=budget,
        seed=seed,
        trust_candidates=trust_candidates,
        **keywords,
    )
    job.read_sheets(*answers, encoding=sheet_flags.answers_encoding)
    summary = job.progress
    lines = [str(job)]
    if output and is_sheet:
        job.write_sheet(output, sheet_flags.rows)
    elif output:
        calibration = job.calibrate()
        calibration.save(output)
        summary |= {"threshold": calibration.threshold, "guarantee": asdict(calibration.guarantee)}
        lines.append(guarantee_lines(calibration.guarantee))
    if json:
        print_json(summary)
        return
    if not job.rows_left and not is_calibration:
        lines.append("No row is left to check. Name a .json output for the calibration.")
    elif job.rows_left and is_calibration:
        lines.append(
            "Rows are left to check, for smaller sets. Name a .csv output for their sheet."
        )
    elif is_sheet:
        lines.append(NEXT_STEP)
    print("\n".join(lines))
