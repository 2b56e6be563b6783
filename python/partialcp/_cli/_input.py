"""The files that a command reads, scored by a model if it was given one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from partialcp._cli._command import with_progress
from partialcp._errors import InputError, preview
from partialcp._inputs.batch import Batch
from partialcp._inputs.classes import Classes
from partialcp._predict.calibration import Calibration, predictor_of
from partialcp.io._batch import TableBatch
from partialcp.io._columnar import row_group_sizes
from partialcp.io._files import File
from partialcp.io._formats import is_parquet, table_files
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
    def __init__(self, paths: Sequence[str], table: Table, model: Ensemble | None = None) -> None:
        self.files, self.table, self._model = table_files(paths), table, model
        if model is not None:
            table.expect_features(model.features)
        self._passes = 0
        self._n_rows: int | None = None

    @classmethod
    def to_predict(
        cls, calibration: Calibration, paths: Sequence[str], model: Ensemble | None, **columns: Any
    ) -> InputFiles:
        """`columns` are the keywords of `prediction_table`."""
        if model and model.classes != predictor_of(calibration).classes:
            raise InputError(
                f"the model has the classes {preview(model.classes.labels)}, but the calibration "
                f"{preview(calibration.classes)}; calibrate with this model"
            )
        own = cls(paths, prediction_table(calibration, **columns), model)
        warn_of_other_classes(calibration, own.table.layout, lambda t: t.batches(own.files))
        return own

    def all_files(self) -> list[File]:
        """Everything that is read, for `refuse_overwriting`."""
        return [*self.files, *side_files(self.table.layout).values()]

    def batches(self) -> Iterator[TableBatch]:
        """One pass. It fails if there are no rows."""
        self._passes += 1
        batches, n_rows = self.table.batches(self.files), 0
        for batch in with_progress(
            batches, f"pass {self._passes}", lambda b: b.n_rows, self._total
        ):
            n_rows += batch.n_rows
            yield batch
        if not n_rows:
            raise self.no_rows()
        self._n_rows = n_rows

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
