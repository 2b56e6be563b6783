"""The study, as what the template shows."""

from __future__ import annotations

import math
import platform
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
import scipy

from partialcp import _core
from partialcp._audit.audit import Audit
from partialcp._measure import words
from partialcp._measure.report import charts
from partialcp._measure.report.ambiguity import LARGEST_PAIRED
from partialcp._measure.report.study import Study, could_gain
from partialcp._measure.tables import audit_cells, printable
from partialcp._measure.verdict import BOUNDS, SliceTest

#: How many of a breakdown's slices show at once, and how many more on request.
_SHOWN = 12
_FOLDED = 188
_CHARTED_FROM = 40
_MOVERS = 6


class SliceRow(NamedTuple):
    """A slice. Its bar spans the interval, or the two bounds."""

    name: str
    rows: int
    mean_size: float | None
    rate: str
    point: float | None
    start: float
    end: float
    low: bool


class Breakdown(NamedTuple):
    test: SliceTest
    rows: list[SliceRow]
    chart: str | None


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": words.percent,
        "name": words.short_name,
        "number": "{:,}".format,
        "size": "{:,.2f}".format,
        "chance": lambda p: "p\xa0<\xa00.001" if p < 0.001 else f"p\xa0=\xa0{p:.2g}",
    }
    environment.tests["known"] = math.isfinite
    return environment.get_template(name)


def render(
    found: Study, said: words.Explanation, settings: Mapping[str, object], annotators: Any
) -> str:
    calibration = found.calibration
    tests = found.verdict.tests
    target = 1 - found.calibration.alpha
    by_size = found.tally.column("size", "rows")
    return _template("page.html").render(
        headline=said.headline,
        **found._asdict(),
        said=said,
        alarms=found.alarms,
        target=target,
        classes=calibration._classes.labels,
        breakdowns=[_breakdown(test, target, found) for test in tests if test.kind != "overall"],
        n_shown=_SHOWN,
        annotators=annotators and annotators[: _SHOWN + _FOLDED].to_pylist(),
        n_annotators=annotators and len(annotators),
        untested_groups=_untested_groups(found),
        words=words,
        size_chart=charts.set_sizes(by_size),
        size_at={
            q: int(np.searchsorted(by_size.cumsum(), q * by_size.sum() / 100)) for q in (50, 90)
        },
        largest_paired=LARGEST_PAIRED,
        paired_share=by_size[: LARGEST_PAIRED + 1].sum() / by_size.sum(),
        could_gain=could_gain(calibration),
        shifted=_shift(found),
        settings=_settings(found, settings),
    )


def render_audit(job: Audit, command: str | None) -> str:
    progress = job.progress
    design = job._job.design
    settings = {
        "error": f"{job.error:g}",
        "budget": design.budget or "none: the whole table is labelled",
        "delta": f"{float(design.delta):g}",
        "seed": design.seed,
        "command": command,
    }
    headline = f"{progress['accepted_share']:.1%} of the labels are accepted unseen"
    if progress["rows_left"]:
        headline += f", and {progress['rows_left']:,} rows are left to check"
    by_class = job.by_class()
    return _template("audit.html").render(
        headline=headline,
        progress=progress,
        agreement=job._job.sample.agreement,
        guarantee=job.guarantee,
        chart=charts.address_of(job.plot),
        by_class=audit_cells(by_class, _SHOWN + _FOLDED),
        n_classes=len(by_class),
        settings=_with_versions(settings),
    )


def _breakdown(test: SliceTest, target: float, found: Study) -> Breakdown:
    slices = test.slices
    rates = test.at_best
    is_estimate = test.estimate != BOUNDS
    values = rates.values
    order = words.worst_first(test)
    starts, ends = (
        rates.intervals(found.confidence) if is_estimate else (test.at_worst.values, values)
    )
    order = order[test.testable[order]]
    rows = [
        SliceRow(
            name=words.short_name(slices.keys[at]),
            rows=round(float(rates.trials[at] if is_estimate else slices.rows[at])),
            mean_size=None if math.isnan(size := slices.mean_size[at]) else float(size),
            rate=words.rate_of(test, at),
            point=float(values[at]) if is_estimate else None,
            start=float(starts[at]),
            end=float(ends[at]),
            low=bool(test.low[at]),
        )
        for at in order[: _SHOWN + _FOLDED].tolist()
    ]
    what = words.TITLES[test.estimate] if is_estimate else "upper bound on coverage"
    points = rates.trials[order], values[order], test.low[order]
    chart = charts.all_slices(*points, target, what) if len(order) >= _CHARTED_FROM else None
    return Breakdown(test, rows, chart)


def _untested_groups(found: Study) -> list[tuple[object, int, float]]:
    """Lists the groups with the largest sets, if their coverage is unknown."""
    if any(test.kind == "group" for test in found.verdict.tests):
        return []
    keys, rows, sizes, _ = found.tally.slices("group")
    return [(keys[at], int(rows[at]), sizes[at]) for at in np.argsort(-sizes)[:_SHOWN]]


def _shift(found: Study) -> dict[str, Any]:
    shift = found.shift
    if shift is None:
        return {}
    given = found.calibration.score == "precomputed"
    values = [-side if given else side for side in shift.confidence]
    before, after = (counts / counts.sum() for counts in shift.best)
    movers = np.argsort(-np.abs(after - before), kind="stable")[:_MOVERS]
    what = "score of the best class" if given else "probability of the best class"
    return {
        "chart": charts.confidence(values[0], values[1], what),
        "what": what,
        "medians": [float(np.median(side)) for side in values],
        "movers": [(at, before[at], after[at]) for at in movers.tolist() if before[at] + after[at]],
    }


def _settings(found: Study, given: Mapping[str, object]) -> dict[str, str]:
    calibration = found.calibration
    score = calibration._score
    several = calibration._min_conformities.size > 1
    keywords = (calibration._rule.keywords() | {"class_groups": None}).items()
    settings = {
        "rule": calibration.rule,
        "alpha": f"{calibration.alpha:g}",
        **{k: v if isinstance(v, str | bool) else f"{float(v):g}" for k, v in keywords if v},
        "score": score.name,
        **{"logits": score.logits or None, "penalty": score.penalty, "k_reg": score.k_reg},
        **{"seed of the calibration": score.seed, "top k": calibration._findings.top_k},
        f"largest of {calibration._min_conformities.size:,} thresholds"
        if several
        else "threshold": calibration.threshold,
        "calibration rows": f"{calibration.n_rows:,}",
        "verified_at_random": found.tally.verified_at_random,
        "confidence": f"{found.confidence:g}",
        **given,
    }
    return _with_versions(settings)


def _with_versions(settings: Mapping[str, object]) -> dict[str, str]:
    settings = {
        **settings,
        "versions": f"partialcp {_core.VERSION}, Python {platform.python_version()}, NumPy "
        f"{np.__version__}, SciPy {scipy.__version__}, Matplotlib {matplotlib.__version__}",
    }
    return {name: printable(value) for name, value in settings.items() if value is not None}
