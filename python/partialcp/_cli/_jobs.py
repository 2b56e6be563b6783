"""The flags of a job's folder, and what the commands that take one share."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

import partialcp
from partialcp._atomic import shown
from partialcp._cli._command import Argument, Option, given_flags
from partialcp._errors import InputError

DataOrNone = Annotated[
    list[str] | None,
    Argument(metavar="[DATA]...", help="Files, folders or globs. A started --job needs none."),
]
FromJob = Annotated[
    str | None, Option(metavar="FOLDER", help="Take the expert's sample of this job, and no DATA.")
]


@dataclass
class JobFlags:
    job: Annotated[
        str | None, Option(metavar="FOLDER", help="Where the job, its sheet and its answers lie.")
    ] = None
    show: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column for the sheet, such as a URL. Repeatable."),
    ] = None
    rows: Annotated[
        int | None, Option(min=1, metavar="N", help="The most rows on a sheet, from now on.")
    ] = None
    answers: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="A sheet, an export, ids and labels, or a job. Repeatable."),
    ] = None
    corrections: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="As --answers, but replaces recorded labels. Repeatable."),
    ] = None
    answers_encoding: Annotated[
        str | None, Option(metavar="NAME", help="That of the answers, if it is not that of DATA.")
    ] = None

    @property
    def files(self) -> list[Any]:
        """What these flags name, for `refuse_overwriting`."""
        return [*(self.answers or ()), *(self.corrections or ())]

    def require_somewhere(self, output: str | None) -> None:
        """Refuses a result that could hold no answer."""
        if output and not (self.job or self.files):
            raise InputError(
                "-o is for the result, which needs the expert's answers; for a sheet to fill in, "
                "start the job with --job FOLDER"
            )

    def open(self, kind: type, *also_taken: str) -> Any:
        """Returns the job in the folder, which must be of this `kind`."""
        own = [each.name for each in fields(self) if each.name != "show"]
        job = open_job(self.job, *own, "label", *also_taken)
        if not isinstance(job, kind):
            command = "verify" if kind is partialcp.Audit else "audit"
            raise InputError(f"this is a job of {command}; use that command", place=self.job)
        return job

    def take_answers(self, job: Any, label: str | None) -> str:
        """Reads all answers, and writes the next sheet. Returns what to do next."""
        job.read_answers(
            *(self.answers or ()),
            corrections=self.corrections or (),
            label=label,
            encoding=self.answers_encoding,
        )
        if self.job is not None:
            sheet = job.write_sheet(self.rows)
            if sheet is not None:
                text = (
                    f"Fill in the column 'label' of {Path(self.job, sheet.name)}, or import the "
                    f"tasks beside it into Label Studio. Then run this with --job {self.job} alone."
                )
                return textwrap.fill(text, 80, break_on_hyphens=False)
        elif job.rows_left:
            return "For a sheet of the rows that are left, add --job FOLDER."
        return "No row is left to check."


def open_job(folder: str | None, *taken: str) -> Any:
    """Returns the job in a folder. Any flag is refused but --job, -o, --json and the `taken`."""
    if folder is None:
        raise InputError("there are no rows; give DATA, or the folder of a started job to --job")
    if not Path(folder).is_dir():
        problem = "there is no job here; start one by audit or verify, with the data and --job"
        raise InputError(problem, place=shown(folder))
    allowed = {"job", "output", "json", *taken}
    refused = [flag for name, flag in given_flags().items() if name not in allowed]
    if refused:
        raise InputError(f"a started job has its own data and settings; drop {refused[0]}")
    return partialcp.load(folder)
