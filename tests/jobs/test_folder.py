"""A job is a folder: it needs no data, and loses no answer."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import partialcp as pcp
import samples
from partialcp._jobs import items, sheets
from partialcp.io import Table
from tables import output, refusal, result, run

pytestmark = pytest.mark.usefixtures("folder")

NAMES = np.array(["café", "dog", "eel", "fox", "gnu"])
PROBA, MASK, COLUMNS = samples.simulate(np.random.default_rng(0), 600, rate=0.3)
IDS = pd.Index([f"={row}.png" if row % 2 else f"{row:04}" for row in range(600)], name="image")
FRAME, TRUTH = pd.DataFrame(PROBA, IDS, NAMES), pd.Series(NAMES[COLUMNS], IDS)
LABELS = TRUTH.to_numpy()
SHEET = Path("review/to-check.csv")


@pytest.fixture(params=["audit", "verify"])
def command(request):
    return request.param


@pytest.fixture
def start(command):
    def started(proba=FRAME, folder="review", **options):
        options = {"budget": 100, "folder": folder} | options
        if command == "audit":
            return pcp.Audit(proba, error=0.2, **options)
        candidates = pd.DataFrame(MASK, IDS, NAMES)
        return pcp.Verification(proba, candidates, trust_candidates=False, **options)

    return started


def known(job):
    """Returns the recorded labels by id, with None for a skip."""
    inner = job._current()
    rows = inner.answered()
    labels = [None if each < 0 else inner.classes.labels[each] for each in inner.answers_at(rows)]
    return dict(zip(job.ids_of(rows), labels, strict=True))


def filled(count=None, path=SHEET):
    sheet = pd.read_csv(path, dtype=str, keep_default_na=False)
    labels = TRUTH[sheet["image"].str.removeprefix("'")].to_numpy()
    sheet.loc[: (count or len(sheet)) - 1, "label"] = labels[:count]
    return sheet


def other_than(label):
    return "dog" if label != "dog" else "eel"


def test_a_loaded_job_is_the_same_job(start):
    job, in_memory = start(), start(folder=None)
    for _ in range(4):
        rows = pcp.load("review").next_rows()
        assert rows.tolist() == in_memory.next_rows().tolist()
        for each in (pcp.load("review"), in_memory):
            each.record(rows, [None, *LABELS[rows[1:]]])
    shutil.move("review", "moved")
    loaded = pcp.load("moved")
    assert type(loaded) is type(job)
    assert str(loaded) == str(in_memory)
    assert loaded.calibrate() == in_memory.calibrate()
    assert loaded.ids_of(rows) == [*IDS[rows]]


@pytest.mark.parametrize(
    "options",
    [
        {"budget": None},
        {"groups": np.array(["b", "a", "c"])[np.arange(600) % 3], "budget": 150},
        {"score": "aps", "randomized": True, "seed": 3},
        {"score": "raps", "penalty": 0.1, "k_reg": 1, "draws": np.linspace(0, 1, 600)},
        {"sample_weight": np.linspace(0.5, 1, 600), "max_weight": 1},
        {"miss_rate": 0.02, "delta": 0.2},
        {"p_values": True, "unlabelled": "any", "check": "full"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_folder_keeps_a_verifications_settings(options):
    options = {"budget": 100} | options
    lists = [np.flatnonzero(row) for row in MASK]
    pcp.Verification(PROBA.astype(np.float16), lists, folder="review", **options)
    jobs = pcp.load("review"), pcp.Verification(PROBA.astype(np.float16), lists, **options)
    while len(rows := jobs[0].next_rows()):
        assert rows.tolist() == jobs[1].next_rows().tolist()
        for job in jobs:
            job.record(rows, COLUMNS[rows])
    assert jobs[0].calibrate() == jobs[1].calibrate()
    assert jobs[0].calibrate().guarantee == jobs[1].calibrate().guarantee


def test_a_table_in_many_parts(monkeypatch):
    monkeypatch.setattr(items, "_PART_ROWS", 1)
    Path("data").mkdir()
    table = FRAME.reset_index().assign(url=lambda rows: rows["image"] + "?big")
    for at in range(0, 600, 150):
        table[at : at + 150].to_parquet(f"data/{at}.parquet", index=False)
    jobs = [
        pcp.Audit(Table("data", ids="image", show="url"), error=0.05, folder="review"),
        pcp.Audit(FRAME, error=0.05),
    ]
    shutil.rmtree("data")
    assert len(list(Path("review/job").glob("rows-*"))) == 4
    while jobs[0].write_sheet():
        sheet = filled()
        assert (sheet["url"] == sheet["image"] + "?big").all()
        sheet.to_csv(SHEET, index=False)
        rows = jobs[1].next_rows(600)
        jobs[1].record(TRUTH.iloc[rows])
    for at, job in enumerate(jobs):
        job.write_labels(f"{at}.parquet")
    assert pd.read_parquet("0.parquet").equals(pd.read_parquet("1.parquet"))
    assert pd.read_parquet("0.parquet")["image"].tolist() == [*IDS]


def test_the_same_job_goes_on_and_another_is_refused(start):
    rows = start().next_rows()
    start().record(rows, LABELS[rows])
    assert len(known(start())) == 25
    for changed in ({"seed": 1}, {"budget": 90}, {"proba": FRAME[NAMES[::-1]] / 2 + 0.1}):
        with pytest.raises(pcp.InputError, match="this folder has another job"):
            start(**changed)
    assert len(known(pcp.load("review"))) == 25
    assert not list(Path("review").glob(".*"))


def test_positions_are_never_taken_from_another_order(start):
    job, turned = start(ids=IDS), {"proba": FRAME[::-1], "ids": IDS[::-1]}
    job.record(job.rows, LABELS[job.rows])
    with pytest.raises(pcp.InputError, match="this folder has another job"):
        start(**turned)
    assert known(start(folder="other", **turned).read_answers("review")) == known(job)


def test_a_start_that_fails_leaves_nothing(start):
    with pytest.raises(pcp.InputError, match="row 599"):
        start(FRAME.mul(np.arange(600) < 599, axis=0), check="full")
    assert not list(Path().iterdir())
    Path("review").write_text("mine")
    with pytest.raises(pcp.InputError, match="this is a file"):
        start()
    with pytest.raises(pcp.InputError, match="on this machine"):
        start(folder="s3://bucket/review")


def test_a_column_that_would_strand_the_job_is_refused_at_its_start():
    FRAME.reset_index(names="status").to_parquet("rows.parquet")
    assert "its own column 'status'" in refusal(
        "audit rows.parquet --id status --error 0.1 --job a"
    )
    assert not Path("a").exists()
    output("audit rows.parquet --show status --error 0.1 --job a")


def test_record_by_id(start):
    job = start()
    ids = job.ids_of(job.next_rows(30))
    job.record({ids[0]: TRUTH[ids[0]], ids[1]: None}).record(TRUTH[ids[2:]].sort_index())
    assert known(pcp.load("review")) == TRUTH[ids].to_dict() | {ids[1]: None}
    for labels, message in (
        ({"nobody": "dog"}, "the ids 'nobody' are not in this job's"),
        (pd.Series(["dog"]), "only counts"),
        (pd.Series(["dog", "eel"], [ids[0]] * 2), "has two labels"),
        (["dog"], "rows and their labels"),
    ):
        with pytest.raises(pcp.InputError, match=message):
            job.record(labels)


WRITER = """
import sys, partialcp as pcp
job = pcp.load("review")
for row in range(int(sys.argv[1]), 600, 2):
    job.record([row], [job._job.classes.labels[row % 5]])
    print(row, flush=True)
"""


def test_two_processes_of_which_one_is_killed():
    pcp.Audit(FRAME, error=0.1, folder="review")
    killed, whole = (
        subprocess.Popen([sys.executable, "-c", WRITER, first], stdout=subprocess.PIPE)
        for first in "01"
    )
    with killed, whole:
        saved = [int(killed.stdout.readline()) for _ in range(40)]
        killed.kill()
        saved += map(int, whole.stdout)
    assert len(saved) == 340
    assert known(pcp.load("review")).items() >= {IDS[row]: NAMES[row % 5] for row in saved}.items()


def test_threads_that_share_a_job(start):
    job = start()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: job.record(row, LABELS[row]), job.rows))
    assert known(job) == known(pcp.load("review")) == TRUTH.iloc[job.rows].to_dict()


def test_a_writer_replaces_no_label_that_it_has_not_seen(start):
    first, second = start(), pcp.load("review")
    rows = second.next_rows(3)
    first.record(rows[:2], ["dog", "dog"])
    with pytest.raises(pcp.InputError, match="has just labelled this row 'dog', and not 'eel'"):
        second.record(rows, ["eel", None, "fox"])
    assert [known(first)[id] for id in IDS[rows]] == ["dog", "dog", "fox"]
    second.record(rows[0], "eel")
    assert known(first)[IDS[rows[0]]] == "eel"
    assert not set(first.next_rows(100)) & set(rows)
    second.record(rows[1:], [None, None]).record({IDS[rows[0]]: None})
    assert [known(first)[id] for id in IDS[rows]] == ["eel", "dog", None]


def test_a_job_does_not_write_into_another_that_took_its_place(start):
    job = start()
    shutil.move("review", "moved")
    start(seed=1)
    with pytest.raises(pcp.InputError, match="another job has taken this one's place"):
        job.record(job.rows[0], "dog")
    assert known(pcp.load("review")) == {}


def test_other_files_in_the_folder_are_neither_read_nor_replaced(start, command):
    Path("review").mkdir()
    for name in ("to-check.csv", "To-Check.xlsx", "label-studio-config.xml", "job"):
        Path("review", name).write_text("mine")
        with pytest.raises(pcp.InputError, match=f"would use this folder's '{name}'"):
            start()
        Path("review", name).unlink()
    TRUTH.rename("label").to_csv("review/to-check-data.csv")
    assert start().rows_left == 100
    assert "to-check-data.csv is not read" in run(f"{command} --job review").stderr


def test_each_sheet_is_kept_and_no_row_is_asked_for_twice(start, command):
    start()
    first = filled(30).assign(note="by the window")
    first.to_csv(SHEET, index=False)
    data = SHEET.read_bytes()
    assert result(f"{command} --job review")["rows_left"] == 70
    assert [file.read_bytes() for file in Path("review/returned").iterdir()] == [data]
    assert pd.read_csv(SHEET)["ticket"].tolist() == first["ticket"][30:].tolist()
    # The first sheet was still open, and is saved again.
    first.assign(label=[*first["label"][:30], *filled(20)["label"]]).to_csv(SHEET, index=False)
    assert result(f"{command} --job review")["rows_left"] == 50
    filled().replace({"image": {"^'": ""}}, regex=True)[["ticket", "label"]].to_excel(
        SHEET.with_suffix(".xlsx"), index=False
    )
    assert result(f"{command} --job review")["rows_left"] == 0
    assert not SHEET.exists()


def test_a_sheet_that_cannot_be_read_stays_as_it_is(start, command):
    start()
    sheet = filled()
    for changed, said in (
        (sheet.assign(label="", answer=sheet["label"]), "has no answers"),
        (sheet.assign(label=["dgo", *sheet["label"][1:]]), "line 2, column 'label': 'dgo'"),
    ):
        changed.to_csv(SHEET, index=False)
        before = SHEET.read_bytes()
        assert said in run(f"{command} --job review").stderr
        assert SHEET.read_bytes() == before
    sheet.assign(label="", answer=sheet["label"])[:10].to_csv(SHEET, index=False)
    assert "for a fresh one, delete it" in run(f"{command} --job review").stderr
    assert result(f"{command} --job review --label answer")["rows_left"] == 90
    SHEET.write_bytes(b"")
    output(f"{command} --job review")
    assert len(pd.read_csv(SHEET)) == 90
    notes = {"confidence": "high", "status": "done"}
    sheet.assign(**notes).to_csv(SHEET, index=False, encoding="cp1252")
    assert "--answers-encoding cp1252" in refusal(f"{command} --job review")
    assert result(f"{command} --job review --answers-encoding cp1252")["rows_left"] == 0


def test_a_sheet_that_is_saved_while_the_next_is_written(start, monkeypatch):
    job, sheet = start(), filled()
    write = sheets._write

    def saving(*arguments):
        write(*arguments)
        if "sheet" in arguments[0].name:
            sheet.to_csv(SHEET, index=False)

    monkeypatch.setattr(sheets, "_write", saving)
    with pytest.raises(pcp.InputError, match="saved again just now"):
        job.write_sheet(10)
    assert job.rows_left == 0


def test_a_conflict_is_refused_and_can_be_corrected(start, command):
    start()
    sheet = filled()
    sheet.to_csv("first.csv", index=False)
    output(f"{command} --job review --answers first.csv")
    id, wrong = sheet["image"][0].removeprefix("'"), other_than(sheet["label"][0])
    sheet[:1].assign(label=wrong).to_csv("second.csv", index=False)
    said = refusal(f"{command} --job review --answers second.csv")
    assert f"{TRUTH[id]!r} from returned/" in said
    assert f"first.csv, and {wrong!r} in second.csv, line 2" in said
    assert said.endswith("--corrections")
    output(f"{command} --job review --corrections second.csv")
    output(f"{command} --job review --answers first.csv")
    assert known(pcp.load("review"))[id] == wrong
    # The expert mends another cell of the first file, which still has its slip.
    sheet.loc[1, "label"] = mended = other_than(sheet["label"][1])
    sheet.to_csv("first.csv", index=False)
    assert "was corrected since" in run(f"{command} --job review --corrections first.csv").stderr
    found = known(pcp.load("review"))
    assert (found[id], found[sheet["image"][1].removeprefix("'")]) == (wrong, mended)
    at_once = start(folder=None).read_answers("first.csv", corrections="second.csv")
    assert known(at_once) == found


def test_any_table_of_ids_and_labels(start, command):
    job = start()
    table = TRUTH.rename("animal").reset_index()
    pd.concat([table, table[:1].assign(image="nobody")]).to_parquet("all.parquet")
    assert "no column 'label'" in refusal(f"{command} --job review --answers all.parquet")
    done = run(f"{command} --job review --answers all.parquet --label animal")
    assert f"{1 if command == 'audit' else 501} answers in all.parquet are left out" in done.stderr
    assert known(job).items() >= TRUTH.iloc[job.rows].to_dict().items()
    table.assign(image=range(600, 1200), label="dog").to_csv("others.csv")
    assert "none of its ids" in refusal(f"{command} --job review --answers others.csv")


def test_every_tab_of_a_workbook_is_read(start):
    job, sheet = start(), filled().drop(columns="image")
    with pd.ExcelWriter("both.xlsx") as book:
        pd.DataFrame({"label": NAMES}).to_excel(book, sheet_name="classes", index=False)
        sheet.assign(label="").to_excel(book, sheet_name="blank", index=False)
        sheet[:40].to_excel(book, sheet_name="monday", index=False)
        sheet[40:].to_excel(book, sheet_name="tuesday", index=False)
    assert job.read_answers("both.xlsx").rows_left == 0
    with pd.ExcelWriter("both.xlsx", mode="a") as book:
        sheet.rename(columns={"label": "answer"}).to_excel(book, sheet_name="more", index=False)
    with pytest.raises(pcp.InputError, match="no column 'label'"):
        job.read_answers("both.xlsx")


@pytest.mark.parametrize("name", ["labels.csv", "labels.parquet", "labels.jsonl"])
def test_our_own_guesses_are_no_answers(name):
    pcp.Audit(FRAME, error=0.2, folder="review").write_labels(name)
    assert "cannot check themselves" in refusal(f"audit --job review --answers {name}")


CHANGES = {
    "rows sorted": lambda frame: frame.sort_index(),
    "columns reordered": lambda frame: frame[NAMES[::-1]],
    "a new model": lambda frame: frame**2 / (frame**2).sum(axis=1).to_numpy()[:, None],
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("earlier", ["review", "sheet.csv"])
def test_answers_outlive_the_data(change, earlier):
    pcp.Audit(FRAME, error=0.1, budget=100, folder="review")
    sheet = filled()
    sheet.to_csv("sheet.csv", index=False)
    filled(60).to_csv(SHEET, index=False)
    pcp.load("review").write_sheet()
    filled().to_csv(SHEET, index=False)  # The old job has not read these yet.
    answered = set(sheet["image"].str.removeprefix("'"))

    frame = CHANGES[change](FRAME)
    job = pcp.Audit(frame, error=0.1, budget=100, folder="new").read_answers(earlier)
    assert set(frame.index[job.rows]) != answered
    assert known(job) == TRUTH[[*answered]].to_dict()
    rows = job.next_rows(600)
    assert set(frame.index[rows]) == set(frame.index[job.rows]) - answered
    job.record(TRUTH[frame.index[rows]])
    if change != "a new model":
        assert job.calibrate().guarantee.status == "proven"
        return
    job.save("job.json")
    resumed = pcp.Audit(frame, error=0.1, budget=100).resume("job.json")
    carried_on = pcp.Audit(frame, error=0.1).read_answers("new")
    for each in (pcp.load("new"), resumed, carried_on):
        with pytest.raises(pcp.AssumptionError, match="given under another model"):
            each.calibrate()
        with pytest.raises(pcp.AssumptionError, match="given under another model"):
            each.calibrate_gate()
    with pytest.raises(pcp.InputError, match="under another model"):
        pcp.Verification(frame, MASK, budget=100).read_answers(earlier)


def test_an_earlier_job_reads_its_own_sheet():
    pcp.Audit(FRAME, error=0.1, budget=100, folder="review")
    sheet, new = filled(), pcp.Audit(FRAME[::-1], error=0.1, budget=100)
    sheet.assign(image=sorted(sheet["image"])).to_csv(SHEET, index=False)
    with pytest.raises(pcp.InputError, match="only some columns are sorted"):
        new.read_answers("review")
    sheet.assign(image=sheet["image"].str.lstrip("0")).to_csv(SHEET, index=False)
    found = known(new.read_answers("review"))
    assert found == TRUTH[sheet["image"].str.removeprefix("'")].to_dict()


ODD_IDS = {
    "pairs": {"a": np.arange(600) // 25, "b": np.arange(600) % 25},
    "times": {"a": pd.date_range("2020-01-01", periods=600, tz="Europe/Paris")},
    "sixteen digits": {"a": 10**15 + np.arange(600)},
}


@pytest.mark.parametrize("kind", ODD_IDS)
def test_odd_ids_are_found_again(kind):
    table = FRAME.reset_index(drop=True).assign(**ODD_IDS[kind])
    table.to_parquet("first.parquet")
    table[::-1].to_parquet("second.parquet", index=False)
    names = [*ODD_IDS[kind]]
    first = pcp.Audit(Table("first.parquet", ids=names), error=0.1, budget=300, folder="review")
    rows = first.next_rows(300)
    sheet = pd.read_csv(SHEET, dtype=str).assign(label=LABELS[rows])
    sheet.drop(columns="ticket").to_csv("plain.csv", index=False)
    if kind == "sixteen digits":
        sheet["a"] = sheet["a"].str[:-1] + "0"
    sheet.to_csv(SHEET, index=False)
    by_id = dict(zip(first.ids_of(rows), LABELS[rows], strict=True))
    for ids, give in (
        (names[::-1], lambda job: job.read_answers("review")),
        (names[::-1], lambda job: job.read_answers("plain.csv")),
        (names, lambda job: job.record(by_id)),
    ):
        found = give(pcp.Audit(Table("second.parquet", ids=ids), error=0.1)).finish()
        assert np.flatnonzero(found.checked[::-1]).tolist() == sorted(rows)
        assert np.array_equal(found.labels[::-1][rows], LABELS[rows])


def test_the_levels_of_an_index_are_columns_of_ids():
    index = pd.MultiIndex.from_arrays(list(ODD_IDS["pairs"].values()), names=["page", "line"])
    job = pcp.Audit(FRAME.set_axis(index), error=0.1, folder="review")
    assert list(pd.read_csv(SHEET)) == ["page", "line", "label", "ticket"]
    truth, rows = TRUTH.set_axis(index), job.next_rows(20)
    job.record(truth.iloc[rows[:10]]).record(rows[10:], truth.iloc[rows[:9:-1]])
    assert np.array_equal(job.finish().labels[rows], LABELS[rows])
    assert job.progress["checked"] == 20


def test_rows_without_ids_are_not_taken_from_another_order():
    job = pcp.Audit(PROBA, error=0.1, budget=100, folder="review")
    sheet = pd.read_csv(SHEET)
    sheet.assign(label=COLUMNS[sheet["row"]]).to_csv("sheet.csv", index=False)
    job.read_answers("sheet.csv")
    assert pcp.Audit(PROBA, error=0.1).read_answers("review").progress["checked"] == 100
    for earlier, message in (("review", "no ids in common"), ("sheet.csv", "no id names its row")):
        with pytest.raises(pcp.InputError, match=message):
            pcp.Audit(PROBA[::-1], error=0.1, budget=100).read_answers(earlier)


@pytest.mark.parametrize("name", ["job.json", "sample.npz", "answers.sqlite", "rows-*"])
@pytest.mark.parametrize("damage", ["gone", "empty", "cut short"])
def test_a_damaged_folder_is_refused(start, command, name, damage):
    job = start()
    job.record(job.rows[:50], LABELS[job.rows[:50]])
    [file] = Path("review/job").glob(name)
    data = file.read_bytes()
    file.unlink()
    if damage != "gone":
        file.write_bytes(data[: len(data) // 2] if damage == "cut short" else b"")
    assert file.name in refusal(f"{command} --job review")


def test_a_newer_folder_is_refused(start):
    start()
    path = Path("review/job/job.json")
    path.write_text(json.dumps(json.loads(path.read_bytes()) | {"version": 3}))
    with pytest.raises(pcp.InputError, match="upgrade partialcp"):
        pcp.load("review")
