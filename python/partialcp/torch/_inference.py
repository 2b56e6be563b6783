"""Probabilities, calibration and sets from a model, batch by batch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from partialcp._calibrate.settings import Options, make_settings
from partialcp._calibrate.streams import calibrate_once
from partialcp._checks import Rate, Rates
from partialcp._errors import InputError, warn
from partialcp._inputs import set_forms
from partialcp._inputs.batch import FIELDS, Batch
from partialcp._inputs.label_sets import LabelSets, label_sets, stored
from partialcp._inputs.matrix import Matrix, as_matrix
from partialcp._predict.calibration import Calibration, predictor_of, voided
from partialcp.torch._calling import Logits, class_names, predicts_next_token, run_model, with_names
from partialcp.torch._data import choose_device
from partialcp.torch._loaders import feature_batches, labelled_batches, refuse_transposed, resamples
from partialcp.torch._losses import finite_logits
from partialcp.torch._tokens import SHARED_SEQUENCES, as_rows, labelled_tokens, unpadded

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NO_ROWS = "there are no rows; check the data or the loader"
_RESAMPLED = "the loader's sampler repeats rows or favours some"


@contextmanager
def evaluating(model: nn.Module, device: str | torch.device | None = None) -> Iterator[None]:
    """Eval mode without gradients. Afterwards each layer has the mode that it had."""
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    modes = {layer: layer.training for layer in model.modules()}
    if device is not None:
        model.to(choose_device(device))
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        # Inside autocast, the cached copies of the weights now lack gradients.
        torch.clear_autocast_cache()
        for layer, training in modes.items():
            layer.training = training


def _probabilities(logits: Logits, membership: bool) -> NDArray[np.float64]:
    # In float32 the smallest probabilities would round to 0, and tie.
    if not membership:
        return finite_logits(logits.classes).cpu().double().softmax(dim=1).numpy()
    if logits.membership is None:
        raise InputError("the model has no membership output; build it with membership=True")
    return logits.membership.cpu().double().sigmoid().numpy()


def _outputs(model: nn.Module, features: Any, membership: bool, last_token: bool) -> Matrix:
    logits = as_rows(run_model(model, features), features, last_token)
    return _named(_probabilities(logits, membership), model, features)


def _named(proba: NDArray[np.float64], model: nn.Module, features: Any) -> Matrix:
    return as_matrix(proba)._replace(names=class_names(model, features, proba.shape[1]))


def predict_proba(
    model: nn.Module,
    data: Any,
    *,
    membership: bool = False,
    last_token: bool = False,
    batch_size: int = 1024,
    device: str | torch.device | None = None,
) -> NDArray[np.float64]:
    """The model's probabilities, as rows by classes.

    Args:
        model: It runs in eval mode. If it gives logits for each token, each token that is not
            padding is a row, in reading order.
        data: Features as an array, a dict of tensors, a `Dataset`, or a `DataLoader` that gives
            every row in order. Of a tuple, the first part.
        membership: Whether to give each class's probability of being a candidate.
        last_token: Whether only the last token of each sequence is a row.
        batch_size: The rows per batch, unless `data` is a loader.
        device: Where to move the model; by default it stays.
    """
    with evaluating(model, device):
        parts = [
            _outputs(model, features, membership, last_token).dense()
            for features in feature_batches(data, batch_size)
        ]
    if not parts:
        raise InputError(_NO_ROWS)
    return np.concatenate(parts)


@overload
def calibrate(
    model: nn.Module,
    loader: Any,
    alpha: Rate = 0.1,
    *,
    last_token: bool = False,
    device: str | torch.device | None = None,
    **options: Unpack[Options],
) -> Calibration: ...
@overload
def calibrate(
    model: nn.Module,
    loader: Any,
    alpha: Rates,
    *,
    last_token: bool = False,
    device: str | torch.device | None = None,
    **options: Unpack[Options],
) -> list[Calibration]: ...
def calibrate(
    model: nn.Module,
    loader: Any,
    alpha: Any = 0.1,
    *,
    last_token: bool = False,
    device: str | torch.device | None = None,
    **options: Unpack[Options],
) -> Calibration | list[Calibration]:
    """Calibrates on a model's probabilities, in one pass over `loader`.

    The loader yields `(features, candidates)`, of which further parts are ignored, or dicts that
    hold the features and `candidates` or `labels`. `last_token` is as in `predict_proba`, and the
    other keywords are those of `partialcp.calibrate` that take no value per row.
    """
    if options.get("logits") or options.get("score") == "precomputed":
        raise InputError("the model's logits become probabilities here; drop logits or precomputed")
    if per_row := sorted(FIELDS.keys() & options.keys()):
        raise InputError(
            f"a loader's rows cannot take {', '.join(per_row)}; use partialcp.calibrate, on the "
            "result of partialcp.torch.predict_proba"
        )
    settings, membership = make_settings(alpha, **options), options.get("score") == "membership"
    faults = set()

    def batches() -> Iterator[Batch]:
        for features, candidates in labelled_batches(loader):
            logits = run_model(model, features)
            refuse_transposed(candidates, len(logits.classes))
            if logits.classes.ndim == 3 and not last_token:
                real = unpadded(features, logits.classes.shape)
                kept, candidates = labelled_tokens(candidates, real, predicts_next_token(model))
                logits = logits.take(kept)
                if (kept.sum(dim=1) > 1).any():
                    faults.add(SHARED_SEQUENCES)
            rows = as_rows(logits, features, last_token)
            proba = _named(_probabilities(rows, membership), model, features)
            if proba.n_rows:
                yield Batch(
                    proba, with_names(candidates, None if settings.classes else proba.names)
                )

    if resamples(loader):
        faults.add(_RESAMPLED)
        warn(f"{_RESAMPLED}, which voids the guarantee; use a loader without it")
    with evaluating(model, device):
        result = calibrate_once(batches(), settings)
    if faults:
        result = [voided(each, ", and ".join(sorted(faults))) for each in result]
    return settings.as_asked(result)


def predict(
    model: nn.Module,
    data: Any,
    calibration: Calibration,
    *,
    allow_empty: bool = True,
    last_token: bool = False,
    batch_size: int = 1024,
    device: str | torch.device | None = None,
) -> LabelSets:
    """The prediction set of each row of `data`, which is as in `predict_proba`."""
    predictor = predictor_of(calibration)
    if predictor.score.logits or calibration.score == "precomputed":
        raise InputError("this calibration does not take probabilities; use its own predict")
    membership, parts, first_row = calibration.score == "membership", [], 0
    with evaluating(model, device):
        for features in feature_batches(data, batch_size):
            batch = Batch(_outputs(model, features, membership, last_token))
            parts.append(stored(predictor.predict(batch, allow_empty, first_row=first_row)).sets)
            first_row += set_forms.length(parts[-1])
    if not parts:
        raise InputError(_NO_ROWS)
    return label_sets(set_forms.concatenated(parts), predictor.classes)
