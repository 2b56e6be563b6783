"""Measuring a gate's or an audit's labels, as sets that hold the label if it is accepted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from partialcp._certify import CertifiedLabels, accepted_sets
from partialcp._inputs.classes import Classes
from partialcp._inputs.label_sets import LabelSets
from partialcp._measure import tables
from partialcp._measure.evaluation import Interval
from partialcp._measure.tally import Tally
from partialcp._predict.calibration import Calibration
from partialcp._proportions import Proportions

_TITLES = {"error": "error", "panel_error": "against panel", "candidate_error": "error at most"}


@dataclass(frozen=True)
class GateEvaluation:
    """How many labels were accepted, and how often those are wrong. What is unknown is None.

    Attributes:
        n_rows: The number of rows.
        accepted_share: The share whose label was accepted unseen.
        error: The share of accepted labels that are not the true label; or with `cover="any"`,
            not an acceptable answer. Labels on only some rows must be verified at random.
        error_interval: Its Clopper-Pearson interval.
        panel_error: Given `Votes`: the share that are not the panel's one label.
        panel_error_interval: Its interval.
        candidate_error: Given candidates that no label refutes: the share that are not their
            row's only candidate. If candidates hold the truth, `error` is no more.
        candidate_error_interval: Its interval.
    """

    __module__ = "partialcp"

    n_rows: int
    accepted_share: float
    error: float | None = None
    error_interval: Interval | None = None
    panel_error: float | None = None
    panel_error_interval: Interval | None = None
    candidate_error: float | None = None
    candidate_error_interval: Interval | None = None

    @property
    def status(self) -> str | None:
        """From `evaluate(gate, table)`: whether the errors keep to the bound, as in `Report`."""
        return vars(self).get("_status")

    def __str__(self) -> str:
        lines = {"rows": f"{self.n_rows:,}", "accepted": f"{self.accepted_share:.2%}"}
        for name, title in _TITLES.items():
            interval = getattr(self, f"{name}_interval")
            if interval:
                lines[title] = f"{getattr(self, name):.4f} (interval {tables.figures(*interval)})"
        return tables.listing(lines)


def as_label_sets(result: CertifiedLabels) -> LabelSets:
    names = tuple(result.classes)
    count = len(result.classes)
    classes = Classes(count, None if names == tuple(range(count)) else names)
    columns = classes.encode(result.labels, "the labels")
    return accepted_sets(columns, result.accepted, classes, result.index)


def summarise_answers(tally: Tally, confidence: float, n_checked: int = 0) -> GateEvaluation:
    """Reads the errors off the counts of the sets that have one label."""
    tally.check_whole()
    right_of_all = {}
    if tally.covers_any and "candidates" in tally.given:
        right_of_all["error"] = "any_touched", "rows"
    elif tally.labels_estimate:
        right_of_all["error"] = "covered", "labelled"
    if tally.voted and not tally.covers_any:
        right_of_all["panel_error"] = "panel_contained", "panel_bounded"
    elif "candidates" in tally.given and not (tally.covers_any or tally.outside):
        right_of_all["candidate_error"] = "candidates_contained", "rows"
    measures: dict[str, Any] = {}
    for name, counts in right_of_all.items():
        right, judged = (tally.column("size", each)[1:2] for each in counts)
        if judged[0]:
            wrong = Proportions(judged - right, judged)
            measures[name] = float(wrong.values[0])
            measures[f"{name}_interval"] = tuple(np.ravel(wrong.intervals(confidence)).tolist())
    n_rows = tally.total("rows")
    n_unseen = int(tally.column("size", "rows")[1]) - n_checked
    return GateEvaluation(n_rows, n_unseen / n_rows, **measures)


def status_of(errors: GateEvaluation, calibration: Calibration, tally: Tally) -> str:
    """Compares the errors that a gate bounds with its bound, as `Report.status` does for sets."""
    of_panel = None
    if calibration._rule.promised == "panel" and not tally.has_another_panel(calibration._findings):
        of_panel = errors.panel_error_interval
    intervals = [each for each in (errors.error_interval, of_panel) if each]
    if intervals:
        if any(low > calibration._alpha for low, _ in intervals):
            return "short"
    elif at_most := errors.candidate_error_interval:
        intervals = [at_most]
    elif errors.accepted_share:
        return "unmeasured"
    doubtful = (
        low > calibration._alpha or high > 2 * calibration._alpha for low, high in intervals
    )
    return "undecided" if any(doubtful) else "agrees"
