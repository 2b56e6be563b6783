"""Reads columns with one value per row: ids, groups and single labels."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from partialcp._errors import InputError, brief, warn
from partialcp._inputs.arrays import to_column
from partialcp._inputs.spelling import loose
from partialcp._inputs.vectors import as_text, distinct_values, first_row_of, is_missing
from partialcp._native import Array
from partialcp.io._threads import in_turn

NOT_A_VECTOR = "this must hold text or numbers"


def label_vector(column: Any) -> pa.Array:
    """Returns a vector of labels. NumPy's bytes are text."""
    if isinstance(column, np.ndarray) and column.dtype.kind == "S":
        column = np.char.decode(column, errors="replace")
    return to_column(column, NOT_A_VECTOR)


def map_distinct(column: Any, read: Callable[[str], Any]) -> tuple[Array, list[Any]]:
    """Reads each distinct value's text once. An error gets the first row that has the value."""
    column = column.to_pylist() if isinstance(column, pa.ExtensionArray) else column
    codes, distinct = distinct_values(column, "this column")
    results = []
    for code, value in enumerate(distinct):
        try:
            results.append(read("" if is_missing(value) else as_text(value)))
        except InputError as error:
            raise InputError(error.problem, first_row_of(codes, code)) from None
    return codes, results


class GroupNames:
    """Reads groups as text, so that every format names them alike."""

    def __init__(self) -> None:
        self._seen: set[str] = set()
        self._by_loose: dict[str, str] = {}

    def __call__(self, column: Any) -> pa.Array:
        codes, names = map_distinct(label_vector(column), _group_name)
        in_turn(partial(self._warn_of_twins, names))
        return pa.DictionaryArray.from_arrays(codes, pa.array(names, pa.string()))

    def _warn_of_twins(self, names: list[str]) -> None:
        for name in names:
            if name in self._seen:
                continue
            self._seen.add(name)
            other = self._by_loose.setdefault(loose(name).rstrip("."), name)
            if other != name:
                both = f"{brief(other)} and {brief(name)}"
                if normalize("NFC", other) == normalize("NFC", name):  # They look the same.
                    both = both.encode("ascii", "backslashreplace").decode()
                warn(f"{both} are two groups; spell them alike if one")


def _group_name(text: str) -> str:
    name = text.strip()
    if not name:
        raise InputError("the group is missing; fill it in or drop the row")
    return name
