"""Everything that a report shows, from one pass over the rows and one over the calibration's."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from partialcp import _core
from partialcp._errors import AssumptionError, InputError
from partialcp._inputs import set_forms
from partialcp._inputs.agreement import Coincidences
from partialcp._inputs.batch import Batch, as_chunk
from partialcp._inputs.core_rows import require_rows
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.matrix import Matrix
from partialcp._inputs.prepared import Prepared
from partialcp._inputs.sampling import RowSample, SampledColumns
from partialcp._inputs.vectors import as_numbers
from partialcp._inputs.votes import Votes
from partialcp._measure.evaluation import Evaluation, summarise
from partialcp._measure.facts import RowFacts, facts_of
from partialcp._measure.measuring import measure_batch, predicted
from partialcp._measure.report import ambiguity
from partialcp._measure.report.shift import Shift, compare_outputs, share_rows
from partialcp._measure.tally import Tally
from partialcp._measure.verdict import SHIFT, Verdict, judge
from partialcp._native import Array, Ragged, Rows
from partialcp._predict.calibration import Calibration
from partialcp._predict.fitted import Predicting
from partialcp._rules.max import Max

_SAMPLED_ROWS = 100_000
# Whole rows of outputs are kept only up to this many cells, or else this many rows.
_SAMPLED_CELLS = 1 << 22
_FEWEST_WHOLE_ROWS = 500
# Not that of `Verification`, whose sample's rows would be the very rows with labels.
_SEED = 0x5EED_0F_7E57
SAME_ROWS = "the rows to test include calibration rows, which cannot test the promise; use new ones"


class Study(NamedTuple):
    calibration: Calibration
    confidence: float
    tally: Tally
    evaluation: Evaluation
    verdict: Verdict
    n_sampled: int
    pairs: list[ambiguity.Pair]
    gain: ambiguity.Gain | None
    #: Whether the gain's candidates are those of the calibration rows, or else of the tested.
    gain_on_calibration: bool
    shift: Shift | None
    #: Krippendorff's alpha of the tested rows' votes, or else of the calibration rows'; or NaN.
    agreement: float

    @property
    def alarms(self) -> tuple[str, ...]:
        if self.shift and self.shift.findings():
            return (*self.verdict.alarms, "shift")
        return self.verdict.alarms


def study(
    calibration: Calibration,
    batches: Iterable[Batch],
    calibration_batches: Iterable[Batch] | None = None,
    *,
    verified_at_random: bool = False,
    confidence: float = 0.95,
    **options: Any,
) -> Study:
    """Reads all the rows. `options` are those of `Calibration.predict`."""
    tally = Tally(calibration._rule, verified_at_random, options.get("threads"))
    tested = _Samples(calibration)
    before = _Samples(calibration)
    predicting = Predicting(**options)
    for batch in batches:
        if not batch._place.is_whole:
            batch = as_chunk(batch, tested.n_rows)
        prepared = calibration._prepare(batch)
        tested.offer(prepared, *measure_batch(calibration, prepared, tally, predicting))
    evaluation = summarise(tally, confidence)
    # With a seed of their own, these rows use up none of the calibration's draws.
    predicting = predicting._replace(seed=calibration._score.seed)
    for batch in calibration_batches or ():
        try:
            prepared = calibration._prepare(as_chunk(batch, before.n_rows))
            sets = predicted(calibration, prepared, predicting)
            facts = facts_of(prepared.batch, prepared.join, prepared.classes, len(sets), Max())
            before.offer(prepared, sets, facts)
        except InputError as error:
            row = "" if error.row is None else f", row {error.row}"
            place = error.place or f"calibration_rows{row}"
            raise InputError(error.problem, error.row, error.column, place) from None
    if calibration_batches is not None and not before.n_rows:
        raise InputError("there are no calibration rows; check the filter or path that gave them")
    outputs = tested.outputs.held()
    shift = None
    if before.n_rows:
        earlier = before.outputs.held()
        max_weight = calibration._rule.max_weight
        if share_rows(earlier["confidence"], outputs["confidence"]):
            raise AssumptionError(SAME_ROWS)
        level = SHIFT * (1 - confidence)
        shift = compare_outputs(earlier, outputs, calibration._classes.count, max_weight, level)
    whole = tested.whole.held()
    annotated = before.whole.held()
    if not tally.labels_estimate:
        whole.pop("labels", None)
    if tally.outside:  # What the candidates alone would give is then no bound.
        whole.pop("candidates", None)
        annotated = {}
    on_calibration = "candidates" in annotated and not calibration._rule.weighs_rows
    agreement = tested.coincidences.alpha
    return Study(
        calibration=calibration,
        confidence=confidence,
        tally=tally,
        evaluation=evaluation,
        verdict=judge(calibration, tally, confidence),
        n_sampled=len(outputs["best"]),
        pairs=ambiguity.frequent_pairs(
            outputs["sets"][outputs["size"] <= ambiguity.LARGEST_PAIRED]
        ),
        gain=ambiguity.verifying_gain(calibration, annotated if on_calibration else whole, whole),
        gain_on_calibration=on_calibration,
        shift=shift,
        agreement=before.coincidences.alpha if math.isnan(agreement) else agreement,
    )


def could_gain(calibration: Calibration) -> bool:
    """Returns whether the calibration stands in for true labels that it does not have."""
    return not (calibration._findings.precise or calibration._rule.needs_one_answer)


class _Samples:
    """A summary of many of a source's rows, and all that is known of fewer."""

    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self.n_rows = 0
        self.coincidences = Coincidences()
        self.outputs = RowSample(_SAMPLED_ROWS, _SEED)
        fitting = _SAMPLED_CELLS // calibration._classes.count
        self.whole = RowSample(int(np.clip(fitting, _FEWEST_WHOLE_ROWS, _SAMPLED_ROWS)), _SEED)

    def offer(self, prepared: Prepared, sets: LabelSets, facts: RowFacts) -> None:
        calibration = self._calibration
        batch, _, classes, matrix = prepared
        if isinstance(batch.candidates, Votes):
            self.coincidences = self.coincidences.add(batch.candidates._aligned(classes)._matrix)
        weights = None
        if batch.sample_weight is not None:
            weights = as_numbers(batch.sample_weight, "sample_weight")
            require_rows(len(sets), len(weights), "sample_weight")

        def outputs(rows: Array) -> SampledColumns:
            best, confidence = _best(calibration, matrix.take(rows))
            taken = sets[rows]
            columns = {"best": best, "confidence": confidence, "size": taken.sizes}
            columns["sets"] = _small(taken)
            return columns if weights is None else columns | {"sample_weight": weights[rows]}

        def whole(rows: Array) -> SampledColumns:
            columns = {"values": matrix.take(rows).dense()}
            if facts.candidates is not None:
                taken = set_forms.take(facts.candidates, rows)
                columns["candidates"] = LabelSets._of(taken, calibration._classes).to_scipy()
            if facts.labels is not None:
                columns["labels"] = facts.labels[rows]
            return columns

        self.outputs.add(len(sets), outputs)
        if could_gain(calibration) and not calibration._findings.top_k:
            self.whole.add(len(sets), whole)
        self.n_rows += len(sets)


def _best(calibration: Calibration, matrix: Matrix) -> tuple[Array, Array]:
    """Returns each row's best class, and its probability or else minus its score."""
    score = calibration._score
    plain = replace(score, name="lac" if score.sums_to_one else score.name, seed=None)
    scoring = plain.native(False, matrix.sum_tolerance)
    rows = Rows(matrix.native())
    indices, offsets = _core.predict_ragged(rows, scoring, np.array([np.inf]), False, False, None)
    best = Ragged(indices[offsets[:-1]], None, matrix.n_columns)
    return best.indices, _core.candidate_conformities(rows._replace(candidates=best), scoring, None)


def _small(sets: LabelSets) -> Any:
    """Returns compressed rows, in which each large set is left empty."""
    from scipy.sparse import csr_array

    small = sets.sizes <= ambiguity.LARGEST_PAIRED
    kept = sets[small].to_scipy()
    offsets = set_forms.offsets_of(sets.sizes * small)
    return csr_array((kept.data, kept.indices, offsets), (len(sets), sets.n_classes))
