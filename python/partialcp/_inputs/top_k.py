"""The few most probable classes of each row, as inference servers return them."""

from __future__ import annotations

from typing import Any

import numpy as np

from partialcp._checks import as_count
from partialcp._errors import InputError, Keyword, Message
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import as_array, as_arrow, is_arrow_list, to_column, unwrapped
from partialcp._inputs.matrix import Matrix, as_matrix
from partialcp._inputs.row_names import align_rows, is_default, row_names
from partialcp._native import Array

_SNIFFED_ROWS = 4096


class TopK:
    """Each row's best classes with their log-probabilities. It serves wherever `proba` does.

    Every class that is not among a row's best `k` scores worse than all that are, so cost follows
    `k` and not `n_classes`. A calibration keeps its `k`, and prediction must list as many.

    Args:
        indices: Each row's class indices, in any order: a matrix, or a column of lists. -1 pads.
        logprobs: Their natural log-probabilities, as they are and not renormalised.
        n_classes: The size of the vocabulary.
        k: How many you asked the server for. Some servers add the true token to the best `k`, and
            counting it would leak the label. Without `k`, or if some row is shorter, calibration
            allows for that, and sets are larger.

    Examples:
        >>> best = np.argsort(-proba)[:, :2]
        >>> top = partialcp.TopK(best, np.log(np.take_along_axis(proba, best, 1)), n_classes=3, k=2)
        >>> partialcp.calibrate(top, labels, alpha=0.2).n_rows
        1000
    """

    __module__ = "partialcp"

    def __init__(
        self, indices: Any, logprobs: Any, n_classes: int, *, k: int | None = None
    ) -> None:
        indices, logprobs = align_rows(indices=indices, logprobs=logprobs).values()
        self._index = row_names(indices)
        listed = _padded(indices, -1, "indices")
        values = as_matrix(_padded(logprobs, -np.inf, "logprobs"), "logprobs")
        listed = as_array(listed, "indices")
        if listed.dtype.kind not in "iu":
            raise InputError(
                f"indices must hold whole numbers, not {listed.dtype}; they come first"
            )
        shape = (values.n_rows, values.n_columns)
        if listed.shape != shape:
            raise InputError(
                f"indices has shape {listed.shape} but logprobs {shape}; give one each"
            )
        self._matrix = values._replace(
            n_columns=as_count(n_classes, "n_classes", 1),
            names=None,
            indices=np.require(listed, listed.dtype.newbyteorder("="), "A"),
            k=None if k is None else as_count(k, "k", 1),
        )

    def __len__(self) -> int:
        return self._matrix.n_rows

    def __getitem__(self, rows: slice | Array) -> TopK:
        part = TopK.__new__(TopK)
        part._matrix = self._matrix.take(rows)
        unnamed = self._index is None or is_default(self._index)
        part._index = None if unnamed else self._index[rows]
        return part

    def __partialcp_index__(self) -> Any:
        return self._index

    def __partialcp_matrix__(self) -> Matrix:
        return self._matrix

    def __repr__(self) -> str:
        return f"<TopK: {len(self):,} rows, {self._matrix.n_columns:,} classes>"


def _padded(rows: Any, filler: float, what: str) -> Any:
    """Returns lists of any lengths as a matrix. A matrix stays as it is."""
    rows = unwrapped(rows)
    if isinstance(rows, list | tuple) or getattr(rows, "dtype", None) == np.dtype(object):
        rows = to_column(rows, f"{what} must hold a list of numbers per row")
    lists = as_arrow(rows)
    if lists is None or not is_arrow_list(lists):
        return rows
    sizes = np.diff(set_forms.arrow_offsets(lists))
    cells = lists.flatten().to_numpy(zero_copy_only=False)
    width = int(sizes.max(initial=1))
    if len(cells) == len(sizes) * width:
        return cells.reshape(len(sizes), width)
    kind = (
        np.int64 if cells.dtype.kind in "iu" and np.isfinite(filler) else np.result_type(cells, 1.0)
    )
    matrix = np.full((len(sizes), width), filler, kind)
    matrix[np.arange(width) < sizes[:, None]] = cells
    return matrix


def with_k(matrix: Matrix, k: int | None = None) -> Matrix:
    """Settles how many of a row's classes count: `k` if it is known, or else all that it lists."""
    assert matrix.indices is not None
    width = matrix.indices.shape[1]
    if k is None:
        return matrix._replace(k=matrix.k or width)
    if matrix.k != k and (matrix.k is not None or (width < k and matrix.n_rows)):
        problem = f"calibration took each row's best {k} classes, not {matrix.k or width}; list {k}"
        if matrix.k is None:
            problem = Message(problem, ", or if the server had no more, pass ", Keyword("k", k))
        raise InputError(problem)
    return matrix._replace(k=k)


def to_calibrate(matrix: Matrix, k: int | None, may_leak: bool = False) -> Matrix:
    """As `with_k`, and notes whether keeping the best `k` could keep a true token that was added.

    It cannot if the user stated `k`, and every row lists that many. `may_leak` says that other
    rows of the same calibration have shown otherwise.
    """
    assert matrix.indices is not None
    if matrix.k is None and k is None:
        _require_even_lists(matrix)
    may_leak = may_leak or matrix.k is None or _has_short_rows(matrix, matrix.k)
    return with_k(matrix, k)._replace(may_leak=may_leak)


def _require_even_lists(matrix: Matrix) -> None:
    assert matrix.indices is not None
    if matrix.indices.min(initial=0) < 0:
        problem = "rows list different numbers of classes"
    elif (_distinct_counts(matrix) < _entries(_spaced(matrix)).sum(axis=1)).any():
        problem = "a row lists one class twice"
    else:
        return
    problem += ", as when a server adds the true token, which leaks the label; say how many you "
    raise InputError(Message(problem, "asked for with ", Keyword("k")))


def _has_short_rows(matrix: Matrix, k: int) -> bool:
    assert matrix.indices is not None
    if not matrix.indices.size:
        return bool(matrix.n_rows)
    unpadded = matrix.indices.min() >= 0 and matrix._replace(indices=None).dense().min() > -np.inf
    fewest = matrix.indices.shape[1] if unpadded else _entries(matrix).sum(axis=1).min()
    return bool(fewest < k or _distinct_counts(matrix).min() < k)


def _entries(matrix: Matrix) -> Array:
    """Returns which cells are no padding."""
    assert matrix.indices is not None
    return np.asarray((matrix.indices >= 0) & (matrix._replace(indices=None).dense() != -np.inf))


def _spaced(matrix: Matrix) -> Matrix:
    return matrix.take(slice(None, None, max(1, matrix.n_rows // _SNIFFED_ROWS)))


def _distinct_counts(matrix: Matrix) -> Array:
    """Counts the different classes in each of some evenly spaced rows."""
    some = _spaced(matrix)
    assert some.indices is not None
    classes = np.sort(np.where(_entries(some), some.indices.astype(np.int64), -1))
    return np.asarray(np.count_nonzero(np.diff(classes, prepend=-1), axis=1))
