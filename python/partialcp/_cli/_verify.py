"""`partialcp verify`."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated

import partialcp
from partialcp._atomic import shown
from partialcp._cli._command import Option, guarantee_lines, print_json, refusing
from partialcp._cli._jobs import DataOrNone, JobFlags
from partialcp._cli._options import (
    Alpha,
    CalibrationColumnFlags,
    Json,
    MethodFlags,
    ModelFile,
    RunFlags,
)
from partialcp._errors import InputError
from partialcp.io._outputs import refuse_overwriting


@refusing(
    "verified", "verified_at_random", "per_class", "class_groups", "cover", "mu", "grid", "weights"
)
def verify(
    data: DataOrNone = None,
    *,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="The calibration, as JSON.")
    ] = None,
    alpha: Alpha = 0.1,
    budget: Annotated[
        int | None,
        Option(metavar="N", help="The most rows to check. Without one, all are held in memory."),
    ] = None,
    job_flags: JobFlags,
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

    The job's folder has the sheet to-check.csv. Fill in its column `label`, with ? where the label
    cannot be decided, and run this again, for the next sheet. You may stop at any point.

    \b
    Examples:
      partialcp verify cal.parquet --budget 200 --show url --job review
      partialcp verify --job review -o cal.json
    """
    job_flags.require_somewhere(output)
    if output and not shown(output).lower().endswith(".json"):
        problem = "end a calibration's name in .json; for a sheet, give --job FOLDER"
        raise InputError(problem, place=shown(output))
    table = None
    if data:
        table = columns.table(data, model, show=job_flags.show, **method.table_keywords())
    refuse_overwriting(
        output, [table, *columns.files, method.class_groups, *job_flags.files, model]
    )
    if table is None:
        # Trust can only be given up.
        taken = [] if trust_candidates else ["trust_candidates"]
        job = job_flags.open(partialcp.Verification, *taken)
        if trust_candidates is False:
            job.stop_trusting()
    else:
        keywords = method.keywords(columns.encoding) | asdict(running)
        seed = keywords.pop("seed") or 0
        job = partialcp.Verification(
            table,
            columns.read_annotations(table),
            alpha,
            budget=budget,
            seed=seed,
            trust_candidates=trust_candidates,
            folder=job_flags.job,
            **keywords,
        )
    next_step = job_flags.take_answers(job, None if data else asdict(columns)["label"])

    summary = job.progress
    lines = [str(job)]
    if output:
        calibration = job.calibrate()
        calibration.save(output)
        summary |= {"threshold": calibration.threshold, "guarantee": asdict(calibration.guarantee)}
        lines.append(guarantee_lines(calibration.guarantee))
    if json:
        print_json(summary)
    else:
        print(*lines, "", next_step, sep="\n")
