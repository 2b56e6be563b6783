"""Files of true labels, which are joined to a table by id."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from partialcp._errors import NOTES, InputError, Message, Wording, brief
from partialcp._expert_files import are_of_a_result
from partialcp._inputs.classes import Classes
from partialcp._inputs.join import join
from partialcp._inputs.spelling import loose
from partialcp._native import Array
from partialcp.io._annotations import count_answers
from partialcp.io._answer_reader import AnswerReader
from partialcp.io._files import File
from partialcp.io._layout import Layout, Roles


class Truth(NamedTuple):
    """The true labels of some of a table's rows."""

    #: The rows that have a label, rising, and the column of each.
    rows: Array
    columns: Array
    #: Whether every row has one.
    complete: bool

    def of_rows(self, rising: range | Array) -> Array:
        """Returns the column of each of these rows, or -1."""
        positions = np.arange(rising.start, rising.stop) if isinstance(rising, range) else rising
        places = np.searchsorted(self.rows, positions).clip(max=len(self.rows) - 1)
        return np.where(self.rows[places] == positions, self.columns[places], -1)


class _TruthReader(AnswerReader):
    takes_counts = False

    def roles(self, names: list[str], not_classes: Collection[str]) -> Roles:
        if "ticket" in map(loose, names) or are_of_a_result(names):
            raise InputError(
                "this comes from audit, aggregate, verify or a gate, so its labels are guesses or "
                "are on rows that were not chosen at random; let a job calibrate, or give an "
                "expert's labels on a random sample"
            )
        return super().roles(names, not_classes)


def join_truth(
    files: list[File], layout: Layout, classes: Classes, prediction_ids: Iterable[Any]
) -> Truth:
    """Returns the labels of the predictions, from tables with a row of id and label per item."""
    reader = _TruthReader(replace(layout, abstain=(), may_abstain=False), classes)
    votes = count_answers(reader, files, classes)
    several = np.flatnonzero(np.diff(votes._matrix.by_label().offsets) > 1)
    if len(several):
        item = brief(votes._ids[several[0]].as_py())
        problem = f"the item {item} has several labels; keep the true one, or give votes with "
        fix = Wording("read_votes", "--annotations")
        raise InputError(Message(problem, fix), place=files[0].name)

    joined = join(votes, prediction_ids)
    matrix = joined.votes._aligned(classes)._matrix.by_label()
    rows = joined.rows[np.diff(matrix.offsets) > 0]
    if not len(rows):
        problem = "no row that has a label here has a prediction; check the ids"
        raise InputError(problem, place=files[0].name)
    text = f"{len(rows):,} of the {joined.n_rows:,} rows have a true label"
    if len(rows) < joined.n_rows:
        text += ", and must be a random sample"
    if joined.unpredicted:
        text += f". Left out: {joined.unpredicted:,} labelled items without a prediction"
    NOTES.info(text)
    return Truth(rows, matrix.indices, complete=len(rows) == joined.n_rows)
