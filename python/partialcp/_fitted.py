"""Everything that calibration found: what a file holds, and prediction needs."""

from __future__ import annotations

from collections.abc import Hashable
from fractions import Fraction
from typing import NamedTuple

from partialcp._classes import Classes
from partialcp._native import Array
from partialcp._scores import Score
from partialcp._settings import Method


class Fitted(NamedTuple):
    alpha: Fraction
    method: Method
    score: Score
    classes: Classes
    #: Whether the labels were given as a vector.
    precise: bool
    groups: tuple[Hashable, ...] | None
    #: The number of rows in each group.
    rows: tuple[int, ...]
    #: The smallest admitted fit: one row per group, with one column, or one per class.
    cuts: Array
    #: For p-values: each group's calibration fits, rising.
    references: list[Array] | None
