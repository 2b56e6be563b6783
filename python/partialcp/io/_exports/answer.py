"""What an adapter makes of a tool's records."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any, NamedTuple

#: Where Label Studio's controls and Mechanical Turk's crowd elements keep what was chosen.
CHOSEN = ("choices", "taxonomy", "rating", "number", "label", "labels")


class Answer(NamedTuple):
    """One person's submission on one item."""

    #: The fields that could name the item. They never vote.
    item: dict[str, Any]
    #: What was answered, by question.
    values: dict[str, Any]
    annotator: Any = None
    #: Why this is no vote, as a plural for the command's note.
    no_vote: str | None = None
    #: The tool's number for the submission, and when it was made and last changed.
    number: Any = None
    created: Any = None
    updated: Any = None
    #: Whether it says that its labels are wrong.
    rejects: bool = False


def labels_in(value: Any) -> list[str]:
    """Returns the labels that an answer chooses. A path in a hierarchy chooses its last."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict):
        if (key := next((key for key in CHOSEN if key in value), None)) is None:
            return [label for label, ticked in value.items() if ticked is True]
        value = value[key]
    if not isinstance(value, list):
        return [] if value is None else [str(value)]
    paths = [tuple(map(str, each)) for each in value if isinstance(each, list) and each]
    parents = {path[:depth] for path in paths for depth in range(len(path))}
    others = (label for each in value if not isinstance(each, list) for label in labels_in(each))
    return [*others, *(path[-1] for path in paths if path not in parents)]
