"""The public class of an audit."""

from __future__ import annotations

import copy
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from partialcp._aggregate.guesses import Guesser
from partialcp._aggregate.rows import GuessedRows
from partialcp._audit import result, reuse
from partialcp._audit.job import AuditJob
from partialcp._audit.plan import Design
from partialcp._audit.sample import start, thaw
from partialcp._certify import CertifiedLabels, class_names
from partialcp._checks import Rate, Rates, as_count, as_rate
from partialcp._errors import AssumptionError, InputError, Keyword, Message
from partialcp._expert_files import are_of_a_result, are_of_aggregate, is_untouched_aggregate
from partialcp._gate.gate import Gate
from partialcp._inputs.batch import Batch
from partialcp._inputs.seen import Overlap
from partialcp._jobs.folder import Folder, starting
from partialcp._jobs.items import ID, SHOWN
from partialcp._jobs.job import UNASKED
from partialcp._jobs.loop import ExpertLoop, encoding_of
from partialcp._rules.guarantee import Guarantee

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Audit(ExpertLoop[AuditJob]):
    """Labels every row, with a bound on the errors, from an expert's check of a random sample.

    Loop over `next_rows` and `record`, then `finish`. You may skip rows, add others and stop at
    any point: the guarantee holds. It assumes nothing about the rows, the annotators or the model,
    which may even have trained on them. The same sample gives sets and a gate. Printing a job shows
    how far it has come. Choose the budget, `delta` and the seed first, and do not try several.

    Args:
        proba: Rows by classes, as in `calibrate`. A `Table` takes flat memory. None for the
            votes alone.
        candidates: `Votes`, candidate sets, or None for the model alone. Rows may have none.
        error: The largest share of wrong labels to allow: in the whole table, or with a budget
            among the accepted rows.
        budget: The size of the sample, beyond which no row is asked for. Without one, the job
            sizes its sample, and then asks for every row that it cannot accept unseen.
        folder: Where to keep the job and each answer, for `load`. It also gets a sheet.
        delta: The probability with which the bound may fail.
        seed: The seed of the sample.
        ids: Each row's id, on which `Votes` are joined.
        classes: The label of each column. The default is a data frame's column names, or 0, 1, ...
        logits: Whether `proba` holds logits.
        labels_are_votes: Whether the model may overrule one label a row, as in `aggregate`.
            Otherwise such labels are kept, and only ranked.
        check: `full` checks every row's sum, and `fast` a sample of them.
        threads: The most threads to use; one per core by default. No result depends on it.

    Raises:
        InputError: For bad input, a budget too small to certify, or a folder with another job.

    Examples:
        >>> job = partialcp.Audit(proba, error=0.2)
        >>> while len(rows := job.next_rows()):
        ...     job = job.record(rows, labels[rows])
        >>> bool(job.finish().accepted.all()), job.calibrate(alpha=0.1).guarantee.status
        (True, 'proven')
    """

    __module__ = "partialcp"

    #: The input's pandas index, while the job has its data.
    _index: Any = None
    #: Its data, if that has votes and a model.
    _rows: GuessedRows | None = None

    def __init__(
        self,
        proba: Any,
        candidates: Any = None,
        *,
        error: Rate,
        budget: int | None = None,
        folder: str | os.PathLike[str] | None = None,
        delta: Rate = 0.05,
        seed: int = 0,
        ids: Any = None,
        classes: Any = None,
        logits: bool = False,
        labels_are_votes: bool = False,
        check: str = "full",
        threads: int | None = None,
    ) -> None:
        design = Design(
            error=as_rate(error, "error"),
            delta=as_rate(delta, "delta"),
            budget=None if budget is None else as_count(budget, "budget", 1),
            seed=as_count(seed, "seed", 0),
        )
        guesser = Guesser.of(
            classes=classes,
            logits=logits,
            labels_are_votes=labels_are_votes,
            check=check,
            threads=threads,
        )
        if folder is None:
            rows = GuessedRows(Batch(proba, candidates, ids=ids), guesser)
            self._begin(_begun(rows, design, self._scratch(rows)), None, encoding_of(proba))
        else:
            with starting(folder) as draft:
                rows = GuessedRows(Batch(proba, candidates, ids=ids), guesser)
                job = _begun(rows, design, draft)
                if Folder.has_other_rows(folder, job):
                    job = _begun(rows, design, draft, tempered=False)
                started = Folder.start(folder, draft, job, encoding_of(proba))
            self._open_new(started)
        self._index = rows.index
        if rows.guesser.has_votes and proba is not None:
            self._rows = rows

    def _scratch(self, rows: GuessedRows) -> Path | None:
        """Returns a folder for a table's guesses, which lasts as long as this job."""
        if rows.table_rows is None:
            return None
        scratch = Path(tempfile.mkdtemp(prefix="partialcp-"))
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        return scratch

    def _begin_otherwise(self, fits: Callable[[AuditJob], bool]) -> None:
        """An earlier release counted all votes in full, and its jobs go on with those guesses."""
        rows = self._rows
        if rows is None or len(self._job.answered()):
            return
        try:
            job = _begun(rows, self._job.design, self._scratch(rows), tempered=False)
        except (InputError, OSError):
            return  # The files may be gone, since a job that has begun no longer needs them.
        if job.rows_hash() != self._job.rows_hash() and fits(job):
            error = self._job.error
            self._become(job)
            self._job.error = error

    def _restore(self, state: dict[str, Any]) -> None:
        saved = state.get("job")
        if isinstance(saved, dict) and saved.get("data") != self._job.rows_hash():
            self._begin_otherwise(lambda job: job.rows_hash() == saved.get("data"))
        super()._restore(state)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_rows": None}

    def _open(self, folder: Folder) -> None:
        job = AuditJob(folder.items(), *thaw(folder.frozen(), folder.description["model_tag"]))
        self._begin(job, folder, folder.description["encoding"])

    @property
    def error(self) -> float:
        """The share of labels that may be wrong. With a budget, you may set another at any time.

        That holds for this object: a folder keeps the error with which it started.
        """
        return float(self._job.error)

    @error.setter
    def error(self, error: Rate) -> None:
        self._job.error = self._chosen(error)

    def _chosen(self, error: Rate) -> Fraction:
        chosen = as_rate(error, "error")
        if self._job.design.budget is None and chosen != self._job.error:
            problem = (
                f"this job's sample was sized for an error of {self.error:g}, which cannot change; "
                "to choose the error after the answers, start with a "
            )
            raise InputError(Message(problem, Keyword("budget")))
        return chosen

    @property
    def guarantee(self) -> Guarantee:
        """What the answers so far certify."""
        return result.guarantee(self._current())

    @property
    def accepted_share(self) -> float:
        """The share of all rows that `finish` would now accept without anyone checking them."""
        return float(self.progress["accepted_share"])

    @property
    def best_share(self) -> float:
        """What that share would be if the expert confirmed every guess left in the sample."""
        return float(self.progress["best_share"])

    def finish(self, error: Rate | None = None) -> CertifiedLabels:
        """Returns the labels that the answers so far certify. The job can still go on.

        Args:
            error: With a budget: another error than the job's, chosen in any way.
        """
        job = copy.copy(self._current())
        if error is not None:
            job.error = self._chosen(error)
        parts, confidences = zip(*result.with_confidence(job, []), strict=True)
        return CertifiedLabels(
            labels=class_names(job.classes, np.concatenate([part.columns for part in parts])),
            confidence=np.concatenate(confidences),
            accepted=np.concatenate([part.accepted for part in parts]),
            checked=np.concatenate([part.checked for part in parts]),
            guarantee=result.guarantee(job),
            classes=list(job.classes.labels),
            index=self._index,
            _by_class=result.ByClass(job, parts).table,
        )

    def by_class(self) -> pa.Table:
        """Returns `finish().by_class()`, in flat memory."""
        job = self._current()
        return result.ByClass(job, result.decide(job, [])).table()

    def write_labels(self, path: str | os.PathLike[str]) -> None:
        """Writes what `finish` returns, in flat memory: ids, `label`, `confidence` and `status`.

        A status is `accepted`, `checked` or `review`. The formats are those of `predict`. No
        file is replaced but an earlier result.
        """
        from partialcp.io._outputs import refuse_replacing_all_but
        from partialcp.io._results import Results
        from partialcp.io._write import write

        job = self._current()
        statuses = pa.array(["review", "accepted", "checked"])

        def results() -> Iterator[Results]:
            id_names = [ID + name for name in job.items.names_of(ID)]
            for part, confidence in result.with_confidence(job, id_names):
                labels = pa.DictionaryArray.from_arrays(part.columns, job.classes.in_arrow)
                codes = part.accepted.view(np.int8) + part.checked
                status = pa.DictionaryArray.from_arrays(codes, statuses)
                columns = {"label": labels, "confidence": confidence, "status": status}
                yield Results(job.items.named(part.items, ID), columns)

        def is_replaceable(names: list[str]) -> bool:
            copied = [*job.items.names_of(ID), *job.items.names_of(SHOWN)]
            if are_of_aggregate(names):
                return is_untouched_aggregate(names, copied)
            return are_of_a_result(names)

        refuse_replacing_all_but(is_replaceable, path)
        write(results(), path)

    def plot(self) -> Figure:
        """Draws the certified error against the share accepted, with the point that holds now."""
        from partialcp._figures import certified_errors

        job = self._current()
        n_rows = job.sample.n_rows
        prefixes = job.prefixes()
        n_accepted = np.maximum(prefixes.n_checked + prefixes.n_unseen, 1)
        certified = None
        if job.design.budget is None:
            n_accepted = np.full_like(n_accepted, n_rows)
        else:
            certified = prefixes.ceilings / n_accepted
        n_wrong = prefixes.n_errors * (n_rows / len(job.positions) - 1) - prefixes.n_corrected
        estimated = n_wrong.clip(0, prefixes.n_unseen) / n_accepted
        estimated[1:][(job.answers[job.order] == UNASKED).cumsum() > 0] = np.nan
        shares = prefixes.n_unseen / n_rows
        return certified_errors(
            shares, estimated, certified, self.error, prefixes.n_accepted / n_rows
        )

    def calibrate(self, alpha: Rate | Rates = 0.1, **options: Any) -> Any:
        """Returns a `Calibration` on the sample's true labels, or a list for several alphas.

        A row of the sample that has no answer counts as any class, which makes sets larger.

        Args:
            alpha: The share of misses to allow.
            **options: The score's keywords, `delta`, `per_class`, `class_groups`, `p_values`,
                `check` and `threads`, as in `calibrate`.

        Raises:
            AssumptionError: If the model trained on the table, or may have learnt its answers.
        """
        return reuse.calibrate_sample(self._current(), alpha, options)

    def calibrate_gate(self, error: Rate = 0.05, *, delta: Rate = 0.05) -> Gate:
        """Returns a gate for the model's own labels on new rows, from the sample's true labels.

        A row of the sample that has no answer counts as an error. The arguments are as in
        `calibrate_gate`, and the refusals as in `calibrate`.
        """
        return reuse.gate_of_sample(self._current(), error, delta)


def _begun(
    rows: GuessedRows, design: Design, place: Path | None, tempered: bool = True
) -> AuditJob:
    """Starts a job, whose rows are kept in memory or in a folder at this `place`."""
    items, sample = start(rows.passes(tempered), rows.guesser, design, place)
    table_rows = rows.table_rows
    if table_rows is not None and table_rows.table._model is not None:
        overlap = Overlap(table_rows.table._model.seen)
        for batch, _ in table_rows.raw_batches():
            overlap.add(batch.features())
        try:
            overlap.check()
        except AssumptionError:
            sample.was_trained_on = True
    return AuditJob(items, sample, design)
