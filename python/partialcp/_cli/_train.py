"""`partialcp train`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from partialcp._cli._command import print_json, refuse_overwriting
from partialcp._cli._input import InputFiles
from partialcp._cli._options import ColumnFlags, Data, Device, Json, listed
from partialcp._inputs.classes import Classes, as_names
from partialcp._inputs.label_sets import LabelSets
from partialcp.io._batch import TableBatch
from partialcp.io._labels import discover
from partialcp.io._table import calibration_table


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
    columns: ColumnFlags,
    json: Json = False,
) -> None:
    """Train a model on features and candidate sets, for --model in the other commands.

    Every column without another role is a feature. The rows are held in memory. Keep other rows
    for calibration: rows that the model has seen void the guarantee.

    \b
    Examples:
      partialcp train train.csv -o model.safetensors
      partialcp calibrate cal.csv --model model.safetensors -o cal.json
      partialcp predict cal.json new.csv --model model.safetensors -o sets.csv
    """
    from partialcp.torch import _learner, _model_file

    recipe = _learner.Recipe(model, loss, epochs, members, learning_rate)
    table = calibration_table(**columns.keywords())
    table.expect_features(None)
    files = InputFiles(data, table)
    refuse_overwriting(output, files.all_files())
    batches = list(files.batches())
    if names := listed(classes):
        known = Classes(len(names), as_names(names))
    else:
        known = discover(_raw_labels(rows) for rows in batches)
    sets = LabelSets.from_mask(np.concatenate([_mask(b, known) for b in batches]), known.names)
    features = np.concatenate([rows.features() for rows in batches])
    ensemble, sizes = _learner.learn(features, sets, recipe, seed=seed, device=device)
    ensemble.features = table.header or ensemble.features
    _model_file.save(ensemble, output)
    if json:
        shape = {"n_rows": len(sets), "n_features": features.shape[1], "classes": sets.classes}
        print_json(shape | {"score": ensemble.best_score, "held_out_sizes": sizes})
        return
    print(f"rows        {len(sets):,}")
    print(f"features    {features.shape[1]:,}")
    print(f"classes     {known.count:,}")
    for score, size in sizes.items():
        chosen = " (chosen)" * (score == ensemble.best_score)
        print(f"mean size   {size:.2f} on held-out rows, with rule max and score {score}{chosen}")


def _raw_labels(rows: TableBatch) -> object:
    [name] = rows.roles.columns.get("candidates") or rows.roles.columns["label"]
    return rows.raw.columns[name]


def _mask(rows: TableBatch, classes: Classes) -> np.ndarray:
    from partialcp.torch._data import require_members

    sets = rows.candidates(classes) or rows.labels(classes)
    assert sets is not None  # The table requires one or the other.
    with rows.placed():
        require_members(sets.sizes)
    return sets.to_mask()
