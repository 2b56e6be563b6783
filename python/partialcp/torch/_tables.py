"""Training on a `Table` of features, and the saved model that a table then takes."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from partialcp._checks import one_of
from partialcp._errors import InputError
from partialcp._inputs.batch import Batch
from partialcp._inputs.candidates import as_sets
from partialcp._inputs.classes import Classes, as_names
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.votes import Votes
from partialcp._training.targets import as_targets, refuse_abstentions, require_members
from partialcp.io._batch import TableBatch
from partialcp.io._labels import NAME_THE_CLASSES, discover
from partialcp.io._outputs import refuse_overwriting
from partialcp.io._reader import TableReader
from partialcp.io._rows import TableRows
from partialcp.io._table import Table
from partialcp.torch import _learner, _model_file
from partialcp.torch._ensemble import Ensemble


def train_table(
    table: Table,
    votes: Votes | None = None,
    *,
    output: str | os.PathLike[str],
    model: str = "mlp",
    loss: str = "proden",
    epochs: int | None = None,
    members: int = 5,
    learning_rate: float | None = None,
    seed: int = 0,
    device: str | None = None,
    classes: Any = None,
    unlabelled: str = "refuse",
) -> dict[str, Any]:
    """Trains an ensemble on a table's features and candidates, in memory, and saves it.

    Args:
        table: Every column without another role is a feature.
        votes: In place of the table's candidates. Rows that they do not name are left out.
        output: The safetensors file to write, for `load_model`.
        model: `mlp` or `linear`.
        loss: `proden`, `cc` or `optimistic`.
        epochs: By default, fewer for more rows.
        members: The networks in the ensemble.
        learning_rate: Adam's first rate.
        seed: The seed of all randomness.
        device: Such as `cpu` or `cuda`; a GPU if there is one.
        classes: By default the table's, or else all that the candidates mention.
        unlabelled: For a row that has no candidate: `refuse` it, or take it as `any` class.

    Returns:
        `n_rows`, `n_features`, `classes`, the best `score`, and each score's `held_out_sizes`.

    Examples:
        >>> table = partialcp.io.Table("labelled.csv")
        >>> partialcp.torch.train_table(table, output="model.safetensors", epochs=1)["classes"]
        ['cat', 'dog', 'fox']
    """
    recipe = _learner.Recipe(model, loss, epochs, members, learning_rate)
    fills = one_of(unlabelled, ("refuse", "any"), "choice for unlabelled") == "any"
    refuse_overwriting(output, [table])
    names = table._keywords["classes"] if classes is None else as_names(classes)
    rows = TableRows.to_calibrate(Batch(table, votes), classes=None)
    rows.reader = TableReader(rows.reader.layout.of_features(None))
    rows.annotated_only = True
    layout = rows.reader.layout
    if not names and (layout.taxonomy or layout.candidates_role != "candidates"):
        raise InputError(NAME_THE_CLASSES)

    batches = [batch for batch, _ in rows.raw_batches()]
    if names:
        known = Classes(len(names), names)
    else:
        known = votes._labels if votes is not None else discover(map(_label_cells, batches), layout)
        refuse_abstentions(known.labels)
    sets = _targets(batches, known, fills)
    features = np.concatenate([batch.features() for batch in batches])
    targets = as_targets(sets, known)
    ensemble, sizes = _learner.learn(features, targets, recipe, seed=seed, device=device)
    ensemble.features = rows.reader.number_names or ensemble.features
    _model_file.save(ensemble, Path(output))
    return {
        "n_rows": len(sets),
        "n_features": features.shape[1],
        "classes": sets.classes,
        "score": ensemble.best_score,
        "held_out_sizes": sizes,
    }


def load_model(path: str | os.PathLike[str]) -> Ensemble:
    """Reads what `train_table` saved, for `Table(..., model=)`. Loading runs no code.

    Examples:
        >>> table = partialcp.io.Table("labelled.csv")
        >>> _ = partialcp.torch.train_table(table, output="model.safetensors", epochs=1)
        >>> model = partialcp.torch.load_model("model.safetensors")
        >>> partialcp.io.Table("labelled.csv", model=model)
        <Table: labelled.csv>
    """
    return _model_file.load(Path(path))


def _label_cells(rows: TableBatch) -> object:
    [name] = rows.roles.columns.get("candidates") or rows.roles.columns["label"]
    return rows.cells[name]


def _targets(batches: list[TableBatch], classes: Classes, fills: bool) -> LabelSets | Votes:
    """Returns votes where the rows have any, so that their counts weigh the candidates."""
    parts = []
    counted = False
    for rows in batches:
        given = (
            rows.candidates(classes, or_labels=True) if rows.join is None else rows.join.by_row()
        )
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
