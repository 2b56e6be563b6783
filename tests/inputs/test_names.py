"""Where two inputs name their rows or columns, the names are matched or the user is told."""

from typing import get_type_hints

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import partialcp as pcp
import samples
from partialcp._inputs.batch import FIELDS, RowFields

DATA = samples.exact_rows(0, 60, 4, grain=64)
NAMES = ["cat", "dog", "eel", "fox"]
IDS = pd.Index([f"item {row}" for row in range(60)], name="item")
PROBA, MASK, VOTES = (
    pd.DataFrame(each, IDS, NAMES) for each in (DATA.proba, DATA.mask, DATA.votes)
)
LISTS = pd.Series(pcp.LabelSets.from_mask(MASK).to_lists(), IDS)
EXPECTED = pcp.calibrate(DATA.proba, DATA.mask, 0.5, classes=NAMES)


def polars(frame):
    return pl.DataFrame(frame.to_dict("list"))


FRAMES = {
    "pandas": lambda frame: frame,
    "polars": polars,
    "polars struct": lambda frame: polars(frame).to_struct(),
    "narwhals on pandas": nw.from_native,
    "narwhals on polars": lambda frame: nw.from_native(polars(frame)),
    "arrow with an index": pa.Table.from_pandas,
    "arrow struct": lambda frame: pa.array(frame.to_dict("records")),
    "arrow reader": lambda frame: polars(frame).to_arrow().to_reader(7),
    "records": lambda frame: np.asarray(frame.to_records(index=False)),
    "list of series": lambda frame: [row for _, row in frame.iterrows()],
}


@pytest.mark.parametrize("form", FRAMES)
def test_columns_in_another_order(form):
    def backwards(frame):
        return FRAMES[form](frame[NAMES[::-1]])

    assert EXPECTED.predict(backwards(PROBA)) == EXPECTED.predict(DATA.proba)
    assert pcp.calibrate(PROBA, backwards(MASK), 0.5) == EXPECTED
    weighted = pcp.calibrate(PROBA, MASK, 0.5, rule="weighted", weights=DATA.votes)
    assert pcp.calibrate(PROBA, MASK, 0.5, rule="weighted", weights=backwards(VOTES)) == weighted


def test_weights_follow_a_named_mask_where_the_probabilities_have_no_names():
    found = pcp.calibrate(DATA.proba, MASK, 0.5, rule="weighted", weights=VOTES[NAMES[::-1]])
    assert found == pcp.calibrate(DATA.proba, DATA.mask, 0.5, rule="weighted", weights=DATA.votes)


def test_a_table_of_votes_without_a_class_that_nobody_chose():
    votes = VOTES.assign(cat=VOTES["cat"] + 1, dog=0)
    expected = pcp.calibrate(PROBA, votes > 0, 0.5, rule="weighted", weights=votes)
    short = votes.drop(columns="dog")
    assert pcp.calibrate(PROBA, short > 0, 0.5, rule="weighted", weights=short) == expected
    assert pcp.calibrate(PROBA, pcp.Votes.from_counts(short), 0.5, rule="weighted") == expected


@pytest.mark.parametrize(
    "arguments",
    [
        {"candidates": LISTS.sort_index()},
        {"candidates": MASK[::-1]},
        {"proba": pa.Table.from_pandas(PROBA[::-1])},
        {"groups": pd.Series(0, IDS[::-1])},
        {"verified": pd.Series(None, IDS[::-1])},
        {"candidates": LISTS.set_axis([f"other {row}" for row in range(60)])},
        {"proba": DATA.proba, "ids": IDS.to_numpy(), "candidates": MASK.sort_index()},
        {"proba": PROBA.reset_index(drop=True), "candidates": LISTS.set_axis(range(59, -1, -1))},
    ],
)
def test_rows_in_another_order(arguments):
    with pytest.warns(pcp.CalibrationWarning, match=r"\.loc\[.*reset_index\(drop=True\)"):
        pcp.calibrate(**{"proba": PROBA, "candidates": LISTS, "alpha": 0.5} | arguments)


def test_rows_in_another_order_in_chunks_and_prediction():
    with pytest.warns(pcp.CalibrationWarning, match="pair by position") as caught:
        pcp.calibrate_chunks(lambda: [(PROBA, LISTS[::-1])] * 3)
    assert len(caught) == 1
    with pytest.warns(pcp.CalibrationWarning, match="pair by position"):
        EXPECTED.predict(PROBA, candidates=LISTS[::-1])


def test_a_models_output_beside_a_split_frame_is_no_mismatch():
    split = LISTS.set_axis(np.random.default_rng(0).permutation(300)[:60])
    assert pcp.calibrate(PROBA.reset_index(drop=True), split, 0.5) == EXPECTED


def test_the_typed_keywords_are_the_declared_fields():
    assert ["candidates", *get_type_hints(RowFields)] == list(FIELDS)


def test_rows_that_are_series_keep_numbered_classes_and_still_match():
    calibration = pcp.calibrate(FRAMES["list of series"](PROBA), DATA.lists, 0.5)
    assert calibration.classes == [0, 1, 2, 3]
    assert calibration.predict(PROBA[NAMES[::-1]]) == calibration.predict(DATA.proba)
