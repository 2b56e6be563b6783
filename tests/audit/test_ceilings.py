"""The ceilings and the sample's size, against exact arithmetic and against every possible draw."""

from collections import Counter
from fractions import Fraction
from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import hypergeom

from partialcp import _core

deltas = st.sampled_from([0.001, 0.05, 0.21, 0.63])


def chance_above(n_rows, n_drawn, n_errors, ceiling):
    """The lemma's bound on one ceiling's failure."""
    if ceiling >= n_rows - n_drawn:
        return 0
    n_first = min(ceiling + n_errors + 1, n_rows)
    counts = range(min(n_errors, n_drawn) + 1)
    ways = sum(comb(n_first, k) * comb(n_rows - n_first, n_drawn - k) for k in counts)
    return Fraction(ways, comb(n_rows, n_drawn))


def chance_of_any(n_rows, n_drawn, ceilings):
    """Counts, a row at a time, the draws under which no ceiling fails if all guesses are wrong."""
    ways = Counter({0: 1})
    for n_passed in range(1, n_rows + 1):
        ways += Counter({k + 1: count for k, count in ways.items() if k < n_drawn})
        for k in list(ways):
            if n_passed - k > (ceilings[k] if k < len(ceilings) else n_rows):
                del ways[k]
    return 1 - Fraction(ways[n_drawn], comb(n_rows, n_drawn))


def plain_ceilings(n_rows, n_drawn, delta):
    chances = [
        [chance_above(n_rows, n_drawn, k, b) for b in range(n_rows - n_drawn + 1)]
        for k in range(n_drawn // 4 + 1)
    ]

    def at(level):
        levels = (level * max(1 / (1 + (k / 18) ** 4), 0.02) for k in range(len(chances)))
        return [sum(c > own for c in row) for row, own in zip(chances, levels, strict=True)]

    low, high = 0, delta
    for _ in range(16):
        level = (low + high) / 2
        is_safe = chance_of_any(n_rows, n_drawn, at(level)) < Fraction(str(delta))
        low, high = (level, high) if is_safe else (low, level)
    return at(low)


def test_the_reference_gives_a_known_chance():
    assert float(chance_of_any(1000, 100, [35, 52, 67, 80])) == pytest.approx(0.0493, abs=5e-5)


@settings(max_examples=30, deadline=None)
@given(st.integers(1, 100), st.integers(0, 150), deltas)
def test_against_the_plain_reference(n_drawn, n_undrawn, delta):
    n_rows = n_drawn + n_undrawn
    assert _core.ceilings(n_rows, n_drawn, delta) == plain_ceilings(n_rows, n_drawn, delta)


def test_counts_that_are_not_tested_hold_too():
    ceilings = _core.ceilings(1200, 400, 0.05)
    assert len(set(ceilings)) < len(ceilings) == 101
    assert 0.048 < chance_of_any(1200, 400, ceilings) <= 0.05


def test_a_huge_sample_of_a_huge_table():
    n_rows, n_drawn = 10**9, 8000
    ceilings = np.array(_core.ceilings(n_rows, n_drawn, 0.05))
    # So few of so many rows lie as uniform points do.
    gaps = np.random.default_rng(0).exponential(size=(2000, n_drawn + 1)).cumsum(axis=1)
    n_before = (gaps[:, : len(ceilings)] / gaps[:, -1:]) * n_rows
    assert 50 < (n_before > ceilings).any(axis=1).sum() <= 131


@settings(max_examples=25, deadline=None)
@given(st.lists(st.booleans(), min_size=12, max_size=12), st.integers(1, 11), deltas)
def test_over_every_draw_wherever_the_errors_lie(is_wrong, n_drawn, delta):
    ceilings = _core.ceilings(12, n_drawn, delta)
    n_failed = 0
    for drawn in combinations(range(12), n_drawn):
        n_seen = n_unseen = 0
        for row in np.flatnonzero(is_wrong):
            n_seen += row in drawn
            n_unseen += row not in drawn
            if n_seen < len(ceilings) and n_unseen > ceilings[n_seen]:
                n_failed += 1
                break
    assert n_failed <= delta * comb(12, n_drawn)


@given(st.integers(1, 400), st.integers(0, 6), st.floats(0, 0.99), deltas)
def test_the_whole_tables_sample_is_the_least_that_does(n_rows, n_errors, error, delta):
    ceiling = int(error * n_rows)
    size = _core.least_sample(n_rows, n_errors, ceiling, delta)
    assert chance_above(n_rows, size, n_errors, ceiling) <= delta
    assert size == 1 or chance_above(n_rows, size - 1, n_errors, ceiling) > delta * (1 - 1e-8)


@pytest.mark.parametrize(("n_rows", "n_errors"), [(50_000, 16), (10**8, 50)])
def test_the_sample_of_a_large_table(n_rows, n_errors):
    size = _core.least_sample(n_rows, n_errors, n_rows // 50, 0.05)
    chances = hypergeom.cdf(n_errors, n_rows, n_rows // 50 + n_errors + 1, [size, size - 1])
    assert chances[0] <= 0.05 < chances[1]
