"""Calibration on a `Table`."""

from __future__ import annotations

import logging
from collections.abc import Collection
from functools import partial
from typing import Any

from partialcp._calibrate.passes import Source, calibrate_source, seen_once, total_batches
from partialcp._calibrate.settings import Settings, make_settings
from partialcp._calibrate.totals import Request
from partialcp._checks import Rate, Rates, as_flag
from partialcp._errors import ADVICE, InputError, Keyword, Message
from partialcp._inputs.batch import Batch
from partialcp._inputs.votes import Votes
from partialcp._predict.calibration import Calibration
from partialcp._rules import RULES, takers
from partialcp.io._batch import FOR_ROW_WEIGHTS
from partialcp.io._rows import TableRows

WEIGHTS_NEED_THEIR_RULE = Message(
    Keyword("weights"), " needs ", Keyword("rule", "weighted"), "; ", FOR_ROW_WEIGHTS
)


def calibrate_table(
    given: Batch, alpha: Rate | Rates, options: dict[str, Any], unread: Collection[str] = ()
) -> Calibration | list[Calibration]:
    """Works as `calibrate` does. `given` holds the table, and the fields beside it."""
    if options.get("score") is None:
        options = options | {"score": _default_score(given.proba, options)}
    rows, options = table_to_calibrate(given, options, unread)
    settings = make_settings(alpha, **options)
    rows.keeps_first_batch = ADVICE.isEnabledFor(logging.INFO)
    calibrations = calibrate_source(table_source(rows, settings), settings)
    if rows.first_batch is not None:
        from partialcp._calibrate.advice import log_advice

        log_advice(rows.first_batch, settings)
    return settings.as_asked(calibrations)


def _default_score(table: Any, options: dict[str, Any]) -> str:
    """Returns a model's best score where sets must hold all the candidates, and else `lac`."""
    rule = RULES.get(options.get("rule", "max"))
    holds_all = rule is not None and rule.promised == "candidates" and options.get("cover") != "any"
    is_verified = table._truth is not None or options.get("verified_at_random")
    if table._model is not None and holds_all and not is_verified:
        return str(table._model.best_score)
    return "lac"


def table_to_calibrate(
    given: Batch, options: dict[str, Any], unread: Collection[str] = (), *, keeps_ids: bool = False
) -> tuple[TableRows, dict[str, Any]]:
    """Returns the table's rows, and the keywords of `calibrate` as the table completes them."""
    table = given.proba
    logits = as_flag(options.get("logits", False), "logits") or table._keywords["logits"]
    classes = table._keywords["classes"] if options.get("classes") is None else options["classes"]
    score = options.get("score")
    if table._model is not None and (logits or classes is not None or score == "precomputed"):
        problem = "the model gives probabilities of its own classes; drop "
        keywords = Keyword("logits", True), ", ", Keyword("classes"), " and "
        raise InputError(Message(problem, *keywords, Keyword("score", "precomputed")))
    if table._truth is not None and (given.verified is not None or table._keywords.get("verified")):
        both = Keyword("truth"), " and ", Keyword("verified")
        raise InputError(Message(*both, " both give true labels; drop one"))
    rule = options.get("rule", "max")
    if table._keywords["weights"] and "weights" not in unread and rule not in takers("weights"):
        raise InputError(WEIGHTS_NEED_THEIR_RULE)

    is_joined = isinstance(given.candidates, Votes) or table._truth is not None
    is_randomised = options.get("randomized") or options.get("seed") is not None
    # A Dask data frame may give its rows in another order each time.
    if is_joined and not (is_randomised or keeps_ids or table._frame is not None):
        unread = [*unread, "ids"]  # The join reads and checks them.
    rows = TableRows.to_calibrate(given, unread, logits=logits, classes=classes)
    options = options | {"logits": logits, "classes": None}
    if table._truth is not None:
        options["verified_at_random"] = rows.verified_at_random
    rows.score = options.get("score") or "lac"
    return rows, options


def table_for_gate(given: Batch, options: dict[str, Any]) -> tuple[TableRows, dict[str, Any]]:
    """As `table_to_calibrate`. Groups are not read unasked, and the gate refuses named ones."""
    rows, options = table_to_calibrate(given, options, ["group", "weights"])
    named = given.proba._keywords
    refused = {"groups": named["group"], "sample_weight": named.get("sample_weight")}
    return rows, refused | options


def table_source(rows: TableRows, settings: Settings) -> Source:
    """Returns passes over the table, here or on its cluster."""
    if rows.table._scheduler is not None:
        from partialcp._calibrate.cluster import table_on_cluster

        return table_on_cluster(rows, settings, rows.table._scheduler)
    # Running a model again would cost far more than keeping a value per row.
    if rows.table._model is not None:
        return seen_once(rows.batches(), settings)
    summarise_each = partial(rows.map, threads=settings.threads)
    return Source(partial(total_batches, summarise_each, settings), Request("stream"))
