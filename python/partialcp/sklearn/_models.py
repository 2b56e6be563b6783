"""The kinds of model behind a classifier. They are views of its attributes, and never pickled."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from partialcp._errors import warn
from partialcp._inputs.classes import Classes
from partialcp._inputs.seen import Overlap, row_keys
from partialcp._native import Array
from partialcp.sklearn._reweighting import class_proba, in_columns, membership_proba
from partialcp.sklearn._wrappers import transformed

if TYPE_CHECKING:
    from partialcp.torch._ensemble import Ensemble


class Model(Protocol):
    best_score: str

    def outputs(self, X: Any, score: str) -> Array:
        """Returns what `score` is computed from: memberships, or else class probabilities."""

    def overlap(self, X: Any) -> Overlap:
        """Counts which of these rows are training rows, as far as those are known."""


@dataclass
class Networks:
    ensemble: Ensemble
    as_features: Callable[[Any], Array]
    #: The first release's pickles know their training rows only by one hash of all.
    fingerprint: object
    best_score: str

    def outputs(self, X: Any, score: str) -> Array:
        return self.ensemble.outputs(self.as_features(X), score)

    def overlap(self, X: Any) -> Overlap:
        features = self.as_features(X)
        seen = self.ensemble.seen
        if self.fingerprint is not None:
            digest = hashlib.sha256(np.ascontiguousarray(features, float).data).hexdigest()
            seen = row_keys(features) if digest == self.fingerprint else seen
        return Overlap(seen).add(features)


@dataclass
class TrainedCopies:
    estimators: Sequence[Any]
    membership: Sequence[Sequence[Any]]
    seen: Array
    classes: Classes
    best_score: str

    def outputs(self, X: Any, score: str) -> Array:
        if score == "membership" and self.membership:
            return membership_proba(self.membership, X)
        return class_proba(self.estimators, X, self.classes)

    def overlap(self, X: Any) -> Overlap:
        return Overlap(self.seen).add(X)


@dataclass
class Foreign:
    """An estimator that its user fitted."""

    estimator: Any
    classes: Classes
    best_score: str = "lac"

    def outputs(self, X: Any, score: str) -> Array:
        proba = class_proba([self.estimator], X, self.classes)
        # A multilabel classifier's probabilities are memberships, and need not sum to 1.
        if score == "membership" and np.allclose(proba.sum(axis=1), 1, atol=1e-4):
            warn(
                "the wrapped estimator has no membership output, so its class probabilities "
                'stand in; use the score "lac", or pass it unfitted and call fit'
            )
        return proba

    def overlap(self, X: Any) -> Overlap:
        return Overlap(np.empty(0, np.uint64))


@dataclass
class Nested:
    """The model of a `PartialLabelClassifier` at the end of a pipeline or a search."""

    wrapper: Any
    inner: Model
    classes: Classes
    best_score: str

    def outputs(self, X: Any, score: str) -> Array:
        outputs = self.inner.outputs(transformed(self.wrapper, X), score)
        return in_columns(outputs, self.wrapper.classes_, self.classes)

    def overlap(self, X: Any) -> Overlap:
        return self.inner.overlap(transformed(self.wrapper, X))
