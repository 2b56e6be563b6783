"""The rows of some files, with each column in its role."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from partialcp._errors import InputError, Keyword, Message, preview, warn
from partialcp._inputs.batch import Batch
from partialcp._inputs.classes import Classes, as_names
from partialcp.io._batch import TableBatch
from partialcp.io._files import File, Paths
from partialcp.io._formats import reader, table_files
from partialcp.io._labels import Labels
from partialcp.io._layout import FIELD_OF, Layout, Roles, resolve
from partialcp.io._raw import Choose, RawBatch


class Table:
    """It can be read any number of times."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        #: The names of the numbers' columns: those expected, or else the first file's.
        self.header = layout.expected
        self._labels: dict[Classes, Labels] = {}

    def expect_features(self, features: Classes | None) -> None:
        """Makes the numbers a model's features, with these names if they are known."""
        named = {"features" if r == "proba" else r: own for r, own in self.layout.named.items()}
        self.layout = replace(self.layout, numbers="features", expected=features, named=named)
        self.header = features

    def labels_of(self, classes: Classes) -> Labels:
        if classes not in self._labels:
            self._labels[classes] = Labels(classes)
        return self._labels[classes]

    def batches(self, files: Iterable[File]) -> Iterator[TableBatch]:
        for file in files:
            yield from self.read(
                partial(reader(file), file, self.layout), file.name, file.partition
            )

    def read(
        self,
        raw_batches: Callable[[Choose], Iterator[RawBatch]],
        source: str,
        partition: Iterable[tuple[str, str | None]] = (),
    ) -> Iterator[TableBatch]:
        """The rows of one file or frame, whose folders stand for the columns in `partition`."""
        keys, chosen = dict(partition), []

        def choose(header: list[str], index: Collection[str] = ()) -> Roles:
            folders = [key for key in keys if key not in header]
            try:
                chosen.append(self._roles(header + folders, {*index, *keys}))
            except InputError as error:
                raise InputError(error.problem, place=source) from None
            return chosen[-1]

        roles = None
        for raw in raw_batches(choose):
            roles = roles or chosen[-1]
            for key in roles.needed(keys.keys() - raw.columns.keys()) if keys else ():
                raw.columns[key] = pa.repeat(pa.scalar(keys[key], pa.string()), raw.n_rows)
            yield TableBatch(raw, roles, self)

    def _roles(self, header: list[str], index: Collection[str]) -> Roles:
        roles = resolve(header, replace(self.layout, expected=self.header), index)
        # The first file set the classes, and a later one must not have more.
        if self.layout.expected is None and roles.spare:
            problem = f"the first file has no column {preview(roles.spare)}; make them alike"
            raise InputError(problem)
        return roles


def calibration_table(classes: Any = None, *, weighted: bool = False, **columns: Any) -> Table:
    """The table for the keywords of `read_batches`. Weights are read if named, or `weighted`."""
    names, layout = () if classes is None else as_names(classes), Layout.of(**columns)
    unwanted = set() if weighted or "weights" in layout.named else {"weights"}
    return Table(
        replace(
            layout,
            expected=Classes(len(names), names) if names else None,
            wanted=frozenset(FIELD_OF.keys() - unwanted),
            required=(("candidates", "label"),),
        )
    )


def read_batches(
    paths: Paths,
    *,
    classes: Any = None,
    proba: str | None = None,
    candidates: str | None = None,
    label: str | None = None,
    group: str | None = None,
    weights: str | None = None,
    ids: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    encoding: str | None = None,
    **fields: str | None,
) -> Iterator[Batch]:
    """Reads calibration rows from files, for `calibrate_chunks(lambda: read_batches(...))`.

    Args:
        paths: Files, folders or globs of Parquet, Arrow IPC, CSV, TSV, JSON, Excel or NumPy files,
            on this machine or at a URI such as `s3://bucket/folder`.
        classes: The class columns, or the labels of a list column. By default every column without
            another role is a class.
        proba: A column with each row's list of probabilities; `proba` if there is one.
        candidates: The column of candidate sets; `candidates` by default.
        label: The column of precise labels, used if there are no candidates; `label` by default.
        group: The column of groups; `group` if there is one.
        weights: The column with each row's weight per class. It is read only if named.
        ids: The columns that identify a row; `id` if there is one.
        ignore: Columns to skip.
        encoding: That of text files, if it is not Unicode.
        **fields: The columns of a `Batch`'s other fields, such as `verified="checked"`.
    """
    names: dict[str, Any] = {"proba": proba, "candidates": candidates, "label": label}
    names |= {"group": group, "weights": weights, "ids": ids, **fields}
    table = calibration_table(classes, ignore=ignore, encoding=encoding, **names)
    return _calibration_batches(table.batches(table_files(paths)))


def _calibration_batches(batches: Iterator[TableBatch]) -> Iterator[Batch]:
    for at, batch in enumerate(batches):
        if at == 0 and "weights" in batch.roles.unread:
            read, skip = Keyword("weights", "weights"), Keyword("ignore", "weights")
            warn(Message("the table's weights are not read; pass ", read, ", or else ", skip))
        yield batch.calibration_batch()
