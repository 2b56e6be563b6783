"""The debiased rule on the demo's network: its set sizes, and the power of its checks."""

import contextlib
import warnings

import numpy as np

import partialcp as pcp
from partialcp._cli._demo import sample

TRIALS = 200
ROWS = sample("random-0.1")
PROBA, LABELS = ROWS["test_proba"], ROWS["test_labels"]
_TOP = PROBA.max(axis=1, keepdims=True)
_HARD = np.quantile(_TOP, 0.3) > _TOP
_FALSE = np.where(np.eye(10, dtype=bool)[LABELS], 0, PROBA)

#: Each false label's chance of being a candidate.
CHANCES = {
    "Uniform, 0.1": 0.1,
    "Uniform, 0.7": 0.7,
    "0.3, but 0.35 on the hardest 30% of rows": np.where(_HARD, 0.35, 0.3),
    "0.3, but 0.7 on those rows": np.where(_HARD, 0.7, 0.3),
    "0.3, but 0.5 for the likeliest false label": np.where(
        _FALSE.max(axis=1, keepdims=True) == _FALSE, 0.5, 0.3
    ),
}


def cell(chances: np.ndarray, n: int) -> str:
    """Rows are drawn from the sample, so coverage on the whole sample is exact."""
    rng, found = np.random.default_rng(0), []
    for _ in range(TRIALS):
        rows = rng.integers(len(PROBA), size=n)
        mask = rng.random((n, 10)) < np.broadcast_to(chances, PROBA.shape)[rows]
        mask[np.arange(n), LABELS[rows]] = True
        with contextlib.suppress(pcp.AssumptionError):
            calibration = pcp.calibrate(PROBA[rows], mask, rule="debiased")
            found.append(pcp.evaluate(calibration.predict(PROBA), LABELS))
    refused = TRIALS - len(found)
    if not found:
        return f"{refused} / 0 / -"
    short = sum(each.coverage < 0.9 for each in found)
    return f"{refused} / {short} / {np.mean([each.mean_size for each in found]):.2f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", pcp.CalibrationWarning)  # Full sets show in the mean size.
    print("Refused / accepted but covering too little / mean set size\n")
    print("| Chance of a false label | 1,000 rows | 6,000 rows | 60,000 rows |\n|---|---|---|---|")
    for name, chances in CHANCES.items():
        print(f"| {name} | {' | '.join(cell(chances, n) for n in (1000, 6000, 60_000))} |")
