"""Where annotations come from: a file, a tab of a workbook, or many files of one record each."""

from __future__ import annotations

import bisect
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import PurePosixPath

import pyarrow as pa

from partialcp._errors import InputError, Keyword, Message
from partialcp.io._excel import ExcelReader, Workbook
from partialcp.io._files import File, Partition
from partialcp.io._formats import reader_of
from partialcp.io._json import JoinedReader, JsonReader
from partialcp.io._layout import Header, KeyPath, Layout, Roles, find_path
from partialcp.io._paths import Found
from partialcp.io._raw import Cells, InFile, Reader, parts_of
from partialcp.io._threads import in_order

#: In place of a column of annotators: each file is one, or each tab of a workbook.
BY_FILE = ":file"
BY_SHEET = ":sheet"
_SAMPLED_ROWS = 1000
_SAMPLED_COLUMNS = 256
#: A file of a single record is seldom larger.
_SMALL_FILE = 1 << 20


@dataclass
class AnswerSource:
    open: Callable[[], Reader]
    name: str
    #: The columns that its place stands for, such as its folder's key.
    partition: Partition = ()

    @cached_property
    def header(self) -> Header:
        reader = self.open()
        if isinstance(reader, JsonReader):  # It holds no file, and may be read again.
            self.open = lambda: reader
        return reader.header

    def read_whole_header(self) -> bool:
        """Looks through all of a JSON file for keys, and says whether it found more."""
        n_names = len(self.header.names)
        reader = self.open() if self.header.is_open else None
        if isinstance(reader, JsonReader):
            reader.read_whole_header()
            self.header = reader.header
        return len(self.header.names) > n_names

    @cached_property
    def sample(self) -> Found:
        """The first records, with all that they hold."""
        reader = self.open()
        cells = Cells()
        if isinstance(reader, JsonReader):
            cells = reader.sample()
        else:
            with suppress(InputError, StopIteration):  # A column that is not read may be broken.
                roles = Roles(columns={"show": reader.header.names[:_SAMPLED_COLUMNS]})
                cells = next(reader.batches(roles)).cells
        return as_records({name: column[:_SAMPLED_ROWS] for name, column in cells.items()})

    def batches(self, paths: Sequence[KeyPath]) -> Iterator[tuple[Cells, InFile]]:
        """Yields the columns that hold these paths, and those of the partition."""
        roles = Roles(paths={".".join(path): path for path in paths})
        for cells, place, _ in in_order(part.batches for part in parts_of(self.open(), roles)):
            n_rows = len(next(iter(cells.values())))
            for key, value in self.partition:
                if key not in self.header.names:
                    cells[key] = pa.repeat(pa.scalar(value, pa.string()), n_rows)
            yield cells, place

    def place_of(self, record: int) -> str:
        """Words where a record lies. Places are not kept, so this reads the file again, once."""
        at = bisect.bisect_right([first for first, _ in self._places], record) - 1
        first, place = self._places[at]
        return place(record - first)

    @cached_property
    def _places(self) -> list[tuple[int, InFile]]:
        places = []
        first = 0
        name = self.header.names[0]
        for cells, place in self.batches([(name,)]):
            places.append((first, place))
            first += len(cells[name])
        return places


def as_records(cells: Cells) -> Found:
    """Returns a batch's Arrow columns as an object for each row."""
    arrays = {name: column for name, column in cells.items() if isinstance(column, pa.Array)}
    if not arrays:
        return Found(pa.nulls(0))
    return Found(pa.StructArray.from_arrays(list(arrays.values()), list(arrays)))


def sources_of(files: list[File], layout: Layout) -> Iterator[AnswerSource]:
    annotator = next(iter(layout.named.get("annotator", ())), None)
    if annotator == BY_SHEET:
        for file in files:
            yield from _tabs(file, layout)
        return
    stems = [PurePosixPath(file.name).name.removesuffix(file.suffix) for file in files]
    people = stems if len(set(stems)) == len(stems) else [file.name for file in files]
    single_records: dict[object, list[File]] = {}
    for file, person in zip(files, people, strict=True):
        opening = partial(reader_of(file), file, layout)
        is_small_json = file.suffix == ".json" and file.size() < _SMALL_FILE
        reader = JsonReader(file, layout) if is_small_json and annotator != BY_FILE else None
        if reader is None or not reader.is_one_record:
            own = [(BY_FILE, person)] if annotator == BY_FILE else []
            yield AnswerSource(opening, file.name, (*file.partition, *own))
            continue
        kind = posixpath.dirname(file.path), *reader.header.names
        single_records.setdefault(kind, []).append(file)
    for alike in single_records.values():
        yield AnswerSource(partial(JoinedReader, alike, layout), alike[0].name, alike[0].partition)


def _tabs(file: File, layout: Layout) -> Iterator[AnswerSource]:
    """Leaves out the tabs that have no column of ids or labels, such as one of notes."""
    if file.suffix != ".xlsx":
        problem = "this is no workbook, so it has no sheets; if it is one annotator's, pass "
        raise InputError(Message(problem, Keyword("annotator", BY_FILE)), place=file.name)
    names = [*layout.named.get("ids", ["id"]), *layout.named.get("label", ["label"])]
    book = Workbook(file)
    tabs = []
    for title in book.visible_tabs():
        name = f"{file}, sheet {title!r}"
        opening = partial(ExcelReader, file._replace(name=name), replace(layout, sheet=title), book)
        tab = AnswerSource(opening, name, (*file.partition, (BY_SHEET, title)))
        with suppress(InputError):  # A tab may be empty.
            if any(find_path(each, tab.header.names) for each in names):
                tabs.append(tab)
    if not tabs:
        problem = f"no sheet has a column {names[0]!r} for the item; name it with "
        raise InputError(Message(problem, Keyword("id", None, "annotation_id")), place=file.name)
    yield from tabs
