"""The rows that a command reads, scored by a model if it was given one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from partialcp._cli._command import with_progress
from partialcp._errors import InputError, preview
from partialcp._inputs.batch import Batch
from partialcp._inputs.classes import Classes
from partialcp._predict.calibration import Calibration, predictor_of
from partialcp.io import _columnar, _paths
from partialcp.io._table import Chunk, Table

if TYPE_CHECKING:
    from partialcp.torch._ensemble import Ensemble


def load_model(path: Path | None, scheduler: str | None = None) -> Ensemble | None:
    if path is None:
        return None
    if scheduler is not None:
        raise InputError("--scheduler reads probabilities, not features; drop it or --model")
    from partialcp.torch import _model_file

    return _model_file.load(path)


def require_same_classes(model: Ensemble | None, calibration: Calibration) -> None:
    if model and model.classes != predictor_of(calibration).classes:
        raise InputError(
            f"the model has the classes {preview(model.classes.labels)}, but the calibration "
            f"{preview(calibration.classes)}; calibrate with this model"
        )


class Rows:
    def __init__(self, paths: Sequence[str], table: Table, model: Ensemble | None = None) -> None:
        self.files, self.table, self._model = _paths.expand(paths), table, model
        self._passes = 0
        if model is not None:
            table.expect_features(model.features)
        self._total = None
        if all(_paths.reader(file) is _columnar.read_parquet for file in self.files):
            self._total = sum(sum(_columnar.row_group_sizes(file)) for file in self.files)

    def chunks(self) -> Iterator[Chunk]:
        """One pass. It fails if there are no rows."""
        self._passes += 1
        chunks, n_rows = self.table.chunks(self.files), 0
        for chunk in with_progress(chunks, f"pass {self._passes}", lambda c: c.n_rows, self._total):
            n_rows += chunk.n_rows
            yield chunk
        if not n_rows:
            raise no_rows(self.files)
        self._total = n_rows

    def batch(self, chunk: Chunk, score: str) -> Batch:
        return chunk.batch(*self._outputs(chunk, score))

    def calibration_batches(self, score: str) -> Iterator[Batch]:
        return (chunk.calibration_batch(*self._outputs(chunk, score)) for chunk in self.chunks())

    def _outputs(self, chunk: Chunk, score: str) -> tuple[object, Classes | None]:
        if self._model is None:
            return None, None
        with chunk.placed():
            outputs = self._model.outputs(chunk.features(), score)
        return outputs, self._model.classes


def no_rows(files: Sequence[Path]) -> InputError:
    place = str(files[0]) + " and the other files" * (len(files) > 1)
    return InputError("there are no rows of data; check what wrote this", place=place)
