"""A calibration's sets on batches of rows, counted as they pass."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from partialcp._errors import InputError
from partialcp._inputs.batch import Batch, located
from partialcp._inputs.label_sets import LabelSets
from partialcp._measure.evidence import Evidence, evidence_of
from partialcp._measure.tally import Tally
from partialcp._predict.predictor import Predictor


def predicted(
    predictor: Predictor, batch: Batch, first_row: int, **options: Any
) -> tuple[LabelSets, Evidence]:
    """The batch's labels are its `verified`. `options` are those of `Predictor.predict`."""
    # Candidates would narrow the sets, and groups may be only for the breakdown.
    groups = None if predictor.groups is None else batch.groups
    plain = replace(batch, candidates=None, weights=None, sample_weight=None, groups=groups)
    sets = predictor.predict(replace(plain, verified=None), first_row=first_row, **options)
    try:
        return sets, evidence_of(
            batch, predictor.classes, len(sets), predictor.rule.needs_one_answer
        )
    except InputError as error:
        raise located(error, batch, first_row) from None


def measure_batch(
    predictor: Predictor, batch: Batch, tally: Tally, **options: Any
) -> tuple[LabelSets, Evidence]:
    first_row = tally.total("rows")
    sets, evidence = predicted(predictor, batch, first_row, **options)
    try:
        tally.add(sets, evidence)
    except InputError as error:
        raise located(error, batch, first_row, predictor.classes) from None
    return sets, evidence
