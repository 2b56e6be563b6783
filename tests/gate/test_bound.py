"""The bound holds on populations whose error is known, and fails once a correction is removed."""

import itertools

import numpy as np
import pytest
from mapie.risk_control import BinaryRisk, MultiClassificationLTTController
from mapie.risk_control.fwer_control import control_fwer
from scipy.stats import binom

import partialcp as pcp
import samples
from partialcp._gate import cuts
from partialcp._gate.cuts import ErrorBound

pytestmark = pytest.mark.filterwarnings("ignore:the gate accepts nothing")

ERROR, DELTA, DRAWS, ROWS = 0.1, 0.05, 200, 5000
#: Three standard errors above delta.
MOST_FAILURES = DELTA + 3 * (DELTA * (1 - DELTA) / DRAWS) ** 0.5
FALLING = np.linspace(0.99, 0.51, ROWS)


def population(confidence, rates):
    """Class 0 is predicted, and as many of the first rows are wrong as `rates` add up to."""
    wrong = np.diff(np.ceil(np.cumsum(np.broadcast_to(rates, ROWS))), prepend=0).astype(int)
    return np.c_[confidence, 1 - confidence], wrong


WORLDS = {
    "rising errors": population(FALLING, np.linspace(0, 0.3, ROWS)),
    "confidently wrong": population(FALLING, np.linspace(0.115, 0.09, ROWS)),
    "tied": population(np.round(FALLING, 1).clip(0.55, 0.95), np.linspace(0.09, 0.13, ROWS)),
    "just too many at every cut": population(FALLING, 0.101),
}


def failures(proba, wrong, calibrate, n_rows=1500):
    """The share of gates whose error on the whole population is above the bound."""
    rng, failed = np.random.default_rng(0), 0
    for _ in range(DRAWS):
        accepted = calibrate(rng.integers(len(proba), size=n_rows)).predict(proba).accepted
        failed += wrong[accepted].sum() > ERROR * accepted.sum()
    return failed / DRAWS


def on_labels(name):
    proba, labels = WORLDS[name]
    return failures(
        proba, labels, lambda rows: pcp.calibrate_gate(proba[rows], labels[rows], ERROR)
    )


def trust_the_sample(monkeypatch):
    monkeypatch.setattr(ErrorBound, "allowed_errors", lambda _, rows, __=None: rows * ERROR // 1)


@pytest.mark.parametrize("name", WORLDS)
def test_the_bound_holds_but_not_without_the_binomial_test(name, monkeypatch):
    assert on_labels(name) <= MOST_FAILURES
    trust_the_sample(monkeypatch)
    assert on_labels(name) > MOST_FAILURES


ORDERS = {
    "class": lambda confidence, labels: labels,
    "date": lambda confidence, labels: np.arange(len(labels)),
    "loss": lambda confidence, labels: np.where(labels, confidence, -confidence),
}


@pytest.mark.parametrize("n_doubts", [1, 2, 1000])
@pytest.mark.parametrize("order", ORDERS)
def test_the_bound_holds_on_sorted_files_of_many_lengths(order, n_doubts):
    """Every cut has too many errors, so a gate that accepts anything has failed."""
    rng, draws, failed = np.random.default_rng(0), 60, []
    for n_rows in (330, 400, 512, 650, 787, 900, 1024, 1500):
        n_failed = 0
        for _ in range(draws):
            confidence = 0.99 - 0.4 * rng.integers(n_doubts, size=n_rows) / n_doubts
            labels = (rng.random(n_rows) < 0.0201).astype(int)
            rows = np.argsort(ORDERS[order](confidence, labels))
            gate = pcp.calibrate_gate(np.c_[confidence, 1 - confidence][rows], labels[rows], 0.02)
            n_failed += gate.accepted_share > 0
        failed.append(n_failed)
    assert max(failed) <= binom.isf(0.001, draws, DELTA)
    assert sum(failed) <= binom.isf(0.001, draws * len(failed), DELTA)


def test_the_bound_holds_where_nearly_all_rows_tie():
    """Adds up the exact chance of each count that passes, for about one doubtful row a sample."""
    n_rows, error, failure = 787, 0.020001, 0
    for n_doubtful, n_errors, n_doubtful_errors in itertools.product(range(7), range(14), range(2)):
        if n_doubtful_errors <= n_doubtful:
            confidence = np.where(np.arange(n_rows) < n_doubtful, 0.6, 0.9)
            labels = np.zeros(n_rows, int)
            labels[:n_doubtful_errors] = labels[n_doubtful : n_doubtful + n_errors] = 1
            gate = pcp.calibrate_gate(np.c_[confidence, 1 - confidence], labels, 0.02)
            chance = binom.pmf(n_doubtful, n_rows, 1 / n_rows)
            chance *= binom.pmf(n_errors, n_rows - n_doubtful, error)
            chance *= binom.pmf(n_doubtful_errors, n_doubtful, error)
            failure += chance * (gate.accepted_share > 0)
    assert 0.04 < failure <= DELTA


def test_the_walk_must_stop_at_the_first_cut_that_fails(monkeypatch):
    def last_that_passes(errors, allowed, _first):
        return max(np.flatnonzero(errors <= allowed).tolist(), default=None)

    monkeypatch.setattr(cuts, "walk", last_that_passes)
    assert on_labels("just too many at every cut") > MOST_FAILURES


@pytest.mark.parametrize("source", ["simulated", "trec"])
def test_on_labelling_rules_only_an_expert_bounds_the_true_error(source, request, monkeypatch):
    if source == "trec":
        rows = np.load(request.getfixturevalue("data") / "crowd" / "trec.npz")
        proba, truth = rows["proba"], rows["labels"]
        counts = np.zeros(proba.shape, int)
        np.add.at(counts, (rows["item"], rows["answer"]), 1)
    else:
        # The model has learnt the rules, which are wrong on a quarter of the rows.
        proba, answers = WORLDS["rising errors"]
        counts, truth = np.eye(2, dtype=int)[answers], answers | (np.arange(ROWS) % 4 == 0)
    best = proba.argmax(axis=1)
    is_top = counts == counts.max(axis=1, keepdims=True)
    unlike_panel = ~is_top[np.arange(len(best)), best] | (is_top.sum(axis=1) > 1)

    def on_votes(rows):
        return pcp.calibrate_gate(
            proba[rows], pcp.Votes.from_counts(counts[rows]), ERROR, rule="majority"
        )

    def on_a_sample(rows):
        checked = np.where(np.arange(len(rows)) < 600, truth[rows], -1)
        return pcp.calibrate_gate(
            proba[rows], None, ERROR, verified=checked, verified_at_random=True
        )

    assert on_votes(np.arange(len(best))).guarantee.status == "conditional"
    assert failures(proba, unlike_panel, on_votes) <= MOST_FAILURES
    assert failures(proba, best != truth, on_votes) > 0.5
    assert failures(proba, best != truth, on_a_sample) <= MOST_FAILURES
    trust_the_sample(monkeypatch)
    assert failures(proba, unlike_panel, on_votes) > MOST_FAILURES


@pytest.mark.filterwarnings("ignore:No predict parameters")
@pytest.mark.parametrize("seed", range(5))
def test_against_mapie(seed):
    """With rows to spare for the pilot, all labelled rows calibrate, as they do in MAPIE."""
    proba, _, labels = samples.simulate(np.random.default_rng(seed), 3000)
    checked = np.where(np.arange(3000) < 200, labels, -1)
    gate = pcp.calibrate_gate(proba, None, 0.25, verified=checked, verified_at_random=True)
    found = gate._trade_off
    wrong_if_answered = BinaryRisk(
        lambda y, said: y != said, lambda _, said: ~np.isnan(said), False
    )
    controller = MultiClassificationLTTController(
        lambda rows: rows,
        [wrong_if_answered],
        [0.25],
        confidence_level=1 - DELTA,
        list_predict_params=1 - found.max_doubts[found.first :],
    ).calibrate(proba[:200], labels[:200])
    passed = control_fwer(np.ravel(controller.p_values), DELTA, "fixed_sequence")
    assert found.certified == found.first + max(passed)
    assert (gate.predict(proba).accepted == (proba.max(axis=1) >= gate.threshold)).all()


def test_the_share_accepted_on_cifar10h(data):
    proba, votes = (np.load(data / "cifar10h" / name) for name in ("proba.npy", "votes.npy"))
    rng, shares = np.random.default_rng(0), []
    for _ in range(40):
        rows = rng.integers(len(proba), size=5000)
        drawn = rng.multinomial(
            3, votes[rows] / votes[rows].sum(axis=1, keepdims=True, dtype=float)
        )
        gate = pcp.calibrate_gate(proba[rows], pcp.Votes.from_counts(drawn), 0.02, rule="majority")
        shares.append(gate.predict(proba).accepted.mean())
    assert np.mean(shares) >= 0.69
