"""Best labels in Python."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import partialcp as pcp
import samples
from partialcp import Votes
from partialcp._inputs.classes import Classes
from partialcp._rules import make_rule

RNG = np.random.default_rng(0)
PROBA, _, TRUTH = samples.simulate(RNG, 2000)
ANSWERS = np.where(RNG.random((2000, 5)) < 0.6, TRUTH[:, None], RNG.integers(5, size=(2000, 5)))
VOTES = Votes.from_wide(ANSWERS)
NAMES = np.array(["ant", "bee", "cat", "dog", "eel"])
FRAME = pd.DataFrame(PROBA, pd.Index([f"{row}.png" for row in range(2000)], name="file"), NAMES)


def assert_same(first, second):
    for name in ("labels", "given", "rank", "changed", "n_votes"):
        assert np.array_equal(getattr(first, name), getattr(second, name)), name


@given(st.lists(st.lists(st.integers(0, 3), min_size=5, max_size=5), max_size=30), st.booleans())
def test_against_plain_counts(rows, with_model):
    counts = np.array([[0, 0, 1, 0, 0], *rows])
    best = pcp.aggregate(Votes.from_counts(counts), PROBA[: len(counts)] if with_model else None)
    assert sorted(best.rank) == list(range(len(counts)))
    assert best.n_votes.tolist() == counts.sum(axis=1).tolist()
    for row, label, voted, changed in zip(
        counts, best.labels, best.given, best.changed, strict=True
    ):
        if not row.any():
            assert (voted, changed, label is not None) == (None, False, with_model)
            continue
        assert changed == (row[label] < row.max())
        assert voted == (row.argmax() if changed else label)
        assert with_model or row[label]


@pytest.mark.parametrize("proba", [PROBA, None], ids=["model", "alone"])
@pytest.mark.parametrize("votes", [VOTES, ANSWERS[:, 0]], ids=["votes", "labels"])
def test_they_are_an_audits_guesses_in_its_order(votes, proba):
    best = pcp.aggregate(votes, proba)
    job = pcp.Audit(proba, votes, error=0.3, budget=2000, labels_are_votes=True)
    assert np.array_equal(job.finish().labels, best.labels)
    assert np.array_equal(best.rank[job.next_rows(2000)], np.arange(2000))


def test_a_model_and_votes_beat_either_and_the_sure_labels_are_better():
    def right(best):
        return best.labels == TRUTH

    both = pcp.aggregate(VOTES, PROBA)
    assert right(both).mean() > right(pcp.aggregate(VOTES)).mean() + 0.02
    assert right(both).mean() > (PROBA.argmax(axis=1) == TRUTH).mean() + 0.1
    assert right(both)[both.rank < 1000].mean() > 0.98
    assert right(both)[both.least_sure(100)].mean() < 0.7


def test_without_a_model_the_label_is_that_of_consensus():
    chosen = make_rule("consensus").panel(VOTES, Classes(5)).labels.to_counts()
    assert chosen[np.arange(2000), pcp.aggregate(VOTES).labels].all()


def test_enough_votes_overrule_a_model_that_is_certain():
    counts = np.r_[VOTES.to_counts(), [[0, 4, 0, 0, 0], [0, 400, 0, 0, 0]]]
    proba = np.r_[PROBA, np.eye(5)[[0, 0]]]
    assert pcp.aggregate(Votes.from_counts(counts), proba).labels[-2:].tolist() == [0, 1]


def test_it_promises_nothing_and_shows_no_probability():
    best = pcp.aggregate(VOTES, PROBA)
    assert best.guarantee.status == "none"
    assert f"{VOTES.agreement():.3f} by Krippendorff" in str(best)
    assert "guarantee  none: " in str(best)
    public = [getattr(best, name) for name in dir(best) if not name.startswith("_")]
    assert not [each for each in public if isinstance(each, np.ndarray) and each.dtype.kind == "f"]


@pytest.mark.parametrize("form", [np.array, list, pd.Series, pa.array, pd.Categorical])
def test_one_label_a_row_is_a_vote(form):
    labels = NAMES[ANSWERS[:, 0]]
    expected = pcp.aggregate(Votes.from_wide(labels[:, None]), PROBA, classes=NAMES)
    assert expected.changed.any()
    assert_same(pcp.aggregate(form(labels.tolist()), PROBA, classes=NAMES), expected)
    assert np.array_equal(pcp.aggregate(form(labels.tolist())).labels, labels)


def test_names_decide():
    long = pd.DataFrame({"file": FRAME.index.repeat(5), "label": NAMES[ANSWERS].ravel()})
    long = pd.concat([long[50:], pd.DataFrame({"file": ["new.png"], "label": ["cat"]})])
    votes = Votes.from_long(long.sample(frac=1, random_state=0), id="file")
    best = pcp.aggregate(votes, FRAME[NAMES[::-1]])
    assert (best.ids, best.n_unpredicted) == (list(FRAME.index), 1)
    assert best.index.equals(FRAME.index)
    assert np.array_equal(best.labels[:10], NAMES[PROBA[:10].argmax(axis=1)])
    assert "10 have none; 1 more have no prediction" in str(best)
    by_ids = pcp.aggregate(votes, PROBA, ids=FRAME.index, classes=NAMES)
    assert np.array_equal(by_ids.labels, best.labels)

    labels = pd.Series(NAMES[ANSWERS[:, 0]], FRAME.index)
    assert_same(pcp.aggregate(labels[::-1], FRAME), pcp.aggregate(labels.to_numpy(), FRAME))


def test_without_a_model_the_items_are_those_of_the_votes_or_of_ids():
    votes = Votes.from_long({"id": [*"bbac"], "label": ["dog", "dog", "cat", None]})
    best = pcp.aggregate(votes)
    assert dict(zip(best.ids, best.labels, strict=True)) == {"b": "dog", "a": "cat", "c": None}
    assert [best.ids[row] for row in best.least_sure(9)] == ["c", "a", "b"]
    assert pcp.aggregate(votes, ids=["a", "z"]).labels.tolist() == ["cat", None]


def test_a_shuffled_frames_labels_keep_their_ids():
    frame = pd.DataFrame({"id": np.arange(50)[::-1], "label": NAMES[TRUTH[:50]]})
    shuffled = frame.sample(frac=1, random_state=0)
    expected = dict(zip(frame["id"], frame["label"], strict=True))
    for ids in (shuffled["id"], shuffled["id"].to_numpy()):
        best = pcp.aggregate(shuffled["label"], ids=ids)
        assert dict(zip(best.ids, best.labels, strict=True)) == expected
    with pytest.raises(pcp.InputError, match="unclear how the rows pair"):
        pcp.aggregate(shuffled["label"], ids=frame["id"])


def test_logits_threads_and_pickles_change_nothing():
    best = pcp.aggregate(VOTES, PROBA, threads=1)
    assert_same(pickle.loads(pickle.dumps(pcp.aggregate(VOTES, PROBA, threads=3))), best)
    assert np.array_equal(pcp.aggregate(VOTES, np.log(PROBA) + 2, logits=True).labels, best.labels)


@pytest.mark.parametrize("logits", [False, True])
def test_one_label_a_row_is_doubted_by_the_models_probability_of_it(logits):
    labels = [None, *ANSWERS[1:, 0]]
    outputs = np.log(PROBA) + RNG.normal(size=(2000, 1)) if logits else PROBA
    order = pcp.aggregate(labels, outputs, logits=logits).wrong_first()
    assert order[-1] == 0
    assert (np.diff(PROBA[order, ANSWERS[order, 0]][:-1]) > -1e-6).all()
    with pytest.raises(pcp.InputError, match="only a model can doubt it"):
        pcp.aggregate(labels).wrong_first()


def test_of_several_votes_the_surest_changes_come_first():
    best = pcp.aggregate(VOTES, PROBA)
    changed, others = np.split(best.wrong_first(), [best.changed.sum()])
    assert best.changed[changed].all()
    assert (np.diff(best.rank[changed]) > 0).all()
    assert (np.diff(best.rank[others]) < 0).all()


@pytest.mark.parametrize(
    ("votes", "proba", "options", "message"),
    [
        (ANSWERS, PROBA, {}, "Votes.from_long, from_wide"),
        (ANSWERS.tolist(), None, {}, "Votes.from_long, from_wide"),
        (pd.DataFrame(ANSWERS), None, {}, "Votes.from_long, from_wide"),
        (PROBA, VOTES, {}, "votes come first"),
        ("label", PROBA, {}, "only beside a partialcp.io.Table"),
        (None, PROBA, {}, "there are no votes"),
        (None, None, {}, "nothing to label"),
        (VOTES[:9], PROBA, {}, "2,?000.* 9"),
        (TRUTH + 1, PROBA, {}, r"row \d+: label 5 is not"),
        (VOTES, PROBA * 2, {}, "row 1, column 1: "),
        (VOTES, None, {"logits": True}, "drop logits=True"),
        (VOTES, None, {"ids": [1, 2]}, "2,?000.* 2"),
        (VOTES, da.from_array(PROBA), {}, "no chunks or Dask"),
        (VOTES, iter([PROBA]), {}, "no chunks or Dask"),
        (da.from_array(TRUTH), PROBA, {}, "no chunks or Dask"),
    ],
)
def test_refusals(votes, proba, options, message):
    with pytest.raises(pcp.InputError, match=message):
        pcp.aggregate(votes, proba, **options)


def test_an_audit_of_votes_alone_bounds_their_errors(tmp_path):
    job = pcp.Audit(None, VOTES, error=0.05, folder=tmp_path)
    while len(rows := job.next_rows(2000)):
        job.record(rows, TRUTH[rows])
    result = pcp.load(tmp_path).finish()
    assert result.accepted.all()
    assert result.checked.mean() < 0.5
    assert 0 < (result.labels != TRUTH).mean() <= 0.05
    with pytest.raises(pcp.InputError, match="votes alone"):
        job.calibrate()
    with pytest.raises(pcp.InputError, match="must be Votes"):
        pcp.Audit(None, TRUTH, error=0.05)
    with pytest.raises(pcp.InputError, match=r"Audit\(None, votes"):
        pcp.Audit(VOTES, error=0.05)


@pytest.mark.parametrize(
    ("name", "least"), [("labelme", 0.85), ("imagenet16h-110", 0.915), ("imagenet16h-125", 0.84)]
)
def test_real_crowds(data, name, least):
    rows = dict(np.load(data / "crowd" / f"{name}.npz"))
    votes = Votes.from_long(rows, id="item", label="answer", annotator="worker")
    best = pcp.aggregate(votes, rows["proba"], ids=np.arange(len(votes)))
    assert np.mean(best.labels == rows["labels"]) >= least


def test_cifar_10n_from_one_vote_a_row(data):
    rows = dict(np.load(data / "cifar10n" / "cifar10n.npz"))
    answers, proba, truth = rows["annotations"], rows["proba"], rows["labels"]
    best = pcp.aggregate(answers[:, 0], proba)
    is_wrong = (answers[:, 0] != truth)[best.wrong_first()]
    assert average_precision_score(is_wrong, -np.arange(len(best))) >= 0.88
    for _ in range(6):
        order = best.least_sure(len(best))
        n_votes = best.n_votes.copy()
        n_votes[order[n_votes[order] < 3][:5000]] += 1
        bought = np.where(np.arange(3) < n_votes[:, None], answers, -1)
        best = pcp.aggregate(Votes.from_wide(bought, abstain=-1), proba)
    of_all = np.mean(pcp.aggregate(Votes.from_wide(answers), proba).labels == truth)
    assert (best.n_votes.sum(), of_all >= 0.95) == (80_000, True)
    assert np.mean(best.labels == truth) >= of_all - 0.003
