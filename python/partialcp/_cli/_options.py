"""The options that several commands take."""

from __future__ import annotations

import csv
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass, make_dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import partialcp
from partialcp import Votes
from partialcp._atomic import Location, shown
from partialcp._calibrate.settings import KEYWORDS
from partialcp._cli._command import METAVARS, Argument, Option, Section, flag, given_flags
from partialcp._errors import InputError
from partialcp._rules import PAPER_RULES, RULES, takers
from partialcp.io import Table, read_votes
from partialcp.io._layout import CALIBRATION_ROLES, COLUMNS
from partialcp.io._outputs import refuse_overwriting
from partialcp.io._taxonomy import read_class_groups, read_taxonomy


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
ModelFile = Annotated[
    Path | None, _outputs("FILE", "A model from train; DATA then holds features.")
]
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


RULE_NAMES = (
    f"{', '.join(name for name in RULES if name not in PAPER_RULES)}; "
    f"or the paper's unproved {', '.join(PAPER_RULES)}"
)


def load_fitted(path: str) -> Any:
    """Returns the calibration or the gate in a file."""
    if Path(path).is_dir():
        problem = "this is a folder; give the file that calibrate or gate saved, also from a --job"
        raise InputError(problem, place=shown(path))
    return partialcp.load(path)


def listed(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in next(csv.reader([text]), [])]


def _column_flags(roles: Iterable[str]) -> list[tuple[str, Any, None]]:
    flags = []
    for column in (COLUMNS[role] for role in COLUMNS if role in roles):
        repeatable = column.keyword == "ids"
        usual = "".join(f", if not `{name}`" for name in column.usual_names[:1])
        help = f"{column.help}{usual}."
        if repeatable:
            help += " Repeatable."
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

    @cached_property
    def _children(self) -> Any:
        return self.taxonomy and read_taxonomy(self.taxonomy, self.encoding)

    def table(self, data: list[str], model: Path | None = None, **more: Any) -> Table:
        """Returns the table that these flags describe, with `more` keywords in place of theirs."""
        keywords = {
            name: value for name, value in asdict(self).items() if name not in _OF_ANNOTATIONS
        }
        keywords["taxonomy"] = self._children
        if model is not None:
            from partialcp.torch import load_model

            keywords["model"] = load_model(model)
        return Table(data, progress=sys.stderr.isatty(), **keywords | more)


@dataclass
class _AnnotationFlags(_TableFlags):
    annotations: Annotated[
        list[str] | None,
        _answers(
            "FILE",
            "An export, or records with --id and --label, which may be paths. Repeatable.",
        ),
    ] = None
    annotator: Annotated[
        str | None, _answers("COLUMN", "Who gave each answer; or :file or :sheet, if each has one.")
    ] = None
    annotation_id: Annotated[
        list[str] | None, _answers("COLUMN", "The annotations' name for --id. Repeatable.")
    ] = None
    annotations_encoding: Annotated[
        str | None, _answers("NAME", "That of these files, if it is not that of DATA.")
    ] = None
    abstain: Annotated[
        list[str] | None, _answers("LABEL", "A label that is no answer. Repeatable.")
    ] = None

    def table(
        self,
        data: list[str],
        model: Path | None = None,
        truth: list[str] | None = None,
        **more: Any,
    ) -> Table:
        """--label describes the annotations; without those, the files of --truth."""
        given = asdict(self)
        for name in _OF_ANNOTATIONS:
            if given[name] and not self.annotations and (not truth or name == "annotator"):
                raise InputError(f"{flag(name)} needs --annotations")
        if truth:
            of_truth = {"ids": given["ids"]}
            if not self.annotations:
                of_truth = {"ids": self.annotation_id or given["ids"], "label": given["label"]}
            encoding = self.annotations_encoding or self.encoding
            more["truth"] = Table(truth, encoding=encoding, sheet=self.sheet, **of_truth)
            more["label"] = None
        if self.annotations:
            more |= {"label": None, "votes": None, "taxonomy": None}
        return super().table(data, model, **more)

    def read_annotations(self, table: Table | None, classes: Any = None) -> Votes | None:
        """Returns the votes in the files of --annotations, if there are any."""
        if self.annotations is None:
            return None
        given = asdict(self)
        return read_votes(
            self.annotations,
            id=self.annotation_id or given["ids"],
            label=given["label"],
            annotator=self.annotator,
            classes=classes,
            table=table,
            votes=given["votes"],
            abstain=self.abstain or (),
            taxonomy=self._children,
            encoding=self.annotations_encoding or self.encoding,
            sheet=self.sheet,
        )

    def table_or_none(
        self,
        data: list[str] | None,
        model: Path | None,
        outputs: OutputFlags,
        show: list[str] | None,
    ) -> Table | None:
        """Returns the table of DATA, or None if there are only --annotations."""
        if data:
            return self.table(data, model, show=show, **outputs.table_keywords())
        if not self.annotations:
            raise InputError("there are no rows; give DATA, --annotations or both")
        for name, typed in given_flags().items():
            if name in _OF_PREDICTIONS:
                raise InputError(f"{typed} is for a table of predictions; give DATA, or drop it")
        return None

    @property
    def files(self) -> list[Any]:
        """What these flags name, for `refuse_overwriting`."""
        return [self.annotations, self.taxonomy]


_OF_ANNOTATIONS = ("annotations", "annotator", "annotation_id", "annotations_encoding")
_OF_PREDICTIONS = {"proba", "logprobs", "class_prefix", "logits", "indices", "n_classes", "k"}
_OF_PREDICTIONS |= {"whole_tokens", "model", "show", "candidates", "complement", "group"}

if TYPE_CHECKING:
    PredictionColumnFlags = _TableFlags
    ColumnFlags = _AnnotationFlags
    CalibrationColumnFlags = _AnnotationFlags
else:
    _OTHERS = _column_flags(COLUMNS.keys() - CALIBRATION_ROLES)
    # Which column is which: for `predict`, for rows with labels, and for calibration.
    PredictionColumnFlags = make_dataclass("PredictionColumnFlags", _OTHERS, bases=(_TableFlags,))
    ColumnFlags = make_dataclass("ColumnFlags", _OTHERS, bases=(_AnnotationFlags,))
    CalibrationColumnFlags = make_dataclass(
        "CalibrationColumnFlags", _column_flags(CALIBRATION_ROLES), bases=(ColumnFlags,)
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
        """Returns the keywords of `Table`."""
        given = {"n_classes": self.n_classes, "k": self.k, "logits": self.logits}
        return given | {"classes": listed(self.classes), "whole_tokens": self.whole_tokens}


_SECTIONS = {"Guarantee": Section.GUARANTEE, "Labels": Section.GUARANTEE}


def _method_flag(keyword: str) -> tuple[str, Any, object]:
    """The name, annotation and default of a keyword's flag."""
    about = KEYWORDS[keyword]
    rules = takers(keyword)
    help = about.help
    if about.kind is dict:
        help += " A JSON object, or a table with the columns class and group."
    if 0 < len(rules) < len(RULES) - 1:
        help += f" Rules: {', '.join(rules)}."
    metavar = "|".join(about.choices) or METAVARS.get(about.kind)
    if len(about.choices) > 2:
        metavar = "NAME"
        help = f"{help} One of {', '.join(about.choices)}."
    about_flag = option(_SECTIONS.get(about.purpose, Section.SCORE), metavar, help, flag(keyword))
    kind = str if about.kind in (list, dict) else about.kind
    default = about.default
    return keyword, Annotated[kind | None if default is None else kind, about_flag], default


@dataclass
class _MethodFlags(OutputFlags):
    def keywords(self, encoding: str | None) -> dict[str, Any]:
        """Returns the keywords of `calibrate`, beside the rule, alpha and those of the table."""
        given = {name: value for name, value in asdict(self).items() if name in KEYWORDS}
        del given["classes"]
        if given["class_groups"]:
            given["class_groups"] = read_class_groups(given["class_groups"], encoding)
        return given | {"grid": listed(given["grid"])}


if TYPE_CHECKING:

    class MethodFlags(_MethodFlags):
        def __getattr__(self, keyword: str) -> Any: ...

else:
    _ELSEWHERE = {"rule", "p_values", *vars(OutputFlags()), *vars(RunFlags())}
    _FLAGS = [_method_flag(keyword) for keyword in KEYWORDS if keyword not in _ELSEWHERE]
    MethodFlags = make_dataclass("MethodFlags", _FLAGS, bases=(_MethodFlags,))


def check_plot(path: Location | None, inputs: Iterable[Any]) -> None:
    """Refuses a name for a figure that cannot be written: before the work, not after it."""
    if path is not None:
        from partialcp._figures import image_format

        image_format(path)
        refuse_overwriting(path, inputs)


def save_plot(figure: Any, path: Location) -> None:
    from partialcp._figures import save

    save(figure, path)
