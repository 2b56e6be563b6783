"""Whether a batch's fields suit the settings, and each other."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from partialcp._calibrate.settings import Settings
from partialcp._errors import InputError, Keyword, Message, Wording, warn
from partialcp._inputs.arrays import as_array, frame_columns
from partialcp._inputs.batch import Batch
from partialcp._inputs.candidates import repeats_labels
from partialcp._inputs.classes import Classes, as_names
from partialcp._inputs.matrix import as_matrix
from partialcp._native import Rows
from partialcp._rules import require_taken

_SNIFFED_ROWS = 256
_SHIFT = Message("for one weight per row, pass ", Keyword("sample_weight"))


def check(batch: Batch, settings: Settings) -> None:
    rule = settings.rule
    if batch.weights is not None:
        if _is_a_vector_of_numbers(batch.weights):
            raise InputError(Message("weights needs a weight for each class; ", _SHIFT))
        require_taken(rule, "weights")
    if batch.verified is not None:
        require_taken(rule, "verified")
        if getattr(getattr(batch.verified, "dtype", None), "kind", None) == "b":
            raise InputError("verified holds labels, not flags; give None where a row has no label")
    elif settings.verified_at_random:
        raise InputError(Message("there are no verified labels; pass ", Keyword("verified")))
    if batch.candidates is None and not settings.verified_at_random:
        raise InputError("there are no candidates; give each row's candidate set or label")
    if batch.sample_weight is not None:
        require_taken(rule, "sample_weight")
    if (batch.sample_weight is not None) != rule.weighs_rows:
        raise InputError(
            Message(
                Keyword("sample_weight"),
                " and ",
                Keyword("max_weight"),
                " go together: the second bounds the first for every test row, so it cannot be "
                "taken from these rows",
            )
        )


def _is_a_vector_of_numbers(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and np.isscalar(value[0])
    return getattr(value, "ndim", None) == 1 and as_array(value, "weights").dtype.kind in "fiu"


def with_weights_aligned(batch: Batch, classes: Classes) -> Batch:
    """Where the probabilities have no names, the weights follow those of the mask."""
    if classes.names or not (mask := frame_columns(batch.candidates)) or not mask[0]:
        return batch
    if not (own := frame_columns(batch.weights)) or classes.find(mask[0][0]) is not None:
        return batch
    named, weights = Classes(len(mask[0]), as_names(mask[0])), as_matrix(batch.weights, "weights")
    if not any(named.find(name) is not None for name in own[0] or ()):
        return batch
    return replace(batch, weights=named.spread(weights.dense(), weights.names, "weights"))


def warn_of_lost_weights(batch: Batch, rows: Rows) -> None:
    """For a rule that shares each row's weight among its candidates."""
    if rows.weights is None:
        if repeats_labels(batch.candidates, rows.candidates):
            mend = Wording("Votes.from_lists", "--annotations or --votes")
            warn(Message("a repeated label counts once; to count each as a vote, use ", mend))
    elif isinstance(rows.weights, np.ndarray) and len(head := rows.weights[:_SNIFFED_ROWS]) > 7:
        tops = head.max(axis=1, keepdims=True)
        level = ((head == tops) | (head == 0)).all() and (head > 0).sum() > len(head)
        # Counts of votes, and shares that sum to 1, can be level within rows too.
        sums = head.sum(axis=1)
        if level and (tops % 1 != 0).any() and np.ptp(tops) > 0 and not np.allclose(sums, sums[0]):
            warn(Message("each row's weights are scaled to sum to 1, which undoes these; ", _SHIFT))
