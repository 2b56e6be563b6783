"""The page's figures. Users' text stays out of them: the page sets it, in any script."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from partialcp._figures import BLUE, GREY, INK, RED, percent_tick
from partialcp._native import Array

_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": "#5b6770",
    "xtick.color": "#5b6770",
    "ytick.color": "#5b6770",
    "legend.frameon": False,
    # The same rows give the same bytes.
    "svg.hashsalt": "partialcp",
}
_BARS = 40

_P = ParamSpec("_P")


def address_of(make_figure: Callable[[], Figure]) -> str:
    """Returns a figure in the page's style, as the address of an image."""
    svg = io.BytesIO()
    with style.context(["default", _STYLE]):
        make_figure().savefig(svg, format="svg", dpi=200, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _image(width: float) -> Callable[[Callable[Concatenate[Axes, _P], None]], Callable[_P, str]]:
    """Makes a function that draws on axes return its figure, as the address of an image."""

    def decorate(draw: Callable[Concatenate[Axes, _P], None]) -> Callable[_P, str]:
        @wraps(draw)
        def address(*args: _P.args, **kwargs: _P.kwargs) -> str:
            def make_figure() -> Figure:
                figure = Figure(figsize=(width, 2.5), layout="constrained")
                draw(figure.subplots(), *args, **kwargs)
                return figure

            return address_of(make_figure)

        return address

    return decorate


@_image(4.4)
def set_sizes(axes: Axes, rows_by_size: Array) -> None:
    largest = int(np.flatnonzero(rows_by_size)[-1])
    shares = rows_by_size[: largest + 1] / rows_by_size.sum()
    # A few huge sets must not squeeze all the others into one bar.
    usual = int(np.searchsorted(np.cumsum(shares), 0.99))
    last = largest if largest <= max(_BARS, 2 * usual) else max(usual, 9) + 1
    step = -(-(last + 1) // _BARS)
    starts = np.arange(0, last + 1, step)
    axes.bar(starts + (step - 1) / 2, np.add.reduceat(shares, starts), 0.85 * step, color=BLUE)
    note = f" (the last bar holds all up to {largest:,})" if last < largest else ""
    axes.set(xlabel=f"labels in the set{note}", ylabel="share of rows")
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    axes.yaxis.set_major_formatter(percent_tick)


@_image(8.8)
def all_slices(axes: Axes, rows: Array, rates: Array, low: Array, target: float, what: str) -> None:
    axes.axhline(target, color=INK, linewidth=0.8, linestyle="--", label="target")
    for chosen, colour, label in ((~low, BLUE, "not significantly low"), (low, RED, "low")):
        if chosen.any():
            # Thousands of points weigh less as pixels.
            axes.scatter(
                *(rows[chosen], rates[chosen], 12, colour),
                alpha=0.9 if colour == RED else 0.35,
                linewidths=0,
                label=label,
                rasterized=len(rows) > 2000,
            )
    axes.set(xlabel="rows", ylabel=what)
    if rows.max() > 100 * max(rows.min(), 1):
        axes.set_xscale("log")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_formatter(percent_tick)
    axes.figure.legend(loc="outside upper right", ncols=3)


@_image(4.4)
def confidence(axes: Axes, before: Array, after: Array, what: str) -> None:
    levels = np.linspace(0, 1, 201)
    for values, colour, label in (
        (before, GREY, "calibration rows"),
        (after, BLUE, "these rows"),
    ):
        quantiles = np.quantile(values, levels, method="inverted_cdf")
        axes.plot(quantiles, levels, color=colour, linewidth=2 + (colour == GREY), label=label)
    axes.set(xlabel=what, ylabel="share of rows at or below", ylim=(0, 1))
    axes.yaxis.set_major_formatter(percent_tick)
    axes.legend(loc="best")
