"""Files with a row per annotation, or a column per annotator, counted into votes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partialcp._errors import InputError, Keyword, Message, preview
from partialcp._inputs.classes import Classes
from partialcp._inputs.join import join_answers
from partialcp._inputs.spelling import Spelling
from partialcp._inputs.vote_cells import Answers, Ballots
from partialcp._inputs.vote_forms import refuse_counts
from partialcp._inputs.votes import TableJoin, VoteFiles, Votes
from partialcp.io._batch import TableBatch
from partialcp.io._exports.crowd_tables import drop_rejected, tool_columns
from partialcp.io._exports.read import Exports
from partialcp.io._files import File, Paths
from partialcp.io._formats import table_files
from partialcp.io._json import RecordReader
from partialcp.io._labels import NAME_THE_CLASSES, NO_ANSWERS, Labels, discover
from partialcp.io._layout import Layout, Roles, require_few_columns
from partialcp.io._lines import encoding_called
from partialcp.io._numbers import is_text
from partialcp.io._progress import progress_bar
from partialcp.io._reader import TableReader

_USUAL_IDS = ("id", "ids")
_USUAL_ANSWERS = ("label", "labels")
_USUAL_COUNTS = ("counts", "votes")
_COUNTS_AS_TEXT = r"""^\s*\{\s*["'][^"']*["']\s*:\s*\d"""
# To suggest columns, the likeliest first.
_LIKE_IDS = (r"input[.:]", r"item|task|image|file|text", r".*id$")
_LIKE_ANSWERS = (r"answer[.:]|output:", r"answer|label|choice|class|response|sentiment|.*label$")

if TYPE_CHECKING:
    from partialcp.io._table import Table


class AnswerReader(TableReader):
    """Reads only the columns of the item, the answers or their counts, and the annotator."""

    def roles(self, names: list[str], not_classes: Collection[str]) -> Roles:
        require_few_columns(len(names))
        spelling = Spelling(names)
        named = self.layout.named

        def find(asked: Sequence[str]) -> list[str]:
            return [names[at] for at in map(spelling.find, asked) if at is not None]

        ids = find(named["ids"]) if "ids" in named else find(_USUAL_IDS)[:1]
        answers = [] if "votes" in named else find(named.get("label", _USUAL_ANSWERS))[:1]
        if not answers and "label" in named:  # A column for each annotator, or a pattern for them.
            patterns = [part.strip() for part in named["label"][0].split(",")]
            matches = [
                find([each]) or [name for name in names if fnmatchcase(name, each)]
                for each in patterns
            ]
            if all(matches):
                answers = list(dict.fromkeys(chain(*matches)))
        counts = []
        if not answers and "label" not in named:
            counts = find(named.get("votes", _USUAL_COUNTS))[:1]
        lacks_ids = len(ids) < len(named.get("ids", ["id"]))
        if lacks_ids or not (answers or counts):
            raise InputError(self._lacking(lacks_ids, not (answers or counts), names))

        annotator = find(named.get("annotator", ()))
        if "annotator" in named and not annotator:
            problem = f"there is no column {preview(named['annotator'])} among {preview(names, 40)}"
            raise InputError(Message(f"{problem}; correct ", Keyword("annotator")))
        repeated = [name for name in ids + answers + counts + annotator if names.count(name) > 1]
        if repeated:
            raise InputError(f"the header repeats {preview(repeated)}; give each its own name")
        columns = {"ids": ids, "label": answers, "votes": counts} | tool_columns(names)
        if annotator:
            columns["annotator"] = annotator
        return Roles(columns=columns)

    def _lacking(self, ids: bool, answers: bool, header: list[str]) -> Message:
        def guess(patterns: Sequence[str]) -> str:
            likely = (name for each in patterns for name in header if re.match(each, name.lower()))
            return next(likely, "NAME")

        named = self.layout.named
        lacks = []
        fixes = []
        if ids:
            lacks.append(f"{preview(named.get('ids', ['id']))} for the item")
            fixes.append(Keyword("id", guess(_LIKE_IDS), "annotation_id"))
        if answers:
            asked = named.get("label") or named.get("votes") or ("label",)
            lacks.append(f"{preview(asked)} for the answer")
            fixes.append(Keyword("label", guess(_LIKE_ANSWERS)))
        problem = f"there is no column {' or '.join(lacks)} among {preview(header, 40)}; try"
        return Message(problem, *(part for fix in fixes for part in (" ", fix)))


def read_votes(
    paths: Paths,
    *,
    id: str | Sequence[str] | None = None,
    label: str | None = None,
    annotator: str | None = None,
    classes: Any = None,
    table: Table | None = None,
    votes: str | None = None,
    abstain: str | Sequence[str] = (),
    taxonomy: Any = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Votes:
    """Counts annotators' answers, from an annotation tool's export or from any table.

    Args:
        paths: Files, folders or globs, as for a `Table`.
        id: The column that names the item, or several; `id` by default.
        label: The column or the question that was answered; `label` by default. For a column per
            annotator, list them as `"ann,bo"`, or give a pattern such as `"rater_*"`.
        annotator: The column that names who answered. A tool's own is found unasked.
        classes: The label of each of the model's columns. By default those of `table`, or else
            all that the answers mention.
        table: The predictions that these votes are for. Joining while counting is faster.
        votes: In place of `label`, a column of counts, by class or by label.
        abstain: The answers that are no vote. Empty ones never are.
        taxonomy: As in `Votes.from_long`.
        encoding: That of text files, if it is not Unicode.
        sheet: The worksheet to read from a workbook.

    Examples:
        >>> votes = partialcp.io.read_votes("answers.csv", id="image", label="animal")
        >>> votes.classes
        ['cat', 'dog', 'fox']
    """
    layout = Layout.of(
        ids=id,
        label=label,
        annotator=annotator,
        votes=votes,
        abstain=abstain,
        taxonomy=taxonomy,
        encoding=encoding,
        sheet=sheet,
    )
    files = table_files(paths)
    known = None
    if classes is not None:
        known = Classes.named(classes)
        if known.names == tuple(range(known.count)):
            known = Classes(known.count)
    elif table is not None:
        known = table._read_classes()
    return count_answers(AnswerReader(layout), files, known, table, declared=classes is not None)


def count_answers(
    reader: AnswerReader,
    files: list[File],
    classes: Classes | None,
    table: Table | None = None,
    declared: bool = False,
) -> Votes:
    """Returns the votes in some files. With a `table`, they are joined to it too.

    Classes that the user `declared` also name the columns of a model that does not.
    """
    layout = reader.layout
    exports = Exports(layout)
    with encoding_called("annotations_encoding"):
        plain_files = [file for file in files if not exports.collect(file)]

    def answers(labels: Labels | None, left_out: Counter[str]) -> Iterator[TableBatch]:
        with encoding_called("annotations_encoding"):
            yield from drop_rejected(reader.batches(plain_files), left_out)
            if exports.answers:
                records = RecordReader(exports.records(labels, left_out), exports.source)
                yield from reader.read(lambda: records, exports.source)

    labels = Labels(classes or _mentioned(answers(None, Counter()), layout), layout)
    left_out = Counter[str]()
    ballots, n_answers = _ballots(answers(labels, left_out), labels, layout)
    if not n_answers:
        raise InputError(NO_ANSWERS, place=files[0].name)
    has_rejections = any(answer.rejects for answer, *_ in exports.answers)
    read = VoteFiles(files[0].name, n_answers, +left_out, classes is None, has_rejections)
    exports.answers.clear()

    def of_classes(votes: Votes) -> Votes:
        refined = votes._refined(labels.taxonomy) if labels.taxonomy else votes
        return refined._with(_files=read, _declared=declared)

    if table is None or table._scheduler is not None:  # A cluster's workers read its ids.
        return of_classes(Votes._counted(ballots))
    table_layout = table._layout()
    key = table._join_key(table_layout)
    with progress_bar("joining the annotations", table._progress):
        counted, joined = join_answers(ballots, table._id_blocks(table_layout))
    votes = of_classes(counted)
    matched = votes if joined.votes is counted else of_classes(joined.votes)
    if joined.votes._whole is not None:
        matched._whole = votes
    read_ids = partial(table._ids_at, joined.rows, key)
    table_join = TableJoin(key, joined._replace(votes=matched), read_ids)
    return votes._with(_ordered=False, _table_join=table_join)


def _mentioned(batches: Iterable[TableBatch], layout: Layout) -> Classes:
    """Returns all labels that the answers mention."""

    def columns() -> Iterator[Any]:
        for rows in batches:
            answers = rows.columns("label").values()
            if layout.taxonomy or not answers or any(map(_holds_counts, answers)):
                raise InputError(NAME_THE_CLASSES)
            yield from answers

    return discover(columns(), layout)


def _ballots(batches: Iterable[TableBatch], labels: Labels, layout: Layout) -> tuple[Ballots, int]:
    """Returns the answers, ready to be counted, and their number."""
    ballots = Ballots(labels.nodes, lists_are_votes=True)
    unrefined = Labels(labels.nodes, replace(layout, taxonomy=None))
    n_answers: Any = 0
    for rows in batches:
        ids = rows.join_key("the items' ids")
        columns = rows.roles.columns
        annotators = next(iter(rows.columns("annotator").values()), None)
        is_wide = annotators is None and len(columns["label"]) > 1
        given: list[tuple[Answers, Any]] = []
        for name in (*columns["label"], *columns["votes"]):
            with rows.placed(name):
                if name in columns["votes"] or _holds_counts(rows.cells[name]):
                    values, indices, ends, _ = unrefined.votes(rows.cells[name])._weights(
                        labels.nodes
                    )
                    given.append((Answers(None, indices, ends, weights=values.astype(float)), None))
                    n_answers += round(values.sum())
                else:
                    listed = rows.answers(name, labels.classes)
                    refuse_counts(listed, labels.nodes, labels.classes.count)
                    indices, offsets, _ = listed
                    given.append(
                        (Answers(None, indices, offsets), [name] if is_wide else annotators)
                    )
                    n_answers += (
                        len(indices) if offsets is None else np.count_nonzero(np.diff(offsets))
                    )
        ballots.add(ids, given)
    return ballots, int(n_answers)


def _holds_counts(column: Any) -> bool:
    """Returns whether the cells map labels to numbers."""
    kind = getattr(column, "type", pa.null())
    if pa.types.is_struct(kind):
        return all(pa.types.is_integer(f.type) or pa.types.is_floating(f.type) for f in kind)
    if is_text(column):
        return bool(pc.any(pc.match_substring_regex(column[:100], _COUNTS_AS_TEXT)).as_py())
    return bool(pa.types.is_map(kind))
