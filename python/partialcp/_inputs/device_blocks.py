"""Cuts a batch into blocks, so that a large tensor on a GPU is never copied to the host whole."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from partialcp._inputs.arrays import is_a, is_sparse
from partialcp._inputs.batch import FIELDS, Batch, as_chunk
from partialcp._inputs.join import Joined, joined
from partialcp._inputs.prepared import aligned
from partialcp._inputs.votes import Votes

BLOCK_CELLS = 1 << 25


def is_large_on_device(proba: Any) -> bool:
    is_on_device = getattr(proba, "is_cpu", None) is False and is_a(proba, "torch", "Tensor")
    return bool(is_on_device and proba.ndim == 2 and len(proba) > _block_rows(proba))


def device_blocks(batch: Batch) -> Iterator[Batch]:
    """Yields each block of rows. Its tensor is still a view."""
    batch = aligned(batch)
    fields = {name: _sliceable(getattr(batch, name), batch) for name in ("proba", *FIELDS)}
    n_rows = len(batch.proba)
    step = _block_rows(batch.proba)
    for start in range(0, n_rows, step):
        # The last block takes all that is left, so that a field with too many rows is refused.
        rows = slice(start, start + step if start + step < n_rows else None)
        block = replace(batch, **{name: _take(cells, rows) for name, cells in fields.items()})
        yield as_chunk(block, batch._place.first_row + start)


def _block_rows(proba: Any) -> int:
    return max(1, BLOCK_CELLS // max(1, int(proba.shape[1])))


def _sliceable(cells: Any, batch: Batch) -> Any:
    if isinstance(cells, Votes) and cells is batch.candidates:
        return joined(cells, batch.proba, batch.ids)
    if is_a(cells, "pandas", "DataFrame", "Series"):
        return cells.iloc
    if isinstance(cells, Iterator):
        return list(cells)
    return cells.tocsr() if is_sparse(cells) else cells


def _take(cells: Any, rows: slice) -> Any:
    if not isinstance(cells, Joined):
        return None if cells is None else cells[rows]
    start, end, _ = rows.indices(cells.n_rows)
    return cells.between(start, end - start)
