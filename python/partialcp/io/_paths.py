"""From what the user names to files, and from each file to its reader."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from partialcp._errors import InputError, preview
from partialcp.io import _columnar, _csv, _jsonl, _numpy
from partialcp.io._piece import Reader

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

READERS: dict[str, Reader] = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), _columnar.read_parquet),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), _columnar.read_arrow),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz"), _csv.read),
    **dict.fromkeys((".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz"), _jsonl.read),
    ".npy": _numpy.read_npy,
    ".npz": _numpy.read_npz,
}


def suffix(path: Path) -> str:
    return "".join(path.suffixes[-2 if path.suffix.lower() == ".gz" else -1 :]).lower()


def reader(path: Path) -> Reader:
    if suffix(path) not in READERS:
        problem = "unknown file type; use .parquet, .arrow, .csv, .tsv, .jsonl, .npy or .npz"
        raise InputError(problem, place=str(path))
    return READERS[suffix(path)]


def expand(paths: Paths) -> list[Path]:
    """The files of each file, folder or glob, in natural order."""
    named = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    files = [file for name in named for file in _expand(Path(name))]
    if not files:
        raise InputError("no files were named; give a file, a folder or a glob")
    seen: set[Path] = set()
    for file in files:
        reader(file)
        if file.resolve() in seen:
            raise InputError(
                "this file is named twice; its rows would count twice", place=str(file)
            )
        seen.add(file.resolve())
    return files


def _expand(path: Path) -> list[Path]:
    if path.is_dir():
        return _folder(path)
    if path.is_file():
        return [path]
    if path.exists():
        raise InputError("this cannot be read twice; write it to a file first", place=str(path))
    matches = sorted(map(Path, glob.glob(str(path), recursive=True)), key=_natural)  # noqa: PTH207
    if not (shown := [match for match in matches if not match.name.startswith("_")]):
        raise InputError("there is no such file or folder; check the path", place=str(path))
    return [file for match in shown for file in _expand(match)]


def _folder(folder: Path) -> list[Path]:
    def is_table(path: Path) -> bool:
        hidden = any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
        return not hidden and suffix(path) in READERS and suffix(path) != ".txt" and path.is_file()

    files = sorted(filter(is_table, folder.rglob("*")), key=_natural)
    if len({reader(file) for file in files}) != 1:
        kinds = preview(sorted({*map(suffix, files)}))
        problem = (
            f"this folder mixes {kinds}; choose with a glob"
            if files
            else "this folder has no tables"
        )
        raise InputError(problem, place=str(folder))
    return files


def _natural(path: Path) -> list[str]:
    """Puts part.2 before part.10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]
