"""The share that a gate accepts on CIFAR-10H, how often its bound fails, and the docs' picture."""

import argparse
import warnings
from pathlib import Path

import numpy as np

import partialcp as pcp

ROWS, VOTES, FEW_LABELS = 5000, 3, 200


def main(folder: Path, draws: int, picture: Path | None) -> None:
    proba, labels, votes = (
        np.load(folder / f"{name}.npy") for name in ("proba", "labels", "votes")
    )
    shares, best = votes / votes.sum(axis=1, keepdims=True, dtype=float), proba.argmax(axis=1)
    # Each row's exact chance that its best label is not the one that three votes give.
    agree = shares[np.arange(len(best)), best]
    unlike_all, unlike_most = 1 - agree**3, 1 - agree**3 - 3 * agree**2 * (1 - agree)

    def on_votes(rng: np.random.Generator, rows: np.ndarray, rule: str) -> dict:
        return {
            "candidates": pcp.Votes.from_counts(rng.multinomial(VOTES, shares[rows])),
            "rule": rule,
        }

    def on_few(_: np.random.Generator, rows: np.ndarray) -> dict:
        checked = np.where(np.arange(ROWS) < FEW_LABELS, labels[rows].astype(int), -1)
        return {"verified": checked, "verified_at_random": True}

    jobs = {
        f"{ROWS:,} true labels": (lambda _, rows: {"candidates": labels[rows]}, best != labels),
        f"{FEW_LABELS} true labels": (on_few, best != labels),
        "3 votes, `majority`": (lambda *drawn: on_votes(*drawn, "majority"), unlike_most),
        "3 votes, `max`": (lambda *drawn: on_votes(*drawn, "max"), unlike_all),
    }
    print("| Calibrated on | `error` | Share accepted | Bound failed | Failed for the true label |")
    print("|---|---|---|---|---|")
    for name, (labelled, promised) in jobs.items():
        for error in (0.05, 0.02):
            rng, found = np.random.default_rng(0), []
            for _ in range(draws):
                rows = rng.integers(len(proba), size=ROWS)
                gate = pcp.calibrate_gate(proba[rows], error=error, **labelled(rng, rows))
                accepted = gate.predict(proba).accepted
                failed = (
                    w[accepted].sum() > error * accepted.sum() for w in (promised, best != labels)
                )
                found.append([accepted.mean(), *failed])
            share, failed, for_truth = np.mean(found, axis=0)
            print(f"| {name} | {error} | {share:.3f} | {failed:.1%} | {for_truth:.1%} |")
    if picture:
        rng = np.random.default_rng(0)
        rows = rng.integers(len(proba), size=ROWS)
        gate = pcp.calibrate_gate(proba[rows], error=0.02, **on_votes(rng, rows, "majority"))
        gate.plot().savefig(picture, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds proba.npy, labels.npy and votes.npy")
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--picture", type=Path, help="also draw one gate's trade-off here")
    warnings.filterwarnings("ignore", "the gate accepts nothing")
    main(**vars(parser.parse_args()))
