"""What the rows themselves showed, and a guarantee must reflect."""

from __future__ import annotations

from typing import NamedTuple


class Findings(NamedTuple):
    #: Whether the labels were given as a vector, or every row was verified.
    precise: bool
    #: For top-k outputs: how many of a row's classes count.
    top_k: int | None = None
    #: Whether only verified labels were trusted, and no candidates.
    verified_alone: bool = False
    #: Why nothing is promised, each reason as a clause.
    broken: tuple[str, ...] = ()
    # Counts of rows, which add up.
    verified: int = 0
    #: Verified as a label that was not among their candidates.
    outside: int = 0
    #: Taken as any class, for want of a label.
    unlabelled: int = 0
    #: Left out, since no annotation has their id.
    unannotated: int = 0
    #: Left out, since no answer is acceptable.
    unanswerable: int = 0
    #: With `sample_weight`: how many rows of equal weight would say as much.
    effective_rows: float | None = None
    #: Whether the candidates were votes, which do not promise to hold the truth.
    votes: bool = False
    #: The annotated items of the whole table that have no prediction, and were left out.
    unpredicted: int = 0
    #: For probabilities from `from_logprobs`: how many of each row's tokens counted.
    n_tokens: int | None = None
    #: Whether a token counted only if it spelt a whole class.
    whole_tokens: bool = False
    #: The table's columns that were no classes, where no row's sum could show a missing class.
    other_columns: tuple[str, ...] = ()
    #: For `consensus`: a digest of the annotators' model, whose labels the sets hold.
    annotators_model: str | None = None

    def with_reading_of(self, other: Findings) -> Findings:
        """Returns these findings, with the way in which `other` read the model's outputs."""
        return self._replace(
            n_tokens=other.n_tokens,
            whole_tokens=other.whole_tokens,
            other_columns=other.other_columns,
        )

    def merged(self, other: Findings) -> Findings:
        return self._replace(
            precise=self.precise and other.precise,
            votes=self.votes or other.votes,
            unpredicted=max(self.unpredicted, other.unpredicted),
            n_tokens=self.n_tokens or other.n_tokens,
            other_columns=tuple(dict.fromkeys(self.other_columns + other.other_columns)),
            **{name: getattr(self, name) + getattr(other, name) for name in COUNTS},
        )


COUNTS = ("verified", "outside", "unlabelled", "unannotated", "unanswerable")
