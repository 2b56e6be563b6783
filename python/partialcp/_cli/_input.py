"""The files that a command reads: a `OldSource` made from flags, which says what it is doing."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from partialcp._cli._command import tell
from partialcp._errors import InputError, preview
from partialcp._inputs.batch import Batch
from partialcp._inputs.join import Joined
from partialcp._predict.calibration import Calibration
from partialcp.io._annotations import Annotations
from partialcp.io._batch import TableBatch
from partialcp.io._columnar import row_group_sizes
from partialcp.io._files import File
from partialcp.io._formats import is_parquet, table_files
from partialcp.io._numpy import side_files
from partialcp.io._old import OldSource
from partialcp.io._predict import prediction_table
from partialcp.io._table import Table
from partialcp.io._truth import Truth, TruthFiles

if TYPE_CHECKING:
    from partialcp.torch._ensemble import Ensemble

_MOST_LABELS = 1 << 24


def load_model(path: Path | None, scheduler: str | None = None) -> Ensemble | None:
    if path is None:
        return None
    if scheduler is not None:
        raise InputError("--scheduler reads probabilities, not features; drop it or --model")
    from partialcp.torch import _model_file

    return _model_file.load(path)


@contextmanager
def _progress(title: str, total: Callable[[], int | None]) -> Iterator[Callable[[int], None]]:
    """Shows a bar on a terminal's stderr, and yields the function that counts rows on it."""
    if not sys.stderr.isatty():
        yield lambda n_rows: None
        return
    from rich import console, progress

    columns = title, progress.BarColumn(), "{task.fields[rows]}", progress.TimeElapsedColumn()
    terminal = console.Console(stderr=True)
    with progress.Progress(
        *columns, console=terminal, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(title, total=total(), rows="")
        yield lambda n: bar.update(task, advance=n, rows=f"{bar.tasks[0].completed + n:,} rows")


class InputFiles(OldSource):
    def __init__(
        self,
        paths: Sequence[str],
        make_table: Callable[..., Table],
        model: Ensemble | None = None,
        *,
        annotations: Annotations | None = None,
        truth: TruthFiles | None = None,
        joins: dict[Any, Any] | None = None,
        annotated_only: bool = False,
        also_read: Sequence[str | None] = (),
        **columns: Any,
    ) -> None:
        """The keywords are those of the column flags, and any others that `make_table` takes.

        A command that reads the same `paths` in several ways shares their `joins`.
        """
        files, table = table_files(paths), make_table(**columns)
        super().__init__(
            files, table, votes=annotations, truth=truth, model=model, annotated_only=annotated_only
        )
        self.annotations, self._also_read, self._passes = annotations, also_read, 0
        self._network, self._joins = model, {} if joins is None else joins

    @classmethod
    def to_predict(
        cls, calibration: Calibration, paths: Sequence[str], model: Ensemble | None, **columns: Any
    ) -> InputFiles:
        """The rows to predict. It takes the keywords of `prediction_table` too."""
        if model and model.classes != calibration._classes:
            raise InputError(
                f"the model has the classes {preview(model.classes.labels)}, but the calibration "
                f"{preview(calibration.classes)}; calibrate with this model"
            )
        make_table = partial(prediction_table, calibration)
        source = cls(paths, make_table, model, annotated_only=True, **columns)
        # A few listed classes can give a set of all, in a group that is new or had too few rows.
        if calibration._findings.top_k and calibration._groups is not None:
            source.most_rows = _MOST_LABELS // calibration._classes.count
        return source

    def all_files(self) -> list[File]:
        """Everything that is read, for `refuse_overwriting`."""
        others = [File.at(path) for path in self._also_read if path]
        others += self.annotations.files if self.annotations else []
        others += self.truth_files.files if self.truth_files else []
        return [*self.files, *side_files(self.table.layout).values(), *others]

    def unseen_rows(self) -> Iterator[TableBatch]:
        """One pass, which ends by refusing a model's own training rows."""
        if self._network is None:
            yield from self.batches()
            return
        from partialcp._training.seen import Overlap

        overlap = Overlap(self._network.seen)
        for rows in self.batches():
            if (annotated := rows.annotated()).n_rows:
                overlap.add(annotated.features())
            yield rows
        overlap.check()

    def unseen_batches(self, score: str) -> Iterator[Batch]:
        return (self.calibration_batch(rows, score) for rows in self.unseen_rows())

    def joined(self, id_blocks: Iterable[Any] | None = None) -> Joined | None:
        if self.annotations is None:
            return None
        if (key := tuple(file.path for file in self.files)) not in self._joins:
            with _progress("joining the annotations", lambda: None):
                found = self._joins[key] = super().joined(id_blocks)
            if found is not None:
                self._tell_of(found, self.annotations)
        joined: Joined | None = self._joins[key]
        return joined

    def truth(self) -> Truth | None:
        if self.truth_files is None:
            return None
        key = ("truth", *(file.path for file in self.files))
        if key not in self._joins:
            found = self._joins[key] = super().truth()
            assert found is not None
            note = f"{len(found.rows):,} of the {found.n_predictions:,} rows have a true label"
            if not found.complete:
                note += ", and must be a random sample"
            if found.unpredicted:
                note += f". Left out: {found.unpredicted:,} labelled items without a prediction"
            tell("note", note)
        truth: Truth = self._joins[key]
        return truth

    def has_partial_truth(self) -> bool:
        """Whether only some rows have a true label. Those count as verified at random."""
        truth = self.truth()
        return truth is not None and not truth.complete

    def _tell_of(self, found: Joined, annotations: Annotations) -> None:
        """Says what matched, and what was left out."""
        note = f"{len(found.rows):,} of the {found.n_rows:,} rows of {self.name} matched"
        note += f" annotated items; the annotations hold {annotations.n_answers:,} answers"
        left_out = {
            **annotations.left_out,
            "annotated items without a prediction": found.unpredicted,
            "rows that nobody annotated": found.n_rows - len(found.rows),
        }
        if counted := [f"{count:,} {what}" for what, count in left_out.items() if count]:
            note += f". Left out: {', '.join(counted)}"
        tell("note", note)

    def watched(self, batches: Iterator[TableBatch]) -> Iterator[TableBatch]:
        self._passes += 1
        with _progress(f"pass {self._passes}", self._total) as advance:
            for rows in batches:
                yield rows
                advance(rows.n_rows)

    def _total(self) -> int | None:
        if self.n_rows is None and all(map(is_parquet, self.files)):
            return sum(sum(row_group_sizes(file)) for file in self.files)
        return self.n_rows
