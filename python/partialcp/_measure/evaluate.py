"""Measuring prediction sets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from partialcp._checks import as_rate
from partialcp._errors import InputError, brief
from partialcp._inputs.arrays import unwrapped
from partialcp._inputs.batch import Batch
from partialcp._inputs.label_sets import LabelSets, stored
from partialcp._inputs.row_names import check_row_names
from partialcp._measure.evaluation import Evaluation as Evaluation
from partialcp._measure.evaluation import summarise
from partialcp._measure.evidence import evidence_of, shared_votes
from partialcp._measure.tally import Tally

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
    confidence: float = 0.95,
    threads: int | None = None,
) -> Evaluation:
    """Measures prediction sets on rows that neither training nor calibration saw.

    Args:
        sets: A `LabelSets`, or a mask. Or an iterator over chunks, each a tuple `(sets, labels,
            candidates)` or a dict of those, `groups` and `ids`; memory then stays flat.
        labels: The true labels, with None or NaN where one is not known; or -1, if that is no
            class.
        candidates: The rows' candidate sets, for the two bounds on coverage. `Votes` also give the
            share of votes that sets hold.
        groups: Each row's group, for `by_group`.
        ids: Each row's id, on which `Votes` are joined. A row that they do not name is left
            out, so the others must be a random sample. One on which all abstained may be any class.
        verified_at_random: Whether the rows that have a label are a random sample. Labels on rows
            that were picked in another way estimate nothing, and only narrow the bounds.
        cover: `truth`; or `any`, where each candidate is an acceptable answer.
        confidence: The level of each interval.
        threads: The most threads to use; one per core by default.
    """
    level = float(as_rate(confidence, "confidence"))
    tally = Tally(cover, verified_at_random, threads)
    if not isinstance(sets, Iterator):
        _add(tally, sets, labels, candidates, groups, ids)
        return summarise(tally, level)
    shared = shared_votes(candidates, labels, groups, ids)
    for chunk in sets:
        first_row = tally.total("rows")
        try:
            _add(tally, **{"candidates": shared} | _as_keywords(chunk))
        except InputError as error:
            row = None if error.row is None else first_row + error.row
            raise InputError(error.problem, row, error.column, error.place) from None
    return summarise(tally, level)


def _add(
    tally: Tally,
    sets: Any,
    labels: Any = None,
    candidates: Any = None,
    groups: Any = None,
    ids: Any = None,
) -> None:
    if isinstance(sets := unwrapped(sets), list | tuple):
        raise InputError(
            "sets is a list; wrap it with LabelSets.from_lists or LabelSets.from_mask, or for "
            "chunks pass iter(chunks)"
        )
    own = sets if isinstance(sets, LabelSets) else LabelSets.from_mask(sets)
    if stored(own).open_ended:
        raise InputError("sets do not know all classes; give from_lists n_classes= or classes=")
    labels, candidates, groups = map(unwrapped, (labels, candidates, groups))
    check_row_names(sets=sets, labels=labels, candidates=candidates, groups=groups, ids=ids)
    batch = Batch(sets, candidates, groups=groups, ids=ids, verified=labels)
    classes = tally.classes or stored(own).classes
    tally.add(own, evidence_of(batch, classes, len(own), tally.covers_any))


def _as_keywords(chunk: Any) -> dict[str, Any]:
    if isinstance(chunk, tuple) and 1 <= len(chunk) <= 3:
        return dict(zip(_PER_ROW, chunk, strict=False))
    if not isinstance(chunk, Mapping | tuple):
        return {"sets": chunk}
    if isinstance(chunk, Mapping) and "sets" in chunk and chunk.keys() <= {*_PER_ROW}:
        return dict(chunk)
    raise InputError(
        f"a chunk must be a tuple (sets, labels, candidates) or a dict of {', '.join(_PER_ROW)}, "
        f"not {brief(chunk)}"
    )
