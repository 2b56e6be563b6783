"""An input's rows with their guesses: from arrays, from a table, or from votes alone."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from partialcp._aggregate.guesses import Guesser, Guesses, require_one_label_a_row
from partialcp._errors import NOTES, InputError, Keyword, Message, Wording
from partialcp._inputs.arrays import is_table
from partialcp._inputs.batch import Batch
from partialcp._inputs.core_rows import require_rows
from partialcp._inputs.ids import id_column, require_distinct
from partialcp._inputs.prepared import aligned
from partialcp._inputs.row_names import align_rows, row_names
from partialcp._inputs.votes import Votes
from partialcp._jobs.items import ID, names_in_memory, with_purpose

if TYPE_CHECKING:
    from partialcp.io._rows import TableRows

#: Each call makes a pass over the rows.
Passes = Callable[[], Iterable[Guesses]]


class GuessedRows:
    """Fits the annotators' model once, and then guesses the rows any number of times."""

    def __init__(self, given: Batch, guesser: Guesser) -> None:
        _require_rereadable(given.proba)
        if guesser.labels_are_votes:
            _require_rereadable(given.candidates)
        if isinstance(given.proba, Votes):
            raise InputError("the model comes first; without one, call Audit(None, votes, ...)")
        self.guesser = guesser
        self.table_rows: TableRows | None = None
        #: The pandas index that names the rows.
        self.index = row_names(given.proba)
        self._batch = given
        if given.proba is None:
            self._take_votes_alone(given)
        elif is_table(given.proba):
            self._take_table(given)
        else:
            self._take_arrays(given)

    def _take_votes_alone(self, given: Batch) -> None:
        if self.guesser.logits:
            raise InputError(Message("there are no model outputs; drop ", Keyword("logits", True)))
        votes = given.candidates
        if votes is None:
            raise InputError("there is nothing to label; give votes, a model's outputs or both")
        has_ids_to_join = isinstance(votes, Votes) and votes._ids is not None
        if not isinstance(votes, Votes):
            if not self.guesser.labels_are_votes:
                raise InputError("without a model's outputs, the candidates must be Votes")
            require_one_label_a_row(votes)
            paired = align_rows(labels=votes, ids=given.ids)
            votes = Votes.from_lists(paired["labels"])
            given = replace(given, ids=paired["ids"])
        if given.ids is None:
            self.index = votes._index
            self._names = with_purpose(ID, votes._id_columns())
        else:
            require_distinct(given.ids)
            if has_ids_to_join:
                votes = votes.reindex(given.ids)
            ids = id_column(given.ids)
            require_rows(len(votes), len(ids), "ids")
            votes = votes._with(_ids=ids)
            self._names = names_in_memory(Batch(None, ids=given.ids))
        self._batch = replace(given, candidates=votes)
        self.guesser.fit_votes_alone(votes)
        if votes._files is not None and votes._files.left_out:
            NOTES.info(votes._files.note("", {}))

    def _take_table(self, given: Batch) -> None:
        rows = _table_rows(given, self.guesser)
        layout = rows.reader.layout
        self.table_rows = rows
        self.guesser = replace(self.guesser, names=None, logits=layout.logits)
        if rows.votes is None and "votes" not in layout.named and not self.guesser.labels_are_votes:
            return
        try:
            self.guesser.fit(rows.batches(self.guesser.threads))
        except InputError as error:
            is_of_outputs = error.column is not None or "numbers" in error.problem
            has_read_some = bool(error.row) or rows.reader.number_names is not None
            if rows.votes is not None or has_read_some or not is_of_outputs:
                raise
            fix = Wording("read_votes", "--annotations")
            problem = Message(error.problem, ". If it holds only answers, give this file to ", fix)
            raise InputError(problem, error.row, error.column, error.place) from None

    def _take_arrays(self, given: Batch) -> None:
        if given.ids is not None:
            require_distinct(given.ids)
        self._batch = aligned(given)
        self._names = names_in_memory(self._batch)
        if isinstance(given.candidates, Votes) or self.guesser.labels_are_votes:
            self.guesser.fit([self._batch])

    def passes(self, tempered: bool = True) -> Passes:
        """Returns the guesses. Without `tempered`, they are those that earlier audits made."""
        guesser = replace(self.guesser, tempered=tempered)
        rows = self.table_rows
        if rows is not None:
            return lambda: guesser.guesses(rows.batches(guesser.threads))
        if self._batch.proba is None:
            guesses = guesser.of_votes_alone(self._batch.candidates)
        else:
            [guesses] = guesser.guesses([self._batch])
        return [guesses._replace(items=self._names)].copy


def _require_rereadable(rows: Any) -> None:
    is_dask = hasattr(type(rows), "__dask_graph__") and rows.__dask_graph__() is not None
    if is_dask or isinstance(rows, Iterator | Batch) or callable(rows):
        raise InputError(
            "best labels need rows in memory or a partialcp.io.Table, and take no chunks or Dask "
            "collection; write the rows to Parquet files, and pass a Table of those"
        )


def _table_rows(given: Batch, guesser: Guesser) -> TableRows:
    """Returns a table's rows as for calibration, but their candidates or labels may be absent."""
    from partialcp.io._rows import TableRows, named_columns

    table = given.proba
    names = guesser.names or table._keywords["classes"]
    logits = guesser.logits or table._keywords["logits"]
    if table._keywords["group"]:
        problem = "labels are guessed and audited for the whole table; drop "
        raise InputError(Message(problem, Keyword("group")))
    if table._truth is not None:
        raise InputError("true labels go to an audit's record, and not into a guess; drop truth")
    if table._model is not None and (logits or names):
        problem = "the model gives its own probabilities; drop "
        raise InputError(Message(problem, Keyword("logits", True), " and ", Keyword("classes")))
    columns = named_columns(given)
    if guesser.labels_are_votes and "candidates" in columns:
        columns["label"] = columns.pop("candidates")
    layout = table._layout(**columns, classes=names, logits=logits)
    layout = replace(layout, wanted=frozenset({"ids", layout.candidates_role, "label"}))
    if guesser.labels_are_votes and "votes" not in layout.named:
        if layout.candidates_role in layout.named:
            problem = "candidate sets are no votes, though an audit can label them; drop "
            raise InputError(Message(problem, Keyword(layout.candidates_role)))
        layout = replace(layout, wanted=frozenset({"ids", "label"}))
    rows = TableRows(given, replace(layout, index_as_ids=True))
    rows.must_be_unseen = False
    rows.uses_unannotated = True
    return rows
