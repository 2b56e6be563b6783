"""Finds names that people spell in several ways."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

from partialcp._inputs.vectors import as_text

#: How people, R, pandas, Snorkel, databases and spreadsheets write that there is no answer.
NO_ANSWER = ("-1", "-1.0", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "?")


def loose(name: str) -> str:
    """Returns what is left of a name without its case and spacing."""
    spaced = unicodedata.normalize("NFKC", name).replace("_", " ").replace("\ufeff", "")
    return " ".join(spaced.casefold().split())


def respelt(header: Iterable[str], usual: Iterable[str]) -> dict[str, str]:
    """Returns the header's spelling of each usual name that it has, in any case and punctuation."""

    def letters(name: str) -> str:
        return re.sub(r"[\W_]", "", name).casefold()

    names = list(header)
    by_letters = {letters(name): name for name in reversed(names)}
    found = {name: name if name in names else by_letters.get(letters(name)) for name in usual}
    return {name: spelt for name, spelt in found.items() if spelt is not None}


def natural_order(name: object) -> list[str]:
    """Returns a key for sorting that puts part.2 before part.10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(name))]


class Spelling:
    """Finds a name by its exact text, or else by a loose spelling that fits no other."""

    def __init__(self, names: Iterable[object]) -> None:
        self.texts = [as_text(name) for name in names]
        self._exact = {text: at for at, text in enumerate(self.texts)}
        self._loose: dict[str, int | None] = {}
        for at, text in enumerate(map(loose, self.texts)):
            self._loose[text] = None if text in self._loose else at

    def find(self, text: str) -> int | None:
        for spelling in (text, text.strip()):
            if spelling in self._exact:
                return self._exact[spelling]
        found = self._loose.get(loose(text))
        # pandas writes a column of whole numbers as floats once a value is missing.
        whole = re.fullmatch(r"\s*(-?\d+)\.0+\s*", text)
        return self._exact.get(whole[1]) if found is None and whole else found
