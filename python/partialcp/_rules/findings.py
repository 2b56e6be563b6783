"""What the rows themselves showed, and a guarantee must reflect."""

from __future__ import annotations

from typing import NamedTuple


class Findings(NamedTuple):
    #: Whether the labels were given as a vector.
    precise: bool
    #: For top-k outputs: how many of a row's classes count.
    top_k: int | None = None
    #: Whether only verified labels were trusted, and no candidates.
    verified_alone: bool = False
    #: The assumptions that were seen to be broken, each as a clause.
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

    def merged(self, other: Findings) -> Findings:
        sums = {name: getattr(self, name) + getattr(other, name) for name in COUNTS}
        return self._replace(precise=self.precise and other.precise, **sums)


COUNTS = ("verified", "outside", "unlabelled", "unannotated", "unanswerable")
