"""From each kind of export and partial label to the calibration that the arrays give."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import partialcp as pcp
import partialcp.dask
from partialcp.io import _lines, read_batches
from tables import DATA, EXPECTED, LISTS, NAMES, frame, output, refusal, result, run

ITEMS, COUNTS = frame()["id"].to_numpy(), DATA.mask * np.array([1, 2, 3, 1])
_ROWS, _CLASSES = np.repeat(np.nonzero(COUNTS), COUNTS[COUNTS > 0], axis=1)
LONG = pd.DataFrame({"item": ITEMS[_ROWS], "answer": np.array(NAMES)[_CLASSES]}).sample(
    frac=1, random_state=0
)
WEIGHTED = pcp.calibrate(DATA.proba, DATA.mask, 0.5, classes=NAMES, rule="weighted", weights=COUNTS)
JOIN = "--annotations answers.csv --id item --label answer"
ANSWERS = LONG.groupby("item")["answer"].agg(list)


@pytest.fixture(autouse=True)
def _files(folder):
    frame().drop(columns="candidates").rename(columns={"id": "item"}).to_parquet("p.parquet")
    LONG.to_csv("answers.csv", index=False)


def joining(path):
    return JOIN.replace("answers.csv", path)


def saved(command, *more):
    output(f"calibrate --alpha 0.5 -o c {command}", *more)
    return pcp.load("c")


def mechanical_turk(path):
    rows = [*LONG.itertuples(index=False, name=None), ("0003", "owl")]
    header = "HITId,WorkerId,AssignmentStatus,Input.item,Answer.category.label,Approve,Reject"
    lines = [f'"H","W","{"Rejected" if a == "owl" else "Approved"}","{i}","{a}"' for i, a in rows]
    Path(path).write_text("\r\n".join([header, *lines]), "utf-8")


def toloka(path):
    table = LONG.set_axis(["INPUT:item", "OUTPUT:result"], axis=1)
    table = table.assign(**{"GOLDEN:result": "", "ASSIGNMENT:status": "APPROVED"})
    Path(path).write_text(
        table.to_csv(sep="\t", index=False).replace("\n", "\n\t\t\t\n", 5), "utf-8"
    )


def label_studio(path):
    def annotation(choices, cancelled=False):
        chosen = {"from_name": "answer", "type": "choices", "value": {"choices": choices}}
        return {"was_cancelled": cancelled, "result": [chosen]}

    tasks = [
        {"id": at, "data": {"item": item}}
        | {
            "annotations": [
                annotation(own[:2]),
                *(annotation([a]) for a in own[2:]),
                annotation(["NA"], True),
            ]
        }
        for at, (item, own) in enumerate(ANSWERS.items())
    ]
    Path(path).write_text(json.dumps(tasks, indent=1))


def label_studio_flat(path):
    cells = [{"choices": own} if len(own) > 1 else own[0] for own in ANSWERS]
    if path.endswith(".csv"):
        cells = [json.dumps(cell) if isinstance(cell, dict) else cell for cell in cells]
    table = pd.DataFrame({"id": range(80), "item": ANSWERS.index, "answer": cells})
    table.to_csv(path) if path.endswith(".csv") else table.to_json(path, orient="records")


def wide(path):
    rows = [own + [-1] * (7 - len(own)) for own in ANSWERS]
    pd.DataFrame(rows, ANSWERS.index).add_prefix("lf_").to_csv(path)


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["Batch 3"]}).to_excel(book, sheet_name="About")
        LONG.to_excel(book, sheet_name="Answers", startrow=2, index=False)


EXPORTS = {
    "long.parquet": (lambda path: LONG.astype("category").to_parquet(path), "--label answer"),
    "long.json": (lambda path: LONG.to_json(path, orient="records"), "--label answer"),
    "long.xlsx": (workbook, "--label answer"),
    "lists.jsonl": (
        lambda path: ANSWERS.reset_index().to_json(path, orient="records", lines=True),
        "--label answer",
    ),
    "turk.csv": (mechanical_turk, "--annotation-id Input.item --label Answer.category.label"),
    "toloka.tsv": (toloka, "--annotation-id INPUT:item --label OUTPUT:result"),
    "studio.json": (label_studio, "--label answer"),
    "studio-min.json": (label_studio_flat, "--label answer"),
    "studio.csv": (label_studio_flat, "--label answer"),
    "snorkel.csv": (wide, "--label lf_* --abstain -1"),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_exports(name):
    write, flags = EXPORTS[name]
    write(name)
    assert saved(f"p.parquet --annotations {name} --id item {flags} --rule weighted") == WEIGHTED


@pytest.mark.parametrize("name", ["turk.csv", "toloka.tsv"])
def test_an_unknown_layout_gets_the_flags_that_read_it(name):
    write, flags = EXPORTS[name]
    write(name)
    assert refusal(f"calibrate p.parquet --annotations {name} --id item").endswith(f"try {flags}")


def test_it_says_how_many_matched_and_were_rejected():
    mechanical_turk("turk.csv")
    said = run(
        f"calibrate p.parquet --annotations turk.csv --id item {EXPORTS['turk.csv'][1]}"
    ).stderr
    assert "80 of the 80 rows of p.parquet matched" in said
    assert f"{len(LONG)} answers. Left out: 1 rejected assignments" in said


@pytest.mark.filterwarnings("ignore:.*nobody annotated")
def test_every_source_leaves_out_what_nobody_annotated(monkeypatch):
    monkeypatch.setattr(_lines, "BLOCK", 500)
    some = LONG[LONG["item"].astype(int).between(20, 70) & (LONG["item"] != "0033")]
    some.to_csv("answers.csv", index=False)
    for part in (0, 1):
        frame()[40 * part :][:40].to_csv(f"p{part}.csv", index=False)
    votes, options = pcp.Votes.from_long(some, id="item", label="answer"), {"rule": "weighted"}
    expected = pcp.calibrate(frame().set_index("id")[NAMES], votes, 0.5, **options)
    assert expected.n_rows == 50
    assert saved(f"p?.csv {JOIN} --rule weighted") == expected
    assert saved(f"p?.csv {JOIN} --rule weighted --scheduler threads") == expected
    assert (
        pcp.calibrate_chunks(lambda: read_batches("p?.csv", candidates=votes), 0.5, **options)
        == expected
    )
    assert pcp.dask.calibrate("p?.csv", votes, 0.5, **options) == expected
    assert "30 predictions that nobody annotated" in run(f"calibrate p?.csv {JOIN}").stderr


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0007,owl", "answers.csv, line 2, column 'answer': label 'owl' is not one of"),
        ("0007,-1", "say so with --abstain -1"),
        (",NA", "answers.csv, line 2: a value of the items' ids is missing"),
    ],
)
def test_bad_annotations(row, message):
    Path("answers.csv").write_text(LONG.to_csv(index=False).replace("\n", f"\n{row}\n", 1), "utf-8")
    assert message in refusal(f"calibrate p.parquet {JOIN}")


def test_every_file_of_annotations_counts_and_what_is_left_out_is_told():
    LONG[:100].to_csv("answers.csv", index=False)
    pd.concat([LONG[100:], pd.DataFrame({"item": ["x9"], "answer": ["NA"]})]).to_csv("more.csv")
    done = run(f"calibrate p.parquet {JOIN} --annotations more.csv --rule weighted --alpha 0.5")
    assert f"threshold  {WEIGHTED.threshold:.12g}\n" in done.stdout
    assert "Left out: 1 annotated items without a prediction" in done.stderr


def test_the_panels_rules_and_what_they_would_give():
    long = LONG.assign(by=LONG.groupby("item").cumcount())
    long.to_csv("answers.csv", index=False)
    votes = pcp.Votes.from_long(long, id="item", label="answer", annotator="by")
    proba, flags = frame().set_index("id")[NAMES], f"p.parquet {JOIN} --annotator by"
    advice = " ".join(output(f"calibrate {flags} --alpha 0.5").split())
    for rule in ("majority", "consensus"):
        expected = pcp.calibrate(proba, votes, 0.5, rule=rule)
        assert saved(f"{flags} --rule {rule}") == expected
        assert saved(f"{flags} --rule {rule} --scheduler sync") == expected
        assert f"{expected.predict(proba).sizes.mean():.2f} with --rule {rule}" in advice
    assert "needs --annotations" in refusal("calibrate p.parquet --annotator by")


def test_counts_are_joined_by_id():
    pd.DataFrame({"item": ITEMS, "n": BY_LABEL}).to_json("n.jsonl", orient="records", lines=True)
    assert saved("p.parquet --annotations n.jsonl --id item --votes n --rule weighted") == WEIGHTED


def test_bad_ids():
    LONG.astype({"item": int}).to_csv("numbers.csv")
    assert "ids differ in spelling" in refusal(f"calibrate p.parquet {joining('numbers.csv')}")
    frame(id=np.arange(80)).to_parquet("numbers.parquet")
    assert saved(f"numbers.parquet {joining('numbers.csv')}") == EXPECTED
    frame().iloc[[*range(80), 4]].to_csv("twice.csv")
    assert "several predictions share an id ('0004')" in refusal(f"calibrate twice.csv {JOIN}")
    frame().drop(columns="id").to_csv("none.csv")
    assert "none.csv: there is no column 'item'" in refusal(f"calibrate none.csv {JOIN}")


def test_evaluate_compare_and_train():
    EXPECTED.save("cal.json")
    frame()[:60].to_csv("some.csv")
    LONG[LONG["item"] < "0060"].to_csv("few.csv")
    found = result(f"evaluate cal.json p.parquet {joining('few.csv')}")
    expected = result("evaluate cal.json some.csv")
    for name in ("n_rows", "mean_size", "coverage_lower", "coverage_upper"):
        assert found[name] == expected[name]
    frame()[60:].to_csv("rest.csv")
    compare = "compare some.csv rest.csv --rule max --alpha 0.5"
    [joined], [plain] = (result(each)["rows"] for each in (f"{compare} {JOIN}", compare))
    assert all(joined[name] == plain[name] for name in ("threshold", "coverage_lower"))
    train = "--epochs 1 --members 1 --model linear"
    output(f"train p.parquet {joining('few.csv')} -o joined {train}")
    frame(n=BY_LABEL)[:60].to_csv("some.csv")
    output(f"train some.csv --votes n -o counts {train} --classes", ",".join(sorted(NAMES)))
    output(f"train some.csv --ignore n -o sets {train}")
    joined, counts, sets = (load_file(name) for name in ("joined", "counts", "sets"))
    assert all(np.array_equal(joined[name], counts[name]) for name in joined)
    assert not all(np.array_equal(joined[name], sets[name]) for name in joined)


BY_LABEL = [{NAMES[at]: int(row[at]) for at in np.flatnonzero(row)} for row in COUNTS]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
@pytest.mark.parametrize("cells", [COUNTS.tolist(), BY_LABEL], ids=["lists", "dicts"])
def test_a_column_of_votes(name, cells):
    table = frame(n=cells)
    options = {"orient": "records", "lines": True} if name == "a.jsonl" else {}
    getattr(table, f"to_{name[2:].removesuffix('l')}")(name, **options)
    assert saved(f"{name} --votes n --rule weighted") == WEIGHTED
    assert saved(f"{name} --votes n --scheduler sync") == EXPECTED


TREE = {"all": ["pet", "wild"], "pet": ["café", "NA"], "wild": ["007", "sea lion"]}


@pytest.mark.parametrize("name", ["tree.json", "tree.csv"])
def test_coarse_labels(name):
    Path("tree.json").write_text(json.dumps(TREE))
    pd.Series(TREE, name="child").explode().rename_axis("parent").to_csv("tree.csv")
    labels = np.resize(["pet", "007", "wild", "NA", "all"], 80)
    sets = pcp.LabelSets.from_lists(labels[:, None].tolist(), classes=NAMES, taxonomy=TREE)
    expected = pcp.calibrate(DATA.proba, sets, 0.5)
    frame(label=labels).drop(columns="candidates").to_csv("a.csv")
    assert saved(f"a.csv --taxonomy {name}") == expected
    assert saved(f"a.csv --taxonomy {name} --annotations a.csv") == expected
    assert pcp.dask.calibrate("a.csv", alpha=0.5, taxonomy=TREE) == expected


def test_complementary_labels():
    frame(lambda row: "|".join({*NAMES} - {*row})).rename(columns={"candidates": "not"}).to_csv(
        "a.csv"
    )
    assert saved("a.csv --complement not") == EXPECTED


@pytest.mark.parametrize("column", ["candidates", "label"])
@pytest.mark.parametrize("blank", [None, "", "?"])
def test_unlabelled_rows(column, blank):
    lists = [[], *(row[:1] for row in LISTS[1:])]
    table = frame().drop(columns="candidates")
    table.assign(**{column: [blank, *(row[0] for row in lists[1:])]}).to_parquet("a.parquet")
    assert "row 0: the candidate set is empty" in refusal("calibrate a.parquet --abstain ?")
    expected = pcp.calibrate(DATA.proba, lists, 0.5, classes=NAMES, unlabelled="any")
    assert saved("a.parquet --abstain ? --unlabelled any") == expected


@pytest.mark.parametrize("rule", ["max", "weighted"])
def test_cifar10n(rule, data):
    rows = np.load(data / "cifar10n" / "cifar10n.npz")
    proba, votes, answers = rows["proba"], rows["votes"], rows["annotations"]
    table = pd.DataFrame(proba).rename(columns=str)
    table.assign(item=table.index).to_parquet("p.parquet")
    long = pd.DataFrame({"item": np.repeat(table.index, 3), "answer": answers.ravel()})
    long.sample(frac=1, random_state=0).to_csv("answers.csv", index=False)
    weights = votes if rule == "weighted" else None
    expected = pcp.calibrate(proba, votes > 0, rule=rule, weights=weights)
    done = run(f"calibrate p.parquet {JOIN} --rule {rule} --json")
    assert json.loads(done.stdout)["threshold"] == expected.threshold
    assert "warning" not in done.stderr


def test_verify_on_annotations():
    LONG[LONG["item"] >= "0020"].to_csv("answers.csv")
    output(f"verify p.parquet {JOIN} --alpha 0.5 --job review")
    sheet = pd.read_csv("review/to-check.csv", dtype=str)
    assert len(sheet)
    assert {*sheet["item"]} <= {*ITEMS[20:]}
