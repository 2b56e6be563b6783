"""Finds the item, the answers and the annotator in a table of annotations, by name or by path."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import chain

from partialcp._errors import InputError, Keyword, Message, preview
from partialcp._expert_files import are_of_aggregate
from partialcp._inputs.classes import Classes
from partialcp._inputs.spelling import Spelling
from partialcp.io._answer_cells import AnswerCells
from partialcp.io._batch import KEYS, TableBatch
from partialcp.io._exports.crowd_tables import tool_columns
from partialcp.io._label_hints import likely_answers
from partialcp.io._layout import (
    AS_OTHER_KEYS,
    FLATTENED,
    NAMELESS,
    OTHER_KEYS,
    KeyPath,
    Layout,
    Roles,
    find_path,
    require_few_columns,
)
from partialcp.io._paths import Found
from partialcp.io._reader import TableReader
from partialcp.io._sources import BY_FILE, BY_SHEET, AnswerSource

_USUAL_IDS = ("id", "ids")
_USUAL_ANSWERS = ("label", "labels")
_USUAL_COUNTS = ("counts", "votes")
# To suggest columns, the likeliest first.
_LIKE_IDS = (r"input[.:]", r"item|task|image|file|text|source", r".*id$")


class AnswerReader(TableReader):
    """Reads only the item, the answers or their counts, and the annotator."""

    #: Whether columns of counts may stand in for the answers.
    takes_counts = True
    #: Whether there are several files, as in a folder to which a result may have been written.
    reads_several = False

    def __init__(self, layout: Layout, classes: Classes | None) -> None:
        """The `classes`, if they are known, serve to say where the answers may be."""
        super().__init__(layout)
        self._classes = classes
        #: The source that is being read.
        self.source: AnswerSource
        self._cells: AnswerCells

    def answers(self, sources: Iterable[AnswerSource]) -> Iterator[TableBatch]:
        """Yields rows in which each cell of answers is one annotator's, or holds counts."""
        for source in sources:
            self.source = source
            self._cells = AnswerCells(self._classes, self._hint)
            yield from self.read(source.open, source.name, source.partition)
        self.require_paths()

    def roles(self, names: list[str], not_classes: Collection[str]) -> Roles:
        require_few_columns(len(names))
        if self.reads_several and are_of_aggregate(names):
            raise InputError(
                "this is a result of aggregate, whose guesses would count as further votes; move "
                "it away from the annotations"
            )
        named = self.layout.named
        spelling = Spelling(names)
        paths: dict[str, KeyPath] = {}

        def find(asked: Sequence[str], of_keys: bool = True) -> list[str]:
            found = []
            for text in asked:
                path = find_path(text, names) or ()
                if len(path) > 1:
                    name = f"{KEYS} of {text}" if of_keys and "*" in path[-1] else text
                    paths[name] = path
                    found.append(name)
                else:
                    found += path
            return found

        ids = find(named["ids"]) if "ids" in named else find(_USUAL_IDS)[:1]
        columns = {"ids": ids, "label": [], "votes": []} | tool_columns(names)
        if "annotator" in named:
            columns["annotator"] = find(named["annotator"])
        taken = {*not_classes, *chain(*columns.values())}
        free = [name for name in names if name not in taken and not NAMELESS.fullmatch(name)]

        role = "votes" if "votes" in named else "label"
        if role not in named:
            columns["label"] = find(_USUAL_ANSWERS)[:1]
            if not columns["label"]:
                columns["votes"] = find(_USUAL_COUNTS)[:1]
        else:
            [asked] = named[role]
            is_column = spelling.find(asked) is not None
            columns[role] = [] if is_column else _listed(asked, names, free)
            if role == "votes" and not columns[role]:
                asked = asked.removesuffix(".*")
            columns[role] = columns[role] or find([asked], of_keys=False)
            if not columns[role]:
                columns[role] = [name for name in free if name.startswith(f"{asked}.")]
                if columns[role]:
                    columns[FLATTENED] = columns[role]
            if role == "label" and "*" in asked and not is_column:
                self._by_keys(asked, columns, paths, free)

        lacks_ids = len(ids) < len(named.get("ids", ["id"]))
        lacks_answers = not (columns["label"] or columns["votes"])
        shown = [name for name in names if name != BY_FILE]
        if lacks_ids or lacks_answers:
            raise InputError(self._lacking(lacks_ids, lacks_answers, shown))
        if "annotator" in named:
            _require_annotator(named["annotator"], columns["annotator"], shown)
        counts = Counter(names)
        repeated = [name for name in chain(*columns.values()) if counts[name] > 1]
        if repeated:
            raise InputError(f"the header repeats {preview(repeated)}; give each its own name")
        return Roles(columns=columns, paths=paths)

    def _by_keys(
        self, asked: str, columns: dict[str, list[str]], paths: dict[str, KeyPath], free: list[str]
    ) -> None:
        """Makes the record's own keys a step of the label's path, where columns would not do.

        JSON may have a key for each of thousands of annotators, and a pattern may lead further.
        """
        is_json = self.source.header.is_open
        pattern, *steps = asked.split(".")
        if not columns["label"] and any(fnmatchcase(name, pattern) for name in free):
            if not is_json:
                columns[AS_OTHER_KEYS] = [name for name in free if fnmatchcase(name, pattern)]
            paths[asked] = (OTHER_KEYS, pattern, *steps)
        elif is_json and columns["label"] and "," not in asked and "annotator" not in columns:
            paths.setdefault(asked, (OTHER_KEYS, asked))
        else:
            return
        columns["label"] = [asked]

    def with_paths(self, rows: TableBatch, found: dict[str, Found]) -> TableBatch:
        """The lists along the path of the answers become rows."""
        rows = self._cells.open(rows, found)
        for name in rows.roles.paths.keys() & set(rows.roles.columns["ids"]):
            if rows.n_rows and rows.cells[name].null_count == rows.n_rows:
                raise InputError(self.missing_path(name), place=self.source.name)
        return rows

    def missing_path(self, name: str) -> str:
        problem = super().missing_path(name)
        if name in (*self.layout.named.get("label", ()), *self.layout.named.get("votes", ())):
            return Message(f"no record has a value at {name!r}", self._hint())
        return problem

    def _hint(self) -> Message:
        """Returns the end of a message, which says where the answers seem to be."""
        holders, fix = likely_answers(self.source, self._classes, self.takes_counts)
        return Message(holders, "; try ", fix)

    def _lacking(self, ids: bool, answers: bool, header: list[str]) -> Message:
        named = self.layout.named
        lacks = []
        holders = ""
        fixes = []
        if ids:
            lacks.append(f"{preview(named.get('ids', ['id']))} for the item")
            likely = (name for each in _LIKE_IDS for name in header if re.match(each, name.lower()))
            fixes.append(Keyword("id", next(likely, "NAME"), "annotation_id"))
        if answers:
            asked = named.get("label") or named.get("votes") or ("label",)
            lacks.append(f"{preview(asked)} for the answer")
            holders, fix = likely_answers(self.source, self._classes, self.takes_counts)
            fixes.append(fix)
        problem = f"there is no column {' or '.join(lacks)} among {preview(header, 40)}{holders}"
        return Message(problem, "; try", *(part for fix in fixes for part in (" ", fix)))


def _listed(asked: str, names: list[str], free: list[str]) -> list[str]:
    """Returns the columns that a list of names and patterns means, or none if a part fits none."""
    spelling = Spelling(names)
    matches = []
    for part in map(str.strip, asked.split(",")):
        at = spelling.find(part)
        matches.append(
            [name for name in free if fnmatchcase(name, part)] if at is None else [names[at]]
        )
    return list(dict.fromkeys(chain(*matches))) if all(matches) else []


def _require_annotator(asked: Sequence[str], found: list[str], header: list[str]) -> None:
    if not found:
        problem = f"there is no column {preview(asked)} among {preview(header, 40)}; correct "
        by_file, by_sheet = (Keyword("annotator", name) for name in (BY_FILE, BY_SHEET))
        others = Message(" or, if each has a file or a sheet, pass ", by_file, " or ", by_sheet)
        raise InputError(Message(problem, Keyword("annotator"), others))
