"""The gate's test of one cut, and its walk, against plain references."""

from math import comb

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from partialcp._gate.cuts import ErrorBound, walk

rates = st.sampled_from([0.01, 0.05, 0.1, 0.25, 0.5, 0.9])


@given(st.integers(0, 120), rates, rates)
def test_allowed_errors_match_exact_arithmetic(n, error, delta):
    bound = ErrorBound.of(error, delta)
    chances = [comb(n, k) * bound.error**k * (1 - bound.error) ** (n - k) for k in range(n + 1)]
    assert bound.allowed_errors(np.array([n])) == (np.cumsum(chances) < bound.delta).sum() - 1


def test_allowed_errors_of_large_samples():
    sampled = np.array([100, 1000, 10**6])
    expected = binom.ppf(0.05, sampled, 0.02) - 1
    assert ErrorBound.of(0.02, 0.05).allowed_errors(sampled).tolist() == expected.tolist()


@given(rates, rates)
def test_the_sample_that_is_needed_is_the_least_that_does(error, delta):
    bound = ErrorBound.of(error, delta)
    needed = bound.sample_needed()
    assert bound.first_cut(np.array([needed])) == 0
    assert bound.first_cut(np.array([needed - 1])) is None


def test_the_walk_stops_at_the_first_failure():
    errors, allowed = np.array([1, 1, 1, 3, 3]), np.array([0, 1, 2, 2, 3])
    assert [walk(errors, allowed, first) for first in range(5)] == [None, 2, 2, None, 4]
