"""Accuracy and set sizes of `PartialLabelClassifier`, on real and simulated candidate sets."""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer

import partialcp as pcp
from partialcp.experiments import Dataset, load_dataset, random_contamination
from partialcp.sklearn import PartialLabelClassifier

SEEDS = range(100, 105)
REAL = ("Lost", "MSRCv2", "BirdSong")
#: The defaults were not tuned on this. Only the default model runs on it.
UNTUNED = "Digits"
ESTIMATORS = {
    "default": "mlp",
    "boosting": make_pipeline(
        KBinsDiscretizer(64, encode="ordinal"), HistGradientBoostingClassifier(max_iter=50)
    ),
}
COLUMNS = {
    "Accuracy, %": "{:.1f} ± {:.1f}",
    "Size under `max`": "{:.1f} ± {:.1f}",
    "Coverage": "{:.2f}",
    "Size, verified": "{:.1f} ± {:.1f}",
    "Coverage, verified": "{:.2f}",
    "Rows checked": "{:.0f}",
    "Calibration rows": "{:.0f}",
    "Seconds to fit": "{:.0f}",
}


def load(name: str, folder: Path) -> Dataset:
    if name in REAL:
        return load_dataset(name, folder)
    features, labels = load_digits(return_X_y=True)
    # A long tail: each digit keeps 0.8 of the share that the one before it keeps.
    kept = np.random.default_rng(0).random(len(labels)) < 0.8**labels
    features, labels = features[kept], labels[kept]
    return Dataset(features, labels, 10, random_contamination(labels, 10, 0.3))


def split(data: Dataset, seed: int) -> list[np.ndarray]:
    """The rows to train, calibrate and test on."""
    n = len(data.labels)
    return np.split(np.random.default_rng(seed).permutation(n), [round(0.72 * n), round(0.8 * n)])


def fit(estimator: object, data: Dataset, seed: int) -> tuple[PartialLabelClassifier, float]:
    rows, start = split(data, seed)[0], time.process_time()
    model = PartialLabelClassifier(estimator, random_state=seed)
    return model.fit(data.features[rows], data.candidates[rows]), time.process_time() - start


def measure(model: PartialLabelClassifier, data: Dataset, seed: int) -> list[float]:
    _, calibrated, tested = split(data, seed)
    features, candidates = data.features[calibrated], data.candidates[calibrated]
    new, truth = data.features[tested], data.labels[tested]
    plain = pcp.evaluate(model.conformalize(features, candidates).predict_set(new), truth)
    job, checked = pcp.Verification(model.predict_proba(features), candidates), 0
    while len(rows := job.next_rows(1)):
        job.record(rows, data.labels[calibrated][rows])
        checked += len(rows)
    verified = pcp.evaluate(job.calibrate().predict(model.predict_proba(new)), truth)
    sizes = plain.mean_size, plain.coverage, verified.mean_size, verified.coverage
    return [100 * model.score(new, truth), *sizes, checked, len(calibrated)]


def line(name: str, title: str, runs: list[list[float]]) -> str:
    columns = zip(COLUMNS.values(), np.transpose(runs), strict=True)
    cells = (form.format(column.mean(), column.std()) for form, column in columns)
    return f"| {name} | {title} | {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the data sets are")
    parser.add_argument("--model", choices=ESTIMATORS, action="append", help="by default, both")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Bins whose width are too small")
    print(f"| Data | Model | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 2)}|")
    for name in (*REAL, UNTUNED):
        data = load(name, arguments.folder)
        for title in arguments.model or ESTIMATORS:
            if name == UNTUNED and title != "default":
                continue
            fits = ((*fit(ESTIMATORS[title], data, seed), seed) for seed in SEEDS)
            runs = [[*measure(model, data, seed), seconds] for model, seconds, seed in fits]
            print(line(name, title, runs), flush=True)
