"""The annotators' model beside crowd-kit's `DawidSkene`, at the same number of rounds.

    python benches/annotators.py DATA

`DATA` is a folder with `cifar10n/` and `crowd/`. Both tools start from a pandas frame with a row
per answer, and end with each item's label.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from crowdkit.aggregation import DawidSkene

import partialcp as pcp
from measuring import best_times, extra_megabytes
from partialcp._inputs.classes import Classes
from partialcp._inputs.vote_cells import ROUNDS
from partialcp._rules import make_rule

CROWDS = {
    "ImageNet-16H, noise 110": "imagenet16h-110",
    "ImageNet-16H, noise 125": "imagenet16h-125",
    "LabelMe": "labelme",
    "TREC's rules": "trec",
}


def frame_of(items: np.ndarray, workers: np.ndarray, answers: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"task": items, "worker": workers, "label": answers})


def data_sets(folder: Path) -> dict[str, tuple[pd.DataFrame, np.ndarray]]:
    """Each one's answers and true labels. CIFAR-10N's three columns stand for its workers."""
    file = np.load(folder / "cifar10n" / "cifar10n.npz")
    answers = file["annotations"]
    found = {
        "CIFAR-10N": (
            frame_of(*np.indices(answers.shape).reshape(2, -1), answers.ravel()),
            file["labels"],
        )
    }
    for title, name in CROWDS.items():
        file = np.load(folder / "crowd" / f"{name}.npz")
        found[title] = frame_of(file["item"], file["worker"], file["answer"]), file["labels"]
    return found


def ours(answers: pd.DataFrame, n_classes: int, panel: str = "consensus") -> pcp.Votes:
    votes = pcp.Votes.from_long(answers, id="task", annotator="worker")
    return make_rule(panel).panel(votes, Classes(n_classes)).labels


def accuracy(chosen: pcp.Votes, truth: np.ndarray) -> float:
    """A tie among labels counts as a random one of them."""
    indices, offsets = chosen.reindex(np.arange(len(truth))).to_sets().to_offsets()
    sizes = np.diff(offsets)
    return np.sum((indices == np.repeat(truth, sizes)) / np.repeat(sizes, sizes)) / len(truth)


def compare(title: str, answers: pd.DataFrame, truth: np.ndarray) -> None:
    n_classes, peer = int(truth.max()) + 1, DawidSkene(n_iter=ROUNDS, tol=-np.inf)
    calls = {"ours": lambda: ours(answers, n_classes), "peer": lambda: peer.fit(answers)}
    times = best_times(calls, patience=0.1)
    assert len(peer.loss_history_) == ROUNDS
    right = [
        accuracy(ours(answers, n_classes, panel), truth) for panel in ("majority", "consensus")
    ]
    right.append(np.mean(peer.labels_.sort_index() == truth))
    print(
        f"| {title} | {' | '.join(f'{share:.1%}' for share in right)} | {1e3 * times['ours']:.1f} "
        f"| {1e3 * times['peer']:,.0f} | {times['peer'] / times['ours']:.0f} |"
    )


def at_scale(n_annotators: int, n_classes: int, n_items: int = 300_000) -> None:
    rng = np.random.default_rng(0)
    truth, items = rng.integers(n_classes, size=n_items), np.repeat(np.arange(n_items), 3)
    workers = rng.integers(n_annotators, size=len(items))
    is_careful = rng.random(len(items)) < rng.uniform(0.4, 1, n_annotators)[workers]
    guesses = rng.integers(n_classes, size=len(items))
    answers = frame_of(items, workers, np.where(is_careful, truth[items], guesses))
    megabytes = extra_megabytes(call := lambda: ours(answers, n_classes))
    right = [
        accuracy(ours(answers, n_classes, panel), truth) for panel in ("majority", "consensus")
    ]
    print(
        f"| {n_annotators:,} | {n_classes:,} | {right[0]:.1%} | {right[1]:.1%} "
        f"| {best_times({'': call}, 1)['']:.2f} | {megabytes:.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    print("| Data | Majority | Consensus | crowd-kit | Our ms | crowd-kit's ms | Times as fast |")
    print("|---|---|---|---|---|---|---|")
    for title, (answers, truth) in data_sets(parser.parse_args().data).items():
        compare(title, answers, truth)
    print("\n900,000 simulated answers:\n")
    print("| Annotators | Classes | Majority | Consensus | Seconds | Extra MB |")
    print("|---|---|---|---|---|---|")
    for n_annotators, n_classes in ((100, 10), (100_000, 10), (100, 1000), (100_000, 1000)):
        at_scale(n_annotators, n_classes)


if __name__ == "__main__":
    main()
