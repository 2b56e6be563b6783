"""Scores that each row names for itself, best first, as transformers' pipelines give them."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import partialcp as pcp
import partialcp.dask
import samples
from tables import output

NAMES = np.array(["bird", "cat", "dog"])
PROBA, MASK, COLUMNS = samples.simulate(np.random.default_rng(0), 200, width=3)
LABELS = NAMES[COLUMNS].tolist()
EXPECTED = pcp.calibrate(PROBA, LABELS, classes=NAMES)
ZERO_SHOT = [
    {"sequence": "Text", "labels": NAMES[order].tolist(), "scores": row[order].tolist()}
    for row, order in zip(PROBA, np.argsort(-PROBA), strict=True)
]
PAIRS = [
    [{"label": n, "score": p} for n, p in zip(row["labels"], row["scores"], strict=True)]
    for row in ZERO_SHOT
]


@pytest.mark.parametrize(
    "rows",
    [
        *(form(rows) for rows in (PAIRS, ZERO_SHOT) for form in (list, pd.Series, pa.array)),
        pa.array(PAIRS).to_pandas(),
        pd.DataFrame(ZERO_SHOT),
        pl.DataFrame(ZERO_SHOT),
    ],
)
def test_scores_are_read_by_name(rows):
    assert pcp.calibrate(rows, LABELS) == EXPECTED
    assert EXPECTED.predict(rows) == EXPECTED.predict(PROBA)


@pytest.mark.parametrize(
    "table", [pd.DataFrame({"proba": PAIRS}), pd.DataFrame(ZERO_SHOT)], ids=["pairs", "zero-shot"]
)
def test_files_and_dask(table, folder):
    table = table.assign(label=LABELS)
    table.to_parquet("a.parquet")
    table.to_json("a.jsonl", orient="records", lines=True, double_precision=15)
    for path in ("a.parquet", "a.jsonl"):
        output(f"calibrate {path} -o c.json")
        assert pcp.load("c.json").threshold == pytest.approx(EXPECTED.threshold)
        output(f"predict c.json {path} -o sets.parquet")
        assert [*map(list, pd.read_parquet("sets.parquet")["set"])] == (
            EXPECTED.predict(PROBA).to_lists()
        )
    assert partialcp.dask.calibrate(dd.read_parquet("a.parquet")) == EXPECTED


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ([row[0] for row in PAIRS], "one label alone; call the pipeline with top_k=None"),
        ([row[:2] for row in PAIRS], "row 0: .* each of the labels .* top_k=None"),
        ([*PAIRS[:-1], PAIRS[0][:1] * 3], "row 199: .* each of the labels"),
    ],
)
def test_rows_must_score_every_class(rows, problem):
    with pytest.raises(pcp.InputError, match=problem):
        pcp.calibrate(rows, LABELS)


def test_they_are_never_paired_by_position():
    with pytest.raises(pcp.InputError, match="names the classes 'bird'"):
        pcp.calibrate(PAIRS, COLUMNS, classes=[0, 1, 2])
    with pytest.raises(pcp.InputError, match="names the classes 'bird'"):
        pcp.calibrate(PROBA, COLUMNS).predict(PAIRS)
    with pytest.raises(pcp.InputError, match="list its columns with classes="):
        pcp.calibrate(PAIRS, MASK)
    reversed_mask = pcp.calibrate(PAIRS, MASK[:, ::-1], classes=NAMES[::-1])
    assert reversed_mask.threshold == pcp.calibrate(PROBA, MASK).threshold
