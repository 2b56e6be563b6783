"""Passes over the rows, and from their totals to calibrations."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from partialcp import _core
from partialcp._calibrate.narrow import locate_among_given, narrow
from partialcp._calibrate.review import NO_ROWS, differences, review, warn_of_unlabelled
from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import CHANGED, Request, Totals
from partialcp._certify import count_guesses
from partialcp._errors import InputError, collected_warnings
from partialcp._inputs.batch import Batch, Place, as_chunk
from partialcp._inputs.device_blocks import device_blocks, is_large_on_device
from partialcp._inputs.prepared import prepare
from partialcp._predict.calibration import Calibration
from partialcp._rules.findings import Findings
from partialcp._rules.rule import Passes, Scan

#: So many rows place a threshold within a few thousandths of the ranks, if they come in no order.
ROWS_BEFORE_GUESS = 1 << 19

#: Each call gives a fresh iterator over the same chunks.
Chunks = Callable[[], Iterable[Any]]
#: A batch's totals, and where it lies.
Summarised = tuple[Totals, Place]
Summarise = Callable[[Batch], Summarised]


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
    min_conformities, rows = settings.rule.solve(passes, settings.goal)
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
        min_conformities = min_conformities[order]
    references = None
    if settings.p_values:
        references = [totals.summary.sorted_conformities(code) for code in order]
    return [
        Calibration._of(
            _alpha=alpha,
            _rule=settings.rule,
            _score=settings.goal.score,
            _classes=totals.classes,
            _findings=findings,
            _groups=groups,
            _rows=tuple(rows[code] for code in order),
            _min_conformities=min_conformities[:, index],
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


def in_memory(batch: Batch, settings: Settings) -> Source:
    """Returns passes over one batch, which is converted only once."""
    if is_large_on_device(batch.proba):
        return seen_once(device_blocks(batch), settings)
    prepared = prepare(batch, settings.classes)
    scan = narrow(prepared, settings, Request("array"))

    def run_pass(request: Request) -> Totals:
        rows = narrow(prepared, settings, request) if request.fills_unannotated else scan
        return _total_scan(rows, settings, request)

    # A sample of the rows gives a plan that nearly always needs just one pass.
    plan = None
    if not (settings.p_values or settings.for_gate):
        plan = settings.rule.bracket(scan, settings.goal)
    return Source(run_pass, Request("array", plan))


def in_chunks(chunks: Chunks, settings: Settings) -> Source:
    """Returns passes that each read the chunks again, in flat memory."""
    return Source(lambda request: total_chunks(chunks(), settings, request), Request("stream"))


def seen_once(chunks: Iterable[Any], settings: Settings) -> Source:
    """Reads rows that are too costly to make again, and keeps what a `Calibrator` keeps."""
    totals = total_chunks(chunks, settings, Request("everything"))
    return Source(lambda request: totals, Request("everything"))


def total_chunks(
    chunks: Iterable[Any],
    settings: Settings,
    request: Request,
    first_row: int = 0,
    total: Totals | None = None,
) -> Totals | None:
    """Adds the chunks to `total`, or to new totals. Returns None if there are no rows."""

    def summarise_each(summarise: Summarise) -> Iterator[Summarised]:
        n_rows = first_row
        for chunk in chunks:
            batch = as_chunk(chunk, n_rows)
            if _is_empty(batch.proba) and (batch.candidates is None or _is_empty(batch.candidates)):
                continue
            part, place = summarise(batch)
            n_rows += part.n_rows
            yield part, place

    return total_batches(summarise_each, settings, request, total)


def total_batches(
    summarise_each: Callable[[Summarise], Iterable[Summarised]],
    settings: Settings,
    request: Request,
    total: Totals | None = None,
) -> Totals | None:
    """Adds up a pass. `summarise_each` applies a function to every batch, and keeps their order.

    The first batch settles the classes. Those after it may be summarised side by side.
    """

    def summarise(batch: Batch) -> Summarised:
        known = request
        if total is not None:
            known = request._replace(
                classes=total.classes, top_k=total.findings.top_k, id_sample=total.id_sample
            )
        prepared = prepare(batch, known.classes or settings.classes)
        return _total_scan(narrow(prepared, settings, known), settings, known), batch._place

    may_guess = request.memory == "stream" and request.plan is None and not settings.for_gate
    with collected_warnings() as warnings:
        for part, place in summarise_each(summarise):
            if total is None:
                total = part
            else:
                try:
                    total.merge(part)
                except InputError as error:
                    raise place.locate(error) from None
            if may_guess and total.n_rows >= ROWS_BEFORE_GUESS:
                settings.rule.anticipate(total.summary, settings.goal)
                may_guess = False
    if total is not None and warnings:
        total.hold(warnings)
    return total


def _total_scan(scan: Scan, settings: Settings, request: Request) -> Totals:
    """Makes one pass over a batch's rows."""
    memory = "everything" if settings.p_values else request.memory
    try:
        if settings.for_gate:
            summary = count_guesses(scan, covers_any=settings.rule.promised == "any")
        else:
            summary = settings.rule.summarise(scan, settings.goal, memory, request.plan)
    except InputError as error:
        raise locate_among_given(scan, error) from None
    return Totals.of(scan, summary, settings, request)


def _is_empty(rows: Any) -> bool:
    shape = getattr(rows, "shape", None)
    if shape is not None:
        return bool(shape) and shape[0] == 0
    return hasattr(rows, "__len__") and len(rows) == 0
