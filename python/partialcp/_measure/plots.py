"""The figure of a comparison."""

from __future__ import annotations

from typing import Any

from partialcp._figures import NotebookFigure
from partialcp._rules import RULES

_LINES = {"proven": "-", "conditional": "--", "none": ":"}


def colour(rule: str) -> str:
    return f"C{list(RULES).index(rule)}"


def against_alpha(rows: list[dict[str, Any]]) -> NotebookFigure:
    figure = NotebookFigure(figsize=(10, 3.8), layout="constrained")
    sizes, coverage = figure.subplots(1, 2, sharex=True)
    measured = sorted((r for r in rows if r["mean_size"] is not None), key=lambda r: r["alpha"])
    labelled = any(row["coverage"] is not None for row in rows)
    for rule in dict.fromkeys(row["rule"] for row in measured):
        curve = {key: [row[key] for row in measured if row["rule"] == rule] for key in measured[0]}
        weakest = max(curve["status"], key=list(_LINES).index)
        style = {"color": colour(rule), "linestyle": _LINES[weakest], "marker": "."}
        sizes.plot(curve["alpha"], curve["mean_size"], label=f"{rule} ({weakest})", **style)
        if labelled:
            coverage.plot(curve["alpha"], curve["coverage"], **style)
        elif curve["coverage_lower"][0] is not None:
            low = curve["coverage_lower"]
            high = curve["coverage_upper"]
            coverage.plot(curve["alpha"], low, curve["alpha"], high, **style)
            coverage.fill_between(curve["alpha"], low, high, color=colour(rule), alpha=0.08)
    alphas = sorted({row["alpha"] for row in rows})
    target = [1 - alpha for alpha in alphas]
    coverage.plot(alphas, target, color="black", linewidth=1, marker="_", label="target")
    sizes.set(xlabel="alpha", ylabel="mean set size", ylim=(0, None))
    coverage.set(xlabel="alpha", ylabel="coverage" if labelled else "bounds on coverage")
    figure.legend(loc="outside right upper", frameon=False)
    return figure
