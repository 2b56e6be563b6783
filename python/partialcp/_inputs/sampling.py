"""Random samples of a stream's rows, by their hashes: in one pass, and in flat memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from partialcp import _core
from partialcp._inputs.arrays import is_sparse
from partialcp._inputs.ids import NO_BOUND, smallest_keys
from partialcp._inputs.votes import Votes, concatenated
from partialcp._native import Array

# The bounds tighten after each block, so that few of the later rows are sorted.
_BLOCK = 1 << 17

#: Arrays, `Votes` or SciPy's compressed rows, all of one length.
SampledColumns = dict[str, Any]


class FirstRows:
    """Keeps the rows with the smallest keys. `quota` gives how many, for a group's code."""

    def __init__(self, quota: Callable[[int], int]) -> None:
        self._quota = quota
        self._quotas = np.zeros(0, np.int64)
        self._bounds = np.zeros(0, np.uint64)
        self._parts: list[SampledColumns] = []
        self._n_sorted = self._n_added = 0

    def offer(self, keys: Array, codes: Array, gather: Callable[[Array], SampledColumns]) -> None:
        """Considers more rows. `gather` gives the columns of the few that may be kept."""
        new = list(map(self._quota, range(len(self._quotas), int(codes.max(initial=0)) + 1)))
        if new:
            self._quotas = np.append(self._quotas, new)
            self._bounds = np.append(self._bounds, np.full(len(new), NO_BOUND, np.uint64))
        for start in range(0, len(keys), _BLOCK):
            block = slice(start, start + _BLOCK)
            bounds = self._bounds[codes[block]] if len(self._bounds) > 1 else self._bounds[0]
            rows = start + np.flatnonzero(keys[block] <= bounds)
            rows = rows[self._first(keys[rows], codes[rows])]
            if len(rows):
                self._parts.append({"keys": keys[rows], "codes": codes[rows], **gather(rows)})
                self._n_added += len(rows)
            # Sorting only when the rows have doubled keeps a large quota from costing its square.
            if self._n_added > self._n_sorted:
                self.held()

    def held(self) -> SampledColumns:
        """Returns the kept rows by group and key: `keys`, `codes`, and all that was gathered."""
        parts = self._parts
        if not parts:
            return {}
        names = [name for name in parts[0] if all(name in part for part in parts)]
        columns = {name: _stacked([part[name] for part in parts]) for name in names}
        kept = self._first(columns["keys"], columns["codes"])
        held = {name: column[kept] for name, column in columns.items()}
        self._parts = [held]
        self._n_sorted = len(kept)
        self._n_added = 0
        counts = np.bincount(held["codes"], minlength=len(self._quotas))
        full = counts == self._quotas
        self._bounds[full] = np.where(counts, held["keys"][np.cumsum(counts) - 1], 0)[full]
        return held

    def _first(self, keys: Array, codes: Array) -> Array:
        order = np.lexsort((keys, codes))
        return order[places_in_group(codes[order]) < self._quotas[codes[order]]]


class RowSample(FirstRows):
    """Keeps a uniform sample of a stream's rows, the same however the stream is cut."""

    def __init__(self, size: int, seed: int) -> None:
        super().__init__(lambda code: size)
        self._size = size
        self._seed = seed
        self._n_offered = 0

    def add(
        self, n_rows: int, gather: Callable[[Array], SampledColumns], usable: Array | None = None
    ) -> None:
        """Considers the next `n_rows`, or those of them that the mask `usable` marks."""
        bound = int(self._bounds.min(initial=NO_BOUND))
        if bound == NO_BOUND and usable is None:
            rows, keys = smallest_keys(self._size, n_rows, self._seed, self._n_offered)
        else:
            rows, keys = _core.smallest_keys(self._seed, self._n_offered, n_rows, None, bound)
        self._n_offered += n_rows
        if usable is not None:
            keys = keys[usable[rows]]
            rows = rows[usable[rows]]
        self.offer(keys, np.zeros_like(rows), lambda chosen: gather(rows[chosen]))


def _stacked(parts: list[Any]) -> Any:
    if is_sparse(parts[0]):
        from scipy.sparse import vstack

        return vstack(parts, "csr")
    return concatenated(parts) if isinstance(parts[0], Votes) else np.concatenate(parts)


def places_in_group(codes: Array) -> Array:
    """Returns each row's place among the rows of its group, counted from 0."""
    order = np.argsort(codes, kind="stable")
    places = np.empty(len(codes), np.int64)
    places[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return places
