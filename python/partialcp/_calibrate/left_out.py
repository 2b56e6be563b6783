"""Whether the rows that calibrate look like a random sample, by the model's outputs on the rest."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from partialcp._inputs.core_rows import require_rows
from partialcp._inputs.vectors import factorize
from partialcp._native import Array
from partialcp._rules.rule import Scan
from partialcp._scores import Score

_SAMPLED_ROWS = 8192
_FEWEST_SAMPLED = 512
_SAMPLED_CELLS = 1 << 22
_BINS = 20


class OutputSample(NamedTuple):
    """Two uniform samples of the model's outputs: on rows that are kept, and that are left out.

    Each row has a uniform key, and is sampled if that is below `size` over its side's rows.
    """

    size: int
    #: All the rows of each side.
    totals: Array
    # One value for each sampled row. Its side is 1 if it was left out.
    sides: Array
    keys: Array
    groups: Array
    confidences: Array
    best_classes: Array

    @classmethod
    def of(cls, scan: Scan, score: Score) -> OutputSample:
        """Samples a batch's labelled rows, and its others."""
        batch, _, classes, matrix = scan.given
        size = min(_SAMPLED_ROWS, max(_FEWEST_SAMPLED, _SAMPLED_CELLS // classes.count))
        is_left_out = np.ones(matrix.n_rows, bool)
        is_left_out[scan.labelled] = False
        masks = ~is_left_out, is_left_out
        totals = np.array([np.count_nonzero(mask) for mask in masks])
        rates = size / np.maximum(totals, size)

        random = np.random.default_rng(batch._place.first_row)
        drawn = [
            random.choice(np.flatnonzero(mask), count, replace=False)
            for mask, count in zip(masks, random.binomial(totals, rates), strict=True)
        ]
        rows = np.sort(np.concatenate(drawn))
        sides = is_left_out[rows].astype(np.intp)
        keys = random.random(len(rows)) * rates[sides]

        sampled = matrix.take(rows)
        outputs = sampled._replace(indices=None).dense()
        best = (-outputs if score.name == "precomputed" else outputs).argmax(axis=1)
        if sampled.indices is not None:
            best = sampled.indices[np.arange(len(rows)), best]
        groups = np.full(len(rows), None)
        if scan.given_groups is not None:
            codes, names = scan.given_groups
            require_rows(matrix.n_rows, len(codes), "groups")
            groups = np.fromiter(names, object)[codes[rows]]
        return cls(size, totals, sides, keys, groups, _confidences(outputs, score), best)

    def merge(self, other: OutputSample) -> OutputSample:
        totals = self.totals + other.totals
        sides, keys, *rest = map(np.concatenate, zip(self[2:], other[2:], strict=True))
        stays = keys * totals[sides] < self.size
        return OutputSample(self.size, totals, *(each[stays] for each in (sides, keys, *rest)))

    def differing(self, tolerance: float, false_alarms: float) -> list[Hashable]:
        """Lists the groups whose sides differ clearly, and by more than `tolerance` of all rows.

        It gives `[None]` if that shows only when the groups' evidence is added up.
        """
        by_confidence = _differing_in(self, self.confidences, tolerance, false_alarms / 2)
        if by_confidence or len(self.sides) < 2:
            return by_confidence
        # One half ranks the classes by how much they favour a side, and the other tests that order.
        _, classes = np.unique(self.best_classes, return_inverse=True)
        counts = np.zeros((2, classes.max() + 1))
        np.add.at(counts, (self.sides[::2], classes[::2]), 1)
        kept, left_out = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        ranks = np.argsort(np.argsort(left_out - kept, kind="stable"))
        tested = OutputSample(self.size, self.totals, *(each[1::2] for each in self[2:]))
        return _differing_in(tested, ranks[classes[1::2]], tolerance, false_alarms / 2)


def _differing_in(
    sample: OutputSample, values: Array, tolerance: float, false_alarms: float
) -> list[Hashable]:
    """Compares the sides by one number for each sampled row."""
    codes, names = (
        factorize(sample.groups, "groups") if sample.groups[0] is not None else (0, [None])
    )
    # Bins hold equal shares of a group's sample, whichever side each row is on.
    ranks = np.searchsorted(np.sort(values), values)
    codes = np.broadcast_to(codes, ranks.shape).astype(np.int64)
    keys = codes * len(ranks) + ranks
    order = np.sort(keys)
    below = np.searchsorted(order, keys) - np.searchsorted(order, keys - ranks)
    cells = (codes * 2 + sample.sides) * _BINS + below * _BINS // np.bincount(codes)[codes]
    counts = np.bincount(cells, minlength=len(names) * 2 * _BINS).reshape(-1, 2, _BINS)
    kept, left_out = counts.cumsum(axis=2).swapaxes(0, 1)
    n = kept[:, -1:]
    m = left_out[:, -1:]
    # Were the sides alike, each excess would be hypergeometric, and Serfling's bound hold.
    excess = (kept * m - left_out * n) / (n + m)
    spread = (n * m + np.minimum(n, m)) / (n + m)
    # How many more of all the rows lie below each cut than the kept ones suggest.
    worth = sample.totals / np.maximum(np.bincount(sample.sides, minlength=2), 1)
    shift = (left_out - kept * m / np.maximum(n, 1)) * worth[1] * (n > 0)
    columns = excess, spread, shift, n * worth[0] + m * worth[1]
    excess, spread, shift, rows = (np.vstack([each, each.sum(axis=0)]) for each in columns)
    clear = 2 * excess**2 > spread * math.log(2 * excess.size / false_alarms)
    differs = (clear & (abs(shift) > tolerance * rows)).any(axis=1)
    groups = [names[at] for at in np.flatnonzero(differs[:-1])]
    return [None] if differs[-1] and not groups else groups


def _confidences(outputs: Array, score: Score) -> Array:
    """Returns a number for each row that rises with its top probability."""
    with np.errstate(all="ignore"):
        top: Array = (-outputs if score.name == "precomputed" else outputs).max(axis=1)
        if score.logits and score.sums_to_one:
            top = -np.exp(outputs - top[:, None]).sum(axis=1)
    return top
