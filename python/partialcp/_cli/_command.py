"""What all commands share: how a function becomes one, and how errors and results are shown."""

from __future__ import annotations

import dataclasses
import inspect
import io
import json
import logging
import math
import os
import shlex
import sys
import textwrap
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import click

from partialcp._atomic import redacted, shown
from partialcp._errors import (
    NOTES,
    AssumptionError,
    CalibrationWarning,
    Fix,
    InputError,
    Message,
    Wording,
    message_of,
)

if TYPE_CHECKING:
    from partialcp import Guarantee

_Function = TypeVar("_Function", bound=Callable[..., None])

_BAD_INPUT = 2
#: The keywords whose flags are spelt otherwise.
_FLAGS = {"ids": "id", "groups": "group", "labels": "label", "rules": "rule"}
METAVARS: dict[type, str] = {float: "NUMBER", int: "N", list: "A,B,...", dict: "FILE"}


class Section(Enum):
    """The headings of a command's help, in order. An option without one is among the first."""

    ARGUMENTS = "Arguments"
    MAIN = "Options"
    ANNOTATIONS = "Annotators' answers"
    COLUMNS = "Which column is which"
    OUTPUTS = "The model's outputs and classes"
    GUARANTEE = "What the sets promise"
    SCORE = "How labels are scored"
    RUNNING = "Files, checks and speed"


class Option:
    """Makes a parameter a flag, as in `Annotated[int, Option(help=...)]`."""

    def __init__(
        self,
        *flags: str,
        help: str = "",
        metavar: str | None = None,
        min: int | None = None,
        section: Section = Section.MAIN,
    ) -> None:
        self.flags = flags
        self.help = help
        self.metavar = metavar
        self.min = min
        self.section = section


class Argument(Option):
    """Makes a parameter positional."""


def _parameter(name: str, kind: Any, about: Option, default: Any) -> click.Parameter:
    if get_origin(kind) is not list and get_args(kind):
        kind = get_args(kind)[0]  # Of a type or None.
    is_list = get_origin(kind) is list
    if is_list:
        [kind] = get_args(kind)
    settings: dict[str, Any] = {"type": kind if about.min is None else click.IntRange(about.min)}
    if default is inspect.Parameter.empty:
        settings["required"] = True
    else:
        settings["required"] = False
        settings["default"] = default
    if isinstance(about, Argument):
        return click.Argument([name], nargs=-1 if is_list else 1, metavar=about.metavar, **settings)
    word = name.replace("_", "-")
    if kind is bool:
        usual_flag = f"--{word}/--no-{word}"
        settings["is_flag"] = True
    else:
        usual_flag = f"--{word}"
        settings["multiple"] = is_list
    flags = about.flags or [usual_flag]
    metavar = about.metavar or METAVARS.get(kind)
    return click.Option(
        [name, *flags], show_default=True, metavar=metavar, help=about.help, **settings
    )


def refusing(*names: str) -> Callable[[_Function], _Function]:
    """Leaves out of a command's help the shared flags that it always refuses, with a reason."""

    def mark(function: _Function) -> _Function:
        vars(function)["refused"] = names
        return function

    return mark


class Command(click.Command):
    """Runs a function, of whose dataclass parameters each field is offered as an option."""

    def __init__(self, function: Callable[..., None]) -> None:
        super().__init__(function.__name__, help=function.__doc__, callback=self._run)
        self._function = function
        self._groups = {}
        self._about = {}
        for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
            hints = {name: parameter.annotation}
            defaults = {name: parameter.default}
            group = parameter.annotation
            if isinstance(group, type) and dataclasses.is_dataclass(group):
                hints = get_type_hints(group, include_extras=True)
                self._groups[name] = group
                defaults = {field.name: field.default for field in dataclasses.fields(group)}
            for key, default in defaults.items():
                kind, about = get_args(hints[key])
                self._about[key] = about
                self.params.append(_parameter(key, kind, about, default))
        for option in self.params:
            if isinstance(option, click.Option):
                option.hidden = option.name in getattr(function, "refused", ())

    def _run(self, **given: Any) -> None:
        for name, value in given.items():
            if isinstance(value, tuple):
                given[name] = list(value) or None
        with _reporting():
            for name, group in self._groups.items():
                given[name] = group(*(given.pop(each.name) for each in dataclasses.fields(group)))
            self._function(**given)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuses a repeated flag that takes one value, of which the parser would keep the last."""
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for parameter, count in Counter(given).items():
            if count > 1 and not parameter.multiple:
                ctx.fail(f"{parameter.opts[0]} is given {count} times; give it once.")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Lists the options by purpose."""
        sections: dict[Section, list[tuple[str, str]]] = {section: [] for section in Section}
        for parameter in self.get_params(ctx):
            about = self._about.get(parameter.name or "", Option())
            if isinstance(about, Argument):
                sections[Section.ARGUMENTS].append((parameter.human_readable_name, about.help))
            elif record := parameter.get_help_record(ctx):
                sections[about.section].append(record)
        for section in filter(sections.get, Section):
            with formatter.section(section.value):
                formatter.write_dl(sections[section], col_max=24)


@contextmanager
def _reporting() -> Iterator[None]:
    """Shows each distinct warning once, and bad input as one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    told = set()

    def show_once(kind: Literal["note", "warning"], message: str) -> None:
        text = as_flags(message)
        if text not in told:
            told.add(text)
            tell(kind, text)

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        show_once("warning", message if isinstance(message, str) else message_of(message))

    try:
        with warnings.catch_warnings(), listening(NOTES, partial(show_once, "note")):
            warnings.simplefilter("always", CalibrationWarning)
            warnings.showwarning = show_warning
            yield
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has what it wanted; keep Python from failing again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(1) from None
    except (InputError, AssumptionError, ImportError, OSError) as error:
        text = as_flags(message_of(error))
        if isinstance(error, OSError) and error.strerror:
            text = ": ".join(filter(None, (str(error.filename or ""), error.strerror)))
        tell("error", text)
        raise SystemExit(_BAD_INPUT) from None
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "can't start new thread" not in str(error):
            raise
        lacking = "memory" if isinstance(error, MemoryError) else "another thread"
        tell("error", f"the system refused {lacking}; raise its limits, or close other programs")
        raise SystemExit(_BAD_INPUT) from None


@contextmanager
def listening(logger: logging.Logger, take: Callable[[str], None]) -> Iterator[None]:
    """Hands `take` each message of a logger, and keeps them from any other."""

    def intercept(record: logging.LogRecord) -> bool:
        take(record.msg)
        return False

    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addFilter(intercept)
    try:
        yield
    finally:
        logger.removeFilter(intercept)
        logger.setLevel(level)


def tell(kind: Literal["note", "warning", "error"], message: str) -> None:
    """Prints one line on stderr. Every message passes here, so that none shows a secret."""
    print(f"{kind}: {redacted(as_flags(message))}", file=sys.stderr)


def given_flags() -> dict[str, str]:
    """Returns what was typed for the running command: each parameter's name, and its flag."""
    context = click.get_current_context()
    return {
        str(each.name): each.opts[0] if isinstance(each, click.Option) else "DATA"
        for each in context.command.params
        if context.get_parameter_source(str(each.name)) is click.core.ParameterSource.COMMANDLINE
        and context.params[str(each.name)] != ()  # To click 8.2, no DATA is an empty one.
    }


def flag(keyword: str) -> str:
    return f"--{_FLAGS.get(keyword, keyword).replace('_', '-')}"


def spelt_out(command: str, arguments: list[str], flags: dict[str, Any]) -> str:
    """Returns a command as one would type it. It is for passing on, so no URI keeps its keys."""
    words = ["partialcp", command, *arguments]
    for name, given in flags.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                words += [flag(name)] if value is True else [flag(name), str(value)]
    return shlex.join(map(shown, words))


def as_flags(message: str) -> str:
    """The text, with its suggested fixes as a command would make them."""
    return message.worded(_in_shell) if isinstance(message, Message) else message


def _in_shell(fix: Fix) -> str:
    if isinstance(fix, Wording):
        return fix.shell
    name = fix.in_shell or fix.name
    if isinstance(fix.value, bool):
        return flag(name if fix.value else f"no_{name}")
    return flag(name) if fix.value is None else f"{flag(name)} {shlex.quote(str(fix.value))}"


def guarantee_lines(guarantee: Guarantee) -> str:
    text = f"guarantee  {guarantee.status}: {as_flags(guarantee.text)}"
    return textwrap.fill(text, 80, subsequent_indent=" " * 11, break_on_hyphens=False)


def print_json(result: dict[str, Any]) -> None:
    def strict(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strict(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(strict, value))
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(strict(result), default=str))
