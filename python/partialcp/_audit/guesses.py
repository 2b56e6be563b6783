"""Each row's best label and its doubt, from the model and any votes or candidates.

Saved audits and sheets hold a hash of these, so they open only as long as no bit of them changes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from partialcp import _core
from partialcp._certify import best_labels
from partialcp._errors import InputError
from partialcp._inputs.annotators import AnnotatorModel
from partialcp._inputs.batch import Batch, FileBatch, as_chunk
from partialcp._inputs.candidates import as_sets_or_none
from partialcp._inputs.classes import Classes, Names
from partialcp._inputs.core_rows import refuse_probabilities, require_rows
from partialcp._inputs.ids import IdSample, as_ids
from partialcp._inputs.matrix import Matrix
from partialcp._inputs.prepared import Prepared, prepare
from partialcp._inputs.sampling import RowSample, SampledColumns
from partialcp._inputs.votes import Votes, concatenated
from partialcp._jobs.items import ID, SHOWN, with_purpose
from partialcp._native import Array, Rows, Sets
from partialcp._scores import make_score

# The annotators' model is fitted on at most so many probabilities, or so many rows if that is more.
_FITTED_CELLS = 1 << 20
_FITTED_ROWS = 2000


class Guesses(NamedTuple):
    """The best labels of consecutive rows."""

    first_row: int
    columns: Array
    doubts: Array
    classes: Classes
    #: A hash of the rows' ids; 0 without ids.
    ids_hash: int
    #: The model's outputs.
    matrix: Matrix
    #: The columns that name and show the rows, as `Items` has them.
    items: dict[str, Any]


@dataclass
class Guesser:
    """Turns batches into guesses. The expert's answers never reach it."""

    names: Names | None
    logits: bool
    full_check: bool
    threads: int | None
    _classes: Classes | None = None
    _model: AnnotatorModel | None = None
    _ids_checked: bool = False

    def fit(self, batches: Iterable[Batch]) -> None:
        """Fits the annotators' model on a hashed sample of the rows that have votes."""
        sample = None
        for prepared in self._prepared(batches):
            self._guess(prepared)  # So that a bad row is refused with its place.
            batch, _, classes, matrix = prepared
            if isinstance(batch.candidates, Votes):
                sample = sample or RowSample(max(_FITTED_CELLS // classes.count, _FITTED_ROWS), 0)
                votes = batch.candidates._aligned(classes)
                has_votes = np.diff(votes._weights(classes).offsets) > 0
                sample.add(matrix.n_rows, partial(_copied, matrix, votes), has_votes)
        held = sample and sample.held()
        if held:
            self._model = AnnotatorModel.fit(
                held["votes"], classes, held["prior"], logits=self.logits, threads=self.threads
            )

    def guesses(self, batches: Iterable[Batch]) -> Iterator[Guesses]:
        return map(self._guess, self._prepared(batches))

    def _prepared(self, batches: Iterable[Batch]) -> Iterator[Prepared]:
        n_rows = 0
        ids = IdSample()
        for batch in batches:
            prepared = prepare(as_chunk(batch, n_rows), self._classes or self.names)
            self._classes = prepared.classes
            yield prepared
            if batch.ids is not None and not self._ids_checked:
                ids = ids.merge(IdSample.of(batch.ids, n_rows))
            n_rows += prepared.matrix.n_rows
        # The proof allows repeated ids, but an expert could not tell which row is meant.
        ids.require_distinct()
        self._ids_checked = True

    def _guess(self, prepared: Prepared) -> Guesses:
        batch, _, classes, matrix = prepared
        first_row = batch._place.first_row
        candidates = batch.candidates
        try:
            if matrix.indices is not None and candidates is not None:
                raise InputError("votes and candidates need every class's probability, not TopK")
            if self.logits and not first_row:
                refuse_probabilities(matrix, True)
            sets = None
            if isinstance(candidates, Votes):
                candidates = candidates._aligned(classes)
                require_rows(matrix.n_rows, len(candidates), "votes")
            elif candidates is not None:
                sets = as_sets_or_none(candidates, classes)._sets
            ids_hash = 0
            if batch.ids is not None:
                ids = as_ids(batch.ids)
                require_rows(matrix.n_rows, len(ids), "ids")
                ids_hash = _core.digest_rows(first_row, ids)

            if isinstance(candidates, Votes) and self._model is not None:
                columns, doubts = self._model.best(
                    candidates, matrix.native(), logits=self.logits, threads=self.threads
                )
            else:
                columns, doubts = self.of_model(matrix, sets)
        except InputError as error:
            raise batch._place.locate(error, classes) from None
        items = {}
        if isinstance(batch, FileBatch):
            items = with_purpose(ID, batch.id_columns) | with_purpose(SHOWN, batch.shown_columns)
        return Guesses(first_row, columns, doubts, classes, ids_hash, matrix, items)

    def of_model(self, matrix: Matrix, sets: Sets | None = None) -> tuple[Array, Array]:
        """Returns the model's own best columns and their doubts, within any candidate sets."""
        score = make_score("lac", self.logits, None, None, False, None)
        scoring = score.native(self.full_check, matrix.sum_tolerance)
        return best_labels(Rows(matrix.native(), sets), scoring, matrix.n_rows, self.threads)


def _copied(matrix: Matrix, votes: Votes, rows: Array) -> SampledColumns:
    """Copies some rows, since a mere selection of votes would keep its whole batch alive."""
    return {"prior": matrix.take(rows).dense(), "votes": concatenated([votes[rows]])}
