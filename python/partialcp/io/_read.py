"""Calibration rows from files, for Python's users."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from partialcp._errors import Keyword, Message, warn
from partialcp._inputs.batch import Batch
from partialcp._inputs.join import join
from partialcp._inputs.votes import Votes
from partialcp.io._batch import TableBatch
from partialcp.io._files import Paths
from partialcp.io._formats import table_files
from partialcp.io._joined import join_keys, require_joinable, with_votes
from partialcp.io._table import calibration_table


def read_batches(
    paths: Paths,
    *,
    classes: Any = None,
    proba: str | None = None,
    candidates: str | Votes | None = None,
    label: str | None = None,
    group: str | None = None,
    weights: str | None = None,
    ids: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    encoding: str | None = None,
    class_prefix: str | None = None,
    votes: str | None = None,
    complement: str | None = None,
    taxonomy: Any = None,
    indices: str | None = None,
    n_classes: int | None = None,
    k: int | None = None,
    **fields: str | None,
) -> Iterator[Batch]:
    """Reads calibration rows from files, for `calibrate_chunks(lambda: read_batches(...))`.

    Args:
        paths: Files, folders or globs of Parquet, Arrow IPC, CSV, TSV, JSON, Excel or NumPy files,
            on this machine or at a URI such as `s3://bucket/folder`.
        classes: The class columns, or the labels of a list column. By default every column without
            another role is a class.
        proba: A column with each row's list of probabilities; `proba` if there is one.
        candidates: The column of candidate sets; `candidates` by default. Or `Votes` with ids,
            which are joined to the rows' own.
        label: The column of precise labels, used if there are no candidates; `label` by default.
        group: The column of groups; `group` if there is one.
        weights: The column with each row's weight per class. It is read only if named.
        ids: The columns that identify a row; `id` if there is one.
        ignore: Columns to skip.
        encoding: That of text files, if it is not Unicode.
        class_prefix: What the class columns start with, as `.pred_` in `.pred_cat`.
        votes: In place of `candidates`, a column of counts: a list by class, or a mapping by label.
        complement: In place of `candidates`, a column of labels that are ruled out.
        taxonomy: As in `LabelSets.from_lists`, for coarse labels.
        indices: For `TopK` outputs, the column of each row's classes. `proba` then names their
            log-probabilities; `logprobs` by default.
        n_classes: As in `TopK`.
        k: As in `TopK`.
        **fields: The columns of a `Batch`'s other fields, such as `verified="checked"`.
    """
    keywords: dict[str, Any] = {"proba": proba, "label": label, "group": group, "weights": weights}
    keywords |= {"ids": ids, "votes": votes, "complement": complement, **fields}
    keywords |= {} if isinstance(candidates, Votes) else {"candidates": candidates}
    keywords |= {"encoding": encoding, "class_prefix": class_prefix, "taxonomy": taxonomy}
    keywords |= {"indices": indices, "n_classes": n_classes, "k": k}
    table, files = calibration_table(classes, ignore=ignore, **keywords), table_files(paths)
    if not isinstance(candidates, Votes):
        return _calibration_batches(table.batches(files))
    table.expect_votes()
    joined = join(
        require_joinable(candidates, table.layout), join_keys(table.of_ids().batches(files))
    )
    return _calibration_batches(with_votes(table.batches(files), joined))


def _calibration_batches(batches: Iterator[TableBatch]) -> Iterator[Batch]:
    for at, batch in enumerate(batches):
        if at == 0 and "weights" in batch.roles.unread:
            read, skip = Keyword("weights", "weights"), Keyword("ignore", "weights")
            warn(Message("the table's weights are not read; pass ", read, ", or else ", skip))
        yield batch.calibration_batch()
