"""From what the user names to files, on this machine or in an object store."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from partialcp._atomic import Location, is_remote, locate, shown
from partialcp._errors import InputError, warn

Paths: TypeAlias = Location | Iterable[Location]

_WILDCARD = re.compile(r"[*?[]")
#: Formats that keep deleted and rewritten rows in their files, by what marks their folder.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


class File(NamedTuple):
    system: Any
    #: From any working folder, so that a worker finds it.
    path: str
    #: As the user would write it.
    name: str
    #: The columns that its folders stand for, as in `site=north/`.
    partition: tuple[tuple[str, str | None], ...] = ()

    @classmethod
    def at(cls, location: Location) -> File:
        name = shown(location) if is_remote(location) else Path(location).as_posix()
        return cls(*locate(location), name.removesuffix("/"))

    def __str__(self) -> str:
        return self.name

    @property
    def suffix(self) -> str:
        suffixes = PurePath(self.name.lower()).suffixes
        return "".join(suffixes[-2 if suffixes[-1:] == [".gz"] else -1 :])

    @property
    def is_local(self) -> bool:
        return isinstance(self.system, fs.LocalFileSystem)

    def open(self) -> Any:
        if not self.is_local:
            return self.system.open_input_file(self.path)
        try:
            return pa.OSFile(os.fsencode(self.path))
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else str(error)
            raise OSError(error.errno, reason, self.name) from None

    def kind(self) -> Any:
        return self.system.get_file_info(os.fsencode(self.path)).type

    def identity(self) -> object:
        """The same for every name of a file."""
        if not (self.is_local and Path(self.path).exists()):
            return self.system.type_name, self.path
        status = Path(self.path).stat()
        return (status.st_dev, status.st_ino) if status.st_ino else Path(self.path).resolve()

    def child(self, name: str) -> File:
        own = name if self.name == "." else f"{self.name}/{name}"
        return File(self.system, posixpath.join(self.path, name), own)


def expand(paths: Paths, of_folder: Callable[[list[File]], list[File]]) -> list[File]:
    """`of_folder` picks the tables among all that a folder holds."""
    named = [*map(File.at, [paths] if isinstance(paths, str | os.PathLike) else paths)]
    if not named:
        raise InputError("no files were named; give a file, a folder or a glob")
    files = [file for each in named for file in _expand(each, of_folder)]
    seen: dict[object, File] = {}
    for file in files:
        own = Path(file.path).resolve() if file.is_local else file.identity()
        if seen.setdefault(own, file) is not file:
            problem = "this file is named twice; its rows would count twice"
            raise InputError(problem, place=file.name)
    # Below this depth, the folders tell the files apart.
    levels = zip(*map(_fixed_parts, named), strict=False)
    depth = len([*takewhile(lambda level: len({*level}) == 1, levels)])
    if hidden := [file for file in files if "_temporary" in file.path.split("/")[depth:]]:
        warn(f"{hidden[0]} is what an unfinished job left; name the folder, and it is skipped")
    return [file._replace(partition=_partition(file.path.split("/")[depth:-1])) for file in files]


def _fixed_parts(named: File) -> list[str]:
    """The parts of its path before any wildcard."""
    parts = named.path.split("/")
    if not _WILDCARD.search(named.name) or named.kind() != fs.FileType.NotFound:
        return parts
    typed = len(named.name.split("/"))
    return [*parts[:-typed], *takewhile(lambda part: not _WILDCARD.search(part), parts[-typed:])]


def _partition(folders: list[str]) -> tuple[tuple[str, str | None], ...]:
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    return tuple(
        (key, None if text == "__HIVE_DEFAULT_PARTITION__" else text) for key, text in pairs
    )


def _expand(named: File, of_folder: Callable[[list[File]], list[File]]) -> list[File]:
    if (kind := named.kind()) == fs.FileType.File:
        return [named]
    if kind == fs.FileType.Unknown:
        raise InputError("this cannot be read twice; write it to a file first", place=named.name)
    if kind == fs.FileType.Directory:
        files = sorted(_matches(named, ["**", "*"], folders=False), key=_natural)
        try:
            return of_folder(files)
        except InputError as error:
            raise InputError(error.problem, place=error.place or named.name) from None
    fixed = _fixed_parts(named)
    patterns = named.path.split("/")[len(fixed) :]
    name = "/".join(named.name.split("/")[: -len(patterns)] or ["."])
    root = File(named.system, "/".join(fixed) or "/", name)
    matches = sorted(_matches(root, patterns, folders=True), key=_natural) if patterns else []
    if not matches:
        raise InputError("there is no such file or folder; check the path", place=named.name)
    return [file for match in matches for file in _expand(match, of_folder)]


def _matches(folder: File, patterns: list[str], folders: bool) -> Iterator[File]:
    """What a glob finds below `folder`, without the names that Spark and Hive skip."""
    if patterns[0] == "..":
        yield from _matches(folder.child(".."), patterns[1:] or ["*"], folders)
        return
    entries = _entries(folder)
    _refuse_logged(folder, entries)
    deep = patterns[0] == "**"
    pattern, *rest = patterns[deep:] or ["*"]
    for name, is_folder in entries.items():
        child = folder.child(name)
        hidden = name[0] == "." or (name[0] == "_" and "=" not in name)
        if fnmatch(name, pattern) and (not hidden or name[0] == pattern[0]):
            if not rest and (folders or not is_folder):
                yield child
            elif rest and is_folder:
                yield from _matches(child, rest, folders)
        is_link = is_folder and child.is_local and Path(child.path).is_symlink()
        if deep and is_folder and not hidden and (folders or not is_link):
            yield from _matches(child, patterns, folders)


def _entries(folder: File) -> dict[str, bool]:
    """Whether each name in a folder is a folder too."""
    if folder.is_local:  # Arrow fails on a name that is not UTF-8.
        paths = Path(folder.path).iterdir() if Path(folder.path).is_dir() else ()
        return {path.name: path.is_dir() for path in paths if path.is_dir() or path.is_file()}
    listed = folder.system.get_file_info(fs.FileSelector(folder.path, allow_not_found=True))
    return {entry.base_name: not entry.is_file for entry in listed}


def _refuse_logged(folder: File, entries: dict[str, bool]) -> None:
    for marker, kind in _LOGS.items():
        name, _, inside = marker.partition("/")
        if entries.get(name) and (
            not inside or any(fnmatch(each, inside) for each in _entries(folder.child(name)))
        ):
            raise InputError(
                f"this is a table of {kind}, whose files also hold deleted rows; export its "
                "current rows as Parquet",
                place=folder.name,
            )


def _natural(file: File) -> list[str]:
    """Puts part.2 before part.10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", file.name)]
