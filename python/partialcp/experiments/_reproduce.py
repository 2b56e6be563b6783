"""Many runs of the protocol, resumable, with a table and a figure."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from partialcp._checks import as_count
from partialcp.experiments import _results
from partialcp.experiments._datasets import REAL_SETS, dataset_key
from partialcp.experiments._results import (
    ALPHA,
    CONTAMINATIONS,
    PAPER_RULES,
    Setup,
    Spread,
    contamination_name,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

IMAGE_EPOCHS = 25
REAL_EPOCHS = 200
NOT_COMPARABLE = "* Not comparable: the training images were absent, so the test images were split."


class Outcome(NamedTuple):
    """The runs on one data set and contamination. `str()` sets them beside the paper's."""

    setup: Setup
    n_seeds: int
    figures: dict[str, Spread]

    def to_dict(self) -> dict[str, Any]:
        """Returns the setup, and each figure's mean and deviation: `ours` and the `paper`'s."""
        ours = {name: spread._asdict() for name, spread in self.figures.items()}
        paper = {name: spread._asdict() for name, spread in self.setup.paper().items()}
        return asdict(self.setup) | {"seeds": self.n_seeds, "ours": ours, "paper": paper}

    def __str__(self) -> str:
        return _table(self)


def reproduce(
    datasets: Sequence[str],
    folder: str | os.PathLike[str],
    *,
    contaminations: Sequence[str] | None = None,
    seeds: int = 5,
    epochs: int | None = None,
    runs: str | os.PathLike[str] = "runs",
    device: str | None = None,
) -> Iterator[Outcome]:
    """Runs the paper's protocol, and yields each outcome as it is ready. It needs `[torch]`.

    Args:
        datasets: Names that `load_dataset` knows.
        folder: Where their files are.
        contaminations: For images; by default `random-0.1`, `random-0.7` and `instance`.
        seeds: The number of runs to average.
        epochs: By default 25 for images, and 200 for the real sets.
        runs: A folder that keeps finished runs, so that a rerun resumes.
        device: Such as `cpu` or `cuda`; a GPU if there is one.

    Examples:
        >>> outcomes = partialcp.experiments.reproduce(["lost"], "data", seeds=2, epochs=1)
        >>> next(outcomes).to_dict()["seeds"]
        2
    """
    keys = [dataset_key(name) for name in datasets]
    kinds = [contamination_name(name) for name in contaminations or CONTAMINATIONS]
    n_seeds = as_count(seeds, "seeds", 1)
    return chain.from_iterable(
        _reproduce(key, Path(folder), kinds, n_seeds, epochs, Path(runs), device) for key in keys
    )


def _reproduce(
    dataset: str,
    folder: Path,
    contaminations: Sequence[str],
    n_seeds: int,
    epochs: int | None,
    out: Path,
    device: str | None,
) -> Iterator[Outcome]:
    """Runs what `out` does not hold yet. An interrupted run resumes from its last epoch."""
    from partialcp.experiments import _protocol

    data, test = _protocol.read(dataset, folder)
    real = dataset in REAL_SETS
    epochs = epochs or (REAL_EPOCHS if real else IMAGE_EPOCHS)
    out.mkdir(parents=True, exist_ok=True)
    for contamination in ["real"] if real else contaminations:
        setup = Setup(dataset, contamination, epochs, comparable=real or test is not None)
        paths = [setup.path(out, seed) for seed in range(n_seeds)]
        for seed, path in enumerate(paths):
            checkpoint = path.with_suffix(".pt")
            if not path.exists():
                parts = _protocol.prepare(setup, data, test, seed)
                model = _protocol.fit(setup, parts[0], seed, checkpoint=checkpoint, device=device)
                _results.save(path, _protocol.measure(model, *parts))
            checkpoint.unlink(missing_ok=True)
        yield Outcome(setup, n_seeds, _results.spreads(list(map(_results.load, paths))))


def _table(outcome: Outcome) -> str:
    """Mean ± deviation over the seeds, beside the paper's."""
    setup = outcome.setup
    ours = outcome.figures
    paper = outcome.setup.paper()

    def cells(*measures: str) -> str:
        pairs = (source.get(measure) for measure in measures for source in (ours, paper))
        texts = (f"{pair.mean:.2f} ± {pair.deviation:.2f}" if pair else "-" for pair in pairs)
        return "".join(f"{text:>16}" for text in texts)

    def header(*names: str) -> str:
        return " " * 15 + "".join(f"{name:>16}" for name in names)

    return "\n".join(
        [
            f"{setup.title}: {outcome.n_seeds} seeds, {setup.epochs} epochs, alpha {ALPHA}",
            header("ours", "paper"),
            *(f"{name:15}{cells(name)}" for name in ours if name.split()[-1] not in _PER_RULE),
            header("size", "paper", "coverage", "paper"),
            *(f"{rule:15}{cells(f'{rule} size', f'{rule} coverage')}" for rule in PAPER_RULES),
            *([] if setup.comparable else [NOT_COMPARABLE]),
        ]
    )


_PER_RULE = ("size", "coverage")
_DRAWN_RULES = ("max", "all", "mean", "min")


def plot(outcomes: Sequence[Outcome]) -> Figure:
    """Draws set size above coverage, one column per outcome, with the paper's means marked.

    Examples:
        >>> outcomes = partialcp.experiments.reproduce(["lost"], "data", seeds=2, epochs=1)
        >>> partialcp.experiments.plot(list(outcomes)).savefig("lost.png")
    """
    from partialcp._figures import NotebookFigure
    from partialcp._measure.plots import colour

    drawing = NotebookFigure(figsize=(1.2 + 2.7 * len(outcomes), 5), layout="constrained")
    grid = drawing.subplots(2, len(outcomes), sharex=True, sharey="row", squeeze=False)
    for column, (setup, _, ours) in zip(grid.T, outcomes, strict=True):
        paper = setup.paper()
        for axes, measure in zip(column, _PER_RULE, strict=True):
            names = [f"{rule} {measure}" for rule in _DRAWN_RULES]
            means, deviations = zip(*(ours[name] for name in names), strict=True)
            axes.bar(_DRAWN_RULES, means, yerr=deviations, color=list(map(colour, _DRAWN_RULES)))
            if paper and setup.comparable:
                marks = [paper[name].mean for name in names]
                axes.plot(marks, "D", color="black", markerfacecolor="white", label="paper")
        column[0].set_title(setup.title, fontsize="medium")
        column[1].axhline(1 - ALPHA, color="black", linestyle="--", linewidth=1, label="target")
    grid[0, 0].set(ylabel="mean set size")
    grid[1, 0].set(ylabel="coverage", ylim=(0, 1.05))
    drawing.legend(*grid[1, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return drawing
