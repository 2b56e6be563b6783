"""Errors and warnings."""

from __future__ import annotations

import importlib
import inspect
import logging
import warnings
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from types import ModuleType
from typing import Any, NamedTuple

#: What was matched, and what was left out. A command shows these, and Python at the level INFO.
NOTES = logging.getLogger("partialcp.notes")
#: How a table's sets could be smaller. It is worked out only if this logger would show it.
ADVICE = logging.getLogger("partialcp.advice")


class Keyword(NamedTuple):
    """A suggested fix: an argument to pass, with its value if only one will do."""

    name: str
    value: object = None
    #: The keyword that the command line has for it, if that is another.
    in_shell: str | None = None

    def __str__(self) -> str:
        value = f'"{self.value}"' if isinstance(self.value, str) else self.value
        return f"{self.name}={'' if value is None else value}"


class Wording(NamedTuple):
    """A suggested fix that is no keyword, in Python's words and in the command line's."""

    python: str
    shell: str

    def __str__(self) -> str:
        return self.python


Fix = Keyword | Wording


class Message(str):
    """Text for Python's users that keeps its fixes as data, for the command line to reword.

    Join messages with `Message(...)`: an f-string would keep the text alone.
    """

    parts: tuple[str | Fix, ...]

    def __new__(cls, *parts: str | Fix) -> Message:
        message = super().__new__(cls, "".join(map(str, parts)))
        nested = (part.parts if isinstance(part, Message) else (part,) for part in parts)
        message.parts = tuple(part for pieces in nested for part in pieces)
        return message

    def worded(self, word: Callable[[Fix], str]) -> str:
        return "".join(part if isinstance(part, str) else word(part) for part in self.parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, self.parts


class InputError(ValueError):
    """Bad input. The message names the place and the likely fix.

    Attributes:
        problem: The message without its place.
        row: The row, counted from 0 in the whole input, or None.
        column: The column's name if it has one, else its index, or None.
        place: Where the row lies in a file, such as `"cal.csv, line 7"`, or None.
    """

    # Pickles and tracebacks use the public path, so that private modules are free to move.
    __module__ = "partialcp"

    def __init__(
        self,
        problem: str,
        row: int | None = None,
        column: Hashable = None,
        place: str | None = None,
    ) -> None:
        super().__init__(problem, row, column, place)
        self.problem = problem
        self.row = row
        self.column = column
        self.place = place

    def __str__(self) -> str:
        return str(message_of(self))


def message_of(error: BaseException) -> Message:
    """Returns what an error or a warning says, with its place."""
    if not isinstance(error, InputError):
        said = error.args[0] if error.args else None
        return said if isinstance(said, Message) else Message(str(error))
    row = error.place or (None if error.row is None else f"row {error.row}")
    column = None if error.column is None else f"column {error.column!r}"
    where = ", ".join(filter(None, (row, column)))
    return Message(where and f"{where}: ", error.problem)


class AssumptionError(ValueError):
    """The data contradict an assumption of the guarantee. The message says how to go on."""

    __module__ = "partialcp"


class CalibrationWarning(UserWarning):
    """The result is right but cautious, as when too few rows give sets of every class."""

    __module__ = "partialcp"


_taker: ContextVar[Callable[[str], object] | None] = ContextVar("warnings", default=None)


@contextmanager
def redirected_warnings(take: Callable[[str], object]) -> Iterator[None]:
    """Hands this thread's warnings to a function."""
    token = _taker.set(take)
    try:
        yield
    finally:
        _taker.reset(token)


@contextmanager
def collected_warnings() -> Iterator[dict[str, None]]:
    """Holds back each distinct warning, so that it is given once, and where the user is."""
    held: dict[str, None] = {}
    with redirected_warnings(held.setdefault):
        yield held


def warn(message: str) -> None:
    """Warns at the nearest frame outside this package."""
    take = _taker.get()
    if take is not None:
        take(message)
        return
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] == "partialcp":
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, CalibrationWarning, stacklevel=level)


def preview(items: Collection[object], limit: int = 8) -> str:
    """Lists the first few items, for a message."""
    shown = ", ".join(map(brief, islice(items, limit)))
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def brief(item: object) -> str:
    text = repr(item)
    return text if len(text) <= 60 else f"{text[:57]}..."


def require(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module.split('.')[0]}; install partialcp[{extra}], "
            f'for example with `pip install ".[{extra}]"` in a checkout',
            name=module,
        ) from error
