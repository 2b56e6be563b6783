"""What is known of the rows whose sets are measured."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from partialcp._errors import InputError, Keyword, Message
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import readable
from partialcp._inputs.batch import Batch
from partialcp._inputs.candidates import as_sets, is_precise
from partialcp._inputs.classes import Classes
from partialcp._inputs.core_rows import as_weights, sparse_weights
from partialcp._inputs.ids import id_column, positions_in
from partialcp._inputs.join import Matched, votes_for
from partialcp._inputs.label_sets import LabelSets, aligned, stored
from partialcp._inputs.row_names import row_names
from partialcp._inputs.vectors import factorize
from partialcp._inputs.votes import Votes, aligned_counts, counted_sets, counts_of, votes_of
from partialcp._native import Array, Groups, Ragged, Sets, Weights


class Evidence(NamedTuple):
    """A batch's part, as the core takes it."""

    #: Each row's column, or -1.
    labels: Array | None = None
    candidates: Sets | None = None
    votes: Weights | None = None
    groups: Groups | None = None
    group_names: Sequence[Hashable] = ()
    #: Whether the candidates come from votes, so that a row without annotations has none.
    voted: bool = False
    ids: Any = None

    def given(self) -> list[str]:
        names = ("labels", "candidates", "votes", "groups")
        return [name for name in names if getattr(self, name) is not None]


def evidence_of(batch: Batch, classes: Classes, n_rows: int, covers_any: bool) -> Evidence:
    """The labels are the batch's `verified`. Of `proba`, only a data frame's index is read."""
    labels = None if batch.verified is None else _columns_of(batch.verified, classes)
    candidates, votes, groups, annotated = batch.candidates, None, None, None
    names: list[Hashable] = []
    if isinstance(candidates, Votes | Matched):
        joined, annotated = _joined(batch)
        counts = aligned_counts(joined, classes)
        candidates, votes = counted_sets(counts), sparse_weights(counts)
    elif candidates is not None:
        candidates = as_sets(candidates, classes)
    if batch.groups is not None:
        codes, names = factorize(batch.groups, "groups")
        groups = Groups(readable(codes, np.uint32), len(names))
    for what, found in (
        ("labels", n_rows if labels is None else len(labels)),
        ("candidates", n_rows if candidates is None else set_forms.length(candidates)),
        ("groups", n_rows if groups is None else len(groups.codes)),
    ):
        if found != n_rows:
            raise InputError(f"got {n_rows} sets but {found} rows of {what}; they pair by position")
    if annotated is not None and not covers_any:
        candidates = _filled(candidates, annotated, labels)
    weights = votes if batch.weights is None else as_weights(batch.weights, classes)
    return Evidence(labels, candidates, weights, groups, names, votes is not None, batch.ids)


def _joined(batch: Batch) -> tuple[Votes, Array]:
    """Each row's votes, and whether anyone was asked about it."""
    if isinstance(given := batch.candidates, Matched):
        return given.votes, np.isin(np.arange(len(given.votes)), given.rows)
    if (joined := votes_for(given, batch.proba, batch.ids)) is given:
        return joined, np.ones(len(joined), bool)
    ids = row_names(batch.proba) if batch.ids is None else batch.ids
    return joined, positions_in(id_column(ids), counts_of(given).ids) >= 0


def _filled(voted: Sets, annotated: Array, labels: Array | None) -> Sets:
    """Items on which all abstained are no random sample, so they stay in, as any class."""
    empty = set_forms.sizes_of(voted) == 0
    if labels is not None and len(known := np.flatnonzero(empty & (labels >= 0))):
        voted, empty[known] = set_forms.replaced(voted, known, labels[known]), False
    abstained = np.flatnonzero(empty & annotated)
    return set_forms.replaced(voted, abstained, None) if len(abstained) else voted


def _columns_of(labels: Any, classes: Classes) -> Array:
    if isinstance(labels, LabelSets):
        if not is_precise(stored(labels).sets):
            raise InputError(Message("labels holds sets; pass them as ", Keyword("candidates")))
        truth = aligned(labels, classes, "labels")
        assert isinstance(truth, Ragged)
        return truth.indices
    is_vector = type(labels) is np.ndarray and labels.ndim == 1
    if is_vector and classes.names is None and np.can_cast(labels.dtype, np.int64):
        # The core checks these as it reads them.
        return readable(labels, np.int32 if np.can_cast(labels.dtype, np.int32) else np.int64)
    return classes.encode_some(labels, "labels")


def shared_votes(candidates: Any, *others: Any) -> Votes | None:
    """All that may stand beside a stream of chunks: votes that are joined by id."""
    joinable = isinstance(candidates, Votes) and counts_of(candidates).ids is not None
    if any(each is not None for each in (*others, None if joinable else candidates)):
        raise InputError("with chunks, each chunk holds its own labels, candidates, groups and ids")
    # By position, every chunk would get the same votes.
    return votes_of(replace(counts_of(candidates), ordered=False)) if joinable else None
