"""A hook for MkDocs: the pages that are made from the README, the docstrings and the commands."""

import importlib
import re
from collections.abc import Iterator
from pathlib import Path

import typer
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

from partialcp._cli import app

ROOT = Path(__file__).parents[1]
MODULES = ["", ".io", ".dask", ".sklearn", ".torch", ".experiments"]


def from_root(name: str) -> str:
    """A page of the repository's root, with links as the site needs them."""
    text = (ROOT / name).read_text("utf-8").replace("](CONTRIBUTING.md", "](docs/contributing.md")
    return re.sub(r"\[([^]]*)\]\((?!http|docs/)[^)]*\)", r"\1", text).replace("](docs/", "](")


def api() -> Iterator[str]:
    yield "# Python API"
    for module in (f"partialcp{part}" for part in MODULES):
        yield f"## {module}"
        yield from (f"::: {module}.{name}" for name in importlib.import_module(module).__all__)


def commands() -> Iterator[str]:
    yield "# Command line"
    for name, command in typer.main.get_command(app).commands.items():
        context = command.context_class(command, info_name=f"partialcp {name}", terminal_width=80)
        yield f"## {name}\n\n```text\n{command.get_help(context)}\n```"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name, content in {
        "index.md": from_root("README.md"),
        "contributing.md": from_root("CONTRIBUTING.md"),
        "api.md": "\n\n".join(api()),
        "commands.md": "\n\n".join(commands()),
    }.items():
        files.append(File.generated(config, name, content=content))
    return files
