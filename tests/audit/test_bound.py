"""The bound holds over many draws, and does not once its correction is removed."""

from functools import cache

import numpy as np
import pytest
from scipy.stats import binom

import partialcp as pcp
from partialcp._audit import sample
from partialcp._jobs.job import SKIPPED, UNASKED

DRAWS, ROWS = 200, 4000
#: A bound that fails in 5% of draws fails more often than this once in 1,000 runs.
MOST_FAILURES = binom.ppf(0.999, DRAWS, 0.05)
RISING = np.linspace(0, 0.4, ROWS)


def audits(proba, candidates=None, count=DRAWS, **options):
    return (pcp.Audit(proba, candidates, seed=seed, **options) for seed in range(count))


def answer_all(audit, truth):
    while len(rows := audit.next_rows(10**6)):
        audit.record(rows, truth[rows])
    return audit


def fails(audit, truth, error=None):
    result = audit.finish(error)
    covered = result.accepted.sum() if audit._job.design.budget else len(truth)
    return (result.labels != truth)[result.accepted].sum() > (error or audit.error) * covered


def two_classes(doubts, error_rate):
    """Class 0 is the best label of every row, and is wrong in evenly spaced rows."""
    n_wrong = np.floor(np.cumsum(np.broadcast_to(error_rate, len(doubts))) + 0.999)
    return np.stack([1 - doubts, doubts], axis=1), np.diff(n_wrong, prepend=0).astype(int)


@cache
def single_ceilings(n_rows, size):
    counts = np.arange(size // 4 + 1)
    chances = binom.cdf(counts, size, np.arange(1, n_rows + 1)[:, None] / n_rows)
    return (chances > 0.05).sum(axis=0) - counts


def one_at_a_time(job):
    """Gives each ceiling all of delta."""
    job.sample.ceilings = single_ceilings(job.sample.n_rows, len(job.positions))


@pytest.mark.parametrize(
    ("doubts", "error_rate"),
    [
        pytest.param(np.geomspace(1e-12, 1e-4, ROWS), 0.11, id="confidently wrong"),
        pytest.param(np.repeat([0, 0.25], ROWS // 2), 0.11, id="tied"),
        pytest.param(RISING, np.linspace(0.2, 0.05, ROWS), id="the surest are the worst"),
    ],
)
def test_the_whole_table_with_errors_placed_to_fool_it(doubts, error_rate):
    proba, truth = two_classes(doubts, error_rate)
    kept = sum(fails(answer_all(audit, truth), truth) for audit in audits(proba, error=0.05))
    removed = 0
    for audit in audits(proba, error=0.05):
        drawn = audit._job.sample
        drawn.ceilings = np.pad(drawn.ceilings, (0, 3), "edge")  # Three more errors pass.
        removed += fails(answer_all(audit, truth), truth)
    assert kept <= MOST_FAILURES < removed


def test_every_prefix_is_just_too_wrong():
    # Too wrong by a row or two, even beside the 200 checked rows and without the drawn errors.
    n_rows = 20_000
    rates = np.where(np.arange(n_rows) < 24, 1, 0.1)
    proba, truth = two_classes(np.linspace(0, 0.4, n_rows), rates + 1e-5)
    kept = removed = 0
    for audit in audits(proba, error=0.1, budget=200):
        kept += fails(answer_all(audit, truth), truth)
        one_at_a_time(audit._job)
        removed += fails(audit, truth)
    assert kept <= MOST_FAILURES < removed


def test_an_error_that_is_chosen_afterwards():
    proba, truth = two_classes(RISING, RISING)
    errors = np.geomspace(0.03, 0.2, 25).round(4)
    kept = removed = 0
    for audit in audits(proba, error=0.1, budget=200):
        answer_all(audit, truth)
        kept += worst_choice_fails(audit, truth, errors)
        one_at_a_time(audit._job)
        removed += worst_choice_fails(audit, truth, errors)
    assert kept <= MOST_FAILURES < removed


def worst_choice_fails(audit, truth, errors):
    """Says whether any of the errors fails. The table is in the order of its doubts."""
    job = audit._job
    unseen_errors = np.append(0, np.delete(truth, audit.rows).cumsum())
    for error in errors:
        audit.error = float(error)
        prefixes = job.prefixes()
        if unseen_errors[prefixes.n_accepted] > error * (prefixes.n_accepted + prefixes.n_checked):
            assert fails(audit, truth)
            return True
    return False


@pytest.mark.parametrize("budget", [None, 200])
def test_an_expert_who_skips_errors_and_stops_at_the_best_moment(budget):
    proba, truth = two_classes(RISING, 0.13)
    rng, kept, removed = np.random.default_rng(0), 0, 0
    for audit in audits(proba, error=0.1, budget=budget):
        for rows in np.array_split(audit.next_rows(ROWS), 3):
            is_skipped = truth[rows] & (rng.random(len(rows)) < 0.7)
            audit.record(rows, np.where(is_skipped, -1, truth[rows]))
            if fails(audit, truth):
                kept += 1
                break
        answers = audit._job.answers
        answers[np.isin(answers, [SKIPPED, UNASKED])] = 0
        removed += fails(audit, truth)
    assert kept <= MOST_FAILURES < removed


def test_a_drawn_row_without_an_answer_is_never_accepted():
    # With half the table drawn, the skipped errors are as many as the unseen ones.
    proba, truth = two_classes(RISING[::10], 0.15)
    kept = removed = 0
    for audit in audits(proba, error=0.1, budget=200):
        rows = audit.rows
        result = audit.record(rows, np.where(truth[rows], -1, 0)).finish()
        kept += fails(audit, truth)
        n_reached = np.flatnonzero(result.accepted & ~result.checked).max(initial=0)
        accepted = result.accepted | (np.arange(len(truth)) < n_reached)
        removed += truth[accepted].mean() > 0.1
    assert kept <= MOST_FAILURES < removed


def test_further_rows_that_are_chosen_to_fool_it():
    proba, truth = two_classes(RISING, 0.2)
    rng, kept, removed = np.random.default_rng(0), 0, 0
    for audit in audits(proba, error=0.1, budget=200):
        answer_all(audit, truth)
        # One who knows the truth confirms sure guesses, and corrects errors that are not accepted.
        right = rng.choice(np.flatnonzero(truth[: ROWS // 2] == 0), 400, replace=False)
        rows = np.append(right, np.flatnonzero(truth)[-200:])
        kept += fails(audit.record(rows, truth[rows]), truth)
        further = audit._job.further
        is_corrected = further.answers != further.guessed
        further.prefixes[is_corrected] = 0  # As if corrections anywhere lowered each ceiling.
        removed += fails(audit, truth)
    assert kept <= MOST_FAILURES < removed


def test_a_model_that_learnt_one_audits_rows_meets_others(monkeypatch):
    def passes_after_learning():
        proba, truth = two_classes(np.full(20_000, 0.1), 0.1)
        rows = pcp.Audit(proba, error=0.02, budget=500).rows
        proba[rows] = np.where(truth[rows, None], [0.1, 0.9], [0.9, 0.1])
        return answer_all(pcp.Audit(proba, error=0.02, budget=500), truth).accepted_share > 0.01

    assert not passes_after_learning()
    draw = sample.draw
    monkeypatch.setattr(sample, "draw", lambda seed, digest, *sizes: draw(seed, 0, *sizes))
    assert passes_after_learning()


def real_rows(data, name):
    if name == "fashion":
        rows = np.load(data / "fashion" / "random-0.7.npz")
        return rows["test_proba"], rows["test_candidates"], rows["test_labels"]
    if name == "cifar10n":
        rows = np.load(data / "cifar10n" / "cifar10n.npz")
        return rows["proba"], pcp.Votes.from_counts(rows["votes"]), rows["labels"]
    rows = dict(np.load(data / "crowd" / f"{name}.npz"))
    votes = pcp.Votes.from_long(rows, id="item", label="answer", annotator="worker")
    return rows["proba"], votes.reindex(np.arange(len(rows["proba"]))), rows["labels"]


@pytest.mark.parametrize(
    ("name", "error", "most_labels", "budget", "least_share"),
    [
        ("cifar10n", 0.02, 6000, 1000, 0.82),
        ("imagenet16h-110", 0.05, 300, 300, 0.63),
        ("labelme", 0.1, 335, 300, 0.54),
        ("labelme", 0.05, 530, 300, 0.30),
    ],
)
def test_real_data(data, name, error, most_labels, budget, least_share):
    proba, votes, truth = real_rows(data, name)
    results = {
        size: [
            answer_all(audit, truth).finish()
            for audit in audits(proba, votes, 50, error=error, budget=size)
        ]
        for size in (None, budget)
    }
    assert np.mean([each.checked.sum() for each in results[None]]) <= most_labels
    shares = [(each.accepted & ~each.checked).mean() for each in results[budget]]
    assert np.mean(shares) >= least_share
    assert min(shares) > 0.05
    for found in results.values():
        implied = sum((1 - each.confidence).sum() for each in found)
        wrong = sum((each.labels != truth).sum() for each in found)
        assert implied == pytest.approx(wrong, rel=0.25)


def test_a_ceiling_that_corrections_refute_is_dropped():
    proba, truth = two_classes(RISING, 0)
    audit = answer_all(pcp.Audit(proba, error=0.05, budget=200), truth)
    rows = np.setdiff1d(np.arange(ROWS), audit.rows)[::40]
    most_unseen = audit._job.sample.ceilings[0]
    assert audit.record(rows[:most_unseen], [1] * most_unseen).finish().accepted.all()
    assert audit.record(rows[most_unseen], 1).accepted_share < 0.01


@pytest.mark.parametrize(
    ("name", "error", "budget", "share"),
    [
        ("cifar10n", 0.01, 2000, 0.72),
        ("imagenet16h-125", 0.05, 300, 0.41),
        ("fashion", 0.05, 500, 0.67),
    ],
)
def test_further_shares_on_real_data(data, name, error, budget, share):
    proba, candidates, truth = real_rows(data, name)
    found = audits(proba, candidates, 60, error=error, budget=budget)
    assert np.mean([answer_all(audit, truth).accepted_share for audit in found]) >= share


def test_labelling_rules(data):
    proba, votes, truth = real_rows(data, "trec")
    kept = removed = 0
    for audit in audits(proba, votes, error=0.1, budget=300):
        kept += fails(answer_all(audit, truth), truth)
        drawn = audit._job.sample
        # The sample's errors are taken at their word.
        drawn.ceilings = np.arange(len(drawn.ceilings)) * (len(truth) - 300) // 300
        removed += fails(audit, truth)
    assert kept <= MOST_FAILURES < removed
