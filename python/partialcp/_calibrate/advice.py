"""Tells the user when another rule, or an expert's labels, would give much smaller sets."""

from __future__ import annotations

import copy
from contextlib import suppress
from dataclasses import replace

import numpy as np

from partialcp._calibrate.narrow import narrow
from partialcp._calibrate.passes import calibrate_source, seen_once
from partialcp._calibrate.ranges import Ranges, conformity_ranges, spaced_rows
from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import Request
from partialcp._errors import (
    ADVICE,
    AssumptionError,
    InputError,
    Keyword,
    Message,
    Wording,
    collected_warnings,
)
from partialcp._inputs.batch import Batch
from partialcp._inputs.core_rows import take_rows
from partialcp._inputs.join import Joined
from partialcp._inputs.prepared import Prepared, prepare
from partialcp._inputs.votes import Votes
from partialcp._rules import make_rule

_SAMPLED_ROWS = 20_000


def log_advice(batch: Batch, settings: Settings) -> None:
    """Estimates the gains from one batch of the calibration rows."""
    rule = settings.rule
    advisers = []
    if isinstance(batch.candidates, Votes | Joined) and rule.promised != "panel":
        advisers.append(_following_the_panel)
    if rule.takes("verified") and not (rule.chosen_by or settings.verified_at_random):
        advisers.append(_verifying)
    for adviser in advisers:
        # These rows calibrated, but need not suit the other method.
        with suppress(InputError, AssumptionError), collected_warnings():
            advice = adviser(prepare(batch, settings.classes), settings)
            if advice:
                ADVICE.info(advice)


def _following_the_panel(prepared: Prepared, settings: Settings) -> Message | None:
    batch, join, _, matrix = prepared
    rows = np.arange(matrix.n_rows) if join is None else join.rows
    rows = rows[:: 1 + len(rows) // _SAMPLED_ROWS]
    # A copy forgets its whole table, so the annotators' model is fitted on the sample alone.
    sample = Batch(matrix.take(rows), copy.copy(batch.candidates[rows]))
    sizes = {}
    for name in ("majority", "consensus"):
        panel = replace(settings, rule=make_rule(name), verified_at_random=False)
        calibration = calibrate_source(seen_once([sample], panel), panel)[0]
        sizes[name] = calibration.predict(sample.proba).sizes.mean()
    return Message(
        f"On {len(rows):,} of these rows, the mean set size is {sizes['majority']:.2f} with ",
        Keyword("rule", "majority"),
        f" and {sizes['consensus']:.2f} with ",
        Keyword("rule", "consensus"),
        ". Those rules promise less: sets hold the label that the annotators choose together.",
    )


def _verifying(prepared: Prepared, settings: Settings) -> Message | None:
    scan = narrow(prepared, settings, Request("array"))
    matrix = prepared.matrix if scan.kept is None else prepared.matrix.take(scan.kept)
    if matrix.indices is not None or not matrix.n_rows:
        return None
    chosen = spaced_rows(matrix)
    rows = take_rows(scan.rows, matrix, chosen)
    codes = np.zeros(len(chosen), np.uint32) if rows.groups is None else rows.groups.codes
    worst, best = conformity_ranges(rows._replace(groups=None), scan.scoring)
    bounds = Ranges(worst, best, codes, rows.sample_weight).bounds(
        len(scan.groups or [None]), settings
    )
    return advice_to_verify(*bounds.mean_sizes(matrix.take(chosen), codes, settings))


def advice_to_verify(now: float, best: float) -> Message | None:
    """Suggests verifying, given the mean set sizes under `max` (`now`) and `min` (`best`)."""
    if now < max(1.5 * best, best + 0.5):
        return None
    return Message(
        f"Sets have about {now:.2f} labels. If an expert checks some 200 rows, they could shrink "
        f"towards {best:.2f}, with the same guarantee: see ",
        Wording("partialcp.Verification", "partialcp verify --help"),
        ".",
    )
