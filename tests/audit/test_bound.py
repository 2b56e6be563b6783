"""The bound holds over many draws, and does not once its correction is removed."""

import numpy as np
import pytest
from scipy.stats import binom

import partialcp as pcp
from partialcp._audit import job as jobs
from partialcp._certify import count_by_cut
from partialcp._verify.answers import SKIPPED, UNASKED

DRAWS, ROWS = 200, 20_000
#: A bound that fails in 5% of draws fails more often than this once in 1,000 runs.
MOST_FAILURES = binom.ppf(0.999, DRAWS, 0.05)


def redrawn(audit, count=DRAWS):
    """The same guesses, with other samples."""
    first = audit._job
    for seed in range(count):
        audit._job = jobs.AuditJob(audit._job._table, first.bound, len(first.positions), seed)
        yield audit


def answer_all(audit, truth):
    rows = audit.next_rows(10**6)
    audit.record(rows, truth[rows])


def fails(audit, truth, error):
    result = audit.finish()
    return (result.labels != truth)[result.accepted].sum() > error * result.accepted.sum()


def trust_the_sample(job):
    """Passes a cut whose sampled rows have a low enough share of errors."""
    job._allowed = (float(job.bound.error) * count_by_cut(job.max_doubts, job._doubts)).astype(int)


def take_the_last_that_passes(job):
    """Does not stop at a cut that fails."""
    passing = count_by_cut(job.max_doubts, job._doubts[job.answers != job._guessed]) <= job._allowed
    job._first = max(np.flatnonzero(passing), default=0)


def count_failures(audit, truth, remove_correction):
    error, kept, removed = float(audit._job.bound.error), 0, 0
    for _ in redrawn(audit):
        answer_all(audit, truth)
        kept += fails(audit, truth, error)
        audit.record(audit.rows, truth[audit.rows])
        remove_correction(audit._job)
        removed += fails(audit, truth, error)
    return kept, removed


def two_classes(doubts, error_rate):
    """Class 0 is the best label of every row, and is wrong in evenly spaced rows."""
    truth = np.diff(np.floor(np.arange(len(doubts) + 1) * error_rate + 0.999)).astype(int)
    return np.stack([1 - doubts, doubts], axis=1), truth


@pytest.mark.parametrize(
    ("doubts", "remove_correction"),
    [
        pytest.param(np.geomspace(1e-12, 1e-4, ROWS), trust_the_sample, id="confidently wrong"),
        pytest.param(np.repeat([0, 0.25], ROWS // 2), trust_the_sample, id="tied"),
        pytest.param(np.linspace(0, 0.4, 4 * ROWS), take_the_last_that_passes, id="fools the walk"),
    ],
)
def test_every_cut_is_just_too_wrong(doubts, remove_correction):
    # Too wrong even once the expert has corrected the sample.
    proba, truth = two_classes(doubts, 0.1 + 64 / len(doubts))
    audit = pcp.Audit(proba, error=0.1, budget=400)
    kept, removed = count_failures(audit, truth, remove_correction)
    assert kept <= MOST_FAILURES < removed


def test_labelling_rules(data):
    rules = np.load(data / "crowd" / "trec.npz")
    answers = {name: rules[name] for name in ("item", "worker", "answer")}
    votes = pcp.Votes.from_long(answers, id="item", label="answer", annotator="worker")
    ids = np.arange(len(rules["proba"]))
    audit = pcp.Audit(rules["proba"], votes, ids=ids, error=0.1, budget=300)
    kept, removed = count_failures(audit, rules["labels"], trust_the_sample)
    assert kept <= MOST_FAILURES < removed


def test_an_expert_who_skips_errors_and_stops_at_the_best_moment():
    proba, truth = two_classes(np.linspace(0, 0.4, ROWS), 0.12)
    rng, kept, removed = np.random.default_rng(0), 0, 0
    for audit in redrawn(pcp.Audit(proba, error=0.1, budget=400)):
        while len(rows := audit.next_rows(100)) and not fails(audit, truth, 0.1):
            audit.record(
                rows, np.where(truth[rows] & (rng.random(len(rows)) < 0.7), -1, truth[rows])
            )
        kept += fails(audit, truth, 0.1)
        answers = audit._job.answers
        answers[np.isin(answers, [SKIPPED, UNASKED])] = 0
        removed += fails(audit, truth, 0.1)
    assert kept <= MOST_FAILURES < removed


def test_a_model_that_learnt_one_audits_rows_meets_others(monkeypatch):
    def passes_after_learning():
        proba, truth = two_classes(np.full(ROWS, 0.1), 0.1)
        rows = pcp.Audit(proba, error=0.02, budget=500).rows
        proba[rows] = np.where(truth[rows, None], [0.1, 0.9], [0.9, 0.1])
        answer_all(audit := pcp.Audit(proba, error=0.02, budget=500), truth)
        return audit.accepted_share > 0

    assert not passes_after_learning()
    draw = jobs.draw
    monkeypatch.setattr(jobs, "draw", lambda seed, digest, *sizes: draw(seed, 0, *sizes))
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
    ("name", "error", "budget", "share"),
    [
        ("cifar10n", 0.02, 1000, 0.82),
        ("cifar10n", 0.01, 2000, 0.72),
        ("imagenet16h-125", 0.05, 300, 0.41),
        ("fashion", 0.05, 500, 0.67),
    ],
)
def test_shares_on_real_data(data, name, error, budget, share):
    proba, candidates, truth = real_rows(data, name)
    shares = []
    for audit in redrawn(pcp.Audit(proba, candidates, error=error, budget=budget), 60):
        answer_all(audit, truth)
        shares.append(audit.accepted_share)
    assert np.mean(shares) >= share
