"""An item is the same in every container, file and spelling, and counts once; or it is refused."""

import json
import unicodedata
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

import partialcp as pcp
import samples
from partialcp.experiments import instance_dependent_contamination
from tables import output, refusal, result, run

pytestmark = pytest.mark.usefixtures("folder")

NAMES = np.array(["cat", "dog", "fox"])
PROBA, _, COLUMNS = samples.simulate(np.random.default_rng(0), 80, width=3)
FRAME, LABELS = pd.DataFrame(PROBA, columns=NAMES), NAMES[COLUMNS]
EXPECTED = pcp.calibrate(FRAME, LABELS).threshold
JOIN = "calibrate rows.csv --annotations votes.csv"


def votes_on(ids):
    return pcp.Votes.from_long({"id": ids, "label": LABELS[: len(ids)]})


def save(row_ids, vote_ids, encoding="utf-8", votes_encoding="utf-8"):
    FRAME.assign(id=row_ids).to_csv("rows.csv", index=False, encoding=encoding)
    votes = pd.DataFrame({"id": vote_ids, "label": LABELS})[::-1]
    votes.to_csv("votes.csv", index=False, encoding=votes_encoding)


def reads_all_rows(command):
    found = result(command)
    return (found["n_rows"], found["threshold"]) == (80, pytest.approx(EXPECTED))


@pytest.mark.filterwarnings("ignore:.*are left out")
def test_a_partial_join_needs_more_than_row_numbers():
    from_one, calibration = votes_on(range(1, 61)), pcp.calibrate(FRAME, LABELS)
    for call in (
        lambda: pcp.calibrate(FRAME, from_one),
        lambda: pcp.calibrate(FRAME, LABELS, rule="weighted", weights=from_one),
        lambda: pcp.calibrate_gate(FRAME, from_one),
        lambda: pcp.Audit(FRAME, from_one, error=0.3, budget=50),
        lambda: pcp.Verification(FRAME, from_one),
        lambda: pcp.evaluate(calibration.predict(FRAME), None, from_one),
        lambda: pcp.report(calibration, FRAME, None, from_one),
        lambda: calibration.predict(FRAME, candidates=from_one),
    ):
        with pytest.raises(pcp.InputError, match=r"only counts its rows.* ids=proba\.index"):
            call()
    expected = pcp.calibrate(FRAME[:60], LABELS[:60]).threshold
    assert pcp.calibrate(FRAME, from_one, ids=range(1, 81)).threshold == expected
    assert pcp.calibrate(FRAME, votes_on(range(60)), ids=FRAME.index).threshold == expected


def test_series_are_paired_by_name_in_a_mapping_and_in_contamination():
    names = pd.Index([f"answer {row}" for row in range(80)])
    ids, labels = pd.Series(range(80), names), pd.Series(LABELS, names)
    votes = pcp.Votes.from_long({"id": ids, "label": labels[::-1]})
    assert pcp.calibrate(FRAME, votes).threshold == EXPECTED
    columns, proba = pd.Series(COLUMNS, names), pd.DataFrame(PROBA, names)
    expected = instance_dependent_contamination(COLUMNS, PROBA)
    assert instance_dependent_contamination(columns, proba[::-1]) == expected


@pytest.mark.parametrize("first", [2**63 + 1, 2**64 + 1, -(2**63) - 99])
def test_large_integers_stay_exact(first):
    ids = [first + row for row in range(79)] + [5]
    assert [*map(int, votes_on(ids).ids)] == ids
    assert pcp.calibrate(FRAME, votes_on(ids), ids=ids).threshold == EXPECTED
    assert pcp.calibrate(FRAME, votes_on(ids), ids=[*map(str, ids)]).threshold == EXPECTED
    assert pcp.calibrate(FRAME, votes_on(ids), ids=pd.Series(ids)).threshold == EXPECTED


@pytest.mark.parametrize(("kind", "first"), [(np.float64, 10**17), (np.float32, 10**8)])
def test_ids_that_a_float_cannot_have_kept_are_refused(kind, first):
    with pytest.raises(pcp.InputError, match=r"row 0: .* as a float"):
        votes_on(np.arange(first, first + 80).astype(kind))
    assert votes_on(np.arange(80).astype(kind)).ids[-1] == "79"


@pytest.mark.parametrize("first", [10**15, 10**17])
def test_long_ids_in_a_workbook_must_be_text(first):
    save(ids := first + 7 * np.arange(80), ids)
    command = "calibrate rows.csv --annotations votes.xlsx"
    pd.DataFrame({"id": ids, "label": LABELS}).to_excel("votes.xlsx", index=False)
    assert "votes.xlsx, line 2, column 'id': the id" in refusal(command)
    pd.DataFrame({"id": ids.astype(str), "label": LABELS}).to_excel("votes.xlsx", index=False)
    assert reads_all_rows(command)


def test_ids_that_a_spreadsheet_has_shortened_are_refused():
    ids = [*map(str, range(70)), *map(str, range(10**17, 10**17 + 10))]
    save(ids, [*ids[:70], *["1.00000E+17"] * 10])
    assert "'1.00000E+17' has lost digits" in refusal(JOIN)


ACCENTED = [f"café{row}" if row % 2 else f"tea{row}" for row in range(80)]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (ACCENTED, [unicodedata.normalize("NFD", id) for id in ACCENTED]),
        ([*range(80)], [f"{row}.0" for row in range(80)]),
    ],
)
def test_two_spellings_are_one_id(ours, theirs):
    for rows, votes in ((ours, theirs), (theirs, ours)):
        save(rows, votes)
        assert reads_all_rows(JOIN)
        assert pcp.calibrate(FRAME, votes_on(votes), ids=rows).threshold == EXPECTED
    with pytest.raises(pcp.AssumptionError, match="ids repeat"):
        pcp.calibrate(FRAME, LABELS, ids=[*ours[:79], theirs[1]])


def test_a_sliced_column_of_ids_with_spaces():
    ids = pa.array(["x", "dd ", *map(str, range(79))])[1:]
    feather.write_feather(pa.table({"id": ids, "label": LABELS}), "votes.arrow", chunksize=7)
    save(["dd", *range(79)], ids)
    assert reads_all_rows("calibrate rows.csv --annotations votes.arrow")
    assert pcp.calibrate(FRAME, votes_on(ids), ids=ids).threshold == EXPECTED


@pytest.mark.parametrize("kind", [object, "string", "category"])
def test_an_unnamed_index_of_text_must_not_repeat(kind):
    frame = FRAME.set_axis(pd.Index([f"patient {row % 40}" for row in range(80)], dtype=kind))
    chunks = [(frame[rows], LABELS[rows]) for rows in (slice(40), slice(40, 80))]
    with pytest.raises(pcp.AssumptionError, match="the index repeats 'patient 0'"):
        pcp.calibrate_gate(frame, LABELS)
    with pytest.raises(pcp.AssumptionError, match="ids repeat"):
        pcp.calibrate_chunks(lambda: chunks)
    assert pcp.calibrate(frame.reset_index(drop=True), LABELS).threshold == EXPECTED
    assert pcp.calibrate(FRAME.set_axis([*range(40)] * 2), LABELS).threshold == EXPECTED


def test_each_file_has_its_own_encoding():
    save(ACCENTED, ACCENTED, votes_encoding="cp1252")
    assert refusal(JOIN).endswith("such as --annotations-encoding cp1252")
    said = refusal(f"{JOIN} --encoding cp1252")
    assert "rows.csv: this file is UTF-8, and not cp1252; pass --encoding utf-8, and name" in said
    assert reads_all_rows(f"{JOIN} --encoding utf-8 --annotations-encoding cp1252")
    save(ACCENTED, ACCENTED, encoding="cp1252")
    assert refusal(f"{JOIN} --encoding cp1252").endswith("pass --annotations-encoding utf-8")
    assert reads_all_rows(f"{JOIN} --encoding cp1252 --annotations-encoding utf-8")
    save(ACCENTED, ACCENTED, "cp1252", "cp1252")
    assert reads_all_rows(f"{JOIN} --encoding cp1252")


def write_unquoted(texts):
    table = FRAME.assign(text=[texts.get(row, "Plain") for row in range(80)], label=LABELS)
    lines = [table.columns, *table.astype(str).to_numpy()]
    Path("rows.tsv").write_text("".join("\t".join(cells) + "\n" for cells in lines))
    return table


@pytest.mark.parametrize("later", ['"Never mind', 'A rod of 5"'])
def test_a_quote_in_unquoted_text_swallows_no_rows(later):
    table = write_unquoted({10: '"Well', 60: later})
    said = refusal("calibrate rows.tsv --ignore text")
    assert "rows.tsv, line 12: a quote opens a cell here" in said
    assert "up to line 62" in said
    table.to_csv("rows.tsv", sep="\t", index=False)
    assert reads_all_rows("calibrate rows.tsv --ignore text")


def test_quotes_that_swallow_nothing_are_read():
    write_unquoted({10: '"Well" she said', 20: '"Two\nlines"', 30: 'A "b" c', 60: '"a\tb"'})
    assert reads_all_rows("calibrate rows.tsv --ignore text")


@pytest.mark.parametrize("path", ["saved", "saved/*.arrow"])
def test_a_saved_data_set_is_the_files_that_it_lists(path):
    Path("saved").mkdir()
    for name in ("data-00000-of-00001.arrow", "cache-5d1f.arrow"):
        feather.write_feather(FRAME.assign(label=LABELS), f"saved/{name}")
    state = {"_data_files": [{"filename": "data-00000-of-00001.arrow"}]}
    Path("saved/state.json").write_text(json.dumps(state))
    assert reads_all_rows(f"calibrate {path}")


@pytest.mark.parametrize("order", [1, -1])
def test_only_the_labels_own_column_names_the_classes(order):
    def write(features):
        columns = {"proba": PROBA.tolist(), "label.suggestion": COLUMNS, "label": COLUMNS}
        described = {n: {"_type": "ClassLabel", "names": [*each]} for n, each in features}
        metadata = {"huggingface": json.dumps({"info": {"features": described}})}
        pq.write_table(pa.table(columns, metadata=metadata), "rows.parquet")

    write([("label.suggestion", NAMES[::-1]), ("label", NAMES)][::order])
    assert reads_all_rows("calibrate rows.parquet")
    assert result("calibrate rows.parquet")["classes"] == [*NAMES]
    write([("label.suggestion", NAMES[::-1])])
    assert result("calibrate rows.parquet")["classes"] == [0, 1, 2]


@pytest.mark.parametrize("writer", ["to_csv", "to_json"])
def test_the_folders_of_text_that_dask_writes(writer):
    getattr(dd.from_pandas(FRAME.assign(label=LABELS), 12), writer)("parts")
    assert Path("parts/00.part").exists()
    assert reads_all_rows("calibrate parts")


def test_an_answer_that_is_no_class_may_abstain():
    save(ACCENTED, ACCENTED)
    with Path("votes.csv").open("a") as file:
        file.write("tea0,not sure\n")
    assert refusal(JOIN).endswith("say so with --abstain 'not sure'")
    assert run(JOIN, "--abstain", "not sure").exit_code == 0
    with Path("votes.csv").open("a") as file:
        file.write('tea0,"two\nlines"\n')
    assert refusal(JOIN, "--abstain", "not sure").endswith("say so with --abstain")
    table = {"id": [0, 0], "label": ["cat", "unsure"]}
    with pytest.raises(pcp.InputError, match='pass abstain="unsure"'):
        pcp.Votes.from_long(table, classes=NAMES)
    assert len(pcp.Votes.from_long(table, classes=NAMES, abstain="unsure")) == 1


def test_an_item_with_only_abstentions_is_placed_in_the_annotations():
    save(ACCENTED, ACCENTED)
    votes = pd.read_csv("votes.csv")
    votes.loc[votes["id"] == "tea4", "label"] = "unsure"
    votes.to_csv("votes.csv", index=False)
    said = refusal(f"{JOIN} --abstain unsure", n_notes=1)
    assert said.startswith("error: votes.csv, on the item that is predicted in rows.csv, line 6")
    assert result(f"{JOIN} --abstain unsure --unlabelled any")["n_rows"] == 80


@pytest.mark.parametrize("flags", ["--classes cat,dog,fox", "--ignore latency"])
@pytest.mark.parametrize("command", ["calibrate", "gate --error 0.9"])
def test_a_column_that_calibration_skipped_is_no_class(command, flags):
    table = np.log(FRAME).assign(latency=np.linspace(0.1, 0.9, 80), label=LABELS)
    table.to_csv("rows.csv", index=False)
    output(f"{command} rows.csv --logits {flags} -o saved.json")
    assert len(output("predict saved.json rows.csv").splitlines()) == 81
    table.assign(owl=-0.5).to_csv("rows.csv", index=False)
    assert "no class 'owl'" in refusal("predict saved.json rows.csv")
