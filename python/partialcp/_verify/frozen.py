"""A verification's sample and settings as a folder keeps them, and back."""

from __future__ import annotations

from typing import Any

import numpy as np

from partialcp._calibrate.ranges import Ranges, conformity_ranges
from partialcp._calibrate.settings import Settings
from partialcp._inputs.core_rows import sets_of
from partialcp._inputs.matrix import Matrix
from partialcp._jobs.job import Frozen, without_threshold
from partialcp._native import Draws, Ragged, Rows
from partialcp._rules.rule import Goal
from partialcp._verify.sample import Design, Sample


def freeze(sample: Sample, design: Design, settings: Settings) -> Frozen:
    sets = sets_of(sample.rows)
    draws = sample.rows.draws
    arrays: dict[str, Any] = {
        "outputs": sample.matrix.dense(),
        "positions": sample.positions,
        "ids": sample.ids,
        "groups": sample.ranges.codes,
        "sample_weight": sample.rows.sample_weight,
        "draw_ids": draws and draws.ids,
        "draws": draws and draws.given,
        "budgets": sample.budgets,
        "sizes": sample.sizes,
    }
    if isinstance(sets, Ragged):
        arrays |= {"candidates": sets.indices, "offsets": sets.offsets}
    else:
        arrays["mask"] = sets
    kept = {
        **design._asdict(),
        "p_values": settings.p_values,
        "fills_unlabelled": settings.fills_unlabelled,
        "full_check": settings.full_check,
        "sum_tolerance": sample.matrix.sum_tolerance,
        "fingerprint": sample.fingerprint,
    }
    calibration = without_threshold(settings, sample.classes, sample.findings, sample.groups)
    return Frozen(
        calibration, kept, {name: each for name, each in arrays.items() if each is not None}
    )


def thaw(frozen: Frozen, model_tag: str) -> tuple[Sample, Design, Settings]:
    calibration, kept, arrays = frozen
    classes = calibration._classes
    score = calibration._score
    settings = Settings(
        rule=calibration._rule,
        goal=Goal((calibration._alpha,), score),
        classes=None,
        p_values=kept["p_values"],
        verified_at_random=False,
        fills_unlabelled=kept["fills_unlabelled"],
        many=False,
        full_check=kept["full_check"],
        threads=None,
    )
    outputs = np.ascontiguousarray(arrays["outputs"])
    matrix = Matrix(outputs, len(outputs), classes.count, sum_tolerance=kept["sum_tolerance"])
    draws = None
    if score.seed is not None:
        draws = Draws(score.seed, False, 0, arrays.get("draw_ids"), arrays.get("draws"))
    rows = Rows(outputs, arrays.get("mask"), draws=draws, sample_weight=arrays.get("sample_weight"))
    if "candidates" in arrays:
        sets = Ragged(arrays["candidates"], arrays.get("offsets"), classes.count)
        rows = rows._replace(candidates=sets)
    scoring = score.native(settings.full_check, matrix.sum_tolerance)
    sample = Sample(
        matrix=matrix,
        rows=rows,
        scoring=scoring,
        ranges=Ranges(*conformity_ranges(rows, scoring), arrays["groups"], rows.sample_weight),
        positions=arrays["positions"],
        ids=arrays.get("ids"),
        classes=classes,
        groups=None if calibration._groups is None else list(calibration._groups),
        budgets=arrays["budgets"],
        sizes=arrays["sizes"],
        findings=calibration._findings,
        fingerprint=kept["fingerprint"],
        model_tag=model_tag,
    )
    return sample, Design(kept["budget"], kept["seed"], kept["trust_candidates"]), settings
