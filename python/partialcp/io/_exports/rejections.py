"""Counts a reviewer's rejection of a label as a vote against it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cache
from typing import NamedTuple

import pyarrow as pa

from partialcp._errors import InputError
from partialcp._inputs.vectors import as_text
from partialcp.io._labels import Labels


class Verdict(NamedTuple):
    """One person's labels for an item, which they chose or rejected."""

    item: Hashable
    annotator: str | None
    labels: list[str]
    rejects: bool
    place: str


def votes_after_rejections(verdicts: list[Verdict], labels: Labels) -> list[list[str] | None]:
    """Returns the labels that each verdict votes for, or None if it is no vote.

    Of two classes, a rejection is a vote for the other. Of more, a label that is rejected at least
    as often as it is accepted gets no vote, and an item with none left has all the other classes.
    """
    names = list(map(as_text, labels.classes.labels))

    @cache
    def classes_of(label: str) -> frozenset[str]:
        return frozenset(map(as_text, labels.sets(pa.array([[label]])).to_lists()[0]))

    def classes_in(verdict: Verdict) -> set[str]:
        try:
            return {name for label in verdict.labels for name in classes_of(label)}
        except InputError as error:
            raise InputError(error.problem, place=verdict.place) from None

    votes: list[list[str] | None] = [verdict.labels for verdict in verdicts]
    for places in _reviews_with_a_rejection(verdicts):
        chosen = {at: classes_in(verdicts[at]) for at in places}
        rejections = [at for at in places if verdicts[at].rejects]
        if len(names) == 2:
            for at in rejections:
                votes[at] = [name for name in names if chosen[at] and name not in chosen[at]]
            continue
        ruled_out = _ruled_out([(verdicts[at], chosen[at]) for at in places])
        for at in places:
            if verdicts[at].rejects:
                votes[at] = None
            elif chosen[at] & ruled_out:
                votes[at] = sorted(chosen[at] - ruled_out) or None
        if ruled_out and not any(votes[at] for at in places):
            votes[rejections[0]] = [name for name in names if name not in ruled_out]
    return votes


def _reviews_with_a_rejection(verdicts: list[Verdict]) -> Iterator[list[int]]:
    """Yields the places of all the verdicts on each item that someone rejected."""
    rejected = {verdict.item for verdict in verdicts if verdict.rejects}
    by_item = defaultdict(list)
    for at, verdict in enumerate(verdicts):
        if verdict.item in rejected:
            by_item[verdict.item].append(at)
    yield from by_item.values()


def _ruled_out(reviews: list[tuple[Verdict, set[str]]]) -> set[str]:
    """Returns the classes that at least as many people rejected as accepted."""
    opinions = {
        (verdict.annotator or at, verdict.rejects, name)
        for at, (verdict, names) in enumerate(reviews)
        for name in names
    }
    accepted = Counter(name for _, rejects, name in opinions if not rejects)
    rejected = Counter(name for _, rejects, name in opinions if rejects)
    return {name for name, count in rejected.items() if count >= accepted[name]}
