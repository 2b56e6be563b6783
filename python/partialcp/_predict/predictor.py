"""Everything that calibration found, and prediction with it."""

from __future__ import annotations

import math
import os
import secrets
import threading
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partialcp import _core
from partialcp._checks import as_count, as_flag, as_threads, is_full_check
from partialcp._errors import InputError, Keyword, Message, preview, warn
from partialcp._inputs.arrays import readable
from partialcp._inputs.batch import Batch, located, normalise_containers
from partialcp._inputs.classes import Classes
from partialcp._inputs.core_rows import core_rows, refuse_probabilities
from partialcp._inputs.device_blocks import device_blocks, is_large_on_device
from partialcp._inputs.join import votes_for
from partialcp._inputs.label_sets import LabelSets, label_sets, stored
from partialcp._inputs.logprobs import read_as_calibrated, require_same_tokens
from partialcp._inputs.matrix import as_matrix
from partialcp._inputs.row_names import row_names
from partialcp._inputs.set_forms import concatenated, full_sets
from partialcp._inputs.top_k import with_k
from partialcp._inputs.vectors import factorize
from partialcp._inputs.votes import Votes
from partialcp._native import Array, Groups, Ragged, Rows, Scoring, Sets
from partialcp._rules.findings import Findings
from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._rules.rule import Rule
from partialcp._scores import Score

# The mean of fewer fixed draws is far from that of fresh ones.
_FEW_DRAWS = 32
_RAGGED_FROM = 256


class DrawCounter:
    """The position of the next unused draw, so that no two calls share one.

    Without a `start`, and in every copy or forked process, it begins at a random position.
    Otherwise each process that serves a single row would give it the same draw.
    """

    def __init__(self, start: int | None = 0) -> None:
        self.count = secrets.randbits(62) if start is None else start
        self._process, self._lock = os.getpid(), threading.Lock()

    def reserve(self, n_rows: int) -> int:
        """Returns the position of the first of `n_rows` unused draws."""
        if self._process != os.getpid():
            vars(self).update(vars(DrawCounter(None)))
        with self._lock:
            first, self.count = self.count, self.count + n_rows
        return first

    def __reduce__(self) -> tuple[Any, ...]:
        return DrawCounter, (None,)


def refuse_seed_on_few_rows(n_rows: int) -> None:
    """Refuses a whole input that is too short to draw by `seed` and position."""
    if 0 < n_rows < _FEW_DRAWS:
        problem = (
            f" gives every call the same draws, which breaks coverage on fewer than {_FEW_DRAWS} "
            "rows at a time; drop it, or for results that repeat, give each row's "
        )
        raise InputError(Message(Keyword("seed"), problem, Keyword("ids")))


def _with_own_votes(batch: Batch) -> Batch:
    """Returns the batch with its rows aligned, and with each row's votes by position."""
    if isinstance((batch := normalise_containers(batch)).candidates, Votes):
        return replace(batch, candidates=votes_for(batch.candidates, batch.proba, batch.ids))
    return batch


@dataclass(eq=False)
class Predictor:
    alpha: Fraction
    rule: Rule
    score: Score
    classes: Classes
    findings: Findings
    groups: tuple[Hashable, ...] | None
    #: The number of rows in each group.
    rows: tuple[int, ...]
    #: The smallest admitted fit: one row per group, with one column, or one per class.
    cuts: Array
    #: For p-values: each group's calibration fits, rising.
    references: list[Array] | None
    drawn: DrawCounter = field(default_factory=DrawCounter)

    @property
    def per_class(self) -> bool:
        return self.rule.by_class

    def guarantee(self) -> Guarantee:
        outcome = Outcome(self.alpha, self.score, self.cuts, self.groups is not None, self.findings)
        return outcome.qualified(self.rule.guarantee(outcome), sum(self.rows))

    def predict(
        self,
        batch: Batch,
        allow_empty: bool = True,
        *,
        seed: int | None = None,
        first_row: int | None = None,
        check: str = "fast",
        threads: int | None = None,
    ) -> LabelSets:
        """Returns the batch's sets. `first_row` is its place, if it is part of a longer input."""
        allow_empty, threads = as_flag(allow_empty, "allow_empty"), as_threads(threads)
        if is_large_on_device(batch.proba):
            options: dict[str, Any] = {"seed": seed, "check": check, "threads": threads}
            if seed is not None and first_row is None and batch.ids is batch.draws is None:
                refuse_seed_on_few_rows(len(batch.proba))
            parts = [
                self.predict(block, allow_empty, first_row=(first_row or 0) + start, **options)
                for start, block in device_blocks(_with_own_votes(batch))
            ]
            return label_sets(concatenated([stored(part).sets for part in parts]), self.classes)
        rows, scoring, n_rows, groups = self.convert(batch, seed, first_row, check)
        cuts, count = self.cuts, self.classes.count
        if groups is not None:
            cuts = np.vstack([cuts, np.full(cuts.shape[1], -math.inf)])[groups]
        # A label costs 4 bytes in a list, and a class 1 in a mask.
        is_wide = self.findings.top_k or count >= _RAGGED_FROM
        admits_all = is_wide and rows.candidates is None and (cuts == -math.inf).all()
        if admits_all:
            cuts, allow_empty = -cuts, True  # The rows are only checked.
        arguments = rows, scoring, cuts.flatten(), self.per_class, allow_empty
        sets: Sets
        try:
            if is_wide:
                sets = Ragged(*_core.predict_ragged(*arguments, threads), count)
            else:
                sets = np.empty((n_rows, count), np.uint8)
                _core.predict(*arguments, sets.reshape(-1), threads)
        except InputError as error:
            raise located(error, batch, first_row or 0, self.classes) from None
        sets = full_sets(n_rows, count) if admits_all else sets
        return label_sets(sets, self.classes, index=row_names(batch.proba))

    def p_values(
        self, batch: Batch, *, seed: int | None, check: str, threads: int | None
    ) -> NDArray[np.float64]:
        if self.references is None:
            raise InputError("p-values need every row's value; calibrate with p_values=True")
        rows, scoring, n_rows, groups = self.convert(batch, seed, None, check)
        references = self.references
        if groups is not None:
            references = [
                references[code] if code < len(references) else np.empty(0) for code in groups
            ]
        p_values = np.empty((n_rows, self.classes.count))
        try:
            _core.p_values(rows, scoring, references, p_values.reshape(-1), as_threads(threads))
        except InputError as error:
            raise located(error, batch, 0, self.classes) from None
        return p_values

    def reserve_draws(self, n_rows: int) -> int:
        return 0 if self.score.seed is None else self.drawn.reserve(n_rows)

    def convert(
        self, batch: Batch, seed: int | None, first_row: int | None, check: str
    ) -> tuple[Rows, Scoring, int, list[int] | None]:
        """Converts a batch for the core, and maps its groups to calibrated ones or one more."""
        score, classes, full_check = self.score, self.classes, is_full_check(check)
        if seed is not None and score.seed is None:
            problem = "seed needs a randomised score; calibrate with "
            raise InputError(Message(problem, Keyword("randomized", True)))
        try:
            batch = _with_own_votes(batch)
            matrix = as_matrix(batch.proba)
            if self.findings.n_tokens:
                matrix = read_as_calibrated(matrix, self.findings.whole_tokens)
            matrix = classes.align(matrix, "proba")
            if (matrix.indices is None) != (self.findings.top_k is None):
                kind = "TopK" if self.findings.top_k else "every class's probability"
                raise InputError(f"calibration took {kind}, and prediction must have the same")
            if matrix.indices is not None:
                matrix = with_k(matrix, self.findings.top_k)
            require_same_tokens(self.findings.n_tokens, matrix.n_tokens)
            if score.logits:
                refuse_probabilities(matrix, score.sums_to_one)
            position = first_row or 0
            if batch.ids is None and batch.draws is None:
                if seed is None:
                    position = self.reserve_draws(matrix.n_rows)
                elif first_row is None:
                    refuse_seed_on_few_rows(matrix.n_rows)
            seed = score.seed if seed is None else as_count(seed, "seed", 0)
            groups, known = self._group_codes(batch.groups)
            rows = core_rows(
                batch, matrix, classes, groups, seed, predicting=True, first_row=position
            )
        except InputError as error:
            raise located(error, batch, first_row or 0) from None
        return rows, score.native(full_check, matrix.sum_tolerance), matrix.n_rows, known

    @cached_property
    def _known_groups(self) -> Classes:
        return Classes(len(self.rows), self.groups)

    def _group_codes(self, groups: Any) -> tuple[Groups | None, list[int] | None]:
        if self.groups is None and groups is None:
            return None, None
        if self.groups is None:
            raise InputError("this calibration has no groups; drop them, or calibrate with groups")
        if groups is None:
            raise InputError("this calibration is per group; give each row's group")
        codes, names = factorize(groups, "groups")
        found, new_code = [*map(self._known_groups.find, names)], len(self.groups)
        if new := [name for name, code in zip(names, found, strict=True) if code is None]:
            warn(
                f"calibration saw no rows of the groups {preview(new)}; their sets hold every class"
            )
        known = [new_code if code is None else code for code in found]
        return Groups(readable(codes, np.uint32), len(known)), known
