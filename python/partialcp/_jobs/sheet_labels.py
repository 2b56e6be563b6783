"""Labels as a sheet's cells, which a spreadsheet may have taken for numbers."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal

from partialcp._errors import InputError, brief, preview
from partialcp._inputs.classes import Classes
from partialcp._inputs.spelling import Spelling
from partialcp._jobs.job import SKIPPED

_SKIP = "?"
# A comma before three digits may part thousands, so that is no number here.
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*|,(?!\d{3}$)\d+)?|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)


def number_in(text: str) -> Decimal | None:
    """Returns the number that a spreadsheet would make of a cell, or None."""
    text = text.strip()
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


class SheetLabels:
    """Turns cells into the columns of `classes`, and back."""

    def __init__(self, classes: Classes) -> None:
        self._spelling = Spelling(classes.labels)
        self._by_number: dict[Decimal | None, list[str]] = defaultdict(list)
        for text in self._spelling.texts:
            number = number_in(text)
            if number is not None:
                self._by_number[number].append(text)

    def cell(self, column: int) -> str:
        """Spells an answer. Brackets keep a spreadsheet from making one class of two."""
        if column == SKIPPED:
            return _SKIP
        text = self._spelling.texts[column]
        return f"[{text}]" if len(self._same_number(text)) > 1 else text

    def kept_as_text(self, cells: Iterable[str]) -> set[Decimal | None]:
        """Returns the numbers that a sheet spells as no spreadsheet would, such as 1.10."""
        classes = set(self._spelling.texts).intersection(cell.strip() for cell in cells)
        numbers = {text: number for text in classes if (number := number_in(text)) is not None}
        return {number for text, number in numbers.items() if text != f"{number.normalize():f}"}

    def column(self, cell: str, kept_as_text: set[Decimal | None]) -> int:
        """Returns the column that a cell names, or `SKIPPED`."""
        text = cell.strip()
        rivals = self._same_number(cell)
        if len(rivals) > 1 and not (text in rivals and number_in(text) in kept_as_text):
            raise InputError(
                f"{brief(text)} could be any of the classes {preview(rivals)}, which a spreadsheet "
                f"takes for one number; write the right one in brackets, as [{rivals[-1]}]",
            )
        # A label that a spreadsheet would run was written with a quote before it.
        spellings = cell, cell.removeprefix("'"), text.removeprefix("[").removesuffix("]"), *rivals
        for spelling in spellings:
            found = self._spelling.find(spelling)
            if found is not None:
                return found
        if text == _SKIP:
            return SKIPPED
        raise InputError(
            f"{brief(cell)} is not one of the classes ({preview(self._spelling.texts)}); write one "
            f"of them, or {_SKIP} to skip the row",
        )

    def _same_number(self, text: str) -> list[str]:
        return self._by_number.get(number_in(text), [])
