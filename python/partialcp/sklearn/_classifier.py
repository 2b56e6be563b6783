"""`PartialLabelClassifier`, and its scorer."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.validation import validate_data

from partialcp._calibrate.calibrate import calibrate
from partialcp._calibrate.settings import make_settings
from partialcp._checks import as_count
from partialcp._errors import InputError, preview
from partialcp._inputs.classes import Classes, as_names
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.row_names import align_rows
from partialcp._inputs.seen import row_keys
from partialcp._inputs.votes import Votes
from partialcp._native import Array
from partialcp._rules import make_rule
from partialcp._training import held_out
from partialcp._training.targets import as_labels, as_targets, paired, require_trainable
from partialcp.sklearn import _reweighting
from partialcp.sklearn._models import Foreign, Model, Nested, Networks, TrainedCopies
from partialcp.sklearn._rows import (
    calibrated_rows,
    candidates_to_fit,
    n_rows_of,
    scored_rows,
    with_index_of,
)
from partialcp.sklearn._wrappers import innermost

if TYPE_CHECKING:
    from typing_extensions import Self

_DEFAULTS: dict[str, Any] = {"alpha": 0.1, "rule": "max", "conformity_score": "auto"}
# Pickles hold these by name.
_LEARNED = ("classes_", "held_out_sizes_", "estimators_", "_membership", "_ensemble", "_seen")


class PartialLabelClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Call `fit`, then `conformalize` on other rows, then `predict_set`.

    Candidates come in any form that `partialcp.calibrate` takes. A mask's columns are `classes_`,
    and `Votes` with ids are joined on the index of a frame of features.

    Args:
        estimator: `"mlp"` or `"linear"`, to train with torch, or a classifier with `predict_proba`,
            of which `fit` trains copies. To use a fitted one as it is, leave out `fit`, or wrap
            it in a `FrozenEstimator`.
        alpha: The share of misses to allow. By default 0.1, or that of a `PartialLabelClassifier`
            inside `estimator`.
        rule: As in `partialcp.calibrate`. By default `max`, or likewise the inner classifier's.
        conformity_score: The `score` of `partialcp.calibrate`. Where sets must hold all the
            candidates, `"auto"` takes `lac` or `membership`, whichever gave smaller sets on
            held-out training rows. Otherwise it takes `lac`.
        classes: All labels, in order. By default the estimator's, or those that `fit` sees.
        loss: For the networks: `proden`, `cc` or `optimistic`.
        epochs: By default from 200 for few rows to 10 for many. For an unfitted classifier, the
            rounds of reweighting: 3 by default.
        n_members: The networks in the ensemble.
        learning_rate: Adam's first rate; by default one that suits the model.
        device: Where to train; a GPU by default, if there is one.
        random_state: The seed of training.

    Attributes:
        classes_: The label of each column of `predict_proba`.
        held_out_sizes_: Each score's mean set size under `max`, on held-out training rows.
        estimators_: The trained copies of an unfitted classifier, whose mean predicts.
        calibration_: The `Calibration`, with its threshold and guarantee.

    Examples:
        >>> classifier = partialcp.sklearn.PartialLabelClassifier(epochs=2)
        >>> classifier = classifier.fit(train_features, train_candidates)
        >>> len(classifier.conformalize(features, candidates).predict_set(test_features))
        1000
    """

    __module__ = "partialcp.sklearn"

    def __init__(
        self,
        estimator: Any = "mlp",
        *,
        alpha: float | None = None,
        rule: str | None = None,
        conformity_score: str = "auto",
        classes: Any = None,
        loss: str = "proden",
        epochs: int | None = None,
        n_members: int = 5,
        learning_rate: float | None = None,
        device: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.rule = rule
        self.conformity_score = conformity_score
        self.classes = classes
        self.loss = loss
        self.epochs = epochs
        self.n_members = n_members
        self.learning_rate = learning_rate
        self.device = device
        self.random_state = random_state

    def __sklearn_clone__(self) -> Self:
        parameters = self.get_params(deep=False)
        estimator = parameters.pop("estimator")
        # A fitted estimator stays fitted, for a clone that goes straight to `conformalize`.
        twin = copy.deepcopy(estimator) if _is_fitted(estimator) else clone(estimator, safe=False)
        return type(self)(twin, **clone(parameters, safe=False))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if isinstance(self.estimator, BaseEstimator):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.sparse = inner.sparse
            tags.input_tags.allow_nan = inner.allow_nan
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Trains on features `X` and candidate sets `y`. It drops any earlier calibration."""
        for name in ("calibration_", *_LEARNED):
            self.__dict__.pop(name, None)
        alpha = self._setting("alpha")
        make_settings(alpha, rule=self._setting("rule"))
        if isinstance(self.estimator, FrozenEstimator):
            self._adopt_estimator()
            return self
        X, y, classes = candidates_to_fit(X, y, self.classes)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        if isinstance(self.estimator, str):
            from partialcp.torch._learner import Recipe, learn

            recipe = Recipe(
                self.estimator, self.loss, self.epochs, self.n_members, self.learning_rate
            )
            features = self._features(X, reset=True)
            targets = as_targets(y, classes)
            self._ensemble, self.held_out_sizes_ = learn(
                features, targets, recipe, alpha=alpha, seed=seed, device=self.device
            )
        else:
            _require_probabilities(self.estimator)
            rounds = _reweighting.ROUNDS if self.epochs is None else self.epochs
            validate_data(self, X, skip_check_array=True)
            targets = as_targets(y, classes)
            require_trainable(n_rows_of(X), targets.sets)
            self.estimators_, self._membership, self.held_out_sizes_ = _reweighting.train(
                self.estimator, X, targets, as_count(rounds, "epochs", 1), alpha, seed
            )
            self._seen = np.sort(row_keys(X))
        self.classes_ = as_labels(classes)
        return self

    def conformalize(self, X: Any, y: Any, **options: Any) -> Self:
        """Calibrates on rows that `fit` did not see. `options` go to `partialcp.calibrate`."""
        model = self._model()
        chosen = self._options(options)
        outputs = with_index_of(X, model.outputs(X, chosen["score"]))
        X, y = calibrated_rows(X, y, options.get("ids"))
        model.overlap(X).check()
        self.calibration_ = calibrate(outputs, y, classes=self.classes_, **chosen)
        return self

    def predict_set(self, X: Any, **options: Any) -> LabelSets:
        """Returns each row's prediction set. `options` go to `Calibration.predict`."""
        model = self._model()
        if not hasattr(self, "calibration_"):
            raise NotFittedError("call conformalize, on rows that fit did not see, first")
        outputs = with_index_of(X, model.outputs(X, self.calibration_.score))
        sets: LabelSets = self.calibration_.predict(outputs, **options)
        return sets

    def predict_proba(self, X: Any) -> Array:
        """Returns the probability of each of `classes_`."""
        return self._model().outputs(X, "lac")

    def predict(self, X: Any) -> Array:
        """Returns each row's most probable label."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns how often the predicted label is a candidate: on precise labels, the accuracy."""
        sample_weight = align_rows(features=X, sample_weight=sample_weight)["sample_weight"]
        X, y = paired(X, y)
        proba, sets = scored_rows(self.predict_proba(X), y, self.classes_)
        hits = sets.to_mask()[np.arange(len(proba)), proba.argmax(axis=1)]
        return float(np.average(hits, weights=sample_weight))

    def _model(self) -> Model:
        if not hasattr(self, "classes_"):
            self._adopt_estimator()
        classes = Classes.named(self.classes_)
        best = held_out.best_score(getattr(self, "held_out_sizes_", {}))
        if isinstance(self.estimator, str):
            return Networks(self._ensemble, self._features, getattr(self, "_seen", None), best)
        if hasattr(self, "estimators_"):
            return TrainedCopies(self.estimators_, self._membership, self._seen, classes, best)
        inner = self._inner()
        if inner:
            model = inner._model()
            return Nested(self.estimator, model, classes, model.best_score)
        return Foreign(self.estimator, classes)

    def _adopt_estimator(self) -> None:
        if isinstance(self.estimator, str):
            raise NotFittedError("call fit first, or pass a fitted estimator")
        _require_probabilities(self.estimator)
        if not _is_fitted(self.estimator):
            raise NotFittedError("the estimator has no classes_; fit it first, or call fit")
        labels = as_names(self.estimator.classes_)
        classes = Classes.named(labels if self.classes is None else self.classes)
        unknown = [label for label in labels if classes.find(label) is None]
        if unknown:
            raise InputError(f"classes lacks the estimator's {preview(unknown)}; add them")
        self.classes_ = as_labels(classes)

    def _features(self, X: Any, reset: bool = False) -> Array:
        from partialcp.torch._data import feature_array

        features = feature_array(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return features.reshape(len(features), int(np.prod(features.shape[1:])))

    def _inner(self) -> PartialLabelClassifier | None:
        """Returns the classifier of this kind at the end of a wrapped estimator, if any."""
        last = innermost(self.estimator)
        return last if isinstance(last, PartialLabelClassifier) else None

    def _setting(self, name: str) -> Any:
        """Returns a parameter; if it was left open, the inner classifier's or the default."""
        given = getattr(self, name)
        if given is not None and not np.array_equal(given, "auto"):
            return given
        inner = self._inner()
        return inner._setting(name) if inner else _DEFAULTS[name]

    def _options(self, given: dict[str, Any]) -> dict[str, Any]:
        """Returns the keywords of `calibrate`."""
        alpha, rule, score = map(self._setting, _DEFAULTS)
        options = {"alpha": alpha, "rule": rule, "score": score} | given
        if options["score"] == "auto":
            whole_sets = make_rule(options["rule"]).promised == "candidates"
            whole_sets &= not self._one_label(given)
            options["score"] = self._model().best_score if whole_sets else "lac"
        if options["score"] == "precomputed" or options.get("logits"):
            raise InputError("the classifier gives probabilities; drop logits or precomputed")
        return options

    def _one_label(self, given: dict[str, Any]) -> bool:
        """Tells whether sets must hold one label of each row, which probabilities serve best.

        Where only some rows are verified the score stays, so they can only shrink the sets.
        """
        if given.get("cover") == "any" or given.get("verified_at_random"):
            return True
        verified = given.get("verified")
        if verified is None:
            return False
        return bool((Classes.named(self.classes_).encode_some(verified, "verified") >= 0).all())


def neg_set_size(estimator: Any, X: Any, y: Any) -> float:
    """Returns minus the mean set size, as the `scoring` of a search. It needs no true labels.

    It calibrates on the rows that it scores, and leaves the estimator's own calibration alone.

    Args:
        estimator: A fitted `PartialLabelClassifier`, or a pipeline that ends in one. Any other
            fitted classifier is scored with the rule `max` and `alpha=0.1`.
        X: Features of rows that it was not trained on.
        y: Their candidates.

    Examples:
        >>> classifier = partialcp.sklearn.PartialLabelClassifier(epochs=2)
        >>> classifier = classifier.fit(train_features, train_candidates)
        >>> -3 <= partialcp.sklearn.neg_set_size(classifier, features, candidates) < 0
        True
    """
    wrapper = PartialLabelClassifier(estimator)
    model = wrapper._model()
    options = wrapper._options({})
    X, y = paired(X, y)
    outputs, sets = scored_rows(model.outputs(X, options["score"]), y, wrapper.classes_)
    candidates = y if isinstance(y, Votes) else sets
    calibration = calibrate(outputs, candidates, classes=sets.classes, **options)
    return -float(calibration.predict(outputs).sizes.mean())


def _is_fitted(estimator: Any) -> bool:
    # Until it is fitted, CatBoost has `classes_` of None.
    classes = getattr(estimator, "classes_", None)
    return classes is not None and len(classes) > 0


def _require_probabilities(estimator: Any) -> None:
    if not hasattr(estimator, "predict_proba"):
        raise InputError('estimator must have predict_proba, or be "mlp" or "linear"')
