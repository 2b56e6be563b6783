"""Columns that were taken for classes for want of another role, and do not look like any."""

from __future__ import annotations

import numpy as np

from partialcp._errors import InputError, Keyword, Message, brief, warn
from partialcp._inputs.matrix import Matrix
from partialcp._native import Array
from partialcp.io._layout import COLUMNS
from partialcp.io._spelling import loose

_SNIFFED_ROWS = 100
#: The roles that a column has only once it is named.
_ROLES = {loose(role): role for role, column in COLUMNS.items() if not column.usual_names}


def explained(error: InputError, name: str) -> InputError:
    """For a column that holds no numbers: the error, with a better mend if its name gives one."""
    if loose(name) in _ROLES:
        mend = Message("name it with ", Keyword(_ROLES[loose(name)], name))
    elif name == ".pred_class":
        mend = Message("pass ", Keyword("class_prefix", ".pred_"))
    else:
        return error
    return InputError(Message("this column is no class; ", mend), error.row, name)


def check(matrix: Matrix) -> None:
    """Among probabilities such a column is an error. Among logits, one can only suspect it."""
    head = np.stack([column[:_SNIFFED_ROWS] for column in matrix.columns()]).astype(np.float64)
    if _sum_to_one(head):
        return
    whole = (head == np.floor(head)).all(axis=1) & np.isfinite(head).all(axis=1)
    for at, name in enumerate(map(str, matrix.names or ())):
        if whole[at] and _numbers_rows(head[at], among_fractions=not whole.all()):
            what, mend = "numbers the rows, and is no class", Keyword("ids", name)
        elif loose(name) in _ROLES:
            what, mend = "is no class", Keyword(_ROLES[loose(name)], name)
        else:
            continue
        problem = Message(
            f"{brief(name)} {what}; name it with ", mend, " or ", Keyword("ignore", name)
        )
        if _sum_to_one(np.delete(head, at, 0)):
            raise InputError(problem)
        warn(Message("it seems that ", problem))
        return


def _sum_to_one(columns: Array) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(np.allclose(columns.sum(axis=0), 1, atol=0.02))


def _numbers_rows(values: Array, among_fractions: bool) -> bool:
    """As R and databases do: in order, or shuffled with the rows."""
    if len(values) >= 3 and (np.diff(values) == 1).all():
        return True
    return among_fractions and len(np.unique(values)) == len(values) >= 20
