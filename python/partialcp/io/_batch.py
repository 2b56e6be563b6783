"""Some rows of a table, converted to what calibration and prediction take."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partialcp._errors import InputError, Keyword, Message
from partialcp._inputs.batch import Batch, PlacedBatch
from partialcp._inputs.classes import Classes
from partialcp._inputs.join import Matched
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.matrix import Matrix, as_matrix, matrix_of_columns
from partialcp._inputs.top_k import TopK
from partialcp._inputs.votes import Votes
from partialcp._native import Array
from partialcp.io import _not_classes
from partialcp.io._layout import CANDIDATE_ROLES, COLUMNS, FIELD_OF, Roles
from partialcp.io._numbers import (
    as_lists,
    as_numbers,
    as_packed,
    as_two_classes,
    is_one_number,
    whole_numbers,
)
from partialcp.io._raw import RawBatch
from partialcp.io._vectors import as_arrow_vector

if TYPE_CHECKING:
    from partialcp.io._table import Table

# People round probabilities when they write them as text.
_TEXT_SUM_TOLERANCE = 0.02

FOR_ROW_WEIGHTS = Message("for one weight per row, pass ", Keyword("sample_weight"))

_T = TypeVar("_T")


class TableBatch:
    """Each role is converted when it is asked for."""

    def __init__(self, raw: RawBatch, roles: Roles, table: Table) -> None:
        self.raw, self.roles, self._table = raw, roles, table
        self.n_rows = raw.n_rows
        #: The votes that were joined to these rows.
        self.matched: Matched | None = None

    def take(self, rows: Array) -> TableBatch:
        """Some of the rows, which keep their places in the file."""
        raw, columns = self.raw, self.raw.columns.items()
        taken = raw._replace(
            columns={
                name: c[rows] if isinstance(c, np.ndarray) else c.take(rows) for name, c in columns
            },
            n_rows=len(rows),
            place=lambda row: raw.place(None if row is None else int(rows[row])),
        )
        return TableBatch(taken, self.roles, self._table)

    def annotated(self) -> TableBatch:
        """Without the rows to which no votes were joined."""
        if self.matched is None or len(rows := self.matched.rows) == self.n_rows:
            return self
        own = self.take(rows)
        own.matched = Matched(self.matched.votes[rows], np.arange(len(rows)))
        return own

    @contextmanager
    def placed(self, column: str | None = None) -> Iterator[None]:
        """Gives errors their file, line and column."""
        try:
            yield
        except InputError as error:
            place = error.place or self.raw.place(error.row)
            raise InputError(error.problem, error.row, column or error.column, place) from None

    def role(self, role: str, convert: Callable[[Any], _T]) -> _T | None:
        """The role's column, converted; None if the table lacks it or it is not wanted."""
        if role not in self.roles.columns:
            return None
        with self.placed(name := self.roles.columns[role][0]):
            return convert(self.raw.columns[name])

    def columns(self, role: str) -> dict[str, pa.Array]:
        """The columns of `ids` or `extra` by name, as the file has them."""
        found = {}
        for name in self.roles.columns.get(role, ()):
            with self.placed(name):
                found[name] = as_arrow_vector(self.raw.columns[name])
        return found

    def ids(self) -> pa.Array | None:
        """One id per row; several columns are joined."""
        if len(ids := [*self.columns("ids").values()]) < 2:
            return ids[0] if ids else None
        return pc.binary_join_element_wise(*(column.cast(pa.string()) for column in ids), "\t")

    def numbers(self) -> Matrix:
        """The probabilities or features, in the order of the table's `header`."""
        if (indices := self.role("indices", as_lists)) is not None:
            return self._top_k(indices)
        matrix = self._packed() if self.roles.packed else self._of_columns()
        with self.placed():
            self._table.header = header = self._table.header or Classes.of(matrix, None)
            matrix = header.align(matrix, "the table")._replace(names=header.names)
        return matrix._replace(sum_tolerance=_TEXT_SUM_TOLERANCE) if self.raw.from_text else matrix

    def _top_k(self, indices: Any) -> Matrix:
        if (known := self._table.header) is None:
            raise InputError(Message("give the size of the vocabulary with ", Keyword("n_classes")))
        with self.placed(name := self.roles.numbers[0]):
            logprobs = as_lists(self.raw.columns[name])
        with self.placed():
            if not isinstance(indices, np.ndarray) and self.raw.from_text:
                indices = whole_numbers(indices)
            matrix = as_matrix(TopK(indices, logprobs, known.count, k=self._table.layout.k))
        return matrix._replace(names=known.names)

    def _packed(self) -> Matrix:
        column, known = self.raw.columns[name := self.roles.numbers[0]], self._table.header
        could_be_two = self._table.layout.numbers == "proba" and (not known or known.count == 2)
        with self.placed(name):
            if could_be_two and is_one_number(column):
                return self._of_second_class(column)
            matrix = as_packed(column, "this column")
            if known and known.count != matrix.n_columns:
                found = f"this column has {matrix.n_columns} values here, not {known.count}"
                raise InputError(f"{found}; give one value per class", 0)
        return matrix._replace(names=self.raw.classes) if self.raw.classes else matrix

    def _of_second_class(self, column: Any) -> Matrix:
        if self._table.header is None:
            problem = "this is one number per row; if it is that of the second of two classes, "
            raise InputError(Message(problem, "name both with ", Keyword("classes")))
        return as_two_classes(as_numbers(column, self.raw.decimal_comma), self._table.layout.logits)

    def _of_columns(self) -> Matrix:
        names, order, known = self.roles.numbers, self.roles.order, self._table.header
        guessed, columns = known is None and self._table.layout.numbers == "proba", []
        for name in names if order is None else [names[at] for at in order]:
            try:
                columns.append(as_numbers(self.raw.columns[name], self.raw.decimal_comma))
            except InputError as error:
                with self.placed(name):
                    raise _not_classes.explained(error, name) if guessed else error from None
        own = known.names if known and order else tuple(map(self._table.layout.class_name, names))
        with self.placed():
            try:
                matrix = matrix_of_columns(own, columns, "the table")
            except InputError as error:
                raise (
                    _not_classes.explained(error, str(error.column)) if guessed else error
                ) from None
            if guessed:
                _not_classes.check(matrix)
        return matrix

    def features(self) -> Array:
        """The numbers as one array, all finite."""
        values = self.numbers().dense()
        if not (finite := np.isfinite(values)).all():
            row, column = map(int, np.argwhere(~finite)[0])
            name = self._table.header and self._table.header.labels[column]
            problem = "a feature is NaN, missing or infinite; fill it in"
            raise InputError(problem, row, name, self.raw.place(row))
        return values

    def _in_file_order(self, classes: Classes) -> Classes:
        """The classes as this file lists them, which is the order of its masks and weights."""
        order = self.roles.order
        if order is not None and self._table.layout.numbers == "proba":
            return Classes(classes.count, tuple(classes.labels[at] for at in np.argsort(order)))
        stated = self.raw.classes
        return Classes(len(stated), stated) if stated else classes

    def candidates(self, classes: Classes) -> LabelSets | Votes | None:
        if self.matched is not None:
            return self.matched.votes
        if not self.roles.columns.keys() & CANDIDATE_ROLES:
            return None
        labels = self._table.labels_of(self._in_file_order(classes))
        read: dict[str, Callable[[Any], LabelSets | Votes]] = {
            "candidates": labels.sets,
            "votes": labels.votes,
            "complement": lambda column: labels.sets(column).complement(),
        }
        role = self._table.layout.candidates_role
        return self.role(role, read[role])

    def candidates_or_labels(self, classes: Classes) -> LabelSets | Votes | None:
        if (found := self.candidates(classes)) is not None:
            return found
        return self.role("label", self._table.labels_of(classes).one_label_sets)

    def labels(self, classes: Classes) -> LabelSets | None:
        """The true labels. None may be missing."""
        return self.role("label", self._table.labels_of(classes).true_labels)

    def some_labels(self, classes: Classes, role: str = "label") -> pa.Array | None:
        """The true labels, null where a cell is empty."""
        return self.role(role, self._table.labels_of(classes).true_labels_or_null)

    def _per_class(self, classes: Classes, role: str) -> Matrix | None:
        if classes.count > 1 and self.role(role, is_one_number):
            with self.placed(self.roles.columns[role][0]):
                raise InputError(Message(f"{role} need a number for each class; ", FOR_ROW_WEIGHTS))
        if (matrix := self.role(role, lambda column: as_packed(column, role))) is None:
            return None
        fitting = matrix.names is None and matrix.n_columns == classes.count
        return matrix._replace(names=self._in_file_order(classes).names) if fitting else matrix

    def batch(self, proba: Any = None, classes: Classes | None = None) -> Batch:
        """The rows, with a model's `proba` and `classes` in place of the table's if given."""
        if classes is None:
            proba = self.numbers()
        known, comma = classes or self._table.header, self.raw.decimal_comma
        assert known is not None  # Reading the numbers has set the header.
        read: dict[str, Callable[[str], Any]] = {
            "sets": lambda _: self.candidates(known),
            "number per class": lambda role: self._per_class(known, role),
            "number": lambda role: self.role(role, lambda column: as_numbers(column, comma)),
            "label": lambda role: self.some_labels(known, role),
            "group": lambda role: self.role(role, self._table.group_names),
            "id": lambda _: self.ids(),
        }
        fields = {name: read[COLUMNS[role].cells](role) for role, name in FIELD_OF.items()}
        return PlacedBatch(proba, **fields, place=self.raw.place)

    def calibration_batch(self, proba: Any = None, classes: Classes | None = None) -> Batch:
        """As `batch`; without candidates, the labels are precise ones."""
        batch = self.batch(proba, classes)
        if self.matched is not None:
            batch.candidates = self.matched
        elif batch.candidates is None:
            batch.candidates = self.candidates_or_labels(
                classes or self._table.header or Classes(1)
            )
        return batch
