"""A job's own copy of its rows: their names, what a sheet shows, and an audit's guesses."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from partialcp._atomic import replacing
from partialcp._errors import InputError
from partialcp._inputs.batch import Batch
from partialcp._inputs.ids import as_one_id, duplicate_id_error, first_rows, id_column, positions_in
from partialcp._inputs.row_names import is_default, row_names
from partialcp._native import Array

#: What a column's name starts with, by its purpose. An alias names a row, but is not its id.
ID = "id:"
SHOWN = "shown:"
ALIAS = "alias:"
# An index of such a name is called `id`, since a sheet or a result has its own column of it.
_RESERVED = ("candidates", "label", "ticket", "confidence", "status")

_PART_ROWS = 1 << 19
_PART_BYTES = 1 << 25


@dataclass
class Items:
    """Rows in parts, by rising position. Each part has the column `row` and all of `names`."""

    #: The position of each part's first row.
    starts: list[int]
    names: list[str]
    #: The parts themselves, or the folder of their files.
    stored: list[pa.Table] | Path

    @classmethod
    def of(cls, tables: Iterable[pa.Table], folder: Path | None = None) -> Items:
        """Keeps the tables in memory, or writes them into a folder one by one."""
        items = cls([], [], [] if folder is None else folder)
        for part in _parts(tables):
            if items.starts and part.column_names != items.names:
                raise InputError("the id columns differ between the inputs; make them alike")
            items.starts.append(part["row"][0].as_py())
            items.names = part.column_names
            if isinstance(items.stored, list):
                items.stored.append(part)
            else:
                _write(part, items.stored / _file_name(items.starts[-1]))
        return items

    def names_of(self, purpose: str) -> list[str]:
        """Returns the user's names for the columns of one purpose."""
        return [name.removeprefix(purpose) for name in self.names if name.startswith(purpose)]

    def parts(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """Makes a pass over some columns."""
        return (self._part(number, names) for number in range(len(self.starts)))

    def _part(self, number: int, names: Sequence[str]) -> pa.Table:
        if isinstance(self.stored, list):
            return self.stored[number].select(names)
        import pyarrow.parquet as pq

        path = self.stored / _file_name(self.starts[number])
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                return file.read(names).select(names)
        except (OSError, KeyError, pa.ArrowException) as error:
            problem = f"this part of the job is missing or damaged ({error}); restore the folder"
            raise InputError(problem, place=str(path)) from None

    def in_one_part(self) -> Items:
        """Returns all rows as one table in memory, from which any order is quick to take."""
        return Items.of([_stacked(list(self.parts(self.names))).combine_chunks()])

    def take(self, positions: Array, names: Sequence[str]) -> pa.Table:
        """Returns some rows, in the order of `positions`."""
        order = np.argsort(positions)
        by_part = np.split(positions[order], np.searchsorted(positions[order], self.starts[1:]))
        pieces = []
        for number, wanted in enumerate(by_part):
            if len(wanted) or not (number or len(positions)):
                part = self._part(number, ["row", *names])
                pieces.append(part.take(np.searchsorted(part["row"].to_numpy(), wanted)))
        return _stacked(pieces).take(np.argsort(order))

    def columns(self, positions: Array, *purposes: str) -> dict[str, pa.Array]:
        """Returns some rows' cells by the user's names, with `row` in place of missing ids."""
        names = [name for name in self.names if name.startswith(purposes)]
        found = self.named(self.take(positions, names), *purposes)
        for name in self.names_of(ID) if ID in purposes else ():
            found[name] = _findable(found[name])
        return found

    def named(self, rows: pa.Table, *purposes: str) -> dict[str, pa.Array]:
        """As `columns`, for rows that are at hand."""
        found = {}
        if ID in purposes and not self.names_of(ID):
            found["row"] = rows["row"].combine_chunks()
        for purpose in purposes:
            for name in self.names_of(purpose):
                found[name] = rows[purpose + name].combine_chunks()
        return found

    def find(self, ids: Any) -> Array:
        """Returns the position of each id, or -1. Rows without ids go by their positions."""
        wanted = id_column(ids, trim=True)
        positions = np.full(len(wanted), -1)
        for part in self.parts(["row", *(ID + name for name in self.names_of(ID))]):
            columns = {name: _findable(cells) for name, cells in self.named(part, ID).items()}
            own = id_column(as_one_id(columns), trim=True)
            places = positions_in(own, wanted)
            rows = np.flatnonzero(places >= 0)
            places = places[rows]
            repeated = places[(positions[places] >= 0) | (np.bincount(places)[places] > 1)]
            if len(repeated):
                raise duplicate_id_error(wanted[repeated[0]].as_py(), "of the job's rows")
            positions[places] = part["row"].to_numpy()[rows]
        return positions[first_rows(wanted)]


def names_in_memory(batch: Batch) -> dict[str, pa.Array]:
    """Returns the ids and the indexes of an aligned batch, as columns of `Items`."""
    indexes = [row_names(part) for part in (batch.proba, batch.candidates, batch.ids)]
    namings = [index for index in indexes if index is not None and not is_default(index)]
    if batch.ids is not None:
        namings.insert(0, batch.ids)
    namings = list({id(naming): naming for naming in namings}.values())
    columns = {}
    if namings:
        first = namings[0]
        n_levels = getattr(first, "nlevels", 1)
        levels = [first] if n_levels == 1 else map(first.get_level_values, range(n_levels))
        for number, level in enumerate(levels, 1):
            title = getattr(level, "name", None)
            if not isinstance(title, str) or title.casefold() in _RESERVED or ID + title in columns:
                title = "id" if n_levels == 1 else f"id{number}"
            columns[ID + title] = id_column(level)
        # A series of labels has all the levels in one index.
        for number, naming in enumerate(namings[n_levels == 1 :], 1):
            columns[f"{ALIAS}{number}"] = id_column(naming)
    return columns


def _findable(ids: pa.Array) -> pa.Array:
    """Spells ids such as dates as text, in the one way by which they are found again."""
    is_plain = pa.types.is_integer(ids.type) or ids.type in (pa.string(), pa.large_string())
    return ids if is_plain else id_column(ids)


def with_purpose(purpose: str, columns: dict[str, Any]) -> dict[str, Any]:
    """Renames a table's columns to those of `Items`."""
    return {purpose + name: cells for name, cells in columns.items()}


def _parts(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Joins small tables whose columns are of the same types."""
    held: list[pa.Table] = []
    n_rows = 0
    n_bytes = 0
    for table in tables:
        if held and (
            n_rows >= _PART_ROWS or n_bytes >= _PART_BYTES or table.schema != held[0].schema
        ):
            yield pa.concat_tables(held)
            held = []
            n_rows = 0
            n_bytes = 0
        if len(table):
            held.append(table)
            n_rows += len(table)
            n_bytes += table.nbytes
    if held:
        yield pa.concat_tables(held)


def _stacked(pieces: list[pa.Table]) -> pa.Table:
    """Joins tables. A column that has several types among them becomes text."""
    fields = []
    for same_name in zip(*(piece.schema for piece in pieces), strict=True):
        is_alike = len({field.type for field in same_name}) == 1
        fields.append(same_name[0] if is_alike else same_name[0].with_type(pa.large_string()))
    return pa.concat_tables([piece.cast(pa.schema(fields)) for piece in pieces])


def _file_name(first_row: int) -> str:
    return f"rows-{first_row:012}.parquet"


def _write(part: pa.Table, path: Path) -> None:
    import pyarrow.parquet as pq

    with replacing(path) as temporary:
        pq.write_table(
            part,
            temporary,
            use_dictionary=["guess"],
            column_encoding={"row": "DELTA_BINARY_PACKED"},
            write_statistics=False,
            write_page_checksum=True,
        )
