"""Which column of a table plays which role."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from partialcp._errors import InputError, preview
from partialcp._inputs.classes import Classes
from partialcp.io._spelling import Spelling, loose

#: The names that each role's column has unless the user names another.
_USUAL_NAMES = {
    "proba": ("proba",),
    "features": ("features",),
    "candidates": ("candidates",),
    "label": ("label", "labels"),
    "group": ("group", "groups"),
    "weights": ("weights",),
    "id": ("id", "ids"),
}
_NAMELESS = re.compile(r"\s*|unnamed: \d+|__index_level_\d+__|__null_dask_index__", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """What the user says of a table, and what is wanted from it."""

    #: The role of the numbers: `proba`, or `features` for a model.
    numbers: str = "proba"
    #: The names of the numbers' columns, where a calibration, a model or the user knows them.
    expected: Classes | None = None
    #: The other roles to read.
    wanted: frozenset[str] = frozenset({"candidates", "label", "group", "id"})
    proba: str | None = None
    features: str | None = None
    candidates: str | None = None
    label: str | None = None
    group: str | None = None
    weights: str | None = None
    ids: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    encoding: str | None = None

    def given(self, role: str) -> tuple[str, ...]:
        name = getattr(self, role, None)
        return self.ids if role == "id" else () if name is None else (name,)

    def given_names(self) -> list[str]:
        return [name for role in _USUAL_NAMES for name in self.given(role)]

    def telltales(self) -> set[str]:
        """Loose names that mark a row as the header."""
        usual = [name for names in _USUAL_NAMES.values() for name in names]
        expected = self.expected and (self.expected.columns or self.expected.names)
        return {loose(str(name)) for name in (*usual, *self.given_names(), *(expected or ()))}


class Columns(NamedTuple):
    """The roles of one file's columns."""

    #: One column of lists or one matrix, if `packed`; else one column per class or feature.
    numbers: list[str]
    packed: bool
    #: For each expected name, its place among `numbers`; None if they are in order.
    order: list[int] | None
    roles: dict[str, list[str]]

    def needed(self) -> list[str]:
        others = [name for names in self.roles.values() for name in names]
        return list(dict.fromkeys(self.numbers + others))


def resolve(header: list[str], layout: Layout) -> Columns:
    named = [name for name in header if not _NAMELESS.fullmatch(name) or name in layout.ids]
    if repeated := [name for name, count in Counter(map(str.strip, named)).items() if count > 1]:
        raise InputError(f"the header repeats {preview(repeated)}; give each column its own name")
    spelling = Spelling(named)

    def find(names: Collection[str]) -> list[str]:
        return [named[at] for at in map(spelling.find, names) if at is not None]

    for name in layout.given_names():
        if not find([name]):
            raise InputError(f"there is no column {name!r}; the columns are {preview(named, 20)}")
    by_name = _expected_columns(named, spelling, layout)
    taken = {*find(layout.ignore), *find(layout.given_names()), *(by_name or ())}
    roles = {
        role: find(layout.given(role)) or [name for name in find(usual) if name not in taken][:1]
        for role, usual in _USUAL_NAMES.items()
    }
    wanted = {role: names for role, names in roles.items() if names and role in layout.wanted}
    if roles[layout.numbers] and (by_name is None or layout.given(layout.numbers)):
        return Columns(roles[layout.numbers], True, None, wanted)
    if by_name is not None:
        places = {name: at for at, name in enumerate(sorted(by_name, key=named.index))}
        return Columns(list(places), False, [places[name] for name in by_name], wanted)
    taken.update(name for names in roles.values() for name in names)
    if header and loose(header[0]) in ("index", "level 0"):
        taken.add(header[0])
    rest = [name for name in named if name not in taken]
    if layout.expected and layout.expected.names:
        missing = [name for name in map(str, layout.expected.names) if not find([name])]
        raise InputError(
            f"there is no column for {preview(missing)}; the columns are {preview(named, 20)}"
        )
    if not rest:
        raise InputError(
            f"there are no columns of numbers; give one per class, or a list column "
            f"{layout.numbers!r} (the columns are {preview(named, 20)})"
        )
    return Columns(rest, False, None, wanted)


def _expected_columns(named: list[str], spelling: Spelling, layout: Layout) -> list[str] | None:
    if layout.expected is None:
        return None
    for names in (layout.expected.labels, layout.expected.columns or ()):
        found = [spelling.find(text) for text in Spelling(names).texts]
        if len(set(found) - {None}) == layout.expected.count:
            return [named[at] for at in found if at is not None]
    return None
