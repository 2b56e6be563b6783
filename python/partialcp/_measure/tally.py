"""Counts of how sets meet what is known of their rows. They add up over batches."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np

from partialcp import _core
from partialcp._checks import as_flag, as_threads
from partialcp._errors import InputError, Keyword, Message
from partialcp._inputs.batch import Batch
from partialcp._inputs.classes import Classes
from partialcp._inputs.ids import IdSample, require_distinct
from partialcp._inputs.join import Joined
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.prepared import checked_ids
from partialcp._inputs.set_forms import repeats_one_row
from partialcp._inputs.votes import counted_sets
from partialcp._measure.facts import RowFacts, facts_of
from partialcp._native import Array, Sets
from partialcp._proportions import Proportions, ratio
from partialcp._rules.findings import Findings
from partialcp._rules.max import Max
from partialcp._rules.rule import Rule

SliceKind = Literal["overall", "class", "class_group", "group", "size"]
BREAKDOWNS: tuple[SliceKind, ...] = ("class", "class_group", "group", "size")


class Slices(NamedTuple):
    """The measures of each class, group or size; or of all rows, as one slice."""

    keys: Sequence[Hashable]
    rows: Array
    #: NaN where it is not known.
    mean_size: Array
    #: What could be measured: the fields of a `Slice`, and `every_vote` for the verdict.
    rates: dict[str, Proportions]


class Tally:
    """Adds up batches of sets. The `rule` says what is to be covered, and how classes group."""

    def __init__(
        self, rule: Rule | None = None, verified_at_random: bool = False, threads: int | None = None
    ) -> None:
        self.rule = rule or Max()
        self.covers_any = self.rule.promised == "any"
        self.verified_at_random = as_flag(verified_at_random, "verified_at_random")
        self.classes: Classes | None = None
        #: Whether the candidates are `Votes`.
        self.voted = False
        #: Which of labels, candidates, votes and groups the rows came with.
        self.given: set[str] = set()
        #: For `consensus`: a digest of the annotators' model that labelled these rows.
        self.model: str | None = None
        self._threads = as_threads(threads)
        self._groups: dict[Hashable, int] = {}
        self._counts: dict[str, dict[str, Array]] = {}
        self._ids = IdSample()

    def measure(self, sets: LabelSets, batch: Batch, join: Joined | None) -> RowFacts:
        """Counts sets against a paired batch's candidates and groups, and its `verified` labels."""
        classes = self.classes or sets._classes
        try:
            facts = facts_of(batch, join, classes, len(sets), self.rule)
            self.add(sets, facts)
        except InputError as error:
            raise batch._place.locate(error, classes) from None
        place = batch._place
        # A stream's first chunk is often all of it, so its ids are checked exactly too.
        if batch.ids is not None and not (place.first_row or place.is_whole):
            with suppress(InputError):
                require_distinct(batch.ids)
        ids = checked_ids(batch)
        if ids is not None:
            self._ids = self._ids.merge(ids)
        return facts

    def add(self, sets: LabelSets, facts: RowFacts) -> None:
        """Counts a converted batch. Its errors place a row within the batch."""
        given = set(facts.given())
        voted = facts.panel is not None
        if self._counts and (given, voted) != (self.given, self.voted):
            differing = " or ".join(sorted(given ^ self.given)) or "votes"
            raise InputError(f"only some files or chunks have {differing}; make them alike")
        if self._counts and facts.model != self.model:
            raise InputError("consensus needs one Votes for all rows, not a table in each chunk")
        self.model = facts.model
        self.given = given
        self.voted = voted
        self.classes = self.classes or sets._classes
        groups = [self._groups.setdefault(name, len(self._groups)) for name in facts.group_names]
        for kind, columns in self._count(sets._aligned(self.classes, "sets"), facts).items():
            totals = self._counts.setdefault(kind.removeprefix("by_"), {})
            for name, column in columns.items():
                if kind != "by_group":
                    totals[name] = totals.get(name, 0) + column
                elif "groups" in given:
                    before = totals.get(name, column[:0])
                    totals[name] = np.pad(before, (0, len(self._groups) - len(before)))
                    totals[name][groups] += column

    def _count(self, sets: Sets, facts: RowFacts) -> dict[str, dict[str, Array]]:
        def count(prefix: str = "", **changed: Any) -> None:
            tables = _core.count_sets(
                sets,
                **facts.given() | changed,
                full=repeats_one_row(sets) and bool(sets[0].all()),
                allow_empty=self.voted or self.covers_any,
                threads=self._threads,
            )
            for kind, columns in tables.items():
                found.setdefault(kind, {}).update((prefix + n, c) for n, c in columns.items())

        found: dict[str, dict[str, Array]] = {}
        if self.covers_any:
            # Acceptable answers say nothing of a true label, so neither may narrow the other.
            count(candidates=None, votes=None)
            count("any_", labels=None, votes=None)
            return found
        count()
        if facts.panel is not None:
            count("panel_", labels=None, candidates=counted_sets(facts.panel), votes=facts.panel)
        return found

    def total(self, name: str) -> int:
        return int(self._counts["overall"][name][0]) if self._counts else 0

    def column(self, kind: SliceKind, name: str) -> Array:
        return self._counts[kind][name]

    @property
    def labels_estimate(self) -> bool:
        """Whether the labelled rows stand for all: rows picked in any other way may be harder."""
        labelled = self.total("labelled")
        return labelled > 0 and (labelled == self.total("rows") or self.verified_at_random)

    def has_another_panel(self, findings: Findings) -> bool:
        """Returns whether the annotators' model is not that of the calibration."""
        return not findings.precise and self.model not in (None, findings.annotators_model)

    @property
    def outside(self) -> int:
        """The number of labels that their rows' candidates lack."""
        return int(self.column("class", "outside").sum())

    @property
    def left_out(self) -> int:
        """The number of rows of which nothing is known, where others have candidates."""
        known = self.total("any_bounded" if self.covers_any else "bounded")
        return self.total("rows") - known if "candidates" in self.given else 0

    def check_whole(self) -> None:
        """Refuses what only all the batches together can show."""
        rows = self.total("rows")
        if not rows:
            raise InputError("there are no rows to evaluate; check the filter or the path")
        if self.verified_at_random and not self.total("labelled"):
            fix = Keyword("verified_at_random", True)
            raise InputError(Message("no row has a label; give some, or drop ", fix))
        unvoted = "votes" in self.given and not (self.covers_any or self.total("voted"))
        if unvoted or self.left_out == rows:
            raise InputError(
                "no row has a vote or a candidate; check that the annotations are of these rows, "
                "and spell their ids alike"
            )
        self._ids.require_distinct()

    def slices(self, kind: SliceKind, with_abstentions: bool = False) -> Slices:
        """Returns the slices that some row may belong to.

        `with_abstentions` counts a row on which all abstained in the rates of votes too, as
        covered if its set would hold any answer.
        """
        assert self.classes is not None
        keys: Sequence[Hashable] = list(self._groups) if kind == "group" else self.classes.labels
        counts = self._counts.get(kind, {})
        grouping = self.rule.class_groups and self.rule.grouping(self.classes)
        if kind == "class_group" and grouping:
            # A row with several candidates in a group counts for each, which only widens bounds.
            keys = grouping.names
            by_class = self._counts["class"].items()
            counts = {n: np.bincount(grouping.codes, c).astype(np.int64) for n, c in by_class}
        if not counts:
            return Slices([], np.zeros(0, int), np.zeros(0), {})
        if kind in ("class", "class_group"):
            rows = counts["labelled"] + counts["sole"]
            rates = self._class_rates(counts)
            sizes = ratio(counts["size"], counts["labelled"] * self.labels_estimate)
            present = np.flatnonzero(rows + counts["shared"] + counts["share"])
        else:
            rows = counts["rows"]
            rates = self._row_rates(counts, with_abstentions)
            sizes = ratio(counts["size"], rows)
            present = np.flatnonzero(rows)
            keys = keys if kind == "group" else range(len(rows))
        if self.labels_estimate:
            rates = {"coverage": Proportions(counts["covered"], counts["labelled"])} | rates
        kept = {name: Proportions(h[present], t[present]) for name, (h, t) in rates.items()}
        return Slices([keys[at] for at in present.tolist()], rows[present], sizes[present], kept)

    def _vote_shares(self) -> dict[str, str]:
        """Maps each rate of votes that was counted to the prefix of its counts."""
        if self.covers_any or "votes" not in self.given:
            return {}
        return {"vote_coverage": ""} | ({"panel_coverage": "panel_"} if self.voted else {})

    def _row_rates(
        self, counts: Mapping[str, Array], with_abstentions: bool
    ) -> dict[str, Proportions]:
        has_candidates = "candidates" in self.given
        labelled = self.total("labelled")
        if self.covers_any:
            answers = Proportions(counts["any_touched"], counts["any_bounded"])
            return {"any_coverage": answers} if has_candidates else {}
        shares = self._vote_shares().items()
        hits = {name: counts[f"{prefix}share"] / _core.WHOLE_SHARE for name, prefix in shares}
        if self.voted:
            hits["every_vote"] = counts["candidates_contained"] - counts["abstained_contained"]
        more_hits, more = (
            counts[n] * with_abstentions for n in ("abstained_contained", "abstained")
        )
        rates = {n: Proportions(h + more_hits, counts["voted"] + more) for n, h in hits.items()}
        if self.outside:
            return rates
        if has_candidates and labelled == self.total("rows"):
            # Labels on all rows would narrow both bounds to `coverage`, which says nothing new.
            lower = counts["candidates_contained"]
            upper = counts["candidates_touched"]
            rows = counts["voted"] + counts["abstained"] if self.voted else counts["rows"]
        elif has_candidates:
            lower = counts["contained"]
            upper = counts["touched"]
            rows = counts["bounded"]
        elif 0 < labelled < self.total("rows"):
            lower = counts["covered"]
            rows = counts["rows"]
            upper = lower + rows - counts["labelled"]
        else:
            return rates
        return rates | _bounds(Proportions(lower, rows), Proportions(upper, rows))

    def _class_rates(self, counts: Mapping[str, Array]) -> dict[str, Proportions]:
        rates = {
            name: Proportions(*(counts[prefix + n] / _core.WHOLE_SHARE for n in _CLASS_SHARES))
            for name, prefix in self._vote_shares().items()
        }
        unlabelled = self.total("rows") - self.total("labelled")
        if self.covers_any or self.outside or not unlabelled or not self.total("bounded"):
            return rates
        # A row that may be of the class counts against one bound if its set lacks the class, and
        # for the other if its set holds it.
        hits = counts["covered"] + counts["sole_covered"]
        rows = counts["labelled"] + counts["sole"]
        held = counts["shared_covered"]
        lacking = counts["shared"] - counts["shared_covered"]
        if "candidates" not in self.given:
            held = lacking = np.full(len(rows), unlabelled)
        lower = Proportions(hits, rows + lacking)
        upper = Proportions(hits + held, rows + held)
        # With no row that must be of the class, a bound may rest on none: all are alike then.
        lower = Proportions(*np.where(lower.trials > 0, lower, upper))
        return rates | _bounds(lower, Proportions(*np.where(upper.trials > 0, upper, lower)))


_CLASS_SHARES = ("share_covered", "share")


def _bounds(lower: Proportions, upper: Proportions) -> dict[str, Proportions]:
    return {"coverage_lower": lower, "coverage_upper": upper}
