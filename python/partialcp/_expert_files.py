"""Recognises files that may hold an expert's answers, so that no output replaces one."""

from __future__ import annotations

import re
from pathlib import PurePath

#: So much of a file's start decides.
HEAD_BYTES = 1 << 16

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
    if suffix in _TEXT_TABLES and "label" in _header(text) and not is_result(head):
        return "this table has a column of labels, which may be an expert's"
    return None


def is_result(head: bytes) -> bool:
    """Returns whether a text table is as `audit`, or `predict` with a gate, writes it."""
    header = _header(head.decode("ascii", "ignore"))
    return header[-3:-1] == ["label", "confidence"] and header[-1] in ("status", "accepted")


def _header(text: str) -> list[str]:
    first_line = re.split(r"[\r\n]", text, maxsplit=1)[0]
    return [cell.strip(' "').lower() for cell in re.split(r"[,;\t|]", first_line)]
