"""Finds weights that were meant for whole rows, as under a shift, and would be scaled away."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from partialcp._errors import InputError, Keyword, Message
from partialcp._native import Array

_FIRST_ROWS = 256
#: Fewer rows may be level by chance.
_FEWEST_ROWS = 8


class LevelWeights(NamedTuple):
    """Describes some rows, in each of which all the weights but 0 are equal."""

    n_rows: int
    has_fractions: bool
    #: Whether some row weighs several labels.
    has_sets: bool
    #: The least and the largest, over the rows, of a row's weight and of its sum.
    least: Array
    largest: Array

    @classmethod
    def of(cls, weights: Array) -> LevelWeights | None:
        """Returns None unless every row of the matrix is level."""
        if not weights.size:
            return None
        if not (_are_level(weights[:_FIRST_ROWS]) and _are_level(weights)):
            return None
        tops = weights.max(axis=1).astype(float)
        figures = np.array([tops, weights.sum(axis=1, dtype=float)])
        return cls(
            n_rows=len(tops),
            has_fractions=bool((tops % 1).any()),
            has_sets=bool(np.count_nonzero(weights) > np.count_nonzero(tops)),
            least=figures.min(axis=1),
            largest=figures.max(axis=1),
        )

    def merge(self, other: LevelWeights | None) -> LevelWeights | None:
        if other is None:
            return None
        return LevelWeights(
            n_rows=self.n_rows + other.n_rows,
            has_fractions=self.has_fractions or other.has_fractions,
            has_sets=self.has_sets or other.has_sets,
            least=np.minimum(self.least, other.least),
            largest=np.maximum(self.largest, other.largest),
        )

    def refuse_row_weights(self) -> None:
        """Passes counts of votes, and shares that have one sum, which can be level too."""
        varies = not np.isclose(self.least, self.largest, rtol=0.05, atol=0).any()
        if self.n_rows >= _FEWEST_ROWS and self.has_fractions and self.has_sets and varies:
            raise InputError(
                Message(
                    "these weights differ only between rows, and each row's are scaled to sum to "
                    "1, which undoes that. Drop ",
                    Keyword("weights"),
                    "; and to weigh rows for a shift, pass ",
                    Keyword("sample_weight"),
                    " with ",
                    Keyword("rule", "max"),
                    " and ",
                    Keyword("max_weight"),
                )
            )


def _are_level(weights: Array) -> bool:
    return bool(((weights == weights.max(axis=1, keepdims=True)) | (weights == 0)).all())
