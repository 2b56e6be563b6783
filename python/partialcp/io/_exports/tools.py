"""An adapter for each tool, from one of its records to the answers in it."""

from __future__ import annotations

import ast
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from partialcp.io._spelling import split_labels

#: Where Label Studio's controls and Mechanical Turk's crowd elements keep what was chosen.
CHOSEN = ("choices", "taxonomy", "rating", "number", "label", "labels")
Fields = dict[str, Any]

_UNANNOTATED = "items without an annotation"
_PRODIGY_VERDICTS = {"accept": None, "reject": "rejected answers", "ignore": "ignored tasks"}
_ARGILLA_STATUSES = {"discarded": "discarded responses", "draft": "draft responses"}
TURK_ANSWERS = "Answer.taskAnswers"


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


Adapter = Callable[[Fields], Iterator[Answer]]


def labels_in(value: Any) -> list[str]:
    """Returns the labels that an answer chooses. A path in a hierarchy chooses its last."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict):
        key = next((key for key in CHOSEN if key in value), None)
        if key is None:
            return [label for label, ticked in value.items() if ticked is True]
        value = value[key]
    if not isinstance(value, list):
        return [] if value is None else [str(value)]
    paths = [tuple(map(str, each)) for each in value if isinstance(each, list) and each]
    parents = {path[:depth] for path in paths for depth in range(len(path))}
    others = (label for each in value if not isinstance(each, list) for label in labels_in(each))
    return [*others, *(path[-1] for path in paths if path not in parents)]


def adapter_for(
    header: list[str], first: Fields, label: str | None
) -> tuple[str, Adapter] | tuple[None, None]:
    """Recognises a tool by a file's header and first record, which may be empty."""
    names = set(header)
    if {"data", "annotations"} <= names or {"task", "result", "completed_by"} <= names:
        is_nested = isinstance(first.get("data", first.get("task")), dict)
        return ("Label Studio", label_studio) if is_nested else (None, None)
    if {"id", "annotator", "annotation_id"} <= names:
        return "Label Studio", label_studio_flat
    has_verdict = bool(names & {"label", "accept"}) and first.get("answer") in list(
        _PRODIGY_VERDICTS
    )
    if has_verdict or ("answer" in names and names & {"_task_hash", "_input_hash"}):
        return "Prodigy", partial(prodigy, label)
    is_argilla = {"fields", "responses"} <= names or any(map(_is_responses, first.values()))
    if is_argilla or any(name.endswith((".responses", "-suggestion-metadata")) for name in names):
        return "Argilla", argilla
    return ("Mechanical Turk", mechanical_turk) if TURK_ANSWERS in names else (None, None)


def label_studio(task: Fields) -> Iterator[Answer]:
    """Reads a task of the JSON export, or one annotation as a storage bucket holds it."""
    if "result" in task:
        task = task["task"] | {"annotations": [task]}
    data = task["data"]
    ids = {"task.id": task.get("id"), "data.id": data.get("id")}
    item = {"id": task.get("id")} | data | (ids if "id" in data else {})
    if not task["annotations"]:
        yield Answer(item, {}, None, _UNANNOTATED)
    for annotation in task["annotations"]:
        values: dict[str, list[Any]] = {}
        for result in annotation["result"] or ():
            if result.get("type") in CHOSEN:
                values.setdefault(result["from_name"], []).append(result["value"])
        who = annotation.get("completed_by")
        if isinstance(who, dict):
            who = who.get("id") or who.get("email")
        stamps = map(annotation.get, ("id", "created_at", "updated_at"))
        yield Answer(item, values, who, _label_studio_verdict(annotation), *stamps)


def _label_studio_verdict(annotation: Fields) -> str | None:
    if annotation.get("was_cancelled") or annotation.get("skipped"):
        return "cancelled annotations"
    reviews = sorted(annotation.get("reviews") or (), key=lambda review: review.get("id") or 0)
    action = annotation.get("last_action")
    # A rejected annotation goes back to its annotator, whose new answer stands.
    if action not in ("updated", "accepted", "fixed_and_accepted") and reviews:
        action = "rejected" if reviews[-1].get("accepted") is False else action
    return "rejected annotations" if action == "rejected" else None


def label_studio_flat(row: Fields) -> Iterator[Answer]:
    """Reads a row of JSON-MIN or CSV, which do not tell a task's data from its answers."""
    number, created, updated = map(row.get, ("annotation_id", "created_at", "updated_at"))
    of_tool = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time")
    values = {name: value for name, value in row.items() if name not in of_tool}
    no_vote = _UNANNOTATED if number in (None, "") else None
    yield Answer(row, values, row["annotator"], no_vote, number, created, updated)


def prodigy(label: str | None, task: Fields) -> Iterator[Answer]:
    """Reads a task of `db-out`, whose `answer` is a verdict on `label` or on the list `accept`."""
    field = "accept" if "accept" in task else "label"
    no_vote = _PRODIGY_VERDICTS[task["answer"]]
    if label == "answer" and field == "label":  # The classes are the verdicts themselves.
        no_vote = no_vote if task["answer"] == "ignore" else None
    if label in task and (label != "answer" or field == "label"):
        field = label
    rejects = field == "label" and task["answer"] == "reject" and "label" in task
    no_vote = None if rejects else no_vote
    meta = task["meta"] if isinstance(task.get("meta"), dict) else {}
    item = meta | {f"meta.{name}": value for name, value in meta.items()} | task
    values = {field if label else "label": task.get(field)}
    who = task.get("_annotator_id") or task.get("_session_id")
    time = task.get("_timestamp")
    number = time and (time, who, values, task["answer"])
    yield Answer(item, values, who, no_vote, number, rejects=rejects)


def argilla(record: Fields) -> Iterator[Answer]:
    """Reads a record, whose responses are nested or lie in columns of lists."""
    parts = [record.get(name) for name in ("fields", "metadata")]
    item = {k: v for part in (*parts, record) if isinstance(part, dict) for k, v in part.items()}
    by_user: dict[Any, Answer] = {}
    for question, responses in _argilla_responses(record):
        for at, response in enumerate(responses):
            who = None if response.get("user_id") == "None" else response.get("user_id")
            statuses = (str(each.get("status")).lower() for each in (response, record))
            no_vote = next(filter(None, map(_ARGILLA_STATUSES.get, statuses)), None)
            answer = by_user.setdefault(who or at, Answer(item, {}, who, no_vote))
            # The server keeps all of a user's questions in one response.
            given = response.get("values") or {question: response}
            answer.values.update({name: each.get("value") for name, each in given.items()})
    yield from by_user.values() or [Answer(item, {}, None, _UNANNOTATED)]


def _argilla_responses(record: Fields) -> Iterator[tuple[str, list[Fields]]]:
    nested = record.get("responses")
    if isinstance(nested, dict):
        yield from ((question, responses or []) for question, responses in nested.items())
    for name, value in record.items():
        if name.endswith(".responses") and (values := _as_list(value)):
            users, statuses = (
                _as_list(record.get(f"{name}.{part}")) or [None] * len(values)
                for part in ("users", "status")
            )
            rows = zip(values, users, statuses, strict=True)
            responses = [{"value": v, "user_id": user, "status": s} for v, user, s in rows]
            yield name.removesuffix(".responses"), responses
        elif _is_responses(value) and isinstance(value, list):
            yield name, value


def _is_responses(value: Any) -> bool:
    if isinstance(value, dict):
        return any(isinstance(each, list) and _is_responses(each) for each in value.values())
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and "user_id" in first and bool({"value", "values"} & set(first))


def _as_list(cell: Any) -> list[Any]:
    """In CSV, a list is written as Python prints it or, without commas, as NumPy does."""
    if not isinstance(cell, str):
        return cell or []
    return list(ast.literal_eval(cell)) if "," in cell or "[[" in cell else split_labels(cell)


def mechanical_turk(row: Fields) -> Iterator[Answer]:
    """Reads an assignment whose form is packed into one cell of JSON."""
    rejected = row.get("AssignmentStatus") == "Rejected" or (row.get("Reject") or "").strip()
    [form] = [{}] if rejected else json.loads(row[TURK_ANSWERS].strip() or "[{}]")
    no_vote = "rejected assignments" if rejected else None
    yield Answer(row, {**form}, row.get("WorkerId"), no_vote, row.get("AssignmentId"))
