"""Files with a row per annotation, or a column per annotator, counted into votes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from partialcp._errors import InputError, Keyword, Message, preview
from partialcp._inputs.classes import Classes
from partialcp._inputs.join import join_answers
from partialcp._inputs.spelling import Spelling
from partialcp._inputs.vote_cells import Answers, Ballots
from partialcp._inputs.vote_files import VoteFiles
from partialcp._inputs.vote_forms import refuse_counts
from partialcp._inputs.votes import TableJoin, Votes
from partialcp.io._answer_reader import AnswerReader
from partialcp.io._batch import KEYS, TableBatch
from partialcp.io._exports.crowd_tables import drop_rejected
from partialcp.io._exports.read import Exports
from partialcp.io._files import File, Paths
from partialcp.io._formats import table_files
from partialcp.io._label_hints import likely_answers
from partialcp.io._labels import NAME_THE_CLASSES, NO_ANSWERS, Labels, as_counts, discover
from partialcp.io._layout import Layout
from partialcp.io._lines import encoding_called
from partialcp.io._paths import Found, is_object
from partialcp.io._progress import progress_bar
from partialcp.io._sources import sources_of
from partialcp.io._spelling import split_labels

if TYPE_CHECKING:
    from partialcp.io._table import Table

# Text with a comma or a semicolon, that is not written as a list.
_MAY_BE_ONE_LABEL = re.compile(r"[^\[{(|][^|]*[,;][^|]*")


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
        id: The column that names the item, or several; `id` by default. Here and below, a path
            such as `raters.label` leads into nested records.
        label: The column or the question that was answered; `label` by default. For a column per
            annotator, list them as `"ann,bo"`, or give a pattern such as `"rater_*"`.
        annotator: The column that names who answered, or `":file"` or `":sheet"` if each has one.
            A tool's own is found unasked.
        classes: The label of each of the model's columns. By default those of `table`, or else
            all that the answers mention.
        table: The predictions that these votes are for. Joining while counting is faster.
        votes: In place of `label`, a column of counts by class or by label, or a column of counts
            or marks for each class, as `"cat,dog,fox"`.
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
        if known.names == tuple(range(known.count)) and not isinstance(known.labels[0], bool):
            known = Classes(known.count)
    elif table is not None:
        known = table._read_classes()
    reader = AnswerReader(replace(layout, of_annotators=True), known)
    return count_answers(reader, files, known, table, declared=classes is not None)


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
    reader.reads_several = len(files) > 1
    exports = Exports(reader)
    plain = []
    with encoding_called("annotations_encoding"):
        for source in sources_of(files, layout):
            reader.source = source
            if not exports.collect(source):
                plain.append(source)

    def answers(labels: Labels | None, left_out: Counter[str]) -> Iterator[TableBatch]:
        with encoding_called("annotations_encoding"):
            yield from drop_rejected(partial(reader.answers, plain), left_out)
            yield from exports.batches(labels, left_out)

    found = classes
    split_cell = None
    if found is None:
        found, split_cell = _mentioned(answers(None, Counter()), layout)
    labels = Labels(found, layout)
    left_out = Counter[str]()
    ballots, n_answers = _ballots(answers(labels, left_out), labels, layout, classes is None)
    if not n_answers:
        holders = likely_answers(reader.source, classes)[0] if classes else ""
        raise InputError(NO_ANSWERS + holders, place=files[0].name)
    read = VoteFiles(
        name=files[0].name,
        n_answers=n_answers,
        left_out=+left_out,
        found_classes=classes is None,
        has_rejections=exports.has_rejections,
        split_cell=split_cell,
    )
    exports.clear()
    id_names = layout.named.get("ids", ("id",))

    def of_classes(votes: Votes) -> Votes:
        refined = votes._refined(labels.taxonomy) if labels.taxonomy else votes
        return refined._with(_files=read, _declared=declared, _id_names=id_names)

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


def _mentioned(batches: Iterable[TableBatch], layout: Layout) -> tuple[Classes, str | None]:
    """Returns all labels that the answers mention, and a cell that may have been just one."""
    split_cells = []

    def split(text: str) -> list[str]:
        parts = split_labels(text)
        if len(parts) > 1 and _MAY_BE_ONE_LABEL.fullmatch(text.strip()):
            split_cells.append(text)
        return parts

    def columns() -> Iterator[Any]:
        for rows in batches:
            counts = [rows.cells[name] for name in rows.roles.columns["votes"]]
            are_named = "votes" in layout.named and all(
                isinstance(cells, pa.Array) and is_object(cells) for cells in counts
            )
            if layout.taxonomy or (counts and not are_named):
                raise InputError(NAME_THE_CLASSES)
            yield from (pa.array([Found(cells).names()]) for cells in counts)
            yield from rows.columns("label").values()

    return discover(columns(), layout, split), min(split_cells, default=None)


def _ballots(
    batches: Iterable[TableBatch], labels: Labels, layout: Layout, found_classes: bool
) -> tuple[Ballots, int]:
    """Returns the answers, ready to be counted, and their number."""
    ballots = Ballots(labels.nodes, lists_are_votes=True)
    unrefined = Labels(labels.nodes, replace(layout, taxonomy=None))
    [asked] = layout.named.get("label", [""])
    is_pattern = "*" in asked
    n_answers: Any = 0
    for rows in batches:
        ids = rows.join_key("the items' ids")
        columns = rows.roles.columns
        annotators = next(iter(rows.columns("annotator").values()), None)
        is_wide = len(columns["label"]) > 1
        # In one of several files, a pattern may fit just one annotator's column.
        is_wide |= is_pattern and columns["label"] != [asked]
        if len(columns["label"]) > 1 or columns.get("annotator") == [KEYS]:
            _refuse_columns_of_counts(rows, labels.classes, found_classes)
        given: list[tuple[Answers, Any]] = []
        for name in columns["votes"]:
            answers, people, n_votes = _counts(rows, name, unrefined, annotators)
            given.append((answers, people))
            n_answers += n_votes
        for name in columns["label"]:
            with rows.placed(name):
                # Classes that were found in the cells are spelt as those are.
                if found_classes and not labels.classes.numbered:
                    listed = labels.listed(rows.cells[name])
                else:
                    listed = rows.answers(name, labels.classes)
                indices, offsets, _ = listed
                refuse_counts(listed, labels.nodes, labels.classes.count)
            people = [name] if is_wide and annotators is None else annotators
            given.append((Answers(None, indices, offsets), people))
            n_answers += len(indices) if offsets is None else np.count_nonzero(np.diff(offsets))
        ballots.add(ids, given)
    return ballots, int(n_answers)


def _counts(
    rows: TableBatch, name: str, labels: Labels, annotators: pa.Array | None
) -> tuple[Answers, pa.Array | None, int]:
    """Returns counts, who gave each row, and their total. Marks are their annotator's one vote."""
    try:
        with rows.placed(name):
            counts, indices, offsets, _ = labels.votes(rows.cells[name])._weights(labels.classes)
    except InputError as error:
        if "votes" in rows.layout.named or not error.problem.startswith("label "):
            raise
        fix = Message("; or if the keys are annotators, pass ", Keyword("label", f"{name}.*"))
        raise InputError(Message(error.problem, fix), None, name, error.place) from None
    answers = Answers(None, indices, offsets, weights=counts.astype(float))
    if annotators is None:
        return answers, None, round(counts.sum())
    sizes = np.diff(offsets)
    row_of = np.repeat(np.arange(rows.n_rows), sizes)
    has_counts = np.bincount(row_of[counts != 1], minlength=rows.n_rows) > 0
    people = annotators.take(pa.array(np.arange(rows.n_rows), mask=has_counts))
    n_marked = np.count_nonzero(sizes[~has_counts])
    return answers, people, round(counts[has_counts[row_of]].sum()) + int(n_marked)


def _refuse_columns_of_counts(rows: TableBatch, classes: Classes, found_classes: bool) -> None:
    """Refuses annotators who are named as the classes are, and whose answers could be counts."""
    columns = rows.columns("label")
    names = list(columns) if len(columns) > 1 else rows.cells[KEYS].unique().to_pylist()
    spelling = Spelling(classes.labels)
    places = set(map(spelling.find, names))
    if len(names) < 2 or (None in places and not (found_classes and "".join(names).isdecimal())):
        return
    try:
        counts = np.concatenate([as_counts(Found(cells)) for cells in columns.values()])
    except InputError:
        return
    if counts.min() >= 0 and (len(places - {None}) == classes.count or np.median(counts) == 0):
        [asked] = rows.layout.named["label"]
        problem = (
            f"{preview(names)} could be annotators, or classes with their counts; rename "
            "annotators so that they differ from the classes, or for counts pass "
        )
        raise InputError(Message(problem, Keyword("votes", asked)), place=rows.place(None))
