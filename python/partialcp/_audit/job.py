"""An audit's answers, and which rows they certify. docs/certified.md has the method and its proof.

The drawn rows cut the order of doubt into *prefixes*: prefix `i` holds the rows that are surer than
the drawn row `i`, counted from the surest, and the last holds all. Memory follows the answers, and
not the table.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from partialcp._audit.plan import Design, most_wrong
from partialcp._audit.sample import Sample, freeze
from partialcp._inputs.ids import NO_BOUND
from partialcp._inputs.sampling import FirstRows
from partialcp._jobs.items import Items
from partialcp._jobs.job import ANOTHER_MODEL, SKIPPED, UNASKED, Frozen, Job
from partialcp._native import Array
from partialcp._predict.sealed import Format

# One pass over the table finds so many of the rows that are left to check.
_QUEUED_ROWS = 100_000


class Further(NamedTuple):
    """The rows outside the sample that were asked for, by rising position."""

    positions: Array
    answers: Array
    guessed: Array
    #: The first prefix that holds the row.
    prefixes: Array


class Prefixes(NamedTuple):
    """What the answers say of each prefix."""

    #: Its drawn rows whose guess is not confirmed.
    n_errors: Array
    #: Its other rows whose guess was corrected.
    n_corrected: Array
    #: Its rows that would be accepted unseen, and the most of those that are wrong.
    n_unseen: Array
    ceilings: Array
    #: The rows of the whole table that have the expert's label.
    n_checked: int
    #: The longest prefix that is certified.
    certified: int | None

    @property
    def n_accepted(self) -> int:
        """How many rows are accepted unseen."""
        return 0 if self.certified is None else int(self.n_unseen[self.certified])


class AuditJob(Job):
    file_format = Format("partialcp.audit", 2, "audit", "restore the file")
    scope = "this job's table"
    result_columns = ("label", "confidence", "status")

    def __init__(self, items: Items, sample: Sample, design: Design) -> None:
        super().__init__(sample.positions, sample.classes, sample.model_tag)
        self._items = items
        self.sample = sample
        self.design = design
        #: With a budget, it may be chosen anew.
        self.error = design.error
        #: The sample's places from the surest on, and the least key that each prefix lacks.
        self.order = np.argsort(sample.keys, kind="stable")
        self.ends = np.append(sample.keys[self.order], np.uint64(NO_BOUND))
        none = np.zeros(0, np.int64)
        self.further = Further(none, none, none, none)
        self._queue = none

    @property
    def items(self) -> Items:
        return self._items

    @property
    def n_places(self) -> int:
        return len(self.positions) + self.sample.n_rows

    def answers_at(self, positions: Array) -> Array:
        answers = np.full(len(positions), UNASKED, np.int32)
        for known, columns in ((self.positions, self.answers), self.further[:2]):
            if len(known):
                places = np.searchsorted(known, positions) % len(known)
                answers = np.where(known[places] == positions, columns[places], answers)
        return answers

    def set_answers(self, positions: Array, columns: Array) -> None:
        is_drawn = self.places_of(positions) < len(self.positions)
        super().set_answers(positions[is_drawn], columns[is_drawn])
        if is_drawn.all():
            return
        rows = self.items.take(positions[~is_drawn], ["guess", "key"])
        prefixes = np.searchsorted(self.ends, rows["key"].to_numpy(), "right")
        new = Further(positions[~is_drawn], columns[~is_drawn], rows["guess"].to_numpy(), prefixes)
        both = Further(*map(np.concatenate, zip(self.further, new, strict=True)))
        order = np.argsort(both.positions, kind="stable")
        latest = order[np.diff(both.positions[order], append=-1) != 0]
        self.further = Further(*(column[latest] for column in both))

    def answered(self) -> Array:
        return np.concatenate([super().answered(), self.further.positions])

    def prefixes(self, *hoped_right: int) -> Prefixes:
        """Bounds each prefix. A drawn row that is `UNASKED` or `SKIPPED` counts as an error.

        To see what answers could still gain, name those of the two that are `hoped_right`.
        """
        sample = self.sample
        further = self.further
        answers = np.where(np.isin(self.answers, hoped_right), sample.guessed, self.answers)
        n_errors = np.append(0, (answers != sample.guessed)[self.order].cumsum())
        is_checked = further.answers >= 0
        n_checked = int((answers >= 0).sum() + is_checked.sum())

        def by_prefix(prefixes: Array) -> Array:
            return np.bincount(prefixes, minlength=len(n_errors)).cumsum()

        n_unseen = sample.n_undrawn - by_prefix(further.prefixes)
        n_corrected = by_prefix(further.prefixes[is_checked & (further.answers != further.guessed)])
        most_undrawn = sample.ceilings.take(n_errors, mode="clip")
        # Corrections can show that a count's ceiling has failed, by its longest prefix.
        longest = np.searchsorted(n_errors, n_errors, "right") - 1
        has_ceiling = (n_errors < len(sample.ceilings)) & (n_corrected[longest] <= most_undrawn)
        ceilings = np.where(has_ceiling, np.minimum(most_undrawn - n_corrected, n_unseen), n_unseen)

        if self.design.budget is not None:
            passes = ceilings <= most_wrong(self.error, (n_checked + n_unseen).astype(object))
        elif (answers == UNASKED).any():
            # Rows that may all be wrong are not worth accepting before the sample has spoken.
            passes = has_ceiling & (n_unseen > sample.ceilings[0])
        else:
            passes = has_ceiling
        certified = int(np.flatnonzero(passes)[-1]) if passes.any() else None
        return Prefixes(n_errors, n_corrected, n_unseen, ceilings, n_checked, certified)

    def n_open(self) -> int:
        n_unasked = int((self.answers == UNASKED).sum())
        if n_unasked or self.design.budget is not None:
            return n_unasked
        prefixes = self.prefixes()
        return int(prefixes.n_unseen[-1]) - prefixes.n_accepted

    def open_rows(self, count: int) -> Array:
        """Gives the sample from its surest row on, and then what is left from its least sure on."""
        unasked = self.order[self.answers[self.order] == UNASKED]
        n_open = self.n_open()
        if len(unasked) or not n_open:
            return np.asarray(self.positions[unasked[:count]])
        count = min(count, n_open)
        self._queue = self._queue[self.answers_at(self._queue) == UNASKED]
        if len(self._queue) < count:
            self._queue = self._least_sure(min(max(count, _QUEUED_ROWS), n_open))
        return self._queue[:count].copy()

    def _least_sure(self, count: int) -> Array:
        """Returns the least sure rows that were not asked for: `count` of them, or more."""
        quota = count + len(self.answered())
        first = FirstRows(lambda code: quota)
        for part in self.items.parts(["row", "key"]):
            columns = partial(_at, part["row"].to_numpy())
            first.offer(~part["key"].to_numpy(), np.zeros(len(part), np.uint8), columns)
        positions = first.held()["positions"]
        return np.asarray(positions[self.answers_at(positions) == UNASKED])

    def identities(self) -> list[dict[str, str]]:
        first = {name: str(value) for name, value in self.design._asdict().items()}
        first["data"] = self.sample.data_hash
        second = first.copy()
        if self.design.budget is not None:
            del second["error"]
        return [first, second]

    def rows_hash(self) -> str:
        return self.sample.data_hash

    def state(self) -> dict[str, Any]:
        return super().state() | {"of_another_model": ANOTHER_MODEL in self.marks}

    def frozen(self) -> Frozen:
        return freeze(self.sample, self.design)

    def progress(self) -> dict[str, Any]:
        n_rows = self.sample.n_rows
        now = self.prefixes()
        answers = np.concatenate([self.answers, self.further.answers])
        guessed = np.concatenate([self.sample.guessed, self.further.guessed])
        return {
            "n_rows": n_rows,
            "sample_size": len(self.positions),
            "error": float(self.error),
            "checked": now.n_checked,
            "corrected": int(((answers >= 0) & (answers != guessed)).sum()),
            "skipped": int((answers == SKIPPED).sum()),
            "rows_left": self.n_open(),
            "accepted": now.n_accepted,
            "accepted_share": now.n_accepted / n_rows,
            "best_share": self.prefixes(UNASKED).n_accepted / n_rows,
            "to_review": n_rows - now.n_accepted - now.n_checked,
        }

    def __str__(self) -> str:
        text = (
            "rows       {n_rows:,}, of which {sample_size:,} are the random sample\n"
            "checked    {checked:,}, with {corrected:,} corrected, {skipped:,} skipped and "
            "{rows_left:,} left\n"
            "accepted   {accepted:,} unseen: {accepted_share:.1%} of the rows\n"
            "to review  {to_review:,}"
        ).format(**self.progress())
        if self.design.budget is None and (self.answers == UNASKED).any():
            text += "\nAfter the sample, the rows that it does not certify are left to check."
        gain = self.prefixes(UNASKED, SKIPPED).n_accepted - self.prefixes(UNASKED).n_accepted
        if gain > 0:
            text += f"\nSkipped rows count as errors. Deciding them could accept {gain:,} more."
        if len(self.answers) == self.sample.n_rows:
            text += (
                "\nThe sample is every row. To save checks, allow more errors or lower any budget."
            )
        return text


def _at(positions: Array, rows: Array) -> dict[str, Array]:
    return {"positions": positions[rows]}
