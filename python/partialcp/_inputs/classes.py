"""Which label belongs to which column."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partialcp import _core
from partialcp._errors import InputError, Keyword, Message, Wording, brief, preview
from partialcp._inputs.arrays import as_arrow, readable, unwrapped
from partialcp._inputs.matrix import Matrix
from partialcp._inputs.spelling import Spelling
from partialcp._inputs.vectors import (
    as_text,
    as_vector,
    distinct_values,
    factorize,
    first_row_of,
    is_missing,
    label_array,
    plain,
)
from partialcp._native import Array

Names = tuple[Hashable, ...]

_ABSTAIN = Wording("Votes.from_wide(..., abstain=-1)", "--abstain")


def abstain_keyword(label: str) -> Keyword:
    """Suggests making a label an abstention, with its text if that can be shown as it is."""
    return Keyword("abstain", label if label.isprintable() and len(label) <= 60 else None)


def as_names(classes: Any, what: str = "classes") -> Names:
    """Returns distinct labels in order, as plain Python values."""
    if isinstance(classes, str | bytes | Set | Mapping) or not isinstance(classes, Iterable):
        raise InputError(f"{what} must list the label of each column in order: {brief(classes)}")
    arrow = None if isinstance(classes, tuple | list) else as_arrow(classes)
    names = tuple(classes if arrow is None else arrow.to_pylist())
    # Integers and text are labels as they are, and asking each of a vocabulary is slow.
    if not set(map(type, names)) <= {int, str}:
        names = tuple(map(plain, names))
        for name in names:
            if not isinstance(name, Hashable) or is_missing(name):
                raise InputError(f"{brief(name)} in {what} is not a label; use text or numbers")
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"{what} repeats {preview(repeated)}; give each column its own label")
    return names


@dataclass(frozen=True)
class Classes:
    """The classes of a matrix. Without `names`, a label is its column's index."""

    count: int
    names: Names | None = None
    #: A data frame's own column names, where they are not the labels.
    columns: Names | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if not 1 <= self.count <= _core.MAX_CLASSES:
            raise InputError(f"got {self.count:,} classes; pass from 1 to {_core.MAX_CLASSES:,}")
        if self.names is not None and len(self.names) != self.count:
            raise InputError(
                f"classes has {len(self.names)} labels for {self.count} columns; "
                "give one label per column"
            )

    @classmethod
    def named(cls, labels: Any) -> Classes:
        """Builds the classes from the labels as a user lists them."""
        names = as_names(labels)
        return cls(len(names), names)

    @classmethod
    def found(cls, texts: list[str]) -> Classes:
        """Builds the classes from a file's labels. If all are plain numbers, they are integers."""
        are_numbers = all(text.isdecimal() and str(int(text)) == text for text in texts)
        return cls(len(texts), tuple(sorted(map(int, texts)) if are_numbers else texts))

    @classmethod
    def of(cls, matrix: Matrix, names: Names | None) -> Classes:
        """Returns the classes of a first batch, for which the user may have given `names`."""
        if matrix.names is None:
            return (
                cls(matrix.n_columns, names) if names is not None else _numbered(matrix.n_columns)
            )
        columns = as_names(matrix.names, "the data frame's header")
        if names is None:
            return cls(matrix.n_columns, columns)
        named = cls(matrix.n_columns, names)
        if named.matches_any(columns) or matrix.by_name_only:
            return named
        # `p_cat, p_dog` still say which class each column is. Any other header is renamed.
        stems = _without_affixes(list(map(as_text, columns)))
        if any(map(str.isdigit, stems)) or not named.matches_any(stems):
            return cls(named.count, names, columns)
        order = named.order(stems, "proba") or range(named.count)
        return cls(named.count, names, tuple(columns[at] for at in order))

    @property
    def labels(self) -> Sequence[Hashable]:
        return range(self.count) if self.names is None else self.names

    @cached_property
    def index(self) -> dict[Hashable, int]:
        return {name: at for at, name in enumerate(self.names or ())}

    @cached_property
    def in_arrow(self) -> Any:
        """The labels as an Arrow array."""
        return label_array(self.labels)

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {as_text(name): at for at, name in enumerate(self.labels)}

    def find(self, label: object) -> int | None:
        """Returns the column of a label, also where one side spells a number as text."""
        label = plain(label)
        if not isinstance(label, Hashable) or is_missing(label):
            return None
        if self.names is None and isinstance(label, int):
            return int(label) if 0 <= label < self.count else None
        found = self.index.get(label)
        return self._by_text.get(as_text(label)) if found is None else found

    @cached_property
    def _spelling(self) -> Spelling:
        return Spelling(self.labels)

    def find_column(self, name: object) -> int | None:
        """Returns the class that a column's name means, in any case and spacing."""
        found = self.find(name)
        if found is not None or not isinstance(name, str):
            return found
        return self._spelling.find(name)

    def matches_any(self, names: Iterable[object]) -> bool:
        return any(self.find_column(name) is not None for name in names)

    def column_of(self, label: object, row: int | None) -> int:
        found = self.find(label)
        if found is None:
            raise self.unknown(label, row)
        return found

    def unknown(self, label: object, row: int | None) -> InputError:
        shown = brief(plain(label))
        if self.names is None:
            known = f"a column index from 0 to {self.count - 1}"
            fix: str = Message("pass ", Keyword("classes"), " with the label of each column")
        else:
            known = f"one of the classes ({preview(self.names)})"
            fix = "correct it, or add its column"
        if isinstance(label, str) and any(mark in label for mark in "|;,["):
            fix = "split such text into a list of labels"
        if as_text(plain(label)) == "-1":
            fix = Message('if it stands for "abstain", say so with ', _ABSTAIN)
        return InputError(Message(f"label {shown} is not {known}; ", fix), row)

    def encode(self, labels: Any, what: str) -> NDArray[np.int32]:
        """Returns the column of each label in a vector."""
        labels = unwrapped(labels)
        arrow = as_arrow(labels)
        if arrow is None or (str(arrow.type).startswith(("int", "uint")) and not arrow.null_count):
            labels = as_vector(labels if arrow is None else arrow.to_numpy(), what)
            if labels.dtype.kind in "iu" and self.numbered:
                # As unsigned, a negative label is a huge one: one maximum checks both ends.
                wide = labels if labels.itemsize >= 4 else labels.astype(np.int32)
                if wide.view(wide.dtype.str.replace("i", "u")).max(initial=0) < self.count:
                    return readable(wide, np.int32)
        codes, distinct = factorize(labels, what)
        columns = [self.find(label) for label in distinct]
        if None in columns:
            row = first_row_of(np.array([column is None for column in columns])[codes], True)
            raise self.unknown(distinct[codes[row]], row)
        return np.array(columns, dtype=np.int32)[codes]

    def encode_some(self, labels: Any, what: str) -> NDArray[np.int32]:
        """As `encode`, with -1 where a label is missing, empty, or a -1 that is no class."""
        codes, distinct = distinct_values(labels, what)
        columns = [self.find(label) for label in distinct]
        for code, (label, column) in enumerate(zip(distinct, columns, strict=True)):
            if column is None and not (is_missing(label) or as_text(label).strip() in ("", "-1")):
                raise self.unknown(label, first_row_of(codes, code))
        return np.array([-1 if column is None else column for column in columns], np.int32)[codes]

    @cached_property
    def numbered(self) -> bool:
        return all(as_text(name) == str(at) for at, name in enumerate(self.names or ()))

    def order(self, names: Names | None, what: str) -> list[int] | None:
        """Returns where each class lies among columns of these names, or None if in order."""
        if names is None or names in (self.names, self.columns):
            return None
        spellings = [self] if self.columns is None else [self, Classes(self.count, self.columns)]
        for classes in spellings:
            found = list(map(classes.find_column, names))
            if len(names) == self.count == len(set(found) - {None}):
                order = np.argsort(np.array(found)).tolist()
                return None if order == sorted(order) else order
        if self.names is None:
            return None
        present = set(map(self.find_column, names))
        missing = [name for at, name in enumerate(self.names) if at not in present]
        extra = [name for name in names if self.find_column(name) is None]
        faults = [f"lacks {preview(missing)}"] if missing else []
        faults += [f"has the unknown {preview(extra)}"] if extra else []
        fix = "name one column after each class, or pass an array to pair columns by position"
        if missing and not extra and what != "proba":
            fix = "add a column for each class; for votes, Votes.from_counts needs none"
        raise InputError(f"{what} {' and '.join(faults) or 'repeats a column'}; {fix}")

    def reordered(self, values: Array, names: Names | None, what: str) -> Array:
        """Returns an array whose columns have these names, in the order of the classes."""
        order = self.order(names, what)
        return values if order is None else values[:, order]

    def align(self, matrix: Matrix, what: str) -> Matrix:
        """Returns the matrix with its columns in the order of these classes."""
        if matrix.by_name_only:
            if not self.matches_any(matrix.names or ()):
                raise InputError(
                    f"{what} names the classes {preview(matrix.names or ())}, and not "
                    f"{preview(self.labels)}; calibrate and predict with the same names"
                )
            matrix = matrix._replace(by_name_only=False)
        is_in_order = matrix.names in (None, self.names)
        order = None if is_in_order else self.order(matrix.names, what)
        if order is not None:
            columns = matrix.columns()
            if matrix.of_whole_tokens is not None:
                matrix = matrix._replace(of_whole_tokens=matrix.of_whole_tokens[:, order])
            return matrix._replace(values=[columns[at] for at in order])
        if matrix.n_columns != self.count:
            raise InputError(
                f"{what} has {matrix.n_columns} columns, but there are {self.count} classes; "
                "give one column per class"
            )
        return matrix


def _without_affixes(texts: list[str]) -> tuple[str, ...]:
    """Drops the words that all the texts start or end with."""
    start = _shared_words(texts)
    end = _shared_words([text[::-1] for text in texts])
    return tuple(text[start : len(text) - end] for text in texts)


def _shared_words(texts: list[str]) -> int:
    """Counts the characters that all the texts start with, up to the last break between words."""
    shared = takewhile(lambda pair: pair[0] == pair[1], zip(min(texts), max(texts), strict=False))
    return len(re.sub(r"[^\W_]+$", "", "".join(letter for letter, _ in shared)))


_numbered = lru_cache(maxsize=8)(Classes)
