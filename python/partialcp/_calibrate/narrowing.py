"""Which rows calibrate, and on which candidates, given verified labels and rows without any."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from partialcp._calibrate.settings import Settings
from partialcp._inputs import set_forms
from partialcp._inputs.core_rows import require_rows, sets_of, sparse_weights, weight_matrix
from partialcp._native import Array, Ragged, Rows, SparseWeights, Weights
from partialcp._rules.findings import Findings


class Narrowed(NamedTuple):
    rows: Rows
    #: None if every row calibrates.
    kept: Array | None
    findings: Findings


def narrow(
    given: Narrowed, n_rows: int, verified: Array | None, n_classes: int, settings: Settings
) -> Narrowed:
    """`verified` holds each row's column, or -1."""
    rows, kept, findings = given
    known = None
    if verified is not None:
        require_rows(n_rows, len(verified), "verified")
        known = np.flatnonzero(verified >= 0)
        if settings.verified_at_random:
            alone = Findings(True, findings.top_k, verified_alone=True, verified=len(known))
            return Narrowed(
                rows._replace(candidates=Ragged(verified, None, n_classes)), known, alone
            )
    sets = sets_of(rows)
    require_rows(n_rows, set_forms.length(sets), "candidates")
    if verified is not None and known is not None:
        known = known if kept is None else np.intersect1d(known, kept, assume_unique=True)
        own = set_forms.take(sets, known)
        outside = ~set_forms.holds(own, verified[known]) & (set_forms.sizes_of(own) > 0)
        findings = findings._replace(verified=len(known), outside=int(outside.sum()))
        sets = set_forms.replaced(sets, known, verified[known])
    if settings.fills_unlabelled or settings.rule.needs_one_answer:
        filled = set_forms.sizes_of(sets) > 0
        empty = np.flatnonzero(~filled) if kept is None else kept[~filled[kept]]
        if len(empty) and settings.fills_unlabelled:
            sets = set_forms.replaced(sets, empty, None)
            rows = rows._replace(weights=_with_equal_rows(rows.weights, empty, n_rows))
            findings = findings._replace(unlabelled=len(empty))
        elif len(empty):
            kept, findings = np.flatnonzero(filled), findings._replace(unanswerable=len(empty))
    return Narrowed(rows._replace(candidates=sets), kept, findings)


def _with_equal_rows(weights: Weights | None, rows: Array, n_rows: int) -> Weights | None:
    """The weights, with every class of these rows weighing 1 more."""
    from scipy.sparse import csr_array

    if weights is None:
        return None
    matrix = weight_matrix(weights) if isinstance(weights, SparseWeights) else csr_array(weights)
    require_rows(n_rows, matrix.shape[0], "weights")
    chosen = csr_array((np.ones(len(rows)), (rows, np.zeros_like(rows))), (n_rows, 1))
    return sparse_weights((matrix + chosen @ csr_array(np.ones((1, matrix.shape[1])))).tocsr())
