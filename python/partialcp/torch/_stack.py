"""Networks of one shape, run as one: a step for all costs little more than its arithmetic.

Each member trains on candidate sets, without its own held-out rows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from partialcp._errors import InputError
from partialcp._training.targets import BALANCE, LEAST_SHARE, Targets
from partialcp.torch._data import CandidateRows
from partialcp.torch._losses import membership_losses, proden_weights, row_losses

_EPSILON = 1e-5
BATCH_ROWS = 128
_WORST_CANDIDATE = 12.0
# How far one batch moves the running share of each class.
_SHARE_STEP = 0.05


class Stack(nn.Module):
    """ReLU networks with batch norm. Activations are members by units by rows."""

    def __init__(self, members: int, widths: Sequence[int], generator: torch.Generator) -> None:
        super().__init__()
        self.members = members
        self._generator = generator
        self.weights = nn.ParameterList()
        self.biases = nn.ParameterList()
        for inputs, outputs in pairwise(widths):
            bound = inputs**-0.5
            weight = torch.empty(members, outputs, inputs, device=generator.device)
            self.weights.append(weight.uniform_(-bound, bound, generator=generator))
            self.biases.append(weight.new_zeros(members, outputs, 1))

    def forward(self, rows: Tensor, noise: float = 0.0, dropout: float = 0.0) -> Tensor:
        """The members share the draws of noise and dropout, which cost as much as a layer."""
        if noise:
            rows = torch.empty_like(rows).normal_(0, noise, generator=self._generator).add_(rows)
        units = rows.T.expand(self.members, -1, -1)
        *hidden, (last_weight, last_bias) = zip(self.weights, self.biases, strict=True)
        for weight, bias in hidden:
            sums = torch.bmm(weight, units).view(1, -1, len(rows))
            units = nn.functional.batch_norm(
                sums, None, None, bias=bias.view(-1), training=True, eps=_EPSILON
            )
            units = units.view(self.members, -1, len(rows)).relu()
            if dropout:
                draws = torch.empty_like(units[0]).uniform_(generator=self._generator)
                units = units * draws.gt_(dropout).div_(1 - dropout)
        return torch.baddbmm(last_bias, last_weight, units)

    @torch.no_grad()
    def plain_layers(self, member: int, rows: Tensor) -> list[tuple[Tensor, Tensor]]:
        """One member's weights and biases, with the batch norm of `rows` folded in."""
        *hidden, last = (
            (weight[member], bias[member, :, 0])
            for weight, bias in zip(self.weights, self.biases, strict=True)
        )
        layers = []
        for weight, bias in hidden:
            variance, mean = torch.var_mean(rows @ weight.T, dim=0, correction=0)
            scale = (variance + _EPSILON).rsqrt()
            layers.append((weight * scale[:, None], bias - mean * scale))
            rows = nn.functional.linear(rows, *layers[-1]).relu()
        return [*layers, last]


@dataclass(frozen=True)
class Architecture:
    """The shape of one stack, and how it is regularised."""

    hidden: tuple[int, ...]
    #: The deviation of the noise on features, over the root of features per row.
    noise: float
    weight_decay: float
    membership: bool = True
    dropout: float = 0.0
    learning_rate: float = 0.01
    #: About how many steps to take, unless the user sets the epochs.
    steps: int = 700


class StackTrainer:
    """Keeps PRODEN's weights, one per member and candidate, from one stack to the next."""

    def __init__(
        self, rows: Tensor, targets: Targets, held_out: Tensor, loss: str, seed: int
    ) -> None:
        """`held_out` is a mask of members by rows."""
        self._rows = rows
        self._loss = loss
        self._n_classes = targets.sets.n_classes
        self._trains_on = (~held_out).to(rows)
        self._generator = torch.Generator(rows.device).manual_seed(seed)
        self._candidates = CandidateRows(targets).to(rows.device)
        self._weights = torch.tensor(targets.shares()).to(rows).repeat(len(held_out), 1)
        totals = rows.new_zeros(self._n_classes)
        totals.index_add_(0, self._candidates.indices, self._weights[0])
        self._class_shares = (totals / len(rows))[:, None].repeat(len(held_out), 1, 1)
        self._weights_follow = loss == "proden" and not targets.precise

    def train(self, design: Architecture, epochs: int) -> Stack:
        """The first stack settles the weights, and later ones learn from them."""
        n_rows, n_features = self._rows.shape
        widths = [n_features, *design.hidden, self._n_classes * (1 + design.membership)]
        stack = Stack(len(self._weights), widths, self._generator)
        optimizer = torch.optim.AdamW(stack.weights, weight_decay=design.weight_decay, fused=True)
        optimizer.add_param_group({"params": stack.biases, "weight_decay": 0.0})
        noise = min(1.0, design.noise * math.sqrt(n_features / n_rows))
        n_batches = math.ceil(n_rows / BATCH_ROWS)
        for epoch in range(epochs):
            order = torch.randperm(n_rows, generator=self._generator, device=self._rows.device)
            for step, batch in enumerate(order.tensor_split(n_batches), epoch * n_batches):
                done = step / (epochs * n_batches)
                for group in optimizer.param_groups:
                    group["lr"] = design.learning_rate * (1 + math.cos(math.pi * done)) / 2
                optimizer.zero_grad()
                losses = self._losses(stack, batch, noise, design.dropout)
                (losses * self._trains_on[:, batch]).mean(dim=1).sum().backward()  # type: ignore[no-untyped-call]
                optimizer.step()
        if not all(weight.isfinite().all() for weight in stack.weights):
            raise InputError("training diverged; lower the learning rate")
        self._weights_follow = False
        return stack

    def _losses(self, stack: Stack, batch: Tensor, noise: float, dropout: float) -> Tensor:
        """Returns the losses, as members by rows."""
        rows = self._rows[batch]
        n_classes = self._n_classes
        owners, labels, places = located = self._candidates.locate(batch)
        prior = self._candidates.log_prior(located, (len(batch), n_classes)).T.contiguous()
        outputs: Tensor = stack(rows, noise, dropout)
        logits = outputs[:, :n_classes]
        targets = mask = prior > -math.inf
        if self._loss == "proden":
            targets = logits.new_zeros(logits.shape)
            targets[:, labels, owners] = self._weights[:, places]
        losses = row_losses(self._loss, logits, targets)
        if self._weights_follow:
            with torch.no_grad():
                balance = BALANCE * (self._class_shares + LEAST_SHARE).log()
                fresh = proden_weights(stack(rows)[:, :n_classes], prior - balance)
                self._weights[:, places] = fresh[:, labels, owners]
                self._class_shares.lerp_(fresh.mean(dim=2, keepdim=True), _SHARE_STEP)
        if outputs.shape[1] == n_classes:
            return losses
        return losses + membership_losses(outputs[:, n_classes:], mask[None], _WORST_CANDIDATE)
