"""Reads `.npy` and `.npz` files. Object arrays are refused, because reading one runs a pickle."""

from __future__ import annotations

import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from partialcp._atomic import shown
from partialcp._errors import InputError, brief
from partialcp._native import Array
from partialcp.io._files import File
from partialcp.io._layout import Header, Layout, Roles
from partialcp.io._raw import BATCH_CELLS, RawBatch, by_row

MAX_ROW_BYTES = 1 << 28


class _Stored(NamedTuple):
    shape: tuple[int, ...]
    #: Gives `count` rows from `start`. It is called for consecutive rows.
    take: Callable[[int, int], Array]


@contextmanager
def _reading(file: File) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(error.problem, place=error.place or file.name) from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error, tokenize.TokenError) as error:
        problem = f"this is not a whole NumPy file ({str(error)[:200]}); write it again"
        raise InputError(problem, place=file.name) from None


def _header(stream: IO[bytes], size: int) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    is_first_version = npy.read_magic(stream) == (1, 0)
    read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, by_column, dtype = read(stream)
    if dtype.hasobject:
        raise InputError(
            "this holds Python objects, and loading their pickle could run code; save numbers, "
            "a bool mask or fixed-width text"
        )
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    if not 0 < row_bytes <= MAX_ROW_BYTES:
        raise InputError(f"a row must have from 1 to {MAX_ROW_BYTES:,} bytes; check the shape")
    if not 0 <= math.prod(shape[:1]) * row_bytes <= size:
        raise ValueError(f"{size:,} bytes cannot hold the shape {brief(shape)}")
    return shape, by_column, dtype


def side_files(layout: Layout) -> dict[str, File]:
    """Returns the columns of an `.npy` table that are files of their own."""
    return {name: File.at(name) for name in layout.given_names() if shown(name).endswith(".npy")}


def _fields(file: File) -> dict[str | None, _Stored]:
    """Returns the fields of a structured array; another array has the one field None."""
    with _reading(file), file.open() as stream:
        _header(stream, stream.size())
        stream.seek(0)
        whole = np.load(file.path, mmap_mode="r") if file.is_local else npy.read_array(stream)

    def field(name: str | None) -> _Stored:
        def take(start: int, count: int) -> Array:
            # A map of its own per batch lets the pages of earlier ones go.
            with _reading(file):
                array = np.load(file.path, mmap_mode="r") if file.is_local else whole
            return np.asarray((array if name is None else array[name])[start : start + count])

        return _Stored((whole if name is None else whole[name]).shape, take)

    return {name: field(name) for name in whole.dtype.names or [None]}


class NpyReader:
    """Reads one matrix, or a structured array."""

    def __init__(self, file: File, layout: Layout) -> None:
        self._file = file
        self._arrays = {
            name or layout.numbers or "proba": each for name, each in _fields(file).items()
        }
        for name, side in side_files(layout).items():
            fields = _fields(side)
            if None not in fields:
                raise InputError("this has fields; save the one column alone", place=side.name)
            self._arrays[name] = fields[None]
        self.header = Header(list(self._arrays))

    def batches(self, roles: Roles) -> Iterator[RawBatch]:
        return _batches(
            {name: self._arrays[name] for name in roles.needed(self._arrays)}, self._file
        )


class NpzReader:
    def __init__(self, file: File, layout: Layout) -> None:
        self._file = file
        classes = None
        with _reading(file), file.open() as stored, zipfile.ZipFile(stored) as archive:
            names = [
                name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")
            ]
            if "classes" in names:
                names.remove("classes")
                labels = _member(archive, "classes")
                classes = tuple(labels.take(0, math.prod(labels.shape[:1])).ravel().tolist())
        self.header = Header(names, classes=classes)

    def batches(self, roles: Roles) -> Iterator[RawBatch]:
        with _reading(self._file), self._file.open() as stored, zipfile.ZipFile(stored) as archive:
            arrays = {name: _member(archive, name) for name in roles.needed(self.header.names)}
            yield from _batches(arrays, self._file)


def _member(archive: zipfile.ZipFile, name: str) -> _Stored:
    info = archive.getinfo(f"{name}.npy")
    stream = archive.open(info)
    shape, by_column, dtype = _header(stream, info.file_size)

    def read(*part: int) -> Array:
        data = stream.read(math.prod(part) * dtype.itemsize)
        return np.frombuffer(data, dtype).reshape(part)

    if by_column:
        whole = read(*shape[::-1]).T
        return _Stored(shape, lambda start, count: whole[start : start + count])
    return _Stored(shape, lambda _, count: read(count, *shape[1:]))


def _batches(columns: dict[str, _Stored], file: File) -> Iterator[RawBatch]:
    lengths = {name: stored.shape[0] if stored.shape else 0 for name, stored in columns.items()}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{shown(name)!r} has {length}" for name, length in lengths.items())
        problem = f"the arrays differ in rows ({found}); name those that belong together"
        raise InputError(problem, place=file.name)
    n_rows = max(lengths.values(), default=0)
    step = max(1, BATCH_CELLS // max(1, sum(math.prod(s.shape[1:]) for s in columns.values())))
    for start in range(0, n_rows, step):
        count = min(step, n_rows - start)
        cells = {name: each.take(start, count) for name, each in columns.items()}
        yield RawBatch(cells, by_row(file, start))
