"""What an audit and a gate share, against plain references."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samples
from partialcp import _core
from partialcp._audit.sample import draw
from partialcp._certify import best_labels
from partialcp._inputs.matrix import as_matrix
from partialcp._native import Rows, Scoring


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


@given(st.lists(st.floats(0, 1) | st.sampled_from([0.0, -0.0, 0.5, 1.0]), min_size=2))
def test_keys_order_rows_by_their_doubt(values):
    doubts = np.array(values)
    keys = _core.order_keys(0, doubts)
    in_order = doubts[np.argsort(keys)]
    assert (in_order[:-1] <= in_order[1:] * (1 + 1e-6) + 1e-300).all()
    assert np.array_equal(_core.order_keys(1, doubts[1:]), keys[1:])


def test_ties_are_broken_apart_from_the_position_and_the_draw():
    ranks = np.argsort(np.argsort(_core.order_keys(0, np.full(10_000, 0.5))))
    assert abs(np.corrcoef(ranks, np.arange(10_000))[0, 1]) < 0.03
    assert abs(ranks[draw(0, 0, 10_000, 1000)].mean() - 5000) < 300
