"""Refuses columns that would be taken for classes and are none, or be left out and are some."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from partialcp._errors import InputError, Keyword, Message, brief
from partialcp._inputs.matrix import Matrix
from partialcp._inputs.spelling import loose
from partialcp.io._layout import COLUMNS, Roles
from partialcp.io._numbers import as_numbers
from partialcp.io._raw import Cells, Reader

_SNIFFED_ROWS = 1000
#: The roles that a column has only once it is named.
_ROLES = {loose(role): role for role, column in COLUMNS.items() if not column.usual_names}


def with_better_fix(error: InputError, name: str) -> InputError:
    """Returns the error of a column that holds no numbers, with the fix that its name suggests."""
    if loose(name) in _ROLES:
        fix = Message("name it with ", Keyword(_ROLES[loose(name)], name))
    elif name == ".pred_class":
        fix = Message("pass ", Keyword("class_prefix", ".pred_"))
    else:
        return error
    return InputError(Message(f"{brief(name)} does not look like a class column; ", fix), error.row)


def check(matrix: Matrix, logits: bool) -> None:
    """Logits have no sum that would show a column such as `epoch`, so its values must."""
    head = np.stack([column[:_SNIFFED_ROWS] for column in matrix.columns()]).astype(np.float64)
    with np.errstate(invalid="ignore"):
        sums_to_one = np.abs(head.sum(axis=0) - 1) <= 0.02
    if not logits and sums_to_one.mean() >= 0.5:
        return  # A row that does not is refused later, with its place.
    whole = (head == np.floor(head)).all(axis=1) & np.isfinite(head).all(axis=1)
    for at, name in enumerate(map(str, matrix.names or ())):
        counts_up = head.shape[1] >= 3 and whole[at] and (np.diff(head[at]) == 1).all()
        if loose(name) in _ROLES:
            what = "does not look like a class column"
            fix = Keyword(_ROLES[loose(name)], name)
        elif counts_up or (whole[at] and not whole.all()):
            # Rounded probabilities of a rare class are all 0, and their sum is checked later.
            if not logits and not head[at].any() and head.min() >= 0 and head.max() <= 1:
                continue
            what = "holds only whole numbers, unlike a class"
            fix = Keyword("ids", name)
        else:
            continue
        problem = Message(f"{brief(name)} {what}; name it with ", fix, " or ")
        fixes = Keyword("ignore", name), ", or list the classes with ", Keyword("classes")
        raise InputError(Message(problem, *fixes))


def refuse_other_classes(reopen: Callable[[], Reader], roles: Roles) -> None:
    """Reads the first rows of the spare columns. Logits that lack a class fail no sum."""
    names = list(roles.spare)
    cells = Cells()
    while names:
        try:
            reader = reopen()
            cells, place, _ = next(reader.batches(Roles(columns={"show": names})))
            break
        except InputError as error:  # A spare column need not be valid, nor be in every row.
            names.remove(str(error.column) if error.column in names else names[-1])
    for name, column in cells.items():
        values = np.zeros(0)
        with suppress(InputError):
            values = as_numbers(column[:_SNIFFED_ROWS], reader.header.decimal_comma)
        if values.dtype.kind == "f" and np.any(values > np.floor(values)):
            problem = f"the calibration has no class {brief(name)}, so no set could hold it; "
            problem += "calibrate with this model, or skip the column with "
            raise InputError(Message(problem, Keyword("ignore", name)), place=place(None))
