"""From keywords and rows to a gate."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from partialcp import _core
from partialcp._calibrate.passes import Source, first_pass, in_chunks, in_memory, seen_once
from partialcp._calibrate.review import warn_of_unlabelled
from partialcp._calibrate.settings import Settings, make_settings
from partialcp._checks import Rate, one_of
from partialcp._errors import InputError, Keyword, Message, warn
from partialcp._gate.cuts import ErrorBound, walk_cuts
from partialcp._gate.gate import Gate
from partialcp._inputs.arrays import is_table
from partialcp._inputs.batch import Batch
from partialcp._native import Array
from partialcp._predict.calibration import Calibration

_KEYWORDS = {"classes", "logits", "cover", "verified_at_random", "unlabelled", "check", "threads"}
_NOT_PROVED = {
    "miss_rate": "the rows that lack the truth may all be among the accepted ones",
    "sample_weight": "its test needs rows that are like the new ones",
}


def calibrate_gate(
    proba: Any,
    candidates: Any = None,
    error: Rate = 0.05,
    *,
    delta: Rate = 0.05,
    rule: str = "max",
    ids: Any = None,
    verified: Any = None,
    **options: Any,
) -> Gate:
    """Finds the confidence above which the model's best label is wrong at most `error` of the time.

    The rows must be i.i.d., and new to the model. Where nothing can be certified, the gate accepts
    nothing and says why.

    Args:
        proba: As in `calibrate`. Or chunks as in `calibrate_chunks`, also as a plain iterator.
        candidates: Candidate sets, `Votes`, acceptable answers or labels, as in `calibrate`.
        error: The bound on the share of wrong labels among the accepted rows.
        delta: The probability, over the calibration rows, with which the bound may fail.
        rule: What a right label is: with `max`, the row's only candidate; with `majority` or
            `consensus`, the label that its annotators chose together, without a tie.
        ids: As in `calibrate`.
        verified: As in `calibrate`.
        **options: `cover`, `verified_at_random`, `unlabelled`, `classes`, `logits`, `check` and
            `threads`, as in `calibrate`.

    Examples:
        >>> gate = partialcp.calibrate_gate(proba, labels, error=0.2)
        >>> gate.accepted_share > 0.5
        True
    """
    if is_table(proba):
        from partialcp._calibrate.tables import table_for_gate, table_source

        given = Batch(proba, candidates, ids=ids, verified=verified)
        rows, options = table_for_gate(given, options)
        settings = gate_settings(error, delta, rule, **options)
        return gate_of(table_source(rows, settings), settings)
    settings = gate_settings(error, delta, rule, **options)
    if not (callable(proba) or isinstance(proba, Iterator)):
        source = in_memory(Batch(proba, candidates, ids=ids, verified=verified), settings)
    elif any(field is not None for field in (candidates, ids, verified)):
        raise InputError("each chunk holds its own candidates, ids and verified labels")
    elif callable(proba):
        source = in_chunks(proba, settings)
    else:
        source = seen_once(proba, settings)
    return gate_of(source, settings)


def gate_settings(error: Rate, delta: Rate = 0.05, rule: str = "max", **options: Any) -> Settings:
    """Checks the keywords of `calibrate_gate`, other than the rows' fields."""
    bound = ErrorBound.of(error, delta)
    for name in sorted(options.keys() - _KEYWORDS, reverse=True):
        if options.pop(name) is not None:
            reason = _NOT_PROVED.get(name, "it has one cut, on the model's confidence")
            raise InputError(Message("a gate takes no ", Keyword(name), f": {reason}; drop it"))
    rule = one_of(rule, ("max", "majority", "consensus"), "gate's rule")
    settings = make_settings(bound.error, rule=rule, delta=bound.delta, **options)
    return replace(settings, for_gate=True)


def gate_of(source: Source, settings: Settings, spare_doubts: Array | None = None) -> Gate:
    """Returns the gate that one pass over the rows certifies.

    For a job's sample, `spare_doubts` are those of other random rows, which have no label.
    """
    totals, _, findings = first_pass(source, settings)
    counts = totals.summary.counts
    bound = ErrorBound(settings.goal.alphas[0], settings.rule.keywords()["delta"])
    # Which of the pilot's rows were verified may depend on the other rows.
    is_impartial = findings.verified_alone or not findings.verified
    if spare_doubts is not None:
        is_impartial = False  # So may which of them the expert has answered.
        edges = _core.gate_edges()
        spare = np.bincount(np.searchsorted(edges, spare_doubts), minlength=len(edges))
        counts["unused"] = counts["unused"] + spare
    trade_off = walk_cuts(bound, is_impartial, **counts)
    if trade_off.certified is None:
        warn(trade_off.why_nothing(bound, settings.rule, findings))
    n_rows = int(counts["right"].sum() + counts["wrong"].sum())
    if findings.unlabelled:
        warn_of_unlabelled(totals, [n_rows], settings)

    gate = Gate.__new__(Gate)
    gate._trade_off = trade_off
    min_confidence = math.inf if trade_off.certified is None else 1 - trade_off.max_doubt
    gate._calibration = Calibration._of(
        _alpha=bound.error,
        _rule=settings.rule,
        _score=settings.goal.score,
        _classes=totals.classes,
        _findings=findings,
        _groups=None,
        _rows=(n_rows,),
        _min_conformities=np.full((1, 1), min_confidence),
    )
    return gate
