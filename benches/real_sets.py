"""Set sizes of `PartialLabelClassifier`'s defaults on the paper's real data sets."""

import argparse
from pathlib import Path

import numpy as np

import partialcp as pcp
from partialcp.experiments import Dataset, load_dataset
from partialcp.sklearn import PartialLabelClassifier

SEEDS = range(100, 105)


def run(data: Dataset, seed: int) -> list[float]:
    n = len(data.labels)
    order = np.random.default_rng(seed).permutation(n)
    trained, calibrated, tested = np.split(order, [round(0.72 * n), round(0.8 * n)])
    features, candidates = data.features, data.candidates
    model = PartialLabelClassifier(random_state=seed).fit(features[trained], candidates[trained])
    figures = []
    for score in ("auto", "lac"):
        model.set_params(conformity_score=score)
        model.conformalize(features[calibrated], candidates[calibrated])
        found = pcp.evaluate(model.predict_set(features[tested]), data.labels[tested])
        figures += [found.mean_size, found.coverage]
    return [*figures[:3], model.score(features[tested], data.labels[tested])]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the .mat files are")
    folder = parser.parse_args().folder
    print("| Data | Mean size | Coverage | Size with `lac` | Accuracy |\n|---|---|---|---|---|")
    for name in ("BirdSong", "MSRCv2", "Lost"):
        runs = np.array([run(load_dataset(name, folder), seed) for seed in SEEDS])
        cells = (f"{column.mean():.2f} ± {column.std():.2f}" for column in runs.T)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
