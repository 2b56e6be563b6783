"""Figures. They are built without pyplot, so they need no display and leave no global state."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import Any

from partialcp._atomic import replacing
from partialcp._errors import InputError, require
from partialcp._rules import RULES

require("matplotlib", "plot")

from matplotlib.backend_bases import FigureCanvasBase  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402

_LINES = {"proven": "-", "conditional": "--", "none": ":"}


class NotebookFigure(Figure):
    """Shows in a notebook even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def colour(rule: str) -> str:
    return f"C{[*RULES].index(rule)}"


def against_alpha(rows: list[dict[str, Any]]) -> Figure:
    figure = NotebookFigure(figsize=(10, 3.8), layout="constrained")
    sizes, coverage = figure.subplots(1, 2, sharex=True)
    measured = sorted((r for r in rows if r["mean_size"] is not None), key=lambda r: r["alpha"])
    labelled = any(row["coverage"] is not None for row in rows)
    for rule in dict.fromkeys(row["rule"] for row in measured):
        own = {key: [row[key] for row in measured if row["rule"] == rule] for key in measured[0]}
        weakest = max(own["status"], key=list(_LINES).index)
        style = {"color": colour(rule), "linestyle": _LINES[weakest], "marker": "."}
        sizes.plot(own["alpha"], own["mean_size"], label=f"{rule} ({weakest})", **style)
        if labelled:
            coverage.plot(own["alpha"], own["coverage"], **style)
        elif own["coverage_lower"][0] is not None:
            low, high = own["coverage_lower"], own["coverage_upper"]
            coverage.plot(own["alpha"], low, own["alpha"], high, **style)
            coverage.fill_between(own["alpha"], low, high, color=colour(rule), alpha=0.08)
    alphas = sorted({row["alpha"] for row in rows})
    target = [1 - alpha for alpha in alphas]
    coverage.plot(alphas, target, color="black", linewidth=1, marker="_", label="target")
    sizes.set(xlabel="alpha", ylabel="mean set size", ylim=(0, None))
    coverage.set(xlabel="alpha", ylabel="coverage" if labelled else "bounds on coverage")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def image_format(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in FigureCanvasBase.get_supported_filetypes():
        raise InputError("unknown image type; end the name in .png, .svg or .pdf", place=str(path))
    return suffix


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    kind = image_format(path)
    with replacing(path) as temporary:
        figure.savefig(temporary, format=kind, dpi=110)
