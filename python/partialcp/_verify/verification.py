"""The public face of a job."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from partialcp._checks import Rate, as_count
from partialcp._errors import InputError, preview
from partialcp._inputs.batch import FIELDS, Batch, opened
from partialcp._inputs.vectors import as_vector
from partialcp._native import Array
from partialcp._predict.calibration import Calibration
from partialcp._verify import sample, saved
from partialcp._verify.job import Job, make_design

if TYPE_CHECKING:
    from typing_extensions import Self


class Verification:
    """Says which rows an expert should check, for sets as small as true labels give.

    Loop over `next_rows` and `record`, then `calibrate`. You may stop at any point: the guarantee
    holds, and sets are only larger. Printing a job shows how far it has come. Choose the score,
    the budget and the seed before any row is checked, and do not try several.

    Args:
        proba: As in `calibrate`, and in memory. Leave it unchanged while the job lasts.
        candidates: As in `calibrate`.
        alpha: The share of misses to allow.
        budget: The most rows to ask for, shared equally among groups. The job then calibrates on
            the largest random sample that so many labels can resolve. Without one it uses every
            row, and ends at exactly the threshold of the true labels.
        seed: The seed of the sample, and of the draws if `randomized`.
        trust_candidates: If false, every sampled row is asked for, and one without an answer counts
            as any class. Use it where candidates often lack the truth.
        **options: Keywords of `calibrate` that suit the rule `max`, but for `per_class`.
    """

    __module__ = "partialcp"

    def __init__(
        self,
        proba: Any,
        candidates: Any,
        alpha: Rate = 0.1,
        *,
        budget: int | None = None,
        seed: int = 0,
        trust_candidates: bool = True,
        **options: Any,
    ) -> None:
        fields = {name: options.pop(name) for name in FIELDS if name in options}
        if fields.get("verified") is not None:
            raise InputError("a job takes verified labels through record; drop verified")
        if fields.get("draws") is not None:
            options["randomized"] = True
        design, settings = make_design(alpha, budget, seed, trust_candidates, options)
        batch = opened(Batch(proba, candidates, **fields))
        if budget is None:
            chosen = sample.whole(batch, settings)
        else:
            chosen = sample.drawn(lambda: [batch], settings, design)
        self._job = Job(chosen, design, settings)

    @property
    def rows(self) -> NDArray[np.int64]:
        """The positions in the input of the rows that calibrate, verified or not."""
        return np.sort(self._job.sample.positions)

    @property
    def rows_left(self) -> int:
        """About how many more rows will be asked for. Answers tend to settle some of them."""
        return len(self._job.open_rows())

    @property
    def mean_size(self) -> float:
        """The mean size of the sets that `calibrate` would give now."""
        return self._job.mean_sizes()[0]

    @property
    def best_size(self) -> float:
        """The least that further labels could make it, if they are among the candidates."""
        return self._job.mean_sizes()[1]

    def next_rows(self, count: int = 25) -> NDArray[np.int64]:
        """The positions in the input of up to `count` rows to check; none once the job is done."""
        return self._job.sample.positions[self._job.open_rows()[: as_count(count, "count", 1)]]

    def record(self, rows: Any, labels: Any) -> Self:
        """Notes the true label of each of `rows`. Recording a row again corrects it.

        A label of None skips its row, which then keeps its candidates and is not asked for again.
        """
        if np.ndim(rows) == 0:
            rows, labels = [rows], [labels]
        positions = np.array(as_vector(rows, "rows").tolist())
        if positions.dtype.kind not in "iu" and len(positions):
            raise InputError("rows must be positions in the input, as next_rows gives them")
        if len(positions) != len(labels := as_vector(labels, "labels")):
            raise InputError(f"got {len(positions)} rows but {len(labels)} labels; give one each")
        try:
            columns = self._job.sample.classes.encode_some(labels, "labels")
        except InputError as error:
            row = None if error.row is None else int(positions[error.row])
            raise InputError(error.problem, row) from None
        self._job.record(self._places(positions), columns)
        return self

    @cached_property
    def _by_position(self) -> Array:
        return np.argsort(self._job.sample.positions)

    def _places(self, positions: Array) -> Array:
        known, order = self._job.sample.positions, self._by_position
        places = order[np.searchsorted(known, positions, sorter=order) % len(known)]
        if len(others := positions[known[places] != positions]):
            raise InputError(
                f"the rows {preview(others.tolist())} are not among those that calibrate; record "
                "the positions that next_rows gives"
            )
        return np.asarray(places)

    def calibrate(self) -> Calibration:
        """The calibration on the answers so far."""
        return self._job.calibrate()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the answers so far, without the data, to a JSON file for `resume`."""
        saved.write(path, self._job)

    def resume(self, path: str | os.PathLike[str]) -> Self:
        """Takes up the answers that `save` wrote. Build the job as before, then call this.

        Raises:
            InputError: If the data or the settings have changed.
        """
        saved.read(path, self._job)
        return self

    def __repr__(self) -> str:
        return str(self._job)
