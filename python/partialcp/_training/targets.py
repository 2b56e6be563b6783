"""Candidates as something to learn from."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from partialcp._errors import InputError, Keyword, Message, Wording, warn
from partialcp._inputs.arrays import as_array, as_arrow, frame_columns, is_sparse, unwrapped
from partialcp._inputs.candidates import as_sets
from partialcp._inputs.classes import Classes
from partialcp._inputs.join import Joined, joined
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.row_names import align_rows
from partialcp._inputs.set_forms import is_collection
from partialcp._inputs.vectors import is_missing, plain
from partialcp._inputs.votes import Votes, counted_sets
from partialcp._native import Array

#: Weights that follow a model are divided by each class's share of all weight, to this power.
#: Otherwise a class takes every row of a rarer one that it tends to accompany.
BALANCE = 0.5
#: Added to each share first, so that a class with next to no weight does not seize rows.
LEAST_SHARE = 1e-3


class Targets(NamedTuple):
    sets: LabelSets
    #: Each candidate's votes, in the order of `to_offsets`; None if all count alike.
    votes: Array | None = None

    @property
    def precise(self) -> bool:
        return bool((self.sets.sizes == 1).all())

    def owners(self) -> Array:
        """Returns the row of each candidate."""
        return np.repeat(np.arange(len(self.sets)), self.sets.sizes)

    def shares(self) -> Array:
        """Returns each candidate's share of its row, before anything is learned."""
        owners = self.owners()
        return within_rows(np.ones(len(owners)) if self.votes is None else self.votes, owners)


def within_rows(weights: Array, owners: Array) -> Array:
    """Scales the weights so that those of each row sum to 1."""
    return np.asarray(weights / np.bincount(owners, weights)[owners])


def as_targets(candidates: Any, classes: Classes) -> Targets:
    if not isinstance(candidates, Votes):
        return Targets(LabelSets._of(as_sets(candidates, classes), classes))
    counts = candidates._weights(classes)
    return Targets(LabelSets._of(counted_sets(counts), classes), counts.values.astype(float))


def column_targets(candidates: Any) -> Targets:
    """Returns the targets in sets, votes or a mask, whose columns must be the model's."""
    if isinstance(candidates, Targets):
        return candidates
    if isinstance(candidates, Votes):
        if not (candidates._declared or candidates._in_columns):
            raise InputError(
                "these votes do not know the model's columns; build them with classes="
            )
        return as_targets(candidates, candidates._labels)
    is_sets = isinstance(candidates, LabelSets)
    return Targets(candidates if is_sets else LabelSets.from_mask(candidates))


def paired(features: Any, candidates: Any) -> tuple[Any, Any]:
    """Returns both with their rows in one order. Where rows have names, the names decide."""
    found = joined(candidates, features, None) if isinstance(candidates, Votes) else None
    if not isinstance(found, Joined):
        return features, align_rows(features=features, candidates=candidates)["candidates"]
    left_out = found.n_rows - len(found.rows)
    if left_out:
        warn(
            f"{left_out:,} rows have no annotation, and are left out; pass features.loc[votes.ids]"
        )
    return unwrapped(features).take(found.rows), found.votes


def require_paired(n_rows: int, sets: LabelSets) -> None:
    if n_rows != len(sets):
        raise InputError(
            f"got {n_rows} rows of features but {len(sets)} of candidates; they pair by position"
        )


def require_members(sizes: Array) -> None:
    if not sizes.all():
        problem = "the candidate set is empty; list every class if nothing is known of the label"
        raise InputError(problem, int(np.argmin(sizes)))


def require_trainable(n_rows: int, sets: LabelSets) -> None:
    require_paired(n_rows, sets)
    if n_rows < 3:
        raise InputError(f"training needs at least 3 rows, and has {n_rows} sample(s)")
    require_members(sets.sizes)


def as_labels(classes: Classes) -> Array:
    mixed = len(set(map(type, classes.labels))) > 1
    return np.array(classes.labels, dtype=object if mixed else None)


def classes_of(candidates: Any) -> Classes:
    """Returns a mask's columns, or else the labels that the candidates mention, sorted."""
    if isinstance(candidates, LabelSets):
        return candidates._classes
    if isinstance(candidates, Votes):
        is_listed = candidates._declared or candidates._in_columns
        return candidates._labels if is_listed else _sorted(candidates.classes)
    candidates = unwrapped(candidates)
    arrow = as_arrow(candidates)
    if arrow is not None:
        candidates = arrow.to_pylist()
    if not isinstance(candidates, list | tuple):
        matrix = is_sparse(candidates) or frame_columns(candidates)
        if matrix or (candidates := as_array(candidates, "candidates")).ndim != 1:
            return LabelSets.from_mask(candidates)._classes
    rows = [list(row) if is_collection(row) else [row] for row in candidates]
    labels = {plain(label) for label in itertools.chain(*rows) if not is_missing(label)}
    if labels <= {0, 1} and len(set(map(len, rows))) == 1 and len(rows[0]) > 1:
        return Classes(len(rows[0]))  # Perhaps a mask; `as_sets` decides, or asks.
    if not all(isinstance(label, str | int | float) for label in labels):
        raise InputError("labels must be text or numbers")
    return _sorted(labels)


def refuse_abstentions(labels: Iterable[Any]) -> None:
    """Refuses -1 among labels that nobody listed as classes, unless the only other label is 1."""
    names = {str(label).removesuffix(".0") for label in labels}
    if "-1" in names and names != {"-1", "1"}:
        abstain = Wording("Votes.from_wide(labels, abstain=-1)", "--abstain -1")
        raise InputError(
            Message(
                'the label -1 may mean "no label". If so, leave it out or pass ',
                abstain,
                "; if it is a class, list the classes with ",
                Keyword("classes"),
            )
        )


def _sorted(labels: Collection[Any]) -> Classes:
    refuse_abstentions(labels)
    return Classes.named(sorted(labels, key=lambda label: (isinstance(label, str), label)))
