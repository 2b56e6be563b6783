"""What an audit and a gate share, against plain references."""

from fractions import Fraction
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samples
from partialcp._certify import DoubtCounts, ErrorBound, best_labels, count_by_cut, walk
from partialcp._inputs.matrix import as_matrix
from partialcp._native import Rows, Scoring

rates = st.sampled_from([0.01, 0.05, 0.1, 0.25, 0.5, 0.9])


def best(values, mask=None, logits=False):
    sets = None if mask is None else mask.view(np.uint8)
    rows = Rows(as_matrix(values).native(), sets, None, None, None)
    return best_labels(rows, Scoring("lac", 0.0, 0, logits, True, 1e-3), len(values))


@given(data=samples.rows(), layout=samples.layouts, narrowed=st.booleans(), logits=st.booleans())
def test_best_labels(kernels, data, layout, narrowed, logits):
    mask = data.mask & (data.draws > 0.2)[:, None] if narrowed else None
    with np.errstate(divide="ignore"):
        columns, doubts = best(layout(np.log(data.proba) if logits else data.proba), mask, logits)
    for row, proba in enumerate(data.proba.astype(float)):
        labels = np.flatnonzero(mask[row]) if narrowed and mask[row].any() else range(len(proba))
        shares = proba[labels] if proba[labels].any() else np.ones(len(labels))
        assert columns[row] == labels[shares.argmax()]
        assert doubts[row] == pytest.approx(1 - shares.max() / shares.sum(), abs=1e-6)


def test_sure_rows_do_not_tie():
    logits = np.array([[200, 0], [0, 100], [50, 0]], np.float16)
    assert best(logits, logits=True)[1] == pytest.approx(np.exp([-200, -100, -50]), abs=0)
    _, doubts = best(np.array([[0.9, 0.1], [0.2, 0.8]]), np.array([[True, False]] * 2))
    assert 0 < doubts[0] < doubts[1] < 1e-9


@given(st.lists(st.floats(0, 1) | st.sampled_from([0, 0.5, 1]), min_size=1), st.integers(1, 30))
def test_cuts_count_their_rows_exactly(values, copies):
    doubts = np.outer(values, np.linspace(1, 0.5, copies)).ravel()
    cuts, counts = DoubtCounts().add(doubts[:5]).add(doubts[5:]).cuts()
    assert counts.tolist() == [(doubts <= cut).sum() for cut in cuts]
    assert counts.tolist() == count_by_cut(cuts, doubts).tolist()
    assert (np.diff(counts) > 0).all()
    assert counts[-1] == len(doubts)
    assert len(cuts) <= 200


@given(st.integers(0, 120), st.integers(0, 400), rates, rates, st.booleans())
def test_allowed_errors_match_exact_arithmetic(n, unsampled, error, delta, in_table):
    bound, size = ErrorBound.of(error, delta), max(n + unsampled, 1)
    wrong = int(bound.error * size) + 1

    def chance(k):
        if in_table:
            return Fraction(comb(wrong, k) * comb(size - wrong, n - k), comb(size, n))
        return comb(n, k) * bound.error**k * (1 - bound.error) ** (n - k)

    tails = np.cumsum([chance(k) for k in range(n + 1)])
    [found] = bound.allowed_errors(np.array([n]), np.array([size]) if in_table else None)
    assert found == (tails < bound.delta).sum() - 1


def test_a_huge_table_is_tested_as_independent_rows_are():
    from scipy.stats import binom

    bound, sampled = ErrorBound.of(0.02, 0.05), np.array([100, 1000, 10**6])
    expected = (binom.ppf(0.05, sampled, 0.02) - 1).tolist()
    assert bound.allowed_errors(sampled).tolist() == expected
    assert bound.allowed_errors(sampled, np.full(3, 10**13)).tolist() == expected


@given(rates, rates, st.none() | st.integers(300, 10**6))
def test_the_sample_that_is_needed_is_the_least_that_does(error, delta, n_rows):
    bound, table = ErrorBound.of(error, delta), n_rows and np.array([n_rows])
    needed = bound.sample_needed(n_rows)
    assert bound.first_cut(np.array([needed]), table) == 0
    assert bound.first_cut(np.array([needed - 1]), table) is None


def test_the_walk_stops_at_the_first_failure():
    errors, allowed = np.array([1, 1, 1, 3, 3]), np.array([0, 1, 2, 2, 3])
    assert [walk(errors, allowed, first) for first in range(5)] == [None, 2, 2, None, 4]
