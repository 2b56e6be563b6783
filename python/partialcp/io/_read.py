"""Calibration rows from files, for Python's users."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from partialcp._inputs.batch import Batch
from partialcp._inputs.votes import Votes
from partialcp.io._files import Paths
from partialcp.io._formats import table_files
from partialcp.io._old import OldSource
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
    sheet: str | None = None,
    logprobs: str | None = None,
    whole_tokens: bool = False,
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
        weights: The column with each row's weight per class; `weights` if the rule takes any.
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
        k: As in `TopK` or `from_logprobs`.
        sheet: The worksheet to read from a workbook.
        logprobs: A column of a language model's tokens, for `from_logprobs` with `classes`.
        whole_tokens: As in `from_logprobs`.
        **fields: The columns of a `Batch`'s other fields, such as `verified="checked"`.
    """
    keywords: dict[str, Any] = {"proba": proba, "label": label, "group": group, "weights": weights}
    keywords |= {"ids": ids, "ignore": ignore, "votes": votes, "complement": complement, **fields}
    keywords |= {"encoding": encoding, "sheet": sheet, "class_prefix": class_prefix}
    keywords |= {"indices": indices, "n_classes": n_classes, "k": k}
    keywords |= {"taxonomy": taxonomy, "logprobs": logprobs, "whole_tokens": whole_tokens}
    joined = candidates if isinstance(candidates, Votes) else None
    table = calibration_table(
        classes, candidates=candidates if joined is None else None, **keywords
    )
    return OldSource(table_files(paths), table, votes=joined).calibration_batches()
