"""Which class a language model's token counts for, and whether enough tokens count for one."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from partialcp._errors import InputError, Keyword, Message, preview
from partialcp._inputs.classes import Classes
from partialcp._inputs.spelling import Spelling, loose
from partialcp._native import Array

#: In place of a column: the token begins no class, or does not tell which.
NO_CLASS = -1
UNCLEAR = -2

#: How byte-level and SentencePiece vocabularies write a leading space.
_SPACE_MARKS = "\N{LATIN CAPITAL LETTER G WITH DOT ABOVE}\N{LOWER ONE EIGHTH BLOCK}"
#: A row whose classes have less mass than this, together, does not answer.
_LEAST_MASS = 0.01
#: From so many rows it is no chance that all, or that most, lack an answer.
_SOME_ROWS = 8
_MANY_ROWS = 32
_SHOWN_TOKENS = 5


def spelt_columns(tokens: Sequence[str | None], classes: Classes) -> Array:
    """Returns the column of the class that each token spells, in any case and spacing."""
    spelling = Spelling(classes.labels)
    columns = np.full(len(tokens), NO_CLASS)
    for at, token in enumerate(tokens):
        column = None if token is None else spelling.find(token.lstrip(_SPACE_MARKS))
        if column is not None:
            columns[at] = column
    return columns


def begun_columns(tokens: Sequence[str | None], classes: Classes) -> Array:
    """Returns the column of the class that each token spells, or else of the one that it begins."""
    columns = spelt_columns(tokens, classes)
    names = sorted((_as_bytes(text), at) for at, text in enumerate(Spelling(classes.labels).texts))
    for at, token in enumerate(tokens):
        if token is None or columns[at] != NO_CLASS:
            continue
        beginning = _as_bytes(token.lstrip(_SPACE_MARKS))
        first = bisect_left(names, (beginning,))
        begun = [column for name, column in names[first : first + 2] if name.startswith(beginning)]
        if len(begun) > 1 or not beginning:
            columns[at] = UNCLEAR
        elif begun:
            columns[at] = begun[0]
    return columns


def _as_bytes(text: str) -> bytes:
    """Returns a loose spelling, in which a token may end within a character."""
    return loose(text).encode(errors="surrogateescape")


@dataclass
class TokenMass:
    """Adds up where the tokens' mass lies, over all the batches of an input."""

    n_rows: int = 0
    n_unanswered: int = 0
    total: float = 0.0
    #: The mass of the heaviest tokens that begin no class, and of those that do not tell which.
    unused: Counter[str] = field(default_factory=Counter)
    unclear: Counter[str] = field(default_factory=Counter)
    total_unclear: float = 0.0

    def add(
        self, tokens: Sequence[str | None], columns: Array, masses: Array, answered: Array
    ) -> None:
        """Takes each distinct token with its column and mass, and the classes' mass in each row."""
        self.n_rows += len(answered)
        self.n_unanswered += int((answered < _LEAST_MASS).sum())
        self.total += masses.sum()
        self.total_unclear += masses[columns == UNCLEAR].sum()
        for kind, heaviest in ((NO_CLASS, self.unused), (UNCLEAR, self.unclear)):
            places = np.flatnonzero(columns == kind)
            for at in places[np.argsort(-masses[places])[:_SHOWN_TOKENS]]:
                heaviest[tokens[at] or ""] += masses[at]

    def require_answers(self, classes: Classes | None) -> None:
        """Refuses rows that would mostly be uniform, whatever the model knows."""
        if classes is None or self.n_rows < _SOME_ROWS:
            return
        if self.total_unclear > self.total / 2:
            problem = (
                f"most of the mass lies on tokens that do not tell the classes "
                f"({preview(classes.labels)}) apart: {self._listed(self.unclear)}; have the model "
                "answer with words that differ in their first token, such as A and B, and give "
                "those as "
            )
            raise InputError(Message(problem, Keyword("classes")))
        is_most = self.n_rows >= _MANY_ROWS and self.n_unanswered > self.n_rows / 2
        if not is_most and self.n_unanswered < self.n_rows:
            return
        problem = (
            f"{self.n_unanswered:,} of {self.n_rows:,} rows give the classes "
            f"({preview(classes.labels)}) almost no mass"
        )
        if self.total < _LEAST_MASS * self.n_rows or not self.unused + self.unclear:
            raise InputError(
                f"{problem}, since they list no tokens; ask the server for the best tokens at each "
                "position, as with top_logprobs=20, and repeat the requests that failed"
            )
        problem += (
            f", and the first token is mostly {self._listed(self.unused + self.unclear)}; have "
            "the model begin with its answer, without thinking aloud, or give its own words as "
        )
        raise InputError(Message(problem, Keyword("classes")))

    def _listed(self, masses: Counter[str]) -> str:
        heaviest = masses.most_common(_SHOWN_TOKENS)
        return ", ".join(f"{token!r} ({mass / self.n_rows:.0%})" for token, mass in heaviest)
