"""Which rows calibrate, and on which candidates, given verified labels and rows without any."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from partialcp import _core
from partialcp._errors import InputError, warn
from partialcp._inputs import set_forms
from partialcp._inputs.classes import Classes
from partialcp._inputs.core_rows import (
    require_rows,
    sets_of,
    sparse_weights,
    take_rows,
    weight_matrix,
)
from partialcp._inputs.matrix import Matrix
from partialcp._native import Array, Ragged, Rows, Scoring, Sets, SparseWeights
from partialcp._rules.findings import Findings


@dataclass
class Narrowing:
    """Each step changes these fields. Rows keep their given numbers throughout."""

    rows: Rows
    matrix: Matrix
    #: None if every row calibrates.
    kept: Array | None
    findings: Findings

    def keep_verified(self, labels: Array) -> None:
        """`labels` holds each row's column, or -1."""
        self.kept = np.flatnonzero(labels >= 0)
        self.rows = self.rows._replace(candidates=Ragged(labels, None, self.matrix.n_columns))
        self.findings = Findings(True, self.matrix.k, verified_alone=True, verified=len(self.kept))

    def use_verified(self, labels: Array) -> None:
        known, sets = self._among_kept(labels >= 0), self._sets()
        own = set_forms.take(sets, known)
        outside = ~set_forms.holds(own, labels[known]) & (set_forms.sizes_of(own) > 0)
        self.findings = self.findings._replace(verified=len(known), outside=int(outside.sum()))
        self.rows = self.rows._replace(candidates=set_forms.replaced(sets, known, labels[known]))

    def drop_empty(self) -> None:
        filled = set_forms.sizes_of(self._sets()) > 0
        if n_empty := len(self._among_kept(~filled)):
            self.kept = self._among_kept(filled)
            self.findings = self.findings._replace(unanswerable=n_empty)

    def fill_empty(self, weighs: bool, scoring: Scoring) -> Array:
        """Takes rows without a candidate as any class, and returns them."""
        sets = self._sets()
        if len(empty := self._among_kept(set_forms.sizes_of(sets) == 0)):
            self.findings = self.findings._replace(unlabelled=len(empty))
            self.rows = self.rows._replace(candidates=set_forms.replaced(sets, empty, None))
            if weighs:
                self._weigh_the_worst(empty, scoring)
        return empty

    def _weigh_the_worst(self, rows: Array, scoring: Scoring) -> None:
        """Any class may be the one that is drawn, so a row's whole weight goes to its worst."""
        from scipy.sparse import csr_array

        own = take_rows(self.rows._replace(weights=None), self.matrix, rows)
        try:
            worst = _core.candidate_fits(own, scoring, None).reshape(len(rows), -1).argmin(axis=1)
        except InputError:
            return  # The pass finds the bad row, and knows its place.
        weights = self.rows.weights
        if weights is not None:
            given = (
                weight_matrix(weights) if isinstance(weights, SparseWeights) else csr_array(weights)
            )
            require_rows(self.matrix.n_rows, given.shape[0], "weights")
            added = csr_array((np.ones(len(rows)), (rows, worst)), given.shape)
            weights = sparse_weights((given + added).tocsr())
        sets = set_forms.replaced(self._sets(), rows, worst)
        self.rows = self.rows._replace(candidates=sets, weights=weights)

    def _sets(self) -> Sets:
        sets = sets_of(self.rows)
        require_rows(self.matrix.n_rows, set_forms.length(sets), "candidates")
        return sets

    def _among_kept(self, chosen: Array) -> Array:
        return np.flatnonzero(chosen) if self.kept is None else self.kept[chosen[self.kept]]


def verified_columns(verified: object, classes: Classes, n_rows: int) -> Array:
    """Each row's verified column, or -1."""
    columns = classes.encode_some(verified, "verified")
    require_rows(n_rows, len(columns), "verified")
    if columns.min(initial=0) >= 0 and (minus := classes.find(-1)) is not None and minus in columns:
        warn("-1 is a class here, so every row counts as verified; give None or NaN for the others")
    return columns
