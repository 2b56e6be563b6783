"""Reads the rows of some files in batches, with each column in its role."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import pyarrow as pa

from partialcp._errors import InputError, preview
from partialcp._inputs.classes import Classes
from partialcp._inputs.token_classes import TokenMass
from partialcp.io import _not_classes
from partialcp.io._batch import TableBatch
from partialcp.io._files import File
from partialcp.io._formats import reader_of
from partialcp.io._labels import Labels
from partialcp.io._layout import NAMELESS, Layout, Roles, resolve
from partialcp.io._lines import NOT_DECODED, UNDECODED
from partialcp.io._raw import Reader
from partialcp.io._vectors import GroupNames


class TableReader:
    """Holds what all batches of a table share: its layout, classes and groups."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        #: The names of the numbers' columns: those expected, or else the first file's.
        self.number_names = layout.expected
        self.group_names = GroupNames()
        self._labels: dict[Classes, Labels] = {}

    def labels_of(self, classes: Classes) -> Labels:
        if classes not in self._labels:
            self._labels[classes] = Labels(classes, self.layout)
        return self._labels[classes]

    def batches(self, files: Iterable[File]) -> Iterator[TableBatch]:
        """Reads files, and refuses at the end what only all their rows can show."""
        token_mass = TokenMass()
        for file in files:
            opening = partial(reader_of(file), file, self.layout)
            yield from self.read(opening, file.name, file.partition, token_mass)
        token_mass.require_answers(self.number_names)

    def read(
        self,
        opening: Callable[[], Reader],
        source: str,
        partition: Iterable[tuple[str, str | None]] = (),
        token_mass: TokenMass | None = None,
    ) -> Iterator[TableBatch]:
        """Reads a frame, a file or part of one, whose folders stand for the columns in `partition`.

        A caller that passes a `token_mass` checks it too.
        """
        reader = opening()
        header = reader.header
        if not header.names:
            return
        folders = {key: value for key, value in partition if key not in header.names}
        names = [*header.names, *folders]
        not_classes = {*header.not_classes, *dict(partition)}
        garbled = [name for name in names if UNDECODED in name]
        try:
            roles = self.roles(names, not_classes)
        except InputError as error:
            raise InputError(NOT_DECODED if garbled else error.problem, place=source) from None
        if roles.needed(garbled):
            raise InputError(NOT_DECODED, place=source)
        if self.layout.index_as_ids:
            levels = [
                name
                for name in header.levels
                if not (NAMELESS.fullmatch(name) or roles.needed([name]))
            ]
            if levels:
                roles = roles._replace(columns={"ids": levels, **roles.columns})

        mass = TokenMass() if token_mass is None else token_mass
        may_lack_a_class = self.layout.closed and self.layout.numbers == "proba" and roles.spare
        for cells, place, new_columns in reader.batches(roles):
            if may_lack_a_class:
                _not_classes.refuse_other_classes(opening, roles)
                may_lack_a_class = False
            if new_columns:
                names += new_columns
                self._refuse_late_columns(names, not_classes, new_columns)
            rows = TableBatch(cells, place, header, roles, self, mass)
            for key in roles.needed(folders):
                cells[key] = pa.repeat(pa.scalar(folders[key], pa.string()), rows.n_rows)
            yield rows
        if token_mass is None:
            mass.require_answers(self.number_names)

    def roles(self, names: list[str], not_classes: Collection[str]) -> Roles:
        """Gives a file's columns their roles."""
        roles = resolve(names, replace(self.layout, expected=self.number_names), not_classes)
        # The first file set the classes, and a later one must not have more.
        if self.layout.expected is None and roles.spare:
            problem = f"the first file has no column {preview(roles.spare)}; make them alike"
            raise InputError(problem)
        return roles

    def _refuse_late_columns(
        self, names: list[str], not_classes: Collection[str], new_columns: Mapping[str, str]
    ) -> None:
        """Refuses a key that would have had a role, had it been there from the first row."""
        try:
            late = self.roles(names, not_classes).needed(new_columns)
        except InputError as error:
            raise InputError(error.problem, place=next(iter(new_columns.values()))) from None
        if late:
            problem = f"the rows before this one lack {preview(late)}; give all the same keys"
            raise InputError(problem, place=new_columns[late[0]])


def id_reader(layout: Layout) -> TableReader:
    """Returns a reader of the ids alone, on which votes or true labels are joined."""
    return TableReader(replace(layout.only("ids"), required=(("ids",),), joined=True))
