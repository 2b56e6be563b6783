import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import partialcp as pcp
from partialcp._inputs.seen import Overlap, row_keys


@given(arrays(float, (6, 3), elements=st.sampled_from([0.0, -0.0, 1.0, -1.0, 2.0, 0.1])))
def test_rows_have_equal_keys_exactly_if_they_are_equal(rows):
    keys = row_keys(rows)
    assert np.array_equal(keys[:, None] == keys, (rows[:, None] == rows).all(axis=2))
    containers = np.float32, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, torch.tensor
    for contain in (*containers, scipy.sparse.csc_array):
        assert np.array_equal(row_keys(contain(rows)), keys)


def test_text_has_keys_too():
    frame = pd.DataFrame({"word": ["a", "b", "a", "a"], "count": [1, 1, 1, 2]})
    assert pd.factorize(row_keys(frame))[0].tolist() == [0, 1, 0, 2]
    assert pd.factorize(row_keys(["a", "b", "a"]))[0].tolist() == [0, 1, 0]


@pytest.mark.parametrize("n_values", [2, 300, 3000, 300_000])
def test_rows_that_repeat_by_chance_raise_no_alarm(n_values):
    rng = np.random.default_rng(n_values)
    for _ in range(40):
        rows = (n_values * rng.random((1500, 1)) ** 2).round()
        assert Overlap(row_keys(rows[:1000])).add(rows[1000:]).check() is None


@pytest.mark.parametrize(("n_values", "share"), [(2**23, 0.1), (3000, 0.9)])
def test_a_share_of_training_rows_is_noticed(n_values, share):
    rows = np.random.default_rng(0).integers(n_values, size=(1200, 1))
    overlap = Overlap(row_keys(rows[:1000]))
    for batch in np.split(rows[1000 - round(200 * share) :][:200], 4):
        overlap.add(batch)
    with pytest.raises(pcp.AssumptionError, match="of the 200 calibration rows are training rows"):
        overlap.check()
