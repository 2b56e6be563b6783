"""From features and candidates to an `Ensemble`. docs/training.md gives the reasons."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from partialcp._calibrate.arrays import calibrate
from partialcp._checks import Rate, as_count, as_rate, one_of
from partialcp._errors import InputError
from partialcp._inputs.classes import Classes
from partialcp._inputs.label_sets import LabelSets, stored
from partialcp._native import Array
from partialcp._rules.rank import rows_needed
from partialcp.torch._data import require_members, require_paired
from partialcp.torch._ensemble import Ensemble, mean_outputs
from partialcp.torch._train import LOSSES, train

#: The hidden layers and the learning rate.
MODELS = {"mlp": ((256, 256), 3e-3), "linear": ((), 5e-2)}
_TRAINING: dict[str, Any] = {"batch_size": 128, "weight_decay": 1e-4, "worst_candidate": 8.0}
_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 2000, 10, 200
_FOLDS = 10


@dataclass(frozen=True)
class Recipe:
    model: str
    loss: str
    epochs: int | None
    members: int
    learning_rate: float | None

    def __post_init__(self) -> None:
        one_of(self.model, MODELS, "model")
        one_of(self.loss, LOSSES, "loss")
        as_count(self.members, "the number of members", 1)


class _Jitter(nn.Module):
    def __init__(self, deviation: float) -> None:
        super().__init__()
        self.deviation = deviation

    def forward(self, features: Tensor) -> Tensor:
        return features + self.deviation * torch.randn_like(features) if self.training else features


def learn(
    features: Array,
    sets: LabelSets,
    recipe: Recipe,
    *,
    alpha: Rate = 0.1,
    seed: int = 0,
    device: str | None = None,
) -> tuple[Ensemble, dict[str, float]]:
    """The model, and each score's mean set size under `max` on held-out rows."""
    n_rows, n_features = features.shape
    require_paired(n_rows, sets)
    if n_rows < 3:
        raise InputError(f"training needs at least 3 rows, and there are {n_rows}")
    require_members(sets.sizes)
    generator = np.random.default_rng(as_count(seed, "seed", 0))
    seeds = generator.integers(2**63, size=recipe.members).tolist()
    hidden, rate = MODELS[recipe.model]
    ensemble = Ensemble(Classes(n_features), stored(sets).classes, hidden, seeds)
    ensemble.fit_quantiles(features)
    rows = ensemble.normalised(features)
    # The fewer rows per feature, the more a network would memorise.
    jitter = _Jitter(min(1.0, 2.8 * math.sqrt(n_features / n_rows)))
    usual = round(_STEPS / math.ceil(n_rows / _TRAINING["batch_size"]))
    epochs = (
        min(max(usual, _FEWEST_EPOCHS), _MOST_EPOCHS) if recipe.epochs is None else recipe.epochs
    )
    folds = generator.permutation(n_rows) % _FOLDS
    held_out = [folds == index % _FOLDS for index in range(recipe.members)]
    for member, own_seed, held in zip(ensemble.members, seeds, held_out, strict=True):
        train(
            nn.Sequential(jitter, member),
            rows[~held],
            sets[~held],
            loss=recipe.loss,
            epochs=epochs,
            learning_rate=rate if recipe.learning_rate is None else recipe.learning_rate,
            device=device,
            seed=own_seed,
            **_TRAINING,
        )
    ensemble.cpu().eval()
    sizes = _held_out_sizes(ensemble, rows, sets, held_out, alpha)
    ensemble.best_score = min(sizes, key=sizes.__getitem__, default="lac")
    return ensemble, sizes


def _held_out_sizes(
    ensemble: Ensemble, rows: Tensor, sets: LabelSets, held_out: list[Array], alpha: Rate
) -> dict[str, float]:
    candidates = sets[np.concatenate([*map(np.flatnonzero, held_out)])]
    if len(candidates) < rows_needed(1 - as_rate(alpha, "alpha")):
        return {}

    def mean_size(score: str) -> float:
        pairs = zip(ensemble.members, held_out, strict=True)
        outputs = np.concatenate([mean_outputs([each], rows[held], score) for each, held in pairs])
        return float(
            calibrate(outputs, candidates, alpha, score=score).predict(outputs).sizes.mean()
        )

    return {score: mean_size(score) for score in ("lac", "membership")}
