"""Trains the networks behind `partialcp demo`, and rewrites its bundled samples."""

import argparse
from pathlib import Path

import numpy as np

from partialcp.experiments import _protocol
from partialcp.experiments._reproduce import IMAGE_EPOCHS
from partialcp.experiments._results import Setup
from partialcp.torch import predict_proba

SAMPLES = Path(__file__).parents[1] / "python" / "partialcp" / "_cli" / "samples"
TEST_ROWS = 4000
SEED = 0


def make_sample(folder: Path, contamination: str, membership: bool) -> None:
    setup = Setup("fashion-mnist", contamination, IMAGE_EPOCHS)
    trained, calibrated, tested = _protocol.prepare(
        setup, *_protocol.read(setup.dataset, folder), SEED
    )
    model = _protocol.fit(setup, trained, SEED, membership=membership)
    arrays = {
        "cal_candidates": calibrated.candidates.to_mask(),
        "cal_labels": calibrated.labels.astype(np.uint8),
        "test_labels": tested.labels[:TEST_ROWS].astype(np.uint8),
    }
    for part, features in (("cal", calibrated.features), ("test", tested.features[:TEST_ROWS])):
        for output in ["proba"] + ["membership"] * membership:
            values = predict_proba(model, features, membership=output == "membership")
            arrays[f"{part}_{output}"] = values.astype(np.float32)
    np.savez_compressed(SAMPLES / f"{contamination}.npz", **arrays)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where FashionMNIST's idx files are")
    folder = parser.parse_args().folder
    make_sample(folder, "instance", membership=True)
    make_sample(folder, "random-0.1", membership=False)
