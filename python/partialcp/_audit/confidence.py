"""The probability that a guess is right, as the expert's sample bears it out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from partialcp import _core
from partialcp._inputs.ids import NO_BOUND
from partialcp._jobs.job import UNASKED
from partialcp._native import Array

#: The curve bends at these quantiles of the sample's doubt. Most errors are among the last rows.
_KNOTS = (0, 0.5, 0.75, 0.9, 1)
# A weak prior has the log-odds of an error rise by about 1 from each knot to the next.
_PRIOR_WEIGHT = 0.2
_LEAST_RISE = 0.01
_DOUBTS = (1e-30, 1 - 1e-7)


class Confidence(NamedTuple):
    """A rising line, bent at a few knots, from the log-odds of a doubt to those of an error."""

    knots: Array
    error_log_odds: Array
    #: The largest key for which the sample speaks.
    last_key: int

    def of(self, keys: Array) -> Array:
        """Returns each row's confidence, or NaN where no answer bears on it."""
        if not len(self.knots):
            return np.full(len(keys), np.nan)
        odds = np.exp(np.interp(_log_odds(keys), self.knots, self.error_log_odds))
        return np.where(keys <= np.uint64(self.last_key), 1 / (1 + odds), np.nan)


def fit_confidence(keys: Array, guessed: Array, answers: Array) -> Confidence:
    """Fits a logistic curve to the drawn rows that were asked for. A skip counts as an error."""
    if not (answers >= 0).any():
        return Confidence(np.zeros(0), np.zeros(0), 0)
    from scipy.optimize import minimize
    from scipy.special import expit

    is_asked = answers != UNASKED
    last_key = int(keys[is_asked].max())
    if last_key == keys.max():
        last_key = NO_BOUND
    doubts = _log_odds(keys[is_asked])
    knots = np.unique(np.quantile(doubts, _KNOTS))
    # An intercept, and how far each row has climbed each piece of the line.
    climbed = ((doubts[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)
    features = np.column_stack([np.ones(len(doubts)), climbed])
    # Half an error is added, so that a flawless sample gives no certainty.
    is_wrong = (answers != guessed)[is_asked]
    targets = (is_wrong * len(doubts) + 0.5) / (len(doubts) + 1)

    def loss_and_gradient(weights: Array) -> tuple[float, Array]:
        fitted = features @ weights
        from_prior = np.append(0, weights[1:] - 1)
        loss = np.logaddexp(0, fitted).sum() - targets @ fitted
        loss += _PRIOR_WEIGHT * (from_prior @ from_prior) / 2
        return loss, features.T @ (expit(fitted) - targets) + _PRIOR_WEIGHT * from_prior

    bounds = [(None, None)] + [(_LEAST_RISE, None)] * (len(knots) - 1)
    weights = minimize(loss_and_gradient, np.ones(len(knots)), jac=True, bounds=bounds).x
    return Confidence(knots, weights.cumsum(), last_key)


def _log_odds(keys: Array) -> Array:
    """Returns the log-odds of the doubts whose highest bits begin these keys."""
    bits = keys >> np.uint64(_core.TIE_BITS) << np.uint64(_core.TIE_BITS - 2)
    doubts = bits.view(np.float64).clip(*_DOUBTS)
    return np.asarray(np.log(doubts / (1 - doubts)))
