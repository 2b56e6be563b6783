"""Each item's best label, without an expert."""

from __future__ import annotations

from typing import Any

import numpy as np

from partialcp import _core
from partialcp._aggregate.best_labels import BestLabels
from partialcp._aggregate.guesses import Guesser, Guesses
from partialcp._aggregate.rows import GuessedRows
from partialcp._errors import InputError, Keyword, Message, Wording
from partialcp._inputs.arrays import is_table
from partialcp._inputs.batch import Batch
from partialcp._inputs.votes import Votes
from partialcp._jobs.items import Items
from partialcp._native import Array


def aggregate(
    votes: Any,
    proba: Any = None,
    *,
    ids: Any = None,
    classes: Any = None,
    logits: bool = False,
    check: str = "full",
    threads: int | None = None,
) -> BestLabels:
    """Returns each item's best label, from its votes and any model. It promises nothing.

    These are the guesses of an `Audit`, which can certify them. With a model, the items are its
    rows, and each may get any class. Without one, they are those of the votes, and each gets a
    label that it was given.

    Args:
        votes: `Votes`, or one noisy label a row, which counts as a vote. Beside a `Table`, also the
            name of a column of such labels, or None for its own `votes` or `label`.
        proba: Rows by classes, as in `calibrate`, or a `Table`. A model that trained on these
            very labels repeats their errors, so use held-out or cross-validated outputs.
        ids: Each row's id, on which `Votes` are joined.
        classes: The label of each column. The default is a data frame's column names, or 0, 1, ...
        logits: Whether `proba` holds logits.
        check: `full` checks every row's sum, and `fast` a sample of them.
        threads: The most threads to use; one per core by default. No result depends on it.

    Examples:
        >>> votes = partialcp.Votes.from_lists([["cat", "cat", "dog"], ["dog", "dog", "dog"]])
        >>> best = partialcp.aggregate(votes)
        >>> best.labels.tolist(), best.rank.tolist(), best.changed.tolist()
        (['cat', 'dog'], [1, 0], [False, False])
    """
    if isinstance(proba, Votes):
        raise InputError("the votes come first, as in aggregate(votes, proba)")
    if is_table(votes):
        raise InputError("the votes come first; for those in a Table, call aggregate(None, table)")
    guesser = Guesser.of(
        classes=classes, logits=logits, labels_are_votes=True, check=check, threads=threads
    )
    rows = GuessedRows(Batch(proba, votes, ids=ids), guesser)
    guesser = rows.guesser
    _refuse_unused_labels(rows)
    if not guesser.has_votes:
        fix = Wording(
            "give Votes, or one label a row",
            "give --annotations, or name a column with --label or --votes",
        )
        raise InputError(Message("there are no votes; ", fix))

    names = []
    figures = []
    for part in rows.passes()():
        names.append(part.named_rows())
        figures.append(_figures(part, guesser))
    columns, keys, given, n_votes, support = map(np.concatenate, zip(*figures, strict=True))
    rank = np.empty(len(keys), np.int64)
    rank[np.argsort(keys, kind="stable")] = np.arange(len(keys))
    return BestLabels(
        columns=columns,
        given=given,
        rank=rank,
        n_votes=n_votes,
        support=support if len(support) == len(rank) else None,
        agreement=guesser.coincidences.alpha,
        n_unpredicted=part.n_unpredicted,
        classes=part.classes,
        items=Items.of(names).in_one_part(),
        index=rows.index,
    )


def _refuse_unused_labels(rows: GuessedRows) -> None:
    """Refuses a table's own labels where joined votes would replace them, and leave rows bare."""
    table_rows = rows.table_rows
    if table_rows is None or table_rows.joined is None or table_rows.joined.complete:
        return
    batch, _ = next(table_rows.raw_batches())
    for name in batch.roles.all_columns.get("label", ()):
        fix = Wording("read this table with read_votes too", "give it to --annotations too")
        problem = "this table has labels, and the annotations lack some rows; to count its labels, "
        problem = Message(problem, fix, ", or else pass ", Keyword("ignore", name))
        raise InputError(problem, None, name, batch.place(None))


def _figures(part: Guesses, guesser: Guesser) -> tuple[Array, Array, Array, Array, Array]:
    """Returns each row's best column, its key, its most-voted column and its number of votes.

    Last comes the model's probability of the voted label, or nothing if a row has several votes.
    """
    assert part.votes is not None
    given, n_votes = _core.most_voted(part.votes._matrix, part.columns, guesser.threads)
    n_votes = n_votes.round(6)  # The shares of one vote need not add up to exactly 1.
    columns = part.columns
    support = np.zeros(0)
    if part.matrix is None:
        columns = np.where(given < 0, given, columns)
    elif n_votes.max(initial=0) <= 1:
        support = guesser.probabilities_of(part.matrix, given.clip(0))
    return columns, _core.order_keys(part.first_row, part.doubts), given, n_votes, support
