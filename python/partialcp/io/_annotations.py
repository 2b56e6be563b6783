"""Files with a row per annotation, or a column per annotator, counted into votes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partialcp._errors import InputError, Keyword, Message, preview
from partialcp._inputs.classes import Classes
from partialcp._inputs.join import Joined, join_answers
from partialcp._inputs.spelling import Spelling
from partialcp._inputs.vote_cells import Answers, Ballots
from partialcp._inputs.vote_forms import refuse_counts
from partialcp._inputs.votes import Votes
from partialcp._native import Ragged
from partialcp.io._batch import TableBatch
from partialcp.io._exports.crowd_tables import tool_columns
from partialcp.io._exports.read import answer_batches
from partialcp.io._files import File
from partialcp.io._joined import join_key
from partialcp.io._labels import Labels, discover
from partialcp.io._layout import Layout, Roles, require_few_columns
from partialcp.io._lines import encoding_called
from partialcp.io._numbers import is_text
from partialcp.io._table import Table

_USUAL_IDS, _USUAL_ANSWERS, _USUAL_COUNTS = ("id", "ids"), ("label", "labels"), ("counts", "votes")
_COUNTS_AS_TEXT = r"""^\s*\{\s*["'][^"']*["']\s*:\s*\d"""
# To suggest columns, the likeliest first.
_LIKE_IDS = (r"input[.:]", r"item|task|image|file|text", r".*id$")
_LIKE_ANSWERS = (r"answer[.:]|output:", r"answer|label|choice|class|response|sentiment|.*label$")


class AnnotationTable(Table):
    """Reads only the columns of the item, the answers or their counts, and the annotator."""

    def _roles(self, header: list[str], index: Collection[str]) -> Roles:
        require_few_columns(len(header))
        spelling, named = Spelling(header), self.layout.named

        def find(names: Sequence[str]) -> list[str]:
            return [header[at] for at in map(spelling.find, names) if at is not None]

        ids = find(named["ids"]) if "ids" in named else find(_USUAL_IDS)[:1]
        answers = [] if "votes" in named else find(named.get("label", _USUAL_ANSWERS))[:1]
        if not answers and "label" in named:
            parts = [part.strip() for part in named["label"][0].split(",")]
            each = [find([p]) or [n for n in header if fnmatchcase(n, p)] for p in parts]
            answers = [*dict.fromkeys(n for names in each for n in names)] if all(each) else []
        counts = [] if answers or "label" in named else find(named.get("votes", _USUAL_COUNTS))[:1]
        lacks_ids = len(ids) < len(named.get("ids", "1"))
        if lacking := self._lacking(lacks_ids, not (answers or counts), header):
            raise InputError(lacking)
        who = find(asked := named.get("annotator", ()))
        if asked and not who:
            problem = f"there is no column {preview(asked)} among {preview(header, 40)}; correct "
            raise InputError(Message(problem, Keyword("annotator")))
        if repeated := [name for name in ids + answers + counts + who if header.count(name) > 1]:
            raise InputError(f"the header repeats {preview(repeated)}; give each its own name")
        columns = {"ids": ids, "label": answers, "votes": counts} | tool_columns(header)
        return Roles([], False, None, columns | {"annotator": who or columns["annotator"]})

    def _lacking(self, ids: bool, answers: bool, header: list[str]) -> Message | None:
        def guess(patterns: Sequence[str]) -> str:
            likely = (name for each in patterns for name in header if re.match(each, name.lower()))
            return next(likely, "NAME")

        named, lacks, fixes = self.layout.named, [], []
        if ids:
            lacks.append(f"{preview(named.get('ids', ['id']))} for the item")
            fixes.append(Keyword("annotation_id", guess(_LIKE_IDS)))
        if answers:
            asked = named.get("label") or named.get("votes") or ("label",)
            lacks.append(f"{preview(asked)} for the answer")
            fixes.append(Keyword("label", guess(_LIKE_ANSWERS)))
        problem = f"there is no column {' or '.join(lacks)} among {preview(header, 40)}; try"
        return (
            Message(problem, *(part for each in fixes for part in (" ", each))) if lacks else None
        )


@dataclass
class Annotations:
    """Counts files of answers into votes, and records what was no vote."""

    files: list[File]
    layout: Layout
    table_type: type[AnnotationTable] = AnnotationTable
    n_answers: int = 0
    #: How many records were left out, by a reason in the plural.
    left_out: Counter[str] = field(default_factory=Counter)

    def _batches(self, labels: Labels | None = None) -> Iterator[TableBatch]:
        """Yields the rows that are answers."""
        self.left_out.clear()
        with encoding_called("annotations_encoding"):
            yield from answer_batches(
                self.table_type(self.layout), self.files, labels, self.left_out
            )

    def classes(self) -> Classes:
        """Returns all labels that the answers mention."""
        columns = (each for rows in self._batches() for each in rows.columns("label").values())
        return discover(columns, self.layout)

    def votes(self, classes: Classes) -> Votes:
        """Returns the votes, with their ids."""
        labels = Labels(classes, self.layout)
        return _of_classes(labels, Votes._counted(self._read(labels)))

    def joined(self, classes: Classes, prediction_ids: Iterable[Any]) -> Joined:
        """Returns the votes of the predictions, whose ids come in order, in any number of parts."""
        labels = Labels(classes, self.layout)
        found = join_answers(self._read(labels), prediction_ids)
        votes = found.votes
        if labels.taxonomy:
            votes = votes._refined(labels.taxonomy)
            votes._whole = found.votes._whole and found.votes._whole._refined(labels.taxonomy)
        return found._replace(votes=votes, source=self.files[0].name)

    def _read(self, labels: Labels) -> Ballots:
        ballots, self.n_answers = Ballots(labels.nodes, lists_are_votes=True), 0
        unrefined = Labels(labels.nodes, replace(self.layout, taxonomy=None))
        for rows in self._batches(labels):
            ids, columns = join_key(rows, "the items' ids"), rows.roles.columns
            given: list[tuple[Answers, Any]] = []
            who = next(iter(rows.columns("annotator").values()), None)
            for name in (*columns["label"], *columns["votes"]):
                with rows.placed(name):
                    if name in columns["votes"] or _holds_counts(rows.cells[name]):
                        counts = unrefined.votes(rows.cells[name])._weights(labels.nodes)
                        weights = counts.values.astype(float)
                        given.append(
                            (Answers(None, counts.indices, counts.offsets, weights=weights), None)
                        )
                        self.n_answers += round(counts.values.sum())
                        continue
                    answers = rows.answers(name, labels.classes)
                    refuse_counts(answers, labels.nodes, labels.classes.count)
                is_wide = who is None and len(columns["label"]) > 1
                given.append((Answers(None, *answers[:2]), [name] if is_wide else who))
                self.n_answers += _n_given(answers)
            ballots.add(ids, given)
        if not self.n_answers:
            problem = "there are no answers; check the column of labels, and what abstains"
            raise InputError(problem, place=self.files[0].name)
        return ballots


def _n_given(answers: Ragged) -> int:
    offsets = answers.offsets
    return len(answers.indices) if offsets is None else int(np.count_nonzero(np.diff(offsets)))


def _of_classes(labels: Labels, votes: Votes) -> Votes:
    return votes._refined(labels.taxonomy) if labels.taxonomy else votes


def _holds_counts(column: Any) -> bool:
    """Returns whether the cells map labels to numbers."""
    if pa.types.is_struct(kind := getattr(column, "type", pa.null())):
        return all(pa.types.is_integer(f.type) or pa.types.is_floating(f.type) for f in kind)
    if is_text(column):
        return bool(pc.any(pc.match_substring_regex(column[:100], _COUNTS_AS_TEXT)).as_py())
    return bool(pa.types.is_map(kind))
