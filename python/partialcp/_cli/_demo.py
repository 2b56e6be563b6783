"""`partialcp demo`."""

from __future__ import annotations

import textwrap
from importlib import resources
from typing import Any

import numpy as np

import partialcp
from partialcp._cli._command import print_json
from partialcp._cli._options import Json
from partialcp._measure.compare import Comparison, notes, table

_INTRODUCTION = (
    "A network learnt FashionMNIST's 10 classes from simulated candidate sets. Each rule "
    "calibrates on {:,} rows' candidates, aiming at 90% coverage, and is tested on {:,} more."
)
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


def comparisons() -> dict[str, Comparison]:
    found = {name: _compare(sample(name)) for name in _TITLES}
    [row] = _compare(sample("instance"), "membership", score="membership", rules=["max"])
    found["instance"].rows.insert(1, row | {"rule": "max, score membership"})
    return found


def demo(json: Json = False) -> None:
    """Compare the rules on a bundled sample of FashionMNIST."""
    found = comparisons()
    if json:
        print_json({name: comparison.rows for name, comparison in found.items()})
        return
    rows = sample("instance")
    print(textwrap.fill(_INTRODUCTION.format(len(rows["cal_proba"]), len(rows["test_proba"])), 80))
    for name, title in _TITLES.items():
        print(f"\n{title}\n\n{table(found[name].rows)}")
    print(f"\nWhat each rule guarantees\n\n{notes(found['random-0.1'].rows)}")
