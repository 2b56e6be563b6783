"""The report, as Python's users call it."""

from __future__ import annotations

import html
import os
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from partialcp._atomic import replacing
from partialcp._checks import as_rate
from partialcp._errors import InputError, brief, require
from partialcp._inputs.batch import Batch, as_batch
from partialcp._measure.evaluation import Evaluation
from partialcp._measure.evidence import shared_votes
from partialcp._measure.report.study import Study, study
from partialcp._measure.report.summary import alarms, summary
from partialcp._predict.calibration import Calibration


@dataclass(frozen=True)
class Report:
    """A page on how a calibration fares on some rows. It shows in a notebook.

    Attributes:
        status: `"agrees"` with the promise, falls `"short"` of it, is `"undecided"`
            where the rows or their bounds allow both, or `"unmeasured"`.
        alarms: Each significant finding: `"promise"`, `"class"`, `"group"`, `"size"` or `"shift"`.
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
    """
    if not isinstance(calibration, Calibration):
        raise InputError(f"report needs a Calibration first, not {brief(calibration)}")
    level = float(as_rate(confidence, "confidence"))
    require_charts()
    if isinstance(proba, Iterator | Batch):
        votes = shared_votes(candidates, labels, groups, ids)
        batches = (b if votes is None else replace(b, candidates=votes) for b in _batches(proba))
    else:
        batches = (b for b in [Batch(proba, candidates, groups=groups, ids=ids, verified=labels)])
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
    return report_of(found, {"allow_empty": allow_empty, "seed of the test rows": seed})


def _batches(rows: Any) -> Iterator[Batch]:
    for chunk in rows if isinstance(rows, Iterator) else [rows]:
        is_pair = type(chunk) is tuple and isinstance(rows, Iterator)
        yield as_batch(chunk) if is_pair or isinstance(chunk, Batch | Mapping) else Batch(chunk)


def require_charts() -> None:
    """Fails before the rows are read, not after."""
    require("matplotlib", "plot")


def report_of(found: Study, settings: Mapping[str, object]) -> Report:
    """`settings` are how the rows were read and predicted, for the page to list."""
    from partialcp._measure.report.page import render

    said = summary(found)
    paragraphs = [f"{said.headline}. {said.observation}", *said.findings]
    text = "\n\n".join(textwrap.fill(paragraph, 80) for paragraph in paragraphs)
    page = render(found, said, settings)
    return Report(found.verdict.status, alarms(found), text, found.evaluation, page)
