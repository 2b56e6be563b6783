"""Annotations meet predictions by id. Arrow does the matching."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from partialcp._errors import InputError, Message, Wording, brief, preview, warn
from partialcp._inputs import many_ids
from partialcp._inputs.ids import id_column, require_present
from partialcp._inputs.row_names import check_row_names, is_default, row_names
from partialcp._inputs.votes import Votes, counts_of, spread, votes_of
from partialcp._native import Array

# Each match hashes all the annotated ids, so it waits for at least as many predictions.
_FEWEST_MATCHED = 1 << 20
_EXAMPLES = 5
# Ids of predictions without votes, in which to look for another spelling of a missing item's.
_KEPT_UNMATCHED = 1 << 16


class Matched(NamedTuple):
    """The candidates of a batch of which only some rows may have been annotated."""

    #: One item for each row of the batch.
    votes: Votes
    #: The rows that were annotated, rising.
    rows: Array


class Join(NamedTuple):
    """Its memory follows the annotations, however many predictions there are."""

    #: The predictions that were annotated, rising.
    rows: Array
    #: Their votes, in that order.
    votes: Votes
    n_predictions: int

    def between(self, first_row: int, n_rows: int) -> Join:
        """That of some consecutive predictions."""
        start, end = np.searchsorted(self.rows, [first_row, first_row + n_rows]).tolist()
        own = counts_of(self.votes)
        matrix = own.matrix if end - start == len(self.rows) else own.matrix[start:end]
        votes = votes_of(replace(own, matrix=matrix))
        return Join(self.rows[start:end] - first_row, votes, n_rows)

    def part(self, first_row: int, n_rows: int) -> Matched:
        """The candidates of some consecutive predictions."""
        rows, votes, _ = self.between(first_row, n_rows)
        return Matched(votes if len(rows) == n_rows else spread(votes, rows, n_rows), rows)


def joined(candidates: Votes | Matched, rows: Any, ids: Any) -> Votes | Matched:
    """`Matched`, if the votes have ids and `ids` or an index names `rows`."""
    if isinstance(candidates, Matched) or (ids := _join_key(candidates, rows, ids)) is None:
        return candidates
    found = join(candidates, [ids])
    return found.part(0, found.n_predictions)


def votes_for(votes: Votes, rows: Any, ids: Any) -> Votes:
    """As `joined`, where the votes may cover further items than these rows."""
    return votes if (ids := _join_key(votes, rows, ids)) is None else votes.reindex(ids)


def _join_key(votes: Votes, rows: Any, ids: Any) -> Any:
    """The ids of `rows`, or None if they pair with the votes by position."""
    counts = counts_of(votes)
    if counts.ids is not None and ids is not None:
        return ids
    index = row_names(rows)
    if counts.ids is not None and index is not None and not (counts.ordered and is_default(index)):
        return index
    if counts.ids is not None and counts.index is not None and counts.index.name is not None:
        # Such an index mostly comes from grouping or pivoting, which reorders the items.
        warn(
            f"these votes name their items by {brief(counts.index.name)}, but the predictions do "
            "not, so rows pair by position; give the predictions' ids=, or use votes.reindex(ids)"
        )
    elif counts.index is not None:
        check_row_names(proba=rows, candidates=counts.index.to_series())
    return None


def join(votes: Votes, prediction_ids: Iterable[Any]) -> Join:
    """`prediction_ids` gives the ids of all predictions in order, in blocks."""
    items = counts_of(votes).ids
    found_rows, found_items, n_predictions = [], [], 0
    unmatched: list[Any] = []
    for ids in _blocks(prediction_ids, max(len(items), _FEWEST_MATCHED)):
        places = many_ids.positions(ids, items)
        rows = np.flatnonzero(places >= 0)
        if len(rows) < len(ids):
            others = ids.filter(places < 0)
            _refuse_repeats(others)
            unmatched += others[: _KEPT_UNMATCHED - len(unmatched)].to_pylist()
        found_rows.append(rows + n_predictions)
        found_items.append(places[rows])
        n_predictions += len(ids)
    if not n_predictions:
        raise InputError("there are no predictions to join the annotations to; check their source")
    order = np.concatenate(found_items)
    matches = np.bincount(order, minlength=len(items))
    if len(twice := np.flatnonzero(matches > 1)):
        raise _repeated(items.take(twice))
    if len(missing := np.flatnonzero(matches == 0)):
        _refuse_repeats(items, "rows of votes")
        raise _unpredicted(items.take(missing), len(items), unmatched)
    own = counts_of(votes)
    ordered = votes_of(replace(own, matrix=own.matrix[order], ids=None, ordered=True, index=None))
    return Join(np.concatenate(found_rows), ordered, n_predictions)


def _blocks(parts: Iterable[Any], least: int) -> Iterator[Any]:
    held: list[Any] = []
    n_held = first_row = 0
    for part in parts:
        try:
            require_present(column := id_column(part), "the predictions' ids")
        except InputError as error:
            row = None if error.row is None else first_row + error.row
            raise InputError(error.problem, row) from None
        held.append(column)
        n_held, first_row = n_held + len(column), first_row + len(column)
        if n_held >= least:
            whole, held, n_held = many_ids.concatenated(held), [], 0
            yield whole
    if n_held:
        yield many_ids.concatenated(held)


def _refuse_repeats(ids: Any, what: str = "predictions") -> None:
    if len(twice := many_ids.repeated(ids)):
        raise _repeated(twice, what)


def _repeated(ids: Any, what: str = "predictions") -> InputError:
    return InputError(
        f"several {what} share an id ({_examples(ids)}); keep one row for each item, or join on "
        "a column that tells them apart"
    )


def _unpredicted(missing: Any, n_items: int, unmatched: list[Any]) -> InputError:
    problem = f"{len(missing):,} of {n_items:,} annotated items have no prediction"
    spellings = {_loose(each): each for each in unmatched}
    for item in missing[:1000].to_pylist():
        if (near := spellings.get(_loose(item))) is not None:
            return InputError(
                f"{problem}, and ids differ in spelling: the annotations have {item!r} where the "
                f"predictions have {near!r}; write ids as text, spelt alike in both"
            )
    others = f", while predictions have ids such as {preview(unmatched[:3])}" if unmatched else ""
    mend = Wording("keep these rows' votes with votes.reindex(ids)", "drop those annotations")
    problem += f" ({_examples(missing)}){others}; check the columns of ids, or "
    return InputError(Message(problem, mend))


def _loose(id: object) -> str:
    """An id without what spreadsheets add or drop."""
    return re.sub(r"^0+(?=.)|\.0+$", "", str(id).strip().casefold())


def _examples(ids: Any) -> str:
    more = f" and {len(ids) - _EXAMPLES:,} more" if len(ids) > _EXAMPLES else ""
    return preview(ids[:_EXAMPLES].to_pylist()) + more
