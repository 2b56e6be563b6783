"""Measuring prediction sets."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from partialcp import _core
from partialcp._checks import as_rate
from partialcp._errors import InputError
from partialcp._inputs import set_forms
from partialcp._inputs.candidates import as_sets, is_precise
from partialcp._inputs.label_sets import LabelSets, aligned, label_sets, stored
from partialcp._native import Sets


@dataclass(frozen=True)
class Evaluation:
    """How large prediction sets are, and how often they cover. What was not measured is None.

    Attributes:
        n_rows: The number of sets.
        mean_size: Their mean number of labels.
        empty_share: The share with no label.
        singleton_share: The share with exactly one.
        coverage: The share that hold the true label.
        coverage_interval: The Clopper-Pearson interval of `coverage`, for this calibration.
        coverage_lower: The share that hold all candidates; coverage is no less.
        coverage_upper: The share that hold some candidate; coverage is no more.
    """

    __module__ = "partialcp"

    n_rows: int
    mean_size: float
    empty_share: float
    singleton_share: float
    coverage: float | None = None
    coverage_interval: tuple[float, float] | None = None
    coverage_lower: float | None = None
    coverage_upper: float | None = None

    def __str__(self) -> str:
        lines = [
            f"rows             {self.n_rows:,}",
            f"mean size        {self.mean_size:.4f}",
            f"empty sets       {self.empty_share:.2%}",
            f"singletons       {self.singleton_share:.2%}",
        ]
        if self.coverage_interval:
            low, high = self.coverage_interval
            lines.append(f"coverage         {self.coverage:.4f} (interval {low:.4f} to {high:.4f})")
        if self.coverage_lower is not None:
            lines.append(f"coverage bounds  {self.coverage_lower:.4f} to {self.coverage_upper:.4f}")
        return "\n".join(lines)


def evaluate(
    sets: Any, labels: Any = None, candidates: Any = None, *, confidence: float = 0.95
) -> Evaluation:
    """Measures prediction sets on rows that neither training nor calibration saw.

    Args:
        sets: A `LabelSets`, or a mask.
        labels: The true labels, for `coverage`.
        candidates: The rows' candidate sets, for the two bounds on coverage.
        confidence: The level of `coverage_interval`.
    """
    as_rate(confidence, "confidence")
    return summarise(count(sets, labels, candidates), confidence)


def count(sets: Any, labels: Any, candidates: Any) -> Counter[str]:
    """The counts behind an `Evaluation`. Those of several batches add up with `update`."""
    if isinstance(sets, list | tuple):
        raise InputError("sets is a list; wrap it with LabelSets.from_lists or LabelSets.from_mask")
    if not isinstance(sets, LabelSets):
        sets = LabelSets.from_mask(sets)
    if stored(sets).open_ended:
        raise InputError("sets do not know all classes; give from_lists n_classes= or classes=")
    sizes = np.bincount(sets.sizes, minlength=2).tolist()
    total = sum(size * rows for size, rows in enumerate(sizes))
    counts = Counter(rows=len(sets), size=total, empty=sizes[0], singletons=sizes[1])
    if labels is not None:
        if isinstance(labels, LabelSets) and is_precise(stored(labels).sets):
            truth = aligned(labels, stored(sets).classes, "labels")
        else:
            truth = set_forms.from_labels(labels, stored(sets).classes, "labels")
        counts["covered"], _ = _overlap(sets, truth, "labels")
    if candidates is not None:
        possible = as_sets(candidates, stored(sets).classes)
        counts["contained"], counts["touched"] = _overlap(sets, possible, "candidates")
    return counts


def _overlap(sets: LabelSets, other: Sets, what: str) -> tuple[int, int]:
    if (found := len(label_sets(other, stored(sets).classes))) != len(sets):
        raise InputError(f"got {len(sets)} sets but {found} rows of {what}; they pair by position")
    return _core.overlap(stored(sets).sets, other)


def summarise(counts: Counter[str], confidence: float = 0.95) -> Evaluation:
    if not (rows := counts["rows"]):
        raise InputError("there are no rows to evaluate; check the filter or path that gave them")

    def share(name: str) -> float | None:
        return counts[name] / rows if name in counts else None

    interval = (
        _clopper_pearson(counts["covered"], rows, confidence) if "covered" in counts else None
    )
    return Evaluation(
        n_rows=rows,
        mean_size=counts["size"] / rows,
        empty_share=counts["empty"] / rows,
        singleton_share=counts["singletons"] / rows,
        coverage=share("covered"),
        coverage_interval=interval,
        coverage_lower=share("contained"),
        coverage_upper=share("touched"),
    )


def _clopper_pearson(hits: int, rows: int, confidence: float) -> tuple[float, float]:
    from scipy.special import betaincinv

    tail = (1 - float(confidence)) / 2
    low = betaincinv(hits, rows - hits + 1, tail) if hits else 0
    high = betaincinv(hits + 1, rows - hits, 1 - tail) if hits < rows else 1
    return float(low), float(high)
