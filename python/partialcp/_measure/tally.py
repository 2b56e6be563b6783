"""Counts of how sets meet what is known of their rows. They add up over batches."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from partialcp import _core
from partialcp._checks import as_flag, as_threads, one_of
from partialcp._errors import InputError, Keyword, Message, warn
from partialcp._inputs.classes import Classes
from partialcp._inputs.ids import as_ids, merge_samples, repeated_share, sample_ids
from partialcp._inputs.label_sets import LabelSets, aligned, stored
from partialcp._measure.evidence import Evidence
from partialcp._measure.rates import Rates, ratio
from partialcp._native import Array, Sets

Kind = Literal["overall", "class", "group", "size"]
#: The columns of the core's `count_sets`.
Counts = Mapping[str, Array]


class Slices(NamedTuple):
    """The measures of each class, group or size; or of all rows, as one slice."""

    keys: Sequence[Hashable]
    rows: Array
    #: NaN where it is not known.
    mean_size: Array
    #: What could be measured, by the names of the fields of an `Evaluation`.
    rates: dict[str, Rates]


class Tally:
    def __init__(
        self, cover: str = "truth", verified_at_random: bool = False, threads: int | None = None
    ) -> None:
        self.covers_any = one_of(cover, ("truth", "any"), "cover") == "any"
        self.verified_at_random = as_flag(verified_at_random, "verified_at_random")
        self._threads = as_threads(threads)
        self.classes: Classes | None = None
        self._given: list[str] = []
        self._groups: dict[Hashable, int] = {}
        self._counts: dict[str, dict[str, Array]] = {}
        self._ids = np.zeros(0, np.uint64)

    def add(self, sets: LabelSets, evidence: Evidence) -> None:
        """Counts a batch. Its errors place a row within the batch."""
        if self._counts and (differing := sorted({*evidence.given()} ^ {*self._given})):
            raise InputError(
                f"only some files or chunks have {' or '.join(differing)}; make them alike"
            )
        self._given, self.classes = evidence.given(), self.classes or stored(sets).classes
        found = self._count(aligned(sets, self.classes, "sets"), evidence)
        codes = [self._groups.setdefault(name, len(self._groups)) for name in evidence.group_names]
        self._merge(found, codes)
        if evidence.ids is not None:
            with suppress(InputError):  # Ids that nothing else reads may be of any kind.
                own = sample_ids(as_ids(evidence.ids, skip_missing=True))
                self._ids = merge_samples(self._ids, own)

    def _count(self, sets: Sets, evidence: Evidence) -> dict[str, dict[str, Array]]:
        def count(**left_out: None) -> dict[str, dict[str, Array]]:
            given = {name: getattr(evidence, name) for name in evidence.given()} | left_out
            may_lack = evidence.voted or self.covers_any
            return _core.count_sets(sets, **given, allow_empty=may_lack, threads=self._threads)

        if not self.covers_any:
            return count()
        # Acceptable answers say nothing of a true label, so neither may narrow the other.
        found, answers = count(candidates=None, votes=None), count(labels=None)
        for kind in ("overall", "by_group", "by_size"):
            found[kind].update(
                answerable=answers[kind]["bounded"], answered=answers[kind]["touched"]
            )
        return found

    def _merge(self, found: dict[str, dict[str, Array]], groups: list[int]) -> None:
        for kind, columns in found.items():
            totals = self._counts.setdefault(kind.removeprefix("by_"), {})
            for name, column in columns.items():
                if kind != "by_group":
                    totals[name] = totals.get(name, 0) + column
                elif self.has("groups"):
                    before = totals.get(name, column[:0])
                    totals[name] = np.pad(before, (0, len(self._groups) - len(before)))
                    totals[name][groups] += column

    def has(self, what: str) -> bool:
        """Whether the rows came with this field of `Evidence`."""
        return what in self._given

    def total(self, name: str) -> int:
        return int(self._counts["overall"][name][0]) if self._counts else 0

    def column(self, kind: Kind, name: str) -> Array:
        return self._counts[kind][name]

    @property
    def labels_estimate(self) -> bool:
        """Whether the labelled rows stand for all: rows picked in any other way may be harder."""
        labelled = self.total("labelled")
        return labelled > 0 and (labelled == self.total("rows") or self.verified_at_random)

    @property
    def left_out(self) -> int:
        """The rows of which nothing is known, where others have candidates."""
        known = self.total("answerable" if self.covers_any else "bounded")
        return self.total("rows") - known if self.has("candidates") else 0

    def check_whole(self) -> None:
        """Raises, or warns, of what only all the batches together can show."""
        if not (rows := self.total("rows")):
            raise InputError(
                "there are no rows to evaluate; check the filter or path that gave them"
            )
        if self.verified_at_random and not self.total("labelled"):
            mend = Keyword("verified_at_random", True)
            raise InputError(Message("no row has a label; give some, or drop ", mend))
        unvoted = self.has("votes") and not (self.covers_any or self.total("voted"))
        if unvoted or self.left_out == rows:
            raise InputError(
                "no row has a vote or a candidate; check that the annotations are of these rows, "
                "and spell their ids alike"
            )
        if share := repeated_share(self._ids):
            warn(
                f"about {100 * share:.2g}% of the rows repeat an id, so intervals are too narrow "
                "and alarms may be false; keep one row for each item"
            )

    def slices(self, kind: Kind) -> Slices:
        """Without those that no row can belong to."""
        assert self.classes is not None
        if not (counts := self._counts[kind]):
            return Slices([], np.zeros(0, int), np.zeros(0), {})
        keys: Sequence[Hashable] = [*self._groups] if kind == "group" else self.classes.labels
        if kind == "class":
            rows, rates = counts["labelled"] + counts["sole"], self._class_rates(counts)
            sizes = ratio(counts["size"], counts["labelled"] * self.labels_estimate)
            present = np.flatnonzero(rows + counts["shared"])
        else:
            rows, rates = counts["rows"], self._row_rates(counts)
            sizes, present = ratio(counts["size"], rows), np.flatnonzero(rows)
            keys = keys if kind == "group" else range(len(rows))
        kept = {name: Rates(*(part[present] for part in own)) for name, own in rates.items()}
        return Slices([keys[at] for at in present.tolist()], rows[present], sizes[present], kept)

    def _row_rates(self, counts: Counts) -> dict[str, Rates]:
        rates, all_labelled = {}, self.total("labelled") == self.total("rows")
        if self.labels_estimate:
            rates["coverage"] = Rates(counts["covered"], counts["labelled"])
        if self.covers_any:
            answers = Rates(counts["answered"], counts["answerable"])
            return rates | {"any_coverage": answers} if self.has("candidates") else rates
        if self.has("votes"):
            rates["vote_coverage"] = Rates(counts["share"] / _core.WHOLE_SHARE, counts["voted"])
        if self.has("candidates") and all_labelled:
            # Labels on all rows would narrow both bounds to `coverage`, which says nothing new.
            lower, upper = counts["candidates_contained"], counts["candidates_touched"]
            rows = counts["rows"]
        elif self.has("candidates"):
            lower, upper, rows = counts["contained"], counts["touched"], counts["bounded"]
        elif self.total("labelled") and not all_labelled:
            lower, rows = counts["covered"], counts["rows"]
            upper = lower + rows - counts["labelled"]
        else:
            return rates
        return rates | {"coverage_lower": Rates(lower, rows), "coverage_upper": Rates(upper, rows)}

    def _class_rates(self, counts: Counts) -> dict[str, Rates]:
        rates = {}
        if self.labels_estimate:
            rates["coverage"] = Rates(counts["covered"], counts["labelled"])
        unlabelled = self.total("rows") - self.total("labelled")
        if self.covers_any or not unlabelled or not self.total("bounded"):
            return rates
        # A row that may be of the class counts against one bound if its set lacks the class, and
        # for the other if its set holds it.
        hits, rows = counts["covered"] + counts["sole_covered"], counts["labelled"] + counts["sole"]
        held, lacking = counts["shared_covered"], counts["shared"] - counts["shared_covered"]
        if not self.has("candidates"):
            held = lacking = np.full(len(rows), unlabelled)
        lower, upper = Rates(hits, rows + lacking), Rates(hits + held, rows + held)
        # With no row that must be of the class, a bound may rest on none: all are alike then.
        lower = Rates(*np.where(lower.trials > 0, lower, upper))
        upper = Rates(*np.where(upper.trials > 0, upper, lower))
        return rates | {"coverage_lower": lower, "coverage_upper": upper}
