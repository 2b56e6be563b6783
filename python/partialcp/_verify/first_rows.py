"""The first rows of each group in a random order, found in one pass and in flat memory."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from partialcp._native import Array

NO_BOUND = 2**64 - 1
# The bounds tighten after each block, so that few of the later rows are sorted.
_BLOCK = 1 << 17

Columns = dict[str, Array]


class FirstRows:
    """Keeps the rows with the smallest keys. `quota` gives how many, for a group's code."""

    def __init__(self, quota: Callable[[int], int]) -> None:
        self._quota = quota
        self._quotas, self._bounds = np.zeros(0, np.int64), np.zeros(0, np.uint64)
        self._parts: list[Columns] = []
        self._n_sorted = self._n_added = 0

    def offer(self, keys: Array, codes: Array, gather: Callable[[Array], Columns]) -> None:
        """`gather` is asked for the columns of the few rows that may be kept."""
        if new := [*map(self._quota, range(len(self._quotas), int(codes.max(initial=0)) + 1))]:
            self._quotas = np.append(self._quotas, new)
            self._bounds = np.append(self._bounds, np.full(len(new), NO_BOUND, np.uint64))
        for start in range(0, len(keys), _BLOCK):
            block = slice(start, start + _BLOCK)
            bounds = self._bounds[codes[block]] if len(self._bounds) > 1 else self._bounds[0]
            rows = start + np.flatnonzero(keys[block] <= bounds)
            if len(rows := rows[self._first(keys[rows], codes[rows])]):
                self._parts.append({"keys": keys[rows], "codes": codes[rows], **gather(rows)})
                self._n_added += len(rows)
            # Sorting only when the rows have doubled keeps a large quota from costing its square.
            if self._n_added > self._n_sorted:
                self.held()

    def held(self) -> Columns:
        """The kept rows by group and then key: `keys`, `codes`, and whatever was gathered."""
        if not (parts := self._parts):
            return {}
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        kept = self._first(columns["keys"], columns["codes"])
        held = {name: column[kept] for name, column in columns.items()}
        self._parts, self._n_sorted, self._n_added = [held], len(kept), 0
        counts = np.bincount(held["codes"], minlength=len(self._quotas))
        full = counts == self._quotas
        self._bounds[full] = np.where(counts, held["keys"][np.cumsum(counts) - 1], 0)[full]
        return held

    def _first(self, keys: Array, codes: Array) -> Array:
        order = np.lexsort((keys, codes))
        return order[places_in_group(codes[order]) < self._quotas[codes[order]]]


def places_in_group(codes: Array) -> Array:
    """Each row's place among the rows of its group, counted from 0."""
    order, places = np.argsort(codes, kind="stable"), np.empty(len(codes), np.int64)
    places[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return places
