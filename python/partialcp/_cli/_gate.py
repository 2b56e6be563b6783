"""`partialcp gate`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from partialcp._cli._calibrate import CalibrationFiles
from partialcp._cli._command import (
    Option,
    guarantee_lines,
    print_json,
    refuse_overwriting,
    refusing,
)
from partialcp._cli._input import InputFiles
from partialcp._cli._options import (
    CalibrationColumnFlags,
    Data,
    Json,
    MethodFlags,
    Model,
    OutputFlags,
    RunFlags,
    Scheduler,
    TrueLabels,
    Unlabelled,
)
from partialcp._gate.calibrate import gate_of, gate_settings


class _GateFiles(CalibrationFiles):
    def files(self, **more: Any) -> InputFiles:
        """Skips a column of groups, which calibration reads unasked."""
        files = super().files(**more)
        files.skip("group", "weights")
        return files


@refusing("group", "sample_weight", "weights")
def gate(
    data: Data,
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
    model: Model = None,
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
    """
    given: dict[str, Any] = {"verified_at_random": verified_at_random}
    method = MethodFlags(**asdict(outputs), **given)
    source = _GateFiles(data, method, columns, running, model, scheduler, truth)
    if plot is not None:
        from partialcp import _figures

        _figures.image_format(plot)
    for path in (output, plot):
        refuse_overwriting(
            path, [*source.files().all_files(), model, output if path is plot else None]
        )
    settings = gate_settings(
        error,
        delta,
        rule,
        logits=outputs.logits,
        cover=cover,
        verified_at_random=source.verified_at_random(),
        unlabelled=unlabelled,
        groups=asdict(columns)["group"],
        sample_weight=asdict(columns)["sample_weight"],
        **asdict(running),
    )
    made = gate_of(source.source(source.files(), settings), settings)
    if output is not None:
        made.save(output)
    if plot is not None:
        _figures.save(made.plot(), plot)
    if json:
        summary = {name: getattr(made, name) for name in ("error", "threshold", "accepted_share")}
        print_json(summary | {"n_rows": made.n_rows, "guarantee": asdict(made.guarantee)})
        return
    print(f"rows       {made.n_rows:,}")
    least = f", from a confidence of {made.threshold:.6g}" if made.accepted_share else ""
    print(f"accepted   {made.accepted_share:.1%}{least}")
    print(guarantee_lines(made.guarantee))
