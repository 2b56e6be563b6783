"""What reading votes from files showed, and what is unclear in them where no model decides."""

from __future__ import annotations

import re
import unicodedata
from typing import Any, NamedTuple

from partialcp._errors import InputError, Keyword, Message, brief
from partialcp._inputs.classes import Classes, abstain_keyword
from partialcp._inputs.ids import positions_in
from partialcp._inputs.spelling import NO_ANSWER, loose
from partialcp._inputs.vectors import as_text

_NAME_THE_CLASSES = Message("name the classes with ", Keyword("classes"))


class VoteFiles(NamedTuple):
    #: The first file, for messages.
    name: str
    n_answers: int
    #: How many records were no vote, by a reason in the plural.
    left_out: dict[str, int]
    #: Whether no classes were given, so that the labels are spelt as the files spell them.
    found_classes: bool
    #: Whether a rejected label was counted for the other classes.
    has_rejections: bool
    #: Without classes: a cell that was split at a comma or a semicolon, but may be one label.
    split_cell: str | None

    def note(self, opening: str, also_left_out: dict[str, int]) -> str:
        """Says how many answers there are, and what was left out."""
        text = f"{opening}the annotations hold {self.n_answers:,} answers"
        left_out = self.left_out | also_left_out
        counts = [f"{count:,} {what}" for what, count in left_out.items() if count]
        return f"{text}. Left out: {', '.join(counts)}" if counts else text

    def rejections_error(self) -> InputError:
        problem = "a rejected label counts for the other classes; list them all with "
        return InputError(Message(problem, Keyword("classes")), place=self.name)

    def own_classes(self, labels: Classes) -> Classes:
        """Takes the labels that were found for the classes, unless that could be wrong."""
        if self.has_rejections:
            raise self.rejections_error()
        if self.split_cell is not None:
            raise self._unclear(f"{brief(self.split_cell)} could be one label or several; ")
        spellings: dict[str, str] = {}
        for label in labels.labels:
            text = unicodedata.normalize("NFC", as_text(label))
            if loose(text) in NO_ANSWER:
                problem = f"{brief(text)} could be a class or no answer; pass "
                raise self._unclear(Message(problem, abstain_keyword(text), ", or "))
            text = re.sub(r"^(\d+)\.0+$", r"\1", text)  # As pandas writes a column that has gaps.
            first = spellings.setdefault(loose(text), text)
            if first != text:
                raise self._unclear(f"{brief(first)} and {brief(text)} could be one label or two; ")
        return Classes.found(list(spellings.values()))

    def _unclear(self, problem: str) -> InputError:
        return InputError(Message(problem, _NAME_THE_CLASSES), place=self.name)

    def require_one_spelling(self, ids: Any) -> None:
        """Refuses the ids `007` and `7`, of which a spreadsheet may have made the second."""
        import pyarrow as pa
        import pyarrow.compute as pc

        if pa.types.is_integer(ids.type):
            return
        padded = ids.filter(pc.match_substring_regex(ids, r"^0\d+$"))
        if not len(padded):
            return
        places = positions_in(pc.replace_substring_regex(padded, r"^0+(\d)", r"\1"), ids)
        at = int(places.argmax())
        if places[at] >= 0:
            both = f"{brief(padded[at].as_py())} and {brief(ids[places[at]].as_py())}"
            problem = f"the ids {both} could be one item or two; write ids as text, spelt alike"
            raise InputError(problem, place=self.name)
