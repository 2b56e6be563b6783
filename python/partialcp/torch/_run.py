"""One run of training: its state, and an epoch of it."""

from __future__ import annotations

import copy
import hashlib
import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from partialcp._errors import InputError
from partialcp.torch._data import CandidateRows
from partialcp.torch._examples import Examples
from partialcp.torch._inference import evaluating
from partialcp.torch._losses import CCLoss, OptimisticLoss, ProdenLoss, membership_losses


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


@dataclass(frozen=True)
class RunSettings:
    """What a resumed run must share with its checkpoint."""

    loss: str
    batch_size: int
    optimizer: str
    learning_rate: float
    weight_decay: float
    worst_candidate: float
    validation: float | None
    seed: int


class Run:
    def __init__(
        self,
        model: nn.Module,
        examples: Examples,
        settings: RunSettings,
        device: torch.device,
    ) -> None:
        self._model = model
        self._examples = examples
        self._settings = settings
        self._device = device
        self._candidates = CandidateRows(examples.targets).to(device)
        self._criterion: nn.Module = (
            ProdenLoss(examples.targets).to(device)
            if settings.loss == "proden"
            else {"cc": CCLoss, "optimistic": OptimisticLoss}[settings.loss]()
        )
        rate = settings.learning_rate
        decay = settings.weight_decay
        self._optimizer = (
            torch.optim.SGD(model.parameters(), rate, momentum=0.9, weight_decay=decay)
            if settings.optimizer == "sgd"
            else torch.optim.Adam(model.parameters(), rate, weight_decay=decay)
        )
        n_rows = examples.features.n_rows
        order = torch.from_numpy(np.random.default_rng(settings.seed).permutation(n_rows))
        n_held = math.ceil((settings.validation or 0) * n_rows)
        self._held_out = order[:n_held]
        self._rows = order[n_held:]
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
        gpus = range(torch.cuda.device_count() * (self._device.type == "cuda"))
        with torch.random.fork_rng(gpus):
            seeded = torch.default_generator if self._device.type == "cpu" else torch
            seeded.manual_seed(int(generator.integers(2**63)))
            for batch in batches:
                self._optimizer.zero_grad()
                loss = self._loss(batch, self._criterion)
                loss.backward()  # type: ignore[no-untyped-call]
                self._optimizer.step()
                # Inside autocast, the next step would reuse its copies of the old weights.
                torch.clear_autocast_cache()
                total += loss.detach() * len(batch)
        if not total.isfinite():
            raise InputError(
                f"the loss is not finite in epoch {epoch + 1}; check the features for NaN, "
                "standardise them, or lower learning_rate"
            )
        self.history.loss.append(total.item() / len(rows))
        self._keep_if_best(epoch)

    def _loss(self, batch: Tensor, criterion: nn.Module) -> Tensor:
        (logits, membership, _, multi_label), rows = self._examples.run(self._model, batch)
        if not len(rows):
            return logits.sum()
        rows = rows.to(self._device)
        by_row = isinstance(criterion, ProdenLoss)
        loss: Tensor = criterion(logits, rows if by_row else self._candidates.mask(rows))
        if membership is None:
            return loss
        mask = self._candidates.mask(rows)
        binary = membership_losses(membership, mask, self._settings.worst_candidate).mean()
        return binary if multi_label else loss + binary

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
        sets, votes = self._examples.targets
        parts: list[Any] = [*sets.to_offsets(), *([] if votes is None else [votes])]
        return asdict(self._settings) | {
            "layers": {name: tuple(one.shape) for name, one in self._model.named_parameters()},
            "candidates": hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest(),
            "features": self._examples.features.digest(),
        }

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
        self.history = History(**state["history"])
        self.best = state["best"]
