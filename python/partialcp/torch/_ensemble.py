"""The model that `PartialLabelClassifier` and `partialcp train` learn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from partialcp._errors import InputError
from partialcp._inputs.classes import Classes
from partialcp._native import Array
from partialcp.torch._models import MLP

N_QUANTILES = 256
_DROPOUT = 0.3
_BATCH_ROWS = 4096


class Ensemble(nn.Module):
    """Membership networks, averaged, on features that are made normal by their quantiles."""

    quantiles: Tensor

    def __init__(
        self, features: Classes, classes: Classes, hidden: Sequence[int], seeds: Sequence[int]
    ) -> None:
        super().__init__()
        self.features, self.classes, self.hidden = features, classes, tuple(hidden)
        #: The score that gave the smallest sets under `max`, on held-out training rows.
        self.best_score = "lac"
        self.register_buffer("quantiles", torch.zeros(features.count, N_QUANTILES).double())
        shape = features.count, classes.count, hidden
        self.members = nn.ModuleList(
            MLP(*shape, batch_norm=False, dropout=_DROPOUT, membership=True, seed=seed)
            for seed in seeds
        )

    def fit_quantiles(self, features: Array) -> None:
        places = np.linspace(0, len(features) - 1, N_QUANTILES).round().astype(np.intp)
        self.quantiles = torch.tensor(np.sort(features, axis=0)[places].T).double().contiguous()

    def normalised(self, features: Array) -> Tensor:
        if features.shape[1] != self.features.count:
            raise InputError(
                f"rows have {features.shape[1]} features, but the model takes {self.features.count}"
            )

        def normal(start: int) -> Tensor:
            columns = torch.from_numpy(features[start:][:_BATCH_ROWS].T.astype(float, order="C"))
            below = torch.searchsorted(self.quantiles, columns)
            through = torch.searchsorted(self.quantiles, columns, right=True)
            return torch.erfinv((below + through + 1) / (N_QUANTILES + 1) - 1).T * 2**0.5

        return torch.cat([*map(normal, range(0, max(len(features), 1), _BATCH_ROWS))]).contiguous()

    def outputs(self, features: Array, score: str) -> Array:
        """What `score` is computed from: memberships, or else class probabilities."""
        parts = torch.split(self.normalised(features), _BATCH_ROWS)
        return np.concatenate([mean_outputs(list(self.members), part, score) for part in parts])

    def __reduce__(self) -> tuple[Any, ...]:
        from partialcp.torch import _model_file

        return _model_file.from_bytes, (_model_file.to_bytes(self),)


@torch.no_grad()
def mean_outputs(members: Sequence[nn.Module], normalised: Tensor, score: str) -> Array:
    def output(member: nn.Module) -> Tensor:
        logits, membership = (each.double() for each in member.eval()(normalised))
        found: Tensor = membership.sigmoid() if score == "membership" else logits.softmax(dim=1)
        return found

    return torch.stack([*map(output, members)]).mean(dim=0).numpy()
