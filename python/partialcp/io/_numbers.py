"""Columns of numbers, also where they are typed as text."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partialcp._errors import InputError, Keyword, Message, brief, warn
from partialcp._inputs.arrays import Matrix, as_matrix, is_arrow_list
from partialcp._inputs.set_forms import arrow_offsets, row_at
from partialcp._rules.rank import first_true

_THOUSANDS = r"^-?[1-9]\d{0,2},\d{3}$"


def is_text(column: Any) -> bool:
    kind = getattr(column, "type", None)
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def as_numbers(column: Any, decimal_comma: bool) -> Any:
    """A column with one number per row, as a NumPy array."""
    if isinstance(column, np.ndarray):
        if column.ndim != 1:
            mend = Keyword("proba", "scores")
            raise InputError(Message("this is a matrix; name the one to use, such as ", mend))
        return column
    if is_text(column):
        column = _parse(column.cast(pa.string()), decimal_comma)
    elif pa.types.is_decimal(column.type) or pa.types.is_null(column.type):
        column = column.cast(pa.string()).cast(pa.float64())
    return column.to_numpy(zero_copy_only=False)


def _parse(texts: pa.Array, decimal_comma: bool) -> pa.Array:
    try:
        return texts.cast(pa.float64())
    except pa.ArrowInvalid:
        pass
    tidy = pc.utf8_trim_whitespace(texts)
    _refuse_thousands(tidy, decimal_comma)
    for typed, meant in ((",", "."), ("\N{MINUS SIGN}", "-"), (r"[\s\x{a0}\x{202f}]*%$", "e-2")):
        tidy = pc.replace_substring_regex(tidy, typed, meant)

    def fails(count: int) -> bool:
        try:
            tidy[:count].cast(pa.float64())
        except pa.ArrowInvalid:
            return True
        return False

    if not fails(len(tidy)):
        return tidy.cast(pa.float64())
    row = first_true(fails, 1, len(tidy)) - 1
    if not (cell := texts[row].as_py()).strip():
        raise InputError("the cell is empty; fill it in or drop the row", row)
    problem = f"{brief(cell)} is not a number; correct it, or skip the column with "
    raise InputError(Message(problem, Keyword("ignore")), row)


def _refuse_thousands(texts: pa.Array, decimal_comma: bool) -> None:
    """A comma is a decimal mark unless the column leaves that in doubt."""
    commas, points = (pc.match_substring_regex(texts, rf"\d{mark}\d") for mark in (",", r"\."))
    if not pc.any(commas).as_py():
        return
    doubtful = pc.match_substring_regex(texts, _THOUSANDS)
    if pc.any(points).as_py():
        doubtful = pc.match_substring_regex(texts, _THOUSANDS.replace(",", "[,.]"))
    elif decimal_comma or pc.sum(doubtful).as_py() < pc.sum(commas).as_py():
        return
    if (row := pc.index(doubtful, True).as_py()) >= 0:
        raise InputError(
            f"{brief(texts[row].as_py())} could hold a decimal mark or a thousands separator; "
            "write numbers with a decimal point and no separator",
            row,
        )


def check_for_row_numbers(matrix: Matrix) -> None:
    """R and databases write a column that counts the rows, which would pass for a logit."""
    head = np.stack([column[:100] for column in matrix.columns()]).astype(np.float64)
    whole = (head == np.floor(head)).all(axis=1) & np.isfinite(head).all(axis=1)
    for at in np.flatnonzero(whole):
        rises = len(own := head[at]) >= 3 and (np.diff(own) == 1).all()
        if rises or (not whole.all() and len(np.unique(own)) == len(own) >= 20):
            name = str((matrix.names or ())[at])
            problem = f"{brief(name)} numbers the rows, and is no class; name it with "
            problem = Message(problem, Keyword("ids", name), " or ", Keyword("ignore", name))
            if np.allclose(np.delete(head, at, 0).sum(axis=0), 1, atol=0.02):
                raise InputError(problem)
            warn(Message("it seems that ", problem))
            return


def as_packed(column: Any, what: str) -> Matrix:
    """A column with a list of numbers per row."""
    if isinstance(column, np.ndarray):
        return as_matrix(column.reshape(len(column), -1) if column.ndim > 2 else column, what)
    if pa.types.is_struct(column.type):
        names = [field.name for field in column.type]
        return as_matrix(pa.record_batch(column.flatten(), names), what)
    if is_text(column):
        bare = pc.utf8_trim(column.cast(pa.string()), " \t\n[]()")
        # Where semicolons or bars separate, a comma is a decimal mark.
        marked = pc.any(pc.match_substring_regex(bare, "[;|]")).as_py()
        column = pc.split_pattern_regex(bare, r"\s*[;|]\s*" if marked else r"\s*,\s*|\s+")
    if not is_arrow_list(column):
        raise InputError(f"{what} must hold a list of numbers in each row, not {column.type}")
    if is_text(cells := column.flatten()):
        offsets = arrow_offsets(column)
        try:
            column = pa.LargeListArray.from_arrays(offsets, _parse(cells.cast(pa.string()), True))
        except InputError as error:
            raise InputError(error.problem, row_at(offsets, error.row or 0)) from None
    return as_matrix(column, what)
