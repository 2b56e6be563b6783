"""A calibration's sets on batches of rows, counted as they pass."""

from __future__ import annotations

from partialcp._inputs.batch import Batch
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.prepared import Prepared
from partialcp._measure.facts import RowFacts
from partialcp._measure.tally import Tally
from partialcp._predict.calibration import Fitted, Predicting


def measure_batch(
    fitted: Fitted, prepared: Prepared, tally: Tally, options: Predicting
) -> tuple[LabelSets, RowFacts]:
    """Predicts and counts a batch."""
    sets = predicted(fitted, prepared, options)
    return sets, tally.measure(sets, prepared.batch, prepared.join)


def predicted(fitted: Fitted, prepared: Prepared, options: Predicting) -> LabelSets:
    """Returns sets that the candidates do not narrow. Groups may be only for the breakdown."""
    batch = prepared.batch
    groups = None if fitted._calibration._groups is None else batch.groups
    outputs = Batch(
        batch.proba, groups=groups, ids=batch.ids, draws=batch.draws, _place=batch._place
    )
    return fitted._sets(prepared._replace(batch=outputs), options)
