"""A file of ids and labels, joined as the truth."""

import numpy as np
import pandas as pd
import pytest

import partialcp as pcp
import samples
from tables import output, refusal, result

NAMES = np.array(["ant", "bee", "cat", "dog", "eel"])
PROBA, MASK, COLUMNS = samples.simulate(np.random.default_rng(0), 3000, rate=0.1)
FRAME = pd.DataFrame(PROBA, columns=NAMES).rename(index="item {}".format).rename_axis("id")
TRUTH = pd.DataFrame({"label": NAMES[COLUMNS]}, FRAME.index)
SAMPLE = TRUTH.sample(400, random_state=0)


@pytest.fixture(autouse=True)
def _files(folder):
    FRAME[:1000].to_parquet("a.parquet")
    FRAME[1000:].to_parquet("b.parquet")
    TRUTH[::-1].to_csv("all.csv")
    SAMPLE.to_csv("sample.csv")


@pytest.mark.parametrize("name", ["all", "sample"])
@pytest.mark.parametrize("beside", ["", "--annotations votes.csv"])
def test_each_command_gives_what_the_labels_in_memory_give(name, beside):
    TRUTH.assign(label=NAMES[PROBA.argmax(axis=1)]).to_csv("votes.csv")
    labels = (TRUTH if name == "all" else SAMPLE.reindex(TRUTH.index))["label"]
    given = {"candidates": None, "verified": labels, "verified_at_random": True}
    given = {"candidates": labels} if name == "all" else given
    rows = f"a.parquet b.parquet --truth {name}.csv {beside}"
    output(f"calibrate {rows} -o cal.json")
    calibration = pcp.load("cal.json")
    assert calibration == pcp.calibrate(FRAME, **given)
    assert calibration.guarantee.status == "proven"
    assert ("random sample" in calibration.guarantee.text) == (name == "sample")
    output(f"gate {rows} --error 0.2 -o gate.json")
    gate = pcp.load("gate.json")
    assert gate.threshold == pcp.calibrate_gate(FRAME, error=0.2, **given).threshold < 1
    expected = pcp.evaluate(calibration.predict(FRAME), labels, verified_at_random=True).coverage
    assert result(f"evaluate cal.json {rows}")["coverage"] == expected
    assert result(f"report cal.json {rows} -o page.html")["coverage"] == expected
    error = pcp.evaluate(gate.predict(FRAME), labels, verified_at_random=True).error
    assert result(f"evaluate gate.json {rows}")["error"] == error


def test_the_flags_name_its_columns():
    TRUTH.rename_axis("image").set_axis(["animal"], axis=1).to_csv("named.csv")
    named = "--truth named.csv --annotation-id image --label animal"
    assert result(f"calibrate a.parquet {named}") == result("calibrate a.parquet --truth all.csv")


@pytest.mark.parametrize("command", ["calibrate", "gate"])
def test_labels_on_some_rows_must_look_like_a_random_sample(command):
    TRUTH[PROBA.max(axis=1) > 0.7].to_csv("sure.csv")
    assert "not a random sample" in refusal(
        f"{command} a.parquet b.parquet --truth sure.csv", n_notes=1
    )


@pytest.mark.parametrize("made", ["review/to-check.csv", "labels.parquet"])
def test_what_an_audit_wrote_is_no_truth(made):
    output("audit a.parquet --error 0.2 --budget 100 --job review -o labels.parquet")
    assert "this comes from audit" in refusal(f"calibrate a.parquet --truth {made}")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("calibrate a.parquet --truth twice.csv", "twice.csv: the item 'item 0' has several"),
        ("calibrate a.parquet --truth unsure.csv --abstain ?", "Each sampled row needs a label"),
        ("calibrate a.parquet --truth all.csv --scheduler local", "drop it or --scheduler"),
        ("calibrate a.parquet --truth all.csv --verified label", "--truth and --verified"),
        ("calibrate a.parquet --truth all.csv -o all.csv", "also an input"),
        ("evaluate a.parquet all.csv", "a.parquet: this is no saved calibration, which is JSON"),
    ],
)
def test_refusals(command, message):
    pd.concat([TRUTH, TRUTH[:1].assign(label=NAMES[COLUMNS[0] - 1])]).to_csv("twice.csv")
    SAMPLE.replace("ant", "?").to_csv("unsure.csv")
    assert message in refusal(command)
