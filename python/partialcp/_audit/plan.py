"""What is fixed before the draw: the sample's size and its ceilings. See docs/certified.md."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from partialcp import _core
from partialcp._errors import InputError, Keyword, Message
from partialcp._native import Array
from partialcp._rules.rank import first_true

# A sample that shows more errors than this would cost more than its sharper bound saves.
_MOST_ERRORS = 50

_ceilings = lru_cache(maxsize=16)(_core.ceilings)


class Design(NamedTuple):
    error: Fraction
    delta: Fraction
    #: None to label the whole table.
    budget: int | None
    seed: int


def most_wrong(error: Fraction, n_rows: Any) -> Any:
    """Returns how many of some rows may be wrong. An array must hold Python's integers."""
    return n_rows * error.numerator // error.denominator


def plan(design: Design, n_rows: int) -> tuple[int, Array]:
    """Returns the sample's size, and a ceiling for each count of errors that may certify."""
    allowed = most_wrong(design.error, n_rows)
    delta = float(design.delta)
    if design.budget is None:
        n_errors = min(round(math.sqrt(allowed) / 2), _MOST_ERRORS)
        return _core.least_sample(n_rows, n_errors, allowed, delta), np.full(n_errors + 1, allowed)

    def can_certify(size: int) -> bool:
        return bool(_ceilings(n_rows, size, delta)[0] <= allowed)

    size = min(design.budget, n_rows)
    if not can_certify(size):
        # However `delta` is shared, the first count gets more than a hundredth of it.
        plenty = _core.least_sample(n_rows, 0, allowed, delta / 100)
        problem = Message(
            f"a budget of {size:,} is too small to certify an error of {float(design.error):g}; "
            "allow more errors, or pass at least ",
            Keyword("budget", first_true(can_certify, size + 1, plenty)),
            ". That is for a sample without any error; four times as many leave room for some",
        )
        raise InputError(problem)
    return size, np.array(_ceilings(n_rows, size, delta))
