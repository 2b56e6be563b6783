"""`partialcp demo`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from importlib import resources
from typing import Annotated, Any

import numpy as np
from typer import Option

import partialcp
from partialcp._cli._command import print_json
from partialcp._cli._options import Json
from partialcp._measure.compare import Comparison, measured, notes, table

_BUDGET, _SPLITS = 200, 40
_VERIFYING = (
    "A network learnt FashionMNIST's 10 classes from simulated candidate sets. Sets aim at 90% "
    "coverage. They are large on candidates alone, and small once an expert has checked {} rows. "
    "Here the data set's labels stand in for the expert, and each figure is the mean over {} "
    "splits of {:,} rows into halves, to calibrate and to test."
)
_COMPARING = (
    "Without an expert, the rule decides. Each calibrates on {:,} rows' candidates, and is tested "
    "on {:,} of FashionMNIST's test images, which are a little harder."
)
_NAMES = [
    "top",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "boot",
]
_TITLES = {
    "instance": "1. False candidates look like the true class, as an annotator's would",
    "random-0.1": "2. False candidates are picked at random",
}


def sample(name: str) -> dict[str, Any]:
    with (resources.files(__package__) / "samples" / f"{name}.npz").open("rb") as file:
        return dict(np.load(file))


def _compare(rows: dict[str, Any], output: str = "proba", **options: Any) -> Comparison:
    calibrating = rows[f"cal_{output}"], rows["cal_candidates"]
    return partialcp.compare(
        *calibrating, rows[f"test_{output}"], labels=rows["test_labels"], **options
    )


def _split(rows: dict[str, Any], seed: int) -> Iterator[dict[str, Any]]:
    """One split's figures on candidates alone, with verified rows, and on true labels."""
    proba, candidates, labels = (rows[f"cal_{key}"] for key in ("proba", "candidates", "labels"))
    old, new = np.array_split(np.random.default_rng(seed).permutation(len(proba)), 2)
    job = partialcp.Verification(proba[old], candidates[old], budget=_BUDGET, seed=seed)
    while len(asked := job.next_rows(_BUDGET)):
        job.record(asked, labels[old][asked])
    for name, calibration in {
        "max, on candidates alone": partialcp.calibrate(proba[old], candidates[old]),
        f"max, {_BUDGET} rows verified": job.calibrate(),
        "max, on all true labels": partialcp.calibrate(proba[old], labels[old]),
    }.items():
        evaluation = partialcp.evaluate(calibration.predict(proba[new]), labels[new])
        yield measured(calibration, evaluation) | {"rule": name}


def _verifying(rows: dict[str, Any]) -> Comparison:
    def mean(splits: tuple[dict[str, Any], ...]) -> dict[str, Any]:
        figures = ("threshold", "mean_size", "coverage")
        return splits[0] | {key: float(np.mean([own[key] for own in splits])) for key in figures}

    by_way = zip(*(_split(rows, seed) for seed in range(_SPLITS)), strict=True)
    return Comparison([*map(mean, by_way)])


def comparisons() -> dict[str, Comparison]:
    found = {name: _compare(sample(name)) for name in _TITLES}
    [row] = _compare(sample("instance"), "membership", score="membership", rules=["max"])
    found["instance"].rows.insert(1, row | {"rule": "max, score membership"})
    return found


def _report(rows: dict[str, Any]) -> partialcp.Report:
    old = partialcp.Batch(rows["cal_proba"], rows["cal_candidates"])
    calibration = partialcp.calibrate(old.proba, old.candidates, classes=_NAMES)
    labels = np.array(_NAMES)[rows["test_labels"]]
    return partialcp.report(calibration, rows["test_proba"], labels, calibration_rows=old)


def demo(
    json: Json = False,
    report: Annotated[
        str | None, Option(metavar="FILE", help="Also write an HTML report on the rule max.")
    ] = None,
) -> None:
    """Verify rows and compare the rules, on a bundled sample of FashionMNIST."""
    rows = sample("instance")
    if report is not None:
        _report(rows).save(report)
    found = {"verified": _verifying(rows), **comparisons()}
    if json:
        print_json({name: comparison.rows for name, comparison in found.items()})
        return
    n_rows, n_tested = len(rows["cal_proba"]), len(rows["test_proba"])
    print(textwrap.fill(_VERIFYING.format(_BUDGET, _SPLITS, n_rows), 80))
    print(f"\n{table(found['verified'].rows)}\n")
    print(textwrap.fill(_COMPARING.format(n_rows, n_tested), 80))
    for name, title in _TITLES.items():
        print(f"\n{title}\n\n{table(found[name].rows)}")
    print(f"\nWhat each rule guarantees\n\n{notes(found['random-0.1'].rows)}")
