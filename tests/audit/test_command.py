import json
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
SHEET = "review/to-check.csv"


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
    assert result(f"{command} --job review")["accepted_share"] == 0
    sheet = fill(SHEET)
    assert list(sheet) == ["id", "url", "label", "ticket"]
    assert set(sheet["label"]) == {""}
    without_folder = result(f"{command} --answers {SHEET} -o labels.parquet")
    summary = result("audit --job review -o labels.parquet")
    assert summary == without_folder
    job = pcp.Audit(PROBA, candidates, error=0.1, budget=300, ids=IDS, classes=NAMES)
    expected = job.record(job.rows, NAMES[LABELS[job.rows]]).finish()
    table = pd.read_parquet("labels.parquet")
    assert list(table) == ["id", "label", "confidence", "status"]
    assert (table["id"].tolist(), table["label"].tolist()) == ([*IDS], [*expected.labels])
    assert np.array_equal(table["confidence"], expected.confidence)
    assert np.array_equal(table["status"] != "review", expected.accepted)
    assert np.array_equal(table["status"] == "checked", expected.checked)
    assert summary["guarantee"] == vars(expected.guarantee)
    assert summary["by_class"] == expected.by_class().to_pylist()
    assert summary["accepted_share"] == (table["status"] == "accepted").mean()


def test_the_whole_table_a_sheet_at_a_time(folder):
    save(candidates=[NAMES[row].tolist() for row in MASK])
    first = result("audit a.parquet b.parquet --error 0.01 --job review --rows 200")
    Path("a.parquet").unlink()
    asked = []
    while Path(SHEET).exists():
        sheet = fill(SHEET, 150)
        assert len(sheet) <= 200
        asked += [*sheet["id"][:150]]
        said = output("audit --job review -o labels.csv --plot plot.svg")
    assert "No row is left" in said
    assert len(set(asked)) == len(asked) > first["sample_size"]
    labels = pd.read_csv("labels.csv", keep_default_na=False, dtype={"id": str})
    assert sorted(labels["id"][labels["status"] == "checked"]) == sorted(asked)
    assert set(labels["status"]) == {"checked", "accepted"}
    assert "<svg" in Path("plot.svg").read_text("utf-8")
    assert "cannot change" in refusal("audit --job review --error 0.05")


def test_the_error_is_chosen_afterwards(folder):
    save()
    output(f"{JOB} --job review")
    fill(SHEET)
    chosen = result(f"{JOB.replace('0.1', '0.2')} --answers {SHEET}")
    assert result("audit --job review --error 0.2") == chosen
    assert result("audit --job review")["accepted_share"] < chosen["accepted_share"]


def test_the_summary_counts_what_the_table_holds(folder):
    save(candidates=[NAMES[row].tolist() for row in MASK])
    strict = JOB.replace("0.1", "0.04")
    output(f"{strict} --job review")
    fill(SHEET)
    summary = output("audit --job review -o labels.parquet")
    counts = pd.read_parquet("labels.parquet")["status"].value_counts()
    assert f"accepted   {counts['accepted']:,} unseen" in summary
    assert f"to review  {counts['review']:,}\n" in summary
    assert "Skipped rows" not in summary
    assert "is every row" not in summary
    assert "is every row" in output(JOB.replace("300", "3000"))


def test_the_summary_says_what_skipping_costs(folder):
    save(candidates=[NAMES[row].tolist() for row in MASK])
    output(f"{JOB} --job review")
    fill(SHEET).assign(label="?").to_csv(SHEET, index=False)
    summary = output("audit --job review")
    assert "accepted   0 unseen" in summary
    assert "Deciding them could accept 2,700 more" in summary


def test_refusals(folder):
    save(site=1)
    assert "--budget 42" in refusal(f"{JOB.replace('300', '20')} --ignore site --job review")
    assert not Path("review").exists()
    assert "--job FOLDER" in refusal(f"{JOB} --ignore site -o sheet.csv")
    assert "--error 0.02" in refusal("audit a.parquet --job review")
    assert "drop --group" in refusal(f"{JOB} --group site")
    assert "also an input" in refusal(f"{JOB} --job review -o a.parquet")
    assert ".png" in refusal(f"{JOB} --ignore site --plot plot.txt")
    save(id="same")
    assert "ids repeat" in refusal(JOB)


def test_rows_without_ids_are_numbered(folder):
    FRAME.drop(columns="id").to_csv("a.csv", index=False)
    output("audit a.csv --error 0.1 --budget 300 --job review -o labels.jsonl")
    lines = [json.loads(line) for line in Path("labels.jsonl").read_bytes().splitlines()]
    assert [line["row"] for line in lines] == [*range(3000)]
    assert {line["confidence"] for line in lines} == {None}
