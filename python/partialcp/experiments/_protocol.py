"""One run of the paper's protocol: split, contaminate, train, calibrate and measure."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import partialcp
from partialcp._inputs.label_sets import LabelSets
from partialcp._native import Array
from partialcp.experiments._contamination import (
    instance_dependent_contamination,
    random_contamination,
)
from partialcp.experiments._datasets import REAL_SETS, Dataset, load_dataset
from partialcp.experiments._results import ALPHA, PAPER_RULES, Setup
from partialcp.torch import MLP, Linear, predict_proba, train

_TEST_SHARE = 0.2
_CALIBRATION_SHARE = 0.1

# For the network behind instance-dependent candidates. These settings give the slides' set sizes.
_CLEAN_TRAINING: dict[str, Any] = {
    "loss": "cc",
    "optimizer": "sgd",
    "learning_rate": 0.1,
    "epochs": 20,
}

_IMAGE_DECAY = {"mnist": 1e-3, "kmnist": 1e-4, "fashion-mnist": 1e-5}
#: The learning rate, the weight decay, and whether rows are scaled to unit length.
_REAL_SETTINGS = {
    "lost": (0.1, 1e-10, True),
    "msrcv2": (0.1, 1e-6, True),
    "birdsong": (0.01, 1e-10, False),
}


@dataclass
class Split:
    features: Array
    labels: Array
    candidates: LabelSets


def read(dataset: str, folder: Path) -> tuple[Dataset, Dataset | None]:
    """The training and test rows; None where the test rows must be split off the others."""
    if dataset in REAL_SETS:
        return load_dataset(dataset, folder), None
    test = load_dataset(dataset, folder, "test")
    try:
        return load_dataset(dataset, folder), test
    except FileNotFoundError:
        return test, None


def prepare(
    setup: Setup, data: Dataset, test: Dataset | None, seed: int
) -> tuple[Split, Split, Split]:
    """The training, calibration and test rows."""
    order = np.random.default_rng(seed).permutation(len(data.labels))
    features = data.features
    labels = data.labels
    if test is None:
        tested, order = np.split(order, [round(_TEST_SHARE * len(order))])
    else:
        tested = len(labels) + np.arange(len(test.labels))
        features = np.vstack([features, test.features])
        labels = np.hstack([labels, test.labels])
    calibrated, trained = np.split(order, [round(_CALIBRATION_SHARE * len(order))])
    features = _scaled(setup.dataset, features.astype(np.float32), trained)
    candidates = data.candidates or _contaminate(setup, features, labels, order, seed)

    def part(rows: Array) -> Split:
        return Split(features[rows], labels[rows], candidates[rows])

    return part(trained), part(calibrated), part(tested)


def _scaled(dataset: str, features: Array, trained: Array) -> Array:
    if dataset in REAL_SETS and _REAL_SETTINGS[dataset][2]:
        return np.asarray(features / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-12))
    axis = 0 if dataset in REAL_SETS else None
    seen = features[trained]
    return np.asarray((features - seen.mean(axis)) / seen.std(axis).clip(1e-12))


def _contaminate(setup: Setup, features: Array, labels: Array, seen: Array, seed: int) -> LabelSets:
    if setup.contamination != "instance":
        rate = float(setup.contamination.removeprefix("random-"))
        return random_contamination(labels, 10, rate, seed=seed)
    clean = MLP(features.shape[1], 10, (100,), batch_norm=False, seed=seed)
    train(clean, features[seen], labels[seen], seed=seed, **_CLEAN_TRAINING)
    return instance_dependent_contamination(labels, predict_proba(clean, features), seed=seed)


def fit(setup: Setup, rows: Split, seed: int, *, membership: bool = False, **options: Any) -> MLP:
    """The paper's model, trained with PRODEN. `options` go to `train`."""
    shape = rows.features.shape[1], rows.candidates.n_classes
    if setup.dataset in REAL_SETS:
        rate, decay, _ = _REAL_SETTINGS[setup.dataset]
        model: MLP = Linear(*shape, membership=membership, seed=seed)
        options |= {"batch_size": 100, "learning_rate": rate, "weight_decay": decay}
    else:
        model = MLP(*shape, membership=membership, seed=seed)
        options |= {"optimizer": "sgd", "weight_decay": _IMAGE_DECAY[setup.dataset]}
    train(model, rows.features, rows.candidates, epochs=setup.epochs, seed=seed, **options)
    return model


def measure(model: MLP, trained: Split, calibrated: Split, tested: Split) -> dict[str, float]:
    """The figures of the paper's tables."""
    proba, test_proba = (predict_proba(model, part.features) for part in (calibrated, tested))
    fitted = predict_proba(model, trained.features)
    figures = {
        "candidates": float(trained.candidates.sizes.mean()),
        "train accuracy": 100 * float(np.mean(fitted.argmax(axis=1) == trained.labels)),
        "test accuracy": 100 * float(np.mean(test_proba.argmax(axis=1) == tested.labels)),
    }
    for name, options in PAPER_RULES.items():
        calibration = partialcp.calibrate(proba, calibrated.candidates, ALPHA, **options)
        measured = partialcp.evaluate(calibration.predict(test_proba), tested.labels)
        figures[f"{name} size"] = measured.mean_size
        figures[f"{name} coverage"] = measured.coverage or 0.0
    return figures
