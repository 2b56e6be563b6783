"""Dask arrays, data frames and files, each as a list of partitions that workers can read."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Generic, TypeVar

import dask
import numpy as np

from partialcp._cluster import frames
from partialcp._errors import InputError, brief, require
from partialcp._inputs.arrays import is_a
from partialcp._inputs.batch import Batch
from partialcp._inputs.votes import Votes
from partialcp.io._batch import TableBatch
from partialcp.io._columnar import ParquetReader
from partialcp.io._files import File
from partialcp.io._formats import reader_of
from partialcp.io._reader import TableReader
from partialcp.io._table import Table

_LOCAL = ("threads", "processes", "sync", "synchronous", "single-threaded")
_CONNECT_SECONDS = 10
# A task of fewer rows costs the scheduler more than it costs a worker.
_TASK_ROWS = 1 << 21
# The tasks of Dask's shuffles on disk and between workers, which keep rows as they arrive.
_SHUFFLE = re.compile("diskshuffle|shuffle-transfer|hash-join-transfer")

_Item = TypeVar("_Item", Batch, TableBatch)


def task(function: Callable[..., Any], *fixed: Any) -> Callable[..., Any]:
    """A delayed `function`. Dask would take its `fixed` arguments apart if it saw them."""
    delayed: Callable[..., Any] = dask.delayed(partial(function, *fixed), pure=False)
    return delayed


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """What `dask.compute` takes as its scheduler. An address is connected to for the block."""
    if not isinstance(scheduler, str) or scheduler in _LOCAL:
        yield scheduler
        return
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {scheduler!r} ({error}); check the address"
        ) from None
    with client:
        yield client


@dataclass(frozen=True)
class Partition(Generic[_Item]):
    #: Called on a worker, with the computed `inputs`.
    read: Callable[..., Iterator[_Item]]
    inputs: tuple[Any, ...] = ()
    n_rows: int | None = None


def as_batches(items: Iterable[Batch | TableBatch]) -> Iterator[Batch]:
    """Converts what a partition holds."""
    return (item.batch("candidates") if isinstance(item, TableBatch) else item for item in items)


def is_array(data: Any) -> bool:
    return is_a(data, "dask.array", "Array")


def is_frame(data: Any) -> bool:
    return is_a(data, "dask.dataframe", "DataFrame")


def partition_starts(
    partitions: Sequence[Partition[Any]], scheduler: Any, needed: bool
) -> list[int]:
    """Where each partition starts, and then the total. Rows are counted only if it is `needed`."""
    if not needed and any(part.n_rows is None for part in partitions):
        return [0] * (len(partitions) + 1)
    sizes = [
        task(_count, part.read)(*part.inputs) if part.n_rows is None else part.n_rows
        for part in partitions
    ]
    return [0, *accumulate(dask.compute(*sizes, scheduler=scheduler))]


def _count(read: Callable[..., Iterator[TableBatch]], *inputs: Any) -> int:
    return sum(batch.n_rows for batch in read(*inputs))


def array_partitions(proba: Any, scheduler: Any, **fields: Any) -> list[Partition[Batch]]:
    """`fields` are those of a `Batch`: Dask collections in any chunks, or rows in memory."""
    if proba.ndim != 2:
        raise InputError(f"proba must be a matrix of rows by classes, but has shape {proba.shape}")
    require_fixed_order(proba, *(each for each in fields.values() if each is not None))
    proba = _sized(proba, scheduler)
    sizes = proba.chunks[0]
    given = {name: each for name, each in {"proba": proba, **fields}.items() if each is not None}
    for name, votes in given.items():
        if isinstance(votes, Votes) and votes._ids is not None and "ids" in given:
            given[name] = votes.reindex(*dask.compute(given["ids"], scheduler=scheduler))
    blocks = [_blocks(name, each, sizes, scheduler) for name, each in given.items()]
    read = partial(_read_blocks, list(given))
    return [Partition(read, tuple(own), size) for size, *own in zip(sizes, *blocks, strict=True)]


def require_fixed_order(*paired: Any) -> None:
    """Refuses inputs that pair by position, unless each comes from the very same shuffles."""
    graphs = (each.__dask_graph__() if dask.is_dask_collection(each) else () for each in paired)
    names = ({str(key[0]) for key in graph if isinstance(key, tuple)} for graph in graphs)
    if len({frozenset(filter(_SHUFFLE.search, each)) for each in names}) > 1:
        raise InputError(
            "these rows pair by position, but some come from a merge or a shuffle, which orders "
            "them anew each time; pass the data frame itself, or persist it before you split it"
        )


def _sized(array: Any, scheduler: Any) -> Any:
    if not any(map(math.isnan, array.shape)):
        return array
    with dask.config.set(scheduler=scheduler or dask.config.get("scheduler", None)):
        return array.copy().compute_chunk_sizes()


def _blocks(name: str, given: Any, sizes: tuple[int, ...], scheduler: Any) -> list[Any]:
    """The rows in delayed blocks of these sizes, which keep the names of their columns."""
    header = given.columns if is_frame(given) else None
    if is_a(given, "dask.dataframe", "DataFrame", "Series"):
        given = given.to_dask_array()
    given = _sized(given, scheduler) if is_array(given) else given
    in_pandas = is_a(given, "pandas", "DataFrame", "Series")
    if not (in_pandas or is_a(given, "partialcp", "LabelSets", "Votes")) and not (
        (is_array(given) or isinstance(given, np.ndarray)) and given.ndim in (1, 2)
    ):
        raise InputError(f"{name} must be a Dask or NumPy array, not {brief(given)}")
    if len(given) != sum(sizes):
        raise InputError(
            f"got {sum(sizes)} rows of probabilities but {len(given)} of {name}; "
            "they pair by position"
        )
    if not is_array(given):
        rows = given.iloc if in_pandas else given
        ends = pairwise([0, *accumulate(sizes)])
        return [dask.delayed(rows[start:end], traverse=False) for start, end in ends]
    blocks = list(given.rechunk((sizes, -1)[: given.ndim]).to_delayed(False).ravel())
    return blocks if header is None else list(map(task(frames.with_header, header), blocks))


def _read_blocks(names: list[str], *blocks: Any) -> Iterator[Batch]:
    yield Batch(**dict(zip(names, blocks, strict=True)))


def table_partitions(table: Table, reader: TableReader) -> list[Partition[TableBatch]]:
    """Returns the partitions of a Dask data frame, or of files that every worker can read."""
    if table._frame is not None:
        frames.keep_class_names(table._frame, reader)
        return [
            Partition(partial(frames.read, reader, f"partition {index}"), (part,))
            for index, part in enumerate(table._frame.to_delayed())
        ]
    return [partition for file in table._files for partition in _of_file(file, reader)]


def _of_file(file: File, reader: TableReader) -> Iterator[Partition[TableBatch]]:
    """Each is read on one thread, since Dask already keeps every core busy."""
    if reader_of(file) is not ParquetReader:
        yield Partition(partial(reader.batches, [file], threads=1))
        return
    sizes = ParquetReader(file, reader.layout).group_sizes
    first = 0
    n_rows = 0
    for end, size in enumerate(sizes, 1):
        n_rows += size
        if n_rows >= _TASK_ROWS or end == len(sizes):
            opening = partial(ParquetReader, file, reader.layout, range(first, end))
            read = partial(reader.read, opening, file.name, file.partition, threads=1)
            yield Partition(read, n_rows=n_rows)
            first = end
            n_rows = 0
