"""Label Studio's full export, which nests the annotations in their task."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from partialcp._errors import InputError
from partialcp.io._files import File


def is_export(rows: list[dict[str, Any]]) -> bool:
    return all(
        isinstance(row.get("data"), dict) and isinstance(row.get("annotations"), list)
        for row in rows
    )


def flattened(
    tasks: list[dict[str, Any]], file: File
) -> tuple[list[dict[str, Any]], Callable[[int | None], str]]:
    """A row per annotation: the task's id and data, and a column per `Choices` control."""
    rows, task_ids = [], []
    for task in tasks:
        try:
            answers = [dict(_choices(each)) for each in task["annotations"]]
        except (LookupError, TypeError, AttributeError):
            problem = "this is not an annotation of Label Studio; export the project again"
            raise InputError(problem, place=f"{file}, task {task.get('id')}") from None
        rows += [{"id": task.get("id")} | task["data"] | answer for answer in answers]
        task_ids += [task.get("id")] * len(answers)
    return rows, lambda row: file.name if row is None else f"{file}, task {task_ids[row]}"


def _choices(annotation: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    for result in [] if annotation.get("was_cancelled") else annotation["result"]:
        if result.get("type") == "choices":
            yield result["from_name"], result["value"]["choices"]
