"""`partialcp audit`."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated

import partialcp
from partialcp._cli._command import Option, guarantee_lines, print_json, refusing
from partialcp._cli._options import (
    NEXT_STEP,
    ColumnFlags,
    Data,
    Json,
    ModelFile,
    OutputFlags,
    RunFlags,
    SheetFlags,
    check_plot,
    has_suffix,
    save_plot,
)
from partialcp.io._outputs import refuse_overwriting


@refusing("group")
def audit(
    data: Data,
    *,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="A sheet (.csv), or the table of labels."),
    ] = None,
    error: Annotated[
        float, Option(metavar="NUMBER", help="The share of accepted labels that may be wrong.")
    ],
    budget: Annotated[int, Option(metavar="N", help="The most rows to check.")],
    sheet_flags: SheetFlags,
    finish: Annotated[
        bool, Option("--finish", help="Write labels to a .csv, though rows are left to check.")
    ] = False,
    plot: Annotated[
        str | None,
        Option(metavar="FILE", help="Draw share accepted against error, as .png or .svg."),
    ] = None,
    delta: Annotated[
        float, Option(metavar="NUMBER", help="The chance that the bound fails.")
    ] = 0.05,
    seed: Annotated[int, Option(metavar="N", help="The seed of the sample.")] = 0,
    outputs: OutputFlags,
    columns: ColumnFlags,
    model: ModelFile = None,
    running: RunFlags,
    json: Json = False,
) -> None:
    """Label a table, with a proven bound on the errors.

    An expert checks a random sample, and the surest labels are then accepted unseen.

    While rows are left to check, a .csv or .tsv output is a sheet. Fill in its column `label`, with
    ? where the label cannot be decided, and give it back with the same data and flags. Each ?
    counts as an error, so use it sparingly. Any other output gets each row's id, label, confidence
    and status: accepted, checked or review.

    \b
    Examples:
      partialcp audit all.parquet --annotations votes.csv \\
        --error 0.02 --budget 1000 -o to-check.csv
      partialcp audit ... --answers to-check.csv -o labels.parquet
    """
    table = columns.table(data, model, show=sheet_flags.show, **outputs.table_keywords())
    answers = sheet_flags.answers or []
    inputs = [table, *columns.files, *answers, model]
    refuse_overwriting(output, inputs, sheet_of=table)
    check_plot(plot, inputs)
    job = partialcp.Audit(
        table,
        columns.read_annotations(table),
        error=error,
        budget=budget,
        delta=delta,
        seed=seed,
        **asdict(running),
    )
    job.read_sheets(*answers, encoding=sheet_flags.answers_encoding)
    summary = job.progress
    if output and has_suffix(output, ".csv", ".tsv") and job.rows_left and not finish:
        job.write_sheet(output, sheet_flags.rows)
        last_lines = NEXT_STEP
    else:
        if output:
            job.write_labels(output)
        summary["guarantee"] = asdict(job.guarantee)
        last_lines = guarantee_lines(job.guarantee)
    if plot:
        save_plot(job.plot(), plot)
    if json:
        print_json(summary)
    else:
        print(job, last_lines, sep="\n")
