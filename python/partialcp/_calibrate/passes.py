"""From passes over the data to calibrations."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from partialcp import _core
from partialcp._calibrate.review import NO_ROWS, differences, review, warn_of_unlabelled
from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import CHANGED, Request, Totals
from partialcp._errors import InputError
from partialcp._predict.calibration import Calibration
from partialcp._rules.findings import Findings
from partialcp._rules.rule import Passes


class Source(NamedTuple):
    """A way to read all the rows: in memory, in chunks or on a cluster."""

    #: Makes one pass. It may return None if there are no rows.
    run_pass: Callable[[Request], Totals | None]
    first: Request


def first_pass(source: Source, settings: Settings) -> tuple[Totals, Request, Findings]:
    """Reads all the rows. Returns their totals, how they had to be read, and their review."""
    request = source.first
    totals = source.run_pass(request)
    if totals is None:
        raise InputError(NO_ROWS)
    # Rows that are seen only once cannot be read in another way, and the review refuses them.
    if len(totals.may_leak) > 1:
        request = request._replace(may_leak=True)
        totals = source.run_pass(request) or totals
    if settings.fills_unlabelled and totals.findings.unannotated and differences(totals, settings):
        request = request._replace(plan=None, fills_unannotated=True)
        totals = source.run_pass(request) or totals
    return totals, request, review(totals, settings)


def calibrate_source(source: Source, settings: Settings) -> list[Calibration]:
    """Returns a calibration for each alpha, after as many passes as the rule needs."""
    totals, request, findings = first_pass(source, settings)
    if findings.verified == totals.n_kept and not settings.keeps_miss_rate:
        settings = settings.without_miss_rate()
    known = request._replace(classes=totals.classes, groups=totals.groups, top_k=findings.top_k)

    def repeat(plan: _core.Plan) -> Any:
        later = source.run_pass(known._replace(plan=plan))
        if later is None:
            raise InputError(CHANGED)
        return later.summary

    passes = Passes(totals.summary, totals.classes, totals.groups or [None], repeat, findings)
    cuts, rows = settings.rule.solve(passes, settings.goal)
    if findings.unlabelled:
        warn_of_unlabelled(totals, rows, settings)
    if settings.rule.max_weight is not None:
        sums = zip(totals.summary.counts(), totals.summary.squared_weights(), strict=True)
        effective_rows = math.fsum(weight**2 / squares for (_, weight), squares in sums if squares)
        findings = findings._replace(effective_rows=effective_rows)

    groups = None
    order = [0]
    if totals.groups:
        order = group_order(totals.groups)
        groups = tuple(totals.groups[code] for code in order)
        cuts = cuts[order]
    references = None
    if settings.p_values:
        references = [totals.summary.sorted_fits(code) for code in order]
    return [
        Calibration._of(
            _alpha=alpha,
            _rule=settings.rule,
            _score=settings.goal.score,
            _classes=totals.classes,
            _findings=findings,
            _groups=groups,
            _rows=tuple(rows[code] for code in order),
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
