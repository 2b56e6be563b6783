"""Training any estimator that takes `sample_weight` on candidate sets."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import has_fit_parameter

from partialcp._checks import Rate
from partialcp._inputs.classes import Classes
from partialcp._native import Array
from partialcp._training import held_out
from partialcp._training.targets import BALANCE, LEAST_SHARE, Targets, as_labels, within_rows

ROUNDS = 3
_FOLDS = 3
# A candidate with less of its row's largest weight is left out of a fit, which saves much time.
_NEGLIGIBLE = 0.02
# So that a row whose candidates a model all rules out keeps its weights.
_LEAST_PROBABILITY = 1e-9
# Fewer examples teach little, and break estimators that split their rows.
_FEWEST_EXAMPLES = 5
# Boosting can diverge on a rare class. A copy with less of the best one's hit rate is dropped.
_LEAST_OF_BEST = 0.85


class Trained(NamedTuple):
    #: One for each fold. Their probabilities are averaged.
    estimators: list[Any]
    #: For each fold, a binary estimator per class. Precise labels need none.
    membership: list[list[Any]]
    held_out_sizes: dict[str, float]


@dataclass
class Renumbered:
    """An estimator that was fitted on the labels' places in `classes_`. Pickles name this class."""

    estimator: Any
    classes_: Array

    def predict_proba(self, X: Any) -> Any:
        return self.estimator.predict_proba(X)


def _fitted_copy(estimator: Any, X: Any, names: Array, columns: Array, weights: Any = None) -> Any:
    try:
        return _fit_clone(estimator, X, names[columns], weights)
    except ValueError:
        # XGBoost takes only the labels 0, 1, 2 and so on. Any other fault is raised again.
        present, numbers = np.unique(columns, return_inverse=True)
    return Renumbered(_fit_clone(estimator, X, numbers, weights), names[present])


def _fit_clone(estimator: Any, X: Any, labels: Array, weights: Array | None) -> Any:
    if weights is None:
        return clone(estimator).fit(X, labels)
    keyword = _weight_keyword(estimator)
    if get_config()["enable_metadata_routing"]:
        # Unless the steps say which of them want weights, the last alone gets them.
        with suppress(UnsetMetadataPassedError):
            return clone(estimator).fit(X, labels, sample_weight=weights)
    with config_context(enable_metadata_routing=False):
        return clone(estimator).fit(X, labels, **{keyword: weights})


def _weight_keyword(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        return f"{estimator.steps[-1][0]}__{_weight_keyword(estimator[-1])}"
    if not has_fit_parameter(estimator, "sample_weight"):
        raise NotFittedError(
            "the estimator takes no sample_weight, so it cannot be trained on candidate sets; "
            'pass one that does, or "mlp", or fit it yourself and go straight to conformalize'
        )
    return "sample_weight"


def train(estimator: Any, X: Any, targets: Targets, rounds: int, alpha: Rate, seed: int) -> Trained:
    """Trains copies on each row repeated once per candidate, with weights that follow the model.

    A row's weights come from a model that did not train on it, so none confirms its own guesses.
    """
    [X] = indexable(X)
    sets = targets.sets
    owners = targets.owners()
    classes = sets._classes
    (columns, offsets) = sets.to_offsets()
    names = as_labels(classes)
    if targets.precise:
        return Trained([_fitted_copy(estimator, X, names, columns)], [], {})
    prior = targets.shares()
    weights = targets.shares()
    folds = _folds(columns[offsets[:-1]], seed)
    mask = sets.to_mask()
    proba = np.empty((len(sets), classes.count))
    estimators: dict[int, Any] = {}
    best_hits = 0.0
    for fold, held in list(enumerate(folds)) * rounds:
        largest = np.maximum.reduceat(weights, offsets[:-1])[owners]
        kept = ~held[owners] & (weights >= _NEGLIGIBLE * largest)
        shares = within_rows(weights[kept], owners[kept])
        repeated = _safe_indexing(X, owners[kept])
        fitted = _fitted_copy(estimator, repeated, names, columns[kept], shares)
        found = class_proba([fitted], _rows(X, held), classes)
        hits = mask[held, found.argmax(axis=1)].mean()
        best_hits = max(best_hits, hits)
        if fold in estimators and hits < _LEAST_OF_BEST * best_hits:
            continue
        estimators[fold] = fitted
        proba[held] = found
        balance = (np.bincount(columns, weights) / len(sets) + LEAST_SHARE) ** BALANCE
        reset = held[owners]
        fresh = (proba[owners[reset], columns[reset]] + _LEAST_PROBABILITY) / balance[
            columns[reset]
        ]
        weights[reset] = within_rows(prior[reset] * fresh, owners[reset])
    memberships = np.empty_like(proba)
    membership = [_fit_membership(estimator, _rows(X, ~held), mask[~held]) for held in folds]
    for per_class, held in zip(membership, folds, strict=True):
        memberships[held] = membership_proba([per_class], _rows(X, held))
    sizes = held_out.set_sizes({"lac": proba, "membership": memberships}, sets, alpha)
    return Trained(list(estimators.values()), membership, sizes)


def class_proba(estimators: Sequence[Any], X: Any, classes: Classes) -> Array:
    """Returns the estimators' mean, with 0 for a class that one never saw."""
    placed = (in_columns(each.predict_proba(X), each.classes_, classes) for each in estimators)
    return np.asarray(sum(placed) / len(estimators))


def in_columns(outputs: Any, labels: Any, classes: Classes) -> Array:
    """Moves each column of `outputs`, whose classes are `labels`, to its place in `classes`."""
    outputs = np.asarray(outputs)
    placed = np.zeros((len(outputs), classes.count), outputs.dtype)
    placed[:, classes.encode(labels, "the estimator's classes")] = outputs
    return placed


def membership_proba(membership: Sequence[Sequence[Any]], X: Any) -> Array:
    found = (
        np.column_stack([each.predict_proba(X) @ each.classes_ for each in per_class])
        for per_class in membership
    )
    return np.asarray(sum(found) / len(membership))


def _fit_membership(estimator: Any, X: Any, mask: Array) -> list[Any]:
    def fitted(column: Array) -> Any:
        learnable = _FEWEST_EXAMPLES <= column.sum() <= len(column) - _FEWEST_EXAMPLES
        return (clone(estimator) if learnable else DummyClassifier()).fit(X, column.astype(int))

    return list(map(fitted, mask.T))


def _folds(first_candidates: Array, seed: int) -> list[Array]:
    """Returns a mask of rows per fold. Dealing them by label spreads a rare one over all."""
    shuffled = np.random.default_rng(seed).permutation(len(first_candidates))
    turns = np.argsort(np.lexsort((shuffled, first_candidates)))
    return [turns % _FOLDS == fold for fold in range(_FOLDS)]


def _rows(X: Any, mask: Array) -> Any:
    return _safe_indexing(X, np.flatnonzero(mask))
