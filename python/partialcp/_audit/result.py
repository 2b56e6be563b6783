"""What an audit's answers give: each row's label, the guarantee in words, and a table by class."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from partialcp._audit.confidence import fit_confidence
from partialcp._audit.job import AuditJob
from partialcp._audit.plan import most_wrong
from partialcp._inputs.classes import Classes
from partialcp._jobs.job import UNASKED
from partialcp._native import Array
from partialcp._proportions import Proportions, ratio
from partialcp._rules.guarantee import Guarantee, percent


class Decided(NamedTuple):
    """Consecutive rows."""

    #: With `row`, `key`, and the columns that were asked for.
    items: pa.Table
    columns: Array
    accepted: Array
    checked: Array


def decide(job: AuditJob, names: list[str]) -> Iterator[Decided]:
    """Makes a pass over the frozen guesses, with the items' columns of these `names`."""
    end = _end_of_accepted(job)
    # A drawn row is accepted only with an answer, and so is any row that was skipped.
    positions = np.concatenate([job.positions, job.further.positions])
    answers = np.concatenate([job.answers, job.further.answers])
    parts = job.items.parts(["row", "guess", "key", *names])
    for start, part in zip(job.items.starts, parts, strict=True):
        columns = part["guess"].to_numpy().copy()
        accepted = part["key"].to_numpy() < end
        checked = np.zeros(len(part), bool)
        is_here = (positions >= start) & (positions < start + len(part))
        accepted[positions[is_here] - start] = answers[is_here] >= 0
        is_labelled = is_here & (answers >= 0)
        rows = positions[is_labelled] - start
        columns[rows] = answers[is_labelled]
        checked[rows] = True
        yield Decided(part, columns, accepted, checked)


def with_confidence(job: AuditJob, names: list[str]) -> Iterator[tuple[Decided, Array]]:
    """As `decide`, with each row's confidence."""
    curve = fit_confidence(job.sample.keys, job.sample.guessed, job.answers)
    curve = curve._replace(last_key=max(curve.last_key, int(_end_of_accepted(job))))
    for part in decide(job, names):
        confidence = curve.of(part.items["key"].to_numpy())
        confidence[part.checked] = 1
        yield part, confidence


def _end_of_accepted(job: AuditJob) -> Any:
    """Returns the least key that is not accepted unseen."""
    certified = job.prefixes().certified
    return np.uint64(0) if certified is None else job.ends[certified]


def guarantee(job: AuditJob) -> Guarantee:
    prefixes = job.prefixes()
    n_rows = job.sample.n_rows
    n_unseen = prefixes.n_accepted
    n_accepted = n_unseen + prefixes.n_checked
    error = percent(job.error)
    if not n_unseen:
        reason = f"the sample's errors and skipped rows cannot show {error} or less"
        if n_accepted == n_rows:
            reason = "all rows were checked"
        elif (job.answers == UNASKED).any():
            reason = "too few rows are checked yet"
        checked = " The checked labels are right if the expert is." if n_accepted else ""
        return Guarantee("proven", f"no label is accepted unseen, since {reason}.{checked}")

    if job.design.budget is not None:
        n_wrong = most_wrong(job.error, n_accepted)
        claim = (
            f"at most {error} of the {n_accepted:,} accepted labels are wrong, and at most "
            f"{_rounded_up(n_wrong, n_unseen)} of the {n_unseen:,} among them that nobody checked"
        )
    elif n_accepted == n_rows:
        claim = f"at most {error} of all {n_rows:,} labels are wrong"
    else:
        n_wrong = most_wrong(job.error, n_rows)
        claim = (
            f"at most {n_wrong:,} of the {n_accepted:,} accepted labels are wrong. That is "
            f"{_rounded_up(n_wrong, n_accepted)} of them, and {error} of the table once the other "
            f"{n_rows - n_accepted:,} rows are checked"
        )
    return Guarantee(
        "proven",
        f"with probability at least {percent(1 - job.design.delta)} over the random sample, "
        f"{claim}. The expert's answers must be right, and you must not have picked this audit "
        "from several.",
    )


def _rounded_up(part: int, whole: int) -> str:
    return percent(Fraction(math.ceil(Fraction(10_000 * min(part, whole), whole)), 10_000))


class ByClass:
    """Counts decided rows by their label, beside what the sample shows of each class."""

    def __init__(self, job: AuditJob, parts: Iterable[Decided]) -> None:
        self._classes: Classes = job.classes
        self._level = float(1 - job.design.delta)
        self._guessed = job.sample.guessed
        self._answers = job.answers.copy()
        self._is_sure = job.sample.keys < _end_of_accepted(job)
        self._n_rows = np.zeros(job.classes.count, np.int64)
        self._n_unseen = np.zeros(job.classes.count, np.int64)
        for part in parts:
            self._n_rows += self._count(part.columns)
            self._n_unseen += self._count(part.columns[part.accepted & ~part.checked])

    def _count(self, columns: Array) -> Array:
        return np.bincount(columns, minlength=self._classes.count)

    def _interval(self, n_known: Array, n_unknown: Any, n_trials: Array) -> tuple[Array, Array]:
        """Returns the ends of a share's interval, whichever way the unknown rows would go."""
        low, _ = Proportions(n_known, n_trials).intervals(self._level)
        _, high = Proportions(n_known + n_unknown, n_trials).intervals(self._level)
        return low, high

    def table(self) -> pa.Table:
        """Returns the table that `CertifiedLabels.by_class` describes."""
        guessed = self._guessed
        answers = self._answers
        is_known = answers >= 0
        is_wrong = is_known & (answers != guessed)
        n_sampled = self._count(guessed)
        n_wrong = self._count(guessed[is_wrong])
        n_unknown = self._count(guessed[~is_known])
        n_true = self._count(answers[is_known])
        whole_sample = np.full(len(n_true), len(answers))
        sure_errors = ratio(
            self._count(guessed[is_wrong & self._is_sure]),
            self._count(guessed[is_known & self._is_sure]),
        )
        # The surest rows are asked for first, so part of a sample is not like the table.
        known = np.nan if (answers == UNASKED).any() else 1
        error_low, error_high = self._interval(n_wrong, n_unknown, n_sampled)
        share_low, share_high = self._interval(n_true, n_unknown.sum(), whole_sample)
        columns = {
            "rows": self._n_rows,
            "accepted_share": ratio(self._n_unseen, self._n_rows),
            "accepted_error": sure_errors,
            "sampled": n_sampled,
            "wrong": n_wrong,
            "error": known * ratio(n_wrong, n_sampled - n_unknown),
            "error_low": error_low,
            "error_high": error_high,
            "true_share": known * ratio(n_true, whole_sample - n_unknown.sum()),
            "true_share_low": share_low,
            "true_share_high": share_high,
        }
        figures = {name: pa.array(each, mask=np.isnan(each)) for name, each in columns.items()}
        return pa.table({"class": self._classes.in_arrow, **figures})
