"""`partialcp aggregate`, and the audit that it prints."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import partialcp as pcp
import samples
from partialcp.io import Table
from tables import output, refusal, result, run

NAMES = np.array(["café", "=1+1", "fox", "sea lion", "x"])
RNG = np.random.default_rng(0)
PROBA, MASK, TRUTH = samples.simulate(RNG, 600)
ANSWERS = np.where(RNG.random((600, 5)) < 0.6, TRUTH[:, None], RNG.integers(5, size=(600, 5)))
IDS = np.array([f"{row:04}" for row in range(600)])
FRAME = pd.DataFrame(PROBA, columns=NAMES).assign(item=IDS)
LONG = pd.DataFrame(
    {"item": IDS.repeat(5), "label": NAMES[ANSWERS].ravel(), "who": [*"abcde"] * 600}
)
VOTES = pcp.Votes.from_long(LONG, id="item", annotator="who")
COUNTS = (ANSWERS[:, :, None] == np.arange(5)).sum(axis=1)
FIRST = NAMES[ANSWERS[:, 0]]
ANNOTATIONS = "--annotations long.csv --annotator who --id item"
JOINED = f"aggregate a.parquet b.parquet {ANNOTATIONS}"
#: The table's further columns, the command's arguments, and the same votes in memory.
KINDS = {
    "annotations": ({}, f"a.parquet b.parquet {ANNOTATIONS}", VOTES),
    "counts": (
        {"n": COUNTS.tolist()},
        "a.parquet b.parquet --id item --votes n",
        pcp.Votes.from_counts(COUNTS),
    ),
    "labels": (
        {"label": FIRST, "candidates": [NAMES[row].tolist() for row in MASK]},
        "a.parquet b.parquet --id item",
        FIRST,
    ),
    "named labels": ({"seen": FIRST}, "a.parquet b.parquet --id item --label seen", FIRST),
    "alone": ({}, ANNOTATIONS, VOTES),
}


def save(**columns):
    table = FRAME.assign(**columns)
    table[:250].to_parquet("a.parquet", index=False)
    table[250:].to_parquet("b.parquet", index=False)
    LONG.to_csv("long.csv", index=False)


@pytest.fixture(autouse=True)
def _files(folder):
    save()


@pytest.mark.parametrize("kind", KINDS)
def test_files_give_what_arrays_give_and_the_printed_audit_has_those_guesses(kind):
    columns, arguments, votes = KINDS[kind]
    save(**columns)
    expected = pcp.aggregate(votes)
    if kind != "alone":
        expected = pcp.aggregate(votes, PROBA, ids=IDS, classes=NAMES)
    summary = result(f"aggregate {arguments} -o labels.parquet")
    table = pd.read_parquet("labels.parquet")
    assert list(table) == ["item", "label", "given", "changed", "rank", "n_votes"]
    assert table["item"].tolist() == list(IDS)
    assert np.array_equal(table["label"], expected.labels)
    for name in ("given", "changed", "rank", "n_votes"):
        assert np.array_equal(table[name], getattr(expected, name))
    assert (summary["n_changed"], summary["guarantee"]["status"]) == (
        table["changed"].sum(),
        "none",
    )
    assert summary["agreement"] == (None if votes is FIRST else pytest.approx(VOTES.agreement()))

    assert summary["audit_command"] in output(f"aggregate {arguments}")
    output(*shlex.split(summary["audit_command"])[1:], "-o", "labels.parquet")
    audited = pd.read_parquet("labels.parquet")
    assert audited[["item", "label"]].equals(table[["item", "label"]])


def test_a_table_in_python():
    save(seen=FIRST)
    expected = pcp.aggregate(FIRST, PROBA, classes=NAMES)
    files = ["a.parquet", "b.parquet"]
    for best in (
        pcp.aggregate("seen", Table(files, ids="item")),
        pcp.aggregate(None, Table(files, label="seen"), ids="item"),
        pcp.aggregate(FIRST, Table(files, ids="item", ignore="seen")),
    ):
        assert best.ids == list(IDS)
        assert np.array_equal(best.wrong_first(), expected.wrong_first())
        assert np.array_equal(best.rank, expected.rank)


def test_wrong_labels_first_as_text():
    save(label=[None, *FIRST[1:]], url=np.char.add(IDS, ".png"))
    output("aggregate a.parquet b.parquet --id item --show url --wrong-first -o suspects.csv")
    table = pd.read_csv("suspects.csv", dtype={"item": str})
    assert list(table)[:4] == ["item", "url", "label", "given"]
    rows = table["item"].astype(int).to_numpy()
    assert (rows[-1], table["given"].isna().sum(), table["n_votes"].sum()) == (0, 1, 599)
    assert (np.diff(PROBA[rows, ANSWERS[rows, 0]][:-1]) >= 0).all()
    assert set(table["label"]) == {*NAMES} - {"=1+1"} | {"'=1+1"}


def test_the_least_sure_go_to_annotators_and_come_back_as_votes():
    output(f"{JOINED} -o labels.parquet")
    for _ in range(2):
        output(f"{JOINED} --least-sure 20 -o more.csv")
    asked = pd.read_csv("more.csv", dtype={"item": str})
    expected = pd.read_parquet("labels.parquet").nlargest(20, "rank")[["item", "rank", "n_votes"]]
    assert asked.to_dict("list") == expected.to_dict("list")
    asked.assign(label="fox", who="f").to_csv("more.csv", index=False)
    assert result(f"{JOINED} --annotations more.csv")["n_votes"] == 3020


@pytest.mark.parametrize("flags", ["", "--least-sure 20"])
@pytest.mark.parametrize("place", [1, 3])
def test_answers_in_an_added_column_are_never_replaced(flags, place):
    output(f"{JOINED} {flags} -o out.csv")
    table = pd.read_csv("out.csv")
    table.insert(place, "answer", "fox")
    table.to_csv("out.csv", index=False)
    before = Path("out.csv").read_bytes()
    for command in (f"{JOINED} {flags}", f"audit {ANNOTATIONS} --error 0.1 --job review"):
        done = run(f"{command} -o out.csv")
        assert (done.exit_code, Path("out.csv").read_bytes()) == (2, before)


def test_a_tables_own_labels_are_not_dropped_for_a_few_bought_votes():
    save(label=FIRST)
    LONG[:10].to_csv("long.csv", index=False)
    command = "aggregate a.parquet --id item --annotations long.csv"
    assert "give it to --annotations too, or else pass --ignore label" in run(command).stderr
    assert result(f"{command} --annotations a.parquet")["n_votes"] == 260
    assert result(f"{command} --ignore label")["n_votes"] == 10


def test_our_guesses_are_no_further_votes():
    output(f"{JOINED} -o labels.csv")
    command = "aggregate --id item --annotations long.csv --annotations labels.csv"
    assert "labels.csv: this is a result of aggregate" in refusal(command)


def test_without_a_model_an_id_has_one_spelling():
    Path("a.csv").write_text("id,label\n007,cat\n00,dog\n8,dog\n")
    assert result("aggregate --annotations a.csv")["n_rows"] == 3
    Path("b.csv").write_text("id,label\n7,cat\n")
    assert "'007' and '7' could be" in refusal("aggregate --annotations a.csv --annotations b.csv")


def test_without_a_model_rejections_need_the_classes_and_skips_are_noted():
    answers = {"a": "accept", "b": "reject", "c": "ignore"}
    records = [
        {"id": id, "label": "cat", "answer": answer, "_input_hash": at, "_task_hash": at}
        for at, (id, answer) in enumerate(answers.items())
    ]
    pd.DataFrame(records).to_json("a.jsonl", orient="records", lines=True)
    assert "list them all with --classes" in refusal("aggregate --annotations a.jsonl")
    done = run("aggregate --annotations a.jsonl --classes cat,other -o out.csv")
    assert "Left out: 1 " in done.stderr
    assert pd.read_csv("out.csv")["label"].tolist()[:2] == ["cat", "other"]


@pytest.mark.parametrize("name", ["labels.csv", "labels.parquet", "labels.jsonl"])
def test_our_guesses_are_no_answers_and_replace_no_audits_result(name):
    for _ in range(2):
        output(f"{JOINED} -o {name}")
    output(f"audit a.parquet b.parquet {ANNOTATIONS} --error 0.1 --job review")
    assert "cannot check themselves" in refusal(f"audit --job review --answers {name}")
    assert "are guesses" in refusal(f"calibrate a.parquet --id item --truth {name}")
    output(f"audit --job review -o {name}")
    assert "name another output" in run(f"{JOINED} -o {name}").stderr


def test_rows_without_votes_are_kept_and_votes_without_rows_are_counted():
    LONG[50:].to_csv("long.csv", index=False)
    done = run(f"aggregate a.parquet {ANNOTATIONS}")
    assert "250, with 1,200 votes; 10 have none; 350 more have no prediction" in done.stdout
    assert "nobody annotated" not in done.stderr


def test_several_id_columns_without_a_model():
    Path("a.csv").write_text("doc,span,label\nx,1,cat\nx,2,dog\nx,1,cat\ny,1,\n")
    output("aggregate --annotations a.csv --id doc --id span -o out.csv")
    assert Path("out.csv").read_text().splitlines() == [
        "doc,span,label,given,changed,rank,n_votes",
        "x,1,cat,cat,false,0,2",
        "x,2,dog,dog,false,1,1",
        "y,1,,,false,2,0",
    ]


@pytest.mark.parametrize(
    ("cells", "message", "fix", "labels"),
    [
        ("Fox fox cat cat", "could be one label or two", "--classes cat,fox", ["fox", "cat"]),
        ("NA fox cat NA", "--abstain NA", "--abstain NA", ["fox", "cat"]),
        ("-1 -1 1 1", "could be a class or no answer", "--classes=-1,1", [-1, 1]),
        ("? fox cat ?", "could be a class or no answer", "--abstain ?", ["fox", "cat"]),
        ("a,b a,b c c", "could be one label or several", '--classes "a,b",c', ["a,b", "c"]),
        ("a|b a [b,c] c", None, "", ["a", "c"]),
        ("1.0 1 0.0 0.0", None, "", [1, 0]),
        ("\xe9 e\u0301 a a", None, "", ["\xe9", "a"]),
    ],
)
def test_without_a_model_a_doubtful_class_is_refused(cells, message, fix, labels):
    pd.DataFrame({"id": [*"aabb"], "label": cells.split()}).to_csv("a.csv", index=False)
    command = "aggregate --annotations a.csv -o out.csv"
    if message:
        assert message in refusal(command)
    output(f"{command} {fix}")
    assert pd.read_csv("out.csv")["label"].tolist() == labels


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "give DATA, --annotations or both"),
        ("long.csv --id item", "give this file to --annotations"),
        ("a.parquet --id item", "there are no votes"),
        ("a.parquet --candidates item", "candidate sets are no votes"),
        (f"{ANNOTATIONS} --logits", "--logits is for a table of predictions"),
        (f"{ANNOTATIONS} --least-sure 5", "add --output"),
        (f"{ANNOTATIONS} --least-sure 5 --wrong-first -o x.csv", "drop one"),
        (f"{ANNOTATIONS} -o long.csv", "also an input"),
        (f"{ANNOTATIONS} -o a.parquet", "no earlier result"),
    ],
)
def test_refusals(arguments, message):
    assert message in refusal(f"aggregate {arguments}")
