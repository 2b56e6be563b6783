"""Making tasks, and choosing where they run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask

from partialcp._errors import InputError, require

_LOCAL = ("threads", "processes", "sync", "synchronous", "single-threaded")
_CONNECT_SECONDS = 10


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
