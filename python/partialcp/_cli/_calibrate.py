"""`partialcp calibrate`."""

from __future__ import annotations

import textwrap
from contextlib import nullcontext
from dataclasses import asdict
from itertools import islice
from typing import Annotated, Any

import partialcp
from partialcp import Calibration
from partialcp._cli._command import (
    Option,
    as_flags,
    given_flags,
    guarantee_lines,
    listening,
    print_json,
)
from partialcp._cli._jobs import DataOrNone, FromJob, open_job
from partialcp._cli._options import (
    RULE_NAMES,
    Alpha,
    CalibrationColumnFlags,
    Json,
    MethodFlags,
    ModelFile,
    RunFlags,
    Scheduler,
    TrueLabels,
)
from partialcp._errors import ADVICE, InputError
from partialcp.io._outputs import refuse_overwriting

_SHOWN_THRESHOLDS = 20


def calibrate(
    data: DataOrNone = None,
    *,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Where to save it, as JSON.")
    ] = None,
    alpha: Alpha = 0.1,
    rule: Annotated[
        str, Option(metavar="NAME", help=f"How candidates set the threshold: {RULE_NAMES}.")
    ] = "max",
    truth: TrueLabels = None,
    job: FromJob = None,
    method: MethodFlags,
    columns: CalibrationColumnFlags,
    model: ModelFile = None,
    scheduler: Scheduler = None,
    running: RunFlags,
    json: Json = False,
) -> None:
    """Find the threshold from probabilities and candidates or votes.

    A table has a column per class, or a list column `proba`, and a column `candidates` with lists
    or text such as cat|dog. With a column `group`, each group is calibrated apart.

    \b
    Examples:
      partialcp calibrate cal.csv --alpha 0.1 -o cal.json
      partialcp calibrate cal.parquet --annotations answers.csv \\
          --annotator worker --rule consensus -o cal.json
      partialcp calibrate answers.jsonl --logprobs top_logprobs --classes A,B,C
      partialcp calibrate features.csv --model model.safetensors -o cal.json
      partialcp calibrate --job review -o cal.json
    """
    advice: list[str] = []
    keywords = method.keywords(columns.encoding) | asdict(running)
    if job is not None or not data:
        refuse_overwriting(output, [method.class_groups])
        calibration = _of_job(job, keywords | {"alpha": alpha})
    else:
        table = columns.table(data, model, truth, scheduler=scheduler, **method.table_keywords())
        refuse_overwriting(output, [table, *columns.files, method.class_groups, model])
        votes = columns.read_annotations(table)
        with nullcontext() if json else listening(ADVICE, advice.append):
            calibration = partialcp.calibrate(table, votes, alpha, rule=rule, **keywords)
    if output is not None:
        calibration.save(output)
    if json:
        print_json(_summary(calibration))
        return
    print(_describe(calibration))
    for text in advice:
        print(f"\n{textwrap.fill(as_flags(text), 80, break_on_hyphens=False)}")


def _of_job(folder: str | None, keywords: dict[str, Any]) -> Any:
    job = open_job(folder, *keywords)
    flags = given_flags()
    given = {name: value for name, value in keywords.items() if name in flags}
    if given and isinstance(job, partialcp.Verification):
        problem = f"verify chose its rows for the settings that it had; drop {flags[min(given)]}"
        raise InputError(problem)
    return job.calibrate(**given)


def _summary(calibration: Calibration) -> dict[str, Any]:
    names = ("threshold", "n_rows", "rule", "alpha", "score", "classes")
    summary = {name: getattr(calibration, name) for name in names}
    thresholds = calibration.thresholds
    if None not in thresholds:
        summary["thresholds"] = [{"of": key, "threshold": t} for key, t in thresholds.items()]
    return summary | {"guarantee": asdict(calibration.guarantee)}


def _describe(calibration: Calibration) -> str:
    lines = [
        f"rows       {calibration.n_rows:,}",
        f"classes    {len(calibration.classes):,}",
        f"method     rule {calibration.rule}, score {calibration.score}, "
        f"alpha {calibration.alpha:g}",
    ]
    thresholds = calibration.thresholds
    for key, threshold in islice(thresholds.items(), _SHOWN_THRESHOLDS):
        lines.append(f"threshold  {threshold:.12g}{'' if key is None else f' for {key!r}'}")
    if len(thresholds) > _SHOWN_THRESHOLDS:
        lines.append(f"           and {len(thresholds) - _SHOWN_THRESHOLDS:,} more; see --json")
    return "\n".join([*lines, guarantee_lines(calibration.guarantee)])
