"""The options that several commands take."""

from __future__ import annotations

import csv
from dataclasses import asdict, dataclass, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from partialcp._cli._command import flag
from partialcp._inputs.batch import FIELDS, Column
from partialcp._scores import SCORES
from partialcp.io._layout import COLUMNS, FIELD_OF


def _column(help: str, *flags: str) -> Any:
    return Option(*flags, metavar="COLUMN", help=help)


Data = Annotated[list[str], Argument(metavar="DATA...", help="Files, folders or globs.")]
Saved = Annotated[str, Argument(metavar="CALIBRATION", help="A file that calibrate saved.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Model = Annotated[
    Path | None, Option(metavar="FILE", help="A file that train saved; DATA then holds features.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster of this scheduler.")
]
AllowEmpty = Annotated[bool, Option(help="Without it, an empty set gets its best label.")]
Seed = Annotated[int | None, Option(help="The seed of a randomised score's draws.")]
Device = Annotated[str | None, Option(help="Such as cpu or cuda; a GPU if there is one.")]
ClassNames = Annotated[
    str | None,
    Option(metavar="A,B,...", help="The class columns, or the labels of a list column, in order."),
]


def listed(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in next(csv.reader([text]), [])]


def _column_flag(column: Column) -> tuple[str, Any, None]:
    repeatable = column.cells == "id"
    usual = "".join(f", if not `{name}`" for name in column.usual_names[:1])
    option = _column(f"{column.help}{usual}.{' Repeatable.' * repeatable}", flag(column.keyword))
    return column.keyword, Annotated[(list[str] if repeatable else str) | None, option], None


@dataclass
class _TableFlags:
    proba: Annotated[
        str | None, _column("Lists of probabilities or features.", "--proba", "--features")
    ] = None
    ignore: Annotated[list[str] | None, _column("A column to skip. Repeatable.")] = None
    encoding: Annotated[str | None, Option(help="That of text files, if it is not Unicode.")] = None

    def keywords(self) -> dict[str, Any]:
        """Those of `read_batches`."""
        return asdict(self)


if TYPE_CHECKING:
    ColumnFlags = _TableFlags
    CalibrationColumnFlags = _TableFlags
else:
    _CALIBRATES = {role for role, name in FIELD_OF.items() if not FIELDS[name]["predicts"]}
    #: Which column is which, with a flag for each role that prediction knows.
    ColumnFlags = make_dataclass(
        "ColumnFlags",
        [_column_flag(column) for role, column in COLUMNS.items() if role not in _CALIBRATES],
        bases=(_TableFlags,),
    )
    CalibrationColumnFlags = make_dataclass(
        "CalibrationColumnFlags",
        [_column_flag(column) for role, column in COLUMNS.items() if role in _CALIBRATES],
        bases=(ColumnFlags,),
    )


@dataclass
class RunFlags:
    check: Annotated[
        str, Option(help="full checks every cell and row sum; fast, what is read and a sample.")
    ] = "full"
    threads: Annotated[int | None, Option(help="The most threads; one per core by default.")] = None


@dataclass
class MethodFlags:
    """The keywords of `calibrate`, beside the rule and alpha."""

    score: Annotated[
        str | None, Option(help=f"{', '.join(SCORES)}. By default lac, or the model's best.")
    ] = None
    classes: ClassNames = None
    logits: Annotated[bool, Option("--logits", help="The class columns hold logits.")] = False
    mu: Annotated[float | None, Option(help="For mix: the best candidate's share.")] = None
    delta: Annotated[
        float | None, Option(help="For max and debiased: cover with probability 1 - delta.")
    ] = None
    per_class: Annotated[bool, Option("--per-class", help="For max: cover each class.")] = False
    miss_rate: Annotated[
        float | None,
        Option(help="For max: a bound on the share of sets that lack the truth."),
    ] = None
    grid: Annotated[
        str | None, Option(metavar="T,T,...", help="For debiased: the thresholds to try.")
    ] = None
    penalty: Annotated[float | None, Option(help="For raps and saps: the cost per rank.")] = None
    k_reg: Annotated[int | None, Option(help="For raps: the ranks that cost nothing.")] = None
    randomized: Annotated[bool, Option("--randomized", help="For aps, raps and saps.")] = False
    seed: Annotated[int | None, Option(help="The seed of a randomised score.")] = None

    def keywords(self, default_score: str) -> dict[str, Any]:
        """Without `classes`, which belongs to the table."""
        own = {name: value for name, value in asdict(self).items() if name != "classes"}
        return own | {"score": self.score or default_score, "grid": listed(self.grid)}
