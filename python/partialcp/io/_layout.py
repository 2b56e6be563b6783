"""Which column of a table plays which role."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from partialcp._errors import InputError, Keyword, Message, preview
from partialcp._inputs.batch import FIELDS, Column
from partialcp._inputs.classes import Classes
from partialcp.io._spelling import Spelling, loose

MAX_COLUMNS = 1 << 19

#: The field of a `Batch` that each role fills. A role goes by the keyword that names its column.
FIELD_OF = {about["column"].keyword: name for name, about in FIELDS.items() if about["column"]}
COLUMNS: dict[str, Column] = {role: FIELDS[name]["column"] for role, name in FIELD_OF.items()} | {
    "label": Column("label", "label", "The true labels", ("label", "labels")),
}
_USUAL_NAMES = {"proba": ("proba",), "features": ("features",)} | {
    role: column.usual_names for role, column in COLUMNS.items()
}
_NAMELESS = re.compile(r"\s*|unnamed: \d+|__index_level_\d+__|__null_dask_index__", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """What the user says of a table, and what is wanted from it."""

    #: The role of the numbers: `proba`, `features` for a model, or None to read none.
    numbers: str | None = "proba"
    #: The names of the numbers' columns, where a calibration, a model or the user knows them.
    expected: Classes | None = None
    #: The other roles to read where the table has them.
    wanted: frozenset[str] = frozenset()
    #: Every file must have one role of each of these, and the first that it has is read.
    required: tuple[tuple[str, ...], ...] = ()
    #: The columns that the user named, by role. Those of `extra` are passed on as they are.
    named: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    ignore: tuple[str, ...] = ()
    encoding: str | None = None

    @classmethod
    def of(
        cls, ignore: str | Sequence[str] | None = (), encoding: str | None = None, **named: Any
    ) -> Layout:
        """From the keywords of `read_batches` that name columns."""
        if unknown := named.keys() - {*_USUAL_NAMES, "extra"}:
            raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
        given = {role: names for role, each in named.items() if (names := _as_tuple(each))}
        return cls(named=given, ignore=_as_tuple(ignore), encoding=encoding)

    def given_names(self) -> list[str]:
        return [name for names in self.named.values() for name in names]

    def telltales(self) -> set[str]:
        """Loose names that mark a row as the header."""
        usual = [name for names in _USUAL_NAMES.values() for name in names]
        expected = self.expected and (self.expected.columns or self.expected.names)
        return {loose(str(name)) for name in (*usual, *self.given_names(), *(expected or ()))}


def _as_tuple(names: str | Sequence[str] | None) -> tuple[str, ...]:
    return () if names is None else (names,) if isinstance(names, str) else tuple(names)


class Roles(NamedTuple):
    """The roles of one file's columns."""

    #: One column of lists or one matrix, if `packed`; else one column per class or feature.
    numbers: list[str]
    packed: bool
    #: For each expected name, its place among `numbers`; None if they are in order.
    order: list[int] | None
    #: The columns of each wanted role that the file has.
    columns: dict[str, list[str]]
    #: The roles that it has, though they are not wanted.
    unread: Collection[str] = ()
    #: The columns with no role, where the classes were found by name.
    spare: Sequence[str] = ()

    def needed(self, header: Collection[str]) -> list[str]:
        """The columns to read from a file."""
        others, present = [name for names in self.columns.values() for name in names], set(header)
        return [name for name in dict.fromkeys(self.numbers + others) if name in present]


def require_few_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"there are more than {MAX_COLUMNS:,} columns; check the file, or put each row's "
            "probabilities in a list column 'proba'"
        )


def resolve(header: list[str], layout: Layout, index: Collection[str] = ()) -> Roles:
    require_few_columns(len(header))
    ids = layout.named.get("ids", ())
    named = [name for name in header if not _NAMELESS.fullmatch(name) or name in ids]
    if repeated := [name for name, count in Counter(map(str.strip, named)).items() if count > 1]:
        raise InputError(f"the header repeats {preview(repeated)}; give each column its own name")
    spelling, listing = Spelling(named), f"the columns are {preview(named, 20)}"

    def find(names: Collection[str]) -> list[str]:
        return [named[at] for at in map(spelling.find, names) if at is not None]

    for name in layout.given_names():
        if not find([name]):
            raise InputError(f"there is no column {name!r}; {listing}")
    given = {role: find(names) for role, names in layout.named.items()}
    by_name = _expected_columns(named, spelling, layout)
    taken = {*find(layout.ignore), *(by_name or ())}
    taken.update(name for role, names in given.items() if role != "extra" for name in names)
    usual = {
        role: [n for n in find(names) if n not in taken] for role, names in _USUAL_NAMES.items()
    }
    roles = {role: names[:1] for role, names in usual.items() if names} | given
    wanted = {role: names for role, names in roles.items() if role in {*layout.wanted, "extra"}}
    for choices in layout.required:
        if first := next((role for role in choices if role in roles), None):
            wanted[first] = roles[first]
        else:
            lack = f"there is no column {' or '.join(map(_usual_name, choices))}"
            mend = Keyword(choices[0], "NAME")
            raise InputError(Message(f"{lack} among {preview(named, 20)}; name it with ", mend))
    found = Roles([], False, None, wanted, roles.keys() - wanted.keys())
    if layout.numbers is None:
        return found
    if layout.numbers in roles and (by_name is None or layout.numbers in given):
        return found._replace(numbers=roles[layout.numbers], packed=True)
    taken.update(index, (name for names in roles.values() for name in names))
    if header and loose(header[0]) in ("index", "level 0"):
        taken.add(header[0])
    rest = [name for name in named if name not in taken]
    if by_name is not None:
        places = {name: at for at, name in enumerate(filter({*by_name}.__contains__, named))}
        order = [places[name] for name in by_name]
        return found._replace(numbers=list(places), order=order, spare=rest)
    if layout.expected and layout.expected.names:
        missing = [name for name in map(str, layout.expected.names) if not find([name])]
        raise InputError(f"there is no column for {preview(missing)}; {listing}")
    if not rest:
        raise InputError(
            f"there are no columns of numbers; give one per class, or a list column "
            f"{layout.numbers!r} ({listing})"
        )
    return found._replace(numbers=rest)


def _usual_name(role: str) -> str:
    return repr(next(iter(_USUAL_NAMES[role]), role))


def _expected_columns(named: list[str], spelling: Spelling, layout: Layout) -> list[str] | None:
    if layout.expected is None:
        return None
    for names in (layout.expected.labels, layout.expected.columns or ()):
        found = [spelling.find(text) for text in Spelling(names).texts]
        if len(set(found) - {None}) == layout.expected.count:
            return [named[at] for at in found if at is not None]
    return None
