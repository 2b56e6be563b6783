"""Writes results whole or not at all, in the format that the output's name asks for."""

from __future__ import annotations

import gzip
import io
import os
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import IO, Any

from numpy.lib import format as npy

from partialcp._atomic import Location, is_folder, replacing, replacing_folder, shown, sync_file
from partialcp._errors import InputError
from partialcp._inputs.label_sets import LabelSets
from partialcp.io._files import File
from partialcp.io._raw import BATCH_CELLS
from partialcp.io._results import Columns, Results, tables
from partialcp.io._write_columnar import is_our_part, parquet_parts, write_arrow, write_parquet
from partialcp.io._write_text import write_text


def _write_mask(batches: Iterable[Columns], file: IO[bytes], threads: int | None) -> None:
    n_rows = 0
    for columns in batches:
        sets = columns.get("set")
        if not isinstance(sets, LabelSets):
            raise InputError("only sets make a mask; write .parquet, .arrow, .csv or .jsonl")
        # NumPy pads the header so that the number of rows can grow in place.
        n_rows += len(sets)
        shape = n_rows, sets.n_classes
        file.seek(0)
        npy.write_array_header_1_0(file, {"descr": "|b1", "fortran_order": False, "shape": shape})
        file.seek(0, io.SEEK_END)
        step = max(1, BATCH_CELLS // sets.n_classes)
        for start in range(0, len(sets), step):
            file.write(sets[start : start + step].to_mask().tobytes())


_DELIMITERS = {".csv": ",", ".tsv": "\t", ".jsonl": None}
_WRITERS: dict[str, Callable[[Iterable[Columns], Any, int | None], None]] = {
    suffix + zipped: partial(write_text, delimiter=delimiter)
    for suffix, delimiter in _DELIMITERS.items()
    for zipped in ("", ".gz")
}
_WRITERS |= {".parquet": write_parquet, ".npy": _write_mask}
_WRITERS |= dict.fromkeys((".arrow", ".feather"), write_arrow)


@contextmanager
def _syncing(file: IO[bytes]) -> Iterator[None]:
    """Sends a file to the disk as it grows, so that little is left to wait for at its end."""
    done = threading.Event()

    def sync() -> None:
        while not done.wait(0.1) and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            os.fsync(file.fileno())

    with ThreadPoolExecutor(1) as pool:
        syncs = pool.submit(sync)
        try:
            yield
        finally:
            done.set()
        syncs.result()


def is_slow_to_write(path: Location) -> bool:
    """Returns whether encoding takes longer than predicting, so that early results only wait."""
    return is_folder(path) or shown(path).lower().endswith((".parquet", ".gz"))


def write(parts: Iterable[Results], path: Location, threads: int | None = None) -> None:
    """Writes at least one part: to a file by its suffix, or to a folder as Parquet."""
    if is_folder(path):
        _write_folder(tables(parts), path, threads)
        return
    target = File.at(path)
    if target.suffix not in _WRITERS:
        known = ".parquet, .arrow, .csv, .tsv, .jsonl or .npy, or in / for a folder of Parquet"
        raise InputError(f"unknown output type; end the name in {known}", place=target.name)
    with replacing(path) as temporary, temporary.open("wb") as file, _syncing(file):
        zipped = target.suffix.endswith(".gz")
        with gzip.GzipFile("", "wb", 6, file, mtime=0) if zipped else nullcontext(file) as stream:
            _WRITERS[target.suffix](tables(parts), stream, threads)


def _write_folder(batches: Iterable[Columns], path: Location, threads: int | None) -> None:
    if shown(path).rstrip("/").lower().endswith(tuple(_WRITERS.keys() - {".parquet"})):
        problem = "this is a folder, which would get Parquet; name a file, or drop the suffix"
        raise InputError(problem, place=shown(path))
    with replacing_folder(path, is_our_part) as temporary, ThreadPoolExecutor(1) as pool:
        syncs = []
        for name, data in parquet_parts(batches, threads):
            (temporary / name).write_bytes(data)
            syncs.append(pool.submit(sync_file, temporary / name))
        for sync in syncs:
            sync.result()
