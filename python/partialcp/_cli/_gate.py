"""`partialcp gate`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import partialcp
from partialcp._cli._command import Option, guarantee_lines, print_json, refusing
from partialcp._cli._jobs import DataOrNone, FromJob, open_job
from partialcp._cli._options import (
    CalibrationColumnFlags,
    Json,
    ModelFile,
    OutputFlags,
    RunFlags,
    Scheduler,
    TrueLabels,
    Unlabelled,
    check_plot,
    save_plot,
)
from partialcp._errors import InputError
from partialcp.io._outputs import refuse_overwriting


@refusing("group", "sample_weight", "weights")
def gate(
    data: DataOrNone = None,
    *,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Where to save it, as JSON.")
    ] = None,
    error: Annotated[
        float, Option(metavar="RATE", help="The share of answers that may be wrong.")
    ] = 0.05,
    delta: Annotated[
        float, Option(metavar="RATE", help="The chance that this bound fails.")
    ] = 0.05,
    rule: Annotated[
        str,
        Option(
            metavar="max|majority|consensus",
            help="Which label is right: the only candidate, or the panel's.",
        ),
    ] = "max",
    truth: TrueLabels = None,
    job: FromJob = None,
    cover: Annotated[
        str, Option(metavar="truth|any", help="With any, each candidate is right.")
    ] = "truth",
    verified_at_random: Annotated[
        bool, Option("--verified-at-random", help="Use the --verified rows alone: a random sample.")
    ] = False,
    unlabelled: Unlabelled = "refuse",
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the error against the share accepted.")
    ] = None,
    outputs: OutputFlags,
    columns: CalibrationColumnFlags,
    model: ModelFile = None,
    scheduler: Scheduler = None,
    running: RunFlags,
    json: Json = False,
) -> None:
    """Find the confidence above which new rows' labels can be accepted.

    It reads the tables that `calibrate` does. `predict` and `evaluate` take the file that it saves.

    \b
    Examples:
      partialcp gate cal.parquet --error 0.05 -o gate.json
      partialcp gate cal.csv --annotations answers.csv --rule majority \\
          --plot gate.png
      partialcp gate --job review --error 0.05 -o gate.json
    """
    table = None
    if data and job is None:
        table = columns.table(data, model, truth, scheduler=scheduler, **outputs.table_keywords())
    inputs = [table, *columns.files, model]
    check_plot(plot, [*inputs, output])
    refuse_overwriting(output, inputs)
    if table is None:
        audit = open_job(job, "error", "delta", "plot")
        if not isinstance(audit, partialcp.Audit):
            raise InputError("a gate needs the sample of an audit, and not of verify", place=job)
        made = audit.calibrate_gate(error, delta=delta)
    else:
        made = partialcp.calibrate_gate(
            table,
            columns.read_annotations(table),
            error,
            delta=delta,
            rule=rule,
            cover=cover,
            verified_at_random=verified_at_random,
            unlabelled=unlabelled,
            **asdict(running),
        )
    if output is not None:
        made.save(output)
    if plot is not None:
        save_plot(made.plot(), plot)
    if json:
        names = "error", "threshold", "accepted_share", "n_rows"
        summary = {name: getattr(made, name) for name in names}
        print_json(summary | {"guarantee": asdict(made.guarantee)})
        return
    print(f"rows       {made.n_rows:,}")
    least = f", from a confidence of {made.threshold:.6g}" if made.accepted_share else ""
    print(f"accepted   {made.accepted_share:.1%}{least}")
    print(guarantee_lines(made.guarantee))
