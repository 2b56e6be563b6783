import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import hypergeom

import partialcp as pcp
import samples
from partialcp._audit import guesses
from partialcp._audit.job import draw
from partialcp._inputs.batch import Batch

FIXTURES = Path(__file__).parents[1] / "verify" / "fixtures"
NAMES = np.array(["cat", "dog", "fox", "owl", "yak"])
RNG = np.random.default_rng(0)
PROBA, MASK, LABELS = samples.simulate(RNG, 4000, rate=0.2)
ANSWERS = np.where(RNG.random((4000, 3)) < 0.8, LABELS[:, None], RNG.integers(5, size=(4000, 3)))
VOTES = pcp.Votes.from_wide(ANSWERS)
JOB = {"error": 0.05, "budget": 400}


def finish(job, labels=LABELS, count=25):
    while len(rows := job.next_rows(count)):
        job.record(rows, labels[rows])
    return job.finish()


@settings(max_examples=25)
@given(seed=st.integers(0, 99), stop=st.integers(0, 500), skipped=st.floats(0, 0.03))
def test_against_a_plain_walk(seed, stop, skipped):
    job = pcp.Audit(PROBA, MASK, seed=seed, **JOB)
    within = PROBA * MASK
    best, doubts = within.argmax(axis=1), job._job._table()[0].doubts
    rows = job.next_rows(500)[:stop]
    rows, unsure = rows[LABELS[rows] >= 0], np.random.default_rng(seed).random(len(rows)) < skipped
    result = job.record(rows, np.where(unsure, -1, LABELS[rows])).finish()
    checked, sampled = (np.isin(np.arange(4000), each) for each in (rows[~unsure], job.rows))
    errors, accepted = sampled & ~(checked & (best == LABELS)), checked
    for cut in job._job.max_doubts[job._job._first :]:
        size, n, k = ((each & (doubts <= cut)).sum() for each in (True, sampled, errors))
        if hypergeom.cdf(k, size, size // 20 + 1, n) > 0.05:
            break
        accepted = checked | (doubts <= cut)
    assert np.array_equal(result.accepted, accepted)
    assert np.array_equal(result.checked, checked)
    assert np.array_equal(result.labels, np.where(checked, LABELS, best))
    expected = np.where(checked, 1, within.max(axis=1) / within.sum(axis=1))
    assert np.allclose(result.confidence, expected)
    assert job.accepted_share == (accepted & ~checked).mean() <= job.best_share


def test_it_stops_when_more_answers_cannot_help():
    job = pcp.Audit(PROBA, MASK, **JOB)
    assert (job.accepted_share, job.best_share, job.rows_left) == (0, 0.9, 400)
    assert "too few rows are checked yet" in job.finish().guarantee.text
    early = finish(job, count=1)
    late = job.record(job.rows, LABELS[job.rows]).finish()
    assert early.checked.sum() < late.checked.sum() == 400
    assert np.array_equal(early.accepted | late.checked, late.accepted)
    assert "0 left" in str(job)


def test_the_guarantee_states_both_bounds():
    result = finish(pcp.Audit(PROBA, VOTES, **JOB))
    found = re.search(
        r"95% .* 5% of the ([\d,]+) accepted .* ([\d.]+)% of the ([\d,]+) among",
        result.guarantee.text,
    )
    accepted, bound, unseen = (float(text.replace(",", "")) for text in found.groups())
    assert (accepted, unseen) == (result.accepted.sum(), (result.accepted & ~result.checked).sum())
    assert 5 < bound <= 5 * accepted / unseen + 0.01
    assert result.guarantee.status == "proven"


def test_a_useless_model_is_found_out_after_few_answers():
    result = finish(pcp.Audit(PROBA[::-1], **JOB), count=1)
    assert np.array_equal(result.accepted, result.checked)
    assert result.checked.sum() < 15
    assert "no label is accepted unseen" in result.guarantee.text


def test_votes_and_the_model_are_surer_together():
    shares = []
    for proba, votes in ((PROBA, None), (np.full_like(PROBA, 0.2), VOTES), (PROBA, VOTES)):
        finish(job := pcp.Audit(proba, votes, error=0.02, budget=1000), count=1000)
        shares.append(job.accepted_share)
    assert max(shares[:2]) + 0.05 < shares[2]


@pytest.mark.parametrize("candidates", [None, MASK, VOTES], ids=["alone", "sets", "votes"])
def test_logits(candidates):
    plain = pcp.Audit(PROBA, candidates, **JOB).finish()
    logits = pcp.Audit(np.log(PROBA) + 3, candidates, logits=True, **JOB).finish()
    assert np.array_equal(plain.labels, logits.labels)
    assert np.allclose(plain.confidence, logits.confidence, atol=1e-3)


def test_the_annotated_rows_need_not_be_a_random_sample():
    sure, ids = np.flatnonzero(PROBA.max(axis=1) > 0.7), np.arange(4000)
    votes = pcp.Votes.from_long({"id": sure, "label": LABELS[sure]})
    with pytest.raises(pcp.AssumptionError, match="not a random sample"):
        pcp.calibrate(PROBA, votes, ids=ids)
    result = finish(pcp.Audit(PROBA, votes, ids=ids, **JOB))
    assert result.accepted[sure].mean() > 0.9
    assert (result.labels != LABELS)[result.accepted].mean() <= JOB["error"]


def test_names_decide_and_rows_without_votes_have_the_model_alone():
    frame = pd.DataFrame(PROBA, [f"{row}.png" for row in range(4000)], NAMES)
    long = pd.DataFrame(
        {"id": frame.index[1000:].repeat(3), "label": NAMES[ANSWERS[1000:]].ravel()}
    )
    job = pcp.Audit(frame, pcp.Votes.from_long(long.sample(frac=1, random_state=0)), **JOB)
    assert np.array_equal(job.finish().labels[:1000], NAMES[PROBA[:1000].argmax(axis=1)])
    result = finish(job, NAMES[LABELS])
    assert (result.labels == NAMES[LABELS])[1000:].mean() > 0.9
    assert result.checked[:1000].any()


def test_no_split_into_batches_changes_the_guesses(monkeypatch):
    monkeypatch.setattr(guesses, "_FITTED_CELLS", 0)
    monkeypatch.setattr(guesses, "_FITTED_ROWS", 700)

    def doubts(step):
        starts = range(0, 4000, step)
        batches = [Batch(PROBA[at : at + step], VOTES[at : at + step]) for at in starts]
        (guesser := guesses.Guesser(None, False, True, None)).fit(batches)
        return np.concatenate([part.doubts for part in guesser.guesses(batches)])

    assert np.array_equal(doubts(4000), doubts(300))


def test_every_row_is_as_likely_to_be_drawn():
    counts = np.bincount(np.concatenate([draw(seed, 7, 50, 10) for seed in range(2000)]))
    assert len(counts) == 50
    assert abs(counts - 400).max() < 4 * np.sqrt(400 * 0.8)


@pytest.mark.parametrize("n_rows", [4000, 300, 20])
def test_a_small_budget_is_refused_with_one_that_would_do(n_rows):
    def audit(budget):
        return pcp.Audit(PROBA[:n_rows], error=0.02, budget=budget)

    with pytest.raises(pcp.InputError, match="too small to certify") as refusal:
        audit(15)
    needed = int(re.search(r"budget=(\d+)", str(refusal.value))[1])
    assert audit(needed).rows_left == needed <= n_rows


def test_save_and_resume(folder):
    job = pcp.Audit(PROBA, VOTES, ids=range(4000), **JOB)
    job.record(rows := job.next_rows(50), [None, *LABELS[rows[1:]]]).save("job.json")
    resumed = pcp.Audit(PROBA, VOTES, ids=range(4000), **JOB).resume("job.json")
    assert str(resumed) == str(job)
    assert np.array_equal(finish(resumed).accepted, finish(job).accepted)
    with pytest.raises(pcp.InputError, match="this job had error 1/20"):
        pcp.Audit(PROBA, VOTES, ids=range(4000), error=0.1, budget=400).resume("job.json")
    for proba, ids in ((PROBA[::-1], range(4000)), (PROBA, range(4000)[::-1])):
        with pytest.raises(pcp.InputError, match="the data has changed"):
            pcp.Audit(proba, VOTES, ids=ids, **JOB).resume("job.json")


@pytest.mark.parametrize("column", ["candidates", "votes"])
def test_version_1_resumes(column):
    table = pd.read_csv(FIXTURES / "rows.csv")
    lists = table[column].str.split("|")
    given = pcp.Votes.from_lists(lists) if column == "votes" else lists
    job = pcp.Audit(table[NAMES[:4]], given, error=0.2, budget=100)
    result = job.resume(FIXTURES / f"audit-{column}.json").finish()
    assert result.checked.sum() == 59
    assert np.array_equal(result.labels[result.checked], table["truth"][result.checked])


def test_the_picture_marks_the_certified_cut():
    finish(job := pcp.Audit(PROBA, MASK, **JOB))
    curve, _, point = job.plot().axes[0].lines
    assert point.get_xydata().tolist() == [
        [pytest.approx(job.finish().accepted.mean(), abs=0.01), 0.05]
    ]
    assert 0 < curve.get_ydata()[curve.get_xdata() == point.get_xdata()] < 0.05
    assert "Nothing" in pcp.Audit(PROBA, **JOB).plot().axes[0].get_title()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"error": 2}, "error must be a number strictly between"),
        ({"budget": 0}, "from 1 up"),
        ({"proba": PROBA[:0]}, "no rows"),
        ({"proba": np.log(PROBA)}, "logits=True"),
        ({"logits": True}, "these are probabilities"),
        ({"proba": np.vstack([PROBA[1:], PROBA[:1] / 2])}, "row 3999: the probabilities sum"),
        ({"candidates": MASK[:9]}, "4000 rows of probabilities but 9 of candidates"),
        ({"candidates": VOTES[:9]}, "4000 rows of probabilities but 9 of votes"),
        ({"ids": range(9)}, "but 9 of ids"),
        ({"ids": [0, *range(3999)]}, "id"),
    ],
)
def test_refusals(given, message):
    with pytest.raises((pcp.InputError, pcp.AssumptionError), match=message):
        pcp.Audit(**{"proba": PROBA, **JOB, **given})


def test_the_example(folder, capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "clean_table.py"))
    assert float(re.search(r"([\d.]+)% of them are wrong", capsys.readouterr().out)[1]) <= 2
    assert pd.read_parquet("clean.parquet")["accepted"].mean() > 0.6
