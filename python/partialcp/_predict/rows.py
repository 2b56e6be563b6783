"""A `Table` as the rows of a calibration's prediction, batch by batch."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from partialcp._errors import InputError, preview
from partialcp._inputs.batch import Batch, FileBatch
from partialcp._inputs.spelling import loose
from partialcp._predict.fitted import Fitted, Predicting
from partialcp.io._layout import COLUMNS, Layout
from partialcp.io._results import Results
from partialcp.io._rows import TableRows, named_columns

if TYPE_CHECKING:
    from partialcp._predict.calibration import Calibration

_MOST_LABELS = 1 << 24


def rows_to_predict(
    calibration: Calibration,
    given: Batch,
    *,
    also: Collection[str] = (),
    skipped: Collection[str] = (),
    index_as_ids: bool = False,
) -> TableRows:
    """Returns rows that are read as calibration's were. `given` holds the table and its fields.

    The roles in `also` are read where the table has them. It need not have the `skipped` ones.
    """
    table = given.proba
    model = table._model
    if model is not None and model.classes != calibration._classes:
        raise InputError(
            f"the model has the classes {preview(model.classes.labels)}, but the calibration "
            f"{preview(calibration.classes)}; calibrate with this model"
        )
    findings = calibration._findings
    named = named_columns(given)
    keywords: dict[str, Any] = {**named, "logits": calibration._score.logits, "k": findings.top_k}
    if findings.top_k:
        keywords["indices"] = table._keywords["indices"] or "indices"
    elif table._keywords["logprobs"]:
        keywords |= {"k": findings.n_tokens, "whole_tokens": findings.whole_tokens}
    layout = table._layout(**keywords)

    required = []
    if calibration._groups is not None:
        required.append(("group",))
    if given.candidates is True:
        required.append((layout.candidates_role,))
        given = replace(given, candidates=None)
    wanted = {
        "ids",
        *named,
        *(layout.candidates_role if role == "candidates" else role for role in also),
    }
    layout = replace(
        layout,
        expected=layout.expected or calibration._classes,
        named={role: names for role, names in layout.named.items() if role not in skipped},
        ignore=(*layout.ignore, *(name for role in skipped for name in layout.named.get(role, ()))),
        wanted=frozenset(wanted),
        required=tuple(required),
        closed=not calibration._score.shows_missing_class,
        not_classes=findings.other_columns,
        index_as_ids=index_as_ids,
    )
    rows = TableRows(given, layout, labels_are="verified")
    rows.score = calibration.score
    rows.must_be_unseen = False
    # A few listed classes can give a set of all, in a group that is new or had too few rows.
    if findings.top_k and calibration._groups is not None:
        rows.most_rows = _MOST_LABELS // calibration._classes.count
    return rows


def predict_batch(fitted: Fitted, batch: Batch, layout: Layout, options: Predicting) -> Results:
    assert isinstance(batch, FileBatch)
    if not draws_by_id(batch.id_columns, layout):
        batch.ids = None
    prepared = fitted._calibration._prepare(batch)
    return Results(batch.id_columns, fitted._columns(prepared, options))


def draws_by_id(names: Iterable[str], layout: Layout) -> bool:
    """Returns whether these columns are ids. An index that stands in for them may repeat."""
    usual = COLUMNS["ids"].usual_names
    return any("ids" in layout.named or loose(name) in usual for name in names)
