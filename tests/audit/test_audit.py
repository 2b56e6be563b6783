import pickle
import re
import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest, hypergeom

import partialcp as pcp
import samples
from partialcp import _core
from partialcp._aggregate import guesses
from partialcp._audit.sample import draw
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


def plainly_accepted(job, doubts, best, answers, error, budget):
    """Goes down the order a row at a time. `answers` has -1 for a skip, and -2 elsewhere."""
    n_rows, drawn, checked = len(best), set(job.rows.tolist()), answers >= 0
    most_wrong = int(n_rows * error)
    ceilings = budget and _core.ceilings(n_rows, budget, 0.05)
    is_complete = (answers[job.rows] != -2).all()
    n_errors, n_corrected, unseen, longest = 0, 0, [], 0
    for row in [*np.argsort(doubts), None]:
        if row is None or row in drawn:
            if budget:
                ceiling = len(unseen)
                if n_errors < len(ceilings):
                    ceiling = min(ceilings[n_errors] - n_corrected, ceiling)
                passes = ceiling <= error * (len(unseen) + int(checked.sum()))
            else:
                passes = n_errors <= round(most_wrong**0.5 / 2)
                passes &= is_complete or len(unseen) > most_wrong
            longest = len(unseen) if passes else longest
            n_errors += row is not None and answers[row] != best[row]
        elif answers[row] == -2:
            unseen.append(row)
        else:
            n_corrected += answers[row] not in (-1, best[row])
    return checked | np.isin(np.arange(n_rows), unseen[:longest])


@settings(max_examples=40, deadline=None)
@given(
    seed=st.integers(0, 99),
    budget=st.sampled_from([None, 400]),
    stop=st.integers(0, 700),
    n_further=st.sampled_from([0, 50, 3000]),
    skipped=st.floats(0, 0.03),
    percent=st.integers(1, 20),
)
def test_against_a_plain_reference(seed, budget, stop, n_further, skipped, percent):
    rng, error = np.random.default_rng(seed), Fraction(percent if budget else 5, 100)
    proba = PROBA / PROBA.sum(axis=1, keepdims=True)
    job = pcp.Audit(proba, error=0.05, budget=budget, seed=seed)
    best, doubts = proba.argmax(axis=1), np.sort(proba)[:, :-1].sum(axis=1)
    answers = np.full(4000, -2)
    for rows in (job.next_rows(700)[:stop], rng.integers(4000, size=n_further)):
        answers[rows] = np.where(rng.random(len(rows)) < skipped, -1, LABELS[rows])
        job.record(rows, answers[rows])
    result, checked = job.finish(error), answers >= 0
    assert np.array_equal(
        result.accepted, plainly_accepted(job, doubts, best, answers, error, budget)
    )
    assert np.array_equal(result.checked, checked)
    assert np.array_equal(result.labels, np.where(checked, LABELS, best))
    job.error = error
    assert job.accepted_share == (result.accepted & ~checked).mean()


def test_without_a_budget_every_row_is_labelled():
    job = pcp.Audit(PROBA, VOTES, error=0.02)
    size = len(job.rows)
    assert f"{size:,} are the random sample" in str(job)
    assert (job.rows_left, job.accepted_share) == (size, 0)
    assert sorted(job.next_rows(4000)) == job.rows.tolist()
    half_done = job.record(job.rows, LABELS[job.rows]).finish()
    n_left = (~half_done.accepted).sum()
    assert 0 < job.rows_left == n_left
    assert f"and {n_left:,} left" in str(job)
    assert f"at most 80 of the {4000 - n_left:,} accepted labels" in job.guarantee.text
    rows = job.next_rows(4000)
    assert sorted(rows) == np.flatnonzero(~half_done.accepted).tolist()
    assert (np.diff(half_done.confidence[rows]) >= 0).all()
    result = finish(job.record(rows[0], None))
    assert np.flatnonzero(~result.accepted).tolist() == [rows[0]]
    assert job.record(rows[0], LABELS[rows[0]]).finish().accepted.all()
    assert "at most 2% of all 4,000 labels" in job.guarantee.text
    with pytest.raises(pcp.InputError, match="start with a budget="):
        job.finish(error=0.05)


def test_the_rows_that_are_left_come_in_turns(monkeypatch):
    def asked():
        job, found = pcp.Audit(PROBA, error=0.02), []
        while len(rows := job.next_rows(100)):
            found += rows.tolist()
            job.record(rows, LABELS[rows])
        return found

    expected = asked()
    monkeypatch.setattr("partialcp._audit.job._QUEUED_ROWS", 150)
    assert asked() == expected
    assert len(set(expected)) == len(expected) > 1000


@pytest.mark.parametrize("n_rows", [1, 2, 19, 20, 100])
@pytest.mark.parametrize("error", [0.05, 0.99])
def test_tiny_tables(n_rows, error):
    result = finish(pcp.Audit(PROBA[:n_rows], error=error))
    assert result.accepted.all()
    assert (result.labels != LABELS[:n_rows]).mean() <= error


def test_further_labels_and_a_larger_error_only_help():
    job = pcp.Audit(PROBA, MASK, **JOB)
    assert (job.accepted_share, job.best_share, job.rows_left) == (0, 0.9, 400)
    assert "too few rows are checked yet" in job.finish().guarantee.text
    first = finish(job, count=7)
    assert first.checked.sum() == 400
    assert (job.finish(0.02).accepted <= first.accepted).all()
    assert job.finish(0.02).accepted.sum() < first.accepted.sum() < job.finish(0.1).accepted.sum()
    before = first
    for rows in np.array_split(np.random.default_rng(0).permutation(4000)[:1000], 5):
        after = job.record(rows, LABELS[rows]).finish()
        assert (before.accepted <= after.accepted).all()
        before = after
    assert (after.accepted & ~after.checked & ~first.accepted).any()


def test_one_share_is_shown_everywhere():
    result = finish(job := pcp.Audit(PROBA, MASK, **JOB))
    share, table = (result.accepted & ~result.checked).mean(), result.by_class().to_pandas()
    assert job.accepted_share == pcp.evaluate(result, LABELS).accepted_share == share
    assert table["rows"] @ table["accepted_share"] / 4000 == pytest.approx(share)
    assert re.findall(r"[\d.]+%", str(job)) == [f"{share:.1%}"]
    assert f"{share:.1%} accepted unseen" in job.plot().axes[0].get_title()
    assert f">{share:.1%} of the labels are accepted unseen<" in pcp.report(job).html


def test_confidence_is_borne_out():
    # The model is far too sure, and a single label always seems certain.
    sharp = PROBA**8 / (PROBA**8).sum(axis=1, keepdims=True)
    for given_labels in (None, ANSWERS[:, 0]):
        job = pcp.Audit(sharp, given_labels, error=0.1, budget=1000)
        assert np.isnan(job.finish().confidence).all()
        rows = job.next_rows(500)
        early = job.record(rows, LABELS[rows]).finish()
        assert np.isnan(early.confidence).mean() == pytest.approx(0.5, abs=0.05)
        assert not np.isnan(early.confidence[early.accepted]).any()
        result = finish(job)
        assert (result.confidence[result.checked] == 1).all()
        assert (result.confidence[~result.checked] < 1).all()
        is_wrong = result.labels != LABELS
        assert (1 - result.confidence).sum() == pytest.approx(is_wrong.sum(), rel=0.25)


def test_the_table_by_class():
    job = pcp.Audit(PROBA, classes=NAMES, error=0.15, budget=400)
    assert job.by_class()["true_share"].null_count == 5
    result = finish(job, NAMES[LABELS])
    assert job.by_class() == result.by_class()
    guessed, true = PROBA.argmax(axis=1)[job.rows], LABELS[job.rows]
    for column, row in enumerate(result.by_class().to_pylist()):
        is_labelled = result.labels == row["class"]
        errors = binomtest(int((true != column)[guessed == column].sum()), row["sampled"])
        share = binomtest(int((true == column).sum()), 400)
        assert (row["class"], row["rows"]) == (NAMES[column], is_labelled.sum())
        assert row["accepted_share"] == (result.accepted & ~result.checked)[is_labelled].mean()
        assert (row["sampled"], row["wrong"]) == ((guessed == column).sum(), errors.k)
        for name, test in (("error", errors), ("true_share", share)):
            found = [row[name], row[f"{name}_low"], row[f"{name}_high"]]
            assert found == pytest.approx([test.statistic, *test.proportion_ci()])
    before = result.by_class().to_pandas()
    after = job.record(job.rows[:40], [None] * 40).by_class().to_pandas()
    assert (after["true_share_low"] <= before["true_share_low"]).all()
    assert (after["true_share_high"] > before["true_share_high"]).all()
    with pytest.raises(pcp.InputError, match="only an audit"):
        pcp.calibrate_gate(PROBA, LABELS, 0.2).predict(PROBA).by_class()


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


def test_a_useless_model_accepts_no_more_than_may_be_wrong():
    result = finish(pcp.Audit(PROBA[::-1], **JOB))
    assert (result.accepted & ~result.checked).sum() <= 0.05 * result.accepted.sum()


def test_votes_and_the_model_are_surer_together():
    shares = []
    for proba, votes in ((PROBA, None), (np.full_like(PROBA, 0.2), VOTES), (PROBA, VOTES)):
        finish(job := pcp.Audit(proba, votes, error=0.02, budget=1000), count=1000)
        shares.append(job.accepted_share)
    assert max(shares[:2]) + 0.05 < shares[2]


@pytest.mark.parametrize("candidates", [None, MASK, VOTES], ids=["alone", "sets", "votes"])
def test_logits(candidates):
    found = []
    for outputs, logits in ((PROBA, False), (np.log(PROBA) + 3, True)):
        guesser, batches = guesses.Guesser(None, logits, True, None), [Batch(outputs, candidates)]
        guesser.fit(batches)
        found += guesser.guesses(batches)
        job = pcp.Audit(outputs, candidates, logits=logits, **JOB)
        assert np.array_equal(job.finish().labels, found[0].columns)
    assert np.allclose(found[0].doubts, found[1].doubts, atol=1e-3)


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
    assert audit(needed).best_share == (n_rows - needed) / n_rows


@pytest.mark.parametrize("delta", [0.001, 0.05, 0.5, 0.95])
@pytest.mark.parametrize("error", [0.01, 0.1, 0.4])
def test_no_budget_is_refused_that_an_earlier_release_took(error, delta):
    for n_rows in (300, 4000):
        sizes = np.arange(1, n_rows + 1)
        passes = hypergeom.cdf(2, n_rows, int(error * n_rows) + 1, sizes) <= delta
        least = min(int(np.ceil(1.15 * sizes[passes][0])), n_rows)
        assert pcp.Audit(PROBA[:n_rows], error=error, budget=least, delta=delta).rows_left == least


def test_save_and_resume(folder):
    job = pcp.Audit(PROBA, VOTES, ids=range(4000), **JOB)
    job.record(rows := job.next_rows(50), [None, *LABELS[rows[1:]]]).save("job.json")
    resumed = pcp.Audit(PROBA, VOTES, ids=range(4000), **JOB).resume("job.json")
    assert str(resumed) == str(job)
    assert np.array_equal(finish(resumed).accepted, finish(job).accepted)
    chosen = pcp.Audit(PROBA, VOTES, ids=range(4000), error=0.1, budget=400).resume("job.json")
    assert np.array_equal(finish(chosen).accepted, job.finish(0.1).accepted)
    with pytest.raises(pcp.InputError, match="this job had budget 400"):
        pcp.Audit(PROBA, VOTES, ids=range(4000), error=0.05, budget=500).resume("job.json")
    for proba, ids in ((PROBA[::-1], range(4000)), (PROBA, range(4000)[::-1])):
        with pytest.raises(pcp.InputError, match="the data has changed"):
            pcp.Audit(proba, VOTES, ids=ids, **JOB).resume("job.json")


def test_rows_outside_the_sample_are_saved_too(folder):
    finish(job := pcp.Audit(PROBA, VOTES, error=0.02))
    job.save("job.json")
    resumed = pcp.Audit(PROBA, VOTES, error=0.02).resume("job.json")
    assert resumed.progress == job.progress
    assert np.array_equal(pickle.loads(pickle.dumps(resumed)).finish().labels, job.finish().labels)
    with pytest.raises(pcp.InputError, match="this job had error 1/50"):
        pcp.Audit(PROBA, VOTES, error=0.05).resume("job.json")


@pytest.mark.parametrize("column", ["candidates", "votes"])
def test_version_1_resumes(column):
    table = pd.read_csv(FIXTURES / "rows.csv")
    lists = table[column].str.split("|")
    given = pcp.Votes.from_lists(lists) if column == "votes" else lists
    job = pcp.Audit(table[NAMES[:4]], given, error=0.2, budget=100)
    result = job.resume(FIXTURES / f"audit-{column}.json").finish()
    assert result.checked.sum() == 59
    assert np.array_equal(result.labels[result.checked], table["truth"][result.checked])


def test_the_picture_shows_what_each_error_would_accept():
    finish(job := pcp.Audit(PROBA, MASK, **JOB))
    curve, _, _, point = job.plot().axes[0].lines
    assert point.get_xydata().tolist() == [[job.accepted_share, 0.05]]
    shares, errors = curve.get_data()
    for error in (0.0213, 0.0377, 0.0811):
        result = job.finish(error)
        assert shares[errors <= error].max() == (result.accepted & ~result.checked).mean()
    assert "Nothing" in pcp.Audit(PROBA, **JOB).plot().axes[0].get_title()
    finish(whole := pcp.Audit(PROBA, MASK, error=0.05))
    assert "whole table" in whole.plot().axes[0].get_ylabel()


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
    assert (pd.read_parquet("clean.parquet")["status"] == "accepted").mean() > 0.6
