"""Files of true labels, which are joined to a table by id."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from partialcp._errors import InputError, Keyword, Message, brief
from partialcp._inputs.classes import Classes
from partialcp._inputs.join import join
from partialcp._inputs.spelling import loose
from partialcp._inputs.votes import Votes
from partialcp._native import Array
from partialcp.io._annotations import Annotations, AnnotationTable
from partialcp.io._files import File
from partialcp.io._layout import Layout, Roles


class Truth(NamedTuple):
    """The true labels of some of a table's rows."""

    #: The rows that have a label, rising, and the column of each.
    rows: Array
    columns: Array
    n_predictions: int
    #: How many labelled items have no prediction.
    unpredicted: int

    @property
    def complete(self) -> bool:
        return len(self.rows) == self.n_predictions

    def part(self, first_row: int, n_rows: int) -> Array:
        """Returns the column of each of some consecutive rows, or -1."""
        start, end = np.searchsorted(self.rows, [first_row, first_row + n_rows])
        columns = np.full(n_rows, -1, np.int32)
        columns[self.rows[start:end] - first_row] = self.columns[start:end]
        return columns


class _TruthTable(AnnotationTable):
    def _roles(self, header: list[str], index: Collection[str]) -> Roles:
        names = {*map(loose, header)}
        if "ticket" in names or ("confidence" in names and names & {"status", "accepted"}):
            raise InputError(
                "this comes from audit, verify or a gate, so its labels are guesses or are on rows "
                "that were not chosen at random; give an expert's labels on a random sample"
            )
        return super()._roles(header, index)


class TruthFiles(NamedTuple):
    """Tables with a row of id and label for each item."""

    files: list[File]
    layout: Layout

    def joined(self, classes: Classes, prediction_ids: Iterable[Any]) -> Truth:
        """Returns the labels of the predictions, whose ids come in order and in parts."""
        layout = replace(self.layout, abstain=(), may_abstain=False)
        votes = Annotations(self.files, layout, table_type=_TruthTable).votes(classes)
        self._require_one_label(votes)
        found = join(votes, prediction_ids)
        cells = found.votes._aligned(classes)._matrix.by_label()
        rows = found.rows[np.diff(cells.offsets) > 0]
        if not len(rows):
            problem = "no row that has a label here has a prediction; check the ids"
            raise InputError(problem, place=self.files[0].name)
        return Truth(rows, cells.indices, found.n_rows, found.unpredicted)

    def _require_one_label(self, votes: Votes) -> None:
        several = np.flatnonzero(np.diff(votes._matrix.by_label().offsets) > 1)
        if len(several):
            item = brief(votes._ids[several[0]].as_py())
            problem = f"the item {item} has several labels; keep the true one, or give votes with "
            raise InputError(Message(problem, Keyword("annotations")), place=self.files[0].name)
