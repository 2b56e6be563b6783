"""The annotators' model, fitted on some rows to label any others."""

from __future__ import annotations

from typing import Any, NamedTuple

from partialcp import _core
from partialcp._inputs.classes import Classes
from partialcp._inputs.ids import positions_in
from partialcp._inputs.vote_cells import ROUNDS
from partialcp._inputs.votes import Votes
from partialcp._native import Array


class Best(NamedTuple):
    """Each row's most probable label, and the probability of all the others."""

    labels: Array
    doubt: Array


class AnnotatorModel(NamedTuple):
    """A model that is fitted on some rows' votes, and labels any others.

    A `prior` is a classifier's outputs for the same rows, as `Matrix.native` gives them.
    """

    native: _core.AnnotatorModel
    classes: Classes
    annotators: Any

    @classmethod
    def fit(
        cls,
        votes: Votes,
        classes: Classes,
        prior: Any = None,
        *,
        logits: bool = False,
        threads: int | None = None,
    ) -> AnnotatorModel:
        """Fits how each annotator errs, and the temperature of the `prior`."""
        matrix = votes._aligned(classes)._matrix
        native = _core.AnnotatorModel.fit(matrix, prior, logits, ROUNDS, threads)
        return cls(native, classes, votes._annotators)

    def best(
        self,
        votes: Votes,
        prior: Any = None,
        *,
        logits: bool = False,
        tempered: bool = True,
        threads: int | None = None,
    ) -> Best:
        """Labels these rows. An annotator who is new to the model counts as an average one."""
        cells = votes._aligned(self.classes)._matrix
        names = votes._annotators
        if self.annotators is None:
            cells = cells.by_label()
        elif cells.annotators is not None and not names.equals(self.annotators):
            cells = cells._replace(
                annotators=positions_in(names, self.annotators)[cells.annotators]
            )
        return Best(*self.native.best(cells, prior, logits, tempered, threads))
