"""Other libraries. Those that calibrate precise labels return the threshold at alpha 0.1."""

import sys
import types

import numpy as np
import torch
from crepes import ConformalClassifier
from crepes.extras import hinge
from mapie.classification import SplitConformalClassifier
from sklearn.base import BaseEstimator, ClassifierMixin

import peers

# TorchCP imports its graph part, which is not used here and fails to load with current torch.
sys.modules["torchcp.graph"] = types.ModuleType("torchcp.graph")

from torchcp.classification.predictor import SplitPredictor  # noqa: E402
from torchcp.classification.score import APS, LAC, RAPS  # noqa: E402


class _Given(ClassifierMixin, BaseEstimator):
    """A model whose features are its probabilities."""

    def fit(self, X: np.ndarray, y: None = None) -> "_Given":
        self.classes_ = np.arange(X.shape[1])
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X.argmax(axis=1)


def mapie(proba: np.ndarray, labels: np.ndarray) -> float:
    model = SplitConformalClassifier(_Given().fit(proba), 0.9, "lac", prefit=True)
    model.conformalize(proba, labels).predict_set(proba[:1])  # It selects only when it predicts.
    return float(model._mapie_classifier.quantiles_[0])


def crepes(proba: np.ndarray, labels: np.ndarray) -> float:
    scores = ConformalClassifier().fit(hinge(proba, np.arange(proba.shape[1]), labels)).alphas
    # crepes only stores the scores. This is the least work that makes them a threshold.
    scores.partition(at := peers.rank(len(scores)) - 1)
    return float(scores[at])


def torchcp(proba: np.ndarray, labels: np.ndarray) -> float:
    predictor = SplitPredictor(LAC(score_type="identity"))
    predictor.calculate_threshold(torch.from_numpy(proba), torch.from_numpy(labels), 0.1)
    return float(predictor.q_hat)


def torchcp_sets(proba: np.ndarray, score: str, threshold: float) -> np.ndarray:
    options = {"score_type": "identity", "randomized": False}
    scores = APS(**options) if score == "aps" else RAPS(**options, penalty=0.01, kreg=1)
    return (scores(torch.from_numpy(proba)) <= threshold).numpy()
