"""`partialcp verify`."""

from __future__ import annotations

from typing import Annotated

from partialcp._cli._calibrate import CalibrationFiles
from partialcp._cli._command import (
    Option,
    guarantee_lines,
    print_json,
    refuse_overwriting,
    refusing,
)
from partialcp._cli._options import (
    Alpha,
    CalibrationColumnFlags,
    Data,
    Json,
    MethodFlags,
    Model,
    RunFlags,
)
from partialcp._cli._sheet import DELIMITERS, NEXT_STEP, SheetFlags, Sheets
from partialcp._errors import InputError
from partialcp._inputs.core_rows import sets_of
from partialcp._inputs.label_sets import LabelSets
from partialcp._verify.start import Starter
from partialcp.io._files import File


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
    model: Model = None,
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
    kind = output and File.at(output).suffix
    if output and kind not in (".json", *DELIMITERS):
        problem = "end a sheet's name in .csv or .tsv, and a calibration's in .json"
        raise InputError(problem, place=File.at(output).name)
    if columns.keywords()["verified"]:
        raise InputError("verify takes labels from its own sheets; drop --verified")
    source = CalibrationFiles(data, method, columns, running, model, None)
    sheets = Sheets(sheet_flags, files := source.files(extra=sheet_flags.show))
    inputs = [*files.all_files(), *sheets.paths, model]
    refuse_overwriting(output, inputs, sheets.refuse_losing_answers)
    # Once rows are verified, class probabilities give smaller sets than a model's memberships.
    options = source.keywords(None) | {"score": (score := method.score or "lac")}
    seed = int(options.pop("seed") or 0)
    starter = Starter(
        lambda: files.unseen_batches(score), alpha, budget, seed, trust_candidates, options
    )
    job = starter.new(bool(files.annotations or columns.keywords()["votes"]))
    if not sheets.are_of(job) and starter.may_have_begun(
        trusting := not job.design.trust_candidates
    ):
        job = starter.begun(trusting)
    sheets.record(job)
    summary, lines = job.progress(), [str(job)]
    if output and kind in DELIMITERS:
        sets = LabelSets._of(sets_of(job.sample.rows), job.classes)
        sheets.write(output, job, job.sample.ids is not None, sets)
    elif output:
        (calibration := job.calibrate()).save(output)
        summary |= {"threshold": calibration.threshold, "guarantee": vars(calibration.guarantee)}
        lines.append(guarantee_lines(calibration.guarantee))
    if json:
        print_json(summary)
        return
    if not summary["rows_left"] and kind != ".json":
        lines.append("No row is left to check. Name a .json output for the calibration.")
    elif summary["rows_left"] and kind == ".json":
        lines.append(
            "Rows are left to check, for smaller sets. Name a .csv output for their sheet."
        )
    elif kind in DELIMITERS:
        lines.append(NEXT_STEP)
    print("\n".join(lines))
