"""The reader of each suffix."""

from __future__ import annotations

from partialcp._errors import InputError
from partialcp.io import _columnar, _csv, _excel, _json, _numpy
from partialcp.io._files import File, Paths, expand
from partialcp.io._raw import Reader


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
    if file.suffix not in _READERS:
        known = ".parquet, .arrow, .csv, .tsv, .jsonl, .json, .xlsx, .npy or .npz"
        raise InputError(f"unknown file type; use {known}", place=file.name)
    return _READERS[file.suffix]


def is_parquet(file: File) -> bool:
    return reader(file) is _columnar.read_parquet


def table_files(paths: Paths) -> list[File]:
    """The tables of each file, folder or glob, in natural order."""
    files = expand(paths, _tables_of_folder)
    for file in files:
        reader(file)
    return files


def _tables_of_folder(files: list[File]) -> list[File]:
    tables = [file for file in files if file.suffix in _READERS and file.suffix != ".txt"]
    tables = [file for file in tables if file.suffix not in _OFTEN_NOT_DATA] or tables
    if not tables:
        raise InputError("this folder has no tables")
    if len({*map(reader, tables)}) > 1:
        kinds = ", ".join(sorted({repr(file.suffix) for file in tables}))
        raise InputError(f"this folder mixes {kinds}; choose with a glob")
    return tables
