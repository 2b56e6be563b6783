"""What all commands share: groups of options, and how errors and results are shown."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import io
import json
import math
import os
import shlex
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import typer

from partialcp._atomic import Location, is_remote
from partialcp._errors import (
    AssumptionError,
    CalibrationWarning,
    InputError,
    Mend,
    Message,
    Wording,
    message_of,
)
from partialcp.io._files import File

_BAD_INPUT = 2
#: The keywords whose flags are spelt otherwise.
_FLAGS = {"ids": "id", "groups": "group", "labels": "label", "rules": "rule"}

_T = TypeVar("_T")


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Offers each field of a dataclass parameter as an option, and reports bad input."""
    groups = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        if dataclasses.is_dataclass(group := parameter.annotation) and isinstance(group, type):
            groups[name] = group
            hints, own = get_type_hints(group, include_extras=True), inspect.signature(group)
            flat += [each.replace(annotation=hints[key]) for key, each in own.parameters.items()]
        else:
            flat.append(parameter)

    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(*(given.pop(field.name) for field in dataclasses.fields(group)))
        _reporting(functools.partial(function, **given))

    run.__name__, run.__doc__ = function.__name__, function.__doc__
    run.__annotations__ = {each.name: each.annotation for each in flat}
    keywords = [each.replace(kind=each.KEYWORD_ONLY) for each in flat]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    return run


def _reporting(run: Callable[[], None]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    shown = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if (
            text := as_flags(message if isinstance(message, str) else message_of(message))
        ) not in shown:
            shown.add(text)
            print(f"warning: {text}", file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", CalibrationWarning)
            warnings.showwarning = show
            run()
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has what it wanted; keep Python from failing again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(1) from None
    except (InputError, AssumptionError, ImportError, OSError) as error:
        text = as_flags(message_of(error))
        if isinstance(error, OSError) and error.strerror:
            text = ": ".join(filter(None, (str(error.filename or ""), error.strerror)))
        print(f"error: {text}", file=sys.stderr)
        raise typer.Exit(_BAD_INPUT) from None


def flag(keyword: str) -> str:
    return f"--{_FLAGS.get(keyword, keyword).replace('_', '-')}"


def as_flags(message: str) -> str:
    """The text, with its mends as a command would make them."""
    return message.worded(_in_shell) if isinstance(message, Message) else message


def _in_shell(mend: Mend) -> str:
    if isinstance(mend, Wording):
        return mend.shell
    if isinstance(mend.value, bool):
        return flag(mend.name if mend.value else f"no_{mend.name}")
    return flag(mend.name) + ("" if mend.value is None else f" {shlex.quote(str(mend.value))}")


def print_json(result: dict[str, Any]) -> None:
    def strict(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strict(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [*map(strict, value)]
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(strict(result), default=str))


def refuse_overwriting(output: Location | None, inputs: Iterable[File | Location | None]) -> None:
    """Fails before the work, not after it."""
    if output is None:
        return
    if not is_remote(output) and not (folder := Path(output).parent).is_dir():
        raise InputError("there is no such folder; create it first", place=str(folder))
    target = File.at(output)
    read = (each if isinstance(each, File) else File.at(each) for each in inputs if each)
    if target.identity() in map(File.identity, read):
        raise InputError("this is also an input; name another output", place=target.name)


def with_progress(
    items: Iterable[_T], title: str, rows: Callable[[_T], int], total: Callable[[], int | None]
) -> Iterator[_T]:
    """Counts rows on a terminal's stderr."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich import console, progress

    columns = (progress.BarColumn(), "{task.completed:,} rows", progress.TimeElapsedColumn())
    terminal = console.Console(stderr=True)
    with progress.Progress(
        title, *columns, console=terminal, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(title, total=total())
        for item in items:
            yield item
            bar.advance(task, rows(item))
