from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import partialcp as pcp
import samples
from tables import output, refusal, result

NAMES = np.array(["café", "=1+1", "NA", "sea lion", "x"])
RNG = np.random.default_rng(0)
PROBA, MASK, LABELS = samples.simulate(RNG, 3000, rate=0.1)
ANSWERS = np.where(RNG.random((3000, 3)) < 0.8, LABELS[:, None], RNG.integers(5, size=(3000, 3)))
IDS = np.array([f"{row:05}" for row in range(3000)])
FRAME = pd.DataFrame(PROBA, columns=NAMES).assign(id=IDS)
LONG = pd.DataFrame({"id": IDS.repeat(3), "label": NAMES[ANSWERS].ravel(), "who": [*"abc"] * 3000})
COUNTS = (ANSWERS[:, :, None] == np.arange(5)).sum(axis=1)
JOB = "audit a.parquet b.parquet --error 0.1 --budget 300"


def save(**columns):
    table = FRAME.assign(**columns)
    table[:1100].to_parquet("a.parquet", index=False)
    table[1100:].to_parquet("b.parquet", index=False)


def fill(path, count=None):
    sheet = pd.read_csv(path, dtype=str, keep_default_na=False)
    sheet.assign(label=NAMES[LABELS[sheet["id"].astype(int)]])[:count].to_csv(path, index=False)
    return sheet


@pytest.mark.parametrize("kind", ["alone", "candidates", "votes", "annotations"])
def test_files_give_what_arrays_give(folder, kind):
    joined = pcp.Votes.from_long(LONG[600:], annotator="who")
    columns, flags, candidates = {
        "alone": ({}, "", None),
        "candidates": ({"candidates": [NAMES[row].tolist() for row in MASK]}, "", MASK),
        "votes": ({"votes": COUNTS.tolist()}, "--votes votes", pcp.Votes.from_counts(COUNTS)),
        "annotations": ({}, "--annotations long.csv --annotator who", joined),
    }[kind]
    save(url=np.char.add(IDS, ".png"), **columns)
    LONG[600:].to_csv("long.csv", index=False)
    command = f"{JOB} {flags} --show url"
    assert result(f"{command} -o sheet.csv")["accepted_share"] == 0
    sheet = fill("sheet.csv")
    assert list(sheet) == ["id", "url", "label", "ticket"]
    assert set(sheet["label"]) == {""}
    summary = result(f"{command} --answers sheet.csv -o labels.parquet")
    job = pcp.Audit(PROBA, candidates, error=0.1, budget=300, ids=IDS, classes=NAMES)
    expected = job.record(job.rows, NAMES[LABELS[job.rows]]).finish()
    table = pd.read_parquet("labels.parquet")
    assert list(table) == ["id", "label", "confidence", "status"]
    assert (table["id"].tolist(), table["label"].tolist()) == ([*IDS], [*expected.labels])
    assert np.array_equal(table["confidence"], expected.confidence)
    assert np.array_equal(table["status"] != "review", expected.accepted)
    assert np.array_equal(table["status"] == "checked", expected.checked)
    assert summary["guarantee"] == vars(expected.guarantee)
    assert summary["accepted_share"] == (table["status"] == "accepted").mean()


def test_a_csv_is_a_sheet_until_the_job_is_finished(folder):
    save(candidates=[NAMES[row].tolist() for row in MASK])
    assert "is a sheet" in output(f"{JOB} --rows 100 -o 1.csv")
    assert len(fill("1.csv")) == 100
    assert "this sheet may have answers" in refusal(f"{JOB} --finish -o 1.csv")
    assert "no ticket of this job" in refusal(f"{JOB} --seed 1 --answers 1.csv")
    output(f"{JOB} --answers 1.csv --finish -o early.csv")
    assert (pd.read_csv("early.csv")["status"] == "checked").sum() == 100
    output(f"{JOB} --answers 1.csv -o 2.csv")
    assert (fill("2.csv")["label"] != "").sum() == 100
    assert "guarantee  proven" in output(f"{JOB} --answers 2.csv -o labels.csv --plot plot.svg")
    assert len(pd.read_csv("labels.csv")) == 3000
    assert "<svg" in Path("plot.svg").read_text("utf-8")


def test_the_summary_counts_what_the_table_holds(folder):
    save(candidates=[NAMES[row].tolist() for row in MASK])
    strict = JOB.replace("0.1", "0.04")
    output(f"{strict} -o sheet.csv")
    fill("sheet.csv")
    summary = output(f"{strict} --answers sheet.csv -o labels.parquet")
    counts = pd.read_parquet("labels.parquet")["status"].value_counts()
    assert f"accepted   {counts['accepted']:,} unseen" in summary
    assert f"to review  {counts['review']:,}\n" in summary
    assert "Skipped rows" not in summary
    assert "covers every row" not in summary
    assert "covers every row" in output(JOB.replace("300", "3000"))


def test_the_summary_says_what_skipping_costs(folder):
    save(candidates=[NAMES[row].tolist() for row in MASK])
    output(f"{JOB} -o sheet.csv")
    fill("sheet.csv").assign(label="?").to_csv("sheet.csv", index=False)
    summary = output(f"{JOB} --answers sheet.csv")
    assert "accepted   0 unseen" in summary
    assert "Deciding them could accept 100.0% unseen" in summary


def test_refusals(folder):
    save(site=1)
    assert "--budget 71" in refusal(f"{JOB.replace('300', '20')} --ignore site -o sheet.csv")
    assert not Path("sheet.csv").exists()
    assert "drop --group" in refusal(f"{JOB} --group site")
    assert "also an input" in refusal(f"{JOB} -o a.parquet")
    assert ".png" in refusal(f"{JOB} --ignore site --plot plot.txt")
    save(id="same")
    assert "ids repeat" in refusal(JOB)


def test_rows_without_ids_are_numbered(folder):
    FRAME.drop(columns="id").to_csv("a.csv", index=False)
    output("audit a.csv --error 0.1 --budget 300 -o labels.jsonl")
    assert pd.read_json("labels.jsonl", lines=True)["row"].tolist() == [*range(3000)]
