"""The built-in models."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from partialcp._checks import as_count, as_rate
from partialcp._errors import InputError


class MLP(nn.Module):
    """A network with ReLU layers; by default the paper's, with four of 300 and batch norm.

    Args:
        n_features: The values in a row. Rows of any shape are flattened.
        n_classes: The number of classes.
        hidden: The width of each hidden layer.
        batch_norm: Whether each has batch normalisation.
        dropout: The dropout rate after each.
        membership: Whether a second head on the same layers predicts the candidate mask.
        seed: The seed of the initial weights.

    Examples:
        >>> partialcp.torch.MLP(3, 2, hidden=[8])(torch.zeros(5, 3)).shape
        torch.Size([5, 2])
    """

    __module__ = "partialcp.torch"

    def __init__(
        self,
        n_features: int,
        n_classes: int,
        hidden: Sequence[int] = (300, 300, 300, 300),
        *,
        batch_norm: bool = True,
        dropout: float = 0.0,
        membership: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.n_features = as_count(n_features, "n_features", 1)
        widths = [self.n_features, *(as_count(width, "a hidden width", 1) for width in hidden)]
        n_classes = as_count(n_classes, "n_classes", 1)
        dropout = float(dropout)
        as_rate(dropout, "dropout", ends=True)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(as_count(seed, "seed", 0))
            self.trunk = nn.Sequential()
            for inputs, outputs in pairwise(widths):
                self.trunk.append(nn.Linear(inputs, outputs, bias=not batch_norm))
                self.trunk.append(nn.BatchNorm1d(outputs) if batch_norm else nn.Identity())
                self.trunk.append(nn.ReLU())
                self.trunk.append(nn.Dropout(dropout))
            self.classifier = nn.Linear(widths[-1], n_classes)
            self.membership = nn.Linear(widths[-1], n_classes) if membership else None

    def forward(self, features: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        """The class logits; with `membership`, those and the membership logits."""
        rows = features.to_dense().flatten(1).to(self.classifier.weight.dtype)
        if rows.shape[1] != self.n_features:
            raise InputError(
                f"rows have {rows.shape[1]} features, but the model takes {self.n_features}"
            )
        hidden = self.trunk(rows)
        logits: Tensor = self.classifier(hidden)
        return logits if self.membership is None else (logits, self.membership(hidden))


class Linear(MLP):
    """Softmax regression, the paper's model for its real data sets. Arguments are as in `MLP`.

    Examples:
        >>> partialcp.torch.Linear(3, 2)(torch.zeros(5, 3)).shape
        torch.Size([5, 2])
    """

    __module__ = "partialcp.torch"

    def __init__(
        self, n_features: int, n_classes: int, *, membership: bool = False, seed: int = 0
    ) -> None:
        super().__init__(n_features, n_classes, (), membership=membership, seed=seed)
