"""A table's rows beside the votes that share their ids.

One pass reads the ids alone and joins them. After that, every pass takes its votes by position.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from partialcp._errors import InputError
from partialcp._inputs.ids import id_column, require_present
from partialcp._inputs.join import Joined
from partialcp._inputs.votes import Votes
from partialcp.io._batch import TableBatch
from partialcp.io._layout import Layout


def require_joinable(votes: Votes, layout: Layout) -> Votes:
    if layout.taxonomy is not None:
        raise InputError("these votes are counted already; give the taxonomy to Votes.from_long")
    if votes._ids is None:
        raise InputError("these votes have no ids, by which to join a table; use Votes.from_long")
    return votes


def join_key(rows: TableBatch, what: str = "the ids") -> Any:
    """Returns the rows' ids without spaces around them. None may be missing."""
    with rows.placed():
        require_present(ids := id_column(rows.ids(), trim=True), what)
    return ids


def join_keys(batches: Iterable[TableBatch]) -> Iterator[Any]:
    return map(join_key, batches)


def with_votes(batches: Iterable[TableBatch], join: Joined) -> Iterator[TableBatch]:
    first_row = 0
    for rows in batches:
        rows.matched = join.between(first_row, rows.n_rows)
        first_row += rows.n_rows
        yield rows
    if first_row != join.n_rows:
        raise InputError("the predictions changed while they were read; run this again")
