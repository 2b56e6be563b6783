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

from partialcp._calibrate.arrays import calibrate
from partialcp._calibrate.settings import make_settings
from partialcp._checks import as_count
from partialcp._errors import InputError, preview, warn
from partialcp._inputs.classes import Classes, as_names
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.votes import Votes
from partialcp._native import Array
from partialcp._rules import make_rule
from partialcp._training import held_out
from partialcp._training.seen import row_keys
from partialcp._training.targets import (
    as_labels,
    as_targets,
    paired,
    require_trainable,
)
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

#: What a wrapper takes from a `PartialLabelClassifier` inside it, where it has these defaults.
_INHERITED: dict[str, Any] = {"alpha": 0.1, "rule": "max", "conformity_score": "auto"}
# Pickles hold these by name.
_LEARNED = ("classes_", "held_out_sizes_", "estimators_", "_membership", "_ensemble", "_seen")


class PartialLabelClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Call `fit`, then `conformalize` on other rows, then `predict_set`.

    Candidates come in any form that `partialcp.calibrate` takes. A mask's columns are `classes_`,
    and `Votes` with ids are joined on the index of a frame of features.

    Args:
        estimator: `"mlp"` or `"linear"`, to train with torch; an unfitted classifier that takes
            `sample_weight`, of which copies are trained; or a fitted one, which is used as it is
            and needs no `fit`. A classifier must have `predict_proba`.
        alpha: The share of misses to allow.
        rule: As in `partialcp.calibrate`.
        conformity_score: The `score` of `partialcp.calibrate`. Under the rule `max`, `"auto"`
            takes `lac` or `membership`, whichever gave smaller sets on held-out training rows.
            Otherwise, and with verified rows, it takes `lac`.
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
    """

    __module__ = "partialcp.sklearn"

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
        parameters = self.get_params(deep=False)
        estimator = parameters.pop("estimator")
        # A fitted estimator must stay fitted.
        own = copy.deepcopy(estimator) if _is_fitted(estimator) else clone(estimator, safe=False)
        return type(self)(own, **clone(parameters, safe=False))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if isinstance(self.estimator, BaseEstimator):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Trains on features `X` and candidate sets `y`. It drops any earlier calibration."""
        for name in ("calibration_", *_LEARNED):
            self.__dict__.pop(name, None)
        make_settings(self.alpha, rule=self.rule)
        if _is_fitted(self.estimator):
            self._adopt_estimator()
            if not isinstance(self.estimator, FrozenEstimator):
                warn(
                    "the estimator is fitted already, so fit trains nothing, and scores on rows "
                    "that it has seen are too good; pass an unfitted one, or leave out fit"
                )
            return self
        self._require_trainable_estimator()
        X, y, classes = candidates_to_fit(X, y, self.classes)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        if isinstance(self.estimator, str):
            from partialcp.torch._learner import Recipe, learn

            recipe = Recipe(
                self.estimator, self.loss, self.epochs, self.n_members, self.learning_rate
            )
            features, targets = self._features(X, reset=True), as_targets(y, classes)
            self._ensemble, self.held_out_sizes_ = learn(
                features, targets, recipe, alpha=self.alpha, seed=seed, device=self.device
            )
        else:
            rounds = _reweighting.ROUNDS if self.epochs is None else self.epochs
            validate_data(self, X, skip_check_array=True)
            require_trainable(n_rows_of(X), (targets := as_targets(y, classes)).sets)
            self.estimators_, self._membership, self.held_out_sizes_ = _reweighting.train(
                self.estimator, X, targets, as_count(rounds, "epochs", 1), self.alpha, seed
            )
            self._seen = np.sort(row_keys(X))
        self.classes_ = as_labels(classes)
        return self

    def conformalize(self, X: Any, y: Any, **options: Any) -> Self:
        """Calibrates on rows that `fit` did not see. `options` go to `partialcp.calibrate`."""
        model, chosen = self._model(), self._options(options)
        self._warn_if_weaker(chosen, options)
        outputs = with_index_of(X, model.outputs(X, chosen["score"]))
        X, y = calibrated_rows(X, y, options.get("ids"))
        calibration = calibrate(outputs, y, classes=self.classes_, **chosen)
        self.calibration_ = model.overlap(X).judge(calibration)
        return self

    def predict_set(self, X: Any, **options: Any) -> LabelSets:
        """Each row's prediction set. `options` go to `Calibration.predict`."""
        model = self._model()
        if not hasattr(self, "calibration_"):
            raise NotFittedError("call conformalize, on rows that fit did not see, first")
        outputs = with_index_of(X, model.outputs(X, self.calibration_.score))
        sets: LabelSets = self.calibration_.predict(outputs, **options)
        return sets

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`."""
        return self._model().outputs(X, "lac")

    def predict(self, X: Any) -> Array:
        """Each row's most probable label."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose predicted label is a candidate; on precise labels, accuracy."""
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
        if inner := self._inner():
            own = inner._model()
            return Nested(self.estimator, own, classes, own.best_score)
        return Foreign(self.estimator, classes)

    def _require_trainable_estimator(self) -> None:
        if isinstance(self.estimator, str):
            return
        _require_probabilities(self.estimator)
        if _reweighting.weight_keyword(self.estimator) is None:
            raise NotFittedError(
                "the estimator takes no sample_weight, so it cannot be trained here; "
                'fit it first, or pass one that does, or "mlp"'
            )

    def _adopt_estimator(self) -> None:
        if isinstance(self.estimator, str):
            raise NotFittedError("call fit first, or pass a fitted estimator")
        _require_probabilities(self.estimator)
        if not _is_fitted(self.estimator):
            raise NotFittedError("the estimator has no classes_; fit it first, or call fit")
        own = as_names(self.estimator.classes_)
        classes = Classes.named(own if self.classes is None else self.classes)
        if unknown := [label for label in own if classes.find(label) is None]:
            raise InputError(f"classes lacks the estimator's {preview(unknown)}; add them")
        self.classes_ = as_labels(classes)

    def _features(self, X: Any, reset: bool = False) -> Array:
        from partialcp.torch._data import feature_array

        features = feature_array(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return features.reshape(len(features), int(np.prod(features.shape[1:])))

    def _inner(self) -> PartialLabelClassifier | None:
        """The one of these that makes a wrapped estimator's predictions, if any."""
        last = innermost(self.estimator)
        return last if isinstance(last, PartialLabelClassifier) else None

    def _setting(self, name: str) -> Any:
        own, inner = getattr(self, name), self._inner()
        return inner._setting(name) if inner and np.array_equal(own, _INHERITED[name]) else own

    def _options(self, given: dict[str, Any]) -> dict[str, Any]:
        """The keywords of `calibrate`."""
        alpha, rule, score = map(self._setting, _INHERITED)
        options = {"alpha": alpha, "rule": rule, "score": score} | given
        if options["score"] == "auto":
            # Membership serves whole candidate sets; probabilities serve any one label.
            whole_sets = given.get("verified") is None and given.get("cover") != "any"
            whole_sets &= make_rule(options["rule"]).covers_candidates
            options["score"] = self._model().best_score if whole_sets else "lac"
        if options["score"] == "precomputed" or options.get("logits"):
            raise InputError("the classifier gives probabilities; drop logits or precomputed")
        return options

    def _warn_if_weaker(self, chosen: dict[str, Any], given: dict[str, Any]) -> None:
        """A default that the user spelled out looks like one that was left alone."""
        for name in {"alpha", "rule"} - given.keys():
            own, taken = getattr(self, name), chosen[name]
            if taken is not own and (taken > own if name == "alpha" else taken != own):
                warn(
                    f"taking {name}={taken!r} from the wrapped classifier, in place of {own!r}; "
                    f"to choose, pass {name} to conformalize"
                )


def neg_set_size(estimator: Any, X: Any, y: Any) -> float:
    """Minus the mean set size, as the `scoring` of a search. It needs no true labels.

    It calibrates on the rows that it scores, and leaves the estimator's own calibration alone.

    Args:
        estimator: A fitted `PartialLabelClassifier`, or a pipeline that ends in one. Any other
            fitted classifier is scored with the rule `max` and `alpha=0.1`.
        X: Features of rows that it was not trained on.
        y: Their candidates.
    """
    wrapper = PartialLabelClassifier(estimator)
    model, options = wrapper._model(), wrapper._options({})
    X, y = paired(X, y)
    outputs, sets = scored_rows(model.outputs(X, options["score"]), y, wrapper.classes_)
    candidates = y if isinstance(y, Votes) else sets
    calibration = calibrate(outputs, candidates, classes=sets.classes, **options)
    return -float(calibration.predict(outputs).sizes.mean())


def _is_fitted(estimator: Any) -> bool:
    return hasattr(estimator, "classes_")


def _require_probabilities(estimator: Any) -> None:
    if not hasattr(estimator, "predict_proba"):
        raise InputError('estimator must have predict_proba, or be "mlp" or "linear"')
