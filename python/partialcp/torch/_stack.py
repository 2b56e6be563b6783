"""Networks of one shape, run as one: a step for all costs little more than its arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

_EPSILON = 1e-5


class Stack(nn.Module):
    """ReLU networks with batch norm. Activations are members by units by rows."""

    def __init__(self, members: int, widths: Sequence[int], generator: torch.Generator) -> None:
        super().__init__()
        self.members, self._generator = members, generator
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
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
