"""The annotators' model, against a plain one and on real votes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import partialcp as pcp
from partialcp import Votes, _core
from partialcp._inputs.annotators import AnnotatorModel
from partialcp._inputs.classes import Classes
from partialcp._inputs.join import join
from partialcp._inputs.vote_cells import ROUNDS
from partialcp._rules import make_rule


def simulated(seed, n_items, n_classes, n_people=9, shares=None):
    """Three answers an item. Annotator 0 is the worst."""
    rng = np.random.default_rng(seed)
    truth, items = rng.choice(n_classes, n_items, p=shares), np.repeat(np.arange(n_items), 3)
    who = (rng.integers(n_people, size=(n_items, 1)) + np.array([0, 4, 11])).ravel() % n_people
    wrong = (truth[items] + rng.integers(1, n_classes, len(items))) % n_classes
    is_right = rng.random(len(items)) < np.linspace(0.5, 0.95, n_people)[who]
    answers = np.where(is_right, truth[items], wrong)
    return pd.DataFrame({"id": items, "who": who, "label": answers}), truth


def votes_of(table, n_classes):
    votes = Votes.from_long(table, annotator="who", classes=range(n_classes))
    return votes.reindex(np.arange(len(votes)))


def softmax(logs):
    odds = np.exp(logs - logs.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def plain_posterior(table, n_classes, prior=None, is_best=False):
    """With `is_best`, the last round tempers the votes, and allows every class."""
    items, who, labels = table[["id", "who", "label"]].to_numpy().T
    posterior, identity, power = np.zeros((items.max() + 1, n_classes)), np.eye(n_classes), 1.0
    n_votes = np.bincount(items)[items]
    np.add.at(posterior, (items, labels), 1 / n_votes)
    voted, pseudo = posterior > 0, 8 if prior is None else 64
    for round in range(ROUNDS):
        counts = np.zeros((who.max() + 1, n_classes, n_classes))
        np.add.at(counts, (who, labels), posterior[items])
        if n_classes <= 32 and (prior is not None or len(table) >= 12 * n_classes**2):
            pool = counts.sum(axis=0) + 1 / n_classes + identity + (0.5 if prior is None else 0)
            confusion = counts + pseudo * pool / pool.sum(axis=0)
            confusion /= confusion.sum(axis=1, keepdims=True)
        else:
            right, given = np.trace(counts, axis1=1, axis2=2), counts.sum(axis=(1, 2))
            pool = (right.sum() + 1) / (given.sum() + 2)
            accuracy = ((right + pseudo * pool) / (given + pseudo))[:, None, None]
            confusion = np.where(identity, accuracy, (1 - accuracy) / (n_classes - 1))
        if prior is None:
            logs = np.tile(np.log(posterior.sum(axis=0) + 1), (len(posterior), 1))
        else:
            logs = np.log(prior + 1e-7)
            if round:
                centred = logs - ((tempered := softmax(power * logs)) * logs).sum(1, keepdims=True)
                step = (posterior * centred).sum() / (tempered * centred**2).sum()
                power = np.clip(power + np.clip(step, -power / 2, power), 0.05, 5)
            logs = power * logs * (1.5 if round == ROUNDS - 1 else 1)
        is_last = is_best and round == ROUNDS - 1
        worth = np.minimum(1, (3 + (n_votes - 3) / 20) / n_votes)[:, None] if is_last else 1
        np.add.at(logs, items, worth * np.log(confusion[who, labels]))
        posterior = softmax(np.where(voted | (prior is not None) | is_last, logs, -np.inf))
    return posterior


def noisy_prior(truth, n_classes):
    logits = np.random.default_rng(1).normal(size=(len(truth), n_classes))
    return softmax(logits + 2 * np.eye(n_classes)[truth])


@settings(max_examples=12)
@given(seed=st.integers(0, 99), n_items=st.integers(5, 90), width=st.sampled_from([2, 5, 32, 33]))
def test_against_the_plain_model(kernels, seed, n_items, width):
    table, truth = simulated(seed, n_items, width)
    votes, classes, prior = votes_of(table, width), Classes(width), noisy_prior(truth, width)
    chosen = make_rule("consensus").panel(votes, classes).labels.to_counts() > 0
    expected = plain_posterior(table, width)
    assert chosen.any(axis=1).all()
    assert (expected >= expected.max(axis=1, keepdims=True) - 0.01)[chosen].all()
    expected = plain_posterior(table, width, prior)
    for outputs, logits in ((prior, False), (np.log(prior) + 3, True)):
        model = AnnotatorModel.fit(votes, classes, outputs, logits=logits)
        labels, doubt = model.best(votes, outputs, logits=logits)
        assert np.allclose(1 - doubt, expected.max(axis=1), atol=0.003)
        assert np.allclose(1 - doubt, expected[np.arange(n_items), labels], atol=0.003)


@settings(max_examples=12)
@given(seed=st.integers(0, 99), n_items=st.integers(5, 90), width=st.sampled_from([2, 5, 33]))
def test_best_labels_of_many_votes_against_the_plain_model(kernels, seed, n_items, width):
    table, truth = simulated(seed, n_items, width)
    further = [table[::step].assign(who=table["who"][::step] + 9 * step) for step in (2, 5, 7)]
    table = pd.concat([table, *further, table[::4].assign(who=99, label=0)])
    votes = votes_of(table, width)
    for prior in (None, noisy_prior(truth, width)):
        labels, doubt = AnnotatorModel.fit(votes, Classes(width), prior).best(votes, prior)
        expected = plain_posterior(table, width, prior, is_best=True)
        assert np.allclose(1 - doubt, expected[np.arange(n_items), labels], atol=0.005)
        if prior is None:
            expected = plain_posterior(table, width)
        assert np.allclose(expected[np.arange(n_items), labels], expected.max(axis=1), atol=0.01)


@pytest.mark.parametrize("width", [4, 40])
@pytest.mark.parametrize("with_prior", [False, True])
def test_no_bit_depends_on_threads_or_the_order_of_rows(width, with_prior):
    table, truth = simulated(0, 400, width)
    table = pd.concat([table, table[::5].assign(label=1), table[::10].assign(label=2)])
    prior, classes = noisy_prior(truth, width) if with_prior else None, Classes(width)

    def doubts(table, rows, threads):
        votes, outputs = votes_of(table, width)[rows], prior if prior is None else prior[rows]
        model = AnnotatorModel.fit(votes, classes, outputs, threads=threads)
        return model.best(votes, outputs, threads=threads).doubt[np.argsort(rows)]

    expected = doubts(table, np.arange(400), 1)
    _core.use_portable_kernels(True)
    try:
        shuffled = doubts(table.sample(frac=1, random_state=0), np.arange(400)[::-1], 3)
    finally:
        _core.use_portable_kernels(False)
    assert np.array_equal(shuffled, expected)


def test_a_model_labels_other_rows_by_their_annotators_names():
    table, _ = simulated(0, 600, 4)
    model = pickle.loads(pickle.dumps(AnnotatorModel.fit(votes_of(table, 4), Classes(4))))
    others = {"id": [0, 0, 1, 1, 2], "who": [8, 0, 0, "new", 8], "label": [1, 2, 1, 3, None]}
    labels, doubt = model.best(votes_of(others, 4))
    assert labels[:2].tolist() == [1, 3]
    assert doubt[0] < doubt[1] < 0.5 < doubt[2]
    with pytest.raises(pcp.InputError, match=r"row 1, column 2: .* NaN"):
        model.best(votes_of(others, 4), np.array([[0.25] * 4, [0, 0, np.nan, 1], [0.25] * 4]))


def test_selections_share_the_whole_tables_model():
    table, _ = simulated(0, 300, 4)
    classes, ids = Classes(4), np.arange(300)[::-1]
    expected = make_rule("consensus").panel(votes_of(table, 4), classes).labels.to_counts()[ids]
    for n_predicted in (300, 100):
        found = join(Votes.from_long(table, annotator="who"), [ids[:n_predicted]])
        parts = [found.between(start, 10).votes for start in range(0, n_predicted, 10)]
        parts[0]._fitted(classes)
        parts = [
            make_rule("consensus").panel(pickle.loads(pickle.dumps(p)), classes).labels
            for p in parts
        ]
        assert np.array_equal(np.concatenate(parts), expected[:n_predicted])
    alone = votes_of(table[:30], 4)
    assert alone._fitted(classes).digest != found.votes._fitted(classes).digest


def accuracy(votes, truth, panel):
    chosen = make_rule(panel).panel(votes, Classes(votes.shape[1])).labels.to_counts()
    return np.mean(chosen[np.arange(len(truth)), truth] / chosen.sum(axis=1))


@pytest.mark.parametrize(
    ("n_items", "width", "n_people", "shares", "gain"),
    [
        (3000, 2, 30, [0.95, 0.05], 0.08),
        (3000, 1000, 30, None, 0.02),
        (40_000, 8, 10**5, None, -0.01),
    ],
)
def test_rare_classes_many_classes_and_many_annotators(n_items, width, n_people, shares, gain):
    table, truth = simulated(0, n_items, width, n_people, shares)
    votes = votes_of(table, width)
    assert accuracy(votes, truth, "consensus") > accuracy(votes, truth, "majority") + gain
    assert len(votes._fitted(Classes(width)).model.to_bytes()) < 100 * len(table)


@pytest.mark.parametrize(("width", "n_rows"), [(30, 500), (40, 500), (10, 390), (10, 410)])
def test_few_answers_a_class_neither_spoil_the_label_nor_its_coverage(width, n_rows):
    found = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        truth = rng.integers(width, size=n_rows + 2000)
        is_right = rng.random((len(truth), 3)) < [0.95, 0.8, 0.4]
        answers = np.where(is_right, truth[:, None], rng.integers(width, size=is_right.shape))
        proba = softmax(rng.normal(size=(len(truth), width)) + 3 * np.eye(width)[truth])
        old, new = (Votes.from_wide(a, classes=range(width)) for a in np.split(answers, [n_rows]))
        sets = pcp.calibrate(proba[:n_rows], old, rule="consensus").predict(proba[n_rows:])
        labels = AnnotatorModel.fit(old, Classes(width)).best(new).labels
        gain = np.mean(labels == truth[n_rows:]) - accuracy(new, truth[n_rows:], "majority")
        found.append([sets.to_mask()[np.arange(2000), labels].mean(), gain])
    coverage, gain = np.mean(found, axis=0)
    assert coverage >= 0.885
    assert gain >= 0


@pytest.mark.parametrize("crowd", ["one", "two", "one answer an item", "fixed pairs"])
def test_no_accuracy_where_the_votes_cannot_tell(crowd):
    truth = np.random.default_rng(0).integers(2, size=400).astype(float)
    pair = np.c_[truth, np.zeros(400)]
    odd = np.arange(400)[:, None] % 2
    answers = {
        "one": pair[:, 1:],
        "two": pair,
        "one answer an item": np.where(odd == [0, 1], pair, np.nan),
        "fixed pairs": np.where(odd == [0, 0, 1, 1], np.c_[pair, pair], np.nan),
    }[crowd]
    table = Votes.from_wide(answers, classes=[0, 1]).annotators()
    for name in ("accuracy", "accuracy_low", "accuracy_high"):
        assert table[name].null_count == answers.shape[1]


def test_a_few_wrong_answers_do_not_make_the_worst_annotator():
    table, truth = simulated(0, 6000, 5)
    unlucky = pd.DataFrame({"id": [0, 1], "who": 99, "label": (truth[:2] + 1) % 5})
    found = votes_of(pd.concat([table, unlucky]), 5).annotators().to_pandas()
    assert found["annotator"][0] == 0
    assert found["annotator"][found["accuracy"].idxmin()] == 99
    assert found["accuracy"].between(found["accuracy_low"], found["accuracy_high"]).all()
    assert found["accuracy_high"].is_monotonic_increasing


def test_annotators_come_worst_first():
    table, _ = simulated(0, 6000, 5)
    found = votes_of(table, 5).annotators().to_pydict()
    assert found["annotator"] == [*range(9)]
    assert found["answers"] == np.bincount(table["who"]).tolist()
    assert np.allclose(found["accuracy"], np.linspace(0.5, 0.95, 9), atol=0.07)
    with pytest.raises(pcp.InputError, match="annotator="):
        Votes.from_long(table).annotators()


@pytest.mark.parametrize(("name", "least"), [("labelme", 0.79), ("trec", 0.55)])
def test_real_votes(data, name, least):
    file = np.load(data / "crowd" / f"{name}.npz")
    table = {"id": file["item"], "who": file["worker"], "label": file["answer"]}
    votes, truth = votes_of(table, len(file["classes"])), file["labels"]
    assert accuracy(votes, truth, "consensus") > least > accuracy(votes, truth, "majority")
