"""Training the user's own estimator."""

import itertools
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import partialcp as pcp
from blobs import FEATURES, LABELS, LISTS, MASK, NAMES
from partialcp.sklearn import PartialLabelClassifier


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        make_pipeline(StandardScaler(), GaussianNB()),
        HistGradientBoostingClassifier(max_iter=8, max_bins=16, learning_rate=0.3),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_an_unfitted_estimator_learns_from_candidates(estimator):
    model = PartialLabelClassifier(estimator).fit(FEATURES[:300], LISTS[:300])
    sets = model.conformalize(FEATURES[300:450], LISTS[300:450]).predict_set(FEATURES[450:])
    assert model.score(FEATURES[450:], NAMES[LABELS[450:]]) > 0.9
    assert pcp.evaluate(sets, NAMES[LABELS[450:]]).coverage >= 0.9
    assert pickle.loads(pickle.dumps(model)).predict_set(FEATURES[450:]) == sets
    assert not hasattr(estimator, "classes_")


def test_a_model_that_memorises_does_not_confirm_its_own_guesses():
    def accuracy(rounds, seed):
        model = PartialLabelClassifier(DecisionTreeClassifier(random_state=seed), epochs=rounds)
        return model.fit(FEATURES[:400], MASK[:400]).score(FEATURES[400:], LABELS[400:])

    once, repeated = (np.mean([accuracy(rounds, seed) for seed in range(4)]) for rounds in (1, 6))
    assert repeated > max(0.9, once + 0.01)


def test_each_row_has_a_weight_of_one():
    fits = []

    class Spy(GaussianNB):
        def fit(self, X, y, sample_weight=None):
            fits.append((X[:, 0], y, sample_weight))
            return super().fit(X, y, sample_weight)

    numbered = np.column_stack([np.arange(600), FEATURES])
    PartialLabelClassifier(Spy(), epochs=2).fit(numbered, MASK)
    weighted = [(rows.astype(int), y, weights) for rows, y, weights in fits if weights is not None]
    assert len(weighted) == 6
    for rows, labels, weights in weighted:
        assert MASK[rows, labels].all()
        assert np.sort(np.bincount(rows, weights, 600)) == pytest.approx([0] * 200 + [1] * 400)


@pytest.mark.parametrize("estimator", ["mlp", LogisticRegression()], ids=str)
def test_membership_is_chosen_where_false_candidates_can_be_foreseen(estimator):
    mask = np.eye(4, dtype=bool)[LABELS]
    mask[:, 0] |= (LABELS == 1) | (FEATURES[:, 1] > 0.5)
    model = PartialLabelClassifier(estimator, n_members=2, epochs=10).fit(
        FEATURES[:300], mask[:300]
    )
    sizes = {}
    for score in ("lac", "auto"):
        model.conformalize(FEATURES[300:], mask[300:], score=score)
        sizes[model.calibration_.score] = model.predict_set(FEATURES[300:]).sizes.mean()
    assert sizes["membership"] < sizes["lac"]


def test_features_reach_the_estimator_as_they_are():
    texts = [f"{NAMES[label]} number {row}" for row, label in enumerate(LABELS)]
    holes = pd.DataFrame(FEATURES, columns=[*"abcd"]).assign(e=np.nan)
    for estimator, X in (
        (make_pipeline(CountVectorizer(min_df=9), LogisticRegression()), texts),
        (LogisticRegression(), scipy.sparse.coo_matrix(FEATURES)),
        (DecisionTreeClassifier(min_samples_leaf=30), holes),
    ):
        assert PartialLabelClassifier(estimator, epochs=1).fit(X, MASK).score(X, LABELS) > 0.9


def test_weights_are_routed_where_routing_is_on():
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        pipeline = make_pipeline(scaler, GaussianNB().set_fit_request(sample_weight=True))
        assert PartialLabelClassifier(pipeline).fit(FEATURES, MASK).score(FEATURES, LABELS) > 0.9


def test_routing_needs_no_requests():
    model = PartialLabelClassifier(make_pipeline(StandardScaler(), GaussianNB()), epochs=1)
    expected = model.fit(FEATURES, MASK).predict_proba(FEATURES)
    with sklearn.config_context(enable_metadata_routing=True):
        assert np.array_equal(model.fit(FEATURES, MASK).predict_proba(FEATURES), expected)
        assert (
            make_pipeline(StandardScaler(), model).fit(FEATURES, MASK).score(FEATURES, MASK) > 0.9
        )


class LikeCatBoost(GaussianNB):
    classes_ = None


@pytest.mark.parametrize("candidates", [LISTS, NAMES[LABELS]], ids=["sets", "labels"])
@pytest.mark.parametrize("library", ["xgboost", "catboost"])
def test_boosting_libraries_learn_named_classes(library, candidates):
    estimator = LikeCatBoost()
    if library == "xgboost":
        estimator = pytest.importorskip("xgboost").XGBClassifier(n_estimators=5, n_jobs=1)
    model = PartialLabelClassifier(estimator, epochs=1, classes=["yak", *NAMES])
    with pytest.raises(NotFittedError, match="call fit"):
        model.predict(FEATURES)
    model = pickle.loads(pickle.dumps(model.fit(FEATURES[:300], candidates[:300])))
    assert np.mean(model.predict(FEATURES[300:]) == NAMES[LABELS[300:]]) > 0.85


def test_a_class_that_is_never_or_always_a_candidate():
    mask = np.column_stack([MASK, np.zeros(600, bool), np.ones(600, bool)])
    model = PartialLabelClassifier(LogisticRegression(), conformity_score="membership")
    model.fit(FEATURES[:300], mask[:300]).conformalize(FEATURES[300:], mask[300:])
    assert model.predict_set(FEATURES).to_mask()[:, 4:].mean(axis=0).tolist() == [0, 1]


def test_an_estimator_without_weights_is_refused():
    with pytest.raises(NotFittedError, match="takes no sample_weight"):
        PartialLabelClassifier(KNeighborsClassifier()).fit(FEATURES, MASK)
    precise = PartialLabelClassifier(KNeighborsClassifier()).fit(FEATURES, LABELS)
    assert precise.score(FEATURES, LABELS) > 0.9


def test_training_and_wrapping_need_no_torch():
    code = """
import sys
from sklearn.linear_model import LogisticRegression
from partialcp.sklearn import PartialLabelClassifier
X, y = [[0], [1]] * 20, [5, 7] * 20
trained = PartialLabelClassifier(LogisticRegression()).fit(X, [[5], [7], [5, 7], [7]] * 10)
for model in trained, PartialLabelClassifier(LogisticRegression().fit(X, y)):
    print(model.conformalize(X, y).predict_set([[1]]).to_lists(), end=" ")
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[[7]] [[7]] False\n"


def test_a_copy_that_diverged_is_dropped():
    weighted_fits = itertools.count(1)

    class Erratic(GaussianNB):
        def fit(self, X, y, sample_weight=None):
            diverges = sample_weight is not None and next(weighted_fits) > 6
            return super().fit(X, (y + 1) % 4 if diverges else y, sample_weight)

    found = PartialLabelClassifier(Erratic()).fit(FEATURES, MASK)
    expected = PartialLabelClassifier(GaussianNB(), epochs=2).fit(FEATURES, MASK)
    assert np.array_equal(found.predict_proba(FEATURES), expected.predict_proba(FEATURES))
