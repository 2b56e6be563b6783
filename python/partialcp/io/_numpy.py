"""`.npy` and `.npz`. Object arrays are refused, because reading one runs a pickle."""

from __future__ import annotations

import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from partialcp._atomic import shown
from partialcp._errors import InputError
from partialcp._native import Array
from partialcp.io._files import File
from partialcp.io._layout import Layout
from partialcp.io._raw import BATCH_CELLS, Choose, RawBatch, by_row


class _Stored(NamedTuple):
    shape: tuple[int, ...]
    #: Gives `count` rows from `start`. It is called for consecutive rows.
    take: Callable[[int, int], Array]


@contextmanager
def _reading(file: File) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error, tokenize.TokenError) as error:
        problem = f"this is not a whole NumPy file ({error}); write it again"
        raise InputError(problem, place=file.name) from None


def _header(stream: IO[bytes], file: File) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    first_version = npy.read_magic(stream) == (1, 0)
    header = (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(stream)
    if header[2].hasobject:
        raise InputError(
            "this holds Python objects, and loading their pickle could run code; save numbers, "
            "a bool mask or fixed-width text",
            place=file.name,
        )
    return header


def side_files(layout: Layout) -> dict[str, File]:
    """The columns of an `.npy` table that are files of their own."""
    return {name: File.at(name) for name in layout.given_names() if shown(name).endswith(".npy")}


def _fields(file: File) -> dict[str | None, _Stored]:
    """The fields of a structured array; another array has the one field None."""
    with _reading(file), file.open() as stream:
        _header(stream, file)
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


def _zipped(stream: IO[bytes], file: File) -> _Stored:
    shape, by_column, dtype = _header(stream, file)

    def read(shape: tuple[int, ...]) -> Array:
        return np.frombuffer(stream.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)

    if by_column:
        whole = read(shape[::-1]).T
        return _Stored(shape, lambda start, count: whole[start : start + count])
    return _Stored(shape, lambda _, count: read((count, *shape[1:])))


def read_npy(file: File, layout: Layout, choose: Choose) -> Iterator[RawBatch]:
    """One matrix, or a structured array."""
    stored = {name or layout.numbers or "proba": own for name, own in _fields(file).items()}
    for name, side in side_files(layout).items():
        if None not in (fields := _fields(side)):
            raise InputError("this has fields; save the one column alone", place=side.name)
        stored[name] = fields[None]
    needed = choose(list(stored)).needed(stored)
    yield from _raw_batches({name: stored[name] for name in needed}, file, None)


def read_npz(file: File, layout: Layout, choose: Choose) -> Iterator[RawBatch]:
    with _reading(file), file.open() as stream, ExitStack() as opened:
        archive = opened.enter_context(zipfile.ZipFile(stream))

        def member(name: str) -> _Stored:
            return _zipped(opened.enter_context(archive.open(f"{name}.npy")), file)

        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        classes = None
        if "classes" in names:
            stored = member(names.pop(names.index("classes")))
            classes = tuple(stored.take(0, math.prod(stored.shape)).ravel().tolist())
        needed = choose(names).needed(names)
        yield from _raw_batches({name: member(name) for name in needed}, file, classes)


def _raw_batches(
    columns: dict[str, _Stored], file: File, classes: tuple[Any, ...] | None
) -> Iterator[RawBatch]:
    lengths = {name: stored.shape[0] if stored.shape else 0 for name, stored in columns.items()}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name!r} has {length}" for name, length in lengths.items())
        problem = f"the arrays differ in rows ({found}); name those that belong together"
        raise InputError(problem, place=file.name)
    n_rows = max(lengths.values())
    step = max(1, BATCH_CELLS // max(1, sum(math.prod(s.shape[1:]) for s in columns.values())))
    for start in range(0, n_rows, step):
        count = min(step, n_rows - start)
        taken = {name: stored.take(start, count) for name, stored in columns.items()}
        yield RawBatch(taken, count, by_row(file, start), classes=classes)
