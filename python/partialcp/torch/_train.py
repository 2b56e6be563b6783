"""The training loop."""

from __future__ import annotations

import copy
import hashlib
import math
import os
from dataclasses import asdict, dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm.auto import tqdm

from partialcp._checks import as_count, as_rate, one_of
from partialcp._errors import InputError
from partialcp._inputs.candidates import as_sets, own_names
from partialcp._inputs.classes import Classes, as_names
from partialcp._inputs.label_sets import LabelSets, label_sets
from partialcp.torch import _checkpoint
from partialcp.torch._data import CandidateRows, Features, choose_device, require_paired, run_model
from partialcp.torch._inference import evaluating
from partialcp.torch._losses import CCLoss, OptimisticLoss, ProdenLoss, membership_loss

LOSSES = ("proden", "cc", "optimistic")
_LEARNING_RATES = {"adam": 1e-3, "sgd": 1e-2}


@dataclass
class History:
    """How a run went.

    Attributes:
        loss: The mean training loss of each epoch.
        validation_loss: The held-out `cc` loss after each, plus the membership loss if any.
        best_epoch: The index of the epoch whose weights the model now has.
    """

    __module__ = "partialcp.torch"

    loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    best_epoch: int = 0


def train(
    model: nn.Module,
    data: Any,
    candidates: Any = None,
    *,
    classes: Any = None,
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
        data: Features as an array, or a `Dataset` of features or of `(features, candidates)`.
        candidates: In any form that `partialcp.calibrate` takes, unless the dataset has them.
        classes: The label of each of the model's outputs.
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
    """
    epochs, seed = as_count(epochs, "epochs", 1), as_count(seed, "seed", 0)
    rate = _LEARNING_RATES[one_of(optimizer, _LEARNING_RATES, "optimizer")]
    if patience is not None:
        patience, validation = as_count(patience, "patience", 1), validation or 0.1
    settings = _Settings(
        loss=one_of(loss, LOSSES, "loss"),
        batch_size=as_count(batch_size, "batch_size", 1),
        optimizer=optimizer,
        learning_rate=rate if learning_rate is None else _size(learning_rate, "learning_rate"),
        weight_decay=_size(weight_decay, "weight_decay"),
        worst_candidate=_size(worst_candidate, "worst_candidate"),
        validation=None if validation is None else float(as_rate(validation, "validation")),
        seed=seed,
    )
    features, place = Features(data), choose_device(device)
    sets = _candidates(model, features, candidates, classes, place)
    run = _Run(model, features, sets, settings, place)
    path = None if checkpoint is None else Path(checkpoint)
    identity = run.identity() if path else {}
    if path and path.exists():
        run.load_state_dict(_checkpoint.load(path, identity))
    history = run.history
    done, hidden = len(history.loss), None if progress is None else not progress
    with tqdm(total=epochs, initial=done, unit="epoch", disable=hidden, leave=False) as bar:
        for epoch in range(done, epochs):
            if patience is not None and epoch - history.best_epoch > patience:
                break
            run.epoch(epoch, epochs)
            if path:
                _checkpoint.save(path, identity, run.state_dict())
            bar.set_postfix(loss=history.loss[-1], refresh=False)
            bar.update()
    if run.best is not None:
        model.load_state_dict(run.best)
    model.eval()
    return history


def _size(value: object, name: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number from 0 up, not {value!r}")
    return float(value)


def _candidates(
    model: nn.Module, features: Features, candidates: Any, classes: Any, device: torch.device
) -> LabelSets:
    if features.n_rows < 2:
        raise InputError(f"training needs at least 2 rows, and there are {features.n_rows}")
    with evaluating(model, device):
        n_classes = run_model(model, features[torch.arange(2)])[0].shape[1]
    known = Classes(n_classes, own_names(candidates) if classes is None else as_names(classes))
    given = features.own_candidates() if candidates is None else candidates
    sets = label_sets(as_sets(given, known), known)
    require_paired(features.n_rows, sets)
    return sets


@dataclass(frozen=True)
class _Settings:
    """What a resumed run must share with its checkpoint."""

    loss: str
    batch_size: int
    optimizer: str
    learning_rate: float
    weight_decay: float
    worst_candidate: float
    validation: float | None
    seed: int


class _Run:
    def __init__(
        self,
        model: nn.Module,
        features: Features,
        sets: LabelSets,
        settings: _Settings,
        device: torch.device,
    ) -> None:
        self._model, self._features, self._sets = model, features, sets
        self._settings, self._device = settings, device
        self._candidates = CandidateRows(sets).to(device)
        self._criterion: nn.Module = (
            ProdenLoss(sets).to(device)
            if settings.loss == "proden"
            else {"cc": CCLoss, "optimistic": OptimisticLoss}[settings.loss]()
        )
        rate, decay = settings.learning_rate, settings.weight_decay
        self._optimizer = (
            torch.optim.SGD(model.parameters(), rate, momentum=0.9, weight_decay=decay)
            if settings.optimizer == "sgd"
            else torch.optim.Adam(model.parameters(), rate, weight_decay=decay)
        )
        order = torch.from_numpy(np.random.default_rng(settings.seed).permutation(len(sets)))
        n_held = math.ceil((settings.validation or 0) * len(sets))
        self._held_out, self._rows = order[:n_held], order[n_held:]
        if len(self._rows) < 2:
            raise InputError("validation leaves fewer than 2 rows to train on; lower it")
        self.history = History()
        self.best: dict[str, Any] | None = None

    def epoch(self, epoch: int, epochs: int) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] = (
                self._settings.learning_rate * (1 + math.cos(math.pi * epoch / epochs)) / 2
            )
        # Each epoch has its own seed, so a resumed run needs no saved generator.
        generator = np.random.default_rng([self._settings.seed, epoch + 1])
        rows = self._rows[generator.permutation(len(self._rows))]
        batches = list(torch.split(rows, self._settings.batch_size))
        if len(batches[-1]) == 1 < len(batches[0]):
            batches[-2:] = [torch.cat(batches[-2:])]  # Batch norm cannot train on one row.
        total = torch.zeros((), device=self._device)
        self._model.train()
        with torch.random.fork_rng(
            range(torch.cuda.device_count() * (self._device.type == "cuda"))
        ):
            seeded = torch.default_generator if self._device.type == "cpu" else torch
            seeded.manual_seed(int(generator.integers(2**63)))
            for batch in batches:
                self._optimizer.zero_grad()
                loss = self._loss(batch, self._criterion)
                loss.backward()  # type: ignore[no-untyped-call]
                self._optimizer.step()
                total += loss.detach() * len(batch)
        if not total.isfinite():
            raise InputError(
                f"the loss is not finite in epoch {epoch + 1}; check the features for NaN, "
                "standardise them, or lower learning_rate"
            )
        self.history.loss.append(total.item() / len(rows))
        self._keep_if_best(epoch)

    def _loss(self, batch: Tensor, criterion: nn.Module) -> Tensor:
        logits, membership = run_model(self._model, self._features[batch])
        rows = batch.to(self._device)
        by_row = isinstance(criterion, ProdenLoss)
        loss: Tensor = criterion(logits, rows if by_row else self._candidates.mask(rows))
        if membership is None:
            return loss
        mask = self._candidates.mask(rows)
        return loss + membership_loss(membership, mask, self._settings.worst_candidate)

    def _keep_if_best(self, epoch: int) -> None:
        history = self.history
        if len(self._held_out):
            batches = torch.split(self._held_out, self._settings.batch_size)
            with evaluating(self._model):
                total = sum(self._loss(batch, CCLoss()).item() * len(batch) for batch in batches)
            history.validation_loss.append(total / len(self._held_out))
            if epoch and not history.validation_loss[-1] < min(history.validation_loss[:-1]):
                return
            self.best = copy.deepcopy(self._model.state_dict())
        history.best_epoch = epoch

    def identity(self) -> dict[str, Any]:
        indices, offsets = self._sets.to_offsets()
        shapes = {name: tuple(value.shape) for name, value in self._model.named_parameters()}
        candidates = hashlib.sha256(indices.tobytes() + offsets.tobytes()).hexdigest()
        return asdict(self._settings) | {"layers": shapes, "candidates": candidates}

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self._model.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "criterion": self._criterion.state_dict(),
            "history": asdict(self.history),
            "best": self.best,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._model.load_state_dict(state["model"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._criterion.load_state_dict(state["criterion"])
        self.history, self.best = History(**state["history"]), state["best"]
