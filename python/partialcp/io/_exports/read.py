"""Recognises annotation tools' exports, and turns their answers into rows that are all votes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import chain, islice
from typing import Any

from partialcp._errors import InputError, Keyword, Message, preview
from partialcp._inputs.spelling import Spelling, loose
from partialcp.io._exports.rejections import Verdict, votes_after_rejections
from partialcp.io._exports.tools import TURK_ANSWERS, Answer, adapter_for, labels_in
from partialcp.io._files import File
from partialcp.io._formats import reader_of, records_of
from partialcp.io._json import Record, json_reader
from partialcp.io._labels import Labels
from partialcp.io._layout import Layout

#: What the tools call the annotator, so that a user may name it too.
_ANNOTATORS = {"annotator", "completed_by", "user_id"}
#: What tools add to a question's name to make its column's.
_AFFIXES = r"^(Answer|responses)\.|\.(labels?|responses)$"
_COULD_BE_A_TOOLS = ({"data", "annotations"}, {"answer", "label"}, {"answer", "accept"})


class Exports:
    """Holds all exports' answers, since a later file may repeat or overrule an earlier one."""

    def __init__(self, layout: Layout, prefers_data: bool = False) -> None:
        """With `prefers_data`, `id` is that of a task's data, if that has one."""
        self.layout = layout
        self._prefers_data = prefers_data
        self.label = next(iter(layout.named.get("label", ())), None)
        self.answers: list[tuple[Answer, File, str]] = []
        self.source = ""

    def collect(self, file: File) -> bool:
        """Takes a file's answers if a tool wrote it, and says whether one did."""
        if "votes" in self.layout.named:
            return False
        records = records_of(file, self.layout)
        if reader_of(file) is json_reader:
            first = list(islice(records, 1))
            header = list(first[0].fields) if first else []
        else:
            header = reader_of(file)(file, self.layout).header.names
            # A table's first record costs a whole batch, so it is read only where it could decide.
            could_decide = any(names <= set(header) for names in _COULD_BE_A_TOOLS)
            first = list(islice(records, 1)) if could_decide else []
        tool, adapter = adapter_for(header, first[0].fields if first else {}, self.label)
        if adapter is None:
            return False
        self.source = self.source or file.name
        for fields, place in chain(first, records):
            try:
                answers = list(adapter(dict(file.partition) | fields))
            except (LookupError, TypeError, AttributeError, ValueError, SyntaxError):
                problem = f"this is not a record as {tool} writes them; export the project again"
                raise InputError(problem, place=place) from None
            self.answers += [(answer, file, place) for answer in answers]
        return True

    def records(self, labels: Labels | None, left_out: Counter[str]) -> Iterator[Record]:
        """Yields a row for each vote, and counts in `left_out` what is none.

        Without `labels` the classes are still to be found, and a rejected label is listed like any.
        """
        questions = self._questions()
        ids = self._id_columns()
        latest: dict[Any, tuple[Answer, File, str]] = {}
        for at, entry in enumerate(sorted(self.answers, key=_age)):
            answer = entry[0]
            item = tuple(str(answer.item.get(name)) for name in ids)
            latest[(item, str(answer.number), answer.created) if answer.number else at] = entry
        left_out["repeated annotations"] += len(self.answers) - len(latest)
        # Each server counts its annotations and its users from 1.
        numbers = [key[:2] for key in latest if isinstance(key, tuple)]
        several_servers = len(set(numbers)) < len(numbers)
        aliases = _ANNOTATORS.intersection(self.layout.named.get("annotator", ()))
        rows = []
        verdicts = []
        for answer, file, place in latest.values():
            if answer.no_vote:
                left_out[answer.no_vote] += 1
                continue
            who = answer.annotator
            who = None if who is None else f"{who} in {file}" if several_servers else str(who)
            rows.append(dict.fromkeys(aliases, who) | answer.item | {"_annotator": who})
            item = tuple(str(answer.item.get(name)) for name in ids)
            given = [label for name in questions for label in labels_in(answer.values.get(name))]
            verdicts.append(Verdict(item, who, given, answer.rejects, place))
        votes: list[list[str] | None] = [verdict.labels for verdict in verdicts]
        if labels is not None:
            votes = votes_after_rejections(verdicts, labels)
        for fields, verdict, vote in zip(rows, verdicts, votes, strict=True):
            if vote is not None:
                fields[self.label or "label"] = vote[0] if len(vote) == 1 else vote or None
                yield Record(fields, verdict.place)
            elif not verdict.rejects:
                left_out["answers that rejections outweigh"] += 1

    def _id_columns(self) -> list[str]:
        named = self.layout.named.get("ids", ("id",))
        items = [each[0].item for each in self.answers]
        names = Spelling(dict.fromkeys(chain.from_iterable(items)))
        ids = [name if (at := names.find(name)) is None else names.texts[at] for name in named]
        may_be_either = "id" in ids and not self._prefers_data
        if may_be_either and any(str(i.get("task.id")) != str(i.get("data.id")) for i in items):
            problem = "'id' names both Label Studio's task and a key of its data; choose with "
            task, data = (Keyword("id", name, "annotation_id") for name in ("task.id", "data.id"))
            raise InputError(Message(problem, data, " or ", task), place=self.source)
        return ids

    def _questions(self) -> list[str]:
        """Returns the questions that the user named; by default `label`, or else the only one."""
        given = [answer.values for answer, *_ in self.answers]
        asked = list(dict.fromkeys(chain.from_iterable(given)))
        if self.label in (None, TURK_ANSWERS):
            chosen = [[name for name in asked if loose(name) in ("label", "labels")][:1] or asked]
            problem = "these annotations answer several questions" if len(chosen[0]) > 1 else ""
        else:
            parts = [self.label] if self.label in asked else str(self.label).split(",")
            chosen = [[name for name in asked if _means(part.strip(), name)] for part in parts]
            problem = f"no annotator answered {self.label!r}" if not all(chosen) else ""
        if problem and asked:
            # Classes repeat more than texts and ids do.
            likely = min(asked, key=lambda name: len({str(each.get(name)) for each in given}))
            problem += f"; the questions are {preview(asked, 40)}; try "
            raise InputError(Message(problem, Keyword("label", likely)), place=self.source)
        return list(dict.fromkeys(chain(*chosen)))


def _means(typed: str, question: str) -> bool:
    spellings = typed, re.sub(_AFFIXES, "", typed)
    return any(loose(each) == loose(question) or fnmatchcase(question, each) for each in spellings)


def _age(entry: tuple[Answer, File, str]) -> tuple[str, bool]:
    """Orders the copies of an annotation. A review can reject one without changing its time."""
    return str(entry[0].updated or ""), bool(entry[0].no_vote)
