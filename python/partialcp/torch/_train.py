"""The training loop."""

from __future__ import annotations

import math
import os
import sys
from numbers import Real
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from torch import nn

from partialcp._checks import as_count, as_rate, one_of
from partialcp._errors import InputError
from partialcp.torch import _checkpoint
from partialcp.torch._data import TRAINED_ON, choose_device
from partialcp.torch._examples import Examples
from partialcp.torch._inference import evaluating
from partialcp.torch._run import History, Run, RunSettings

LOSSES = ("proden", "cc", "optimistic")
_LEARNING_RATES = {"adam": 1e-3, "sgd": 1e-2}


def train(
    model: nn.Module,
    data: Any,
    candidates: Any = None,
    *,
    classes: Any = None,
    last_token: bool = False,
    loss: str = "proden",
    epochs: int = 50,
    batch_size: int = 256,
    optimizer: str = "adam",
    learning_rate: float | None = None,
    weight_decay: float = 0.0,
    worst_candidate: float = 0.0,
    validation: float | None = None,
    patience: int | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    device: str | torch.device | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> History:
    """Trains `model` in place on candidate sets, and leaves it in eval mode.

    A membership model also learns the candidate mask, by binary cross-entropy.

    Args:
        model: Any module that returns one logit per class.
        data: Features as an array or a dict of tensors, or a `Dataset` of features, of
            `(features, candidates)` or of dicts.
        candidates: In any form that `partialcp.calibrate` takes, unless `data` has them.
        classes: The label of each of the model's outputs.
        last_token: As in `predict_proba`.
        loss: `proden`, `cc` or `optimistic`.
        epochs: The passes over the data, over which the learning rate falls along a cosine.
        batch_size: The rows per step.
        optimizer: `adam`, or `sgd` with momentum 0.9.
        learning_rate: The first rate; 0.001 for `adam` and 0.01 for `sgd` by default.
        weight_decay: The L2 penalty.
        worst_candidate: For a membership model: the weight of a loss on each row's least likely
            candidate, which is what the rule `max` must cover.
        validation: The share of rows to hold out. The epoch that fits their candidates best is
            kept; no true labels are needed. It is 0.1 by default if `patience` is given.
        patience: Stop after this many epochs without a better one.
        checkpoint: A file that is written after each epoch. If it exists, training resumes.
        device: Where to train; a GPU by default, if there is one.
        seed: The seed of shuffling, dropout and the held-out rows.
        progress: Whether to show a progress bar; by default only on a terminal.

    Examples:
        >>> model = partialcp.torch.Linear(n_features=3, n_classes=3)
        >>> len(partialcp.torch.train(model, features, candidates, epochs=2).loss)
        2
    """
    epochs = as_count(epochs, "epochs", 1)
    seed = as_count(seed, "seed", 0)
    rate = _LEARNING_RATES[one_of(optimizer, _LEARNING_RATES, "optimizer")]
    if patience is not None:
        patience = as_count(patience, "patience", 1)
        validation = validation or 0.1
    settings = RunSettings(
        loss=str(one_of(loss, LOSSES, "loss")),
        batch_size=as_count(batch_size, "batch_size", 1),
        optimizer=str(optimizer),
        learning_rate=rate if learning_rate is None else as_size(learning_rate, "learning_rate"),
        weight_decay=as_size(weight_decay, "weight_decay"),
        worst_candidate=as_size(worst_candidate, "worst_candidate"),
        validation=None if validation is None else float(as_rate(validation, "validation")),
        seed=seed,
    )
    place = choose_device(device)
    with evaluating(model, place):
        examples = Examples(model, data, candidates, classes, last_token)
    run = Run(model, examples, settings, place)
    TRAINED_ON[model] = examples.features.row_keys()
    path = None if checkpoint is None else Path(checkpoint)
    identity = run.identity() if path else {}
    if path and path.exists():
        run.load_state_dict(_checkpoint.load(path, identity))
    history = run.history
    with _progress_bar(progress) as bar:
        task = bar.add_task("", total=epochs, completed=len(history.loss))
        for epoch in range(len(history.loss), epochs):
            if patience is not None and epoch - history.best_epoch > patience:
                break
            run.epoch(epoch, epochs)
            if path:
                _checkpoint.save(path, identity, run.state_dict())
            bar.update(task, advance=1, description=f"loss {history.loss[-1]:.4g}")
    if run.best is not None:
        model.load_state_dict(run.best)
    model.eval()
    return history


def as_size(value: object, name: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number from 0 up, not {value!r}")
    return float(value)


def _progress_bar(shown: bool | None) -> Progress:
    shown = sys.stderr.isatty() if shown is None else shown
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), "{task.description}"
    terminal = Console(stderr=True, force_terminal=shown, quiet=not shown)
    return Progress(
        "epoch",
        *columns,
        console=terminal,
        transient=True,
        redirect_stdout=False,
        disable=not shown,
    )
