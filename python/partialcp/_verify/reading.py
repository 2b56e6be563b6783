"""Reads batches in the terms that drawing a sample needs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from partialcp import _core
from partialcp._calibrate.narrow import locate_among_given, narrow
from partialcp._calibrate.ranges import fit_ranges
from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import Request
from partialcp._errors import InputError
from partialcp._inputs.batch import Batch, as_chunk
from partialcp._inputs.classes import Classes
from partialcp._inputs.core_rows import require_rows, sets_of, take_rows
from partialcp._inputs.ids import NO_BOUND, as_ids
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.prepared import prepare
from partialcp._inputs.sampling import SampledColumns
from partialcp._native import Array

#: Each call reads all the rows once.
Passes = Callable[[], Iterable[Batch]]


class Part:
    """One batch of a pass, with its groups numbered as in the whole."""

    def __init__(self, batch: Batch, reader: Reader) -> None:
        prepared = prepare(batch, reader.classes or reader.settings.classes)
        self.scan = scan = narrow(prepared, reader.settings, Request("array"))
        if prepared.matrix.indices is not None:
            raise InputError("choosing rows to verify needs every class's probability, not TopK")
        self._seed = reader.seed
        self._first_row = batch._place.first_row
        self.rows = scan.rows._replace(groups=None)
        self.matrix = prepared.matrix if scan.kept is None else prepared.matrix.take(scan.kept)
        self.codes = np.zeros(scan.n_rows, np.uint32)
        if scan.rows.groups is not None:
            codes = [
                reader.groups.setdefault(name, len(reader.groups)) for name in scan.groups or ()
            ]
            self.codes = np.array(codes, np.uint32)[scan.rows.groups.codes]
        self.ids = None
        if prepared.batch.ids is not None:
            try:
                self.ids = as_ids(prepared.batch.ids)
                require_rows(prepared.matrix.n_rows, len(self.ids), "ids")
            except InputError as error:
                raise batch._place.locate(error) from None

    def keys(self) -> Array:
        n_rows, kept = self.scan.given.matrix.n_rows, self.scan.kept
        _, keys = _core.smallest_keys(self._seed, self._first_row, n_rows, self.ids, NO_BOUND)
        return keys if kept is None else keys[kept]

    def fits(self) -> Array:
        scan = self.scan
        try:
            return _core.candidate_fits(scan.rows, scan.scoring, scan.threads)
        except InputError as error:
            raise locate_among_given(scan, error) from None

    def places(self, rows: Array) -> SampledColumns:
        given = rows if self.scan.kept is None else self.scan.kept[rows]
        return _present(
            positions=self._first_row + given,
            ids=None if self.ids is None else self.ids[given],
        )

    def pilot_columns(self, rows: Array) -> SampledColumns:
        taken = take_rows(self.rows, self.matrix, rows)
        worst, best = fit_ranges(taken, self.scan.scoring)
        return _present(worst=worst, best=best, sample_weight=taken.sample_weight)

    def sample_columns(self, rows: Array) -> SampledColumns:
        taken = take_rows(self.rows, self.matrix, rows)
        return self.places(rows) | _present(
            values=self.matrix.take(rows).dense(),
            mask=LabelSets._of(sets_of(taken), self.scan.classes).to_mask(),
            draw_ids=taken.draws and taken.draws.ids,
            draws=taken.draws and taken.draws.given,
            sample_weight=taken.sample_weight,
        )


class Reader:
    """Makes passes over the rows, numbering the classes and the groups alike in each."""

    def __init__(self, rows: Batch | Passes, settings: Settings, seed: int) -> None:
        self._rows = rows
        self.settings = settings
        self.seed = seed
        self.classes: Classes | None = None
        self.groups: dict[Hashable, int] = {}
        self.n_rows = 0

    def parts(self) -> Iterator[Part]:
        self.n_rows = 0
        if isinstance(self._rows, Batch):
            batches: Iterable[Batch] = [self._rows]
        else:
            batches = (as_chunk(batch, self.n_rows) for batch in self._rows())
        for batch in batches:
            part = Part(batch, self)
            self.classes = part.scan.classes
            self.n_rows += part.scan.given.matrix.n_rows
            yield part


def _present(**columns: Any) -> SampledColumns:
    return {name: column for name, column in columns.items() if column is not None}
