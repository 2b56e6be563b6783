"""Reads batches in the terms that drawing a sample needs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from partialcp import _core
from partialcp._calibrate.converted import ConvertedBatch
from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import Request
from partialcp._errors import InputError
from partialcp._inputs import set_forms
from partialcp._inputs.batch import Batch
from partialcp._inputs.classes import Classes
from partialcp._inputs.core_rows import require_rows, sets_of, take_rows
from partialcp._inputs.ids import as_ids
from partialcp._inputs.label_sets import LabelSets
from partialcp._native import Array, Rows, Scoring
from partialcp._verify.first_rows import NO_BOUND, Columns

#: Each call reads all the rows once.
Passes = Callable[[], Iterable[Batch]]


class Part:
    """One batch of a pass, with its groups numbered as in the whole."""

    def __init__(self, batch: Batch, reader: Reader) -> None:
        first_row, known = reader.n_rows, Request("array", classes=reader.classes)
        self.converted = converted = ConvertedBatch(batch, reader.settings, known, first_row)
        self._first_row, self._seed = first_row, reader.seed
        self.rows = converted.scan.rows._replace(groups=None)
        if converted.matrix.indices is not None:
            raise InputError("choosing rows to verify needs every class's probability, not TopK")
        self.matrix = (
            converted.matrix if converted.kept is None else converted.matrix.take(converted.kept)
        )
        self.codes = np.zeros(converted.scan.n_rows, np.uint32)
        if (groups := converted.scan.rows.groups) is not None:
            table = [
                reader.groups.setdefault(name, len(reader.groups))
                for name in converted.groups or ()
            ]
            self.codes = np.array(table, np.uint32)[groups.codes]
        try:
            self.ids = None if converted.ids is None else as_ids(converted.ids)
            if self.ids is not None:
                require_rows(converted.matrix.n_rows, len(self.ids), "ids")
        except InputError as error:
            raise converted.located(error) from None

    def keys(self) -> Array:
        n_rows, kept = self.converted.matrix.n_rows, self.converted.kept
        _, keys = _core.smallest_keys(self._seed, self._first_row, n_rows, self.ids, NO_BOUND)
        return keys if kept is None else keys[kept]

    def fits(self) -> Array:
        scan = self.converted.scan
        try:
            return _core.candidate_fits(scan.rows, scan.scoring, scan.threads)
        except InputError as error:
            raise self.converted.placed(error) from None

    def places(self, rows: Array) -> Columns:
        given = rows if self.converted.kept is None else self.converted.kept[rows]
        return _present(
            positions=self._first_row + given,
            ids=None if self.ids is None else self.ids[given],
        )

    def pilot_columns(self, rows: Array) -> Columns:
        taken = take_rows(self.rows, self.matrix, rows)
        worst, best = fit_ranges(taken, self.converted.scan.scoring)
        return _present(worst=worst, best=best, sample_weight=taken.sample_weight)

    def sample_columns(self, rows: Array) -> Columns:
        taken = take_rows(self.rows, self.matrix, rows)
        return self.places(rows) | _present(
            values=self.matrix.take(rows).dense(),
            mask=LabelSets._of(sets_of(taken), self.converted.classes).to_mask(),
            draw_ids=taken.draws and taken.draws.ids,
            draws=taken.draws and taken.draws.given,
            sample_weight=taken.sample_weight,
        )


class Reader:
    """Makes passes over the rows, numbering the classes and the groups alike in each."""

    def __init__(self, source: Passes, settings: Settings, seed: int) -> None:
        self._source, self.settings, self.seed = source, settings, seed
        self.classes: Classes | None = None
        self.groups: dict[Hashable, int] = {}
        self.n_rows = 0

    def parts(self) -> Iterator[Part]:
        self.n_rows = 0
        for batch in self._source():
            part = Part(batch, self)
            self.classes = part.converted.classes
            self.n_rows += part.converted.matrix.n_rows
            yield part


def fit_ranges(rows: Rows, scoring: Scoring) -> tuple[Array, Array]:
    """Returns the fit of each row's worst candidate, and of its best."""
    fits = _core.candidate_fits(rows, scoring, None)
    starts = set_forms.offsets_of(set_forms.sizes_of(sets_of(rows)))[:-1]
    return np.minimum.reduceat(fits, starts), np.maximum.reduceat(fits, starts)


def _present(**columns: Any) -> Columns:
    return {name: column for name, column in columns.items() if column is not None}
