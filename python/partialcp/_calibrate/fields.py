"""Whether a batch's fields suit the settings, and each other."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from partialcp._calibrate.settings import Settings
from partialcp._errors import InputError, Keyword, Message, Wording
from partialcp._inputs.arrays import as_array, frame_columns
from partialcp._inputs.batch import Batch
from partialcp._inputs.candidates import is_precise, repeats_labels
from partialcp._inputs.classes import Classes, as_names
from partialcp._inputs.matrix import as_matrix
from partialcp._native import Rows
from partialcp._rules import require_taken
from partialcp._rules.rule import Rule

_SHIFT = Message("for one weight per row, pass ", Keyword("sample_weight"))


def check(batch: Batch, settings: Settings) -> None:
    """Refuses a field that the rule does not take, and the lack of one that it needs."""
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
    if (batch.sample_weight is None) != (rule.max_weight is None):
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
    """Orders the weights' columns as the mask's, where the probabilities have no names."""
    if classes.names or not (mask := frame_columns(batch.candidates)) or not mask[0]:
        return batch
    if not (frame := frame_columns(batch.weights)) or classes.find(mask[0][0]) is not None:
        return batch
    named, weights = Classes(len(mask[0]), as_names(mask[0])), as_matrix(batch.weights, "weights")
    if not any(named.find(name) is not None for name in frame[0] or ()):
        return batch
    return replace(batch, weights=named.reordered(weights.dense(), weights.names, "weights"))


def check_weights(batch: Batch, rows: Rows, rule: Rule) -> None:
    """Refuses votes that would be lost, where each row is shared among its candidates."""
    if rule.promised == "panel" and not is_precise(rows.candidates):
        fix = Wording("give Votes, or counts as weights=", "give --annotations or --votes")
        raise InputError(Message(f"the rule {rule.name!r} needs votes, not candidate sets; ", fix))
    if repeats_labels(batch.candidates, rows.candidates):
        fix = Wording("Votes.from_lists", "--annotations or --votes")
        problem = "a row lists a label twice; list it once, or to count each as a vote, use "
        raise InputError(Message(problem, fix))
