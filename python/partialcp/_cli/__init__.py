"""The `partialcp` command."""

from __future__ import annotations

from typing import Annotated

import typer

import partialcp
from partialcp._cli._calibrate import calibrate
from partialcp._cli._command import command
from partialcp._cli._compare import compare
from partialcp._cli._demo import demo
from partialcp._cli._evaluate import evaluate
from partialcp._cli._predict import predict
from partialcp._cli._report import report
from partialcp._cli._reproduce import reproduce
from partialcp._cli._train import train
from partialcp._cli._verify import verify

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _function in (demo, calibrate, verify, predict, evaluate, report, compare, train, reproduce):
    app.command()(command(_function))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"partialcp {partialcp.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Prediction sets that cover the true label, calibrated on candidate sets.

    \b
    Examples:
      partialcp demo
      partialcp calibrate cal.csv --alpha 0.1 -o cal.json
      partialcp predict cal.json test.parquet -o sets.parquet
    """


def main() -> None:
    app(prog_name="partialcp")
