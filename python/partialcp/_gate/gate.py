"""The public gate, its guarantee and its saved file."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from partialcp._certify import CertifiedLabels, accepted_sets, best_labels, class_names
from partialcp._checks import as_threads, is_full_check
from partialcp._errors import InputError, Message
from partialcp._gate.cuts import ErrorBound, TradeOff
from partialcp._inputs.arrays import is_table
from partialcp._inputs.batch import Batch
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.prepared import Prepared
from partialcp._inputs.row_names import row_names
from partialcp._native import Array, Rows
from partialcp._predict import saved, sealed
from partialcp._predict.calibration import Calibration
from partialcp._predict.fitted import OUTPUT_NEEDS_A_TABLE, Output, Predicting
from partialcp._rules.guarantee import (
    A_RANDOM_SAMPLE,
    ASK_AN_EXPERT,
    Guarantee,
    Outcome,
    Status,
    percent,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMAT = sealed.Format("partialcp.gate", 1, "gate", "restore the file, or calibrate again")


class Gate:
    """Answers or defers on each new row. Get one from `calibrate_gate` or `load`."""

    __module__ = "partialcp"

    #: Knows the classes, the form of the outputs and what the rows showed. Its alpha is the error.
    _calibration: Calibration
    _trade_off: TradeOff

    def __init__(self) -> None:
        raise TypeError("use partialcp.calibrate_gate or partialcp.load")

    @property
    def error(self) -> float:
        """The bound on the share of wrong labels among the accepted rows."""
        return float(self._calibration._alpha)

    @property
    def threshold(self) -> float:
        """The least confidence that is accepted, rounded; inf if nothing is."""
        return float(self._calibration._min_conformities[0, 0])

    @property
    def accepted_share(self) -> float:
        """The share of the calibration's rows that the gate accepts; expect about as much."""
        certified = self._trade_off.certified
        return 0.0 if certified is None else float(self._trade_off.shares[certified])

    @property
    def n_rows(self) -> int:
        """The number of calibration rows."""
        return self._calibration.n_rows

    @property
    def rule(self) -> str:
        """The name of the rule that says which label is right."""
        return self._calibration.rule

    @property
    def cover(self) -> str:
        """What a right label is: the `truth`, or `any` acceptable answer."""
        return self._calibration.cover

    @property
    def classes(self) -> list[Any]:
        """The label of each column."""
        return list(self._calibration._classes.labels)

    @property
    def guarantee(self) -> Guarantee:
        """What the gate promises, and under which conditions; or why it accepts nothing."""
        return _guarantee(self._calibration, self._trade_off)

    @overload
    def predict(
        self, proba: Any, *, output: None = None, check: str = "fast", threads: int | None = None
    ) -> CertifiedLabels: ...
    @overload
    def predict(
        self, proba: Any, *, output: Output, check: str = "fast", threads: int | None = None
    ) -> dict[str, Any]: ...
    def predict(
        self,
        proba: Any,
        *,
        output: Output | None = None,
        check: str = "fast",
        threads: int | None = None,
    ) -> CertifiedLabels | dict[str, Any]:
        """Returns each row's best label, and whether it is accepted.

        The arguments are as in `Calibration.predict`. An `output` gets the columns `label`,
        `confidence` and `accepted`, and the result is then a dict of `n_rows` and `n_accepted`.

        Examples:
            >>> result = gate.predict([[0.01, 0.98, 0.01]])
            >>> result.labels.tolist(), result.accepted.tolist()
            ([1], [True])
        """
        options = Predicting(check=check, threads=threads)
        if is_table(proba):
            from partialcp._predict import tables

            if output is not None:
                return tables.write_results(self, Batch(proba), options, output)
            parts = [part.columns for part in tables.results(self, Batch(proba), options)]
            columns = np.concatenate([part["label"].indices for part in parts])
            confidence = np.concatenate([part["confidence"] for part in parts])
            accepted = np.concatenate([part["accepted"] for part in parts])
        elif output is not None:
            raise InputError(OUTPUT_NEEDS_A_TABLE)
        else:
            prepared = self._calibration._prepare(Batch(proba))
            columns, confidence, accepted = self._decide(prepared, options)
        return CertifiedLabels(
            labels=class_names(self._calibration._classes, columns),
            confidence=confidence,
            accepted=accepted,
            checked=np.zeros(len(columns), bool),
            guarantee=self.guarantee,
            classes=self.classes,
            index=row_names(proba),
        )

    def plot(self) -> Figure:
        """Draws the error against the share accepted, with the certified point."""
        from partialcp._figures import trade_off

        _, shares, rows, errors, _, certified = self._trade_off
        delta = float(self._calibration._rule.keywords()["delta"])
        return trade_off(shares, rows, errors, self.error, delta, certified)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a JSON file that `load` reads. A failure leaves an existing file whole."""
        saved.require_savable(self._calibration)
        _FORMAT.write(path, self.__getstate__())

    def __getstate__(self) -> dict[str, Any]:
        found = self._trade_off
        return {
            "format": _FORMAT.name,
            "version": _FORMAT.version,
            "calibration": saved.to_state(self._calibration),
            "cuts": [max_doubt.hex() for max_doubt in found.max_doubts.tolist()],
            "shares": found.shares.tolist(),
            "rows": found.rows.tolist(),
            "errors": found.errors.tolist(),
            "first": int(found.first),
            "certified": None if found.certified is None else int(found.certified),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        _FORMAT.check_version(state)
        try:
            cuts = list(map(float.fromhex, state["cuts"]))
            shares, rows, errors = np.array([state[n] for n in ("shares", "rows", "errors")], float)
            first = state["first"]
            certified = state["certified"]
            if len(cuts) != len(rows) or not {first, certified or 0} <= set(range(len(cuts))):
                raise ValueError("the cuts do not match the counts")
            counts = rows.astype(np.int64), errors.astype(np.int64)
            self._trade_off = TradeOff(np.array(cuts), shares, *counts, first, certified)
            self._calibration = Calibration._from_state(state["calibration"])
        except (KeyError, TypeError, ValueError) as error:
            raise _FORMAT.damaged(f"a field is missing or wrong: {error}") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Gate) and self.__getstate__() == other.__getstate__()

    def __hash__(self) -> int:
        return hash((self.error, self.threshold))

    def __repr__(self) -> str:
        return (
            f"<Gate: error={self.error:g}, threshold={self.threshold:.9g}, accepts "
            f"{self.accepted_share:.1%}, {self.guarantee.status}>"
        )

    def _decide(self, prepared: Prepared, options: Predicting) -> tuple[Array, Array, Array]:
        """Returns each row's best column, its confidence, and whether it is accepted."""
        batch, _, classes, matrix = prepared
        if options.seed is not None or not options.allow_empty or batch.candidates is not None:
            raise InputError("a gate gives no sets, so it takes no seed, candidates or allow_empty")
        scoring = self._calibration._score.native(
            is_full_check(options.check), matrix.sum_tolerance
        )
        threads = as_threads(options.threads)
        try:
            columns, doubts = best_labels(Rows(matrix.native()), scoring, matrix.n_rows, threads)
        except InputError as error:
            raise batch._place.locate(error, classes) from None
        return columns, 1 - doubts, doubts <= self._trade_off.max_doubt

    def _sets(self, prepared: Prepared, options: Predicting) -> LabelSets:
        """Returns sets that hold a row's label if it is accepted, and nothing otherwise."""
        columns, _, accepted = self._decide(prepared, options)
        return accepted_sets(columns, accepted, prepared.classes)

    def _columns(self, prepared: Prepared, options: Predicting) -> dict[str, Any]:
        import pyarrow as pa

        columns, confidence, accepted = self._decide(prepared, options)
        labels = pa.DictionaryArray.from_arrays(columns, prepared.classes.in_arrow, safe=False)
        return {"label": labels, "confidence": confidence, "accepted": accepted}


def parse_fitted(data: bytes) -> Calibration | Gate:
    """Returns the calibration or the gate that a saved file holds."""
    is_gate = False
    with suppress(ValueError, RecursionError, AttributeError):
        is_gate = _FORMAT.name.encode() in data and json.loads(data).get("format") == _FORMAT.name
    if not is_gate:
        return Calibration._from_state(saved.FORMAT.parse(data))
    gate = Gate.__new__(Gate)
    gate.__setstate__(_FORMAT.parse(data))
    return gate


def _guarantee(calibration: Calibration, trade_off: TradeOff) -> Guarantee:
    rule = calibration._rule
    found = calibration._findings
    bound = ErrorBound(calibration._alpha, rule.keywords()["delta"])
    wrong = "wrong"
    trust = " and every candidate set holds the truth."
    conditions = []
    if found.verified_alone:
        trust = f" and {A_RANDOM_SAMPLE}."
    elif rule.promised == "any":
        wrong = "not an acceptable answer"
        trust = ""
        if found.votes:
            conditions = ["Any label with a vote counts as acceptable."]
    elif found.precise:
        trust = " and their labels are right."
    elif rule.promised == "panel":
        wrong = f"not the panel's one label, chosen by {rule.name}"
        trust = ""
        approximate = "That is approximate, since the annotators' model is fitted on these rows."
        if rule.name == "consensus":
            conditions = [approximate]
        conditions += [f"It holds for the true label if the panel is right; {ASK_AN_EXPERT}."]
    elif found.votes:
        conditions = [f"Votes do not promise to hold the truth; {ASK_AN_EXPERT}."]
    claim = (
        f"in the long run, at most {percent(bound.error)} of the rows that the gate accepts get a "
        f"label that is {wrong}, with probability {percent(1 - bound.delta)} over the calibration "
        f"rows, if rows are i.i.d.{trust}"
    )
    status: Status = "conditional" if conditions else "proven"
    if trade_off.certified is None:
        return Guarantee(status, Message(trade_off.why_nothing(bound, rule, found), "."))
    outcome = Outcome(bound.error, calibration._score, calibration._min_conformities, False, found)
    promise = Guarantee(status, " ".join([claim, *conditions]))
    return outcome.qualified(promise, sum(calibration._rows))
