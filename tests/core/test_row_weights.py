"""Rows with weights, as covariate shift gives them."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import partialcp as pcp
from partialcp import _core
from partialcp._native import Groups, Rows, Rule, Scoring

SCORING = Scoring("membership", 0, 0, False, False, 1e-3)


def scan(fits, weights, bound, plan=None, groups=None, rule="max"):
    values = np.array(fits, float)[:, None]
    rows = Rows(
        values, np.ones(values.shape, np.uint8), None, groups, None, np.array(weights, float)
    )
    plan = plan or _core.Plan.first("stream", 1).cramped(3, 4)
    return _core.scan(rows, SCORING, Rule(rule, max_weight=bound), plan, False, None)


def cuts(fits, weights, bound, level, groups=None):
    summary, most = scan(fits, weights, bound, groups=groups), _core.weight_units(bound)
    totals = enumerate(summary.counts())
    search = _core.Search(summary, [(g, math.ceil(level * (w + most))) for g, (_, w) in totals])
    while plan := search.advance(summary):
        summary = scan(fits, weights, bound, plan, groups)
    return search.answers()


def exact_cut(rows, bound, level):
    target = level * (sum(Fraction(weight) for _, weight in rows) + Fraction(bound))
    covered = {cut: sum(Fraction(w) for fit, w in rows if fit >= cut) for cut, _ in rows}
    return max((cut for cut in covered if covered[cut] >= target), default=-math.inf)


FITS = st.integers(0, 8).map(lambda eighths: eighths / 8)
LEVELS = st.fractions(Fraction(1, 20), Fraction(19, 20), max_denominator=20)
BOUNDS = st.floats(5e-324, 1e308)


@given(st.lists(st.tuples(FITS, st.floats(0, 1)), min_size=1), BOUNDS, LEVELS)
def test_rounding_only_lowers_the_cut_and_by_a_hair(rows, bound, level):
    rows = [(fit, share * bound) for fit, share in rows]
    (cut,) = cuts(*zip(*rows, strict=True), bound, level)
    assert (
        exact_cut(rows, bound, level + Fraction(1, 2**50)) <= cut <= exact_cut(rows, bound, level)
    )


@given(st.lists(FITS, min_size=1), BOUNDS, LEVELS)
def test_equal_weights_give_the_unweighted_cut(fits, bound, level):
    ranked = [*sorted(fits, reverse=True), -math.inf]
    expected = ranked[math.ceil((len(fits) + 1) * level) - 1]
    assert cuts(fits, [bound] * len(fits), bound, level) == [expected]


@pytest.mark.parametrize("groups", [None, Groups(np.zeros(2, np.uint32), 1)])
def test_a_weight_below_one_unit_still_counts_in_the_total(groups):
    assert cuts([0.5, 0.25], [1, 0], 1, Fraction(1, 2), groups) == [0.5]
    assert cuts([0.5, 0.25], [1, 1e-30], 1, Fraction(1, 2), groups) == [-math.inf]


def test_groups_are_weighed_apart(kernels):
    rng = np.random.default_rng(0)
    fits, weights, codes = rng.random(300), rng.random(300) ** 9, rng.integers(0, 3, 300, np.uint32)
    rows = [[*zip(fits[codes == g], weights[codes == g], strict=True)] for g in range(3)]
    expected = [exact_cut(each, 1, Fraction(1, 2)) for each in rows]
    assert cuts(fits, weights, 1, Fraction(1, 2), Groups(codes, 3)) == expected


def test_squared_weights_are_exact_and_merge():
    weights, codes = [0.3, 1.7, 2.0] * 9, np.array([0, 1, 1] * 9, np.uint32)
    summary = scan([0.5] * 27, weights, 2, groups=Groups(codes, 2))
    summary.merge(pickle.loads(pickle.dumps(summary)), [2, 1])
    low, *high = (int(Fraction(weight) * 2**61) ** 2 for weight in weights[:3])
    assert summary.squared_weights() == [9 * low, 18 * sum(high), 9 * low]


@pytest.mark.parametrize(
    ("weight", "message"),
    [(math.nan, "not a weight"), (-1, "not a weight"), (2.5, "above the bound 2; raise max_w")],
)
def test_a_bad_weight_names_its_row(weight, message):
    with pytest.raises(pcp.InputError, match=f"row 700: .*{message}"):
        scan([0.5] * 701, [1] * 700 + [weight], 2)


def test_weights_need_a_rule_that_takes_them_and_a_bound():
    with pytest.raises(pcp.InputError, match="cannot weigh rows"):
        scan([0.5], [1], 2, rule="mean")
    with pytest.raises(pcp.InputError, match="go together"):
        scan([0.5], [1], None)
    with pytest.raises(pcp.InputError, match="finite and above 0"):
        scan([0.5], [1], math.inf)
