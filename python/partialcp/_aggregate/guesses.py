"""Each row's best label and its doubt, from the model and any votes or candidates.

Saved audits and sheets hold a hash of these, so they open only as long as no bit of them changes,
with `tempered` or without.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from partialcp import _core
from partialcp._certify import best_labels
from partialcp._checks import as_flag, as_threads, is_full_check
from partialcp._errors import InputError, brief
from partialcp._inputs import set_forms
from partialcp._inputs.agreement import Coincidences
from partialcp._inputs.annotators import AnnotatorModel
from partialcp._inputs.arrays import unwrapped
from partialcp._inputs.batch import Batch, FileBatch, as_chunk
from partialcp._inputs.candidates import as_sets_or_none
from partialcp._inputs.classes import Classes, Names, as_names
from partialcp._inputs.core_rows import refuse_probabilities, require_rows
from partialcp._inputs.ids import IdSample, as_ids
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.matrix import Matrix
from partialcp._inputs.prepared import Prepared, prepare
from partialcp._inputs.sampling import RowSample, SampledColumns
from partialcp._inputs.vote_cells import Answers, tally
from partialcp._inputs.votes import Votes, concatenated
from partialcp._jobs.items import ID, SHOWN, with_purpose
from partialcp._native import Array, Ragged, Rows, Scoring, Sets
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
    #: The model's outputs, if there is a model.
    matrix: Matrix | None
    #: The columns that name and show the rows, as `Items` has them.
    items: dict[str, Any]
    #: The rows' votes, by `classes`.
    votes: Votes | None
    #: How many items of the whole input have votes, but no row.
    n_unpredicted: int = 0

    def named_rows(self, **more: Array) -> pa.Table:
        """Returns these rows for `Items`, with `more` columns."""
        positions = np.arange(self.first_row, self.first_row + len(self.columns))
        return pa.table({"row": positions, **more, **self.items})


@dataclass
class Guesser:
    """Turns batches into guesses. The expert's answers never reach it."""

    names: Names | None
    logits: bool
    full_check: bool
    threads: int | None
    #: Whether one label a row is a vote, which the model may overrule, and not a candidate.
    labels_are_votes: bool = False
    #: Whether many votes are worth little more than three. Earlier audits counted all in full.
    tempered: bool = True
    #: Those of all the votes that a fit has seen.
    coincidences: Coincidences = field(default_factory=Coincidences)
    _classes: Classes | None = None
    _model: AnnotatorModel | None = None
    _ids_checked: bool = False

    @classmethod
    def of(
        cls, *, classes: Any, logits: bool, labels_are_votes: bool, check: str, threads: int | None
    ) -> Guesser:
        """Checks the keywords that `aggregate` and `Audit` share."""
        return cls(
            names=None if classes is None else as_names(classes),
            logits=as_flag(logits, "logits"),
            full_check=is_full_check(check),
            threads=as_threads(threads),
            labels_are_votes=as_flag(labels_are_votes, "labels_are_votes"),
        )

    @property
    def has_votes(self) -> bool:
        """Whether a fit has found any."""
        return self._model is not None

    def fit(self, batches: Iterable[Batch]) -> None:
        """Fits the annotators' model on a hashed sample of the rows that have votes."""
        sample = None
        for prepared in self._prepared(batches):
            votes = self._guess(prepared).votes  # It refuses a bad row with its place.
            _, _, classes, matrix = prepared
            if votes is not None:
                self.coincidences = self.coincidences.add(votes._matrix)
                sample = sample or RowSample(max(_FITTED_CELLS // classes.count, _FITTED_ROWS), 0)
                has_votes = np.diff(votes._weights(classes).offsets) > 0
                sample.add(matrix.n_rows, partial(_copied, matrix, votes), has_votes)
        held = sample and sample.held()
        if held:
            self._model = AnnotatorModel.fit(
                held["votes"], classes, held["prior"], logits=self.logits, threads=self.threads
            )

    def fit_votes_alone(self, votes: Votes) -> None:
        """Takes the annotators' model of the rule `consensus`."""
        classes = votes._own_classes() if self.names is None else Classes.named(self.names)
        matrix = votes._aligned(classes)._matrix
        self.coincidences = self.coincidences.add(matrix)
        if len(matrix.indices):
            fitted = votes._fitted(classes, self.threads)
            self._model = AnnotatorModel(fitted.model, classes, votes._annotators)

    def of_votes_alone(self, votes: Votes) -> Guesses:
        if self._model is None:
            raise InputError("none of these items has a vote; check their ids")
        classes = self._model.classes
        votes = votes._aligned(classes)
        columns, doubts = self._model.best(votes, threads=self.threads)
        ids_hash = 0 if votes._ids is None else _core.digest_rows(0, as_ids(votes._ids))
        return Guesses(0, columns, doubts, classes, ids_hash, None, {}, votes)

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
        batch, join, classes, matrix = prepared
        first_row = batch._place.first_row
        candidates = batch.candidates
        try:
            if matrix.indices is not None and candidates is not None:
                raise InputError("votes and candidates need every class's probability, not TopK")
            if self.logits and not first_row:
                refuse_probabilities(matrix, True)
            votes = None
            sets = None
            if isinstance(candidates, Votes):
                votes = candidates._aligned(classes)
            elif candidates is not None and self.labels_are_votes:
                votes = _as_votes(candidates, classes)
            elif candidates is not None:
                sets = as_sets_or_none(candidates, classes)._sets
            if votes is not None:
                require_rows(matrix.n_rows, len(votes), "votes")
            ids_hash = 0
            if batch.ids is not None:
                ids = as_ids(batch.ids)
                require_rows(matrix.n_rows, len(ids), "ids")
                ids_hash = _core.digest_rows(first_row, ids)

            if votes is not None and self._model is not None:
                columns, doubts = self._model.best(
                    votes,
                    matrix.native(),
                    logits=self.logits,
                    tempered=self.tempered,
                    threads=self.threads,
                )
            else:
                columns, doubts = self.of_model(matrix, sets)
        except InputError as error:
            raise batch._place.locate(error, classes) from None
        items = {}
        if isinstance(batch, FileBatch):
            items = with_purpose(ID, batch.id_columns) | with_purpose(SHOWN, batch.shown_columns)
        n_unpredicted = 0 if join is None else join.unpredicted
        return Guesses(
            first_row, columns, doubts, classes, ids_hash, matrix, items, votes, n_unpredicted
        )

    def of_model(self, matrix: Matrix, sets: Sets | None = None) -> tuple[Array, Array]:
        """Returns the model's own best columns and their doubts, within any candidate sets."""
        rows = Rows(matrix.native(), sets)
        return best_labels(rows, self._scoring(matrix), matrix.n_rows, self.threads)

    def probabilities_of(self, matrix: Matrix, columns: Array) -> Array:
        """Returns the model's probability of one column in each row."""
        rows = Rows(matrix.native(), Ragged(columns, None, matrix.n_columns))
        return _core.candidate_conformities(rows, self._scoring(matrix), self.threads)

    def _scoring(self, matrix: Matrix) -> Scoring:
        score = make_score("lac", self.logits, None, None, False, None)
        return score.native(self.full_check, matrix.sum_tolerance)


def require_one_label_a_row(labels: Any) -> None:
    """Refuses matrices and lists, which could hold counts, annotators' answers or candidates."""
    labels = unwrapped(labels)
    if isinstance(labels, str):
        raise InputError(f"{brief(labels)} could name a column only beside a partialcp.io.Table")
    is_flat = len(getattr(labels, "shape", ())) < 2
    if not is_flat or set_forms.flattened(labels, "the votes")[1] is not None:
        raise InputError(
            "the votes must be Votes, or one label a row; say what these rows hold with "
            "Votes.from_long, from_wide, from_counts or from_lists"
        )


def _as_votes(labels: Any, classes: Classes) -> Votes:
    """Gives each row that has a label one vote. The classes of a coarse label share it."""
    if isinstance(labels, LabelSets):
        indices, offsets = as_sets_or_none(labels, classes).to_offsets()
        n_rows = len(labels)
    else:
        require_one_label_a_row(labels)
        indices = classes.encode_some(unwrapped(labels), "the labels")
        offsets = None
        n_rows = len(indices)
    answers = Answers(np.arange(n_rows, dtype=np.int32), indices, offsets)
    return Votes._of(tally([answers], n_rows, classes.count), classes)


def _copied(matrix: Matrix, votes: Votes, rows: Array) -> SampledColumns:
    """Copies some rows, since a mere selection of votes would keep its whole batch alive."""
    return {"prior": matrix.take(rows).dense(), "votes": concatenated([votes[rows]])}
