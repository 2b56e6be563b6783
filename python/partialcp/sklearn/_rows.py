"""Features and candidates as scikit-learn's callers pass them."""

from __future__ import annotations

import math
from collections.abc import Sized
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import column_or_1d

from partialcp._errors import InputError
from partialcp._inputs.classes import Classes
from partialcp._inputs.join import Joined, joined
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.row_names import row_names
from partialcp._inputs.votes import Votes
from partialcp._native import Array
from partialcp._training.targets import as_targets, classes_of, paired, require_paired

# More fractional labels than this, and than half of the rows, are measurements.
_MOST_FRACTIONS = 20


def n_rows_of(X: Any) -> int:
    sized = X if hasattr(X, "shape") or isinstance(X, Sized) else np.asarray(X)
    return int(sized.shape[0]) if hasattr(sized, "shape") else len(sized)


def with_index_of(X: Any, outputs: Array) -> Any:
    """Gives the outputs the names of the features' rows, by which other fields are aligned."""
    index = row_names(X)
    if index is None:
        return outputs
    import pandas as pd

    return pd.DataFrame(outputs, index, copy=False)


def calibrated_rows(X: Any, y: Any, ids: Any) -> tuple[Any, Any]:
    """Returns the features of the rows that calibrate, and the candidates joined to them."""
    if isinstance(y, Votes):
        y = joined(y, X, ids)
        if isinstance(y, Joined):
            X = _safe_indexing(indexable(X)[0], y.rows)
    return X, y


def candidates_to_fit(X: Any, y: Any, given_classes: Any) -> tuple[Any, Any, Classes]:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None")
    if isinstance(y, np.ndarray) and y.dtype.kind == "c":
        raise InputError("Complex data not supported; give each row's labels")
    X, y = paired(X, y)
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,) and not (y == 1).all():
        y = column_or_1d(y, warn=True)
    if given_classes is not None:
        return X, y, Classes.named(given_classes)
    classes = classes_of(y)
    labels = classes.names or ()
    fractions = [label for label in labels if isinstance(label, float) and not label.is_integer()]
    if any(map(math.isinf, fractions)):
        raise InputError("Input y contains infinity; give each row's labels")
    if len(fractions) > max(_MOST_FRACTIONS, n_rows_of(X) / 2):
        raise InputError("y is continuous, with a new label in most rows; give classes")
    return X, y, classes


def scored_rows(outputs: Array, y: Any, labels: Array) -> tuple[Array, LabelSets]:
    """Returns outputs and candidates over the same classes.

    A fold may mention a rare label that its model never met, which gets an output of 0.
    """
    classes = Classes.named(labels)
    try:
        sets = as_targets(y, classes).sets
    except InputError:
        mentioned = classes_of(y).names or ()
        new = [label for label in mentioned if classes.find(label) is None]
        if len(new) in (0, len(mentioned)):
            raise
        sets = as_targets(y, Classes.named([*classes.labels, *new])).sets
        outputs = np.pad(outputs, [(0, 0), (0, len(new))])
    require_paired(len(outputs), sets)
    return outputs, sets
