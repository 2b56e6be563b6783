"""Measuring prediction sets, and a gate's labels."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from partialcp._certify import CertifiedLabels
from partialcp._checks import as_rate, one_of
from partialcp._errors import InputError, Keyword, Message, brief
from partialcp._gate.gate import Gate
from partialcp._inputs.arrays import is_table, unwrapped
from partialcp._inputs.batch import Batch, as_chunk
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.prepared import pair_rows
from partialcp._inputs.row_names import align_rows
from partialcp._measure.answers import GateEvaluation, as_label_sets, status_of, summarise_answers
from partialcp._measure.evaluation import Evaluation as Evaluation
from partialcp._measure.evaluation import summarise
from partialcp._measure.facts import shared_votes
from partialcp._measure.measuring import tally_table
from partialcp._measure.tally import Tally
from partialcp._measure.verdict import judge
from partialcp._measure.words import explain
from partialcp._predict.calibration import Calibration
from partialcp._predict.fitted import Fitted, Predicting
from partialcp._rules import make_rule

_PER_ROW = ("sets", "labels", "candidates", "groups", "ids")


def evaluate(
    sets: Any,
    labels: Any = None,
    candidates: Any = None,
    *,
    groups: Any = None,
    ids: Any = None,
    verified_at_random: bool = False,
    cover: str = "truth",
    rule: str = "majority",
    class_groups: Mapping[Any, Any] | None = None,
    confidence: float = 0.95,
    threads: int | None = None,
    **predicting: Any,
) -> Any:
    """Measures prediction sets, or a gate's labels, on rows that calibration did not see.

    For rows in files, call `evaluate(calibration, table, votes)` with a `Calibration` or a `Gate`;
    the votes may be left out. That predicts too, in flat memory, and skips the rows that no vote
    names. Labels come from the table, and the result's `status` says if they bear the promise out.

    Args:
        sets: A `LabelSets`, a mask, or the result of `Gate.predict`. Or an iterator over chunks,
            each a tuple `(sets, labels, candidates)` or a dict of those, `groups` and `ids`.
        labels: The true labels, with None or NaN where one is not known; or -1, if that is no
            class.
        candidates: The rows' candidate sets, for the two bounds on coverage. `Votes` also give the
            share of votes that sets hold, and how often they hold the panel's label.
        groups: Each row's group, for `by_group`.
        ids: Each row's id, on which `Votes` are joined. A row that they do not name is left
            out, so the others must be a random sample. One on which all abstained may be any class.
        verified_at_random: Whether the rows that have a label are a random sample. Labels on rows
            that were picked in another way estimate nothing, and only narrow the bounds.
        cover: `truth`; or `any`, where each candidate is an acceptable answer.
        rule: How `Votes` give the panel's label: `majority` or `consensus`.
        class_groups: Each class's group, for `by_class_group`.
        confidence: The level of each interval.
        threads: The most threads to use; one per core by default.
        **predicting: With a table: `allow_empty`, `seed` and `check`, as in `Calibration.predict`.

    Returns:
        An `Evaluation` of sets, or a `GateEvaluation` of labels.

    Raises:
        AssumptionError: If ids, or a named index, show that rows repeat an item.

    Examples:
        >>> evaluation = partialcp.evaluate(calibration.predict(test_proba), test_labels)
        >>> evaluation.coverage > 0.85
        True
    """
    level = float(as_rate(confidence, "confidence"))
    if isinstance(sets, Calibration | Gate):
        if not is_table(labels):
            raise InputError(
                "after a calibration comes a Table; for rows in memory, pass their sets"
            )
        if (cover, rule, class_groups) != ("truth", "majority", None):
            raise InputError("the calibration gives cover, rule and class_groups; drop them")
        given_rows = Batch(labels, candidates, groups=groups, ids=ids)
        options = Predicting(threads=threads, **predicting)
        return _evaluate_table(sets, given_rows, options, verified_at_random, level)
    if is_table(sets):
        raise InputError("a Table holds no sets; call evaluate(calibration, table)")
    if predicting:
        raise TypeError(f"unexpected keyword argument {min(predicting)!r}")
    rule = one_of(rule, ("majority", "consensus"), "panel's rule")
    measured = make_rule(rule, class_groups=class_groups)
    if one_of(cover, ("truth", "any"), "cover") == "any":
        measured = make_rule("max", cover=cover, class_groups=class_groups)
    tally = Tally(measured, verified_at_random, threads)
    chunks = iter([sets])
    fields = {"labels": labels, "candidates": candidates, "groups": groups, "ids": ids}
    if isinstance(sets, Iterator):
        fields = {"candidates": shared_votes(candidates, labels, groups, ids)}
        chunks = sets
    of_gate = False
    n_checked = 0
    for chunk in chunks:
        given = dict.fromkeys(_PER_ROW) | fields
        given |= _fields_of(chunk) if chunks is sets else {"sets": chunk}
        of_gate = isinstance(given["sets"], CertifiedLabels)
        if of_gate and (given["groups"] is not None or class_groups):
            raise InputError("accepted labels have no breakdown; drop groups and class_groups")
        if isinstance(given["sets"], CertifiedLabels):
            n_checked += int(given["sets"].checked.sum())
        batch = batch_of(given | {"sets": _as_label_sets(given["sets"])})
        if chunks is sets:
            batch = as_chunk(batch, tally.total("rows"))
        try:
            paired = pair_rows(batch, look_up_votes=True)
        except InputError as error:
            raise batch._place.locate(error) from None
        tally.measure(batch.proba, *paired)
    return summarise_answers(tally, level, n_checked) if of_gate else summarise(tally, level)


def _evaluate_table(
    fitted: Fitted, given: Batch, options: Predicting, verified_at_random: bool, confidence: float
) -> Evaluation | GateEvaluation:
    calibration = fitted._calibration
    is_gate = fitted is not calibration
    if is_gate and (given.groups is not None or given.proba._keywords["group"]):
        raise InputError(Message("a gate has no breakdown; drop ", Keyword("groups")))
    [tally] = tally_table([fitted], given, options, verified_at_random)
    if is_gate:
        errors = summarise_answers(tally, confidence)
        vars(errors)["_status"] = status_of(errors, calibration, tally)
        return errors
    evaluation = summarise(tally, confidence)
    verdict = judge(calibration, tally, confidence)
    text = str(explain(verdict, calibration, tally, confidence))
    vars(evaluation)["_verdict"] = verdict.status, verdict.alarms, text
    return evaluation


def batch_of(fields: Mapping[str, Any]) -> Batch:
    """Pairs outputs or sets, labels, candidates, groups and ids. Errors use the mapping's names."""
    paired = align_rows(**{name: unwrapped(value) for name, value in fields.items()})
    first, labels, candidates, groups, ids = paired.values()
    return Batch(first, candidates, groups=groups, ids=ids, verified=labels)


def _as_label_sets(sets: Any) -> LabelSets:
    if isinstance(sets, CertifiedLabels):
        return as_label_sets(sets)
    sets = unwrapped(sets)
    if isinstance(sets, list | tuple):
        raise InputError(
            "sets is a list; wrap it with LabelSets.from_lists or LabelSets.from_mask, or for "
            "chunks pass iter(chunks)"
        )
    wrapped = sets if isinstance(sets, LabelSets) else LabelSets.from_mask(sets)
    if wrapped._open_ended:
        raise InputError("sets do not know all classes; give from_lists n_classes= or classes=")
    return wrapped


def _fields_of(chunk: Any) -> dict[str, Any]:
    if isinstance(chunk, tuple) and 1 <= len(chunk) <= 3:
        return dict(zip(_PER_ROW, chunk, strict=False))
    if not isinstance(chunk, Mapping | tuple):
        return {"sets": chunk}
    if isinstance(chunk, Mapping) and "sets" in chunk and chunk.keys() <= set(_PER_ROW):
        return dict(chunk)
    raise InputError(
        f"a chunk must be a tuple (sets, labels, candidates) or a dict of {', '.join(_PER_ROW)}, "
        f"not {brief(chunk)}"
    )
