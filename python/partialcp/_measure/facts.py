"""What is known of the rows whose sets are measured."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from partialcp._errors import InputError, Keyword, Message
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import readable
from partialcp._inputs.batch import Batch
from partialcp._inputs.candidates import as_sets, is_precise
from partialcp._inputs.classes import Classes
from partialcp._inputs.core_rows import as_weights
from partialcp._inputs.join import Joined, items_for
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.vectors import factorize
from partialcp._inputs.votes import Votes, counted_sets
from partialcp._native import Array, Groups, Sets, SparseWeights, Weights
from partialcp._rules.rule import Rule


class RowFacts(NamedTuple):
    """A batch's labels, candidates, votes and groups, as the core takes them."""

    #: Each row's column, or -1.
    labels: Array | None = None
    candidates: Sets | None = None
    votes: Weights | None = None
    groups: Groups | None = None
    group_names: Sequence[Hashable] = ()
    #: If the candidates are `Votes`: the labels that each row's annotators chose together.
    panel: SparseWeights | None = None
    #: For `consensus`: the digest of the annotators' model.
    model: str | None = None

    def given(self) -> dict[str, Any]:
        fields = {name: getattr(self, name) for name in ("labels", "candidates", "votes", "groups")}
        return {name: value for name, value in fields.items() if value is not None}


def facts_of(batch: Batch, classes: Classes, n_rows: int, rule: Rule) -> RowFacts:
    """Converts a batch whose `verified` are its labels. Of `proba`, only the index is read."""
    labels = None if batch.verified is None else _label_columns(batch.verified, classes)
    candidates = batch.candidates
    votes = panel = model = groups = annotated = None
    names: list[Hashable] = []
    if isinstance(candidates, Votes | Joined):
        joined, annotated = _joined(batch)
        candidates = counted_sets(votes := joined._weights(classes))
        model = joined._fitted(classes).digest if rule.name == "consensus" else None
        panel = joined._panel(classes, "consensus" if model else "majority")._weights(classes)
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
    if annotated is not None and rule.promised != "any":
        candidates = _with_abstentions(candidates, annotated, labels)
    weights = votes if batch.weights is None else as_weights(batch.weights, classes)
    return RowFacts(labels, candidates, weights, groups, names, panel, model)


def _joined(batch: Batch) -> tuple[Votes, Array]:
    """Returns each row's votes, and whether anyone was asked about it."""
    if isinstance(given := batch.candidates, Joined):
        return given.by_row(), np.isin(np.arange(given.n_rows), given.rows)
    items = items_for(given, batch.proba, batch.ids)
    if items is None:
        return given, np.ones(len(given), bool)
    return given._select(items), items >= 0


def _with_abstentions(voted: Sets, annotated: Array, labels: Array | None) -> Sets:
    """Keeps items on which all abstained, which are no random sample, as any class."""
    abstained = annotated & (set_forms.sizes_of(voted) == 0)
    if labels is not None and len(known := np.flatnonzero(abstained & (labels >= 0))):
        voted, abstained[known] = set_forms.replaced(voted, known, labels[known]), False
    return set_forms.replaced(voted, np.flatnonzero(abstained), None) if abstained.any() else voted


def _label_columns(labels: Any, classes: Classes) -> Array:
    if isinstance(labels, LabelSets):
        if not is_precise(labels._sets):
            raise InputError(Message("labels holds sets; pass them as ", Keyword("candidates")))
        return as_sets(labels, classes, "labels")[0]
    is_vector = type(labels) is np.ndarray and labels.ndim == 1
    if is_vector and classes.names is None and np.can_cast(labels.dtype, np.int64):
        # The core checks these as it reads them.
        return readable(labels, np.int32 if np.can_cast(labels.dtype, np.int32) else np.int64)
    return classes.encode_some(labels, "labels")


def shared_votes(candidates: Any, *others: Any) -> Votes | None:
    """Returns the only thing that may stand beside a stream of chunks: votes to join by id."""
    joinable = isinstance(candidates, Votes) and candidates._ids is not None
    if any(each is not None for each in (*others, None if joinable else candidates)):
        raise InputError("with chunks, each chunk holds its own labels, candidates, groups and ids")
    # By position, every chunk would get the same votes.
    return candidates._with(_ordered=False) if joinable else None
