"""`.npy` and `.npz`. Object arrays are refused, because reading one runs a pickle."""

from __future__ import annotations

import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from partialcp._errors import InputError
from partialcp._native import Array
from partialcp.io._layout import Layout
from partialcp.io._piece import BATCH_CELLS, Choose, Piece, by_row


class _Stored(NamedTuple):
    shape: tuple[int, ...]
    #: Gives `count` rows from `start`. It is called for consecutive rows.
    take: Callable[[int, int], Array]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error, tokenize.TokenError) as error:
        problem = f"this is not a whole NumPy file ({error}); write it again"
        raise InputError(problem, place=str(path)) from None


def _header(file: IO[bytes], path: Path) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    first_version = npy.read_magic(file) == (1, 0)
    header = (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(file)
    if header[2].hasobject:
        raise InputError(
            "this holds Python objects, and loading their pickle could run code; save numbers, "
            "a bool mask or fixed-width text",
            place=str(path),
        )
    return header


def _mapped(path: Path, field: str | None = None) -> _Stored:
    def take(start: int, count: int) -> Array:
        # A map of its own per batch lets the pages of earlier ones go.
        with _reading(path):
            array = np.load(path, mmap_mode="r")
        return np.asarray((array if field is None else array[field])[start : start + count])

    with _reading(path), path.open("rb") as file:
        shape, _, dtype = _header(file, path)
    return _Stored(shape if field is None else shape + dtype[field].shape, take)


def _zipped(file: IO[bytes], path: Path) -> _Stored:
    shape, by_column, dtype = _header(file, path)

    def read(shape: tuple[int, ...]) -> Array:
        return np.frombuffer(file.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)

    if by_column:
        whole = read(shape[::-1]).T
        return _Stored(shape, lambda start, count: whole[start : start + count])
    return _Stored(shape, lambda _, count: read((count, *shape[1:])))


def read_npy(path: Path, layout: Layout, choose: Choose) -> Iterator[Piece]:
    """One matrix, or a structured array. Other columns may be `.npy` files of their own."""
    with _reading(path), path.open("rb") as file:
        fields = _header(file, path)[2].names
    stored = {name: _mapped(path, name) for name in fields or ()} or {layout.numbers: _mapped(path)}
    stored |= {name: _mapped(Path(name)) for name in layout.given_names() if name.endswith(".npy")}
    yield from _pieces({name: stored[name] for name in choose(list(stored))}, path, None)


def read_npz(path: Path, layout: Layout, choose: Choose) -> Iterator[Piece]:
    with _reading(path), zipfile.ZipFile(path) as archive, ExitStack() as files:

        def member(name: str) -> _Stored:
            return _zipped(files.enter_context(archive.open(f"{name}.npy")), path)

        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        classes = None
        if "classes" in names:
            stored = member(names.pop(names.index("classes")))
            classes = tuple(stored.take(0, math.prod(stored.shape)).ravel().tolist())
        yield from _pieces({name: member(name) for name in choose(names)}, path, classes)


def _pieces(
    columns: dict[str, _Stored], path: Path, classes: tuple[Any, ...] | None
) -> Iterator[Piece]:
    lengths = {name: stored.shape[0] if stored.shape else 0 for name, stored in columns.items()}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name!r} has {length}" for name, length in lengths.items())
        problem = f"the arrays differ in rows ({found}); name those that belong together"
        raise InputError(problem, place=str(path))
    n_rows = max(lengths.values())
    step = max(1, BATCH_CELLS // max(1, sum(math.prod(s.shape[1:]) for s in columns.values())))
    for start in range(0, n_rows, step):
        count = min(step, n_rows - start)
        taken = {name: stored.take(start, count) for name, stored in columns.items()}
        yield Piece(taken, by_row(path, start), classes=classes)
