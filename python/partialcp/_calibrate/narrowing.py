"""Which rows calibrate, and on which candidates, given verified labels and rows without any."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from partialcp import _core
from partialcp._errors import InputError
from partialcp._inputs import set_forms
from partialcp._inputs.core_rows import require_rows, sets_of, take_rows
from partialcp._inputs.matrix import Matrix
from partialcp._native import Array, Ragged, Rows, Scoring, Sets, SparseWeights
from partialcp._rules.findings import Findings


@dataclass
class Narrowing:
    """Chooses rows and candidates step by step. Rows keep their given numbers throughout."""

    rows: Rows
    matrix: Matrix
    #: None if every row calibrates.
    kept: Array | None
    findings: Findings

    def keep_verified(self, labels: Array) -> None:
        """Keeps the verified rows alone. `labels` holds each row's column, or -1."""
        self.kept = np.flatnonzero(labels >= 0)
        self.rows = self.rows._replace(candidates=Ragged(labels, None, self.matrix.n_columns))
        alone = Findings(True, self.matrix.k, verified_alone=True, verified=len(self.kept))
        self.findings = alone.with_reading_of(self.findings)

    def use_verified(self, labels: Array) -> Array:
        """Replaces candidates by verified labels. Returns the rows whose label was no candidate."""
        known, sets = self._among_kept(labels >= 0), self._sets()
        given = set_forms.take(sets, known)
        outside = known[~set_forms.holds(given, labels[known]) & (set_forms.sizes_of(given) > 0)]
        self.findings = self.findings._replace(verified=len(known), outside=len(outside))
        self.rows = self.rows._replace(candidates=set_forms.replaced(sets, known, labels[known]))
        return outside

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
        """Gives each row's whole weight to its worst class, since any may be the one drawn."""
        taken = take_rows(self.rows._replace(weights=None), self.matrix, rows)
        try:
            worst = _core.candidate_fits(taken, scoring, None).reshape(len(rows), -1).argmin(axis=1)
        except InputError:
            return  # The pass finds the bad row, and knows its place.
        if isinstance(weights := self.rows.weights, SparseWeights):
            require_rows(self.matrix.n_rows, len(weights.offsets) - 1, "weights")
            starts, before = weights.offsets[rows], np.arange(len(weights.offsets))
            weights = weights._replace(
                values=np.insert(weights.values, starts, 1),
                indices=np.insert(weights.indices, starts, worst),
                offsets=weights.offsets + np.searchsorted(rows, before),
            )
        elif weights is not None:
            require_rows(self.matrix.n_rows, len(weights := np.array(weights)), "weights")
            weights[rows, worst] += 1
        sets = set_forms.replaced(self._sets(), rows, worst)
        self.rows = self.rows._replace(candidates=sets, weights=weights)

    def _sets(self) -> Sets:
        sets = sets_of(self.rows)
        require_rows(self.matrix.n_rows, set_forms.length(sets), "candidates")
        return sets

    def _among_kept(self, chosen: Array) -> Array:
        return np.flatnonzero(chosen) if self.kept is None else self.kept[chosen[self.kept]]
