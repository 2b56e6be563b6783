"""`Calibration`: the public result of calibrating, which predicts and saves."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict, overload

import numpy as np
from numpy.typing import NDArray

from partialcp import _core
from partialcp._checks import as_count, as_flag, as_threads, is_full_check
from partialcp._errors import InputError, Keyword, Message, preview, warn
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import is_table
from partialcp._inputs.batch import Batch
from partialcp._inputs.classes import Classes
from partialcp._inputs.core_rows import as_groups, core_rows, refuse_probabilities
from partialcp._inputs.device_blocks import device_blocks, is_large_on_device
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.logprobs import read_as_calibrated, require_same_tokens
from partialcp._inputs.prepared import Prepared, pair_rows, prepare
from partialcp._inputs.row_names import row_names
from partialcp._inputs.top_k import with_k
from partialcp._native import Array, Draws, Groups, Ragged, Rows, Scoring, Sets
from partialcp._predict import saved
from partialcp._predict.fitted import (
    OUTPUT_NEEDS_A_TABLE,
    DrawCounter,
    Output,
    Predicting,
    refuse_seed_on_few_rows,
)
from partialcp._rules.findings import Findings
from partialcp._rules.guarantee import Guarantee, Outcome
from partialcp._rules.rule import Rule
from partialcp._scores import Score

if TYPE_CHECKING:
    from typing_extensions import Unpack

_RAGGED_FROM = 256


class _PredictOptions(TypedDict, total=False):
    candidates: Any
    allow_empty: bool
    groups: Any
    seed: int | None
    ids: Any
    draws: Any
    check: str
    threads: int | None


class Calibration:
    """A threshold with its guarantee. Get one from `calibrate` or `load`."""

    __module__ = "partialcp"

    _alpha: Fraction
    _rule: Rule
    _score: Score
    _classes: Classes
    _findings: Findings
    _groups: tuple[Hashable, ...] | None
    #: The number of rows in each group.
    _rows: tuple[int, ...]
    #: The smallest admitted conformity: one row per group, with one column, or one per class.
    _min_conformities: Array
    #: For p-values: each group's calibration conformities, rising.
    _references: list[Array] | None
    #: For a randomised score.
    _drawn: DrawCounter

    def __init__(self) -> None:
        raise TypeError("use partialcp.calibrate or partialcp.load")

    @property
    def threshold(self) -> float:
        """The largest score in a set; inf if the rows were too few. Of several, the largest.

        It is for people: prediction compares the exact probability behind it.
        """
        return self._score.threshold(float(self._min_conformities.min()))

    @property
    def thresholds(self) -> dict[Any, float]:
        """Each threshold, by its group, its class or group of classes, or a pair of both.

        Where there is only one, its key is None.
        """
        codes, names = self._rule.grouping(self._classes) or ([0], [None])
        thresholds = {}
        for group, min_conformities in zip(
            self._groups or [None], self._min_conformities.tolist(), strict=True
        ):
            for code, min_conformity in zip(codes, min_conformities, strict=True):
                name = names[code]
                key = name if group is None else group if name is None else (group, name)
                thresholds[key] = self._score.threshold(min_conformity)
        return thresholds

    @property
    def n_rows(self) -> int:
        """The number of calibration rows."""
        return sum(self._rows)

    @property
    def effective_rows(self) -> float:
        """`n_rows`; with `sample_weight`, how many rows of equal weight would say as much."""
        weighted = self._findings.effective_rows
        return float(self.n_rows) if weighted is None else weighted

    @property
    def alpha(self) -> float:
        """The share of misses allowed."""
        return float(self._alpha)

    @property
    def rule(self) -> str:
        """The name of the rule."""
        return self._rule.name

    @property
    def cover(self) -> str:
        """What sets are to hold: the `truth`, or `any` acceptable answer."""
        return "any" if self._rule.promised == "any" else "truth"

    @property
    def score(self) -> str:
        """The name of the score."""
        return self._score.name

    @property
    def classes(self) -> list[Any]:
        """The label of each column."""
        return list(self._classes.labels)

    @property
    def class_groups(self) -> dict[Any, Any] | None:
        """Each class's group, if calibration had `class_groups`."""
        pairs = self._rule.class_groups
        return None if pairs is None else dict(pairs)

    @property
    def guarantee(self) -> Guarantee:
        """What the sets promise, and under which conditions."""
        has_groups = self._groups is not None
        outcome = Outcome(
            self._alpha, self._score, self._min_conformities, has_groups, self._findings
        )
        return outcome.qualified(self._rule.guarantee(outcome), self.n_rows)

    @overload
    def predict(
        self, proba: Any, *, output: None = None, **options: Unpack[_PredictOptions]
    ) -> LabelSets: ...
    @overload
    def predict(
        self, proba: Any, *, output: Output, **options: Unpack[_PredictOptions]
    ) -> dict[str, Any]: ...
    def predict(
        self,
        proba: Any,
        *,
        output: Output | None = None,
        candidates: Any = None,
        allow_empty: bool = True,
        groups: Any = None,
        seed: int | None = None,
        ids: Any = None,
        draws: Any = None,
        check: str = "fast",
        threads: int | None = None,
    ) -> LabelSets | dict[str, Any]:
        """Returns the prediction set of each row.

        Coverage is an average over all rows. It does not bound the errors among the sets that hold
        one label: for that, use `calibrate_gate`.

        Args:
            proba: As at calibration. A data frame's columns are matched by name.
            output: For a `Table`: a file to write each row's ids, `set` and `size` to, in flat
                memory; a `"folder/"`, for Parquet in parts; or an open binary file, for CSV. The
                result is then a dict of `n_rows`, `mean_size`, `empty_share` and `singleton_share`.
            candidates: These rows' candidate sets, to intersect with; True takes a table's own.
                That keeps coverage if they hold the truth, which votes may not.
            allow_empty: If false, an empty set gets its best label.
            groups: Each row's group, if calibration had groups. A new group gets every class.
            seed: For a randomised score: repeat the draws of this seed. It is refused on a few rows
                without `ids`. By default each call draws afresh.
            ids: Each row's id, which then sets its draw in place of its position.
            draws: A uniform random number for each row, in place of ours.
            check: As in `calibrate`.
            threads: As in `calibrate`.

        Examples:
            >>> calibration.predict([[0.05, 0.9, 0.05]]).to_lists()
            [[1]]
        """
        batch = Batch(proba, candidates, groups=groups, ids=ids, draws=draws)
        options = Predicting(allow_empty, seed, check, threads)
        if not is_table(proba):
            if output is not None:
                raise InputError(OUTPUT_NEEDS_A_TABLE)
            return self._predict(batch, options)
        from partialcp._predict import tables

        if output is not None:
            return tables.write_results(self, batch, options, output)
        parts = [part.columns["set"]._sets for part in tables.results(self, batch, options)]
        return LabelSets._of(set_forms.concatenated(parts), self._classes)

    def p_values(
        self,
        proba: Any,
        *,
        groups: Any = None,
        seed: int | None = None,
        ids: Any = None,
        draws: Any = None,
        check: str = "fast",
        threads: int | None = None,
    ) -> NDArray[np.float64]:
        """Returns each label's conformal p-value: the set at any `alpha` is `p_values > alpha`.

        Calibrate with `p_values=True` first. The arguments are those of `predict`.

        Examples:
            >>> kept = partialcp.calibrate(proba, candidates, alpha=0.1, p_values=True)
            >>> np.array_equal(kept.p_values(test_proba) > 0.1, kept.predict(test_proba).to_mask())
            True
        """
        if self._references is None:
            raise InputError("p-values need every row's value; calibrate with p_values=True")
        batch = Batch(proba, groups=groups, ids=ids, draws=draws)
        options = Predicting(seed=seed, check=check, threads=threads)
        if not is_table(proba):
            return self._p_values(batch, self._references, options)
        from partialcp._predict.rows import rows_to_predict

        batches = rows_to_predict(self, batch).batches(as_threads(threads))
        parts = [(self._p_values(each, self._references, options), each.ids) for each in batches]
        if seed is not None and parts[0][1] is None and draws is None:
            refuse_seed_on_few_rows(sum(len(p_values) for p_values, _ in parts))
        return np.concatenate([p_values for p_values, _ in parts])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a JSON file that `load` reads. A failure leaves an existing file whole."""
        saved.write(path, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (Calibration,), saved.to_state(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(saved.from_state(state), _drawn=DrawCounter(None))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Calibration):
            return NotImplemented
        return saved.identity(self) == saved.identity(other)

    def __hash__(self) -> int:
        return hash((self._alpha, self._rows, self.threshold))

    def __repr__(self) -> str:
        return (
            f"<Calibration: rule={self.rule!r}, score={self.score!r}, alpha={self.alpha:g}, "
            f"threshold={self.threshold:.9g}, {self.n_rows:,} rows, {self.guarantee.status}>"
        )

    @classmethod
    def _of(cls, **fields: Any) -> Calibration:
        calibration = cls.__new__(cls)
        vars(calibration).update({"_references": None}, **fields)
        if calibration._score.seed is not None and "_drawn" not in fields:
            calibration._drawn = DrawCounter()
        return calibration

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Calibration:
        calibration = cls.__new__(cls)
        calibration.__setstate__(state)
        return calibration

    def _with(self, **fields: Any) -> Calibration:
        """Returns a copy in which some fields are replaced."""
        return self._of(**vars(self) | fields)

    def _predict(self, batch: Batch, options: Predicting) -> LabelSets:
        """Returns the batch's sets. A large tensor leaves its device a block at a time."""
        if not is_large_on_device(batch.proba):
            return self._sets(self._prepare(batch), options)
        if options.seed is not None and batch._place.is_whole and batch.ids is batch.draws is None:
            refuse_seed_on_few_rows(len(batch.proba))
        batch, _ = pair_rows(batch, look_up_votes=True)
        parts = [self._predict(block, options)._sets for block in device_blocks(batch)]
        return LabelSets._of(set_forms.concatenated(parts), self._classes)

    def _prepare(self, batch: Batch) -> Prepared:
        """Reads a batch as calibration read its rows, or refuses."""
        prepared = prepare(batch, self._classes, look_up_votes=True)
        matrix = prepared.matrix
        findings = self._findings
        try:
            if findings.n_tokens:
                matrix = read_as_calibrated(matrix, findings.whole_tokens)
            if (matrix.indices is None) != (findings.top_k is None):
                kind = "TopK" if findings.top_k else "every class's probability"
                raise InputError(f"calibration took {kind}, and prediction must have the same")
            if matrix.indices is not None:
                matrix = with_k(matrix, findings.top_k)
            require_same_tokens(findings.n_tokens, matrix.n_tokens)
            if self._score.logits:
                refuse_probabilities(matrix, self._score.sums_to_one)
        except InputError as error:
            raise batch._place.locate(error) from None
        return Prepared(prepared.batch, prepared.join, prepared.classes, matrix)

    def _sets(self, prepared: Prepared, options: Predicting) -> LabelSets:
        """Returns the sets of prepared rows."""
        allow_empty = as_flag(options.allow_empty, "allow_empty")
        threads = as_threads(options.threads)
        rows, scoring, codes = self._core_rows(prepared, options.seed, options.check)
        n_rows = prepared.matrix.n_rows
        n_classes = self._classes.count
        min_conformities = self._min_conformities
        if codes is not None:
            of_new_group = np.full(min_conformities.shape[1], -math.inf)
            min_conformities = np.vstack([min_conformities, of_new_group])[codes]

        # A label costs 4 bytes in a list, and a class 1 in a mask.
        is_wide = self._findings.top_k or n_classes >= _RAGGED_FROM
        admits_all = is_wide and rows.candidates is None and (min_conformities == -math.inf).all()
        if admits_all:  # The rows are only checked.
            min_conformities = -min_conformities
            allow_empty = True
        arguments = rows, scoring, min_conformities.flatten(), self._rule.by_class, allow_empty
        sets: Sets
        try:
            if is_wide:
                sets = Ragged(*_core.predict_ragged(*arguments, threads), n_classes)
            else:
                sets = np.empty((n_rows, n_classes), np.uint8)
                _core.predict(*arguments, sets.reshape(-1), threads)
        except InputError as error:
            raise prepared.batch._place.locate(error, self._classes) from None
        if admits_all:
            sets = set_forms.full_sets(n_rows, n_classes)
        return LabelSets._of(sets, self._classes, index=row_names(prepared.batch.proba))

    def _p_values(
        self, batch: Batch, references: list[Array], options: Predicting
    ) -> NDArray[np.float64]:
        prepared = self._prepare(batch)
        rows, scoring, codes = self._core_rows(prepared, options.seed, options.check)
        if codes is not None:
            with_new_group = [*references, np.empty(0)]
            references = [with_new_group[code] for code in codes]
        p_values = np.empty((prepared.matrix.n_rows, self._classes.count))
        threads = as_threads(options.threads)
        try:
            _core.p_values(rows, scoring, references, p_values.reshape(-1), threads)
        except InputError as error:
            raise batch._place.locate(error, self._classes) from None
        return p_values

    def _columns(self, prepared: Prepared, options: Predicting) -> dict[str, Any]:
        sets = self._sets(prepared, options)
        return {"set": sets, "size": sets.sizes}

    @property
    def _calibration(self) -> Calibration:
        return self

    def _core_rows(
        self, prepared: Prepared, seed: int | None, check: str
    ) -> tuple[Rows, Scoring, list[int] | None]:
        """Converts rows for the core, and finds each of their groups among the calibrated ones."""
        batch, _, _, matrix = prepared
        scoring = self._score.native(is_full_check(check), matrix.sum_tolerance)
        if seed is not None and self._score.seed is None:
            problem = "seed needs a randomised score; calibrate with "
            raise InputError(Message(problem, Keyword("randomized", True)))
        try:
            draws = None
            if self._score.seed is not None:
                position = batch._place.first_row
                draws_by_position = batch.ids is None and batch.draws is None
                if draws_by_position and seed is None:
                    position = self._drawn.reserve(matrix.n_rows)
                elif draws_by_position and batch._place.is_whole:
                    refuse_seed_on_few_rows(matrix.n_rows)
                seed = self._score.seed if seed is None else as_count(seed, "seed", 0)
                draws = Draws(seed, True, position)
            groups, codes = self._group_codes(batch.groups)
            return core_rows(prepared, groups, draws), scoring, codes
        except InputError as error:
            raise batch._place.locate(error) from None

    def _group_codes(self, given: Any) -> tuple[Groups | None, list[int] | None]:
        """Returns the rows' groups, and the place of each among ours. A new one comes last."""
        if self._groups is None and given is None:
            return None, None
        if self._groups is None:
            raise InputError("this calibration has no groups; drop them, or calibrate with groups")
        if given is None:
            raise InputError("this calibration is per group; give each row's group")
        groups, names = as_groups(given)
        codes = [self._known_groups.find(name) for name in names]
        new = [name for name, code in zip(names, codes, strict=True) if code is None]
        if new:
            warn(
                f"calibration saw no rows of the groups {preview(new)}; their sets hold every class"
            )
        return groups, [len(self._groups) if code is None else code for code in codes]

    @cached_property
    def _known_groups(self) -> Classes:
        return Classes(len(self._rows), self._groups)
