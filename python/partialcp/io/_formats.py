"""Chooses a file's reader by its suffix."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any

from partialcp._errors import InputError
from partialcp.io import _columnar, _csv, _excel, _json, _numpy, _records
from partialcp.io._files import File, Paths, expand, refuse_dead_rows
from partialcp.io._layout import Layout, Record, Roles
from partialcp.io._raw import Batches, Choose, Reader


def _or_gzipped(*suffixes: str) -> list[str]:
    return [*suffixes, *(f"{suffix}.gz" for suffix in suffixes)]


_READERS: dict[str, Reader] = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), _columnar.read_parquet),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), _columnar.read_arrow),
    **dict.fromkeys(_or_gzipped(".csv", ".tsv", ".txt"), _csv.read),
    **dict.fromkeys(_or_gzipped(".jsonl", ".ndjson", ".json"), _json.read),
    ".xlsx": _excel.read,
    ".npy": _numpy.read_npy,
    ".npz": _numpy.read_npz,
}
#: Beside tables of another kind, these are notes, settings and saved calibrations.
_OFTEN_NOT_DATA = (".json", ".json.gz", ".xlsx")


def reader(file: File) -> Reader:
    if _is_dask_part(file):
        with file.open() as stored:
            return _json.read if stored.read(1) == b"{" else _csv.read
    if file.suffix not in _READERS:
        known = ".parquet, .arrow, .csv, .tsv, .jsonl, .json, .xlsx, .npy or .npz"
        raise InputError(f"unknown file type; use {known}", place=file.name)
    return _READERS[file.suffix]


def _is_dask_part(file: File) -> bool:
    """Dask gives these names to the text that `to_csv` and `to_json` write into a folder."""
    return re.fullmatch(r"\d+\.part", posixpath.basename(file.path)) is not None


def is_parquet(file: File) -> bool:
    return reader(file) is _columnar.read_parquet


def table_files(paths: Paths) -> list[File]:
    """Lists the tables of each file, folder or glob, in natural order."""
    files = expand(paths, _tables_of_folder)
    refuse_dead_rows(filter(is_parquet, files))
    caches = _dataset_caches(files)
    return [file for file in files if file.path not in caches]


def _dataset_caches(files: list[File]) -> set[str]:
    """Returns the Arrow files that lie in a saved Hugging Face data set, and are no part of it."""
    folders: dict[str, list[File]] = {}
    for file in files:
        if file.suffix == ".arrow":
            folders.setdefault(posixpath.dirname(file.path), []).append(file)
    caches = set()
    for folder, members in folders.items():
        listed = _listed_in_state(members[0].system, folder)
        paths = {member.path for member in members}
        if paths & listed:
            caches |= paths - listed
    return caches


def _listed_in_state(system: Any, folder: str) -> set[str]:
    state = File(system, posixpath.join(folder, "state.json"), "state.json")
    try:
        with state.open() as stored:
            entries = json.load(stored)["_data_files"]
        return {posixpath.join(folder, entry["filename"]) for entry in entries}
    except (OSError, ValueError, LookupError, TypeError):
        return set()


def read(file: File, layout: Layout, choose: Choose) -> Batches:
    """Reads a file, after offering it to the layout's adapter."""
    if layout.adapt is not None:
        rest = _records_of(file, layout)
        first = [*islice(rest, reader(file) is _json.read)]
        header = [*first[0].fields] if first else _header_of(file, layout)
        if (adapted := layout.adapt(file, header, chain(first, rest))) is not None:
            return _records.read(adapted, file.name, choose)
    return reader(file)(file, layout, choose)


def _header_of(file: File, layout: Layout) -> list[str]:
    class Found(Exception):
        pass

    def choose(header: list[str], index: Collection[str] = (), **facts: Any) -> Roles:
        raise Found(header)

    try:
        return [*next(reader(file)(file, layout, choose), [()])[0]]
    except Found as found:
        return [*found.args[0]]


def _records_of(file: File, layout: Layout) -> Iterator[Record]:
    """Yields each row of a file with all its fields, nested as the file has them."""
    if reader(file) is _json.read:
        yield from _json.records(file, layout)
        return

    def choose(header: list[str], index: Collection[str] = (), **facts: Any) -> Roles:
        return Roles(columns={"extra": header})

    for cells, place in reader(file)(file, layout, choose):
        for at, values in enumerate(zip(*(c.tolist() for c in cells.values()), strict=True)):
            yield Record(dict(zip(cells, values, strict=True)), place(at))


def _tables_of_folder(files: list[File]) -> list[File]:
    tables = [file for file in files if file.suffix in _READERS and file.suffix != ".txt"]
    tables += filter(_is_dask_part, files)
    tables = [file for file in tables if file.suffix not in _OFTEN_NOT_DATA] or tables
    if not tables:
        raise InputError("this folder has no tables")
    if len({*map(reader, tables)}) > 1:
        kinds = ", ".join(sorted({repr(file.suffix) for file in tables}))
        raise InputError(f"this folder mixes {kinds}; choose with a glob")
    return tables
