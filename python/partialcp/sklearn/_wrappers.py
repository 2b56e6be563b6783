"""Looking through pipelines, searches and frozen estimators."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def innermost(estimator: Any) -> Any:
    """Returns the estimator that makes the predictions."""
    return list(_layers(estimator))[-1]


def transformed(estimator: Any, X: Any) -> Any:
    """Returns the features as `innermost` gets them."""
    for layer in _layers(estimator):
        if isinstance(layer, Pipeline):
            for _, step in layer.steps[:-1]:
                # A step without transform is "passthrough", or resamples in training alone.
                X = step.transform(X) if hasattr(step, "transform") else X
    return X


def _layers(estimator: Any) -> Iterator[Any]:
    yield estimator
    if isinstance(estimator, FrozenEstimator):
        yield from _layers(estimator.estimator)
    elif isinstance(estimator, Pipeline):
        yield from _layers(estimator[-1])
    elif hasattr(estimator, "best_estimator_"):
        yield from _layers(estimator.best_estimator_)
