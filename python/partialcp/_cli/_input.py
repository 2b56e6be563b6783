"""The files that a command reads, scored by a model if it was given one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from partialcp._cli._annotations import AnnotationJoin
from partialcp._cli._command import with_progress
from partialcp._errors import InputError, Keyword, Message, preview, warn
from partialcp._inputs.batch import Batch
from partialcp._inputs.classes import Classes
from partialcp._inputs.join import Join
from partialcp._predict.calibration import Calibration, predictor_of
from partialcp.io._batch import FOR_ROW_WEIGHTS, TableBatch
from partialcp.io._columnar import row_group_sizes
from partialcp.io._files import File
from partialcp.io._formats import is_parquet, table_files
from partialcp.io._joined import join_keys, with_votes
from partialcp.io._numbers import is_one_number
from partialcp.io._numpy import side_files
from partialcp.io._predict import prediction_table, warn_of_other_classes
from partialcp.io._table import Table

if TYPE_CHECKING:
    from partialcp.torch._ensemble import Ensemble


def load_model(path: Path | None, scheduler: str | None = None) -> Ensemble | None:
    if path is None:
        return None
    if scheduler is not None:
        raise InputError("--scheduler reads probabilities, not features; drop it or --model")
    from partialcp.torch import _model_file

    return _model_file.load(path)


class InputFiles:
    def __init__(
        self,
        paths: Sequence[str],
        make_table: Callable[..., Table],
        model: Ensemble | None = None,
        *,
        annotations: AnnotationJoin | None = None,
        also_read: Sequence[str | None] = (),
        **columns: Any,
    ) -> None:
        """The keywords are the column flags', and those of `make_table`."""
        self.files, self.table = table_files(paths), make_table(**columns)
        self._model, self._also_read, self.annotations = model, also_read, annotations
        if model is not None:
            self.table.expect_features(model.features)
        if annotations is not None:
            self.table.expect_votes()
        #: Those of the labels, where they are not the columns of the table.
        self.classes = model and model.classes
        #: Whether to leave out the rows that nobody annotated. Calibration does that itself.
        self.annotated_only = False
        self.writes_ids = False
        self._passes = 0
        self._n_rows: int | None = None

    @classmethod
    def to_predict(
        cls, calibration: Calibration, paths: Sequence[str], model: Ensemble | None, **columns: Any
    ) -> InputFiles:
        if model and model.classes != predictor_of(calibration).classes:
            raise InputError(
                f"the model has the classes {preview(model.classes.labels)}, but the calibration "
                f"{preview(calibration.classes)}; calibrate with this model"
            )
        own = cls(paths, partial(prediction_table, calibration), model, **columns)
        own.annotated_only = True
        warn_of_other_classes(calibration, own.table.layout, lambda t: t.batches(own.files))
        return own

    def all_files(self) -> list[File]:
        """Everything that is read, for `refuse_overwriting`."""
        others = [File.at(path) for path in self._also_read if path]
        others += self.annotations.annotations.files if self.annotations else []
        return [*self.files, *side_files(self.table.layout).values(), *others]

    def joined(self) -> Join | None:
        """The annotations of each row, if any were named."""
        if self.annotations is None:
            return None
        if self.classes is None and self.table.header is None:
            if (first := next(self.table.batches(self.files), None)) is None:
                raise self.no_rows()
            first.numbers()
        classes, ids = self.classes or self.table.header, self.table.of_ids()
        assert classes is not None  # Reading the numbers has set the header.
        return self.annotations.join(self.files, classes, lambda own: join_keys(ids.batches(own)))

    def batches(self) -> Iterator[TableBatch]:
        """One pass. It fails if there are no rows."""
        self._passes += 1
        batches, n_rows = self.table.batches(self.files), 0
        if (joined := self.joined()) is not None:
            batches = with_votes(batches, joined)
            if self.annotated_only and (left := joined.n_predictions - len(joined.rows)):
                warn(
                    f"{left:,} rows that nobody annotated are left out; the annotated ones must "
                    "be a random sample"
                )
        for rows in with_progress(batches, f"pass {self._passes}", lambda b: b.n_rows, self._total):
            if self._passes == 1 and not n_rows:
                self._warn_of_unread(rows)
            n_rows += rows.n_rows
            if (rows := rows.annotated() if self.annotated_only else rows).n_rows:
                yield rows
        if not n_rows:
            raise self.no_rows()
        self._n_rows = n_rows

    def _warn_of_unread(self, first: TableBatch) -> None:
        layout, roles = self.table.layout, first.roles
        if self.writes_ids and roles.levels and "ids" not in roles.columns:
            mend = Keyword("ids", roles.levels[0])
            warn(Message("the sets are written without the table's index; to keep it, pass ", mend))
        if "weights" in roles.unread and "sample_weight" in layout.wanted - layout.named.keys():
            own = replace(layout, numbers=None, wanted=frozenset({"weights"}), required=())
            if next(Table(own).batches(self.files)).role("weights", is_one_number):
                warn(Message("the column 'weights' is not used; ", FOR_ROW_WEIGHTS))

    def _total(self) -> int | None:
        if self._n_rows is None and all(map(is_parquet, self.files)):
            return sum(sum(row_group_sizes(file)) for file in self.files)
        return self._n_rows

    def no_rows(self) -> InputError:
        place = self.files[0].name + " and the other files" * (len(self.files) > 1)
        return InputError("there are no rows of data; check what wrote this", place=place)

    def batch(self, rows: TableBatch, score: str) -> Batch:
        return rows.batch(*self._outputs(rows, score))

    def calibration_batch(self, rows: TableBatch, score: str) -> Batch:
        return rows.calibration_batch(*self._outputs(rows, score))

    def calibration_batches(self, score: str) -> Iterator[Batch]:
        return (self.calibration_batch(rows, score) for rows in self.batches())

    def _outputs(self, rows: TableBatch, score: str) -> tuple[object, Classes | None]:
        if self._model is None:
            return None, None
        with rows.placed():
            outputs = self._model.outputs(rows.features(), score)
        return outputs, self._model.classes
