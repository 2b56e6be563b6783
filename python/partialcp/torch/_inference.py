"""Probabilities, calibration and sets from a model, batch by batch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from partialcp._calibrate.passes import calibrate_source, seen_once
from partialcp._calibrate.settings import Options, make_settings
from partialcp._checks import Rate, Rates
from partialcp._errors import InputError
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import as_array
from partialcp._inputs.batch import FIELDS, Batch, as_chunk
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.matrix import Matrix, as_matrix
from partialcp._inputs.row_names import row_names
from partialcp._inputs.seen import Overlap
from partialcp._predict.calibration import Calibration
from partialcp._predict.fitted import Predicting
from partialcp.torch._calling import Logits, class_names, run_model, with_names
from partialcp.torch._data import TRAINED_ON, choose_device
from partialcp.torch._loaders import feature_batches, labelled_batches, refuse_transposed
from partialcp.torch._losses import finite_logits
from partialcp.torch._tokens import (
    SHARED_SEQUENCES,
    labelled_tokens,
    refuse_labels_per_token,
    row_mask,
)
from partialcp.torch._transformers import is_multi_label, predicts_next_token

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NO_ROWS = "there are no rows; check the data or the loader"
_BLOCK_CELLS = 1 << 20


@contextmanager
def evaluating(model: nn.Module, device: str | torch.device | None = None) -> Iterator[None]:
    """Turns on eval mode without gradients, and afterwards restores each layer's mode."""
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be a torch.nn.Module, not {type(model).__name__}")
    modes = {layer: layer.training for layer in model.modules()}
    if device is not None:
        if any(parameter.is_meta for parameter in model.parameters()):
            raise InputError("an offloaded model cannot be moved or trained; drop its device_map")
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


def _probabilities(logits: Logits, kept: Tensor, membership: bool) -> Matrix:
    """Converts the kept logits a block at a time, so that neither device holds a whole copy."""
    sigmoid = membership or logits.multi_label
    source = logits.membership if sigmoid else logits.classes
    if source is None:
        raise InputError("the model has no membership output; build it with membership=True")
    places = logits.places(kept)
    n_classes = source.shape[-1]
    # In float32 the smallest probabilities would round to 0, and tie.
    proba = torch.from_numpy(np.empty((len(places[0]), n_classes)))
    step = max(1, _BLOCK_CELLS // n_classes)
    for start in range(0, len(proba), step):
        block = source[tuple(index[start : start + step] for index in places)]
        block = finite_logits(block.cpu()).double()
        proba[start : start + step] = block.sigmoid() if sigmoid else block.softmax(dim=1)
    return as_matrix(proba.numpy())


def _outputs(model: nn.Module, features: Any, membership: bool, last_token: bool) -> Matrix:
    logits = run_model(model, features)
    proba = _probabilities(
        logits, row_mask(model, features, logits.classes, last_token), membership
    )
    return proba._replace(names=class_names(model, features, proba.n_columns))


def predict_proba(
    model: nn.Module,
    data: Any,
    *,
    membership: bool = False,
    last_token: bool = False,
    batch_size: int = 1024,
    device: str | torch.device | None = None,
) -> NDArray[np.float64]:
    """Returns the model's probabilities, as rows by classes.

    Args:
        model: It runs in eval mode. If it gives logits for each token, each token that is not
            padding is a row, in reading order. A single logit gives two classes, by a sigmoid.
        data: Features as an array, a dict of tensors, a `Dataset`, or a `DataLoader` that gives
            every row in order. Of a tuple, the first part.
        membership: Whether to give each class's probability of being a candidate.
        last_token: Whether only the last token of each sequence is a row.
        batch_size: The rows per batch, unless `data` is a loader.
        device: Where to move the model; by default it stays.

    Examples:
        >>> model = partialcp.torch.Linear(n_features=3, n_classes=3)
        >>> partialcp.torch.predict_proba(model, features).shape
        (1000, 3)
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

    Examples:
        >>> model = partialcp.torch.Linear(n_features=3, n_classes=3)
        >>> loader = [(torch.tensor(features).float(), candidates)]
        >>> partialcp.torch.calibrate(model, loader, alpha=0.1).n_rows
        1000
    """
    if options.get("logits") or options.get("score") == "precomputed":
        raise InputError("the model's logits become probabilities here; drop logits or precomputed")
    per_row = sorted(FIELDS.keys() & options.keys())
    if per_row:
        raise InputError(
            f"a loader's rows cannot take {', '.join(per_row)}; use partialcp.calibrate, on the "
            "result of partialcp.torch.predict_proba"
        )
    if isinstance(model, nn.Module) and is_multi_label(model):
        options.setdefault("score", "membership")
    settings = make_settings(alpha, **options)
    membership = options.get("score") == "membership"
    shares_sequences = False

    def batches() -> Iterator[Batch]:
        nonlocal shares_sequences
        for features, candidates in labelled_batches(loader):
            if model in TRAINED_ON and isinstance(features, Tensor) and len(features):
                overlap.add(as_array(features, "the features"))
            logits = run_model(model, features)
            refuse_transposed(candidates, len(logits.classes))
            kept = row_mask(model, features, logits.classes, last_token)
            if last_token:
                refuse_labels_per_token(candidates, logits.classes)
            elif kept.ndim == 2:
                kept, candidates = labelled_tokens(candidates, kept, predicts_next_token(model))
                shares_sequences |= bool((kept.sum(dim=1) > 1).any())
            proba = _probabilities(logits, kept, membership)
            if proba.n_rows:
                names = class_names(model, features, proba.n_columns)
                candidates = with_names(candidates, None if settings.classes else names)
                yield Batch(proba._replace(names=names), candidates)

    with evaluating(model, device):
        overlap = Overlap(TRAINED_ON.get(model, np.empty(0, np.uint64)))
        result = calibrate_source(seen_once(batches(), settings), settings)
    overlap.check()
    if shares_sequences:
        result = [_without_promise(each) for each in result]
    return settings.as_asked(result)


def _without_promise(calibration: Calibration) -> Calibration:
    findings = calibration._findings._replace(broken=(SHARED_SEQUENCES,))
    return calibration._with(_findings=findings)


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
    """Returns the prediction set of each row of `data`, which is as in `predict_proba`.

    Examples:
        >>> model = partialcp.torch.Linear(n_features=3, n_classes=3)
        >>> len(partialcp.torch.predict(model, test_features, calibration))
        1000
    """
    if calibration._score.logits or calibration.score == "precomputed":
        raise InputError("this calibration does not take probabilities; use its own predict")
    membership = calibration.score == "membership"
    parts = []
    first_row = 0
    with evaluating(model, device):
        for features in feature_batches(data, batch_size):
            batch = as_chunk(Batch(_outputs(model, features, membership, last_token)), first_row)
            parts.append(calibration._predict(batch, Predicting(allow_empty))._sets)
            first_row += set_forms.length(parts[-1])
    if not parts:
        raise InputError(_NO_ROWS)
    return LabelSets._of(set_forms.concatenated(parts), calibration._classes, index=row_names(data))
