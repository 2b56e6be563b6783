"""The model that `PartialLabelClassifier` and `partialcp train` learn."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from partialcp._errors import InputError
from partialcp._inputs.classes import Classes
from partialcp._native import Array
from partialcp.torch._models import MLP

N_QUANTILES = 256
_BATCH_ROWS = 4096
_IMPLIED_SHARE = 0.3


class Ensemble(nn.Module):
    """Networks, averaged, on features that are made normal by their quantiles.

    The `members` give both outputs. The `shallow` networks, if any, add to the class probabilities.
    """

    quantiles: Tensor
    #: By true class, how often each class is a candidate.
    companions: Tensor | None

    def __init__(
        self,
        features: Classes,
        classes: Classes,
        n_members: int,
        hidden: Sequence[int],
        shallow_hidden: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        self.features = features
        self.classes = classes
        self.hidden = hidden
        self.shallow_hidden = shallow_hidden
        #: The score that gave the smallest sets under `max`, on held-out training rows.
        self.best_score = "lac"
        self.shallow_share = 0.0
        #: The `row_keys` of the training rows.
        self.seen: Array = np.empty(0, np.uint64)
        self.register_buffer("quantiles", torch.zeros(features.count, N_QUANTILES).double())
        self.register_buffer("companions", None)

        def networks(widths: Sequence[int], membership: bool) -> nn.ModuleList:
            return nn.ModuleList(
                MLP(features.count, classes.count, widths, batch_norm=False, membership=membership)
                for _ in range(n_members)
            )

        self.members = networks(hidden, True)
        self.shallow = (
            nn.ModuleList() if shallow_hidden is None else networks(shallow_hidden, False)
        )
        self.eval()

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

        return torch.cat(
            list(map(normal, range(0, max(len(features), 1), _BATCH_ROWS)))
        ).contiguous()

    def outputs(self, features: Array, score: str) -> Array:
        """What `score` is computed from: memberships, or else class probabilities."""

        def of_part(part: Tensor) -> Array:
            proba = mean_outputs(self.members, part, "lac")
            if self.shallow_share:
                proba = self.blend(proba, mean_outputs(self.shallow, part, "lac"))
            if score != "membership":
                return proba
            return self.shrink_membership(mean_outputs(self.members, part, score), proba)

        return np.concatenate(
            list(map(of_part, torch.split(self.normalised(features), _BATCH_ROWS)))
        )

    def blend(self, proba: Array, shallow_proba: Array) -> Array:
        return (1 - self.shallow_share) * proba + self.shallow_share * shallow_proba

    def shrink_membership(self, membership: Array, proba: Array) -> Array:
        """Moved towards the membership that the class probabilities imply."""
        if self.companions is None:
            return membership
        implied = proba @ self.companions.numpy()
        return np.asarray(membership ** (1 - _IMPLIED_SHARE) * implied**_IMPLIED_SHARE)


@torch.no_grad()
def mean_outputs(networks: Iterable[nn.Module], normalised: Tensor, score: str) -> Array:
    def output(network: nn.Module) -> Tensor:
        found = network(normalised)
        heads: tuple[Tensor, ...] = found if isinstance(found, tuple) else (found,)
        return (
            heads[1].double().sigmoid() if score == "membership" else heads[0].double().softmax(1)
        )

    with torch.autocast("cpu", enabled=False):
        return torch.stack(list(map(output, networks))).mean(dim=0).numpy()
