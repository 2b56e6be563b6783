"""Rows that list only their most probable classes."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import partialcp as pcp
from partialcp import _core
from partialcp._native import Draws, Groups, Ragged, Rows, Rule, Scoring, TopK

SCORES = ["lac", "aps", "raps", "saps", "margin", "membership"]


def scoring(name):
    return Scoring(name, 0.1, 1, False, False, 1e-3)


def example(seed, k, n_rows=40, n_classes=9):
    """Every class's probability, and the best `k + 1` of each row in any order."""
    rng = np.random.default_rng(seed)
    proba = rng.dirichlet(np.ones(n_classes), n_rows)
    indices = rng.permuted(np.argsort(-proba)[:, : k + 1], axis=1)
    listed = TopK(indices, np.log(np.take_along_axis(proba, indices, 1)), n_classes, k)
    return proba, listed, Draws(seed, False, 0, None, None)


def every_fit(values, shape, name, draws=None):
    rows = Rows(values, np.ones(shape, np.uint8), None, None, draws)
    return _core.candidate_conformities(rows, scoring(name), None).reshape(shape)


@given(st.integers(0, 99), st.integers(2, 9), st.sampled_from(SCORES))
def test_listed_labels_keep_their_fits_and_the_rest_have_none(seed, k, name):
    proba, listed, draws = example(seed, k)
    expected = every_fit(proba, proba.shape, name, draws)
    expected[np.argsort(np.argsort(-proba)) >= k] = -math.inf
    assert every_fit(listed, proba.shape, name, draws) == pytest.approx(expected, abs=1e-14)


@given(st.integers(0, 99), st.sampled_from(SCORES), st.booleans(), st.booleans(), st.booleans())
def test_sets_hold_the_labels_that_reach_their_cuts(seed, name, per_class, allow_empty, narrowed):
    proba, listed, draws = example(seed, 3)
    rng, fits = np.random.default_rng(seed), every_fit(listed, proba.shape, name, draws)
    cuts = rng.choice([-math.inf, *fits[fits > -math.inf][:4]], (3, 9 if per_class else 1))
    codes = rng.integers(0, 3, 40, np.uint32)
    allowed = (rng.random(fits.shape) < 0.4) | (np.arange(9) == 5) | (not narrowed)
    expected = (fits >= cuts[codes]) & allowed
    for row in np.flatnonzero(~expected.any(axis=1) & (not allow_empty)):
        expected[row, np.where(allowed[row], np.maximum(fits[row], -9), -10).argmax()] = True
    candidates = allowed.view(np.uint8) if narrowed else None
    rows = Rows(listed, candidates, None, Groups(codes, 3), draws)
    arguments = rows, scoring(name), cuts.ravel(), per_class, allow_empty
    _core.predict(*arguments, (mask := np.full(fits.size, 7, np.uint8)), None)
    assert mask.tolist() == expected.ravel().tolist()
    indices, offsets = _core.predict_ragged(*arguments, None)
    assert indices.tolist() == expected.nonzero()[1].tolist()
    assert np.diff(offsets).tolist() == expected.sum(axis=1).tolist()


def test_p_values_and_the_count_of_rows_that_list_their_label(kernels):
    proba, listed, _ = example(0, 4)
    fits, labels = every_fit(listed, proba.shape, "aps"), np.arange(40, dtype=np.int32) % 9
    rows, own = Rows(listed, Ragged(labels, None, 9), None, None, None), fits[range(40), labels]
    plan = _core.Plan.counting_infinite(1)
    summary = _core.scan(rows, scoring("aps"), Rule("max"), plan, False, None)
    assert summary.finite_weights() == [np.isfinite(own).sum()]
    _core.p_values(rows, scoring("aps"), [np.sort(own)], found := np.empty(fits.size), None)
    assert found.tolist() == [((own <= fit).sum() + 1) / 41 for fit in fits.flat]


def test_padding_and_a_repeated_token_change_nothing():
    logs = [[-1, -3, -1, math.nan, -math.inf, -2]]
    listed = TopK(np.array([[3, 2, 3, -1, 0, 1]], np.int16), np.array(logs), 4, 2)
    expected = [-math.inf, math.exp(-2), -math.inf, math.exp(-1)]
    assert every_fit(listed, (1, 4), "lac")[0] == pytest.approx(expected)


def test_a_tie_at_the_last_place_is_unlisted_in_calibration_alone():
    """The tied token may be the true one, appended by a server that would not have listed it."""
    listed = TopK(np.array([[3, 2, 1]]), np.log([[0.5, 0.25, 0.25]]), 4, 2)
    assert every_fit(listed, (1, 4), "lac")[0] == pytest.approx([-math.inf] * 3 + [0.5])
    rows = Rows(listed, None, None, None, None)
    indices, _ = _core.predict_ragged(rows, scoring("lac"), np.zeros(1), False, True, None)
    assert indices.tolist() == [1, 3]


def certain_classes(row, k):
    """The plain reference: which of `{class: probability}` calibration takes as listed."""
    ranked = sorted(row.values(), reverse=True)
    doubtful = ranked[min(k, len(row) - 1)] if len(row) > 1 else 0
    return {label for label, probability in row.items() if probability > doubtful}


@given(
    st.dictionaries(st.integers(0, 7), st.sampled_from([0.01, 0.05, 0.1, 0.12]), min_size=1),
    st.integers(2, 8),
    st.sampled_from(SCORES),
    st.sampled_from([[], [(-1, -1.0)], [(0, -math.inf)] * 2]),
)
def test_an_entry_that_may_have_been_added_is_unlisted_after_scoring(row, k, name, padding):
    indices, logs = zip(*[(label, math.log(p)) for label, p in row.items()], *padding, strict=True)
    listed = TopK(np.array([indices]), np.array([logs]), 8, k)
    expected = every_fit(listed, (1, 8), name)[0]
    expected[list({*range(8)} - certain_classes(row, k))] = -math.inf
    assert every_fit(listed._replace(may_leak=True), (1, 8), name)[0].tolist() == expected.tolist()


def served(rng, n_rows, length, adds_truth):
    """Lists of `length` tokens in 6 columns. A server that adds the true token puts it last."""
    proba = -np.sort(-rng.dirichlet(np.full(30, 0.1), n_rows))
    labels = (proba.cumsum(axis=1) < rng.random((n_rows, 1))).sum(axis=1)
    indices = np.tile(np.arange(6), (n_rows, 1))
    if adds_truth:
        indices[:, length - 1] = np.maximum(labels, length - 1)
    logs = np.log(np.take_along_axis(proba, indices, 1))
    indices[:, length:], logs[:, length:] = 0, -math.inf
    return TopK(indices, logs, 30, 6), labels


@pytest.mark.parametrize("length", [6, 4])
def test_sets_cover_though_the_server_added_the_true_token(length):
    rng = np.random.default_rng(0)
    (listed, labels), (new, truth) = (served(rng, 20_000, length, adds) for adds in (True, False))

    def coverage(may_leak, level):
        rows = Rows(listed._replace(may_leak=may_leak), Ragged(labels, None, 30), None, None, None)
        cut = np.sort(_core.candidate_conformities(rows, scoring("lac"), None))[
            -int(level * 20_001) - 1
        ]
        rows, sets = Rows(new, None, None, None, None), np.empty((20_000, 30), np.uint8)
        _core.predict(rows, scoring("lac"), np.array([cut]), False, True, sets.ravel(), None)
        return sets[range(20_000), truth].mean()

    assert all(coverage(True, level) > level - 0.01 for level in (0.5, 0.7, 0.8, 0.9, 0.98))
    assert coverage(True, 0.5) < 0.52
    assert coverage(False, 0.98) < 0.97


@pytest.mark.parametrize(
    ("indices", "logs", "message"),
    [
        ([0, 4], [-1, -2], "index 4 is not from 0 to 3"),
        ([0, -2], [-1, -2], "index -2 is not"),
        ([1, 1], [-1, -2], "class 1 is listed twice"),
        ([0, 1], [0.7, 0.2], "0.7 is not a log-probability"),
        ([0, 1], [0, -0.5], "sum to 1.6"),
        ([0, 1], [-1, math.nan], "NaN"),
        ([-1, -1], [0, 0], "no class is listed"),
    ],
)
def test_a_bad_row_is_named(indices, logs, message):
    listed = TopK(np.array([[0, 1], indices]), np.array([[-1.0, -1], logs]), 4, 2)
    with pytest.raises(pcp.InputError, match=f"row 1: .*{message}"):
        every_fit(listed, (2, 4), "lac")
