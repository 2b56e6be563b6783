"""`partialcp verify`."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from typer import Option

from partialcp._cli import _sheet
from partialcp._cli._calibrate import CalibrationFiles
from partialcp._cli._command import print_json, refuse_overwriting
from partialcp._cli._input import InputFiles
from partialcp._cli._options import CalibrationColumnFlags, Data, Json, MethodFlags, Model, RunFlags
from partialcp._errors import InputError, warn
from partialcp._native import Array
from partialcp._verify import sample
from partialcp._verify.job import UNASKED, Job, make_design
from partialcp.io._table import Table

_SHEETS = (".csv", ".tsv")


def verify(
    data: Data,
    *,
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A sheet (.csv, .tsv), or the calibration (.json).",
        ),
    ] = None,
    answers: Annotated[
        list[str] | None, Option(metavar="FILE", help="A sheet that was filled in. Repeatable.")
    ] = None,
    budget: Annotated[
        int | None, Option(help="The most rows to check. Without one, all rows are held in memory.")
    ] = None,
    rows: Annotated[
        int | None,
        Option(min=1, help="The most new rows on a sheet; short sheets need fewer checks."),
    ] = None,
    show: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column for the sheet, such as a URL. Repeatable."),
    ] = None,
    trust_candidates: Annotated[
        bool, Option(help="Without it, every sampled row is asked for.")
    ] = True,
    alpha: Annotated[float, Option(help="The share of misses to allow.")] = 0.1,
    method: MethodFlags,
    columns: CalibrationColumnFlags,
    model: Model = None,
    running: RunFlags,
    json: Json = False,
) -> None:
    """Choose rows for an expert to check, and calibrate on the answers.

    Fill in the sheet's column `label`, with ? where the label cannot be decided. Give it back with
    the same data and flags, for the next sheet or the calibration. You may stop at any point.

    \b
    Examples:
      partialcp verify cal.parquet --budget 200 --show url -o to-check.csv
      partialcp verify cal.parquet --budget 200 --show url --answers to-check.csv -o cal.json
    """
    kind = output and Path(output).suffix.lower()
    if kind not in (None, ".json", *_SHEETS):
        raise InputError(
            "end a sheet's name in .csv or .tsv, a calibration's in .json", place=output
        )
    if columns.keywords()["verified"]:
        raise InputError("verify takes labels from its own sheets; drop --verified")
    source = CalibrationFiles(data, method, columns, running, model, None)
    files, encoding = source.files(extra=show), columns.encoding
    refuse_overwriting(output, [*files.all_files(), *(answers or ()), model])
    if output and kind in _SHEETS:
        _refuse_losing_answers(output, encoding)
    # Once rows are verified, class probabilities give smaller sets than a model's memberships.
    options: dict[str, Any] = source.keywords(None) | {"score": (score := method.score or "lac")}
    design, settings = make_design(
        alpha, budget, options.pop("seed") or 0, trust_candidates, options
    )
    job = Job(
        sample.drawn(lambda: files.calibration_batches(score), settings, design), design, settings
    )
    _sheet.record(answers or (), job, encoding)
    if answers and (job.answers == UNASKED).all():
        warn("the sheet has no answers; write them in its column 'label'")
    summary, lines = job.progress(), [str(job)]
    if output and kind in _SHEETS:
        listed = np.concatenate([job.open_rows()[:rows], np.flatnonzero(job.answers != UNASKED)])
        _sheet.write(output, job, listed, _shown_columns(files, job, listed, bool(show)))
    elif output:
        (calibration := job.calibrate()).save(output)
        summary |= {"threshold": calibration.threshold, "guarantee": vars(calibration.guarantee)}
        lines.append(f"guarantee  {calibration.guarantee}")
    if json:
        print_json(summary)
        return
    if not summary["rows_left"] and kind != ".json":
        lines.append("No row is left to check. Name a .json output for the calibration.")
    print("\n".join(lines))


def _refuse_losing_answers(path: str, encoding: str | None) -> None:
    filled = None
    with suppress(InputError):  # Whatever else is there, it is not an expert's work.
        filled = next(_sheet.filled_rows([path], encoding), None)
    if filled:
        raise InputError(
            "this sheet has answers; give it to --answers, and name another output", place=path
        )


def _shown_columns(files: InputFiles, job: Job, rows: Array, showing: bool) -> dict[str, pa.Array]:
    """The ids and the chosen columns of these rows, from a pass that reads nothing else."""
    if job.sample.ids is None and not showing:
        return {}
    roles = frozenset({"ids", "extra"})
    table = Table(
        replace(files.table.layout, numbers=None, expected=None, wanted=roles, required=())
    )
    positions, first_row, parts = np.sort(job.sample.positions[rows]), 0, []
    for batch in table.batches(files.files):
        start, end = np.searchsorted(positions, [first_row, first_row + batch.n_rows])
        own = batch.columns("ids") | batch.columns("extra")
        taken = {name: cells.take(positions[start:end] - first_row) for name, cells in own.items()}
        parts.append(pa.table(taken))
        first_row += batch.n_rows
    whole = pa.concat_tables(parts, promote_options="permissive")
    whole = whole.take(np.searchsorted(positions, job.sample.positions[rows]))
    return {name: whole[name].combine_chunks() for name in whole.column_names}
