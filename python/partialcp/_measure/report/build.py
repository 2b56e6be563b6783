"""The report, as Python's users call it."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from partialcp._atomic import replacing
from partialcp._audit.audit import Audit
from partialcp._checks import as_rate, as_threads
from partialcp._errors import AssumptionError, InputError, Keyword, Message, Wording, brief, require
from partialcp._gate.gate import Gate
from partialcp._inputs.arrays import is_table
from partialcp._inputs.batch import Batch, as_chunk
from partialcp._inputs.votes import Votes
from partialcp._measure.evaluate import batch_of
from partialcp._measure.evaluation import Evaluation
from partialcp._measure.facts import shared_votes
from partialcp._measure.measuring import rows_to_test
from partialcp._measure.report.study import SAME_ROWS, study
from partialcp._measure.words import explain
from partialcp._predict.calibration import Calibration
from partialcp._verify.verification import Verification


@dataclass(frozen=True)
class Report:
    """A page on how a calibration fares on some rows. It shows in a notebook.

    Attributes:
        status: `"agrees"` with the promise, falls `"short"` of it, is `"undecided"`
            where the rows allow both or labels refute the candidates, or `"unmeasured"`.
        alarms: Each significant finding: `"candidates"`, `"promise"`, `"class"`, `"class_group"`,
            `"group"`, `"size"` or `"shift"`.
        text: The verdict in words, as `str()` gives it.
        evaluation: The measures; None for an audit, whose `status` is its guarantee's.
        html: The page, which needs no other file.
    """

    __module__ = "partialcp"

    status: str
    alarms: tuple[str, ...]
    text: str = field(repr=False)
    evaluation: Evaluation | Any = field(repr=False)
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
    calibration: Calibration | Audit | Verification,
    proba: Any = None,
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
    command: str | None = None,
) -> Report:
    """Tests a calibration's promise on new rows, and shows where sets fail. It needs `[plot]`.

    Args:
        calibration: What to predict with, or a job that gives it. An `Audit` alone, without new
            rows, gets a page on its own labels.
        proba: The new rows, as in `Calibration.predict`. Memory stays flat for a `Table`, and for
            an iterator over chunks, in which a `Batch`'s `verified` are its labels.
        labels: As in `evaluate`, like `candidates`, `groups`, `ids` and `verified_at_random`.
        calibration_rows: The rows that calibrated, for a test of whether the model's outputs have
            shifted: their `proba`, a `Batch`, a `Table`, or an iterator over chunks.
        confidence: The level of each interval. Chance alone raises an alarm on at most a share
            `1 - confidence` of reports.
        allow_empty: As in `Calibration.predict`, like `seed`, `check` and `threads`.
        command: How the report was made, for the page to show.

    Raises:
        AssumptionError: If rows repeat an item, or are among `calibration_rows`.

    Examples:
        >>> page = partialcp.report(calibration, test_proba, test_labels)
        >>> page.save("report.html")
        >>> page.status
        'agrees'
    """
    if isinstance(calibration, Audit) and proba is None:
        if any(each is not None for each in (labels, candidates, groups, ids, calibration_rows)):
            raise InputError("an audit's page needs only the job; to test its sets, pass proba too")
        return _of_audit(calibration, command)
    if proba is None:
        raise InputError("a report on prediction sets needs new rows to test them on; give some")
    if isinstance(calibration, Audit | Verification):
        calibration = calibration.calibrate()
    if isinstance(calibration, Gate):
        fix = Wording("evaluate", "partialcp evaluate")
        raise InputError(Message("a report is on prediction sets; measure a gate with ", fix))
    if not isinstance(calibration, Calibration):
        raise InputError(f"report needs a Calibration or a job first, not {brief(calibration)}")
    if proba is getattr(calibration_rows, "proba", calibration_rows):
        raise AssumptionError(SAME_ROWS)
    level = float(as_rate(confidence, "confidence"))
    require("matplotlib", "plot")  # It fails before the rows are read, not after.
    from partialcp._measure.report.page import render

    batches: Iterable[Batch]
    if is_table(proba):
        given = Batch(proba, candidates, groups=groups, ids=ids, verified=labels)
        rows = rows_to_test(calibration, given, also=["group"])
        verified_at_random = verified_at_random or rows.verified_at_random
        batches = rows.batches(as_threads(threads))
    elif isinstance(proba, Iterator | Batch):
        votes = shared_votes(candidates, labels, groups, ids)
        batches = (
            each if votes is None else replace(each, candidates=votes) for each in _batches(proba)
        )
    else:
        fields = {"proba": proba, "labels": labels, "candidates": candidates, "groups": groups}
        batches = [batch_of(fields | {"ids": ids})]
    earlier = None
    if is_table(calibration_rows):
        earlier = _calibration_batches(calibration, calibration_rows, proba)
    elif calibration_rows is not None:
        earlier = _batches(calibration_rows)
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

    # The page lists the annotators of the first votes that name any.
    if is_table(proba) and rows.joined is not None:
        candidates = rows.joined.votes
    others = [getattr(each, "candidates", None) for each in (proba, calibration_rows)]
    all_votes = [each for each in (candidates, *others) if isinstance(each, Votes)]
    annotators = next(
        (each.annotators() for each in all_votes if each._annotators is not None), None
    )
    settings: dict[str, object] = {"allow_empty": allow_empty, "seed of the test rows": seed}
    shifts = found.shift.findings() if found.shift else []
    said = explain(found.verdict, calibration, found.tally, level, shifts)
    page = render(found, said, settings if command is None else {"command": command}, annotators)
    return Report(found.verdict.status, found.alarms, str(said), found.evaluation, page)


def _of_audit(job: Audit, command: str | None) -> Report:
    require("matplotlib", "plot")
    from partialcp._measure.report.page import render_audit

    guarantee = job.guarantee
    return Report(guarantee.status, (), f"{job}\n{guarantee}", None, render_audit(job, command))


def _calibration_batches(calibration: Calibration, table: Any, tested: Any) -> Iterator[Batch]:
    from partialcp._predict.rows import rows_to_predict

    files = {file.identity() for file in table._files}
    if is_table(tested) and any(file.identity() in files for file in tested._files):
        raise AssumptionError(SAME_ROWS)
    also = ["candidates"]
    if table._keywords.get("sample_weight"):
        if not calibration._rule.weighs_rows:
            raise InputError(Message(Keyword("sample_weight"), " needs a calibration that had it"))
        also.append("sample_weight")
    skipped = ["label"] if calibration._groups is not None else ["label", "group"]
    rows = rows_to_predict(calibration, Batch(table), also=also, skipped=skipped)
    rows.must_be_unseen = True
    return rows.batches()


def _batches(rows: Any) -> Iterator[Batch]:
    for chunk in rows if isinstance(rows, Iterator) else [rows]:
        is_pair = type(chunk) is tuple and isinstance(rows, Iterator)
        yield as_chunk(chunk if is_pair or isinstance(chunk, Batch) else Batch(chunk), 0)
