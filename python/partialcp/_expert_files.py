"""Recognises files that may hold an expert's answers, so that no output replaces one."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import PurePath

#: So much of a file's start decides.
HEAD_BYTES = 1 << 16
#: The database of answers, which lies among the files that a job keeps for itself.
ANSWERS_FILE = "answers.sqlite"
#: What a job's folder holds for the expert: the rows to check, also for Label Studio.
SHEET = "to-check.csv"
TASKS = "label-studio-tasks.json"
CONFIGURATION = "label-studio-config.xml"

#: The columns that `aggregate` adds to the ids: for all labels, and for the least sure items.
_OF_AGGREGATE = ["label", "given", "changed", "rank", "n_votes"]
_TO_ASK = ["rank", "n_votes"]
_TICKET = re.compile(r"job-[0-9a-f]{10}-\d")
_SAVED_JOB = re.compile(r'"format":\s*"partialcp\.(audit|verification)"')
_HAS_NO_ROWS = re.compile(r'"rows":\s*\[\s*\]')
_TEXT_TABLES = (".csv", ".tsv", ".txt")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def why_keep(name: str, head: bytes) -> str | None:
    """Says why a file that starts with `head` must stay, or returns None."""
    suffix = PurePath(name).suffix.lower()
    text = head.replace(b"\0", b"").decode("ascii", "ignore")  # Dropping zeros serves UTF-16.
    if _SAVED_JOB.search(text) and not _HAS_NO_ROWS.search(text):
        return "this is a saved job, with an expert's answers"
    if _TICKET.search(text):
        return "this is an expert's sheet"
    if suffix in _WORKBOOKS and head:
        return "this workbook may hold an expert's answers"
    if suffix in _TEXT_TABLES and "label" in _header(text) and not _is_result(head):
        return "this table has a column of labels, which may be an expert's"
    return None


def is_saved_job(head: bytes) -> bool:
    return _SAVED_JOB.search(head.decode("ascii", "ignore")) is not None


def is_for_the_expert(name: str) -> bool:
    """Returns whether a job would write or read a file of this name in its folder."""
    return PurePath(name).stem.casefold() == PurePath(SHEET).stem or name in (TASKS, CONFIGURATION)


def _is_result(head: bytes) -> bool:
    """Returns whether a text table is as `aggregate`, `audit` or a gate's `predict` writes it."""
    header = _header(head.decode("ascii", "ignore"))
    if header[-3:-1] == ["label", "confidence"] and header[-1] in ("status", "accepted"):
        return True
    return header[-len(_OF_AGGREGATE) :] == _OF_AGGREGATE


def are_of_a_result(column_names: Iterable[str]) -> bool:
    """Returns whether a table has the columns that stand beside our guesses, among any others."""
    names = {name.strip().casefold() for name in column_names}
    is_certified = "confidence" in names and not names.isdisjoint({"status", "accepted"})
    return is_certified or are_of_aggregate(names)


def are_of_aggregate(column_names: Iterable[str]) -> bool:
    """As `are_of_a_result`, for the labels of `aggregate` alone."""
    return {"changed", "rank"} <= {name.strip().casefold() for name in column_names}


def is_untouched_aggregate(column_names: list[str], copied: Iterable[str]) -> bool:
    """Returns whether a table has what `aggregate` writes, and no column but the `copied` ones.

    Any other may have been added for answers.
    """
    known = {"row", *copied}
    return [name for name in column_names if name not in known] in (_OF_AGGREGATE, _TO_ASK)


def _header(text: str) -> list[str]:
    first_line = re.split(r"[\r\n]", text, maxsplit=1)[0]
    return [cell.strip(' "').lower() for cell in re.split(r"[,;\t|]", first_line)]
