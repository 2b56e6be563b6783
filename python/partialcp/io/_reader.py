"""Reads the rows of some files in batches, with each column in its role."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import NamedTuple, TypeVar

import pyarrow as pa

from partialcp._errors import InputError, preview
from partialcp._inputs.classes import Classes
from partialcp._inputs.token_classes import TokenMass
from partialcp.io import _not_classes
from partialcp.io._batch import TableBatch
from partialcp.io._files import File, Partition
from partialcp.io._formats import reader_of
from partialcp.io._json import JsonReader
from partialcp.io._labels import Labels
from partialcp.io._layout import NAMELESS, Header, Layout, Roles, resolve
from partialcp.io._lines import NOT_DECODED, UNDECODED
from partialcp.io._paths import Found
from partialcp.io._raw import Part, RawBatch, Reader, parts_of
from partialcp.io._threads import in_order
from partialcp.io._vectors import GroupNames

_Result = TypeVar("_Result")


class _Source(NamedTuple):
    """An open file or frame, with the roles of its columns."""

    name: str
    header: Header
    roles: Roles
    #: The columns that its folders stand for.
    folders: dict[str, str | None]


class TableReader:
    """Holds what all batches of a table share: its layout, classes and groups."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        #: The names of the numbers' columns: those expected, or else the first file's.
        self.number_names = layout.expected
        self.group_names = GroupNames()
        #: How many rows the files had, once all were read.
        self.n_rows: int | None = None
        self._labels: dict[Classes, Labels] = {}
        #: For each path, a file in which it led nowhere; None once it has led to a value.
        self._empty_paths: dict[str, str | None] = {}

    def labels_of(self, classes: Classes) -> Labels:
        if classes not in self._labels:
            self._labels[classes] = Labels(classes, self.layout)
        return self._labels[classes]

    def batches(self, files: Iterable[File], threads: int | None = None) -> Iterator[TableBatch]:
        """Reads files. Threads decode the next batches while this one is used."""
        return self.map(lambda rows, first_row: [rows], files, threads)

    def map(
        self,
        work: Callable[[TableBatch, int], Iterable[_Result]],
        files: Iterable[File],
        threads: int | None = None,
        by_batch: bool = False,
    ) -> Iterator[_Result]:
        """Yields, in order, what `work` makes of each batch and the position of its first row.

        The thread that decodes a row group works on it too, and its results wait until they are
        due. Large ones are therefore made `by_batch`. What only all the rows can show is refused at
        the end.
        """
        token_mass = TokenMass()

        def task(source: _Source, part: Part, first_row: int) -> Iterator[_Result]:
            for batch in part.batches:
                rows = self._rows_of(batch, source, token_mass)
                if rows.n_rows:
                    yield from work(rows, first_row)
                first_row += batch.n_rows

        def tasks() -> Iterator[Iterator[_Result]]:
            n_rows = 0
            for file in files:
                opening = partial(reader_of(file), file, self.layout)
                for source, part in self._parts(opening, file.name, file.partition, by_batch):
                    yield task(source, part, n_rows)
                    n_rows += part.n_rows
            self.n_rows = n_rows

        yield from in_order(tasks(), threads)
        self.require_paths()
        token_mass.require_answers(self.number_names)

    def read(
        self,
        opening: Callable[[], Reader],
        name: str,
        partition: Partition = (),
        threads: int | None = None,
    ) -> Iterator[TableBatch]:
        """Reads a frame, a file or some of one, whose folders stand for the columns in `partition`.

        Threads only decode, so `with_paths` sees the batches in order.
        """
        token_mass = TokenMass()
        parts = self._parts(opening, name, partition)
        tasks = (zip(repeat(source), part.batches) for source, part in parts)
        for source, batch in in_order(tasks, threads):
            rows = self._rows_of(batch, source, token_mass)
            if rows.n_rows:
                yield rows
        token_mass.require_answers(self.number_names)

    def _parts(
        self, opening: Callable[[], Reader], name: str, partition: Partition, by_batch: bool = False
    ) -> Iterator[tuple[_Source, Part]]:
        """Opens a file, gives its columns their roles, and yields its parts."""
        reader = opening()
        if not reader.header.names:
            return
        not_classes = {*reader.header.not_classes, *dict(partition)}
        try:
            names, roles = self._roles_in(reader.header, partition, not_classes, name)
        except InputError:
            if not (isinstance(reader, JsonReader) and reader.header.is_open):
                raise
            reader.read_whole_header()
            names, roles = self._roles_in(reader.header, partition, not_classes, name)
        header = reader.header
        if self.layout.index_as_ids:
            levels = [
                level
                for level in header.levels
                if not (NAMELESS.fullmatch(level) or roles.needed([level]))
            ]
            if levels:
                roles = roles._replace(columns={"ids": levels, **roles.columns})
        folders = {key: value for key, value in partition if key not in header.names}
        source = _Source(name, header, roles, folders)

        may_lack_a_class = self.layout.closed and self.layout.numbers == "proba" and roles.spare
        for part in parts_of(reader, roles, by_batch):
            if may_lack_a_class:
                _not_classes.refuse_other_classes(opening, roles)
                may_lack_a_class = False
            if part.new_columns:
                names += part.new_columns
                self._refuse_late_columns(names, not_classes, part.new_columns)
            for path in roles.paths:
                self._empty_paths.setdefault(path, name)
            yield source, part

    def _rows_of(self, batch: RawBatch, source: _Source, token_mass: TokenMass) -> TableBatch:
        """Returns a batch with a column for each folder and path."""
        roles = source.roles
        rows = TableBatch(batch.cells, batch.place, source.header, roles, self, token_mass)
        for key in roles.needed(source.folders):
            value = pa.scalar(source.folders[key], pa.string())
            rows.cells[key] = pa.repeat(value, rows.n_rows)
        found = rows.follow_paths() if roles.paths else {}
        self._note_paths(found, roles, source.name)
        return self.with_paths(rows, found)

    def _roles_in(
        self, header: Header, partition: Partition, not_classes: Collection[str], source: str
    ) -> tuple[list[str], Roles]:
        """Returns a file's columns, with those of its folders, and their roles."""
        names = [*header.names, *(key for key, _ in partition if key not in header.names)]
        garbled = [name for name in names if UNDECODED in name]
        try:
            roles = self.roles(names, not_classes)
        except InputError as error:
            raise InputError(NOT_DECODED if garbled else error.problem, place=source) from None
        if roles.needed(garbled):
            raise InputError(NOT_DECODED, place=source)
        return names, roles

    def with_paths(self, rows: TableBatch, found: dict[str, Found]) -> TableBatch:
        """Gives each path a column. Lists along it stay in their row."""
        return rows.with_found(found) if found else rows

    def _note_paths(self, found: dict[str, Found], roles: Roles, source: str) -> None:
        for name, (values, *_) in found.items():
            if values.null_count < len(values) or name in roles.columns.get("score_names", ()):
                self._empty_paths[name] = None
                continue
            if len(values) and name in roles.numbers:
                raise InputError(self.missing_path(name), place=source)

    def require_paths(self) -> None:
        """Refuses a path that led nowhere, in all that was read."""
        for name, source in self._empty_paths.items():
            if source is not None:
                raise InputError(self.missing_path(name), place=source)

    def missing_path(self, name: str) -> str:
        return f"no record has a value at {name!r}; correct the path, whose keys must be exact"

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
