"""What the rows themselves showed, and a guarantee must reflect."""

from __future__ import annotations

from typing import NamedTuple


class Findings(NamedTuple):
    #: Whether the labels were given as a vector.
    precise: bool

    def merged(self, other: Findings) -> Findings:
        return Findings(self.precise and other.precise)
