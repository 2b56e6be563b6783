"""Files with a row per annotation, or a column per annotator, counted into votes."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partialcp._errors import InputError, Keyword, Message, preview
from partialcp._inputs import many_ids, vote_forms
from partialcp._inputs.classes import Classes
from partialcp._inputs.ids import require_present
from partialcp._inputs.votes import Counts, Votes, refined, votes_of
from partialcp.io._batch import TableBatch
from partialcp.io._files import File
from partialcp.io._joined import join_key
from partialcp.io._labels import discover
from partialcp.io._layout import Layout, Roles, require_few_columns
from partialcp.io._spelling import Spelling
from partialcp.io._table import Table

_USUAL_IDS, _USUAL_ANSWERS = ("id", "ids"), ("label", "labels")
# Mechanical Turk's and Toloka's.
_STATUSES = ("AssignmentStatus", "ASSIGNMENT:status")
# To suggest columns, the likeliest first.
_LIKE_IDS = (r"input[.:]", r"item|task|image|file|text", r".*id$")
_LIKE_ANSWERS = (r"answer[.:]|output:", r"answer|label|choice|class|response|sentiment|.*label$")


class _AnnotationTable(Table):
    """Its layout names `ids` and `label`, and the other columns are never read."""

    def _roles(self, header: list[str], index: Collection[str]) -> Roles:
        require_few_columns(len(header))
        spelling, named = Spelling(header), self.layout.named

        def find(names: Sequence[str]) -> list[str]:
            return [header[at] for at in map(spelling.find, names) if at is not None]

        ids = find(named["ids"]) if "ids" in named else find(_USUAL_IDS)[:1]
        answers = find(named.get("label", _USUAL_ANSWERS))[:1]
        if not answers and "label" in named:
            parts = [part.strip() for part in named["label"][0].split(",")]
            each = [find([p]) or [n for n in header if fnmatchcase(n, p)] for p in parts]
            answers = [*dict.fromkeys(name for own in each for name in own)] if all(each) else []
        if lacking := self._lacking(len(ids) < len(named.get("ids", "1")), not answers, header):
            raise InputError(lacking)
        if repeated := [name for name in ids + answers if header.count(name) > 1]:
            raise InputError(f"the header repeats {preview(repeated)}; give each its own name")
        return Roles([], False, None, {"ids": ids, "label": answers, "status": find(_STATUSES)})

    def _lacking(self, ids: bool, answers: bool, header: list[str]) -> Message | None:
        def guess(patterns: Sequence[str]) -> str:
            likely = (name for each in patterns for name in header if re.match(each, name.lower()))
            return next(likely, "NAME")

        named, lacks, mends = self.layout.named, [], []
        if ids:
            lacks.append(f"{preview(named.get('ids', ['id']))} for the item")
            mends.append(Keyword("annotation_id", guess(_LIKE_IDS)))
        if answers:
            lacks.append(f"{preview(named.get('label', ['label']))} for the answer")
            mends.append(Keyword("label", guess(_LIKE_ANSWERS)))
        problem = f"there is no column {' or '.join(lacks)} among {preview(header, 40)}; try"
        return (
            Message(problem, *(part for each in mends for part in (" ", each))) if lacks else None
        )


@dataclass
class Annotations:
    files: list[File]
    layout: Layout
    n_answers: int = 0
    n_rejected: int = 0

    def _batches(self, table: Table | None = None) -> Iterator[TableBatch]:
        return (table or _AnnotationTable(self.layout)).batches(self.files)

    def classes(self) -> Classes:
        """All that the answers mention."""
        columns = (each for rows in self._batches() for each in rows.columns("label").values())
        return discover(columns, self.layout)

    def votes(self, classes: Classes) -> Votes:
        table = _AnnotationTable(self.layout)
        labels, ids, answers = table.labels_of(classes), [], []
        self.n_rejected, narrow = 0, np.min_scalar_type(labels.nodes.count)
        for rows in self._batches(table):
            with rows.placed():
                require_present(own := join_key(rows), "the items' ids")
            if (kept := _not_rejected(rows)) is not None:
                self.n_rejected += rows.n_rows - len(kept)
                rows, own = rows.take(kept), own.take(kept)
            ids.append(own)
            for name in rows.roles.columns["label"]:
                with rows.placed(name):
                    nodes, offsets, _ = labels.listed(rows.raw.columns[name])
                sizes = 1 if offsets is None else np.diff(offsets).astype(np.int32)
                answers.append((len(ids) - 1, sizes, nodes.astype(narrow)))
        self.n_answers = sum(len(nodes) for *_, nodes in answers)
        if not self.n_answers:
            problem = "there are no answers; check the column of labels, and what abstains"
            raise InputError(problem, place=self.files[0].name)
        owners, found = many_ids.distinct(ids)
        ids.clear()
        items = many_ids.concatenated(found)
        voters = np.concatenate([np.repeat(owners[at], sizes) for at, sizes, _ in answers])
        chosen = np.concatenate([nodes for *_, nodes in answers])
        del found, owners, answers
        pa.default_memory_pool().release_unused()
        matrix = vote_forms.tallied(voters, chosen, (len(items), labels.nodes.count))
        pa.default_memory_pool().release_unused()
        votes = votes_of(Counts(matrix, labels.nodes, ids=items, ordered=False))
        return refined(votes, labels.taxonomy) if labels.taxonomy else votes


def _not_rejected(rows: TableBatch) -> Any:
    """None if that is all of them."""
    for status in rows.columns("status").values():
        rejected = pc.match_substring(status.cast(pa.string()), "rejected", ignore_case=True)
        if pc.any(rejected).as_py():
            return np.flatnonzero(~rejected.fill_null(False).to_numpy(zero_copy_only=False))
    return None
