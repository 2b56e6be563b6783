"""The `partialcp` command."""

from __future__ import annotations

import ctypes
import gc
import os
import platform
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import click

import partialcp
from partialcp import _core
from partialcp._atomic import redacted
from partialcp._cli._command import Command

#: In the order of the help. The command `name` is the function `name` of the module `_name`.
_COMMANDS = ["demo", "calibrate", "predict", "aggregate", "verify", "audit", "gate"]
_COMMANDS += ["evaluate", "report", "compare", "train", "reproduce"]
#: The option of glibc's `mallopt` that limits its heaps. By default each thread gets its own.
_M_ARENA_MAX = -8


@cache
def _imported(name: str) -> Command:
    return Command(getattr(import_module(f"{__name__}._{name}"), name))


class _Program(click.Group):
    """Imports a command when it is asked for, so that none starts more slowly for the others."""

    def list_commands(self, ctx: object) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: object, cmd_name: str) -> Command | None:
        return _imported(cmd_name) if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(n, _imported(n).get_short_help_str(200)) for n in _COMMANDS])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:  # It quotes what was typed.
            raise click.UsageError(redacted(error.format_message()), error.ctx) from None


@click.group(
    "partialcp",
    _Program,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(partialcp.__version__, message="%(prog)s %(version)s")
def program() -> None:
    """Prediction sets and certified labels, from candidate sets and annotators' votes.

    \b
    Examples:
      partialcp demo
      partialcp calibrate cal.csv --alpha 0.1 -o cal.json
      partialcp predict cal.json test.parquet -o sets.parquet
    """


class _NoPandas:
    """Makes `import pandas` fail."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _share_heaps() -> None:
    """Lets one thread use the memory that another has freed, since fresh memory is slow to fill."""
    # Arrow's own allocator holds on to some 80 MB more, and is no faster here.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    has_glibc = sys.platform == "linux" and platform.libc_ver()[0] == "glibc"
    if has_glibc and "MALLOC_ARENA_MAX" not in os.environ:
        # With fewer heaps than cores, threads would wait for each other.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, _core.count_cores())


def main() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # It was closed, so nobody wants what is written there.
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
    _share_heaps()
    # OpenBLAS's idle threads would spin for a tenth of a second once NumPy has started them.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    gc.disable()  # Imports make many objects, and no garbage.
    name = "".join(sys.argv[1:2])
    if name in _COMMANDS:
        _imported(name)
        if not any(argument.startswith("--scheduler") for argument in sys.argv):
            # At its first array PyArrow tries to import pandas, which would double the start.
            finder = _NoPandas()
            sys.meta_path.insert(0, finder)
            import_module("pyarrow").array([])
            sys.meta_path.remove(finder)
    gc.freeze()
    gc.enable()
    program(prog_name="partialcp")
