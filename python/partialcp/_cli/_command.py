"""What all commands share: groups of options, and how errors and results are shown."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import io
import json
import math
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import typer

from partialcp._errors import AssumptionError, CalibrationWarning, InputError

_BAD_INPUT = 2
_KEYWORDS = (
    "logits|score|rule|classes|grid|randomized|p_values|miss_rate|ignore|encoding|proba|"
    "candidates|label|group|weights"
)
_MEND = re.compile(rf"""(?<![\w'"])({_KEYWORDS})=(?:True|"([\w-]+)"|([\d.e-]*))""")

_T = TypeVar("_T")


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Offers each field of a dataclass parameter as an option, and reports bad input."""
    groups = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        if dataclasses.is_dataclass(group := parameter.annotation) and isinstance(group, type):
            groups[name] = group
            flat += inspect.signature(group, eval_str=True).parameters.values()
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
        if (text := str(message)) not in shown:
            shown.add(text)
            print(f"warning: {as_flags(text)}", file=sys.stderr)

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
        text = as_flags(str(error))
        if isinstance(error, OSError) and error.strerror:
            text = ": ".join(filter(None, (str(error.filename or ""), error.strerror)))
        print(f"error: {text}", file=sys.stderr)
        raise typer.Exit(_BAD_INPUT) from None


def as_flags(message: str) -> str:
    """A message whose mends name flags in place of keywords."""

    def flag(match: re.Match[str]) -> str:
        return f"--{match[1].replace('_', '-')} {match[2] or match[3] or ''}".rstrip()

    return _MEND.sub(flag, message)


def print_json(result: dict[str, Any]) -> None:
    def strict(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strict(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [*map(strict, value)]
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(strict(result), default=str))


def refuse_overwriting(output: Path | None, inputs: Iterable[Path | None]) -> None:
    """Fails before the work, not after it."""
    if output is None:
        return
    if not output.parent.is_dir():
        raise InputError("there is no such folder; create it first", place=str(output.parent))
    if output.exists() and any(path and output.samefile(path) for path in inputs):
        raise InputError("this is also an input; name another output", place=str(output))


def with_progress(
    items: Iterable[_T], title: str, rows: Callable[[_T], int], total: int | None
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
        task = bar.add_task(title, total=total)
        for item in items:
            yield item
            bar.advance(task, rows(item))
