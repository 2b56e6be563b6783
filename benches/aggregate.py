"""Best labels without an expert, beside cleanlab on the same inputs.

    python benches/aggregate.py DATA

`DATA` is a folder with `cifar10n/`, `cifar10h/` and `crowd/`. Both tools start from the model's
probabilities and a frame with a column for each annotator.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from cleanlab.multiannotator import (
    get_active_learning_scores,
    get_label_quality_multiannotator,
)
from cleanlab.rank import get_label_quality_scores
from sklearn.metrics import average_precision_score

import partialcp as pcp
from measuring import best_times
from partialcp._inputs.annotators import AnnotatorModel
from partialcp._inputs.classes import Classes

CROWDS = {
    "LabelMe": "labelme",
    "ImageNet-16H, noise 110": "imagenet16h-110",
    "ImageNet-16H, noise 125": "imagenet16h-125",
}
ROUNDS = 6
#: The audits of CIFAR-10N's bought votes.
ERROR, BUDGET = 0.02, 1000


class Crowd(NamedTuple):
    proba: np.ndarray
    #: Items by annotators, with NaN where one gave no answer.
    answers: np.ndarray
    truth: np.ndarray

    def votes(self) -> pcp.Votes:
        return pcp.Votes.from_wide(self.answers, classes=range(self.proba.shape[1]))

    def first(self, n_votes: np.ndarray) -> "Crowd":
        """Keeps so many of each item's answers."""
        place = np.cumsum(~np.isnan(self.answers), axis=1)
        answers = np.where(place <= n_votes[:, None], self.answers, np.nan)
        return self._replace(answers=answers[:, ~np.isnan(answers).all(axis=0)])

    def share_right(self, labels: np.ndarray) -> float:
        return float(np.mean(labels == self.truth))


def crowds(folder: Path) -> Iterator[tuple[str, Crowd]]:
    """CIFAR-10N's three columns stand for its workers."""
    file = np.load(folder / "cifar10n" / "cifar10n.npz")
    proba = file["proba"].astype(float)
    yield "CIFAR-10N", Crowd(proba, file["annotations"].astype(float), file["labels"])
    for title, name in CROWDS.items():
        file = np.load(folder / "crowd" / f"{name}.npz")
        workers = np.unique(file["worker"], return_inverse=True)[1]
        answers = np.full((len(file["labels"]), workers.max() + 1), np.nan)
        answers[file["item"], workers] = file["answer"]
        yield title, Crowd(file["proba"], answers, file["labels"])


def cifar_10h(folder: Path) -> Crowd:
    """Only counts are known, so each item gets 40 of its votes in a random order."""
    rng = np.random.default_rng(0)
    counts, proba, truth = (
        np.load(folder / "cifar10h" / f"{name}.npy") for name in ("votes", "proba", "labels")
    )
    answers = [rng.permutation(np.repeat(np.arange(10), row.astype(int)))[:40] for row in counts]
    return Crowd(proba, np.array(answers, float), truth)


def ours(crowd: Crowd) -> pcp.BestLabels:
    return pcp.aggregate(crowd.votes(), crowd.proba)


def crowdlab(crowd: Crowd) -> np.ndarray:
    found = get_label_quality_multiannotator(
        pd.DataFrame(crowd.answers),
        crowd.proba,
        return_detailed_quality=False,
        return_annotator_stats=False,
        verbose=False,
    )
    return found["label_quality"]["consensus_label"].to_numpy()


def accuracies(title: str, crowd: Crowd) -> str:
    counts = crowd.votes().to_counts()
    is_tied = counts == counts.max(axis=1, keepdims=True)
    majority = np.mean(is_tied[np.arange(len(counts)), crowd.truth] / is_tied.sum(axis=1))
    labels = pcp.aggregate(crowd.votes()).labels, ours(crowd).labels, crowdlab(crowd)
    shares = " | ".join(f"{share:.3f}" for share in (majority, *map(crowd.share_right, labels)))
    times = best_times({"ours": lambda: ours(crowd), "peer": lambda: crowdlab(crowd)}, patience=0.1)
    agreement = crowd.votes().agreement()
    speed = times["peer"] / times["ours"]
    return f"| {title} | {agreement:.2f} | {shares} | {speed:.0f} | {too_sure(crowd):.1f} |"


def too_sure(crowd: Crowd) -> float:
    """Returns the wrong labels over those that our own probabilities imply."""
    votes = crowd.votes()
    model = AnnotatorModel.fit(votes, Classes(votes.shape[1]), crowd.proba)
    labels, doubts = model.best(votes, crowd.proba)
    return np.count_nonzero(labels != crowd.truth) / doubts.sum()


def wrong_labels(title: str, crowd: Crowd) -> str:
    """Takes each item's first answer for its only label."""
    first = np.isnan(crowd.answers).argmin(axis=1)
    given = crowd.answers[np.arange(len(first)), first].astype(int)
    is_wrong = given != crowd.truth
    best = pcp.aggregate(given, crowd.proba)
    precision = average_precision_score(is_wrong[best.wrong_first()], -np.arange(len(best)))
    peer = average_precision_score(is_wrong, -get_label_quality_scores(given, crowd.proba))
    wrong = f"{is_wrong.mean():.3f} | {1 - crowd.share_right(best.labels):.3f}"
    return f"| {title} | {wrong} | {precision:.3f} | {peer:.3f} |"


def our_order(crowd: Crowd) -> np.ndarray:
    return ours(crowd).least_sure(len(crowd.truth))


def activelab_order(crowd: Crowd) -> np.ndarray:
    return np.argsort(get_active_learning_scores(pd.DataFrame(crowd.answers), crowd.proba)[0])


def random_order(crowd: Crowd) -> np.ndarray:
    seed = np.count_nonzero(~np.isnan(crowd.answers))
    return np.random.default_rng(seed).permutation(len(crowd.truth))


def bought(crowd: Crowd, order_of, most_votes: int) -> Crowd:
    """From one vote a row, adds one to a tenth of the rows in each round."""
    n_votes = np.ones(len(crowd.truth), int)
    for _ in range(ROUNDS):
        order = order_of(crowd.first(n_votes))
        n_votes[order[n_votes[order] < most_votes][: len(order) // 10]] += 1
    return crowd.first(n_votes)


def audited(crowd: Crowd, n_draws: int) -> str:
    """Returns the mean share that a budget accepts, and the mean labels for the whole table."""
    votes = crowd.votes()
    figures = []
    for seed in range(n_draws):
        part = pcp.Audit(crowd.proba, votes, error=ERROR, budget=BUDGET, seed=seed)
        whole = pcp.Audit(crowd.proba, votes, error=ERROR, seed=seed)
        for job in (part, whole):
            while len(rows := job.next_rows(len(votes))):
                job.record(rows, crowd.truth[rows])
        figures.append([part.accepted_share, whole.progress["checked"]])
    return "{:.3f} | {:,.0f}".format(*np.mean(figures, axis=0))


def purchase(title: str, crowd: Crowd, label=lambda crowd: ours(crowd).labels) -> str:
    n_votes = np.count_nonzero(~np.isnan(crowd.answers))
    return f"| {title} | {n_votes:,} | {1 - crowd.share_right(label(crowd)):.2%} |"


def header(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=500, help="audits of each set of votes")
    given = parser.parse_args()
    found = dict(crowds(given.data))

    tools = "Majority", "Votes alone", "With the model", "CROWDLAB"
    header("Data", "Agreement", *tools, "Times as fast", "Times too sure")
    for title, crowd in found.items():
        print(accuracies(title, crowd), flush=True)
    header("Data", "Given label wrong", "Ours wrong", "Average precision", "cleanlab's")
    for title, crowd in found.items():
        print(wrong_labels(title, crowd), flush=True)

    crowd = found["CIFAR-10N"]
    header("CIFAR-10N", "Votes", "Wrong", "A budget accepts", "Whole table: expert labels")
    for title, part in {
        "One a row": crowd.first(np.ones(len(crowd.truth))),
        "Bought at random": bought(crowd, random_order, 3),
        "Bought for the least sure": bought(crowd, our_order, 3),
        "All": crowd,
    }.items():
        print(purchase(title, part), audited(part, given.draws), "|", flush=True)
    print(purchase("cleanlab's ActiveLab", bought(crowd, activelab_order, 3), crowdlab), "| |")

    crowd = cifar_10h(given.data)
    header("CIFAR-10H", "Votes", "Wrong")
    print(purchase("Three a row", crowd.first(np.full(len(crowd.truth), 3))))
    print(purchase("For the least sure, up to three", bought(crowd, our_order, 3)))
    print(purchase("For the least sure, without a limit", bought(crowd, our_order, 40)))


if __name__ == "__main__":
    main()
