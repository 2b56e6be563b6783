"""From features and candidates to an `Ensemble`. docs/training.md gives the reasons."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from partialcp._checks import Rate, as_count, one_of
from partialcp._inputs.classes import Classes
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.seen import row_keys
from partialcp._native import Array
from partialcp._training import held_out
from partialcp._training.targets import Targets, require_trainable
from partialcp.torch._data import choose_device
from partialcp.torch._ensemble import Ensemble, mean_outputs
from partialcp.torch._stack import BATCH_ROWS, Architecture, Stack, StackTrainer
from partialcp.torch._train import LOSSES, as_size

_SHALLOW = Architecture(hidden=(128,), membership=False, dropout=0.3, noise=2.0, weight_decay=0.3)
_DEEP = Architecture(hidden=(128, 128, 128), dropout=0.15, noise=2.8, weight_decay=0.1, steps=1200)
_LINEAR = Architecture(hidden=(), noise=1.5, learning_rate=0.03, weight_decay=0.03)
#: The networks of each member, in the order of training. The last has both outputs.
MODELS = {"mlp": (_SHALLOW, _DEEP), "linear": (_LINEAR,)}
_FEWEST_EPOCHS = 10
_MOST_EPOCHS = 200
_FOLDS = 10
_ROWS_FOR_BATCH_NORM = 8192
# The table of companions grows as the square of the classes.
_MOST_CLASSES_WITH_COMPANIONS = 1000


@dataclass(frozen=True)
class Recipe:
    model: str
    loss: str
    epochs: int | None
    members: int
    learning_rate: float | None

    def __post_init__(self) -> None:
        one_of(self.loss, LOSSES, "loss")
        as_count(self.members, "the number of members", 1)
        self.designs()

    def designs(self) -> list[Architecture]:
        designs = MODELS[one_of(self.model, MODELS, "model")]
        if self.learning_rate is None:
            return list(designs)
        rate = as_size(self.learning_rate, "learning_rate")
        return [replace(design, learning_rate=rate) for design in designs]

    def epochs_for(self, design: Architecture, n_rows: int) -> int:
        if self.epochs is not None:
            return as_count(self.epochs, "epochs", 1)
        usual = round(design.steps / math.ceil(n_rows / BATCH_ROWS))
        return min(max(usual, _FEWEST_EPOCHS), _MOST_EPOCHS)


def learn(
    features: Array,
    targets: Targets,
    recipe: Recipe,
    *,
    alpha: Rate = 0.1,
    seed: int = 0,
    device: str | None = None,
) -> tuple[Ensemble, dict[str, float]]:
    """Trains the model, and returns it with each score's mean set size on held-out rows."""
    (n_rows, n_features) = features.shape
    sets = targets.sets
    require_trainable(n_rows, sets)
    designs = recipe.designs()
    place = choose_device(device)
    ensemble = Ensemble(
        Classes(n_features),
        sets._classes,
        recipe.members,
        *(design.hidden for design in reversed(designs)),
    )
    ensemble.fit_quantiles(features)
    ensemble.seen = np.sort(row_keys(features))
    rows = ensemble.normalised(features).float()
    generator = np.random.default_rng(as_count(seed, "seed", 0))
    order = generator.permutation(n_rows)
    held = order % _FOLDS == np.arange(recipe.members)[:, None] % _FOLDS
    with torch.autocast(place.type, enabled=False), torch.enable_grad():
        torch_seed = int(generator.integers(2**63))
        trainer = StackTrainer(rows.to(place), targets, torch.tensor(held), recipe.loss, torch_seed)
        typical = rows[order[:_ROWS_FOR_BATCH_NORM]].to(place)
        for design in designs:
            networks = ensemble.members if design.membership else ensemble.shallow
            _unstack(trainer.train(design, recipe.epochs_for(design, n_rows)), typical, networks)
    sizes = _choose(ensemble, features, rows, sets, held, alpha)
    return ensemble, sizes


def _unstack(stack: Stack, typical_rows: Tensor, networks: nn.ModuleList) -> None:
    for member, network in enumerate(networks):
        *hidden, (weight, bias) = stack.plain_layers(member, typical_rows)
        layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
        n_heads = len(layers) - len(hidden)
        heads = zip(weight.chunk(n_heads), bias.chunk(n_heads), strict=True)
        for layer, (weight, bias) in zip(layers, [*hidden, *heads], strict=True):
            layer.load_state_dict({"weight": weight, "bias": bias})


def _choose(
    ensemble: Ensemble, features: Array, rows: Tensor, sets: LabelSets, held: Array, alpha: Rate
) -> dict[str, float]:
    """Sets the blend and the score, from each member's outputs on its held-out rows."""

    def outputs(networks: nn.ModuleList, score: str) -> Array:
        pairs = zip(networks, held, strict=True)
        return np.concatenate([mean_outputs([each], rows[mask], score) for each, mask in pairs])

    candidates = sets[np.nonzero(held)[1]]
    proba = outputs(ensemble.members, "lac")
    if ensemble.shallow:
        shallow = outputs(ensemble.shallow, "lac")
        ensemble.shallow_share = held_out.best_blend(proba, shallow, candidates)
        proba = ensemble.blend(proba, shallow)
    if sets.n_classes <= _MOST_CLASSES_WITH_COMPANIONS:
        ensemble.companions = _companions(ensemble.outputs(features, "lac"), sets.to_mask())
    membership = ensemble.shrink_membership(outputs(ensemble.members, "membership"), proba)
    found = {"lac": proba, "membership": membership}
    sizes = held_out.set_sizes(found, candidates, alpha)
    ensemble.best_score = held_out.best_score(sizes)
    return sizes


def _companions(proba: Array, mask: Array) -> Tensor:
    weights = (proba + 1e-300) * mask
    weights /= weights.sum(axis=1, keepdims=True)
    # A hundredth of a row keeps every rate strictly between 0 and 1.
    return torch.tensor((weights.T @ mask + 1e-3) / (weights.sum(axis=0)[:, None] + 1e-2))
