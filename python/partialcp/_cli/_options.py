"""The options that several commands take."""

from __future__ import annotations

import csv
from collections.abc import Iterable
from dataclasses import asdict, dataclass, make_dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from partialcp._cli._annotations import AnnotationJoin
from partialcp._cli._command import flag
from partialcp._errors import InputError
from partialcp._inputs.batch import FIELDS
from partialcp._scores import SCORES
from partialcp.io._annotations import Annotations
from partialcp.io._files import File
from partialcp.io._formats import table_files
from partialcp.io._layout import COLUMNS, FIELD_OF, Layout
from partialcp.io._taxonomy import read_taxonomy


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
Unlabelled = Annotated[
    str, Option(help="For a row with no label: refuse, or take it as any class.")
]
Device = Annotated[str | None, Option(help="Such as cpu or cuda; a GPU if there is one.")]
ClassNames = Annotated[
    str | None,
    Option(metavar="A,B,...", help="The class columns, or the labels of a list column, in order."),
]


def listed(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in next(csv.reader([text]), [])]


def _column_flags(roles: Iterable[str]) -> list[tuple[str, Any, None]]:
    flags = []
    for column in (COLUMNS[role] for role in COLUMNS if role in roles):
        repeatable = column.cells == "id"
        usual = "".join(f", if not `{name}`" for name in column.usual_names[:1])
        option = _column(
            f"{column.help}{usual}.{' Repeatable.' * repeatable}", flag(column.keyword)
        )
        kind = (list[str] if repeatable else str) | None
        flags.append((column.keyword, Annotated[kind, option], None))
    return flags


@dataclass
class _TableFlags:
    proba: Annotated[
        str | None,
        _column(
            "Lists of probabilities or features; or the second class's.", "--proba", "--features"
        ),
    ] = None
    class_prefix: Annotated[
        str | None, Option(metavar="TEXT", help="What the class columns start with.")
    ] = None
    ignore: Annotated[list[str] | None, _column("A column to skip. Repeatable.")] = None
    encoding: Annotated[str | None, Option(help="That of text files, if it is not Unicode.")] = None
    taxonomy: Annotated[
        str | None, Option(metavar="FILE", help="The finer labels beneath each coarse one.")
    ] = None

    @cached_property
    def _children(self) -> Any:
        return self.taxonomy and read_taxonomy(File.at(self.taxonomy), self.encoding)

    def keywords(self) -> dict[str, Any]:
        """Those of `InputFiles`."""
        return asdict(self) | {"taxonomy": self._children, "also_read": [self.taxonomy]}


@dataclass
class _AnnotationFlags(_TableFlags):
    annotations: Annotated[
        str | None,
        Option(metavar="FILE", help="A row per answer, joined by --id; --label names the answers."),
    ] = None
    annotation_id: Annotated[
        list[str] | None, _column("The annotations' own name for --id. Repeatable.")
    ] = None
    abstain: Annotated[
        list[str] | None, Option(metavar="LABEL", help="A label that is no answer. Repeatable.")
    ] = None

    @cached_property
    def annotated(self) -> AnnotationJoin | None:
        if self.annotations is None:
            if self.annotation_id:
                raise InputError("--annotation-id needs --annotations")
            return None
        given = super().keywords() | {"ids": self.annotation_id or asdict(self)["ids"]}
        own = {name: given[name] for name in ("ids", "label", "abstain", "taxonomy", "encoding")}
        return AnnotationJoin(Annotations(table_files(self.annotations), Layout.of(**own)))

    def keywords(self) -> dict[str, Any]:
        own = super().keywords() | {"annotations": self.annotated}
        del own["annotation_id"]
        return own | {"label": None} if self.annotated else own


if TYPE_CHECKING:
    PredictionColumnFlags = _TableFlags
    ColumnFlags = _AnnotationFlags
    CalibrationColumnFlags = _AnnotationFlags
else:
    _CALIBRATING = {role for role, name in FIELD_OF.items() if not FIELDS[name]["predicts"]}
    _OTHERS = _column_flags(COLUMNS.keys() - _CALIBRATING)
    # Which column is which: for `predict`, for rows with labels, and for calibration.
    PredictionColumnFlags = make_dataclass("PredictionColumnFlags", _OTHERS, bases=(_TableFlags,))
    ColumnFlags = make_dataclass("ColumnFlags", _OTHERS, bases=(_AnnotationFlags,))
    CalibrationColumnFlags = make_dataclass(
        "CalibrationColumnFlags", _column_flags(_CALIBRATING), bases=(ColumnFlags,)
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
    n_classes: Annotated[int | None, Option(help="With --indices: the size of the vocabulary.")] = (
        None
    )
    k: Annotated[int | None, Option(help="With --indices: how many count; all by default.")] = None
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
    cover: Annotated[
        str, Option(help="truth; or any, if a set need hold only one of the candidates.")
    ] = "truth"
    unlabelled: Unlabelled = "refuse"
    verified_at_random: Annotated[
        bool,
        Option("--verified-at-random", help="Use the --verified rows alone, a random sample."),
    ] = False
    max_weight: Annotated[
        float | None, Option(help="A bound on the --sample-weight of every test row.")
    ] = None

    def keywords(self, default_score: str) -> dict[str, Any]:
        """Without those of the table."""
        own = {n: v for n, v in asdict(self).items() if n not in ("classes", "n_classes", "k")}
        return own | {"score": self.score or default_score, "grid": listed(self.grid)}

    def table_keywords(self) -> dict[str, Any]:
        own = {"n_classes": self.n_classes, "k": self.k, "logits": self.logits}
        return own | {"classes": listed(self.classes)}
