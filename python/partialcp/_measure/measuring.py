"""A calibration's sets, or a gate's answers, on batches of rows, counted as they pass."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from partialcp._inputs.batch import Batch, normalise_containers
from partialcp._inputs.label_sets import LabelSets
from partialcp._measure.facts import RowFacts
from partialcp._measure.tally import Tally
from partialcp._predict.calibration import Calibration


def measure_batch(
    calibration: Calibration, batch: Batch, tally: Tally, **options: Any
) -> tuple[LabelSets, RowFacts]:
    """Predicts and counts a batch. `options` are those of `Calibration.predict`."""
    batch = normalise_containers(batch)
    sets = predicted(calibration, batch, tally.total("rows"), **options)
    return sets, tally.measure(sets, batch)


def predicted(calibration: Calibration, batch: Batch, first_row: int, **options: Any) -> LabelSets:
    # Candidates would narrow the sets, and groups may be only for the breakdown.
    unused = dict.fromkeys(("candidates", "weights", "sample_weight", "verified"))
    groups = None if calibration._groups is None else batch.groups
    return calibration._predict(
        replace(batch, groups=groups, **unused), first_row=first_row, **options
    )
