"""The public class of an audit."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from partialcp._audit.guesses import Guesser
from partialcp._audit.job import AuditJob
from partialcp._certify import CertifiedLabels, ErrorBound, class_names
from partialcp._checks import Rate, as_count, as_flag, as_threads, is_full_check
from partialcp._errors import InputError, Keyword, Message
from partialcp._inputs.arrays import is_table
from partialcp._inputs.batch import Batch
from partialcp._inputs.classes import Names, as_names
from partialcp._inputs.ids import require_distinct
from partialcp._inputs.prepared import aligned
from partialcp._inputs.row_names import row_names
from partialcp._inputs.votes import Votes
from partialcp._rules.guarantee import Guarantee
from partialcp._verify.items import Items, ItemsInMemory
from partialcp._verify.loop import ExpertLoop

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from partialcp.io._rows import TableRows


class Audit(ExpertLoop[AuditJob]):
    """Labels every row, and certifies the surest labels from an expert's random sample.

    Loop over `next_rows` and `record`, then `finish`. You may skip rows and stop at any point: the
    guarantee holds, and fewer rows are accepted. Printing a job shows how far it has come. The
    guarantee assumes nothing about the rows, the annotators or the model, which may even have
    trained on them. Choose the keywords before any row is checked, and do not try several.

    Args:
        proba: Rows by classes, as in `calibrate`. A `Table` takes flat memory, and is read often.
        candidates: `Votes`, candidate sets, or None for the model alone. Rows may have none.
        error: The largest share of wrong labels to allow among the accepted rows.
        budget: The most rows to ask for. One that is too small to certify anything is refused.
        delta: The probability with which the bound may fail.
        seed: The seed of the sample.
        ids: Each row's id, on which `Votes` are joined.
        classes: The label of each column. The default is a data frame's column names, or 0, 1, ...
        logits: Whether `proba` holds logits.
        check: `full` checks every row's sum, and `fast` a sample of them.
        threads: The most threads to use; one per core by default. No result depends on it.

    Examples:
        >>> job = partialcp.Audit(proba, error=0.2, budget=300)
        >>> while len(rows := job.next_rows()):
        ...     job = job.record(rows, labels[rows])
        >>> job.finish().guarantee.status
        'proven'
    """

    __module__ = "partialcp"

    def __init__(
        self,
        proba: Any,
        candidates: Any = None,
        *,
        error: Rate,
        budget: int,
        delta: Rate = 0.05,
        seed: int = 0,
        ids: Any = None,
        classes: Any = None,
        logits: bool = False,
        check: str = "full",
        threads: int | None = None,
    ) -> None:
        bound = ErrorBound.of(error, delta)
        budget = as_count(budget, "budget", 1)
        seed = as_count(seed, "seed", 0)
        names = None if classes is None else as_names(classes)
        logits = as_flag(logits, "logits")
        given = Batch(proba, candidates, ids=ids)
        items: Items
        if is_table(proba):
            from partialcp.io._sheet import TableItems

            rows = _rows_to_audit(given, names, logits)
            layout = rows.reader.layout
            guesser = Guesser(None, layout.logits, is_full_check(check), as_threads(threads))
            if rows.votes is not None or "votes" in layout.named:
                guesser.fit(rows.batches())
            job = AuditJob(lambda: guesser.guesses(rows.batches()), bound, budget, seed)
            items = TableItems(proba, layout)
        else:
            guesser = Guesser(names, logits, is_full_check(check), as_threads(threads))
            if ids is not None:
                require_distinct(ids)
            batch = aligned(given)
            if isinstance(candidates, Votes):
                guesser.fit([batch])
            guesses = list(guesser.guesses([batch]))
            job = AuditJob(guesses.copy, bound, budget, seed)
            items = ItemsInMemory(batch)
        self._index = row_names(proba)
        super().__init__(job, items)

    @property
    def guarantee(self) -> Guarantee:
        """What the answers so far certify."""
        return self._job.guarantee()

    @property
    def accepted_share(self) -> float:
        """The share of all rows that `finish` would now accept without anyone checking them."""
        return float(self._job.progress()["accepted_share"])

    @property
    def best_share(self) -> float:
        """What that share would be if the expert confirmed every label that is left to check."""
        return float(self._job.progress()["best_share"])

    def finish(self) -> CertifiedLabels:
        """Returns the labels that the answers so far certify. The job can still go on."""
        decided = [self._job.decide(part) for part in self._job.parts()]
        columns, confidence, accepted, checked = (
            parts[0] if len(parts) == 1 else np.concatenate(parts)
            for parts in zip(*decided, strict=True)
        )
        return CertifiedLabels(
            labels=class_names(self._job.classes, columns),
            confidence=confidence,
            accepted=accepted,
            checked=checked,
            guarantee=self.guarantee,
            classes=list(self._job.classes.labels),
            index=self._index,
        )

    def write_labels(self, path: str | os.PathLike[str]) -> None:
        """Writes what `finish` returns, in flat memory: ids, `label`, `confidence` and `status`.

        A status is `accepted`, `checked` or `review`. The formats are those of `predict`.
        """
        import pyarrow as pa

        from partialcp._verify.sheets import require_untouched
        from partialcp.io._write import Results, write

        statuses = pa.array(["review", "accepted", "checked"])

        def results() -> Iterator[Results]:
            for part in self._job.parts():
                columns, confidence, accepted, checked = self._job.decide(part)
                labels = pa.DictionaryArray.from_arrays(columns, part.classes.in_arrow, safe=False)
                status = pa.DictionaryArray.from_arrays(accepted.view(np.int8) + checked, statuses)
                ids = dict(part.id_columns)
                if not ids:
                    positions = np.arange(part.first_row, part.first_row + len(columns))
                    ids = self._items.columns(positions, "ids") or {"row": positions}
                yield Results(ids, {"label": labels, "confidence": confidence, "status": status})

        require_untouched(path, self._job, self._items)
        write(results(), path, checked=True)

    def plot(self) -> Figure:
        """Draws the share accepted against the sample's error, with the certified point."""
        return self._job.plot()


def _rows_to_audit(given: Batch, names: Names | None, logits: bool) -> TableRows:
    """Returns a table's rows as for calibration, but their candidates or labels may be absent."""
    from partialcp.io._rows import TableRows, named_columns

    table = given.proba
    names = names or table._keywords["classes"]
    logits = logits or table._keywords["logits"]
    if table._keywords["group"]:
        problem = "an audit bounds the error of the whole table; drop "
        raise InputError(Message(problem, Keyword("group")))
    if table._truth is not None:
        raise InputError("an audit takes true labels through record; drop truth")
    if table._model is not None and (logits or names):
        problem = "the model gives its own probabilities; drop "
        raise InputError(Message(problem, Keyword("logits", True), " and ", Keyword("classes")))
    layout = table._layout(**named_columns(given), classes=names, logits=logits)
    wanted = frozenset({"ids", layout.candidates_role, "label"})
    rows = TableRows(given, replace(layout, wanted=wanted, index_as_ids=True))
    rows.must_be_unseen = False
    return rows
