"""Runs tasks side by side, and gives their results in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from queue import SimpleQueue
from threading import Event
from typing import Any, TypeVar

from partialcp import _core
from partialcp._errors import collected_warnings, warn

#: Each thread holds a task's rows, and all share Python's lock.
_MOST_THREADS = 8
_FEW_RESULTS = 3
_END: Any = object()

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
#: A task's results, each with its warnings, and then `_END`.
_Results = SimpleQueue[tuple[Any, list[str]]]
#: The next task, if there is one, and the warnings that came of finding it.
_Taken = tuple[Iterable[Any] | None, dict[str, None]]


def in_order(
    tasks: Iterable[Iterable[_Result]], threads: int | None = None, *, are_large: bool = False
) -> Iterator[_Result]:
    """Yields what `chain(*tasks)` would, with its warnings and its first error.

    A task does its work as it is iterated, on one thread. The first result is made and used before
    any other is begun, so it may settle what the others share, such as the classes.

    Each thread has one task under way. It has a second if tasks give few results, unless those
    `are_large`.
    """
    n_threads = threads or min(_core.count_cores(), _MOST_THREADS)
    later = iter(tasks)
    for task in later:
        results = iter(task)
        if n_threads == 1:
            yield from results
            continue
        first = next(results, _END)
        if first is not _END:
            yield first
            yield from _side_by_side(chain([results], later), n_threads, are_large)


def _side_by_side(
    tasks: Iterator[Iterable[_Result]], n_threads: int, are_large: bool
) -> Iterator[_Result]:
    """One thread takes the tasks in turn, which may mean reading a file, and others run them."""
    stopped = Event()
    with _pool(1) as taker, _pool(n_threads, _core.use_one_thread) as workers:

        def start() -> tuple[Future[bool], _Results]:
            results = _Results()
            return workers.submit(_run, taker.submit(_take, tasks), results, stopped), results

        coming = deque(start() for _ in range(n_threads))
        try:
            while True:
                running, results = coming.popleft()
                n_results = 0
                for result, warnings in iter(results.get, _END):
                    for message in warnings:
                        warn(message)
                    yield result
                    n_results += 1
                if not running.result():
                    return
                is_small = n_results <= _FEW_RESULTS and not are_large
                while len(coming) < (2 * n_threads if is_small else n_threads):
                    coming.append(start())
        finally:
            stopped.set()


def _take(tasks: Iterator[Iterable[Any]]) -> _Taken:
    with collected_warnings() as warnings:
        return next(tasks, None), warnings


def _run(taken: Future[_Taken], results: _Results, stopped: Event) -> bool:
    """Returns whether there was a task. It never waits for its results to be used."""
    try:
        task, earlier_warnings = taken.result()
        if task is None:
            return False
        with collected_warnings() as warnings:
            warnings.update(earlier_warnings)
            for result in task:
                results.put((result, list(warnings)))
                warnings.clear()
                if stopped.is_set():
                    break
        return True
    finally:
        results.put(_END)


def in_parallel(
    function: Callable[[_Item], _Result],
    items: Iterable[_Item],
    threads: int | None = None,
    *,
    are_large: bool = False,
) -> Iterator[_Result]:
    """Yields what `map` would. Each item is a task of `in_order`."""
    return in_order((map(function, [item]) for item in items), threads, are_large=are_large)


@contextmanager
def _pool(count: int, prepare: Callable[[], None] | None = None) -> Iterator[ThreadPoolExecutor]:
    """Gives a generator a pool, whose threads end by themselves.

    The garbage collector may close the generator anywhere, even while `threading` holds a lock, so
    waiting for the threads could deadlock.
    """
    executor = ThreadPoolExecutor(count, initializer=prepare)
    try:
        yield executor
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
