"""The rules side by side."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from partialcp._calibrate.arrays import calibrate
from partialcp._calibrate.settings import make_settings
from partialcp._checks import Rate, Rates, one_of
from partialcp._errors import AssumptionError, InputError, Message
from partialcp._inputs.arrays import unwrapped
from partialcp._inputs.row_names import check_row_names, row_names
from partialcp._inputs.votes import Votes
from partialcp._measure.evaluate import Evaluation, evaluate
from partialcp._measure.evaluation import ESTIMATES
from partialcp._predict.calibration import Calibration
from partialcp._rules import RULES, keywords_for, takers
from partialcp._rules.max import Max
from partialcp._rules.min import Min
from partialcp._scores import SCORES
from partialcp._verify.gain import advice

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MEASURES = ("mean_size", "coverage", "coverage_lower", "coverage_upper")
#: A row has these only where they were measured.
_OTHER_RATES = ("any_coverage", "vote_coverage")


@dataclass(frozen=True)
class Comparison:
    """One row per rule and alpha. It prints as a table, in a terminal or a notebook.

    Attributes:
        rows: Each a dict of `rule`, `alpha`, `threshold`, `mean_size`, `coverage`,
            `coverage_lower`, `coverage_upper`, `status` and `guarantee`. A rule whose assumptions
            fail their check has the status `"refused"`, the reason, and no figures. With
            `cover="any"`, `any_coverage` is the share of sets that hold an acceptable answer; with
            test `Votes`, `vote_coverage` is the share of votes that they hold.
    """

    __module__ = "partialcp"

    rows: list[dict[str, Any]]

    def to_frame(self) -> pd.DataFrame:
        """The rows as a pandas data frame."""
        import pandas as pd

        return pd.DataFrame(self.rows).astype(dict.fromkeys(("threshold", *_MEASURES), float))

    def plot(self) -> Figure:
        """Draws set size and coverage against alpha; compare at several alphas to get curves."""
        from partialcp._measure.plots import against_alpha

        return against_alpha(self.rows)

    def __repr__(self) -> str:
        return str(described(self.rows))

    def _repr_html_(self) -> str:
        def line(tag: str, cells: list[str]) -> str:
            opened = (f'<{tag} style="text-align: left">{html.escape(cell)}' for cell in cells)
            return f"<tr>{f'</{tag}>'.join(opened)}</{tag}></tr>"

        header, *body = _cells(self.rows)
        words = (row["guarantee"] for row in self.rows)
        rows = (line("td", [*cells, text]) for cells, text in zip(body, words, strict=True))
        head = line("th", [*header, "in words"])
        return f"<table><thead>{head}</thead><tbody>{''.join(rows)}</tbody></table>" + "".join(
            f"<p>{html.escape(text)}</p>" for text in [gain(self.rows)] if text
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.rows)


def _cells(rows: list[dict[str, Any]]) -> list[list[str]]:
    columns: dict[str, Callable[[dict[str, Any]], str]] = {
        "rule": lambda row: str(row["rule"]),
        "alpha": lambda row: f"{row['alpha']:g}",
        "mean size": lambda row: _figure(row["mean_size"]),
    }
    if any(row["coverage"] is not None for row in rows):
        columns["coverage"] = lambda row: _figure(row["coverage"])
    for name in _OTHER_RATES:
        if any(name in row for row in rows):
            columns[ESTIMATES[name]] = partial(_rate, name)
    if any(row["coverage_lower"] is not None for row in rows):
        columns["coverage bounds"] = lambda row: _figure(
            row["coverage_lower"], row["coverage_upper"]
        )
    columns["guarantee"] = lambda row: str(row["status"])
    return [list(columns), *([cell(row) for cell in columns.values()] for row in rows)]


def table(rows: list[dict[str, Any]]) -> str:
    cells = _cells(rows)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def notes(rows: list[dict[str, Any]]) -> str:
    """The guarantees in words, at the first alpha."""
    first = [row for row in rows if row["alpha"] == rows[0]["alpha"]]
    said = (f"{row['rule']} ({row['status']}): {row['guarantee']}" for row in first)
    return "\n".join(textwrap.fill(note, 80, subsequent_indent="  ") for note in said)


def gain(rows: list[dict[str, Any]]) -> Message | None:
    """What verifying rows could gain at the first alpha, if it is much."""
    sizes = {row["rule"]: row["mean_size"] for row in rows if row["alpha"] == rows[0]["alpha"]}
    now, best = sizes.get(Max.name), sizes.get(Min.name)
    # Where `min` has a proof of its own, as for any answer, there is nothing to verify.
    hopeful = any(row["rule"] == Min.name and row["status"] == "none" for row in rows)
    return advice(now, best) if now is not None and best is not None and hopeful else None


def described(rows: list[dict[str, Any]]) -> Message:
    hint = gain(rows)
    return Message(table(rows), "\n\n", notes(rows), *(["\n\n", hint] if hint else []))


def _rate(name: str, row: dict[str, Any]) -> str:
    return _figure(row.get(name))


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
        rules: The rules to compare; by default all that suit the score, or `cover="any"`.
        **options: Keywords of `calibrate`. Each goes to the rules that take it.
    """
    # Sets have no index, so the test rows' names are used here.
    test_proba, labels, test_candidates = map(unwrapped, (test_proba, labels, test_candidates))
    check_row_names(test_proba=test_proba, labels=labels, test_candidates=test_candidates)
    ids = row_names(test_proba) if isinstance(test_candidates, Votes) else None
    proba, candidates = unwrapped(proba), unwrapped(candidates)
    running = {name: options[name] for name in ("check", "threads") if name in options}

    def measure(calibrations: list[Calibration]) -> list[Evaluation]:
        sets = (each.predict(test_proba, groups=test_groups, **running) for each in calibrations)
        cover = options.get("cover", "truth")
        return [evaluate(each, labels, test_candidates, ids=ids, cover=cover) for each in sets]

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
    alphas = list(make_settings(alpha).goal.alphas)
    if rules is None and options.get("cover") == "any":
        rules = takers("cover")
    if rules is None:
        score = one_of(options.get("score", "lac"), SCORES, "score")
        rules = [name for name, rule in RULES.items() if rule.suits(score, options)]
    rules = [rules] if isinstance(rules, str) else list(rules)
    if not rules:
        raise InputError(f"rules is empty; choose from {', '.join(RULES)}")
    rows = []
    fitted: list[tuple[dict[str, Any], Calibration]] = []
    for rule in rules:
        taken = keywords_for(rule, options)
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
        row.update(measured(calibration, evaluation))
    return Comparison(rows)


def measured(calibration: Calibration, evaluation: Evaluation) -> dict[str, Any]:
    """A row of a comparison."""
    return {
        **{name: getattr(calibration, name) for name in ("rule", "alpha", "threshold")},
        **{name: getattr(evaluation, name) for name in _MEASURES},
        **{name: rate for name in _OTHER_RATES if (rate := getattr(evaluation, name)) is not None},
        "status": calibration.guarantee.status,
        "guarantee": calibration.guarantee.text,
    }
