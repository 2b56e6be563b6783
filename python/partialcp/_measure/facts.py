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
from partialcp._inputs.core_rows import as_groups, as_weights
from partialcp._inputs.join import Joined
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.votes import Votes, counted_sets
from partialcp._native import Array, Groups, Sets, SparseWeights, Weights
from partialcp._rules.rule import Rule
from partialcp._rules.weighted import Majority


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


def facts_of(
    batch: Batch, join: Joined | None, classes: Classes, n_rows: int, rule: Rule
) -> RowFacts:
    """Converts a paired batch, whose `verified` are its labels."""
    facts = RowFacts()
    if batch.verified is not None:
        facts = facts._replace(labels=_label_columns(batch.verified, classes))
    if isinstance(batch.candidates, Votes):
        counts = batch.candidates._weights(classes)
        panel_rule = rule if isinstance(rule, Majority) else Majority()
        panel, model = panel_rule.panel(batch.candidates, classes)
        facts = facts._replace(
            candidates=counted_sets(counts),
            votes=counts,
            panel=panel._weights(classes),
            model=model,
        )
    elif batch.candidates is not None:
        facts = facts._replace(candidates=as_sets(batch.candidates, classes))
    if batch.groups is not None:
        groups, names = as_groups(batch.groups)
        facts = facts._replace(groups=groups, group_names=names)

    lengths = {
        "labels": n_rows if facts.labels is None else len(facts.labels),
        "candidates": n_rows if facts.candidates is None else set_forms.length(facts.candidates),
        "groups": n_rows if facts.groups is None else len(facts.groups.codes),
    }
    for what, found in lengths.items():
        if found != n_rows:
            raise InputError(f"got {n_rows} sets but {found} rows of {what}; they pair by position")
    if facts.panel is not None and rule.promised != "any":
        facts = facts._replace(candidates=_with_abstentions(facts, join))
    if batch.weights is not None:
        facts = facts._replace(votes=as_weights(batch.weights, classes))
    return facts


def _with_abstentions(facts: RowFacts, join: Joined | None) -> Sets:
    """Keeps items on which all abstained, which are no random sample, as any class."""
    voted = facts.candidates
    assert voted is not None
    abstained = np.flatnonzero(set_forms.sizes_of(voted) == 0)
    if join is not None:
        abstained = np.intersect1d(abstained, join.rows, assume_unique=True)
    if facts.labels is not None and len(abstained):
        has_label = facts.labels[abstained] >= 0
        voted = set_forms.replaced(voted, abstained[has_label], facts.labels[abstained[has_label]])
        abstained = abstained[~has_label]
    return set_forms.replaced(voted, abstained, None) if len(abstained) else voted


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
