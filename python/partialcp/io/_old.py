"""The one source of batches: a table's files, the votes joined to its rows, and passes over them.

`read_batches`, Dask and every command read through a `OldSource`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from partialcp._errors import InputError
from partialcp._inputs.batch import Batch
from partialcp._inputs.classes import Classes
from partialcp._inputs.join import Joined, join
from partialcp._inputs.votes import Votes
from partialcp.io._annotations import Annotations
from partialcp.io._batch import TableBatch
from partialcp.io._files import File
from partialcp.io._joined import join_keys, require_joinable, with_votes
from partialcp.io._table import Table
from partialcp.io._truth import Truth, TruthFiles


class Model(Protocol):
    """Turns a table's features into probabilities."""

    classes: Classes
    features: Any

    def outputs(self, features: Any, score: str, /) -> Any: ...


class OldSource:
    """Reads a table any number of times. Its votes are counted and joined only once."""

    def __init__(
        self,
        files: Sequence[File],
        table: Table,
        *,
        votes: Votes | Annotations | None = None,
        truth: TruthFiles | None = None,
        model: Model | None = None,
        annotated_only: bool = False,
    ) -> None:
        """`annotated_only` leaves out the rows without votes, which calibration does by itself."""
        self.files, self.table, self.votes, self.model = files, table, votes, model
        self.annotated_only = annotated_only
        #: The classes of the labels, where they are not the table's columns.
        self.classes = model and model.classes
        #: The number of rows, annotated or not, once a pass has counted them.
        self.n_rows: int | None = None
        #: A limit on the rows of a batch, where their result can be far larger than they are.
        self.most_rows: int | None = None
        self._join: Joined | None = None
        self.truth_files = truth
        self._truth: Truth | None = None
        if model is not None:
            table.expect_features(model.features)
        if votes is not None:
            table.expect_votes()
        if truth is not None:
            table.expect_truth()
        if isinstance(votes, Votes):
            require_joinable(votes, table.layout)

    def read_classes(self) -> Classes:
        """The classes, for which the first rows are read if nothing else has named them."""
        if self.classes is None and self.table.header is None:
            if (first := next(self.table.batches(self.files), None)) is None:
                raise self.no_rows()
            first.numbers()
        classes = self.classes or self.table.header
        assert classes is not None  # Reading the numbers has set the header.
        return classes

    def joined(self, id_blocks: Iterable[Any] | None = None) -> Joined | None:
        """Each row's votes, if there are any. Dask passes the `id_blocks` that its workers read."""
        if self._join is None and self.votes is not None:
            if id_blocks is None:
                id_blocks = join_keys(self.table.of_ids().batches(self.files))
            if isinstance(self.votes, Annotations):
                self._join = self.votes.joined(self.read_classes(), id_blocks)
            else:
                self._join = join(self.votes, id_blocks)
        return self._join

    def truth(self) -> Truth | None:
        """The rows' true labels, if another file has them."""
        if self._truth is None and self.truth_files is not None:
            id_blocks = join_keys(self.table.of_ids().batches(self.files))
            self._truth = self.truth_files.joined(self.read_classes(), id_blocks)
        return self._truth

    def batches(self) -> Iterator[TableBatch]:
        """One pass, with each column still as the file has it. It fails if there are no rows."""
        batches, n_rows = self.table.batches(self.files), 0
        if step := self.most_rows:
            batches = (
                rows.take(np.arange(start, min(start + step, rows.n_rows)))
                for rows in batches
                for start in range(0, rows.n_rows, step)
            )
        if (joined := self.joined()) is not None:
            batches = with_votes(batches, joined)
        truth = self.truth()
        for rows in self.watched(batches):
            rows.truth = None if truth is None else truth.part(n_rows, rows.n_rows)
            n_rows += rows.n_rows
            if (rows := rows.annotated() if self.annotated_only else rows).n_rows:
                yield rows
        if not n_rows:
            raise self.no_rows()
        self.n_rows = n_rows

    def skip(self, *roles: str) -> None:
        """Leaves the columns of these roles unread."""
        layout = self.table.layout
        self.table.layout = replace(layout, wanted=layout.wanted.difference(roles))

    def watched(self, batches: Iterator[TableBatch]) -> Iterator[TableBatch]:
        """Lets a command show the progress of a pass."""
        return batches

    def batch(self, rows: TableBatch, score: str = "lac") -> Batch:
        """Converts rows. A model gives the outputs that suit `score`."""
        return rows.batch(*self._outputs(rows, score))

    def calibration_batch(self, rows: TableBatch, score: str = "lac") -> Batch:
        """As `batch`, with the precise labels as candidates where the table has no others."""
        truth = self.truth()
        batch = rows.calibration_batch(*self._outputs(rows, score))
        if truth is not None and truth.complete:
            batch.candidates = rows.some_labels(self.read_classes())
        elif truth is not None:
            batch.verified = rows.some_labels(self.read_classes())
        return batch

    def calibration_batches(self, score: str = "lac") -> Iterator[Batch]:
        """One pass of `calibration_batch`."""
        return (self.calibration_batch(rows, score) for rows in self.batches())

    def _outputs(self, rows: TableBatch, score: str) -> tuple[object, Classes | None]:
        if self.model is None:
            return None, None
        with rows.placed():
            return self.model.outputs(rows.features(), score), self.model.classes

    @property
    def name(self) -> str:
        return self.files[0].name + " and the other files" * (len(self.files) > 1)

    def no_rows(self) -> InputError:
        return InputError("there are no rows of data; check what wrote this", place=self.name)
