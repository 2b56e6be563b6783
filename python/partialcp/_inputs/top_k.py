"""The few most probable classes of each row, as inference servers return them."""

from __future__ import annotations

from typing import Any

import numpy as np

from partialcp._checks import as_count
from partialcp._errors import InputError, Keyword, Message
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import as_array, as_arrow, is_arrow_list, unwrapped
from partialcp._inputs.matrix import Matrix, as_matrix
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
        k: How many count. Give it where rows differ in length: some servers add the sampled or
            true token to the best `k`, and counting it would leak the label.
    """

    __module__ = "partialcp"

    def __init__(
        self, indices: Any, logprobs: Any, n_classes: int, *, k: int | None = None
    ) -> None:
        listed = _padded(indices, -1, "indices")
        values = as_matrix(_padded(logprobs, -np.inf, "logprobs"), "logprobs")
        if (listed := as_array(listed, "indices")).dtype.kind not in "iu":
            raise InputError(
                f"indices must hold whole numbers, not {listed.dtype}; they come first"
            )
        if listed.shape != (shape := (values.n_rows, values.n_columns)):
            raise InputError(
                f"indices has shape {listed.shape} but logprobs {shape}; give one each"
            )
        if (k := None if k is None else as_count(k, "k", 1)) and k > shape[1] and shape[0]:
            raise InputError(f"k is {k}, but rows list only {shape[1]} classes; ask for more")
        self._matrix = values._replace(
            n_columns=as_count(n_classes, "n_classes", 1),
            names=None,
            indices=np.require(listed, listed.dtype.newbyteorder("="), "A"),
            k=k,
        )

    def __len__(self) -> int:
        return self._matrix.n_rows

    def __getitem__(self, rows: slice | Array) -> TopK:
        part = TopK.__new__(TopK)
        part._matrix = self._matrix.take(rows)
        return part

    def __partialcp_matrix__(self) -> Matrix:
        return self._matrix

    def __repr__(self) -> str:
        return f"<TopK: {len(self):,} rows, {self._matrix.n_columns:,} classes>"


def _padded(rows: Any, filler: float, what: str) -> Any:
    """Lists of any lengths as a matrix. A matrix stays as it is."""
    rows = unwrapped(rows)
    if isinstance(rows, list | tuple) or getattr(rows, "dtype", None) == np.dtype(object):
        import pyarrow as pa

        try:
            rows = pa.array([row.tolist() if hasattr(row, "tolist") else row for row in rows])
        except pa.ArrowException as error:
            raise InputError(f"{what} must hold a list of numbers per row ({error})") from None
    if (lists := as_arrow(rows)) is None or not is_arrow_list(lists):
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
    if k is not None:
        if matrix.k not in (None, k) or (width < k and matrix.n_rows):
            found = matrix.k or width
            raise InputError(f"calibration took each row's best {k} classes, not {found}; list {k}")
        return matrix._replace(k=k)
    if matrix.k is not None:
        return matrix
    some = np.sort(matrix.indices[:: max(1, matrix.n_rows // _SNIFFED_ROWS)])
    if matrix.indices.min(initial=0) < 0 or not np.diff(some).all():
        problem = (
            "rows list different numbers of classes, as when a server adds the true token, which "
            "leaks the label; say how many you asked for with "
        )
        raise InputError(Message(problem, Keyword("k")))
    return matrix._replace(k=width)
