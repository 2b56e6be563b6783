"""The options that several commands take."""

from __future__ import annotations

import csv
from collections.abc import Iterable
from dataclasses import asdict, dataclass, make_dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from partialcp._calibrate.settings import KEYWORDS
from partialcp._cli._command import METAVARS, Argument, Option, Section, flag
from partialcp._errors import InputError
from partialcp._inputs.batch import FIELDS
from partialcp._rules import RULES, takers
from partialcp.io._annotations import Annotations
from partialcp.io._files import File
from partialcp.io._formats import table_files
from partialcp.io._layout import COLUMNS, FIELD_OF, Layout
from partialcp.io._taxonomy import read_class_groups, read_taxonomy
from partialcp.io._truth import TruthFiles


def option(section: Section, metavar: str | None, help: str, *flags: str) -> Any:
    """An option that the help lists under `section`."""
    return Option(*flags, metavar=metavar, help=help, section=section)


_column = partial(option, Section.COLUMNS, "COLUMN")
_answers = partial(option, Section.ANNOTATIONS)
_outputs = partial(option, Section.OUTPUTS)
_running = partial(option, Section.RUNNING)

Data = Annotated[list[str], Argument(metavar="DATA...", help="Files, folders or globs.")]
Saved = Annotated[str, Argument(metavar="CALIBRATION", help="A file that calibrate or gate saved.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Model = Annotated[Path | None, _outputs("FILE", "A model from train; DATA then holds features.")]
Scheduler = Annotated[str | None, _running("ADDRESS", "Run on this Dask scheduler's cluster.")]
AllowEmpty = Annotated[bool, Option(help="Without it, an empty set gets its best label.")]
Alpha = Annotated[float, Option(metavar="RATE", help="The share of rows whose set may miss.")]
Seed = Annotated[int | None, Option(metavar="N", help="The seed of a randomised score.")]
Unlabelled = Annotated[
    str, Option(metavar="refuse|any", help="Refuse a row with no label, or take it as any class.")
]
TrueLabels = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="Rows of id and true label: all, or a random sample. Repeatable."),
]
Device = Annotated[str | None, _running("NAME", "Such as cpu or cuda; a GPU if there is one.")]
ClassNames = Annotated[
    str | None, _outputs("A,B,...", "The class columns, or the labels of a list column, in order.")
]


def listed(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in next(csv.reader([text]), [])]


def _column_flags(roles: Iterable[str]) -> list[tuple[str, Any, None]]:
    flags = []
    for column in (COLUMNS[role] for role in COLUMNS if role in roles):
        repeatable = column.cells == "id"
        usual = "".join(f", if not `{name}`" for name in column.usual_names[:1])
        help = f"{column.help}{usual}.{' Repeatable.' * repeatable}"
        kind = (list[str] if repeatable else str) | None
        flags.append((column.keyword, Annotated[kind, _column(help, flag(column.keyword))], None))
    return flags


@dataclass
class _TableFlags:
    proba: Annotated[
        str | None,
        _outputs(
            "COLUMN",
            "Lists of probabilities or features; or the probability of the second of two classes.",
            *("--proba", "--features"),
        ),
    ] = None
    logprobs: Annotated[
        str | None, _outputs("COLUMN", "A language model's top_logprobs, which name the classes.")
    ] = None
    class_prefix: Annotated[str | None, _outputs("TEXT", "What class columns start with.")] = None
    ignore: Annotated[list[str] | None, _column("A column to skip. Repeatable.")] = None
    taxonomy: Annotated[str | None, _outputs("FILE", "The classes under each coarse label.")] = None
    encoding: Annotated[str | None, _running("NAME", "That of DATA, if it is not Unicode.")] = None
    sheet: Annotated[str | None, _running("NAME", "The worksheet to read from a workbook.")] = None

    def keywords(self) -> dict[str, Any]:
        """The keywords of `InputFiles`."""
        children = self.taxonomy and read_taxonomy(File.at(self.taxonomy), self.encoding)
        return asdict(self) | {"taxonomy": children, "also_read": [self.taxonomy]}


@dataclass
class _AnnotationFlags(_TableFlags):
    annotations: Annotated[
        list[str] | None,
        _answers(
            "FILE",
            "An export, or rows of --id and --label. Repeatable.",
        ),
    ] = None
    annotator: Annotated[str | None, _answers("COLUMN", "Who gave each answer.")] = None
    annotation_id: Annotated[
        list[str] | None, _answers("COLUMN", "The annotations' name for --id. Repeatable.")
    ] = None
    annotations_encoding: Annotated[
        str | None, _answers("NAME", "That of these files, if it is not that of DATA.")
    ] = None
    abstain: Annotated[
        list[str] | None, _answers("LABEL", "A label that is no answer. Repeatable.")
    ] = None

    @cached_property
    def annotated(self) -> Annotations | None:
        """The files of --annotations, in which --label names the answers."""
        if self.annotations is None:
            return None
        given = super().keywords()
        named = {name: given[name] for name in ("label", "votes", "annotator", "taxonomy")}
        layout = self._joined_layout(self.annotation_id, **named)
        return Annotations(table_files(self.annotations), layout)

    def _joined_layout(self, ids: list[str] | None, **named: Any) -> Layout:
        return Layout.of(
            ids=ids or asdict(self)["ids"],
            encoding=self.annotations_encoding or self.encoding,
            abstain=self.abstain,
            sheet=self.sheet,
            **named,
        )

    @cached_property
    def _joins(self) -> dict[Any, Any]:
        return {}

    def keywords(self, truth: list[str] | None = None) -> dict[str, Any]:
        """With the files of --truth alone, the flags of the annotations describe those."""
        given = super().keywords()
        of_annotations = {name: given.pop(name) for name in _OF_ANNOTATIONS}
        for name, value in of_annotations.items():
            if value and not self.annotations and (not truth or name == "annotator"):
                raise InputError(f"{flag(name)} needs --annotations")
        if truth and self.annotations:
            given["truth"] = TruthFiles(table_files(truth), self._joined_layout(None))
        elif truth:
            layout = self._joined_layout(self.annotation_id, label=given["label"])
            given["truth"] = TruthFiles(table_files(truth), layout)
        if self.annotations:
            given |= {"annotations": self.annotated, "votes": None}
        if truth or self.annotations:
            given |= {"joins": self._joins, "label": None}
        return given


_OF_ANNOTATIONS = ("annotator", "annotation_id", "annotations_encoding")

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
        str, _running("full|fast", "Check every cell and row sum, or only what is read.")
    ] = "full"
    threads: Annotated[int | None, _running("N", "The most threads; by default all cores.")] = None


@dataclass
class OutputFlags:
    """What the model's outputs are."""

    classes: ClassNames = None
    logits: Annotated[bool, _outputs(None, "The outputs are logits.", "--logits")] = False
    n_classes: Annotated[int | None, _outputs("N", "With --indices: the vocabulary's size.")] = None
    k: Annotated[int | None, _outputs("N", "How many of a row's best tokens count.")] = None
    whole_tokens: Annotated[
        bool, _outputs(None, "A token must spell a whole class, not begin it.", "--whole-tokens")
    ] = False

    def table_keywords(self) -> dict[str, Any]:
        """The keywords of `calibration_table`."""
        given = {"n_classes": self.n_classes, "k": self.k, "logits": self.logits}
        return given | {"classes": listed(self.classes), "whole_tokens": self.whole_tokens}


_SECTIONS = {"Guarantee": Section.GUARANTEE, "Labels": Section.GUARANTEE}
#: These flags have no default, since a model may choose another.
_LEFT_OPEN = {"score": " By default lac, or the best for --model."}


def _method_flag(keyword: str) -> tuple[str, Any, object]:
    """The name, annotation and default of a keyword's flag."""
    about, rules = KEYWORDS[keyword], takers(keyword)
    help = about.help + _LEFT_OPEN.get(keyword, "")
    if about.kind is dict:
        help += " A JSON object, or a table with the columns class and group."
    if 0 < len(rules) < len(RULES) - 1:
        help += f" Rules: {', '.join(rules)}."
    metavar = "|".join(about.choices) or METAVARS.get(about.kind)
    if len(about.choices) > 2:
        metavar, help = "NAME", f"{help} One of {', '.join(about.choices)}."
    shown = option(_SECTIONS.get(about.purpose, Section.SCORE), metavar, help, flag(keyword))
    kind = str if about.kind in (list, dict) else about.kind
    default = None if keyword in _LEFT_OPEN else about.default
    return keyword, Annotated[kind | None if default is None else kind, shown], default


@dataclass
class _MethodFlags(OutputFlags):
    def keywords(self, default_score: str = "lac", encoding: str | None = None) -> dict[str, Any]:
        """The keywords of `calibrate`, beside the rule, alpha and those of the table."""
        given = {k: v for k, v in asdict(self).items() if k in KEYWORDS and k != "classes"}
        if path := given["class_groups"]:
            given["class_groups"] = read_class_groups(File.at(path), encoding)
        return given | {"score": given["score"] or default_score, "grid": listed(given["grid"])}


if TYPE_CHECKING:

    class MethodFlags(_MethodFlags):
        def __getattr__(self, keyword: str) -> Any: ...

else:
    _ELSEWHERE = {"rule", "p_values", *vars(OutputFlags()), *vars(RunFlags())}
    _FLAGS = [_method_flag(keyword) for keyword in KEYWORDS if keyword not in _ELSEWHERE]
    MethodFlags = make_dataclass("MethodFlags", _FLAGS, bases=(_MethodFlags,))
