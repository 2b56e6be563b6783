"""On precise labels, the sets are those of other libraries."""

import numpy as np
import pytest
from crepes import ConformalClassifier
from crepes.extras import hinge, margin
from mapie.classification import SplitConformalClassifier
from sklearn.base import BaseEstimator, ClassifierMixin

import partialcp as pcp
import samples

PROBA, _, LABELS = samples.simulate(np.random.default_rng(0), 2000)
TEST = PROBA[1000:]


class Identity(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.arange(X.shape[1])
        return self

    def predict_proba(self, X):
        return X

    def predict(self, X):
        return X.argmax(axis=1)


@pytest.mark.parametrize(("n", "alpha"), [(1000, 0.1), (873, 0.05), (511, 0.125), (64, 0.5)])
@pytest.mark.parametrize("score", ["lac", "aps"])
def test_mapie(score, n, alpha):
    peer = SplitConformalClassifier(
        Identity().fit(PROBA, LABELS), 1 - alpha, score, prefit=True, random_state=0
    ).conformalize(PROBA[:n], LABELS[:n])
    if score == "lac":
        ours = pcp.calibrate(PROBA[:n], LABELS[:n], alpha).predict(TEST)
        assert np.array_equal(ours, peer.predict_set(TEST)[1][..., 0])
        return
    # MAPIE always randomises the calibration scores, and never gives an empty set.
    draws = 1 - np.random.RandomState(0).uniform(size=n)
    calibration = pcp.calibrate(PROBA[:n], LABELS[:n], alpha, score="aps", draws=draws)
    ours = calibration.predict(TEST, draws=np.ones(1000), allow_empty=False)
    theirs = peer.predict_set(TEST, conformity_score_params={"include_last_label": False})[1]
    assert np.array_equal(ours, theirs[..., 0])


@pytest.mark.parametrize(("score", "function"), [("lac", hinge), ("margin", margin)])
@pytest.mark.parametrize("grouped", [False, True])
def test_crepes(score, function, grouped):
    groups = np.arange(1000) % 3 if grouped else None
    proba, labels = PROBA[:1000], LABELS[:1000]
    peer = ConformalClassifier().fit(function(proba, np.arange(5), labels), bins=groups)
    calibration = pcp.calibrate(proba, labels, score=score, groups=groups, p_values=True)
    theirs = peer.predict_p(function(TEST), bins=groups, smoothing=False)
    assert np.array_equal(calibration.p_values(TEST, groups=groups), theirs)
    theirs = peer.predict_set(function(TEST), bins=groups, confidence=0.9, smoothing=False)
    assert np.array_equal(calibration.predict(TEST, groups=groups), theirs)
