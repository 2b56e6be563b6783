"""The report, as Python's users call it."""

from __future__ import annotations

import html
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from partialcp._atomic import replacing
from partialcp._checks import as_rate
from partialcp._errors import AssumptionError, InputError, brief, require
from partialcp._inputs.batch import Batch, as_chunk
from partialcp._inputs.votes import Votes
from partialcp._measure.evaluate import batch_of
from partialcp._measure.evaluation import Evaluation
from partialcp._measure.facts import shared_votes
from partialcp._measure.report.study import SAME_ROWS, Study, study
from partialcp._measure.words import explain
from partialcp._predict.calibration import Calibration


@dataclass(frozen=True)
class Report:
    """A page on how a calibration fares on some rows. It shows in a notebook.

    Attributes:
        status: `"agrees"` with the promise, falls `"short"` of it, is `"undecided"`
            where the rows allow both or labels refute the candidates, or `"unmeasured"`.
        alarms: Each significant finding: `"candidates"`, `"promise"`, `"class"`, `"class_group"`,
            `"group"`, `"size"` or `"shift"`.
        text: The verdict in words, as `str()` gives it.
        evaluation: The measures.
        html: The page, which needs no other file.
    """

    __module__ = "partialcp"

    status: str
    alarms: tuple[str, ...]
    text: str = field(repr=False)
    evaluation: Evaluation = field(repr=False)
    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page. A failure leaves an existing file whole."""
        with replacing(path) as temporary:
            temporary.write_bytes(self.html.encode())

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 80vh; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def report(
    calibration: Calibration,
    proba: Any,
    labels: Any = None,
    candidates: Any = None,
    *,
    groups: Any = None,
    ids: Any = None,
    calibration_rows: Any = None,
    verified_at_random: bool = False,
    confidence: float = 0.95,
    allow_empty: bool = True,
    seed: int | None = None,
    check: str = "fast",
    threads: int | None = None,
) -> Report:
    """Tests a calibration's promise on new rows, and shows where sets fail. It needs `[plot]`.

    Args:
        calibration: What to predict with.
        proba: The new rows, as in `Calibration.predict`. Or an iterator over chunks as in
            `calibrate_chunks`, in which a `Batch`'s `verified` are its labels; memory stays flat.
        labels: As in `evaluate`, like `candidates`, `groups`, `ids` and `verified_at_random`.
        calibration_rows: The rows that calibrated, for a test of whether the model's outputs have
            shifted: their `proba`, a `Batch`, or an iterator over chunks.
        confidence: The level of each interval. Chance alone raises an alarm on at most a share
            `1 - confidence` of reports.
        allow_empty: As in `Calibration.predict`, like the other keywords.

    Raises:
        AssumptionError: If rows repeat an item, or are among `calibration_rows`.
    """
    if not isinstance(calibration, Calibration):
        raise InputError(f"report needs a Calibration first, not {brief(calibration)}")
    if proba is getattr(calibration_rows, "proba", calibration_rows):
        raise AssumptionError(SAME_ROWS)
    level = float(as_rate(confidence, "confidence"))
    require_charts()
    if isinstance(proba, Iterator | Batch):
        votes = shared_votes(candidates, labels, groups, ids)
        batches = (b if votes is None else replace(b, candidates=votes) for b in _batches(proba))
    else:
        fields = {"proba": proba, "labels": labels, "candidates": candidates, "groups": groups}
        batches = (b for b in [batch_of(fields | {"ids": ids})])
    earlier = None if calibration_rows is None else _batches(calibration_rows)
    found = study(
        calibration,
        batches,
        earlier,
        verified_at_random=verified_at_random,
        confidence=level,
        allow_empty=allow_empty,
        seed=seed,
        check=check,
        threads=threads,
    )
    settings = {"allow_empty": allow_empty, "seed of the test rows": seed}
    given = (getattr(each, "candidates", None) for each in (proba, calibration_rows))
    return report_of(found, settings, candidates, *given)


def _batches(rows: Any) -> Iterator[Batch]:
    for chunk in rows if isinstance(rows, Iterator) else [rows]:
        is_pair = type(chunk) is tuple and isinstance(rows, Iterator)
        yield as_chunk(chunk if is_pair or isinstance(chunk, Batch) else Batch(chunk), 0)


def require_charts() -> None:
    """Fails before the rows are read, not after."""
    require("matplotlib", "plot")


def report_of(found: Study, settings: Mapping[str, object], *candidates: Any) -> Report:
    """Writes the page. It lists `settings`, and the annotators of the first votes that name any."""
    from partialcp._measure.report.page import render

    calibration, shifted = (
        found.calibration,
        found.shift.findings() if found.shift else [],
    )
    said = explain(found.verdict, calibration, found.tally, found.confidence, shifted)
    named = (v for v in candidates if isinstance(v, Votes) and v._annotators is not None)
    page = render(found, said, settings, next((votes.annotators() for votes in named), None))
    return Report(found.verdict.status, found.alarms, str(said), found.evaluation, page)
