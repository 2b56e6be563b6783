"""A calibration's sets, or a gate's answers, on batches of rows, counted as they pass."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from partialcp._checks import as_threads
from partialcp._inputs.batch import Batch
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.prepared import Prepared
from partialcp._measure.facts import RowFacts
from partialcp._measure.tally import Tally
from partialcp._predict.calibration import Calibration
from partialcp._predict.fitted import Fitted, Predicting

if TYPE_CHECKING:
    from partialcp.io._rows import TableRows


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


def rows_to_test(calibration: Calibration, given: Batch, also: Collection[str] = ()) -> TableRows:
    """Returns a table's rows with all that is known of their labels, and the roles in `also`."""
    from partialcp._predict.rows import rows_to_predict

    roles = ["label", "candidates", *also]
    if given.proba._keywords["group"]:
        roles.append("group")
    if calibration._rule.takes("weights"):
        roles.append("weights")
    if isinstance(given.verified, str):
        given = replace(given, proba=given.proba._with(label=given.verified), verified=None)
    rows = rows_to_predict(calibration, given, also=roles)
    rows.must_be_unseen = True
    rows.annotated_only = True
    return rows


def tally_table(
    fitted: Sequence[Fitted], given: Batch, options: Predicting, verified_at_random: bool = False
) -> list[Tally]:
    """Measures calibrations that share a score, in one pass over a table."""
    calibration = fitted[0]._calibration
    rows = rows_to_test(calibration, given)
    at_random = verified_at_random or rows.verified_at_random
    tallies = [Tally(each._calibration._rule, at_random, options.threads) for each in fitted]
    for batch in rows.batches(as_threads(options.threads)):
        prepared = calibration._prepare(batch)
        for each, tally in zip(fitted, tallies, strict=True):
            measure_batch(each, prepared, tally, options)
    return tallies
