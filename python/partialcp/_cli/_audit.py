"""`partialcp audit`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import pyarrow as pa

from partialcp._audit.guesses import Guesser, Guesses
from partialcp._audit.job import AuditJob
from partialcp._certify.walk import ErrorBound
from partialcp._checks import as_count, as_threads, is_full_check
from partialcp._cli._command import (
    Option,
    guarantee_lines,
    print_json,
    refuse_overwriting,
    refusing,
)
from partialcp._cli._input import InputFiles, load_model
from partialcp._cli._options import ColumnFlags, Data, Json, Model, OutputFlags, RunFlags
from partialcp._cli._sheet import DELIMITERS, NEXT_STEP, SheetFlags, Sheets
from partialcp._errors import InputError
from partialcp._inputs.batch import Batch
from partialcp._inputs.vectors import label_array
from partialcp.io._files import File
from partialcp.io._predict import Predicted
from partialcp.io._table import Table, calibration_table
from partialcp.io._write import write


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
    model: Model = None,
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
    bound, keywords = ErrorBound.of(error, delta), columns.keywords()
    budget, seed = as_count(budget, "budget", 1), as_count(seed, "seed", 0)
    if keywords["group"]:
        raise InputError("an audit bounds the error of the whole table; drop --group")
    if model and (outputs.logits or outputs.classes):
        raise InputError("the model gives its own probabilities; drop --logits and --classes")
    keywords |= outputs.table_keywords() | {"extra": sheet_flags.show}
    sheets = Sheets(sheet_flags, files := InputFiles(data, _table, load_model(model), **keywords))
    inputs = [*files.all_files(), *sheets.paths, model]
    refuse_overwriting(output, inputs, sheets.refuse_losing_answers)
    refuse_overwriting(plot, inputs)
    if plot:
        from partialcp import _figures

        _figures.image_format(plot)
    may_be_sheet = output and File.at(output).suffix in DELIMITERS
    guesser = Guesser(
        None, outputs.logits, is_full_check(running.check), as_threads(running.threads)
    )
    if files.annotations or keywords["votes"]:
        guesser.fit(files.calibration_batches())
    table = _GuessedTable(files, guesser)
    sheets.record(job := AuditJob(table.guesses, bound, budget, seed))
    summary, lines = job.progress(), [str(job)]
    if output and may_be_sheet and summary["rows_left"] and not finish:
        sheets.write(output, job, bool(table.ids))
        lines.append(NEXT_STEP)
    else:
        if output:
            sheets.require_untouched(output, job, bool(table.ids))
            write(_labelled(job, table), output, checked=True)
        summary["guarantee"] = vars(guarantee := job.guarantee())
        lines.append(guarantee_lines(guarantee))
    if plot:
        _figures.save(job.plot(), plot)
    if json:
        print_json(summary)
    else:
        print("\n".join(lines))


def _table(**keywords: Any) -> Table:
    """Returns a table as for calibration, whose candidates or labels may be absent."""
    layout = calibration_table(**keywords).layout
    wanted = frozenset({"ids", layout.candidates_role, "label"})
    return Table(replace(layout, wanted=wanted, required=(), index_as_ids=True))


class _GuessedTable:
    def __init__(self, files: InputFiles, guesser: Guesser) -> None:
        self._files, self._guesser = files, guesser
        #: The id columns of the rows that were guessed last.
        self.ids: dict[str, pa.Array] = {}

    def _batches(self) -> Iterator[Batch]:
        for rows in self._files.batches():
            self.ids = rows.columns("ids")
            yield self._files.calibration_batch(rows)

    def guesses(self) -> Iterator[Guesses]:
        return self._guesser.guesses(self._batches())


def _labelled(job: AuditJob, table: _GuessedTable) -> Iterator[Predicted]:
    names, statuses = label_array(job.classes.labels), pa.array(["review", "accepted", "checked"])
    for part in job.parts():
        columns, confidence, accepted, checked = job.decide(part)
        result = {
            "label": pa.DictionaryArray.from_arrays(columns, names, safe=False),
            "confidence": confidence,
            "status": pa.DictionaryArray.from_arrays(accepted.view(np.int8) + checked, statuses),
        }
        ids = table.ids or {"row": np.arange(part.first_row, part.first_row + len(columns))}
        yield Predicted(ids, result)
