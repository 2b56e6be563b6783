"""Prediction over the chunks of a table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from partialcp._inputs.batch import Batch
from partialcp._inputs.label_sets import LabelSets
from partialcp._predict.calibration import Calibration, predictor_of
from partialcp._predict.predictor import Predictor
from partialcp.io._table import Chunk, Table, calibration_layout


class Predicted(NamedTuple):
    ids: dict[str, Any]
    sets: LabelSets


def prediction_table(
    calibration: Calibration, *, narrow: bool = False, also: Sequence[str] = (), **columns: Any
) -> Table:
    """A table of rows to predict. Its candidates are read if they are named, or to `narrow`."""
    predictor = predictor_of(calibration)
    narrow = narrow or columns.get("candidates") is not None
    required = ["group"] * (predictor.groups is not None) + ["candidates"] * narrow
    wanted = frozenset({"id", *required, *also})
    layout = replace(calibration_layout(**columns), expected=predictor.classes, wanted=wanted)
    return Table(layout, *([role] for role in required))


def predict_chunks(
    predictor: Predictor,
    chunks: Iterable[Chunk],
    batch_of: Callable[[Chunk], Batch] = Chunk.batch,
    first_row: int = 0,
    **options: Any,
) -> Iterator[Predicted]:
    for chunk in chunks:
        sets = predictor.predict(batch_of(chunk), first_row=first_row, **options)
        yield Predicted(chunk.ids(), sets)
        first_row += chunk.n_rows
