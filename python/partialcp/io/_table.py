"""Reads the rows of some files in batches, with each column in its role."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from partialcp._errors import InputError, Keyword, Message, preview
from partialcp._inputs.classes import Classes, as_names
from partialcp._inputs.label_sets import as_classes
from partialcp._inputs.token_classes import TokenMass
from partialcp.io import _formats, _not_classes
from partialcp.io._batch import TableBatch, TableSchema
from partialcp.io._files import File
from partialcp.io._layout import FIELD_OF, Layout, Roles, has_name, resolve
from partialcp.io._lines import NOT_DECODED, UNDECODED
from partialcp.io._raw import Batches, Choose


class Table(TableSchema):
    """Maps a file's columns to roles, and yields batches. It can do so any number of times."""

    def expect_features(self, features: Classes | None) -> None:
        """Makes the numbers a model's features, with these names if they are known."""
        named = {"features" if r == "proba" else r: n for r, n in self.layout.named.items()}
        self.layout = replace(self.layout, numbers="features", expected=features, named=named)
        self.header = features

    def of_ids(self) -> Table:
        """Returns a table of the same rows, of which only the ids are read."""
        named = {role: names for role, names in self.layout.named.items() if role == "ids"}
        return Table(
            replace(
                self.layout, numbers=None, named=named, wanted=frozenset(), required=(("ids",),)
            )
        )

    def expect_votes(self) -> None:
        """Makes joined votes the candidates, in place of a column."""
        if self.layout.candidates_role in self.layout.named:
            fix = Keyword(self.layout.candidates_role)
            raise InputError(Message("the annotations give the candidates; drop ", fix))
        required = tuple(roles for roles in self.layout.required if "candidates" not in roles)
        wanted = self.layout.wanted - {"candidates"}
        self.layout = replace(self.layout, wanted=wanted, required=required, joined=True)

    def expect_truth(self) -> None:
        """Leaves the labels to another file. The table then needs none, nor any candidates."""
        required = tuple(roles for roles in self.layout.required if "label" not in roles)
        wanted = self.layout.wanted - {"label"}
        self.layout = replace(self.layout, wanted=wanted, required=required, joined=True)

    def batches(self, files: Iterable[File]) -> Iterator[TableBatch]:
        """Reads files, and refuses at the end what only all their rows can show."""
        token_mass = TokenMass()
        for file in files:
            reader = partial(_formats.read, file, self.layout)
            yield from self._read(reader, file.name, file.partition, token_mass)
        token_mass.require_answers(self.header)

    def read(
        self,
        reader: Callable[[Choose], Batches],
        source: str,
        partition: Iterable[tuple[str, str | None]] = (),
    ) -> Iterator[TableBatch]:
        """Reads a frame or part of a file, whose folders stand for the columns in `partition`."""
        token_mass = TokenMass()
        yield from self._read(reader, source, partition, token_mass)
        token_mass.require_answers(self.header)

    def _read(
        self,
        reader: Callable[[Choose], Batches],
        source: str,
        partition: Iterable[tuple[str, str | None]],
        token_mass: TokenMass,
    ) -> Iterator[TableBatch]:
        keys, chosen = dict(partition), []

        def choose(header: list[str], index: Collection[str] = (), **facts: Any) -> Roles:
            folders = [key for key in keys if key not in header]
            garbled = [name for name in header if UNDECODED in name]
            try:
                roles = self._roles(header + folders, {*index, *keys})
            except InputError as error:
                raise InputError(NOT_DECODED if garbled else error.problem, place=source) from None
            if roles.needed(garbled):
                raise InputError(NOT_DECODED, place=source)
            roles = roles._replace(**facts)
            levels = [n for n in roles.levels if has_name(n) and not roles.needed([n])]
            if self.layout.index_as_ids and levels:
                roles = roles._replace(columns={"ids": levels, **roles.columns})
            chosen.append(roles)
            return chosen[-1]

        for at, (cells, place) in enumerate(reader(choose)):
            rows = TableBatch(cells, place, roles := chosen[0], self, token_mass)
            if at == 0 and self.layout.closed and self.layout.numbers == "proba" and roles.spare:
                _not_classes.refuse_other_classes(reader, roles)
            for key in roles.needed(keys.keys() - cells.keys()) if keys else ():
                cells[key] = pa.repeat(pa.scalar(keys[key], pa.string()), rows.n_rows)
            yield rows

    def _roles(self, header: list[str], index: Collection[str]) -> Roles:
        roles = resolve(header, replace(self.layout, expected=self.header), index)
        # The first file set the classes, and a later one must not have more.
        if self.layout.expected is None and roles.spare:
            problem = f"the first file has no column {preview(roles.spare)}; make them alike"
            raise InputError(problem)
        return roles


def calibration_table(
    classes: Any = None, *, n_classes: int | None = None, **columns: Any
) -> Table:
    """Returns the table for the keywords of `read_batches`."""
    names, layout = () if classes is None else as_names(classes), Layout.of(**columns)
    # Labels that were verified at random need no candidates.
    labels = (layout.candidates_role, "label", *["verified"] * ("verified" in layout.named))
    expected = as_classes(n_classes, names or None) if names or n_classes is not None else None
    wanted = frozenset(FIELD_OF.keys() - {"candidates"})
    return Table(replace(layout, expected=expected, wanted=wanted, required=(labels,)))
