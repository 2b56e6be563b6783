"""The public class of an audit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from partialcp._audit.guesses import Guesser
from partialcp._audit.job import AuditJob
from partialcp._certify.result import CertifiedLabels, class_names
from partialcp._certify.walk import ErrorBound
from partialcp._checks import Rate, as_count, as_flag, as_threads, is_full_check
from partialcp._inputs.batch import Batch
from partialcp._inputs.classes import as_names
from partialcp._inputs.ids import require_distinct
from partialcp._inputs.prepared import aligned
from partialcp._inputs.row_names import row_names
from partialcp._inputs.votes import Votes
from partialcp._verify.loop import ExpertLoop

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Audit(ExpertLoop[AuditJob]):
    """Labels every row, and certifies the surest labels from an expert's random sample.

    Loop over `next_rows` and `record`, then `finish`. You may skip rows and stop at any point: the
    guarantee holds, and fewer rows are accepted. Printing a job shows how far it has come. The
    guarantee assumes nothing about the rows, the annotators or the model, which may even have
    trained on them. Choose the keywords before any row is checked, and do not try several.

    Args:
        proba: Rows by classes, as in `calibrate`, and in memory.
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
        budget, seed = as_count(budget, "budget", 1), as_count(seed, "seed", 0)
        names, logits = None if classes is None else as_names(classes), as_flag(logits, "logits")
        guesser = Guesser(names, logits, is_full_check(check), as_threads(threads))
        if ids is not None:
            require_distinct(ids)
        batches = [aligned(Batch(proba, candidates, ids=ids))]
        if isinstance(candidates, Votes):
            guesser.fit(batches)
        self._guesses, self._index = list(guesser.guesses(batches)), row_names(proba)
        super().__init__(AuditJob(self._guesses.copy, bound, budget, seed), batches[0])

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
        columns, confidence, accepted, checked = self._job.decide(self._guesses[0])
        classes, guarantee = self._job.classes, self._job.guarantee()
        labels, names = class_names(classes, columns), list(classes.labels)
        return CertifiedLabels(labels, confidence, accepted, checked, guarantee, names, self._index)

    def plot(self) -> Figure:
        """Draws the share accepted against the sample's error, with the certified point."""
        return self._job.plot()
