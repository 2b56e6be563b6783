"""Which label belongs to which column."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partialcp import _core
from partialcp._errors import InputError, Keyword, Message, Wording, brief, preview
from partialcp._inputs.arrays import as_arrow, readable, unwrapped
from partialcp._inputs.matrix import Matrix
from partialcp._inputs.vectors import (
    as_text,
    as_vector,
    distinct_values,
    factorize,
    first_row_of,
    is_missing,
    plain,
)
from partialcp._native import Array

Names = tuple[Hashable, ...]

_ABSTAIN = Wording("Votes.from_wide(..., abstain=-1)", "--abstain")


def as_names(classes: Any, what: str = "classes") -> Names:
    """Distinct labels in order, as Python's own values."""
    if isinstance(classes, str | bytes | Set | Mapping) or not isinstance(classes, Iterable):
        raise InputError(f"{what} must list the label of each column in order: {brief(classes)}")
    arrow = as_arrow(classes)
    names = tuple(map(plain, classes if arrow is None else arrow.to_pylist()))
    for name in names:
        if not isinstance(name, Hashable) or is_missing(name):
            raise InputError(f"{brief(name)} in {what} is not a label; use text or numbers")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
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
        """From the labels as a user lists them."""
        names = as_names(labels)
        return cls(len(names), names)

    @classmethod
    def of(cls, matrix: Matrix, names: Names | None) -> Classes:
        """The classes of a first batch, for which the user may have given `names`."""
        if matrix.names is None:
            return (
                cls(matrix.n_columns, names) if names is not None else _numbered(matrix.n_columns)
            )
        columns = as_names(matrix.names, "the data frame's header")
        if names is None:
            count = matrix.n_columns
            return cls(count, columns) if matrix.labelling else cls(count, None, columns)
        named = cls(matrix.n_columns, names)
        relabels = all(named.find(column) is None for column in columns)
        return cls(matrix.n_columns, names, columns) if relabels else named

    @property
    def labels(self) -> Sequence[Hashable]:
        return range(self.count) if self.names is None else self.names

    @cached_property
    def index(self) -> dict[Hashable, int]:
        return {name: at for at, name in enumerate(self.names or ())}

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {as_text(name): at for at, name in enumerate(self.labels)}

    def find(self, label: object) -> int | None:
        """The column of a label, also where one side spells a number as text."""
        if not isinstance(label := plain(label), Hashable) or is_missing(label):
            return None
        if self.names is None and isinstance(label, int):
            return int(label) if 0 <= label < self.count else None
        found = self.index.get(label)
        return self._by_text.get(as_text(label)) if found is None else found

    def column_of(self, label: object, row: int | None) -> int:
        if (found := self.find(label)) is None:
            raise self.unknown(label, row)
        return found

    def unknown(self, label: object, row: int | None) -> InputError:
        shown = brief(plain(label))
        if self.names is None:
            known = f"a column index from 0 to {self.count - 1}"
            mend: str = Message("pass ", Keyword("classes"), " with the label of each column")
        else:
            known = f"one of the classes ({preview(self.names)})"
            mend = "correct it, or add its column"
        if isinstance(label, str) and any(mark in label for mark in "|;,["):
            mend = "split such text into a list of labels"
        if as_text(plain(label)) == "-1":
            mend = Message('if it stands for "abstain", say so with ', _ABSTAIN)
        return InputError(Message(f"label {shown} is not {known}; ", mend), row)

    def encode(self, labels: Any, what: str) -> NDArray[np.int32]:
        """The column of each label in a vector."""
        arrow = as_arrow(labels := unwrapped(labels))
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
        """Where each class lies among columns of these names; None to take them as they come."""
        if names is None or names in (self.names, self.columns):
            return None
        spellings = [self] if self.columns is None else [self, Classes(self.count, self.columns)]
        for classes in spellings:
            found = [classes.find(name) for name in names]
            if len(names) == self.count == len(set(found) - {None}):
                order = np.argsort(np.array(found)).tolist()
                return None if order == sorted(order) else order
        if self.names is None:
            return None
        present = {self.find(name) for name in names}
        missing = [name for at, name in enumerate(self.names) if at not in present]
        extra = [name for name in names if self.find(name) is None]
        faults = [f"lacks {preview(missing)}"] if missing else []
        faults += [f"has the unknown {preview(extra)}"] if extra else []
        raise InputError(
            f"{what} {' and '.join(faults) or 'repeats a column'}; name one column after each "
            "class, or pass an array to pair columns by position"
        )

    def spread(self, values: Array, names: Names | None, what: str) -> Array:
        """Columns of votes in the order of these classes. One that nobody chose may be absent."""
        places = [self.find(name) for name in names or ()]
        if not 0 < len(places) == len(set(places) - {None}) < self.count:
            return values if (order := self.order(names, what)) is None else values[:, order]
        filled = np.zeros((len(values), self.count), values.dtype)
        filled[:, np.array(places)] = values
        return filled

    def align(self, matrix: Matrix, what: str) -> Matrix:
        """The matrix with its columns in the order of these classes."""
        if (order := self.order(matrix.names, what)) is not None:
            columns = matrix.columns()
            return matrix._replace(values=[columns[at] for at in order])
        if matrix.n_columns != self.count:
            raise InputError(
                f"{what} has {matrix.n_columns} columns, but there are {self.count} classes; "
                "give one column per class"
            )
        return matrix


_numbered = lru_cache(maxsize=8)(Classes)
