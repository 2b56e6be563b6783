"""Each row's best label and its doubt, from the model and any votes or candidates."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from partialcp import _core
from partialcp._certify.doubts import best_labels
from partialcp._errors import InputError
from partialcp._inputs.annotators import AnnotatorModel
from partialcp._inputs.batch import Batch, located, normalise_containers
from partialcp._inputs.candidates import as_sets_or_none, own_names
from partialcp._inputs.classes import Classes, Names
from partialcp._inputs.core_rows import refuse_probabilities, require_rows
from partialcp._inputs.ids import IdSample, as_ids
from partialcp._inputs.join import Joined, joined
from partialcp._inputs.matrix import Matrix, as_matrix
from partialcp._inputs.votes import Votes, concatenated
from partialcp._native import Array, Rows
from partialcp._scores import make_score
from partialcp._verify.first_rows import Columns, RowSample

# The annotators' model is fitted on at most so many probabilities, or so many rows if that is more.
_FITTED_CELLS, _FITTED_ROWS = 1 << 20, 2000


class Guesses(NamedTuple):
    """The best labels of consecutive rows."""

    first_row: int
    columns: Array
    doubts: Array
    classes: Classes
    #: A hash of the rows' ids; 0 without ids.
    ids_hash: int


#: A batch's guesses, and the outputs and votes that they came from.
_Guessed = tuple[Guesses, Matrix, Votes | None]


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
        for (_, _, _, classes, _), matrix, votes in self._guessed(batches):
            if votes is not None:
                sample = sample or RowSample(max(_FITTED_CELLS // classes.count, _FITTED_ROWS), 0)
                voted = np.diff(votes._weights(classes).offsets) > 0
                sample.add(matrix.n_rows, partial(_copied, matrix, votes), voted)
        if held := sample and sample.held():
            self._model = AnnotatorModel.fit(
                held["votes"], classes, held["prior"], logits=self.logits, threads=self.threads
            )

    def guesses(self, batches: Iterable[Batch]) -> Iterator[Guesses]:
        return (guessed[0] for guessed in self._guessed(batches))

    def _guessed(self, batches: Iterable[Batch]) -> Iterator[_Guessed]:
        first_row, ids = 0, IdSample()
        for batch in batches:
            try:
                guessed = self._guess(normalise_containers(batch), first_row)
            except InputError as error:
                raise located(error, batch, first_row, self._classes) from None
            if batch.ids is not None and not self._ids_checked:
                ids = ids.merge(IdSample.of(batch.ids, first_row))
            yield guessed
            first_row += guessed[1].n_rows
        # The proof allows repeated ids, but an expert could not tell which row is meant.
        ids.require_distinct()
        self._ids_checked = True

    def _guess(self, batch: Batch, first_row: int) -> _Guessed:
        matrix, given = as_matrix(batch.proba), batch.candidates
        names = self.names or (None if matrix.names else own_names(given))
        self._classes = classes = self._classes or Classes.of(matrix, names)
        matrix, votes, sets = classes.align(matrix, "proba"), None, None
        if matrix.indices is not None and given is not None:
            raise InputError("votes and candidates need every class's probability, not TopK")
        if self.logits and not first_row:
            refuse_probabilities(matrix, True)
        if isinstance(given, Votes | Joined):
            found = joined(given, batch.proba, batch.ids)
            votes = (found.by_row() if isinstance(found, Joined) else found)._aligned(classes)
            require_rows(matrix.n_rows, len(votes), "votes")
        elif given is not None:
            sets = as_sets_or_none(given, classes)._sets
        ids_hash = 0
        if batch.ids is not None:
            require_rows(matrix.n_rows, len(ids := as_ids(batch.ids)), "ids")
            ids_hash = _core.digest_rows(first_row, ids)
        values, threads = matrix.native(), self.threads
        if votes is None or self._model is None:  # So the pass that fits also checks the rows.
            score = make_score("lac", self.logits, None, None, False, None)
            scoring = score.native(self.full_check, matrix.sum_tolerance)
            best = best_labels(
                Rows(values, sets, None, None, None), scoring, matrix.n_rows, threads
            )
        else:
            best = self._model.best(votes, values, logits=self.logits, threads=threads)
        return Guesses(first_row, *best, classes, ids_hash), matrix, votes


def _copied(matrix: Matrix, votes: Votes, rows: Array) -> Columns:
    """Copies some rows, since a mere selection of votes would keep its whole batch alive."""
    return {"prior": matrix.take(rows).dense(), "votes": concatenated([votes[rows]])}
