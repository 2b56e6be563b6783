"""The rules side by side."""

from __future__ import annotations

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any

from partialcp._calibrate.calibrate import calibrate
from partialcp._calibrate.settings import make_settings
from partialcp._checks import Rate, Rates, one_of
from partialcp._errors import AssumptionError, InputError
from partialcp._inputs.arrays import is_table, unwrapped
from partialcp._inputs.batch import FIELDS, Batch
from partialcp._inputs.row_names import align_rows
from partialcp._inputs.votes import Votes
from partialcp._measure import tables
from partialcp._measure.evaluate import evaluate
from partialcp._measure.evaluation import Evaluation, summarise
from partialcp._measure.measuring import tally_table
from partialcp._measure.tables import (
    comparison_advice,
    comparison_columns,
    comparison_text,
)
from partialcp._predict.calibration import Calibration
from partialcp._predict.fitted import Predicting
from partialcp._rules import RULES, keywords_for, takers
from partialcp._scores import SCORES

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MEASURES = ("mean_size", "coverage", "coverage_lower", "coverage_upper")
#: A row has these only where they were measured.
_OTHER_RATES = ("any_coverage", "vote_coverage", "panel_coverage")


@dataclass(frozen=True)
class Comparison:
    """One row per rule and alpha. It prints as a table, in a terminal or a notebook.

    Attributes:
        rows: Each a dict of `rule`, `alpha`, `threshold`, `mean_size`, `coverage`,
            `coverage_lower`, `coverage_upper`, `status` and `guarantee`. A rule whose assumptions
            fail their check has the status `"refused"`, the reason, and no figures. With
            `cover="any"`, `any_coverage` is the share of sets that hold an acceptable answer; with
            test `Votes`, `vote_coverage` is the share of votes that they hold, and
            `panel_coverage` how often they hold the majority's label, or under `consensus` its own.
    """

    __module__ = "partialcp"

    rows: list[dict[str, Any]]

    def to_frame(self) -> pd.DataFrame:
        """Returns the rows as a pandas data frame."""
        import pandas as pd

        return pd.DataFrame(self.rows).astype(dict.fromkeys(("threshold", *_MEASURES), float))

    def plot(self) -> Figure:
        """Draws set size and coverage against alpha; compare at several alphas to get curves."""
        from partialcp._measure.plots import against_alpha

        return against_alpha(self.rows)

    def __repr__(self) -> str:
        return str(comparison_text(self.rows))

    def _repr_html_(self) -> str:
        in_words = "in words", [row["guarantee"] for row in self.rows]
        table = tables.html_table(tables.filled_columns([*comparison_columns(self.rows), in_words]))
        return table + "".join(
            f"<p>{html.escape(text)}</p>" for text in [comparison_advice(self.rows)] if text
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)


def compare(
    proba: Any,
    candidates: Any,
    test_proba: Any,
    *,
    labels: Any = None,
    test_candidates: Any = None,
    test_groups: Any = None,
    alpha: Rate | Rates = 0.1,
    rules: Sequence[str] | None = None,
    **options: Any,
) -> Comparison:
    """Calibrates with each rule, and measures its sets on the test rows.

    Choose a rule by how the candidates arose, not by the smallest size in this table.

    Args:
        proba: The calibration rows, as in `calibrate`.
        candidates: Their candidate sets.
        test_proba: The test rows. A `Table` may have its own labels and candidates.
        labels: Their true labels, for coverage.
        test_candidates: Their candidate sets, for bounds on coverage that need no labels.
        test_groups: Their groups, if `groups` is given.
        alpha: One or several.
        rules: The rules to compare; by default all that suit the score, `cover` and the
            candidates. `majority` and `consensus` need `Votes`.
        **options: Keywords of `calibrate`. Each goes to the rules that take it.

    Examples:
        >>> comparison = partialcp.compare(proba, candidates, test_proba, labels=test_labels)
        >>> comparison.rows[0]["rule"], comparison.rows[0]["status"]
        ('max', 'proven')
    """
    if "rule" in options:
        raise TypeError("compare takes rules=[...], not rule=")
    alphas = list(make_settings(alpha).goal.alphas)
    names = _rules_to_compare(rules, proba, candidates, options)
    if is_table(proba) and proba._truth is not None:
        raise InputError("compare calibrates on candidates; give truth to the test table alone")

    rows = []
    fitted: list[tuple[dict[str, Any], Calibration]] = []
    proba = unwrapped(proba)
    candidates = unwrapped(candidates)
    for rule in names:
        blank = dict.fromkeys(("threshold", *_MEASURES))
        of_rule = [{"rule": rule, "alpha": float(each), **blank} for each in alphas]
        try:
            if is_table(proba):
                calibrations = _calibrate_table(proba, candidates, alphas, rule, options)
            else:
                taken = keywords_for(rule, options)
                calibrations = calibrate(proba, candidates, alphas, rule=rule, **taken)
            fitted += zip(of_rule, calibrations, strict=True)
        except AssumptionError as error:
            for row in of_rule:
                row.update(status="refused", guarantee=str(error))
        rows += of_rule

    running: dict[str, Any] = {
        name: options[name] for name in ("check", "threads") if name in options
    }
    test = Batch(test_proba, test_candidates, groups=test_groups, verified=labels)
    measure = _measure_table if is_table(test_proba) else _measure_in_memory
    evaluations = measure([calibration for _, calibration in fitted], test, running)
    for (row, calibration), evaluation in zip(fitted, evaluations, strict=True):
        row.update(measured(calibration, evaluation))
    return Comparison(rows)


def _rules_to_compare(
    rules: Sequence[str] | None, proba: Any, candidates: Any, options: dict[str, Any]
) -> list[str]:
    if rules is not None:
        names = [rules] if isinstance(rules, str) else list(rules)
    elif options.get("cover") == "any":
        names = takers("cover")
    else:
        panels = []
        if isinstance(candidates, Votes):
            panels = ["majority", "consensus"]
        elif is_table(proba) and proba._keywords["votes"]:
            panels = ["majority"]  # A column comes in batches, which consensus cannot join.
        score = one_of(options.get("score") or "lac", SCORES, "score")
        names = [
            name for name, rule in RULES.items() if name in panels or rule.suits(score, options)
        ]
    if not names:
        raise InputError(f"rules is empty; choose from {', '.join(RULES)}")
    if is_table(proba) and proba._keywords["weights"] and not set(names) & set(takers("weights")):
        from partialcp._calibrate.tables import WEIGHTS_NEED_THEIR_RULE

        raise InputError(WEIGHTS_NEED_THEIR_RULE)
    return names


def _calibrate_table(
    table: Any, candidates: Any, alphas: Rates, rule: str, options: dict[str, Any]
) -> Any:
    """Calibrates with one rule, without the columns that only other rules take."""
    from partialcp._calibrate.tables import calibrate_table
    from partialcp.io._layout import FIELD_OF

    named = {
        role: options[name] for role, name in FIELD_OF.items() if isinstance(options.get(name), str)
    }
    table = table._with(**named)
    columns = {
        name: table._keywords[role] for role, name in FIELD_OF.items() if table._keywords.get(role)
    }
    taken = keywords_for(rule, options | columns)
    unread = [role for role, name in FIELD_OF.items() if name in columns and name not in taken]
    fields = {name: taken.pop(name, None) for name in FIELDS}
    beside = {name: value for name, value in fields.items() if name not in columns}
    given = Batch(table, **beside | {"candidates": candidates})
    return calibrate_table(given, alphas, taken | {"rule": rule}, unread)


def _measure_in_memory(
    calibrations: list[Calibration], test: Batch, running: dict[str, Any]
) -> Iterator[Evaluation]:
    proba, labels, candidates, groups = align_rows(
        test_proba=unwrapped(test.proba),
        labels=unwrapped(test.verified),
        test_candidates=unwrapped(test.candidates),
        test_groups=unwrapped(test.groups),
    ).values()
    for calibration in calibrations:
        sets = calibration.predict(proba, groups=groups, **running)
        panel = "consensus" if calibration.rule == "consensus" else "majority"
        yield evaluate(sets, labels, candidates, cover=calibration.cover, rule=panel)


def _measure_table(
    calibrations: list[Calibration], test: Batch, running: dict[str, Any]
) -> Iterator[Evaluation]:
    # A model gives other outputs for each score.
    for _, with_one_score in groupby(calibrations, lambda calibration: calibration.score):
        for tally in tally_table(list(with_one_score), test, Predicting(**running)):
            yield summarise(tally)


def measured(calibration: Calibration, evaluation: Evaluation) -> dict[str, Any]:
    """Returns a row of a comparison."""
    other_rates = {name: getattr(evaluation, name) for name in _OTHER_RATES}
    return {
        **{name: getattr(calibration, name) for name in ("rule", "alpha", "threshold")},
        **{name: getattr(evaluation, name) for name in _MEASURES},
        **{name: rate for name, rate in other_rates.items() if rate is not None},
        "status": calibration.guarantee.status,
        "guarantee": calibration.guarantee.text,
    }
