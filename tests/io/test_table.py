"""A `Table` gives what the same rows in memory give, and what the commands give on its files."""

import io
import logging
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import partialcp as pcp
import partialcp.dask
import samples
from partialcp.io import Table, read_votes
from tables import output, result

NAMES = ["cat", "dog", "fox", "owl", "yak"]
PROBA, MASK, COLUMNS = samples.simulate(np.random.default_rng(0), 900, width=5)
LABELS = np.array(NAMES)[COLUMNS]
IDS = pd.Index([f"{row}.jpg" for row in range(900)], name="image")
FRAME = pd.DataFrame(PROBA, IDS, NAMES)
SITES = np.array(["north", "south"])[np.arange(900) % 2]


def simulated_answers():
    rng = np.random.default_rng(1)
    rows = np.arange(900).repeat(3)
    given = np.where(rng.random(2700) < 0.85, LABELS[rows], rng.choice(NAMES, 2700))
    answers = {"image": IDS[rows], "animal": given, "worker": ["ann", "bo", "cy"] * 900}
    return pd.DataFrame(answers).sample(frac=1, random_state=0)


ANSWERS = simulated_answers()
VOTES = pcp.Votes.from_long(ANSWERS, id="image", label="animal", annotator="worker")
KEYWORDS = {"id": "image", "label": "animal", "annotator": "worker"}
FLAGS = "--annotations answers.csv --id image --label animal --annotator worker"


@pytest.fixture
def table(folder, monkeypatch):
    """The predictions alone, in many batches."""
    monkeypatch.setattr("partialcp.io._columnar.BATCH_CELLS", 600)
    FRAME.to_parquet("p.parquet")
    ANSWERS.to_csv("answers.csv", index=False)
    lists = ["|".join(np.compress(row, NAMES)) for row in MASK]
    FRAME.assign(label=LABELS, sets=lists, site=SITES).to_parquet("labelled.parquet")
    return Table("p.parquet", ids="image")


@pytest.fixture
def labelled(table):
    return Table("labelled.parquet", ids="image", candidates="sets", ignore="site")


def answered(job):
    while len(rows := job.next_rows(100)):
        job.record(rows, LABELS[rows])
    return job


@pytest.mark.parametrize("rule", ["max", "weighted", "consensus"])
@pytest.mark.parametrize("knows", ["nothing", "classes", "table"])
def test_votes_from_a_file_calibrate_a_table(table, rule, knows):
    known = {"nothing": {}, "classes": {"classes": NAMES}, "table": {"table": table}}[knows]
    votes = read_votes("answers.csv", **KEYWORDS, **known)
    expected = pcp.calibrate(FRAME, VOTES, rule=rule)
    assert pcp.calibrate(table, votes, rule=rule) == expected
    assert pcp.calibrate(FRAME[::-1], votes, rule=rule) == expected
    assert pcp.dask.calibrate(table, votes, rule=rule) == expected
    copied = pickle.loads(pickle.dumps(votes))
    assert np.array_equal(copied.reindex(IDS).to_counts(), VOTES.reindex(IDS).to_counts())


def test_votes_that_were_joined_to_an_earlier_file_are_not_paired_with_a_new_one(table):
    votes = read_votes("answers.csv", **KEYWORDS, table=table)
    FRAME[::-1].to_parquet("p.parquet")
    with pytest.raises(pcp.InputError, match="has changed since its votes were read"):
        pcp.calibrate(table, votes)


def test_found_labels_meet_the_classes_in_any_spelling(table):
    ANSWERS.assign(animal=ANSWERS["animal"].str.upper()).to_csv("upper.csv")
    votes = read_votes("upper.csv", **KEYWORDS)
    assert votes.classes == [name.upper() for name in NAMES]
    assert pcp.calibrate(table, votes) == pcp.calibrate(FRAME, VOTES)


def test_rejections_need_all_the_classes(table):
    verdicts = [("0.jpg", "cat", "reject"), ("1.jpg", "dog", "accept")]
    pd.DataFrame(verdicts, columns=["image", "label", "answer"]).to_csv("prodigy.csv")
    with pytest.raises(pcp.InputError, match="list them all with classes="):
        pcp.calibrate(table, read_votes("prodigy.csv", id="image"))
    assert read_votes("prodigy.csv", id="image", table=table).to_sets()[0] == NAMES[1:]


def test_a_missing_column_is_named_by_its_keyword(table):
    with pytest.raises(pcp.InputError, match='try id="image"'):
        read_votes("answers.csv", label="animal")


def test_what_was_matched_is_logged(table, caplog):
    with caplog.at_level(logging.INFO, "partialcp"):
        pcp.calibrate(table, read_votes("answers.csv", **KEYWORDS))
    assert "900 of the 900 rows of p.parquet matched" in caplog.messages[0]
    assert 'with rule="majority"' in caplog.messages[1]


def test_fields_are_columns_or_arrays(table, labelled):
    expected = pcp.calibrate(FRAME, MASK, groups=SITES)
    assert pcp.calibrate(labelled, groups="site") == expected
    assert pcp.calibrate(table, MASK, groups=SITES.tolist()) == expected
    assert pcp.calibrate(table, pd.Series(LABELS)) == pcp.calibrate(FRAME, LABELS)
    assert expected.predict(labelled, groups="site") == expected.predict(FRAME, groups=SITES)


@pytest.mark.parametrize(
    ("candidates", "keywords", "message"),
    [
        (MASK[:-1], {}, "more rows than the 899 of candidates"),
        (np.vstack([MASK, MASK]), {}, "900 rows of probabilities but 1800 of candidates"),
        (pd.Series(LABELS, IDS), {}, "candidates names its rows"),
        (pcp.Votes.from_counts(MASK), {}, "these votes have no ids"),
        (MASK, {"ids": IDS.to_numpy()}, "ids must name a column"),
        (None, {}, "there is no column 'candidates' or 'label'"),
    ],
)
def test_what_cannot_pair_with_a_table_is_refused(table, candidates, keywords, message):
    with pytest.raises(pcp.InputError, match=message):
        pcp.calibrate(table, candidates, **keywords)


def test_what_takes_no_table_says_so(table):
    with pytest.raises(pcp.InputError, match="not a Table"):
        pcp.Calibrator().update(table, MASK)
    with pytest.raises(pcp.InputError, match=r"evaluate\(calibration, table\)"):
        pcp.evaluate(table, LABELS)
    with pytest.raises(pcp.InputError, match="must name a column of the table"):
        pcp.dask.calibrate(table, MASK)
    with pytest.raises(pcp.InputError, match="output needs a Table"):
        pcp.calibrate(FRAME, MASK).predict(FRAME, output="sets.csv")


def test_predict(table, labelled):
    calibration = pcp.calibrate(FRAME, MASK, p_values=True)
    sets = calibration.predict(FRAME)
    assert calibration.predict(table) == calibration.predict(labelled) == sets
    assert calibration.predict(labelled, candidates=True) == calibration.predict(
        FRAME, candidates=MASK
    )
    assert np.array_equal(calibration.p_values(table), calibration.p_values(FRAME))

    summary = calibration.predict(table, output="sets.parquet")
    assert pcp.Evaluation(**summary) == pcp.evaluate(sets)
    written = pd.read_parquet("sets.parquet")
    assert written["image"].tolist() == IDS.tolist()
    assert [list(labels) for labels in written["set"]] == sets.to_lists()
    calibration.predict(table, output=(text := io.BytesIO()))
    calibration.save("cal.json")
    assert text.getvalue().decode() == output("predict cal.json p.parquet")
    with pytest.raises(pcp.InputError, match="this is also an input"):
        calibration.predict(table, output="p.parquet")


def test_a_tables_own_order_of_classes_is_kept(table):
    pd.DataFrame({"proba": list(PROBA[:, ::-1])}).to_parquet("lists.parquet")
    calibration = pcp.calibrate(FRAME, MASK)
    backwards = Table("lists.parquet", classes=NAMES[::-1])
    assert calibration.predict(backwards) == calibration.predict(FRAME)


@pytest.mark.parametrize("joins", [False, True])
def test_the_votes_classes_name_a_list_column(table, joins):
    pd.DataFrame({"id": IDS, "proba": list(PROBA)}).to_parquet("lists.parquet")
    lists = Table("lists.parquet")
    votes = read_votes("answers.csv", **KEYWORDS, classes=NAMES, table=lists if joins else None)
    assert pcp.calibrate(lists, votes) == pcp.calibrate(FRAME, VOTES)


def test_a_gate(table, labelled):
    gate = pcp.calibrate_gate(table, LABELS, error=0.3)
    assert gate == pcp.calibrate_gate(FRAME, LABELS, error=0.3)
    found, expected = gate.predict(table), gate.predict(FRAME)
    assert 0 < expected.accepted.sum() < 900
    for name in ("labels", "confidence", "accepted"):
        assert np.array_equal(getattr(found, name), getattr(expected, name))
    assert gate.predict(table, output="labels.csv")["n_accepted"] == expected.accepted.sum()
    assert pcp.evaluate(gate, labelled) == pcp.evaluate(expected, LABELS, MASK)


def test_measuring(table, labelled):
    calibration = pcp.calibrate(FRAME, MASK)
    sets = calibration.predict(FRAME)
    evaluation = pcp.evaluate(calibration, labelled)
    assert evaluation == pcp.evaluate(sets, LABELS, MASK)
    assert (evaluation.status, evaluation.verdict[:16]) == ("agrees", "These rows agree")
    assert pcp.evaluate(calibration, table, VOTES) == pcp.evaluate(sets, candidates=VOTES)
    assert pcp.report(calibration, labelled) == pcp.report(calibration, FRAME, LABELS, MASK)
    assert pcp.report(calibration, table, LABELS) == pcp.report(calibration, FRAME, LABELS)
    expected = pcp.compare(FRAME, MASK, FRAME, labels=LABELS, test_candidates=MASK)
    assert pcp.compare(labelled, None, labelled) == expected


def test_true_labels_from_another_file(table):
    pd.DataFrame({"image": IDS, "label": LABELS})[::3].to_csv("truth.csv")
    with_truth = Table("p.parquet", ids="image", truth="truth.csv")
    sample = np.where(np.arange(900) % 3, None, LABELS)
    calibration = pcp.calibrate(with_truth)
    assert calibration == pcp.calibrate(FRAME, verified=sample, verified_at_random=True)
    expected = pcp.evaluate(calibration.predict(with_truth), sample, verified_at_random=True)
    assert pcp.evaluate(calibration, with_truth) == expected


def test_an_audit(table):
    keywords = {"error": 0.1, "budget": 200}
    job = pcp.Audit(table, read_votes("answers.csv", **KEYWORDS), folder="ours", **keywords)
    in_memory = answered(pcp.Audit(FRAME, VOTES, **keywords))
    output(f"audit p.parquet {FLAGS} --error 0.1 --budget 200 --job theirs")
    ours = Path("ours/to-check.csv")
    assert ours.read_bytes() == Path("theirs/to-check.csv").read_bytes()

    pd.read_csv(ours, index_col="image").assign(label=pd.Series(LABELS, IDS)).to_csv(ours)
    found, expected = job.finish(), in_memory.finish()
    assert expected.accepted.sum() > 400
    assert np.array_equal(found.labels[found.accepted], expected.labels[expected.accepted])
    assert job.guarantee == found.guarantee
    for each, name in ((job, "table.parquet"), (in_memory, "memory.parquet")):
        each.write_labels(name)
        assert pd.read_parquet(name)["label"].tolist() == each.finish().labels.tolist()
    with pytest.raises(pcp.InputError, match="start the job with folder="):
        in_memory.write_sheet()
    with pytest.raises(pcp.InputError, match="no earlier result"):
        job.write_labels("p.parquet")


def test_a_verification(labelled):
    job = pcp.Verification(labelled, budget=60, folder="review")
    rows = job.next_rows(5)
    job.record(rows, pd.Series(LABELS, IDS).iloc[rows[::-1]])
    command = "verify labelled.parquet --id image --candidates sets --ignore site --budget 60"
    assert result(f"{command} --answers review") == job.progress

    in_memory = pcp.Verification(FRAME, MASK, budget=60, ids=IDS).read_answers("review")
    assert in_memory.progress == job.progress
    assert answered(job).calibrate() == answered(in_memory).calibrate()
