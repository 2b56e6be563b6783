"""A table's rows beside the votes that share their ids.

One pass reads the ids alone and joins them. After that, every pass takes its votes by position.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from partialcp._errors import InputError
from partialcp._inputs.ids import id_column, require_present
from partialcp._inputs.join import Join
from partialcp._inputs.votes import Votes, counts_of
from partialcp.io._batch import TableBatch
from partialcp.io._layout import Layout
from partialcp.io._numbers import is_text


def require_joinable(votes: Votes, layout: Layout) -> Votes:
    if layout.taxonomy is not None:
        raise InputError("these votes are counted already; give the taxonomy to Votes.from_long")
    if counts_of(votes).ids is None:
        raise InputError("these votes have no ids, by which to join a table; use Votes.from_long")
    return votes


def join_key(rows: TableBatch) -> Any:
    """The ids without spaces around them, and as numbers where that changes none."""
    if not is_text(ids := id_column(rows.ids())):
        return ids
    with suppress(pa.ArrowInvalid):
        ids[:1].cast(pa.int64())  # A whole column is slow to fail.
        if (numbers := ids.cast(pa.int64())).cast(ids.type) == ids:
            return numbers
    return id_column(pc.ascii_trim_whitespace(ids))


def join_keys(batches: Iterable[TableBatch]) -> Iterator[Any]:
    for rows in batches:
        with rows.placed():
            require_present(ids := join_key(rows), "the ids")
        yield ids


def with_votes(batches: Iterable[TableBatch], join: Join) -> Iterator[TableBatch]:
    first_row = 0
    for rows in batches:
        rows.matched = join.part(first_row, rows.n_rows)
        first_row += rows.n_rows
        yield rows
    if first_row != join.n_predictions:
        raise InputError("the predictions changed while they were read; run this again")
