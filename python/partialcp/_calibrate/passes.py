"""From passes over the data to calibrations."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from partialcp import _core
from partialcp._calibrate.review import NO_ROWS, review, warn_of_unlabelled
from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import CHANGED, Request, Totals
from partialcp._errors import InputError
from partialcp._predict.calibration import Calibration, calibration_of
from partialcp._predict.predictor import Predictor
from partialcp._rules.rule import Passes

#: Reads all the rows once. It may return None if there are none.
RunPass = Callable[[Request], Totals | None]


def calibrate_in_passes(settings: Settings, run_pass: RunPass, first: Request) -> list[Calibration]:
    totals = run_pass(first)
    if totals is None:
        raise InputError(NO_ROWS)
    findings = review(totals, settings)
    classes, found = totals.classes, totals.groups

    def repeat(plan: _core.Plan) -> Any:
        if (later := run_pass(Request(first.memory, plan, classes, found, findings.top_k))) is None:
            raise InputError(CHANGED)
        return later.summary

    passes = Passes(totals.summary, classes.labels, found or [None], findings.top_k, repeat)
    cuts, rows, effective_rows = settings.rule.solve(passes, settings.goal)
    if findings.unlabelled:
        warn_of_unlabelled(totals, passes.groups, rows, settings)
    if effective_rows is not None:
        findings = findings._replace(effective_rows=effective_rows)
    groups, references = None, None
    if settings.p_values:
        references = [totals.summary.sorted_fits(group) for group in range(len(rows))]
    if found:
        order = group_order(found)
        groups, rows, cuts = tuple(found[c] for c in order), [rows[c] for c in order], cuts[order]
        references = references and [references[code] for code in order]
    shared = settings.rule, settings.goal.score, classes, findings, groups, tuple(rows)
    return [
        calibration_of(Predictor(alpha, *shared, cuts[:, index], references))
        for index, alpha in enumerate(settings.goal.alphas)
    ]


def group_order(groups: Sequence[Hashable]) -> list[int]:
    """By name, so that no result depends on which chunk came first."""
    keys = [
        (group if isinstance(group, int | float) else math.inf, repr(group)) for group in groups
    ]
    return sorted(range(len(groups)), key=keys.__getitem__)
