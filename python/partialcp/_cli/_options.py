"""The options that several commands take."""

from __future__ import annotations

import csv
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from partialcp._errors import InputError
from partialcp._rules import takers
from partialcp._scores import SCORES


def _column(help: str, *flags: str) -> Any:
    return Option(*flags, metavar="COLUMN", help=help)


Data = Annotated[list[str], Argument(metavar="DATA...", help="Files, folders or globs.")]
Saved = Annotated[Path, Argument(metavar="CALIBRATION", help="A file that calibrate saved.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Model = Annotated[
    Path | None, Option(metavar="FILE", help="A file that train saved; DATA then holds features.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster of this scheduler.")
]
Device = Annotated[str | None, Option(help="Such as cpu or cuda; a GPU if there is one.")]
ClassNames = Annotated[
    str | None,
    Option(metavar="A,B,...", help="The class columns, or the labels of a list column, in order."),
]


def listed(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in next(csv.reader([text]), [])]


@dataclass
class Columns:
    """Which column is which; see `read_batches`."""

    candidates: Annotated[str | None, _column("The candidate sets, if not `candidates`.")] = None
    label: Annotated[str | None, _column("The true labels, if not `label`.")] = None
    proba: Annotated[
        str | None, _column("Lists of probabilities or features.", "--proba", "--features")
    ] = None
    group: Annotated[str | None, _column("Each row's group, if not `group`.")] = None
    ids: Annotated[list[str] | None, _column("A row's id, if not `id`. Repeatable.", "--id")] = None
    ignore: Annotated[list[str] | None, _column("A column to skip. Repeatable.")] = None
    encoding: Annotated[
        str | None, Option(help="That of text files, if neither Unicode nor Windows-1252.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        return asdict(self) | {"ids": self.ids or (), "ignore": self.ignore or ()}


@dataclass
class Running:
    check: Annotated[
        str, Option(help="full checks every cell and row sum; fast, what is read and a sample.")
    ] = "full"
    threads: Annotated[int | None, Option(help="The most threads; one per core by default.")] = None


@dataclass
class Method:
    """The keywords of `calibrate`, beside the rule and alpha."""

    score: Annotated[
        str | None, Option(help=f"{', '.join(SCORES)}. By default lac, or the model's best.")
    ] = None
    classes: ClassNames = None
    logits: Annotated[bool, Option("--logits", help="The class columns hold logits.")] = False
    mu: Annotated[float | None, Option(help="For mix: the best candidate's share.")] = None
    weights: Annotated[
        str | None, _column("For weighted: a list of weights per row, if not `weights`.")
    ] = None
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
        """Without `classes` and `weights`, which belong to the table."""
        own = {name: v for name, v in asdict(self).items() if name not in ("classes", "weights")}
        return own | {"score": self.score or default_score, "grid": listed(self.grid)}

    def require_weighted(self, rules: list[str]) -> None:
        if self.weights is not None and not {*takers("weights")} & {*rules}:
            raise InputError("--weights needs --rule weighted")
