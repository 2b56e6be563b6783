"""Mechanical Turk's and Toloka's tables, which have a row per answer and are filtered in Arrow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partialcp._errors import InputError, brief
from partialcp.io._batch import TableBatch

_STATUSES = ("AssignmentStatus", "ASSIGNMENT:status")
_ASSIGNMENTS = ("AssignmentId", "ASSIGNMENT:assignment_id")
_NO_VOTES = ("rejected", "skipped", "expired", "active")


def tool_columns(header: list[str]) -> dict[str, list[str]]:
    """Returns the columns that say who answered, and whether the answer stands, by role."""
    is_turk = {"HITId", "AssignmentId", "AssignmentStatus", "WorkerId"} & set(header)
    roles = {
        "annotator": ("_annotator", "WorkerId", "ASSIGNMENT:worker_id"),
        "status": _STATUSES,
        "reject": ("Reject",) if is_turk else (),
        "assignment": _ASSIGNMENTS,
    }
    return {role: [name for name in names if name in header][:1] for role, names in roles.items()}


def drop_rejected(batches: Iterable[TableBatch], left_out: Counter[str]) -> Iterator[TableBatch]:
    """Yields the rows that are votes, and counts the others."""
    seen: dict[bool, list[pa.Array]] = {True: [], False: []}
    for rows in batches:
        if not (rows.roles.columns["status"] or rows.roles.columns["reject"]):
            yield rows
            continue
        status = _text(rows, "status")
        reject = _text(rows, "reject")
        assignment = _text(rows, "assignment")
        if reject is not None:  # A requester rejects by typing a reason into this column.
            status = pc.if_else(pc.equal(reject, ""), status or "", "rejected")
        reasons = pc.index_in(pc.utf8_lower(status), pa.array(_NO_VOTES))
        for at, count in enumerate(np.bincount(reasons.drop_null())):
            left_out[f"{_NO_VOTES[at]} assignments"] += int(count)
        if assignment is not None:
            seen[True].append(assignment.filter(reasons.is_null()))
            seen[False].append(assignment.filter(pc.equal(reasons, 0)))
        kept = np.flatnonzero(reasons.is_null())
        yield rows if len(kept) == rows.n_rows else rows.take(kept)
    counted, rejected = (pa.chunked_array(parts, pa.string()) for parts in seen.values())
    both = set(counted.filter(pc.is_in(counted, rejected.combine_chunks())).to_pylist()) - {""}
    if both:
        problem = f"the assignment {brief(min(both))} is rejected in one row and not in another"
        raise InputError(f"{problem}; keep only the newest export of each batch")


def _text(rows: TableBatch, role: str) -> pa.Array | None:
    column = next(iter(rows.columns(role).values()), None)
    return column and pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null(""))
