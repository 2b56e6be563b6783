"""A table's pieces as batches for calibration and prediction."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partialcp._errors import InputError, preview
from partialcp._inputs.arrays import Matrix, matrix_of_columns
from partialcp._inputs.batch import Batch, PlacedBatch
from partialcp._inputs.classes import Classes, Names, as_names
from partialcp._inputs.label_sets import LabelSets
from partialcp._native import Array
from partialcp.io import _paths
from partialcp.io._labels import Labels, as_groups
from partialcp.io._layout import Columns, Layout, resolve
from partialcp.io._numbers import as_numbers, as_packed
from partialcp.io._piece import Choose, Piece

# People round probabilities when they write them as text.
_TEXT_SUM_TOLERANCE = 0.02

_T = TypeVar("_T")


class Chunk:
    """Some rows of a table. Each role is converted when it is asked for."""

    def __init__(self, piece: Piece, columns: Columns, table: Table) -> None:
        self._piece, self._columns, self._table = piece, columns, table
        self.n_rows = len(piece.columns[columns.numbers[0]])

    @contextmanager
    def placed(self, column: str | None = None) -> Iterator[None]:
        """Gives errors their file, line and column."""
        try:
            yield
        except InputError as error:
            place = error.place or self._piece.place(error.row)
            raise InputError(error.problem, error.row, column or error.column, place) from None

    def role(self, role: str, convert: Callable[[Any], _T]) -> _T | None:
        if role not in self._columns.roles:
            return None
        with self.placed(name := self._columns.roles[role][0]):
            return convert(self._piece.columns[name])

    def numbers(self) -> Matrix:
        """The probabilities or features, in the order of the table's `header`."""
        piece, (names, packed, order, _) = self._piece, self._columns
        if packed:
            with self.placed(names[0]):
                matrix = as_packed(piece.columns[names[0]], "this column")
            if piece.classes:
                matrix = matrix._replace(names=piece.classes)
        else:
            columns = []
            for name in names if order is None else [names[at] for at in order]:
                with self.placed(name):
                    columns.append(as_numbers(piece.columns[name], piece.decimal_comma))
            known = self._table.header
            own = known.names if known and order else tuple(map(str.strip, names))
            with self.placed():
                matrix = matrix_of_columns(own, columns, "the table")
        with self.placed():
            self._table.header = header = self._table.header or Classes.of(matrix, None)
            matrix = header.align(matrix, "the table")._replace(names=header.names)
        return matrix._replace(sum_tolerance=_TEXT_SUM_TOLERANCE) if piece.from_text else matrix

    def features(self) -> Array:
        """The numbers as one array, all finite."""
        values = self.numbers().dense()
        if not (finite := np.isfinite(values)).all():
            row, column = map(int, np.argwhere(~finite)[0])
            name = self._table.header and self._table.header.labels[column]
            problem = "a feature is NaN, missing or infinite; fill it in"
            raise InputError(problem, row, name, self._piece.place(row))
        return values

    def raw(self, *roles: str) -> Any:
        """The column of the first role that the file has, as it is."""
        role = next(role for role in roles if role in self._columns.roles)
        return self._piece.columns[self._columns.roles[role][0]]

    def _in_file_order(self, classes: Classes) -> Classes:
        """The classes as this file lists them, which is the order of its masks and weights."""
        order = self._columns.order
        if order is not None and self._table.layout.numbers == "proba":
            return Classes(classes.count, tuple(classes.labels[at] for at in np.argsort(order)))
        stated = self._piece.classes
        return Classes(len(stated), stated) if stated else classes

    def candidates(self, classes: Classes) -> LabelSets | None:
        return self.role("candidates", self._table.labels_of(self._in_file_order(classes)).sets)

    def labels(self, classes: Classes) -> LabelSets | None:
        return self.role("label", self._table.labels_of(classes).labels)

    def ids(self) -> dict[str, Any]:
        """The id columns, as they are in the file."""
        return {name: self._piece.columns[name] for name in self._columns.roles.get("id", ())}

    def batch(self, proba: Any = None, classes: Classes | None = None) -> Batch:
        """The rows, with a model's `proba` and `classes` in place of the table's if given."""
        if classes is None:
            proba = self.numbers()
            classes = self._table.header or Classes(proba.n_columns)
        names = self._in_file_order(classes).names

        def weights(column: Any) -> Matrix:
            matrix = as_packed(column, "weights")
            fitting = matrix.names is None and matrix.n_columns == classes.count
            return matrix._replace(names=names) if fitting else matrix

        ids = list(self.ids().values())
        if len(ids) > 1:
            ids = [pc.binary_join_element_wise(*(pa.array(c).cast(pa.string()) for c in ids), "\t")]
        return PlacedBatch(
            proba,
            self.candidates(classes),
            self.role("weights", weights),
            self.role("group", as_groups),
            ids[0] if ids else None,
            place=self._piece.place,
        )

    def calibration_batch(self, proba: Any = None, classes: Classes | None = None) -> Batch:
        """As `batch`; without candidates, the labels are precise ones."""
        batch = self.batch(proba, classes)
        if batch.candidates is None:
            batch.candidates = self.labels(classes or self._table.header or Classes(1))
        return batch


class Table:
    """The rows of some files. It can be read any number of times."""

    def __init__(self, layout: Layout, *required: Sequence[str]) -> None:
        """Every file must have one role from each of the `required` lists."""
        self.layout, self._required = layout, required
        #: The names of the numbers' columns: those expected, or else the first file's.
        self.header = layout.expected
        self._labels: dict[Classes, Labels] = {}

    def expect_features(self, features: Classes | None) -> None:
        """Makes the numbers a model's features, with these names if they are known."""
        given = self.layout.proba
        self.layout = replace(
            self.layout, numbers="features", expected=features, features=given, proba=None
        )
        self.header = features

    def labels_of(self, classes: Classes) -> Labels:
        if classes not in self._labels:
            self._labels[classes] = Labels(classes)
        return self._labels[classes]

    def chunks(self, files: Sequence[Path]) -> Iterator[Chunk]:
        for path in files:
            yield from self.read(partial(_paths.reader(path), path, self.layout), path)

    def read(self, pieces: Callable[[Choose], Iterator[Piece]], source: object) -> Iterator[Chunk]:
        found: list[Columns] = []

        def choose(header: list[str]) -> list[str]:
            try:
                found.append(self._columns(header))
            except InputError as error:
                raise InputError(error.problem, place=str(source)) from None
            return found[0].needed()

        for piece in pieces(choose):
            yield Chunk(piece, found[0], self)

    def _columns(self, header: list[str]) -> Columns:
        columns = resolve(header, replace(self.layout, expected=self.header))
        for roles in self._required:
            if not columns.roles.keys() & roles:
                raise InputError(
                    f"there is no column {' or '.join(map(repr, roles))} among "
                    f'{preview(header, 20)}; name it with {roles[0]}="NAME"'
                )
        # The first file set the classes, and a later one must not have more.
        later = self.layout.expected is None and self.header is not None and not columns.packed
        if later and (extra := {*resolve(header, self.layout).numbers} - {*columns.needed()}):
            raise InputError(f"the first file has no column {preview(extra)}; make them alike")
        return columns


def calibration_layout(
    classes: Any = None,
    ids: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    *,
    weighted: bool = False,
    **names: Any,
) -> Layout:
    """The layout for the keywords of `read_batches`."""
    known: Names | None = None if classes is None else as_names(classes)
    wanted = {"candidates", "label", "group", "id"}
    return Layout(
        expected=Classes(len(known), known) if known else None,
        wanted=frozenset(wanted | ({"weights"} if weighted else set())),
        ids=(ids,) if isinstance(ids, str) else tuple(ids),
        ignore=(ignore,) if isinstance(ignore, str) else tuple(ignore),
        **names,
    )


def read_batches(
    paths: _paths.Paths,
    *,
    classes: Any = None,
    proba: str | None = None,
    candidates: str | None = None,
    label: str | None = None,
    group: str | None = None,
    weights: str | None = None,
    ids: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    encoding: str | None = None,
) -> Iterator[Batch]:
    """Reads calibration rows from files, for `calibrate_chunks(lambda: read_batches(...))`.

    Args:
        paths: Files, folders or globs of Parquet, Arrow IPC, CSV, TSV, JSON Lines or NumPy files.
        classes: The class columns, or the labels of a list column. By default every column without
            another role is a class.
        proba: A column with each row's list of probabilities; `proba` if there is one.
        candidates: The column of candidate sets; `candidates` by default.
        label: The column of precise labels, used if there are no candidates; `label` by default.
        group: The column of groups; `group` if there is one.
        weights: The column with each row's weight per class. It is read only if named.
        ids: The columns that identify a row; `id` if there is one.
        ignore: Columns to skip.
        encoding: That of text files, if it is neither Unicode nor Windows-1252.
    """
    names = {"proba": proba, "candidates": candidates, "label": label, "group": group}
    layout = calibration_layout(
        classes, ids, ignore, weighted=bool(weights), weights=weights, encoding=encoding, **names
    )
    chunks = Table(layout, ("candidates", "label")).chunks(_paths.expand(paths))
    return (chunk.calibration_batch() for chunk in chunks)
