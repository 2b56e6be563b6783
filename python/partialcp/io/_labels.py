"""Columns of candidates, labels and groups, also where they are typed as text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partialcp._errors import InputError, Keyword, Message, brief, preview
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import is_arrow_list
from partialcp._inputs.candidates import as_sets
from partialcp._inputs.classes import Classes
from partialcp._inputs.label_sets import LabelSets, label_sets
from partialcp._inputs.vectors import as_text, factorize, first_row_of
from partialcp._native import Array, Ragged, Sets
from partialcp.io._numbers import is_text
from partialcp.io._spelling import Spelling, split_labels


class Labels:
    """Reads labels as columns of `classes`."""

    def __init__(self, classes: Classes) -> None:
        self.classes, self._spelling = classes, Spelling(classes.labels)

    def _column(self, text: str) -> int:
        if (found := self._spelling.find(text)) is not None:
            return found
        if not text.strip():
            raise InputError("the label is missing; fill it in or drop the row")
        problem = f"label {brief(text)} is not one of the classes ({preview(self.classes.labels)})"
        if self.classes.names:
            raise InputError(f"{problem}; correct it")
        raise InputError(Message(f"{problem}; name the classes with ", Keyword("classes")))

    def _encode(self, column: Any) -> Array:
        if self.classes.numbered and pa.types.is_integer(column.type):
            return self.classes.encode(column, "labels")
        codes, columns = _map_distinct(column, "labels", self._column)
        return np.array(columns, np.int32)[codes]

    def labels(self, column: Any) -> LabelSets:
        return label_sets(
            Ragged(self._encode(_arrow(column)), None, self.classes.count), self.classes
        )

    def labels_or_null(self, column: Any) -> pa.Array:
        """The labels as the classes spell them, and null where a cell is empty."""
        column = _arrow(column)
        present = np.flatnonzero(~self._is_empty(column))
        indices = np.full(len(column), -1, np.int32)
        try:
            indices[present] = self._encode(column.take(present)) if len(present) else 0
        except InputError as error:
            raise InputError(error.problem, int(present[error.row or 0])) from None
        return pa.DictionaryArray.from_arrays(indices, self._labels, mask=indices < 0)

    @cached_property
    def _labels(self) -> pa.Array:
        return label_array(self.classes.labels)

    def _is_empty(self, column: pa.Array) -> Array:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        empty = column.is_null(nan_is_null=True)
        if is_text(column):
            empty = pc.or_kleene(empty, pc.equal(pc.utf8_trim_whitespace(column), ""))
        return np.asarray(empty.to_numpy(zero_copy_only=False))

    def sets(self, column: Any) -> LabelSets:
        return label_sets(self._sets(column), self.classes)

    def _sets(self, column: Any) -> Sets:
        if isinstance(column, np.ndarray) and column.ndim != 1:
            return as_sets(column, self.classes)
        column = _arrow(column)
        if is_arrow_list(column):
            cells = column.flatten()
            if is_text(cells) or pa.types.is_dictionary(cells.type):
                return self._from_flat(cells, set_forms.arrow_offsets(column))
            return as_sets(column, self.classes)
        if is_text(column) and (plain := self._bar_separated(column.cast(pa.string()))):
            return plain
        codes, lists = _map_distinct(column, "candidates", self._parse)
        return set_forms.take(set_forms.from_lists(lists, Classes(self.classes.count), ""), codes)

    def _from_flat(self, cells: Any, offsets: Array) -> Ragged:
        try:
            indices = self._encode(cells)
        except InputError as error:
            raise InputError(error.problem, set_forms.row_at(offsets, error.row or 0)) from None
        return set_forms.from_offsets(indices, offsets, self.classes.count)

    def _bar_separated(self, texts: pa.Array) -> Ragged | None:
        """The usual spelling, without a step in Python; None if any row has another."""
        names = self._spelling.texts
        if texts.null_count or any(mark in name for name in names for mark in "|;,"):
            return None
        lists = pc.split_pattern(texts, "|")
        indices = pc.index_in(lists.flatten(), pa.array(names, pa.string()))
        if indices.null_count:
            return None
        offsets = set_forms.arrow_offsets(lists)
        return set_forms.from_offsets(indices.to_numpy(), offsets, self.classes.count)

    def _parse(self, text: str) -> list[int]:
        parts = split_labels(text, self._spelling)
        if len(parts) == self.classes.count > 2 and set(parts) <= {"0", "1"}:
            raise InputError(f"{brief(text)} looks like a mask; list the candidates' labels")
        return [self._column(part) for part in parts]


def label_array(labels: Sequence[Any]) -> pa.Array:
    one_type = len(set(map(type, labels))) == 1
    return pa.array(labels if one_type else [*map(as_text, labels)])


def as_arrow_vector(column: Any) -> pa.Array:
    if not isinstance(column, np.ndarray):
        return column
    if column.shape[1:] not in ((), (1,)):
        raise InputError(f"this must have one value per row, but has shape {column.shape}")
    try:
        return pa.array(column.ravel().astype(column.dtype.newbyteorder("="), copy=False))
    except (pa.ArrowException, UnicodeError):
        raise InputError(f"this must hold text or numbers, not {column.dtype}") from None


def _arrow(column: Any) -> pa.Array:
    """A vector of labels. NumPy's bytes are text."""
    is_bytes = isinstance(column, np.ndarray) and column.dtype.kind == "S"
    return as_arrow_vector(np.char.decode(column, errors="replace") if is_bytes else column)


def _map_distinct(column: Any, what: str, read: Callable[[str], Any]) -> tuple[Array, list[Any]]:
    """Reads each distinct value's text once. An error gets the first row that has the value."""
    codes, distinct = factorize(column, what)
    results = []
    for code, value in enumerate(distinct):
        try:
            results.append(read(as_text(value)))
        except InputError as error:
            raise InputError(error.problem, first_row_of(codes, code)) from None
    return codes, results


def as_groups(column: Any) -> pa.Array:
    """Groups as text, so that every format names them alike."""

    def name(text: str) -> str:
        if not text.strip():
            raise InputError("the group is missing; fill it in or drop the row")
        return text.strip()

    codes, names = _map_distinct(_arrow(column), "groups", name)
    return pa.DictionaryArray.from_arrays(codes, pa.array(names, pa.string()))


def discover(columns: Iterable[Any]) -> Classes:
    """The classes that some columns of candidates mention, in order."""
    found: set[str] = set()
    for column in columns:
        if isinstance(column, np.ndarray) and column.ndim == 2:
            return Classes(column.shape[1])
        if is_arrow_list(column := _arrow(column)):
            if pa.types.is_boolean(column.type.value_type):
                return Classes(len(column[0]))
            found.update(map(as_text, pc.unique(column.flatten()).drop_null().to_pylist()))
        else:
            texts = map(as_text, pc.unique(column).drop_null().to_pylist())
            found.update(label for text in texts for label in split_labels(text))
    numbered = all(text.isdecimal() and str(int(text)) == text for text in found)
    names = tuple(sorted(map(int, found)) if numbered else sorted(found))
    return Classes(len(names), names)
