"""Every quick path gives what the fits of single cells imply, with cuts on and beside them."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partialcp import _core
from partialcp._native import Draws, Groups, Ragged, Rows, Rule, Scoring, SparseWeights

SCORES = ["lac", "lac", "aps", "raps", "saps", "margin", "membership"]


@st.composite
def cases(draw):
    """Rows with ties, `-inf`, and huge and tiny logits; and the general path's fit of each cell."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, width = 300, rng.choice([1, 2, 9, 10, 17, 32, 33, 70, 300])
    values = rng.normal(size=(n, width)) * rng.choice([0, 1e-9, 2, 2, 8, 400])
    values = values.round(rng.choice([0, 20, 20]))
    values[:, 1:][rng.random((n, width - 1)) < rng.choice([0, 0.3])] = -math.inf
    if logits := bool(rng.integers(2)):
        values += rng.choice([0, 0, -1e4, 1e30])
    else:
        values = np.exp(values - values.max(axis=1, keepdims=True))
        values /= values.sum(axis=1, keepdims=True)
    values = values.astype(rng.choice(["f4", "f8"]), order=rng.choice(["C", "F"]))
    draws = Draws(0, False, 0, None, rng.choice([0, 0.3, 1], n))
    rows = Rows(values, np.ones(values.shape, np.uint8), None, None, draws)
    scoring = Scoring(rng.choice(SCORES), 0.01, 1, logits, False, 1e-3)
    mask = rng.random(values.shape) < 2 / width
    mask[range(n), rng.integers(0, width, n)] = True
    fits = _core.candidate_conformities(rows, scoring, None).reshape(values.shape)
    sets = mask.view(np.uint8)
    sets = sets if rng.integers(2) else Ragged(*_core.to_offsets(sets), width)
    return rng, rows._replace(candidates=sets), scoring, mask, fits


def search(rows, scoring, rule, targets):
    """Brackets the targets from all rows, so that the windows end on values that occur."""
    summary = _core.scan(rows, scoring, rule, _core.Plan.first("everything", 1), False, None)
    summary = _core.scan(rows, scoring, rule, summary.bracket(targets), False, None)
    found = _core.Search(summary, targets)
    assert found.advance(summary) is None
    return found.answers()


@settings(max_examples=150)
@given(cases(), st.booleans(), st.booleans())
def test_max_and_min(case, worst, grouped):
    rng, rows, scoring, mask, fits = case
    codes = rng.integers(0, 1 + grouped, 300, np.uint32)
    rows = rows._replace(groups=Groups(codes, 2) if grouped else None)
    values = np.where(mask, fits, np.nan)
    values = np.nanmin(values, axis=1) if worst else np.nanmax(values, axis=1)
    targets = [(group, int(rng.choice([1, 2, 90]))) for group in range(1 + grouped)]
    expected = [np.sort(values[codes == group])[-rank] for group, rank in targets]
    assert search(rows, scoring, Rule("max" if worst else "min"), targets) == expected


def reaching(fits, weights, target):
    order = np.argsort(-fits)
    return fits[order][np.argmax(np.cumsum(weights[order]) >= target)]


@given(cases(), st.sampled_from([1, 4, 30_000, 2**20]))
def test_votes(case, most):
    rng, rows, scoring, mask, fits = case
    votes = mask * rng.integers(1, most + 1, mask.shape)
    order = np.argsort(-fits, axis=1)
    running = np.take_along_axis(votes, order, 1).cumsum(axis=1).astype(object)
    shares = np.diff(running * _core.ROW_WEIGHT // running[:, -1:], prepend=0).ravel()
    fits = np.take_along_axis(fits, order, 1).ravel()
    # One unit more or less in any row would move one of these two.
    exact = shares[fits >= reaching(fits, shares, Fraction(200 * _core.ROW_WEIGHT))].sum()
    targets = [exact, min(exact + 1, shares.sum())]
    if rng.integers(2):
        votes = SparseWeights(votes[mask], *_core.to_offsets(mask.view(np.uint8)), mask.shape[1])
    rows = rows._replace(weights=votes if most > 1 else None)
    found = search(rows, scoring, Rule("weighted"), [(0, target) for target in targets])
    assert found == [reaching(fits, shares, target) for target in targets]


@given(cases())
def test_per_class_and_all(case):
    _, rows, scoring, mask, fits = case
    weights = mask * np.where(mask.sum(axis=1, keepdims=True) == 1, 10, 9)
    targets = [(k, int(total) // 2) for k, total in enumerate(weights.sum(axis=0)) if total]
    expected = [reaching(fits[:, k], weights[:, k], target) for k, target in targets]
    assert search(rows, scoring, Rule("per_class", levels=[(9, 10)]), targets) == expected
    assert search(rows, scoring, Rule("all"), [(0, 250)]) == [np.sort(fits[mask])[-250]]


@settings(max_examples=250)
@given(cases(), st.sampled_from(["one", "one", "groups", "classes"]), st.booleans())
def test_sets(case, kind, narrowed):
    rng, rows, scoring, mask, fits = case
    shape = {"one": (1, 1), "groups": (3, 1), "classes": (1, fits.shape[1])}[kind]
    cuts = rng.choice(fits.ravel(), shape)
    cuts = np.nextafter(cuts, cuts + rng.integers(-1, 2, shape))
    codes = rng.integers(0, len(cuts), 300, np.uint32)
    rows = rows._replace(
        candidates=rows.candidates if narrowed else None,
        groups=Groups(codes, 3) if kind == "groups" else None,
    )
    expected = (fits >= cuts[codes]) & (mask | (not narrowed))
    arguments = rows, scoring, cuts.ravel(), kind == "classes"
    _core.predict(*arguments, True, (found := np.full(fits.size, 7, np.uint8)), None)
    assert np.array_equal(found, expected.ravel())

    lac = _core.candidate_conformities(
        rows._replace(candidates=np.ones(fits.shape, np.uint8)),
        scoring if scoring.name == "membership" else scoring._replace(name="lac"),
        None,
    )
    best = np.where(mask | (not narrowed), lac.reshape(fits.shape), -1).argmax(axis=1)
    expected[range(300), best] |= ~expected.any(axis=1)
    indices, offsets = _core.predict_ragged(*arguments, False, None)
    assert np.array_equal(indices, expected.nonzero()[1])
    assert np.array_equal(np.diff(offsets), expected.sum(axis=1))


@pytest.mark.parametrize("n_values", [0, 1, 15, 16, 17, 255, 256, 272, 4096, 70_001])
def test_p_values(kernels, n_values):
    rng = np.random.default_rng(0)
    scores, reference = rng.integers(-2, 902, (500, 3)) / 9, np.sort(rng.integers(0, 900, n_values))
    scoring, found = Scoring("precomputed", 0, 0, False, False, 0), np.empty(1500)
    _core.p_values(Rows(-scores, None, None, None, None), scoring, [reference / 9], found, None)
    expected = (np.searchsorted(reference / 9, scores.ravel(), "right") + 1) / (n_values + 1)
    assert np.array_equal(found, expected)
