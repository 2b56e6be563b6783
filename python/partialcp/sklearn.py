"""A scikit-learn classifier that learns from candidate sets, and predicts sets."""

from __future__ import annotations

import hashlib
import itertools
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from partialcp._calibrate.arrays import calibrate
from partialcp._calibrate.settings import make_settings
from partialcp._errors import InputError, preview, require
from partialcp._inputs.arrays import as_array, as_arrow, frame_columns, is_sparse
from partialcp._inputs.candidates import as_sets
from partialcp._inputs.classes import Classes, as_names
from partialcp._inputs.label_sets import LabelSets, label_sets, stored
from partialcp._inputs.set_forms import is_collection
from partialcp._inputs.vectors import is_missing, plain
from partialcp._native import Array
from partialcp._rules import make_rule

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, clone  # noqa: E402
from sklearn.exceptions import NotFittedError  # noqa: E402
from sklearn.pipeline import Pipeline  # noqa: E402
from sklearn.utils import check_random_state  # noqa: E402
from sklearn.utils.validation import validate_data  # noqa: E402

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["PartialLabelClassifier"]


class PartialLabelClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Call `fit`, then `conformalize` on other rows, then `predict_set`.

    Candidates come in any form that `partialcp.calibrate` takes. A mask's columns are `classes_`.

    Args:
        estimator: `"mlp"` or `"linear"`, to train with torch; or any fitted estimator with
            `predict_proba`, which is used as it is and needs no `fit`.
        alpha: The share of misses to allow.
        rule: As in `partialcp.calibrate`.
        conformity_score: The `score` of `partialcp.calibrate`. Under the rule `max`, `"auto"`
            takes `lac` or `membership`, whichever gave smaller sets on held-out training rows.
        classes: All labels, in order. By default the estimator's, or those that `fit` sees.
        loss: `proden`, `cc` or `optimistic`.
        epochs: By default from 200 for few rows to 10 for many.
        n_members: The networks in the ensemble.
        learning_rate: Adam's first rate; by default one that suits the model.
        device: Where to train; a GPU by default, if there is one.
        random_state: The seed of training.

    Attributes:
        classes_: The label of each column of `predict_proba`.
        held_out_sizes_: Each score's mean set size under `max`, on held-out training rows.
        calibration_: The `Calibration`, with its threshold and guarantee.
    """

    def __init__(
        self,
        estimator: Any = "mlp",
        *,
        alpha: float = 0.1,
        rule: str = "max",
        conformity_score: str = "auto",
        classes: Any = None,
        loss: str = "proden",
        epochs: int | None = None,
        n_members: int = 5,
        learning_rate: float | None = None,
        device: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator, self.alpha, self.rule = estimator, alpha, rule
        self.conformity_score, self.classes, self.loss = conformity_score, classes, loss
        self.epochs, self.n_members, self.learning_rate = epochs, n_members, learning_rate
        self.device, self.random_state = device, random_state

    def __sklearn_clone__(self) -> Self:
        # A wrapped estimator must stay fitted.
        parameters = self.get_params(deep=False)
        return type(self)(parameters.pop("estimator"), **clone(parameters, safe=False))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def fit(self, X: Any, y: Any) -> Self:
        """Trains on features `X` and candidate sets `y`. It drops any earlier calibration."""
        for name in ("calibration_", "classes_", "held_out_sizes_", "_ensemble", "_seen"):
            self.__dict__.pop(name, None)
        make_settings(self.alpha, rule=self.rule)
        if not isinstance(self.estimator, str):
            self._adopt_estimator()
            return self
        from partialcp.torch._learner import Recipe, learn

        recipe = Recipe(self.estimator, self.loss, self.epochs, self.n_members, self.learning_rate)
        features, classes = self._features(X, reset=True), _classes_of(y, self.classes)
        sets = label_sets(as_sets(y, classes), classes)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        self._ensemble, self.held_out_sizes_ = learn(
            features, sets, recipe, alpha=self.alpha, seed=seed, device=self.device
        )
        self._seen = _fingerprint(features)
        self.classes_ = _as_labels(classes)
        return self

    def conformalize(self, X: Any, y: Any, **options: Any) -> Self:
        """Calibrates on rows that `fit` did not see. `options` go to `partialcp.calibrate`."""
        self._require_fitted()
        if isinstance(self.estimator, str) and _fingerprint(self._features(X)) == self._seen:
            warnings.warn("these are the training rows, which voids the guarantee", stacklevel=2)
        score = self.conformity_score
        if score == "auto":
            score = self._best_score() if make_rule(self.rule).covers_candidates else "lac"
        if score == "precomputed" or options.get("logits"):
            raise InputError("the classifier gives probabilities; drop logits or precomputed")
        options = {"alpha": self.alpha, "rule": self.rule, "score": score, **options}
        outputs = self._outputs(X, options["score"])
        self.calibration_ = calibrate(outputs, y, classes=self.classes_, **options)
        return self

    def predict_set(self, X: Any, **options: Any) -> LabelSets:
        """Each row's prediction set. `options` go to `Calibration.predict`."""
        if not hasattr(self, "calibration_"):
            self._require_fitted()
            raise NotFittedError("call conformalize, on rows that fit did not see, first")
        sets: LabelSets = self.calibration_.predict(
            self._outputs(X, self.calibration_.score), **options
        )
        return sets

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`."""
        self._require_fitted()
        return self._outputs(X, "lac")

    def predict(self, X: Any) -> Array:
        """Each row's most probable label."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose predicted label is a candidate; on precise labels, accuracy."""
        best = self.predict_proba(X).argmax(axis=1)
        classes = _named(self.classes_)
        if len(mask := label_sets(as_sets(y, classes), classes).to_mask()) != len(best):
            raise InputError(f"got {len(best)} rows of features but {len(mask)} of candidates")
        return float(np.average(mask[np.arange(len(best)), best], weights=sample_weight))

    def _require_fitted(self) -> None:
        if hasattr(self, "classes_"):
            return
        if isinstance(self.estimator, str):
            raise NotFittedError("call fit first, or pass a fitted estimator")
        self._adopt_estimator()

    def _adopt_estimator(self) -> None:
        if not hasattr(self.estimator, "predict_proba"):
            raise InputError('estimator must have predict_proba, or be "mlp" or "linear"')
        if not hasattr(self.estimator, "classes_"):
            raise NotFittedError('the estimator has no classes_; fit it first, or pass "mlp"')
        own = as_names(self.estimator.classes_)
        classes = _named(own if self.classes is None else self.classes)
        if unknown := [label for label in own if classes.find(label) is None]:
            raise InputError(f"classes lacks the estimator's {preview(unknown)}; add them")
        self.classes_ = _as_labels(classes)

    def _features(self, X: Any, reset: bool = False) -> Array:
        from partialcp.torch._data import feature_array

        features = feature_array(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return features.reshape(len(features), int(np.prod(features.shape[1:])))

    def _inner(self) -> PartialLabelClassifier | None:
        """The last step of a wrapped pipeline, if it is one of these."""
        last = self.estimator[-1] if isinstance(self.estimator, Pipeline) else None
        return last if isinstance(last, PartialLabelClassifier) else None

    def _best_score(self) -> str:
        if isinstance(self.estimator, str):
            return self._ensemble.best_score
        return inner._best_score() if (inner := self._inner()) else "lac"

    def _outputs(self, X: Any, score: str) -> Array:
        if isinstance(self.estimator, str):
            return self._ensemble.outputs(self._features(X), score)
        if (inner := self._inner()) is not None:
            steps = self.estimator[:-1]
            own = inner._outputs(steps.transform(X) if len(steps) else X, score)
        else:
            own = np.asarray(self.estimator.predict_proba(X))
        classes = _named(self.classes_)
        outputs = np.zeros((len(own), classes.count), own.dtype)
        outputs[:, classes.encode(self.estimator.classes_, "the estimator's classes")] = own
        return outputs


def _fingerprint(features: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(features, float).data).hexdigest()


def _named(labels: Any) -> Classes:
    names = as_names(labels)
    return Classes(len(names), names)


def _as_labels(classes: Classes) -> Array:
    mixed = len(set(map(type, classes.labels))) > 1
    return np.array(classes.labels, dtype=object if mixed else None)


def _classes_of(candidates: Any, given: Any) -> Classes:
    """A mask's columns, or else the labels that the candidates mention, sorted."""
    if given is not None:
        return _named(given)
    if isinstance(candidates, LabelSets):
        return stored(candidates).classes
    if (arrow := as_arrow(candidates)) is not None:
        candidates = arrow.to_pylist()
    if not isinstance(candidates, list | tuple):
        matrix = is_sparse(candidates) or frame_columns(candidates)
        if matrix or (candidates := as_array(candidates, "candidates")).ndim != 1:
            return LabelSets.from_mask(candidates)._classes
    rows = [list(row) if is_collection(row) else [row] for row in candidates]
    labels = {plain(label) for label in itertools.chain(*rows) if not is_missing(label)}
    if labels <= {0, 1} and len({*map(len, rows)}) == 1 and len(rows[0]) > 1:
        return Classes(len(rows[0]))  # Perhaps a mask; `as_sets` decides, or asks.
    if not all(isinstance(label, str | int | float) for label in labels):
        raise InputError("labels must be text or numbers")
    names = tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))
    return Classes(len(names), names)
