"""Rows as the user gives them."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, TypedDict

from partialcp._errors import InputError, brief
from partialcp._inputs.classes import Classes


class Column(NamedTuple):
    """How a table holds one of a row's fields."""

    #: The keyword of `Table`, and the flag, that names the column.
    keyword: str
    help: str
    #: The names by which it is found unasked.
    usual_names: tuple[str, ...] = ()


def _about(column: Column | None = None, *, predicts: bool = False) -> dict[str, Any]:
    """`predicts` says that prediction takes the field too."""
    return {"column": column, "predicts": predicts}


class Place(NamedTuple):
    """Where a batch's rows lie in the whole input."""

    first_row: int = 0
    #: Whether there are no other rows.
    is_whole: bool = True
    #: For rows from a file: words the place of one of them, or with None of the file.
    in_file: Callable[[int | None], str] | None = None

    def locate(self, error: InputError, classes: Classes | None = None) -> InputError:
        """Returns a batch's error with its place in the whole input, and its column's name."""
        if error.place is not None:
            return error
        column: Hashable = error.column
        if classes and classes.names and isinstance(column, int) and 0 <= column < classes.count:
            column = (classes.columns or classes.names)[column]
        row = None if error.row is None else self.first_row + error.row
        place = None if self.in_file is None else self.in_file(error.row)
        return InputError(error.problem, row, column, place)


@dataclass
class Batch:
    """A chunk of rows: probabilities, candidates and optional per-row fields.

    `calibrate_chunks` takes these. Each field is as in `calibrate`.

    Examples:
        >>> chunks = [partialcp.Batch(proba, candidates, groups=sites)]
        >>> list(partialcp.calibrate_chunks(lambda: chunks).thresholds)
        [0, 1]
    """

    __module__ = "partialcp"

    proba: Any
    candidates: Any = field(
        default=None,
        metadata=_about(Column("candidates", "The candidate sets", ("candidates",)), predicts=True),
    )
    weights: Any = field(
        default=None,
        metadata=_about(Column("weights", "For weighted: a list of weights", ("weights",))),
    )
    groups: Any = field(
        default=None,
        metadata=_about(Column("group", "Each row's group", ("group", "groups")), predicts=True),
    )
    ids: Any = field(
        default=None,
        metadata=_about(Column("ids", "A row's id", ("id", "ids")), predicts=True),
    )
    draws: Any = field(default=None, metadata=_about(predicts=True))
    verified: Any = field(
        default=None,
        metadata=_about(Column("verified", "Verified labels, empty elsewhere")),
    )
    sample_weight: Any = field(
        default=None,
        metadata=_about(Column("sample_weight", "Each row's ratio of test to calibration density")),
    )
    _place: Place = field(default=Place(), kw_only=True, repr=False, compare=False)


#: A row's optional fields. Every source of rows takes them from here.
FIELDS = {each.name: each.metadata for each in fields(Batch) if each.metadata}


@dataclass(kw_only=True)
class FileBatch(Batch):
    """A batch from a table, with what else its columns may be needed for."""

    #: The columns that name the rows, as the file has them.
    id_columns: dict[str, Any] = field(repr=False, compare=False)
    #: The columns for an expert's sheet, if they were read.
    shown_columns: dict[str, Any] = field(repr=False, compare=False)
    #: For a rule that takes weights, where none were named: returns the file's, or None.
    default_weights: Callable[[], Any] = field(repr=False, compare=False)


class RowFields(TypedDict, total=False):
    """The `FIELDS` beside the candidates, for type checkers."""

    weights: Any
    groups: Any
    ids: Any
    draws: Any
    verified: Any
    sample_weight: Any


def as_chunk(chunk: Any, first_row: int) -> Batch:
    """Returns a batch, or a pair of outputs and candidates, as part of a longer input."""
    if isinstance(chunk, Batch):
        return replace(chunk, _place=Place(first_row, False, chunk._place.in_file))
    if isinstance(chunk, tuple | list) and len(chunk) == 2:
        return Batch(*chunk, _place=Place(first_row, False))
    raise InputError(
        f"a chunk must be a pair (proba, candidates) or a partialcp.Batch, not {brief(chunk)}"
    )
