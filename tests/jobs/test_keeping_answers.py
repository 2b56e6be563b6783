"""An expert's answers reach their own rows, and nothing overwrites them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import partialcp as pcp
import samples
from tables import output, refusal, result

pytestmark = pytest.mark.usefixtures("folder")

NAMES = np.array(["café", "dog", "eel", "fox", "gnu"])
PROBA, MASK, COLUMNS = samples.simulate(np.random.default_rng(0), 600, rate=0.3)
IDS = pd.Index([f"{row:04}" for row in np.random.default_rng(1).permutation(600)], name="id")
FRAME, TRUTH = pd.DataFrame(PROBA, IDS, NAMES), pd.Series(NAMES[COLUMNS], IDS)
AUDIT = "audit rows.parquet --error 0.2 --budget 100"
VERIFY = "verify rows.parquet --budget 100 --no-trust-candidates"


@pytest.fixture(params=["audit", "verification"])
def start(request):
    def started(proba=FRAME, seed=0, **options):
        options |= {"budget": 100, "seed": seed, "classes": NAMES}
        if request.param == "audit":
            return pcp.Audit(proba, error=0.2, **options)
        return pcp.Verification(proba, MASK, trust_candidates=False, **options)

    return started


def answers(job):
    return job._job.answers.tolist()


def answered(job, count=40):
    rows = job.next_rows(count)
    return job.record(rows, TRUTH.to_numpy()[rows])


@pytest.mark.parametrize("naming", ["index", "ids", "positions", "frame of answers"])
def test_a_series_of_labels_is_paired_by_name(start, naming):
    inputs = {"index": {}, "ids": {"proba": PROBA, "ids": [*IDS]}}.get(naming, {"proba": PROBA})
    job = start(**inputs)
    rows = job.next_rows(40)
    truth = TRUTH.reset_index(drop=True) if naming == "positions" else TRUTH
    labels = truth.iloc[rows]
    if naming == "frame of answers":
        rows = pd.Series(rows, labels.index)
    job.record(rows, labels.sort_index(ascending=False))
    assert answers(job) == answers(answered(start(**inputs)))


def test_labels_that_only_count_are_paired_by_position(start):
    rows = start().next_rows(40)
    job = start().record(rows, TRUTH.iloc[rows].reset_index(drop=True))
    assert answers(job) == answers(answered(start()))


def test_names_that_cannot_be_paired_are_refused(start):
    rows = (job := start(PROBA)).next_rows(40)
    with pytest.raises(pcp.InputError, match=r"as ids=, or .* labels\.to_numpy\(\)"):
        job.record(rows, TRUTH.iloc[rows])
    job.record(rows, TRUTH.iloc[rows].to_numpy())
    with pytest.raises(pcp.InputError, match="neither the names of these rows"):
        start().record(start().next_rows(40), TRUTH.iloc[:40])
    whole, rows = pcp.Audit(PROBA[:50], error=0.2, budget=50), np.arange(50)[::-1]
    with pytest.raises(pcp.InputError, match="could mean"):
        whole.record(rows, pd.Series(COLUMNS[:50]))


@pytest.mark.parametrize("cause", ["another seed", "not resumed", "damaged", "another writer"])
def test_saving_keeps_answers_that_were_not_taken_up(start, cause):
    answered(start()).save(path := Path("job.json"))
    job = start(seed=int(cause == "another seed"))
    if cause == "damaged":
        path.write_text(path.read_text()[:-9])
    elif cause == "another writer":
        job.resume(path)
        answered(start().resume(path)).save(path)
    before = path.read_bytes()
    with pytest.raises(pcp.InputError, match="has not taken up; resume from it first, or save"):
        job.save(path)
    assert path.read_bytes() == before
    job.save("another.json")
    if cause in ("not resumed", "another writer"):
        answered(job.resume(path), 5).save(path)


def test_a_job_may_correct_what_it_has_saved_or_resumed(start):
    start(seed=1).save("job.json")
    (job := answered(start())).save("job.json")
    row = start().next_rows(1)
    job.record(row, ["gnu"]).save("job.json")
    start().resume("job.json").record(row, ["dog"]).save("job.json")
    with pytest.raises(pcp.InputError, match="other labels than were recorded"):
        job.resume("job.json")


def sheet_of(command, name="review", frame=FRAME, truth=TRUTH):
    """Returns the sheet that a command writes, filled in."""
    candidates = [[*frame.columns[row]] for row in MASK]
    frame.assign(candidates=candidates, note="").to_parquet("rows.parquet")
    output(f"{command} --id id --ignore note --job {name}")
    sheet = pd.read_csv(f"{name}/to-check.csv", dtype=str, keep_default_na=False)
    return sheet.assign(label=truth[sheet["id"]].to_numpy())


def counted(command, *sheets):
    for at, sheet in enumerate(sheets):
        sheet.to_csv(f"{at}.csv", index=False)
    flags = "".join(f" --answers {at}.csv" for at in range(len(sheets)))
    return f"{command} --id id --ignore note{flags}"


FILLINGS = {
    "filled": lambda sheet: sheet,
    "without tickets": lambda sheet: sheet.drop(columns="ticket"),
    "in another column": lambda sheet: sheet.assign(label="", answer=sheet["label"]),
    "both": lambda sheet: sheet.assign(label="", answer=sheet["label"]).drop(columns="ticket"),
    "under another header": lambda sheet: sheet[["id", "label"]].set_axis(["id", "a"], axis=1),
    "in a shown column": lambda sheet: sheet.assign(label="", note=sheet["label"]),
}


@pytest.mark.parametrize("filling", FILLINGS)
def test_no_command_or_call_replaces_a_filled_sheet(filling):
    audit = f"{AUDIT} --show note"
    FILLINGS[filling](sheet_of(audit)).to_csv("sheet.csv", index=False, encoding="utf-8-sig")
    before, calibration = Path("sheet.csv").read_bytes(), pcp.calibrate(FRAME, TRUTH)
    calibration.save("cal.json")
    if filling == "under another header":  # Only a job has reason to take this for a sheet.
        assert "no earlier result" in refusal("audit --job review -o sheet.csv")
        return
    others = ["predict cal.json rows.parquet", "calibrate rows.parquet", "gate rows.parquet"]
    for command in (f"{audit} --job review", *others, "report cal.json rows.parquet"):
        assert "name another output" in refusal(f"{command} --id id --ignore note -o sheet.csv")
    for saved in (calibration, pcp.Audit(FRAME, error=0.2, budget=100)):
        with pytest.raises(pcp.InputError, match=r"sheet\.csv: .* another"):
            saved.save("sheet.csv")
    assert Path("sheet.csv").read_bytes() == before


def test_nor_a_saved_job_or_a_workbook(start):
    sheet_of(AUDIT).to_excel("sheet.xlsx")
    answered(start()).save("job.json")
    for path in ("job.json", "sheet.xlsx"):
        assert "answers; name another" in refusal(f"calibrate rows.parquet --ignore note -o {path}")
        with pytest.raises(pcp.InputError, match="answers; name another"):
            pcp.calibrate(FRAME, TRUTH).save(path)


def test_a_result_may_be_replaced_but_no_file_of_a_job():
    sheet = sheet_of(AUDIT)
    for _ in range(2):
        output(counted(f"{AUDIT} -o labels.csv", sheet))
    assert len(pd.read_csv("labels.csv")) == 600
    assert "no earlier result" in refusal("audit --job review -o rows.parquet")
    assert "a job's own files" in refusal("audit --job review -o review/job/rows-0.parquet")
    assert "a job's own files" in refusal("audit --job review -o review/to-check.tsv")
    assert "a job's own files" in refusal("calibrate --job review -o review/job/job.json")


@pytest.mark.parametrize("command", [AUDIT, VERIFY])
def test_of_two_sheets_a_label_beats_a_skip_and_a_conflict_is_refused(command):
    sheet = sheet_of(command)
    expected, skipped = result(counted(command, sheet)), sheet.assign(label="?")
    assert result(counted(command, sheet, skipped)) == expected
    assert result(counted(command, skipped, sheet)) == expected
    other = sheet.copy()
    other.loc[3, "label"] = wrong = "gnu" if sheet["label"][3] != "gnu" else "dog"
    said = refusal(counted(command, sheet, other))
    assert f"{sheet['label'][3]!r} in 0.csv, line 5, and {wrong!r} in 1.csv, line 5; clear" in said
    other.loc[3, "label"] = ""
    assert result(counted(command, sheet, other)) == expected


@pytest.mark.parametrize("command", [AUDIT, VERIFY])
@pytest.mark.parametrize("ids", [str, int])
def test_a_sheet_that_is_sorted_without_its_tickets_is_refused(command, ids):
    sheet_ids = sheet_of(command)["id"]
    sheet = sheet_of(command).astype({"id": ids})
    expected, in_order = result(counted(command, sheet)), sheet.sort_values("id")
    assert result(counted(command, in_order)) == expected
    stranded = in_order.assign(ticket=sheet["ticket"].to_numpy())
    assert "only some columns are sorted" in refusal(counted(command, stranded))
    assert (
        result(counted(command, stranded.drop(columns="ticket").assign(id=sheet_ids))) == expected
    )


def numbered_sheet(names):
    truth = TRUTH.map(dict(zip(NAMES, names, strict=True)))
    return sheet_of(AUDIT, frame=FRAME.set_axis(names, axis=1), truth=truth)


def test_classes_that_a_spreadsheet_takes_for_one_number():
    sheet = numbered_sheet(["1.1", "1.10", "1.2", "2", "x"])
    expected = result(counted(AUDIT, sheet))
    said = refusal(counted(AUDIT, sheet.replace({"label": {"1.10": "1.1"}})))
    assert "any of the classes '1.1', '1.10'" in said
    assert "in brackets, as [1.10]" in said
    bracketed = sheet.replace({"label": {"1.1": "[1.1]", "1.10": "[1.10]"}})
    assert result(counted(AUDIT, bracketed)) == expected
    output(counted(f"{AUDIT} --job review", sheet))
    assert result(f"{AUDIT} --id id --ignore note --answers review") == expected


def test_a_number_is_read_as_the_only_class_that_it_fits():
    sheet = numbered_sheet(["01", "+2", "3.0", "4", "0.50"])
    saved = sheet.replace({"label": {"01": "1", "+2": "2", "3.0": "3", "4": "+4", "0.50": "0,5"}})
    expected = result(counted(AUDIT, sheet))
    assert result(counted(AUDIT, saved)) == expected


def test_a_sheet_has_an_encoding_of_its_own():
    sheet = sheet_of(AUDIT)
    expected = result(command := counted(AUDIT, sheet))
    assert refusal(f"{command} --encoding cp1252").endswith("pass --answers-encoding utf-8")
    assert result(f"{command} --encoding cp1252 --answers-encoding utf-8") == expected
    sheet.to_csv("0.csv", index=False, encoding="utf-8-sig")
    assert result(f"{command} --encoding cp1252") == expected
    sheet.to_csv("0.csv", index=False, encoding="cp1252")
    assert refusal(command).endswith("--answers-encoding cp1252")
    assert result(f"{command} --answers-encoding cp1252") == expected
