"""Passes over rows that are on this machine: in memory, in chunks, or seen only once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from partialcp._calibrate.narrow import locate_among_given, narrow
from partialcp._calibrate.passes import Source
from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import Request, Totals
from partialcp._certify.doubts import count_guesses
from partialcp._errors import InputError, collected_warnings
from partialcp._inputs.batch import Batch, as_chunk
from partialcp._inputs.device_blocks import device_blocks, is_large_on_device
from partialcp._inputs.prepared import prepare
from partialcp._rules.rule import Scan

#: So many rows place a threshold within a few thousandths of the ranks, if they come in no order.
ROWS_BEFORE_GUESS = 1 << 19

#: Each call gives a fresh iterator over the same chunks.
Chunks = Callable[[], Iterable[Any]]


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
    may_guess = request.memory == "stream" and request.plan is None and not settings.for_gate
    with collected_warnings() as warnings:
        for chunk in chunks:
            batch = as_chunk(chunk, first_row)
            if _is_empty(batch.proba) and (batch.candidates is None or _is_empty(batch.candidates)):
                continue
            if total is not None:
                request = request._replace(classes=total.classes, top_k=total.findings.top_k)
            prepared = prepare(batch, request.classes or settings.classes)
            part = _total_scan(narrow(prepared, settings, request), settings, request)
            if total is None:
                total = part
            else:
                try:
                    total.merge(part)
                except InputError as error:
                    raise batch._place.locate(error) from None
            first_row += part.n_rows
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
    is_first_pass = request.classes is None or request.plan is None
    return Totals.of(scan, summary, settings, sampled=is_first_pass)


def _is_empty(rows: Any) -> bool:
    shape = getattr(rows, "shape", None)
    if shape is not None:
        return bool(shape) and shape[0] == 0
    return hasattr(rows, "__len__") and len(rows) == 0
