"""An audit: its cuts, its sample, and what the expert's answers certify.

docs/certified.md has the method and its proof. Nothing here holds more than the sample.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from partialcp import _core
from partialcp._audit.guesses import Guesses
from partialcp._certify import DoubtCounts, ErrorBound, count_by_cut, walk
from partialcp._errors import InputError, Keyword, Message
from partialcp._inputs.ids import smallest_keys
from partialcp._native import Array
from partialcp._predict.sealed import Format
from partialcp._rules.guarantee import Guarantee, percent
from partialcp._verify.answers import SKIPPED, UNASKED, Job

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class _Digest:
    """Hashes the guesses and the ids of one pass, however its rows are batched."""

    def __init__(self) -> None:
        self.n_rows = self.guesses = self.ids = 0

    def add(self, part: Guesses) -> None:
        added = _core.digest_guesses(part.first_row, part.columns, part.doubts)
        self.guesses = (self.guesses + added) % 2**64
        self.ids = (self.ids + part.ids_hash) % 2**64
        self.n_rows += len(part.columns)


def draw(seed: int, digest: int, n_rows: int, size: int) -> Array:
    """Returns `size` random positions, rising. Saved audits depend on it: never change it.

    Other guesses have another `digest`, so a model that learnt one audit's rows meets new ones.
    """
    stream = int.from_bytes(hashlib.sha256(f"audit {seed} {digest}".encode()).digest()[:8], "big")
    rows, keys = smallest_keys(size, n_rows, stream)
    return np.sort(rows[np.argsort(keys)[:size]])


class AuditJob(Job):
    file_format = Format("partialcp.audit", 1, "audit", "restore the file")

    def __init__(
        self, table: Callable[[], Iterable[Guesses]], bound: ErrorBound, budget: int, seed: int
    ) -> None:
        """Reads the `table` twice: for its cuts, and for the sampled rows' guesses."""
        self._table = table
        self.bound = bound
        self._budget = budget
        self._seed = seed
        self._digest = _Digest()
        counts = DoubtCounts()
        for part in table():
            self._digest.add(part)
            counts.add(part.doubts)
        n_rows = self._digest.n_rows
        if not n_rows:
            raise InputError("there are no rows to audit; check the filter that gave them")
        self.n_rows = n_rows
        size = min(budget, n_rows)
        self.max_doubts, self.table_rows = counts.cuts()
        self._first = self._first_cut(size)
        super().__init__(draw(seed, self._digest.guesses, n_rows, size), part.classes)
        self._guessed = np.empty(size, np.int32)
        self._doubts = np.empty(size)
        for part in self.parts():
            places, rows = self._sampled_in(part)
            self._guessed[places] = part.columns[rows]
            self._doubts[places] = part.doubts[rows]
        self._allowed = bound.allowed_errors(
            count_by_cut(self.max_doubts, self._doubts), self.table_rows
        )

    def _first_cut(self, size: int) -> int:
        first = self.bound.first_cut(size * (self.table_rows / self.n_rows), self.table_rows)
        if first is None and size < self.n_rows:
            problem = (
                f"a budget of {size:,} is too small to certify an error of "
                f"{float(self.bound.error):g}; allow more errors, or pass at least "
            )
            least = Keyword("budget", min(self.bound.sample_needed(self.n_rows), self.n_rows))
            advice = (
                ". That certifies the whole table or nothing; to certify part of the table, triple "
                "the budget"
            )
            raise InputError(Message(problem, least, advice))
        return len(self.max_doubts) - 1 if first is None else first

    def parts(self) -> Iterable[Guesses]:
        """Makes a further pass, which fails at its end if the guesses have changed."""
        digest = _Digest()
        for part in self._table():
            digest.add(part)
            yield part
        if vars(digest) != vars(self._digest):
            raise InputError("the data changed while it was read; audit a copy that stays as it is")

    def _sampled_in(self, part: Guesses) -> tuple[slice, Array]:
        """Returns the places of the part's sampled rows, and their positions within it."""
        ends = part.first_row, part.first_row + len(part.columns)
        places = slice(*np.searchsorted(self.positions, ends))
        return places, self.positions[places] - part.first_row

    def _walked(self, *hoped_right: int) -> int | None:
        """Returns the certified cut. A row that is `UNASKED` or `SKIPPED` counts as an error.

        To see what answers could still gain, name those of the two that are `hoped_right`.
        """
        wrong = (self.answers != self._guessed) & ~np.isin(self.answers, hoped_right)
        return walk(count_by_cut(self.max_doubts, self._doubts[wrong]), self._allowed, self._first)

    def _largest_doubt(self, *hoped_right: int) -> float:
        cut = self._walked(*hoped_right)
        return -1.0 if cut is None else float(self.max_doubts[cut])

    def open_rows(self) -> Array:
        now = self._largest_doubt()
        best = self._largest_doubt(UNASKED)
        rows = np.flatnonzero((self.answers == UNASKED) & (self._doubts <= best) & (now < best))
        return rows[np.argsort(self._doubts[rows], kind="stable")]

    def decide(self, part: Guesses) -> tuple[Array, Array, Array, Array]:
        """Returns the rows' columns and confidence, and whether each is accepted and checked."""
        places, rows = self._sampled_in(part)
        answers = self.answers[places]
        rows = rows[answers >= 0]
        answers = answers[answers >= 0]
        columns = part.columns.copy()
        confidence = 1 - part.doubts
        accepted = part.doubts <= self._largest_doubt()
        checked = np.zeros(len(columns), bool)
        columns[rows] = answers
        confidence[rows] = 1
        accepted[rows] = True
        checked[rows] = True
        return columns, confidence, accepted, checked

    def _above(self, cut: int | None) -> tuple[int, int]:
        """Returns how many rows a cut accepts, and how many of those nobody checked."""
        if cut is None:
            return 0, 0
        n_checked = int(((self.answers >= 0) & (self._doubts <= self.max_doubts[cut])).sum())
        return int(self.table_rows[cut]), int(self.table_rows[cut]) - n_checked

    def guarantee(self) -> Guarantee:
        (n_above, n_unseen) = self._above(self._walked())
        (error, delta) = self.bound
        n_checked = int((self.answers >= 0).sum())
        if not n_unseen:
            reason = f"the sample's errors and skipped rows cannot show {percent(error)} or less"
            if n_above or len(self.open_rows()):
                reason = "all sure rows were checked" if n_above else "too few rows are checked yet"
            checked = " The checked labels are right if the expert is." if n_checked else ""
            return Guarantee("proven", f"no label is accepted unseen, since {reason}.{checked}")
        unseen = min(Fraction(math.ceil(10_000 * error * n_above / n_unseen), 10_000), Fraction(1))
        return Guarantee(
            "proven",
            f"with probability at least {percent(1 - delta)} over the random sample, at most "
            f"{percent(error)} of the {n_unseen + n_checked:,} accepted labels are wrong, and at "
            f"most {percent(unseen)} of the {n_unseen:,} among them that nobody checked. The "
            "expert's answers must be right, and you must not have picked this audit from several.",
        )

    def plot(self) -> Figure:
        """Draws the certified cuts, and any further ones whose sampled rows were all asked for."""
        from partialcp._figures import trade_off

        wrong = self.answers != self._guessed
        unasked = self.answers == UNASKED
        n_known = (count_by_cut(self.max_doubts, self._doubts[unasked]) == 0).sum()
        cut = self._walked()
        shown = slice(n_known if cut is None else max(n_known, cut + 1))
        sampled = count_by_cut(self.max_doubts, self._doubts)[shown]
        errors = count_by_cut(self.max_doubts, self._doubts[wrong])[shown]
        shares = self.table_rows[shown] / self.n_rows
        (error, delta) = map(float, self.bound)
        return trade_off(shares, sampled, errors, error, delta, cut)

    def identities(self) -> list[dict[str, str]]:
        data = repr([*map(str, self.classes.labels), *vars(self._digest).values()])
        settings = {**self.bound._asdict(), "budget": self._budget, "seed": self._seed}
        identity = {name: str(value) for name, value in settings.items()}
        return [identity | {"data": hashlib.sha256(data.encode()).hexdigest()}]

    def progress(self) -> dict[str, Any]:
        now = self._above(self._walked())[1]
        best = self._above(self._walked(UNASKED))[1]
        counts = self.counts()
        return {
            "n_rows": self.n_rows,
            "checked": counts.pop("verified"),
            "corrected": int(((self.answers >= 0) & (self.answers != self._guessed)).sum()),
            **counts,
            "accepted_share": now / self.n_rows,
            "best_share": (best - counts["rows_left"]) / self.n_rows,
        }

    def __str__(self) -> str:
        progress = self.progress()
        n_unseen = self._above(self._walked())[1]
        text = (
            "rows       {n_rows:,}\n"
            "checked    {checked:,}, with {corrected:,} corrected, {skipped:,} skipped and at most "
            "{rows_left:,} left\n"
            "accepted   {n_unseen:,} unseen: {accepted_share:.1%} now, and {best_share:.1%} "
            "at best\nto review  {n_open:,}"
        ).format(n_unseen=n_unseen, n_open=self.n_rows - n_unseen - progress["checked"], **progress)
        if_decided = self._walked(UNASKED, SKIPPED)
        if if_decided != self._walked(UNASKED):
            share = self._above(if_decided)[1] / self.n_rows
            text += (
                f"\nSkipped rows count as errors. Deciding them could accept {share:.1%} unseen."
            )
        if len(self.answers) == self.n_rows:
            text += "\nThe budget covers every row. To save checks, lower it and allow more errors."
        return text
