"""Runs tasks side by side, and gives their results in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import chain
from queue import SimpleQueue
from threading import Event
from typing import Any, NamedTuple, TypeAlias, TypeVar

from partialcp import _core
from partialcp._errors import redirected_warnings, warn

#: Each thread holds a task's rows, and all share Python's lock.
_MOST_THREADS = 8
_FEW_RESULTS = 3
_END: Any = object()

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
#: A task's results and steps, and then `_END`.
_Outbox: TypeAlias = "SimpleQueue[Any]"
_outbox: ContextVar[_Outbox | None] = ContextVar("outbox", default=None)


class _Step(NamedTuple):
    """What a task leaves to the thread that uses its results."""

    run: Callable[[], None]


def in_order(tasks: Iterable[Iterable[_Result]], threads: int | None = None) -> Iterator[_Result]:
    """Yields what `chain(*tasks)` would, with its warnings and its first error.

    A task does its work as it is iterated, on one thread. The first result is made and used before
    any other is begun, so it may settle what the others share, such as the classes.
    """
    n_threads = _count(threads)
    later = iter(tasks)
    for task in later:
        results = iter(task)
        if n_threads == 1:
            yield from results
            continue
        first = next(results, _END)
        if first is not _END:
            yield first
            yield from _side_by_side(chain([results], later), n_threads, are_large=False)


def in_turn(step: Callable[[], None]) -> None:
    """Runs a step that depends on those of earlier tasks: once this task's results are due."""
    outbox = _outbox.get()
    if outbox is None:
        step()
    else:
        outbox.put(_Step(step))


def _side_by_side(
    tasks: Iterator[Iterable[_Result]], n_threads: int, are_large: bool
) -> Iterator[_Result]:
    """One thread takes the tasks in turn, which may mean reading a file, and others run them.

    Each has one task under way, and a second if tasks give few results, unless those `are_large`.
    """
    stopped = Event()
    with _pool(1) as taker, _pool(n_threads, _core.use_one_thread) as workers:

        def start() -> tuple[_Outbox, Future[bool]]:
            outbox: _Outbox = SimpleQueue()
            taken = taker.submit(_next, tasks, outbox)
            return outbox, workers.submit(_run, taken, outbox, stopped)

        coming = deque(start() for _ in range(n_threads))
        try:
            while True:
                n_results = yield from _results_in(coming[0][0])
                # In a variable, a failed task would make a cycle that keeps its file open.
                if not coming.popleft()[1].result():
                    return
                is_small = n_results <= _FEW_RESULTS and not are_large
                while len(coming) < (2 * n_threads if is_small else n_threads):
                    coming.append(start())
        finally:
            stopped.set()
            coming.clear()


def _results_in(outbox: _Outbox) -> Generator[Any, None, int]:
    """Yields a task's results, runs the steps between them, and returns how many there were."""
    n_results = 0
    while True:
        item = outbox.get()
        if item is _END:
            return n_results
        if isinstance(item, _Step):
            item.run()
        else:
            n_results += 1
            yield item


def _run(taken: Future[Any], outbox: _Outbox, stopped: Event) -> bool:
    """Returns whether there was a task. It never waits for its results to be used."""
    try:
        task = taken.result()
        if task is _END:
            return False
        results = iter(task)
        while not stopped.is_set():
            result = _next(results, outbox)
            if result is _END:
                break
            outbox.put(result)
        return True
    finally:
        del taken  # It may hold an error, whose traceback holds this frame.
        outbox.put(_END)


def _next(items: Iterator[Any], outbox: _Outbox) -> Any:
    """Makes the next item, or `_END`. Its steps and warnings go to the outbox."""
    token = _outbox.set(outbox)
    try:
        with redirected_warnings(lambda message: in_turn(partial(warn, message))):
            return next(items, _END)
    finally:
        _outbox.reset(token)


def in_parallel(
    function: Callable[[_Item], _Result],
    items: Iterable[_Item],
    threads: int | None = None,
    *,
    are_large: bool = False,
) -> Iterator[_Result]:
    """Yields what `map` would. Items that `are_large` start at once, and one for each thread."""
    tasks = (map(function, [item]) for item in items)
    n_threads = _count(threads)
    if are_large and n_threads > 1:
        return _side_by_side(tasks, n_threads, are_large)
    return in_order(tasks, threads)


def _count(threads: int | None) -> int:
    return threads or min(_core.count_cores(), _MOST_THREADS)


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
