"""Prediction over the batches of a table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from partialcp._gate.gate import Gate
from partialcp._inputs.batch import Batch, as_chunk
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.spelling import loose
from partialcp._predict.calibration import Calibration, DrawCounter, Predicting
from partialcp.io._batch import TableBatch
from partialcp.io._layout import COLUMNS, Layout
from partialcp.io._table import Table


class Predicted(NamedTuple):
    """Some rows to write: their id columns, and their sets or the columns of another result."""

    ids: dict[str, Any]
    result: LabelSets | dict[str, Any]

    @property
    def n_rows(self) -> int:
        return len(self.result if isinstance(self.result, LabelSets) else self.result["label"])


def prediction_table(
    calibration: Calibration,
    *,
    narrow: bool = False,
    also: Sequence[str] = (),
    keeps_index: bool = False,
    **columns: Any,
) -> Table:
    """A table of rows to predict. Its candidates are read if they are named, or to `narrow`.

    The roles in `also` are read too, where the table has them. With `keeps_index`, a named
    pandas index stands in for missing ids.
    """
    if (k := calibration._findings.top_k) and not columns.get("indices"):
        columns["indices"] = "indices"
    if columns.get("logprobs") and not k:
        k = calibration._findings.n_tokens
        columns["whole_tokens"] = calibration._findings.whole_tokens
    layout = Layout.of(**columns, logits=calibration._score.logits, k=k)
    narrow = narrow or layout.candidates_role in layout.named
    required = [("group",)] * (calibration._groups is not None) + [
        (layout.candidates_role,)
    ] * narrow
    layout = replace(
        layout,
        wanted=frozenset({"ids", *also}),
        required=(*required,),
        closed=not calibration._score.shows_missing_class,
        not_classes=calibration._findings.other_columns,
    )
    return Table(replace(layout, expected=calibration._classes, index_as_ids=keeps_index))


def predicting(
    fitted: Calibration | Gate, options: dict[str, Any], drawn: int | None = None
) -> Callable[..., Any]:
    """What `predict_batches` calls: it gives sets, or a gate's columns. Draws start at `drawn`."""
    calibration = fitted._calibration
    if not isinstance(fitted, Gate):
        calibration = calibration if drawn is None else calibration._with(_drawn=DrawCounter(drawn))
        return partial(calibration._predict, options=Predicting(**options))
    return lambda batch: fitted._columns(calibration._prepare(batch), Predicting(**options))


def predict_batches(
    predict: Callable[..., Any],
    batches: Iterable[TableBatch],
    layout: Layout,
    convert: Callable[[TableBatch], Batch] = TableBatch.batch,
    first_row: int = 0,
) -> Iterator[Predicted]:
    for rows in batches:
        batch, ids = convert(rows), rows.columns("ids")
        if not draws_by_id(ids, layout):
            batch.ids = None
        yield Predicted(ids, predict(as_chunk(batch, first_row)))
        first_row += rows.n_rows


def draws_by_id(names: Iterable[str], layout: Layout) -> bool:
    """Whether these columns are ids. An index that stands in for them may repeat."""
    return any("ids" in layout.named or loose(n) in COLUMNS["ids"].usual_names for n in names)
