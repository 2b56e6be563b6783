"""`partialcp train`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from partialcp._cli._command import Option, print_json
from partialcp._cli._options import ColumnFlags, Data, Device, Json, Unlabelled, listed
from partialcp.io._outputs import refuse_overwriting


def train(
    data: Data,
    *,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Where to save it, as safetensors.")
    ],
    model: Annotated[str, Option(help="mlp or linear.")] = "mlp",
    loss: Annotated[str, Option(help="proden, cc or optimistic.")] = "proden",
    epochs: Annotated[int | None, Option(help="By default, fewer for more rows.")] = None,
    members: Annotated[int, Option(help="The networks in the ensemble.")] = 5,
    learning_rate: Annotated[float | None, Option(help="Adam's first rate.")] = None,
    seed: Annotated[int, Option(help="The seed of all randomness.")] = 0,
    device: Device = None,
    classes: Annotated[
        str | None, Option(metavar="A,B,...", help="By default, all that the candidates mention.")
    ] = None,
    unlabelled: Unlabelled = "refuse",
    columns: ColumnFlags,
    json: Json = False,
) -> None:
    """Train a model on features and candidate sets.

    Other commands take it as --model. Every column without another role is a feature, and the rows
    are held in memory. Keep other rows for calibration: rows that the model has seen are refused.

    \b
    Examples:
      partialcp train train.csv -o model.safetensors
      partialcp calibrate cal.csv --model model.safetensors -o cal.json
      partialcp predict cal.json new.csv --model model.safetensors -o sets.csv
    """
    from partialcp.torch import train_table

    table = columns.table(data, classes=listed(classes))
    refuse_overwriting(output, [table, *columns.files])
    summary = train_table(
        table,
        columns.read_annotations(None, listed(classes)),
        output=output,
        model=model,
        loss=loss,
        epochs=epochs,
        members=members,
        learning_rate=learning_rate,
        seed=seed,
        device=device,
        unlabelled=unlabelled,
    )
    if json:
        print_json(summary)
        return
    print(f"rows        {summary['n_rows']:,}")
    print(f"features    {summary['n_features']:,}")
    print(f"classes     {len(summary['classes']):,}")
    for score, size in summary["held_out_sizes"].items():
        chosen = " (chosen)" if score == summary["score"] else ""
        print(f"mean size   {size:.2f} on held-out rows, with rule max and score {score}{chosen}")
