"""`partialcp train`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import numpy as np

from partialcp._checks import one_of
from partialcp._cli._command import Option, print_json, refuse_overwriting
from partialcp._cli._input import InputFiles
from partialcp._cli._options import ColumnFlags, Data, Device, Json, Unlabelled, listed
from partialcp._errors import InputError
from partialcp._inputs.candidates import as_sets
from partialcp._inputs.classes import Classes, as_names
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.votes import Votes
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
    from partialcp._training.targets import as_targets, refuse_abstentions
    from partialcp.torch import _learner, _model_file

    recipe = _learner.Recipe(model, loss, epochs, members, learning_rate)
    fills = one_of(unlabelled, ("refuse", "any"), "choice for unlabelled") == "any"
    files = InputFiles(data, calibration_table, **columns.keywords())
    files.table.expect_features(None)
    refuse_overwriting(output, files.all_files())
    known = Classes(len(names), as_names(names)) if (names := listed(classes)) else None
    if known is None and (columns.taxonomy or files.table.layout.candidates_role != "candidates"):
        raise InputError("these labels need not mention every class; name them with --classes")
    if files.annotations is not None:
        files.classes = known = known or files.annotations.classes()
        files.annotated_only = True
    batches = list(files.batches())
    known = known or discover(map(_raw_labels, batches), files.table.layout)
    refuse_abstentions(() if names else known.labels)
    sets = _targets(batches, known, fills)
    features = np.concatenate([rows.features() for rows in batches])
    targets = as_targets(sets, known)
    ensemble, sizes = _learner.learn(features, targets, recipe, seed=seed, device=device)
    ensemble.features = files.table.header or ensemble.features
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


def _targets(batches: list[TableBatch], classes: Classes, fills: bool) -> LabelSets | Votes:
    """Returns votes where the rows have any, so that their counts weigh the candidates."""
    from partialcp._training.targets import require_members

    parts, counted = [], False
    for rows in batches:
        given = rows.candidates_or_labels(classes)
        if isinstance(given, Votes):
            counted = True
            cells = given._aligned(classes).to_counts()
        else:
            cells = LabelSets._of(as_sets(given, classes), classes).to_mask()
        parts.append(cells + (fills & ~cells.any(axis=1, keepdims=True)))
        with rows.placed():
            require_members(np.count_nonzero(parts[-1], axis=1))
    wrap = Votes.from_counts if counted else LabelSets.from_mask
    return wrap(np.concatenate(parts), classes=classes.names)
