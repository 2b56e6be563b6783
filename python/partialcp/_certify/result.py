"""The result of an audit or a gate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partialcp._inputs.classes import Classes
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.set_forms import offsets_of
from partialcp._native import Array, Ragged
from partialcp._rules.guarantee import Guarantee


@dataclass(frozen=True, eq=False, repr=False)
class CertifiedLabels:
    """A label for each row, and which of them are accepted. Arrays are in the input's order.

    Attributes:
        labels: Each row's best label, as the class's name, or the expert's where it was checked.
        confidence: The label's estimated probability; 1 where it was checked. It only ranks rows.
        accepted: Whether the guarantee covers the row. The other rows need review.
        checked: Whether an expert gave the label. Such rows are accepted.
        guarantee: The bound on the share of wrong labels among the accepted rows.
        classes: The label of each of the model's columns.
        index: The input's pandas index, or None.
    """

    __module__ = "partialcp"

    labels: Array
    confidence: NDArray[np.float64]
    accepted: NDArray[np.bool_]
    checked: NDArray[np.bool_]
    guarantee: Guarantee
    classes: list[Any]
    index: Any = None

    def __partialcp_index__(self) -> Any:
        return self.index

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        accepted, checked = int(self.accepted.sum()), int(self.checked.sum())
        return (
            f"<CertifiedLabels: {accepted - checked:,} accepted unseen, {checked:,} checked, "
            f"{len(self) - accepted:,} to review>"
        )


def class_names(classes: Classes, columns: Array) -> Array:
    """Returns the name of each column's class."""
    if classes.names is None:
        return columns.astype(np.int64)
    if set(map(type, classes.names)) in ({int}, {float}, {bool}):
        return np.asarray(np.array(classes.names)[columns])
    return np.asarray(np.fromiter(classes.names, object, classes.count)[columns])


def accepted_sets(
    columns: Array, accepted: Array, classes: Classes, index: Any = None
) -> LabelSets:
    sets = Ragged(columns[accepted], offsets_of(accepted), classes.count)
    return LabelSets._of(sets, classes, index=index)
