from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import partialcp as pcp
import samples
from tables import output, refusal, result

NAMES = np.array(["café", "=1+1", "NA", "sea lion", "x"])
PROBA, MASK, LABELS = samples.simulate(np.random.default_rng(0), 3000, rate=0.1)
IDS = [f"{row:05}" for row in range(3000)]
JOB = "verify a.parquet --budget 60 --show url"
SHEET = "review/to-check.csv"


@pytest.fixture(autouse=True)
def _table(folder):
    table = pd.DataFrame(PROBA, columns=NAMES).assign(id=IDS, url=[f"{id}.png" for id in IDS])
    table["candidates"] = [NAMES[row].tolist() for row in MASK]
    table.to_parquet("a.parquet", row_group_size=700)


def filled(path):
    sheet = pd.read_csv(path, dtype=str, keep_default_na=False)
    truth = NAMES[LABELS[sheet["id"].astype(int)]]
    return sheet.assign(label=sheet["label"].where(sheet["label"] != "", truth))


def in_python(count, **options):
    job = pcp.Verification(PROBA, MASK, ids=IDS, classes=NAMES, **options)
    while len(rows := job.next_rows(count)):
        job.record(rows, NAMES[LABELS[rows]])
    return job.calibrate()


SAVES = {
    "b.csv": lambda sheet: sheet.to_csv("b.csv", index=False),
    "windows.csv": lambda sheet: (
        sheet.assign(id=sheet["id"].astype(int), label=" " + sheet["label"].str.upper(), note="ok")
        .sort_values("label")
        .to_csv("windows.csv", sep=";", encoding="cp1252", lineterminator="\r\n", index=False)
    ),
    "b.txt": lambda sheet: sheet.to_csv("b.txt", sep="\t", encoding="utf-16", index=False),
    "b.xlsx": lambda sheet: sheet.replace("=1+1", "'=1+1").to_excel("b.xlsx", index=False),
}


@pytest.mark.parametrize("name", SAVES)
def test_one_sheet_as_a_spreadsheet_saves_it(name):
    before = result(f"{JOB} --job review")
    sheet = filled(SHEET)
    assert list(sheet) == ["id", "url", "candidates", "label", "ticket"]
    assert (sheet["url"] == sheet["id"] + ".png").all()
    assert len(sheet) == before["rows_left"] <= 60
    SAVES[name](sheet)
    if name == "windows.csv":
        assert "--answers-encoding" in refusal(f"{JOB} --answers {name}")
        name += " --encoding cp1252"
    after = result(f"{JOB} --answers {name} -o cal.json")
    assert pcp.load("cal.json") == in_python(60, budget=60)
    assert after["mean_size"] < before["mean_size"]


def test_short_sheets_without_a_budget_end_at_the_true_labels_threshold():
    output("verify a.parquet --ignore url --rows 150 --job review")
    Path("a.parquet").unlink()
    n_sheets = 0
    while Path(SHEET).exists():
        filled(SHEET).to_csv(SHEET, index=False)
        said = output("verify --job review")
        n_sheets += 1
    assert n_sheets > 1
    assert "No row is left" in said
    for command in ("verify", "calibrate"):
        threshold = result(f"{command} --job review -o cal.json")["threshold"]
        assert threshold == pcp.calibrate(PROBA, LABELS).threshold
    assert "drop --alpha" in refusal("calibrate --job review --alpha 0.2")
    assert "needs the sample of an audit" in refusal("gate --job review")
    assert "needs new rows" in refusal("report --job review -o report.html")
    assert "a job of verify" in refusal("audit --job review")


def test_skipping_and_mistakes():
    output(f"{JOB} --job review")
    sheet = filled(SHEET)
    sheet.assign(label=["?", *[""] * (len(sheet) - 1)]).to_csv("sheet.csv", index=False)
    assert result(f"{JOB} --answers sheet.csv")["skipped"] == 1
    assert "--job FOLDER" in refusal(f"{JOB} -o next.csv")
    assert "--job FOLDER" in refusal(f"{JOB} --answers sheet.csv -o next.csv")
    sheet.drop(columns="id").to_csv("b.csv", index=False)
    assert "line 2, column 'ticket'" in refusal(f"{JOB} --seed 1 --answers b.csv")
    sheet.assign(label=["owl", *sheet["label"][1:]]).to_csv("b.csv", index=False)
    assert "b.csv, line 2, column 'label': 'owl'" in refusal(f"{JOB} --answers b.csv")
    pd.read_parquet("a.parquet")[:-1].to_parquet("a.parquet")
    assert "under another model" in refusal(f"{JOB} --answers sheet.csv")
    assert "per_class" in refusal(f"{JOB} --per-class")


def test_no_message_shows_a_secret():
    for name in ("s.csv", "s.doc"):
        for flag in ("-o", "--job", "--job review -o"):
            assert "SECRET" not in refusal(f"{JOB} {flag} no://key:SECRET@bucket/{name}?t=SECRET")


def test_rows_that_the_model_trained_on_are_refused_but_can_be_audited():
    table = pd.DataFrame(PROBA[:300]).add_prefix("x").assign(label=LABELS[:300])
    table.to_csv("train.csv", index=False)
    output("train train.csv --epochs 1 -o model.safetensors")
    flags = "train.csv --model model.safetensors --budget 100 --job review"
    assert "training rows" in refusal(f"verify {flags}")
    assert not Path("review").exists()
    assert result(f"audit {flags} --error 0.2")["rows_left"] == 100
    job = pcp.load("review")
    job.record(job.rows, LABELS[job.rows])
    for command in ("calibrate", "gate"):
        assert "the model trained on rows" in refusal(f"{command} --job review")


def test_rows_without_ids_are_numbered():
    pd.read_parquet("a.parquet").drop(columns=["id", "url"]).to_parquet("a.parquet")
    output("verify a.parquet --budget 60 --job review")
    assert Path(SHEET).read_text("utf-8-sig").startswith("row,candidates,label,ticket\n")
    rows = pcp.Verification(PROBA, MASK, budget=60).next_rows(60)
    assert pd.read_csv(SHEET)["row"].tolist() == rows.tolist()


def test_compare_says_what_verifying_could_gain():
    assert "partialcp verify" in output("compare a.parquet a.parquet --ignore url --rule max,min")
    assert "partialcp.Verification" in str(pcp.compare(PROBA, MASK, PROBA))
    assert "Verification" not in str(pcp.compare(PROBA, LABELS, PROBA))
