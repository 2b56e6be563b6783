"""Refuses calibration rows that the model was trained on."""

from __future__ import annotations

from typing import Any

import numpy as np

from partialcp import _core
from partialcp._errors import AssumptionError
from partialcp._inputs.arrays import frame_columns, is_sparse
from partialcp._native import Array

_FALSE_ALARMS = 1e-4
_BLOCK_CELLS = 1 << 20


def row_keys(features: Any) -> Array:
    """A 64-bit hash of each row, whatever holds it. Saved models keep these: never change it."""
    if is_sparse(features):
        cells = features.tocoo()
        keys = np.zeros(cells.shape[0], np.uint64)
        np.add.at(keys, cells.row, _cell_keys(cells.data, cells.col))
        return keys
    frame = frame_columns(features)
    if frame:
        features = np.column_stack(frame[1])
    rows = np.asarray(features, object if isinstance(features, list | tuple) else None)
    rows = rows.reshape(len(rows), -1)
    try:
        numbers = rows if rows.dtype.kind in "biuf" else rows.astype(float)
    except (TypeError, ValueError):
        return np.asarray(_core.text_ids(list(map(repr, rows.tolist()))))
    blocks = np.array_split(numbers, 1 + numbers.size // _BLOCK_CELLS)
    columns = np.arange(numbers.shape[1])
    return np.concatenate([_cell_keys(block, columns).sum(axis=1) for block in blocks])


def _cell_keys(values: Array, columns: Array) -> Array:
    """Hashes each cell as float32, so that a copy in either precision matches. A zero gives 0."""
    with np.errstate(over="ignore"):
        keys = (values.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64)
    keys |= (keys != 0) * (columns.astype(np.uint64) << np.uint64(32))
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        keys *= np.uint64(multiplier)
        keys ^= keys >> np.uint64(31)
    return np.asarray(keys)


class Overlap:
    """Counts the rows that equal a training row, given the training rows' keys."""

    def __init__(self, trained: Array) -> None:
        self._keys, counts = np.unique(trained, return_counts=True)
        self._n_single = int((counts == 1).sum())
        self._n_repeated = int(counts[counts > 1].sum())
        self._n_rows = self._n_seen = 0

    def add(self, features: Any) -> Overlap:
        """Counts one batch of calibration rows. Give each row once."""
        if len(self._keys):
            keys = row_keys(features)
            nearest = self._keys.take(np.searchsorted(self._keys, keys), mode="clip")
            self._n_rows += len(keys)
            self._n_seen += int((nearest == keys).sum())
        return self

    def check(self) -> None:
        """Refuses the rows if chance cannot explain the overlap. Call it after the last batch.

        A fresh row equals a training row about as often as a training row equals another.
        """
        if not self._n_seen:
            return
        from scipy.stats import betabinom

        # Repeats come in pairs, so each is half a piece of evidence.
        chance = betabinom(self._n_rows, self._n_repeated / 2 + 1, self._n_single / 2 + 0.5)
        if chance.sf(self._n_seen - 1) <= _FALSE_ALARMS:
            raise AssumptionError(
                f"{self._n_seen:,} of the {self._n_rows:,} calibration rows are training rows, on "
                "which the model is better than on new ones; calibrate on rows that it has not seen"
            )
