"""The rules side by side."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from partialcp import _settings
from partialcp._calibrate import calibrate
from partialcp._calibration import Calibration
from partialcp._errors import AssumptionError, InputError
from partialcp._evaluate import Evaluation, evaluate
from partialcp._scores import SCORES
from partialcp._settings import RULE_KEYWORDS, RULES, Rate, Rates

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MEASURES = ("mean_size", "coverage", "coverage_lower", "coverage_upper")


@dataclass(frozen=True)
class Comparison:
    """One row per rule and alpha. It prints as a table, in a terminal or a notebook.

    Attributes:
        rows: Each a dict of `rule`, `alpha`, `threshold`, `mean_size`, `coverage`,
            `coverage_lower`, `coverage_upper`, `status` and `guarantee`. A rule whose assumptions
            fail their check has the status `"refused"`, the reason, and no figures.
    """

    __module__ = "partialcp"

    rows: list[dict[str, Any]]

    def to_frame(self) -> pd.DataFrame:
        """The rows as a pandas data frame."""
        import pandas as pd

        return pd.DataFrame(self.rows).astype(dict.fromkeys(("threshold", *_MEASURES), float))

    def plot(self) -> Figure:
        """Draws set size and coverage against alpha; compare at several alphas to get curves."""
        from partialcp._plots import against_alpha

        return against_alpha(self.rows)

    def _cells(self) -> list[list[str]]:
        columns: dict[str, Callable[[dict[str, Any]], str]] = {
            "rule": lambda row: str(row["rule"]),
            "alpha": lambda row: f"{row['alpha']:g}",
            "mean size": lambda row: _figure(row["mean_size"]),
        }
        if any(row["coverage"] is not None for row in self.rows):
            columns["coverage"] = lambda row: _figure(row["coverage"])
        if any(row["coverage_lower"] is not None for row in self.rows):
            columns["coverage bounds"] = lambda row: _figure(
                row["coverage_lower"], row["coverage_upper"]
            )
        columns["guarantee"] = lambda row: str(row["status"])
        return [list(columns), *([cell(row) for cell in columns.values()] for row in self.rows)]

    def _table(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)

    def _notes(self) -> str:
        """The guarantees in words, at the first alpha."""
        rows = [row for row in self.rows if row["alpha"] == self.rows[0]["alpha"]]
        notes = (f"{row['rule']} ({row['status']}): {row['guarantee']}" for row in rows)
        return "\n".join(textwrap.fill(note, 80, subsequent_indent="  ") for note in notes)

    def __repr__(self) -> str:
        return f"{self._table()}\n\n{self._notes()}"

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            opened = (f'<{tag} style="text-align: left">{html.escape(cell)}' for cell in cells)
            return f"<tr>{f'</{tag}>'.join(opened)}</{tag}></tr>"

        header, *body = self._cells()
        words = (row["guarantee"] for row in self.rows)
        rows = (line("td", [*cells, text]) for cells, text in zip(body, words, strict=True))
        head = line("th", [*header, "in words"])
        return f"<table><thead>{head}</thead><tbody>{''.join(rows)}</tbody></table>"

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)


def _figure(*values: float | None) -> str:
    return " to ".join(f"{value:.4f}" for value in values if value is not None) or "-"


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
        rules: The rules to compare; by default all that suit the score.
        **options: Keywords of `calibrate`. Each goes to the rules that take it.
    """
    running = {name: options[name] for name in ("check", "threads") if name in options}

    def measure(calibrations: list[Calibration]) -> list[Evaluation]:
        sets = (each.predict(test_proba, groups=test_groups, **running) for each in calibrations)
        return [evaluate(each, labels, test_candidates) for each in sets]

    def fit(alphas: Rates, **keywords: Any) -> list[Calibration]:
        return calibrate(proba, candidates, alphas, **keywords)

    return compare_rules(fit, measure, alpha, rules, options)


def compare_rules(
    fit: Callable[..., list[Calibration]],
    measure: Callable[[list[Calibration]], list[Evaluation]],
    alpha: Rate | Rates,
    rules: Sequence[str] | None,
    options: dict[str, Any],
) -> Comparison:
    if "rule" in options:
        raise TypeError("compare takes rules=[...], not rule=")
    alphas = list(_settings.parse(alpha).alphas)
    if rules is None:
        score = SCORES[_settings.one_of(options.get("score", "lac"), SCORES, "score")]
        has_grid = score.complements or options.get("grid") is not None
        rules = [rule for rule in RULES if rule != "debiased" or has_grid]
    rules = [rules] if isinstance(rules, str) else list(rules)
    if not rules:
        raise InputError(f"rules is empty; choose from {', '.join(RULES)}")
    rows = []
    fitted: list[tuple[dict[str, Any], Calibration]] = []
    for rule in rules:
        taken = {k: v for k, v in options.items() if rule in RULE_KEYWORDS.get(k, (rule,))}
        blank = dict.fromkeys(("threshold", *_MEASURES))
        own = [{"rule": rule, "alpha": float(each), **blank} for each in alphas]
        try:
            fitted += zip(own, fit(alphas, rule=rule, **taken), strict=True)
        except AssumptionError as error:
            for row in own:
                row.update(status="refused", guarantee=str(error))
        rows += own
    evaluations = measure([calibration for _, calibration in fitted])
    for (row, calibration), evaluation in zip(fitted, evaluations, strict=True):
        row.update({name: getattr(evaluation, name) for name in _MEASURES})
        guarantee = calibration.guarantee
        row.update(
            threshold=calibration.threshold, status=guarantee.status, guarantee=guarantee.text
        )
    return Comparison(rows)
