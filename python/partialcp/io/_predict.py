"""Prediction over the batches of a table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from partialcp._errors import InputError, Keyword, Message, preview, warn
from partialcp._inputs.batch import Batch
from partialcp._inputs.label_sets import LabelSets
from partialcp._predict.calibration import Calibration, predictor_of
from partialcp._predict.predictor import Predictor
from partialcp._scores import SCORES
from partialcp.io._batch import TableBatch
from partialcp.io._layout import Layout
from partialcp.io._numbers import as_numbers
from partialcp.io._table import Table

_MOST_SPARE_COLUMNS = 32


class Predicted(NamedTuple):
    ids: dict[str, Any]
    sets: LabelSets


def prediction_table(
    calibration: Calibration, *, narrow: bool = False, also: Sequence[str] = (), **columns: Any
) -> Table:
    """A table of rows to predict. Its candidates are read if they are named, or to `narrow`.

    The roles in `also` are read too, where the table has them.
    """
    predictor = predictor_of(calibration)
    if (k := predictor.findings.top_k) and not columns.get("indices"):
        columns["indices"] = "indices"
    layout = Layout.of(**columns, logits=predictor.score.logits, k=k)
    narrow = narrow or layout.candidates_role in layout.named
    required = [("group",)] * (predictor.groups is not None) + [(layout.candidates_role,)] * narrow
    wanted = frozenset({"ids", *also})
    return Table(replace(layout, expected=predictor.classes, wanted=wanted, required=(*required,)))


def warn_of_other_classes(
    calibration: Calibration, layout: Layout, read: Callable[[Table], Iterator[TableBatch]]
) -> None:
    """Looks at the first rows. Probabilities that lack a class fail by their sum; logits cannot."""
    score = predictor_of(calibration).score
    if layout.numbers != "proba" or (SCORES[score.name].takes_logits and not score.logits):
        return
    if (first := next(read(Table(layout)), None)) is None or not first.roles.spare:
        return
    named = {**layout.named, "extra": tuple(first.roles.spare[:_MOST_SPARE_COLUMNS])}
    raw, fractional = next(read(Table(replace(layout, named=named)))).raw, []
    for name in named["extra"]:
        with suppress(InputError):
            values = as_numbers(raw.columns[name], raw.decimal_comma)
            if values.dtype.kind == "f" and np.any(values > np.floor(values)):
                fractional.append(name)
    if fractional:
        problem = f"the calibration has no class {preview(fractional)}, so no set holds it"
        mend = Keyword("ignore", fractional[0])
        warn(Message(f"{problem}; calibrate with this model, or skip the column with ", mend))


def predict_batches(
    predictor: Predictor,
    batches: Iterable[TableBatch],
    convert: Callable[[TableBatch], Batch] = TableBatch.batch,
    first_row: int = 0,
    **options: Any,
) -> Iterator[Predicted]:
    for batch in batches:
        sets = predictor.predict(convert(batch), first_row=first_row, **options)
        yield Predicted(batch.columns("ids"), sets)
        first_row += batch.n_rows
