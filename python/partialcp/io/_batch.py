"""Converts a batch of a table's columns to what calibration and prediction take."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partialcp._atomic import shown
from partialcp._errors import InputError, Keyword, Message
from partialcp._inputs.arrays import as_floats, is_arrow_list
from partialcp._inputs.batch import Batch, FileBatch, Place
from partialcp._inputs.classes import Classes
from partialcp._inputs.join import Joined
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.logprobs import logprobs_matrix
from partialcp._inputs.matrix import Matrix, as_matrix, matrix_of_columns
from partialcp._inputs.set_forms import arrow_offsets
from partialcp._inputs.token_classes import TokenMass
from partialcp._inputs.top_k import TopK
from partialcp._inputs.votes import Votes
from partialcp._native import Array, Ragged
from partialcp.io import _not_classes
from partialcp.io._labels import Labels
from partialcp.io._layout import CANDIDATE_ROLES, COLUMNS, FIELD_OF, Layout, Roles
from partialcp.io._numbers import as_lists, as_numbers, as_packed, as_two_classes, is_one_number
from partialcp.io._raw import Cells, InFile
from partialcp.io._vectors import GroupNames, as_vector_column

# People round probabilities when they write them as text.
_TEXT_SUM_TOLERANCE = 0.02

FOR_ROW_WEIGHTS = Message("for one weight per row, pass ", Keyword("sample_weight"))

_T = TypeVar("_T")


class TableSchema:
    """Holds what all batches of a table share: its layout, classes and groups."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        #: The names of the numbers' columns: those expected, or else the first file's.
        self.header = layout.expected
        self.group_names = GroupNames()
        self._labels: dict[Classes, Labels] = {}

    def labels_of(self, classes: Classes) -> Labels:
        if classes not in self._labels:
            self._labels[classes] = Labels(classes, self.layout)
        return self._labels[classes]


class TableBatch:
    """Holds some rows as the file has them, and converts each role when it is asked for."""

    def __init__(
        self, cells: Cells, place: InFile, roles: Roles, table: TableSchema, token_mass: TokenMass
    ) -> None:
        """All the batches of one pass add to the same `token_mass`."""
        self.cells, self.place, self.roles, self._table = cells, place, roles, table
        self._token_mass = token_mass
        self.n_rows = len(next(iter(cells.values()), ()))
        #: The votes that were joined to these rows.
        self.matched: Joined | None = None
        #: The column of each row's true label, or -1, if those were joined too.
        self.truth: Array | None = None

    @property
    def raw(self) -> Any:
        from types import SimpleNamespace

        comma = self.roles.decimal_comma
        return SimpleNamespace(columns=self.cells, place=self.place, decimal_comma=comma)

    def take(self, rows: Array) -> TableBatch:
        """Returns some of the rows, which keep their places in the file."""

        def place(row: int | None) -> str:
            return self.place(None if row is None else int(rows[row]))

        cells = {
            name: column[rows] if isinstance(column, np.ndarray) else column.take(rows)
            for name, column in self.cells.items()
        }
        taken = TableBatch(cells, place, self.roles, self._table, self._token_mass)
        taken.truth = None if self.truth is None else self.truth[rows]
        return taken

    def annotated(self) -> TableBatch:
        """Returns the rows to which votes were joined."""
        if self.matched is None or len(rows := self.matched.rows) == self.n_rows:
            return self
        kept = self.take(rows)
        kept.matched = Joined(np.arange(len(rows)), self.matched.votes, len(rows))
        return kept

    @contextmanager
    def placed(self, column: str | None = None) -> Iterator[None]:
        """Gives errors their file, line and column."""
        try:
            yield
        except InputError as error:
            place = error.place or self.place(error.row)
            name = shown(column) if column else error.column
            raise InputError(error.problem, error.row, name, place) from None

    def role(self, role: str, convert: Callable[[Any], _T], classes: Any = None) -> _T | None:
        """Converts the role's column, if it was read. Labels need the `classes` that they name."""
        if role not in self.roles.columns:
            return None
        with self.placed(name := self.roles.columns[role][0]):
            return convert(self._labels(name, classes) if classes else self.cells[name])

    def _labels(self, name: str, classes: Classes) -> Any:
        """Gives integers the names that the file has for them, unless the classes have none."""
        column, names = self.cells[name], self.roles.label_names.get(name)
        if not names or (classes.numbered and None in map(classes.find, names)):
            return column
        codes = column.flatten() if is_arrow_list(column) else column
        try:
            labels = pa.array(names).take(pc.if_else(pc.equal(codes, -1), None, codes))
        except pa.ArrowException:
            raise InputError(f"the file names only {len(names)} labels; write it again") from None
        return (
            labels
            if codes is column
            else pa.LargeListArray.from_arrays(arrow_offsets(column), labels)
        )

    def answers(self, name: str, classes: Classes) -> Ragged:
        """Returns the labels that each cell of a column lists, with repeats."""
        with self.placed(name):
            return self._table.labels_of(classes).listed(self._labels(name, classes))

    def columns(self, role: str) -> dict[str, pa.Array]:
        """Returns the columns of a role such as `ids` by name, as the file has them."""
        found = {}
        for name in self.roles.columns.get(role, ()):
            with self.placed(name):
                found[name] = as_vector_column(self.cells[name])
        return found

    def ids(self) -> pa.Array | None:
        """Returns one id per row; several columns are joined."""
        if len(ids := [*self.columns("ids").values()]) < 2:
            return ids[0] if ids else None
        return pc.binary_join_element_wise(*(column.cast(pa.string()) for column in ids), "\t")

    def numbers(self) -> Matrix:
        """Returns the probabilities or features, in the order of the table's `header`."""
        if "indices" in self.roles.columns:
            return self._top_k()
        if (named := self.role("logprobs", self._of_tokens)) is not None:
            return named
        matrix = self._packed() if self.roles.packed else self._of_columns()
        with self.placed():
            self._table.header = header = self._table.header or Classes.of(matrix, None)
            matrix = header.align(matrix, "the table")
        matrix = matrix._replace(names=header.names, other_columns=tuple(self.roles.skipped))
        return (
            matrix._replace(sum_tolerance=_TEXT_SUM_TOLERANCE) if self.roles.from_text else matrix
        )

    def _of_tokens(self, column: Any) -> Matrix:
        classes, layout = self._table.header, self._table.layout
        return logprobs_matrix(column, classes, layout.k, layout.whole_tokens, self._token_mass)

    def _top_k(self) -> Matrix:
        if (known := self._table.header) is None:
            raise InputError(Message("give the size of the vocabulary with ", Keyword("n_classes")))
        labels = self._table.labels_of(known)
        indices = self.role("indices", lambda column: labels.tokens(column, self.roles.from_text))
        with self.placed(name := self.roles.numbers[0]):
            logprobs = as_lists(self.cells[name])
        with self.placed():
            matrix = as_matrix(TopK(indices, logprobs, known.count, k=self._table.layout.k))
        return matrix._replace(names=known.names)

    def _packed(self) -> Matrix:
        column, known = self.cells[name := self.roles.numbers[0]], self._table.header
        could_be_two = self._table.layout.numbers == "proba" and (not known or known.count == 2)
        with self.placed(name):
            if "score_names" in self.roles.columns:
                column = _with_names(column, self.cells[self.roles.columns["score_names"][0]])
            if could_be_two and is_one_number(column):
                return self._of_second_class(column)
            matrix = as_packed(column, "this column")
            if known and known.count != matrix.n_columns:
                found = f"this column has {matrix.n_columns} values here, not {known.count}"
                raise InputError(f"{found}; give one value per class", 0)
        names = self.roles.classes or matrix.names
        if names is None and known is None:
            names = self._names_of_labels(matrix.n_columns)
        return matrix._replace(names=names)

    def _names_of_labels(self, count: int) -> tuple[str, ...] | None:
        """Returns the names that the file gives its labels or candidates, if there are so many."""
        for role in (*CANDIDATE_ROLES, "label", "verified"):
            for column in self.roles.all_columns.get(role, ()):
                names = self.roles.label_names.get(column, ())
                if len(names) == count:
                    return names
        return None

    def _of_second_class(self, column: Any) -> Matrix:
        if self._table.header is None:
            problem = "this is one number per row; if it is that of the second of two classes, "
            raise InputError(Message(problem, "name both with ", Keyword("classes")))
        return as_two_classes(
            as_numbers(column, self.roles.decimal_comma), self._table.layout.logits
        )

    def _of_columns(self) -> Matrix:
        names, order, known = self.roles.numbers, self.roles.order, self._table.header
        layout, columns = self._table.layout, []
        guessed = known is None and layout.numbers == "proba"
        for name in names if order is None else [names[at] for at in order]:
            with self.placed(name), _not_classes.explained(name, guessed):
                numbers = as_numbers(self.cells[name], self.roles.decimal_comma)
                columns.append(numbers if numbers.dtype.kind == "f" else as_floats(numbers, name))
        labels = known.names if known and order else tuple(map(layout.class_name, names))
        with self.placed():
            matrix = matrix_of_columns(labels, columns, "the table")
            if guessed:
                _not_classes.check(matrix, layout.logits)
        return matrix

    def features(self) -> Array:
        """Returns the numbers as one array, all finite."""
        values = self.numbers().dense()
        if not (finite := np.isfinite(values)).all():
            row, column = map(int, np.argwhere(~finite)[0])
            name = self._table.header and self._table.header.labels[column]
            problem = "a feature is NaN, missing or infinite; fill it in"
            raise InputError(problem, row, name, self.place(row))
        return values

    def _in_file_order(self, classes: Classes) -> Classes:
        """Returns the classes in this file's order, which its masks and weights follow."""
        order = self.roles.order
        if order is not None and self._table.layout.numbers == "proba":
            return Classes(classes.count, tuple(classes.labels[at] for at in np.argsort(order)))
        stated = self.roles.classes
        return Classes(len(stated), stated) if stated else classes

    def candidates(self, classes: Classes) -> LabelSets | Votes | None:
        if self.matched is not None:
            return self.matched.by_row()
        if not self.roles.columns.keys() & CANDIDATE_ROLES:
            return None
        labels = self._table.labels_of(self._in_file_order(classes))
        read: dict[str, Callable[[Any], LabelSets | Votes]] = {
            "candidates": labels.sets,
            "votes": labels.votes,
            "complement": lambda column: labels.sets(column).complement(),
        }
        role = self._table.layout.candidates_role
        return self.role(role, read[role], None if role == "votes" else classes)

    def candidates_or_labels(self, classes: Classes) -> LabelSets | Votes | None:
        if (found := self.candidates(classes)) is not None:
            return found
        return self.role("label", self._table.labels_of(classes).one_label_sets, classes)

    def labels(self, classes: Classes) -> LabelSets | None:
        """Returns the true labels, of which none may be missing."""
        return self.role("label", self._table.labels_of(classes).true_labels, classes)

    def some_labels(self, classes: Classes, role: str = "label") -> pa.Array | None:
        """Returns the true labels, null where a cell is empty."""
        if self.truth is not None and role == "label":
            return self._table.labels_of(classes).named(self.truth)
        return self.role(role, self._table.labels_of(classes).true_labels_or_null, classes)

    def _weights(self, classes: Classes) -> Matrix | None:
        if (matrix := self.role("weights", lambda column: as_packed(column, "weights"))) is None:
            return None
        fitting = matrix.names is None and matrix.n_columns == classes.count
        return matrix._replace(names=self._in_file_order(classes).names) if fitting else matrix

    def _default_weights(self, classes: Classes) -> Matrix | None:
        """Without weights each candidate counts once, which a repeated label cannot mean."""
        if "weights" not in self.roles.columns:
            self.role(
                "candidates", partial(self._table.labels_of(classes).sets, once=True), classes
            )
        return self._weights(classes)

    def batch(self, proba: Any = None, classes: Classes | None = None) -> FileBatch:
        """Returns the rows, with a model's `proba` and `classes` if they are given."""
        if classes is None:
            proba = self.numbers()
        known, comma = classes or self._table.header, self.roles.decimal_comma
        assert known is not None  # Reading the numbers has set the header.
        if known.count > 1 and self.role("weights", is_one_number):
            name = self.roles.columns["weights"][0]
            problem = "weights need a number for each class; skip them with "
            problem = Message(problem, Keyword("ignore", name), " or, ", FOR_ROW_WEIGHTS)
            raise InputError(problem, None, name, self.place(None))
        has_weights = "weights" in self._table.layout.named
        read: dict[str, Callable[[str], Any]] = {
            "sets": lambda _: self.candidates(known),
            "number per class": lambda _: self._weights(known) if has_weights else None,
            "number": lambda role: self.role(role, lambda column: as_numbers(column, comma)),
            "label": lambda role: self.some_labels(known, role),
            "group": lambda role: self.role(role, self._table.group_names),
            "id": lambda _: self.ids(),
        }
        fields = {name: read[COLUMNS[role].cells](role) for role, name in FIELD_OF.items()}
        weights = partial(self._default_weights, known)
        place = Place(0, False, self.place)
        ids = self.columns("ids")
        return FileBatch(proba, **fields, _place=place, id_columns=ids, default_weights=weights)

    def calibration_batch(self, proba: Any = None, classes: Classes | None = None) -> Batch:
        """As `batch`; without candidates, the labels are precise ones."""
        batch, known = self.batch(proba, classes), classes or self._table.header
        if self.matched is not None:
            batch.candidates = self.matched
        elif batch.candidates is None and known is not None:
            batch.candidates = self.candidates_or_labels(known)
        return batch


def _with_names(scores: Any, labels: Any) -> pa.Array:
    """Returns each row's scores and their labels as one record."""
    if not (is_arrow_list(scores) and is_arrow_list(labels)):
        raise InputError("a zero-shot pipeline's lists are text here; save them as JSON or Parquet")
    return pa.StructArray.from_arrays([labels, scores], ["labels", "scores"])
