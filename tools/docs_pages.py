"""A hook for MkDocs: the pages that are made from the README, the docstrings and the commands."""

import importlib
import re
from collections.abc import Iterator
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

import partialcp
from partialcp._cli import program

ROOT = Path(__file__).parents[1]
#: The public names of `partialcp` itself, by task.
TASKS = {
    "Calibrate and predict": "calibrate Calibration Guarantee load",
    "Describe labels and outputs": "Votes LabelSets TopK from_logprobs",
    "Have an expert check rows": "Verification",
    "Guess labels": "aggregate BestLabels",
    "Certify labels": "Audit calibrate_gate Gate CertifiedLabels",
    "Measure": "evaluate Evaluation Slice GateEvaluation compare Comparison report Report",
    "Calibrate in chunks": "calibrate_chunks Batch Calibrator",
    "Errors and warnings": "InputError AssumptionError CalibrationWarning",
}
MODULES = {
    "Read files": "io",
    "Run on Dask": "dask",
    "Train with scikit-learn": "sklearn",
    "Train with PyTorch": "torch",
    "Reproduce the paper": "experiments",
}


def from_root(name: str) -> str:
    """A page of the repository's root, with links as the site needs them."""
    text = (ROOT / name).read_text("utf-8")
    text = re.sub(r"\]\((CONTRIBUTING|CHANGELOG)", lambda link: f"](docs/{link[1].lower()}", text)
    return re.sub(r"\[([^]]*)\]\((?!http|docs/)[^)]*\)", r"\1", text).replace("](docs/", "](")


def api() -> Iterator[str]:
    yield "# Python API"
    if unplaced := {*partialcp.__all__} - {*" ".join(TASKS.values()).split()}:
        raise ValueError(f"add {sorted(unplaced)} to TASKS")
    for title, names in TASKS.items():
        yield f"## {title}"
        yield from (f"::: partialcp.{name}" for name in names.split())
    for title, part in MODULES.items():
        yield f"## {title}"
        names = importlib.import_module(f"partialcp.{part}").__all__
        yield from (f"::: partialcp.{part}.{name}" for name in names)


def commands() -> Iterator[str]:
    yield "# Command line"
    for name in program.list_commands(None):
        command = program.get_command(None, name)
        context = command.context_class(command, info_name=f"partialcp {name}", terminal_width=80)
        yield f"## {name}\n\n```text\n{command.get_help(context)}\n```"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name, content in {
        "index.md": from_root("README.md"),
        "contributing.md": from_root("CONTRIBUTING.md"),
        "changelog.md": from_root("CHANGELOG.md"),
        "api.md": "\n\n".join(api()),
        "commands.md": "\n\n".join(commands()),
    }.items():
        files.append(File.generated(config, name, content=content))
    return files
