"""The rules side by side."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from partialcp._calibrate.arrays import calibrate
from partialcp._calibrate.settings import make_settings
from partialcp._checks import Rate, Rates, one_of
from partialcp._errors import AssumptionError, InputError, Message
from partialcp._inputs.arrays import unwrapped
from partialcp._inputs.row_names import align_rows
from partialcp._inputs.votes import Votes
from partialcp._measure import tables
from partialcp._measure.evaluate import evaluate
from partialcp._measure.evaluation import Evaluation
from partialcp._measure.tables import ESTIMATES, figures
from partialcp._predict.calibration import Calibration
from partialcp._rules import RULES, keywords_for, takers
from partialcp._scores import SCORES
from partialcp._verify.gain import advice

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
        return str(described(self.rows))

    def _repr_html_(self) -> str:
        in_words = "in words", [row["guarantee"] for row in self.rows]
        table = tables.html_table(tables.filled_columns([*_columns(self.rows), in_words]))
        return table + "".join(f"<p>{html.escape(text)}</p>" for text in [_gain(self.rows)] if text)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)


def _columns(rows: list[dict[str, Any]]) -> list[tuple[str, list[str]]]:
    # Votes do not promise to hold the truth, so their bounds would mislead.
    bounds = [
        figures()
        if "panel_coverage" in row
        else figures(row["coverage_lower"], row["coverage_upper"])
        for row in rows
    ]
    titles = {"mean_size": "mean size"} | ESTIMATES
    return [
        ("rule", [row["rule"] for row in rows]),
        ("alpha", [f"{row['alpha']:g}" for row in rows]),
        *((title, [figures(row.get(name)) for row in rows]) for name, title in titles.items()),
        ("coverage bounds", bounds),
        ("guarantee", [row["status"] for row in rows]),
    ]


def table(rows: list[dict[str, Any]]) -> str:
    return tables.text_table(tables.filled_columns(_columns(rows)))


def notes(rows: list[dict[str, Any]]) -> str:
    """Returns the guarantees in words, at the first alpha."""
    first = [row for row in rows if row["alpha"] == rows[0]["alpha"]]
    said = (f"{row['rule']} ({row['status']}): {row['guarantee']}" for row in first)
    return "\n".join(textwrap.fill(note, 80, subsequent_indent="  ") for note in said)


def _gain(rows: list[dict[str, Any]]) -> Message | None:
    """Says what verifying rows could gain at the first alpha, if it is much."""
    sizes = {row["rule"]: row["mean_size"] for row in rows if row["alpha"] == rows[0]["alpha"]}
    now, best = sizes.get("max"), sizes.get("min")
    # Where `min` has a proof of its own, as for any answer, there is nothing to verify.
    min_is_unproved = any(row["rule"] == "min" and row["status"] == "none" for row in rows)
    # Votes may lack the truth, so `min` is no limit, and a panel gains as much without an expert.
    if now is None or best is None or not min_is_unproved or "majority" in sizes:
        return None
    return advice(now, best)


def described(rows: list[dict[str, Any]]) -> Message:
    hint = _gain(rows)
    return Message(table(rows), "\n\n", notes(rows), *(["\n\n", hint] if hint else []))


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
        test_proba: The test rows.
        labels: Their true labels, for coverage.
        test_candidates: Their candidate sets, for bounds on coverage that need no labels.
        test_groups: Their groups, if `groups` is given.
        alpha: One or several.
        rules: The rules to compare; by default all that suit the score, `cover` and the
            candidates. `majority` and `consensus` need `Votes`.
        **options: Keywords of `calibrate`. Each goes to the rules that take it.
    """
    tested = {"test_proba": test_proba, "labels": labels, "test_candidates": test_candidates}
    tested = {name: unwrapped(v) for name, v in (tested | {"test_groups": test_groups}).items()}
    test_proba, labels, test_candidates, test_groups = align_rows(**tested).values()
    proba, candidates = unwrapped(proba), unwrapped(candidates)
    running = {name: options[name] for name in ("check", "threads") if name in options}

    def measure(calibration: Calibration) -> Any:
        sets = calibration.predict(test_proba, groups=test_groups, **running)
        panel = "consensus" if calibration.rule == "consensus" else "majority"
        return evaluate(sets, labels, test_candidates, cover=calibration.cover, rule=panel)

    def fit(alphas: Rates, **keywords: Any) -> list[Calibration]:
        return calibrate(proba, candidates, alphas, **keywords)

    panels = ["majority", "consensus"] * isinstance(candidates, Votes)
    return compare_rules(fit, lambda fitted: [*map(measure, fitted)], alpha, rules, options, panels)


def compare_rules(
    fit: Callable[..., list[Calibration]],
    measure: Callable[[list[Calibration]], list[Evaluation]],
    alpha: Rate | Rates,
    rules: Sequence[str] | None,
    options: dict[str, Any],
    panels: Sequence[str],
) -> Comparison:
    """Fits and measures each rule. `panels` are the rules for votes to add to the default ones."""
    if "rule" in options:
        raise TypeError("compare takes rules=[...], not rule=")
    alphas = list(make_settings(alpha).goal.alphas)
    if rules is None and options.get("cover") == "any":
        rules = takers("cover")
    if rules is None:
        score = one_of(options.get("score", "lac"), SCORES, "score")
        rules = [n for n, rule in RULES.items() if n in panels or rule.suits(score, options)]
    rules = [rules] if isinstance(rules, str) else list(rules)
    if not rules:
        raise InputError(f"rules is empty; choose from {', '.join(RULES)}")
    rows = []
    fitted: list[tuple[dict[str, Any], Calibration]] = []
    for rule in rules:
        taken = keywords_for(rule, options)
        blank = dict.fromkeys(("threshold", *_MEASURES))
        of_rule = [{"rule": rule, "alpha": float(each), **blank} for each in alphas]
        try:
            fitted += zip(of_rule, fit(alphas, rule=rule, **taken), strict=True)
        except AssumptionError as error:
            for row in of_rule:
                row.update(status="refused", guarantee=str(error))
        rows += of_rule
    evaluations = measure([calibration for _, calibration in fitted])
    for (row, calibration), evaluation in zip(fitted, evaluations, strict=True):
        row.update(measured(calibration, evaluation))
    return Comparison(rows)


def measured(calibration: Calibration, evaluation: Evaluation) -> dict[str, Any]:
    """Returns a row of a comparison."""
    return {
        **{name: getattr(calibration, name) for name in ("rule", "alpha", "threshold")},
        **{name: getattr(evaluation, name) for name in _MEASURES},
        **{name: rate for name in _OTHER_RATES if (rate := getattr(evaluation, name)) is not None},
        "status": calibration.guarantee.status,
        "guarantee": calibration.guarantee.text,
    }
