"""From passes over the data to calibrations."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from partialcp import _core
from partialcp._calibrate.narrow import locate_among_given
from partialcp._calibrate.review import NO_ROWS, differences, review, warn_of_unlabelled
from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import CHANGED, Request, Totals
from partialcp._errors import InputError
from partialcp._predict.calibration import Calibration
from partialcp._rules.rule import Passes, Scan

#: Reads all the rows once. It may return None if there are none.
RunPass = Callable[[Request], Totals | None]


def calibrate_in_passes(settings: Settings, run_pass: RunPass, first: Request) -> list[Calibration]:
    totals = run_pass(first)
    if totals is None:
        raise InputError(NO_ROWS)
    # Rows that are seen only once cannot be read in another way, and the review refuses them.
    if len(totals.may_leak) > 1:
        totals = run_pass(first := first._replace(may_leak=True)) or totals
    if settings.fills_unlabelled and totals.findings.unannotated and differences(totals, settings):
        totals = run_pass(first := first._replace(plan=None, fills_unannotated=True)) or totals
    findings = review(totals, settings)
    if findings.verified == totals.n_kept and not settings.keeps_miss_rate:
        settings = settings.without_miss_rate()
    classes, found = totals.classes, totals.groups

    def repeat(plan: _core.Plan) -> Any:
        request = first._replace(plan=plan, classes=classes, groups=found, top_k=findings.top_k)
        if (later := run_pass(request)) is None:
            raise InputError(CHANGED)
        return later.summary

    passes = Passes(totals.summary, classes, found or [None], repeat, findings)
    cuts, rows, effective_rows, rule = settings.rule.solve(passes, settings.goal)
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
    return [
        Calibration._of(
            _alpha=alpha,
            _rule=rule or settings.rule,
            _score=settings.goal.score,
            _classes=classes,
            _findings=findings,
            _groups=groups,
            _rows=tuple(rows),
            _cuts=cuts[:, index],
            _references=references,
        )
        for index, alpha in enumerate(settings.goal.alphas)
    ]


def group_order(groups: Sequence[Hashable]) -> list[int]:
    """Orders the groups by name, so that no result depends on which chunk came first."""
    keys = [
        (group if isinstance(group, int | float) else math.inf, repr(group)) for group in groups
    ]
    return sorted(range(len(groups)), key=keys.__getitem__)


def total_scan(scan: Scan, settings: Settings, request: Request) -> Totals:
    """Makes one pass over a batch's rows."""
    memory = "everything" if settings.p_values else request.memory
    try:
        summary = settings.rule.summarise(scan, settings.goal, memory, request.plan)
    except InputError as error:
        raise locate_among_given(scan, error) from None
    is_first_pass = request.classes is None or request.plan is None
    return Totals.of(scan, summary, settings, sampled=is_first_pass)
