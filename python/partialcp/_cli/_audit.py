"""`partialcp audit`."""

from __future__ import annotations

from dataclasses import asdict
from typing import Annotated

import partialcp
from partialcp._cli._command import Option, guarantee_lines, print_json, refusing
from partialcp._cli._jobs import DataOrNone, JobFlags
from partialcp._cli._options import (
    ColumnFlags,
    Json,
    ModelFile,
    OutputFlags,
    RunFlags,
    check_plot,
    listed,
    save_plot,
)
from partialcp._errors import InputError
from partialcp._measure.tables import audit_cells, text_table
from partialcp.io._outputs import refuse_overwriting

_SHOWN_CLASSES = 20


@refusing("group")
def audit(
    data: DataOrNone = None,
    *,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="PATH", help="The labels: a file, or FOLDER/.")
    ] = None,
    error: Annotated[
        float | None,
        Option(
            metavar="NUMBER", help="The share of labels that may be wrong. Needed at the start."
        ),
    ] = None,
    budget: Annotated[
        int | None, Option(metavar="N", help="Check only so many rows, and accept the surest.")
    ] = None,
    labels_are_votes: Annotated[
        bool, Option("--labels-are-votes", help="Let the model overrule the column `label`.")
    ] = False,
    job_flags: JobFlags,
    plot: Annotated[
        str | None,
        Option(metavar="FILE", help="Draw error against share accepted, as .png or .svg."),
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

    An expert checks a random sample. The surest labels are then accepted unseen, and the expert
    checks the rest. With --budget the rest stay marked for review, and --error may be chosen anew.

    The job's folder has the sheet to-check.csv. Fill in its column `label`, with ? where the label
    cannot be decided, and run this again. The output has each row's id, label, confidence and
    status: accepted, checked or review. calibrate, gate and report take the same --job.

    \b
    Examples:
      partialcp audit all.parquet --annotations votes.csv --error 0.02 \\
        --job review
      partialcp audit --job review -o labels.parquet
    """
    job_flags.require_somewhere(output)
    is_start = bool(data or columns.annotations)
    table = None
    if is_start:
        table = columns.table_or_none(data, model, outputs, job_flags.show)
    inputs = [table, *columns.files, *job_flags.files, model]
    refuse_overwriting(output, inputs)
    check_plot(plot, inputs)
    if not is_start:
        job = job_flags.open(partialcp.Audit, "error", "plot")
        if error is not None:
            job.error = error
    elif error is None:
        raise InputError("say what share of the labels may be wrong, as with --error 0.02")
    else:
        job = partialcp.Audit(
            table,
            columns.read_annotations(table, None if table else listed(outputs.classes)),
            labels_are_votes=labels_are_votes,
            error=error,
            budget=budget,
            folder=job_flags.job,
            delta=delta,
            seed=seed,
            **asdict(running),
        )
    next_step = job_flags.take_answers(job, None if is_start else asdict(columns)["label"])

    summary = job.progress | {"guarantee": asdict(job.guarantee)}
    lines = [str(job), guarantee_lines(job.guarantee)]
    if output:
        job.write_labels(output)
        by_class = job.by_class()
        summary["by_class"] = by_class.to_pylist()
        lines += ["", text_table(audit_cells(by_class, _SHOWN_CLASSES))]
    if plot:
        save_plot(job.plot(), plot)
    if json:
        print_json(summary)
    else:
        print(*lines, "", next_step, sep="\n")
