"""Dask arrays, data frames and files, each as a list of partitions that workers can read."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, Generic, TypeVar

import dask
import numpy as np
import pyarrow as pa

from partialcp._errors import InputError, brief
from partialcp._inputs.arrays import is_a
from partialcp._inputs.batch import Batch
from partialcp._inputs.classes import Classes
from partialcp.dask._scheduler import task
from partialcp.io import _columnar, _paths
from partialcp.io._layout import resolve
from partialcp.io._piece import Choose, Piece, by_row
from partialcp.io._table import Chunk, Table

# A task of fewer rows costs the scheduler more than it costs a worker.
_TASK_ROWS = 1 << 21

_Item = TypeVar("_Item", Batch, Chunk)


@dataclass(frozen=True)
class Partition(Generic[_Item]):
    #: Called on a worker, with the computed `inputs`.
    read: Callable[..., Iterator[_Item]]
    inputs: tuple[Any, ...] = ()
    n_rows: int | None = None


def is_array(data: Any) -> bool:
    return is_a(data, "dask.array", "Array")


def is_frame(data: Any) -> bool:
    return is_a(data, "dask.dataframe", "DataFrame")


def first_rows(partitions: Sequence[Partition[Any]], scheduler: Any) -> list[int]:
    """Where each partition starts, and then the total. Rows are counted if they must be."""
    sizes = [
        task(_count, part.read)(*part.inputs) if part.n_rows is None else part.n_rows
        for part in partitions
    ]
    return [0, *accumulate(dask.compute(*sizes, scheduler=scheduler))]


def _count(read: Callable[..., Iterator[Chunk]], *inputs: Any) -> int:
    return sum(chunk.n_rows for chunk in read(*inputs))


def of_arrays(proba: Any, scheduler: Any, **others: Any) -> list[Partition[Batch]]:
    """`others` are fields of a `Batch`, as Dask or NumPy arrays in any chunks."""
    import dask.array as da

    def sized(array: Any) -> Any:
        if not any(map(math.isnan, array.shape)):
            return array
        with dask.config.set(scheduler=scheduler or dask.config.get("scheduler", None)):
            return array.copy().compute_chunk_sizes()

    if proba.ndim != 2:
        raise InputError(f"proba must be a matrix of rows by classes, but has shape {proba.shape}")
    sizes = (proba := sized(proba)).chunks[0]
    blocks = {}
    for name, given in {"proba": proba, **others}.items():
        if given is None:
            continue
        if is_a(given, "dask.dataframe", "DataFrame", "Series"):
            given = given.to_dask_array()
        elif is_a(given, "partialcp", "LabelSets"):
            given = given.to_mask()
        if not (is_array(given) or isinstance(given, np.ndarray)) or given.ndim not in (1, 2):
            raise InputError(f"{name} must be a Dask or NumPy array, not {brief(given)}")
        array = sized(given) if is_array(given) else da.from_array(given, -1, name=False)
        if len(array) != len(proba):
            raise InputError(
                f"got {len(proba)} rows of probabilities but {len(array)} of {name}; "
                "they pair by position"
            )
        blocks[name] = array.rechunk((sizes, -1)[: array.ndim]).to_delayed(False).ravel()
    read = partial(_read_blocks, list(blocks))
    by_partition = zip(sizes, *blocks.values(), strict=True)
    return [Partition(read, tuple(own), size) for size, *own in by_partition]


def _read_blocks(names: list[str], *blocks: Any) -> Iterator[Batch]:
    yield Batch(**dict(zip(names, blocks, strict=True)))


def of_table(data: Any, table: Table) -> list[Partition[Chunk]]:
    """The partitions of a Dask data frame, or of files that every worker can see."""
    if is_frame(data):
        return _of_frame(data, table)
    named = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(name, str | os.PathLike) for name in named):
        raise InputError(
            f"this takes a Dask array, a Dask data frame or paths, not {type(data).__name__}; "
            "rows in memory need no Dask"
        )
    # A worker has a working folder of its own.
    files = [file.absolute() for file in _paths.expand(named)]
    if (first := next(table.chunks(files), None)) is not None:
        first.numbers()  # The first file sets the order of the classes for all workers.
    return [partition for file in files for partition in _of_file(file, table)]


def _of_file(path: Path, table: Table) -> Iterator[Partition[Chunk]]:
    if _paths.reader(path) is not _columnar.read_parquet:
        yield Partition(partial(table.chunks, [path]))
        return
    starts, first = [0, *accumulate(_columnar.row_group_sizes(path))], 0
    for end in range(1, len(starts)):
        if (n_rows := starts[end] - starts[first]) >= _TASK_ROWS or end == len(starts) - 1:
            groups = range(first, end)
            pieces = partial(
                _columnar.read_parquet, path, table.layout, groups=groups, first_row=starts[first]
            )
            yield Partition(partial(table.read, pieces, path), n_rows=n_rows)
            first = end


def _of_frame(frame: Any, table: Table) -> list[Partition[Chunk]]:
    names = {str(name): name for name in frame.columns.tolist()}
    if table.header is None and not (columns := resolve(list(names), table.layout)).packed:
        # Arrow's column names are text, but a class that is a number should stay one.
        table.header = Classes(len(columns.numbers), tuple(map(names.get, columns.numbers)))
        table.layout = replace(table.layout, expected=table.header)
    return [
        Partition(partial(_read_frame, table, f"partition {index}"), (part,))
        for index, part in enumerate(frame.to_delayed())
    ]


def _read_frame(table: Table, source: str, frame: Any) -> Iterator[Chunk]:
    def column(name: str) -> Any:
        values = frame.iloc[:, header.index(name)]
        try:
            array = pa.array(values)
        except pa.ArrowException as error:
            problem = f"the values have no common type ({error}); give all the same"
            raise InputError(problem, None, name, source) from None
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array

    def pieces(choose: Choose) -> Iterator[Piece]:
        needed = choose(header)
        if len(frame):
            yield Piece({name: column(name) for name in needed}, by_row(source, 0))

    header = [*map(str, frame.columns)]
    return table.read(pieces, source)
