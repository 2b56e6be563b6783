"""Probabilities, calibration and sets from a model, batch by batch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.data import DataLoader, IterableDataset

from partialcp._calibrate.settings import Options
from partialcp._calibrate.streams import Calibrator
from partialcp._checks import Rate, Rates, as_count
from partialcp._errors import InputError
from partialcp._inputs.batch import Batch
from partialcp._inputs.label_sets import LabelSets, label_sets
from partialcp._predict.calibration import Calibration, predictor_of
from partialcp.torch._data import Features, choose_device, features_of, run_model
from partialcp.torch._losses import finite_logits

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NO_ROWS = "there are no rows; check the data or the loader"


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
        for layer, training in modes.items():
            layer.training = training


def _probabilities(model: nn.Module, features: Any, membership: bool) -> NDArray[np.float64]:
    logits, membership_logits = run_model(model, features)
    # In float32 the smallest probabilities would round to 0, and tie.
    if not membership:
        return finite_logits(logits).cpu().double().softmax(dim=1).numpy()
    if membership_logits is None:
        raise InputError("the model has no membership output; build it with membership=True")
    return membership_logits.cpu().double().sigmoid().numpy()


def _batches(data: Any, batch_size: int) -> Iterator[Any]:
    batch_size = as_count(batch_size, "batch_size", 1)
    if isinstance(data, IterableDataset):
        data = DataLoader(data, batch_size)
    if isinstance(data, DataLoader | Iterator):
        return map(features_of, data)
    features = Features(data)
    batches = torch.split(torch.arange(features.n_rows), batch_size)
    return (features[rows] for rows in batches if len(rows))


def predict_proba(
    model: nn.Module,
    data: Any,
    *,
    membership: bool = False,
    batch_size: int = 1024,
    device: str | torch.device | None = None,
) -> NDArray[np.float64]:
    """The model's probabilities, as rows by classes.

    Args:
        model: It runs in eval mode.
        data: Features as an array, a `Dataset` or a `DataLoader`. Of a tuple, the first part.
        membership: Whether to give each class's probability of being a candidate.
        batch_size: The rows per batch, unless `data` is a loader.
        device: Where to move the model; by default it stays.
    """
    with evaluating(model, device):
        parts = [_probabilities(model, batch, membership) for batch in _batches(data, batch_size)]
    if not parts:
        raise InputError(_NO_ROWS)
    return np.concatenate(parts)


@overload
def calibrate(
    model: nn.Module,
    loader: Any,
    alpha: Rate = 0.1,
    *,
    device: str | torch.device | None = None,
    **options: Unpack[Options],
) -> Calibration: ...
@overload
def calibrate(
    model: nn.Module,
    loader: Any,
    alpha: Rates,
    *,
    device: str | torch.device | None = None,
    **options: Unpack[Options],
) -> list[Calibration]: ...
def calibrate(
    model: nn.Module,
    loader: Any,
    alpha: Any = 0.1,
    *,
    device: str | torch.device | None = None,
    **options: Unpack[Options],
) -> Calibration | list[Calibration]:
    """Calibrates on a model's probabilities, in one pass over `loader`.

    The loader yields `(features, candidates)`; further parts are ignored. The other keywords are
    those of `partialcp.calibrate`.
    """
    if options.get("logits") or options.get("score") == "precomputed":
        raise InputError("the model's logits become probabilities here; drop logits or precomputed")
    calibrator = Calibrator(alpha, **options)
    membership = options.get("score") == "membership"
    with evaluating(model, device):
        for batch in loader:
            if not isinstance(batch, tuple | list) or len(batch) < 2:
                raise InputError("the loader must yield pairs (features, candidates)")
            proba = _probabilities(model, batch[0], membership)
            _refuse_transposed(batch[1], len(proba))
            calibrator.update(proba, batch[1])
    result: Calibration | list[Calibration] = calibrator.finish()
    return result


def _refuse_transposed(candidates: Any, n_rows: int) -> None:
    def spans_the_batch(part: Any) -> bool:
        if isinstance(part, tuple):
            return len(part) == n_rows and isinstance(part[0], str)
        return isinstance(part, Tensor) and part.shape == (n_rows,)

    if isinstance(candidates, list) and all(map(spans_the_batch, candidates)):
        raise InputError(
            "the default collate_fn transposes lists of labels; let the Dataset give a row of a "
            "mask, or collate the lists into a LabelSets"
        )


def predict(
    model: nn.Module,
    data: Any,
    calibration: Calibration,
    *,
    allow_empty: bool = True,
    batch_size: int = 1024,
    device: str | torch.device | None = None,
) -> LabelSets:
    """The prediction set of each row of `data`, which is as in `predict_proba`."""
    if predictor_of(calibration).score.logits or calibration.score == "precomputed":
        raise InputError("this calibration does not take probabilities; use its own predict")
    membership, masks, first_row = calibration.score == "membership", [], 0
    with evaluating(model, device):
        for features in _batches(data, batch_size):
            batch = Batch(_probabilities(model, features, membership))
            masks.append(
                predictor_of(calibration).predict(batch, allow_empty, first_row=first_row).to_mask()
            )
            first_row += len(masks[-1])
    if not masks:
        raise InputError(_NO_ROWS)
    return label_sets(np.concatenate(masks).view(np.uint8), predictor_of(calibration).classes)
