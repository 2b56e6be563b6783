"""Figures. They are built without pyplot, so they need no display and leave no global state."""

from __future__ import annotations

import io
import os
from pathlib import Path

import numpy as np

from partialcp._atomic import replacing, shown
from partialcp._errors import InputError, require
from partialcp._native import Array

require("matplotlib", "plot")

from matplotlib.axes import Axes  # noqa: E402
from matplotlib.backend_bases import FigureCanvasBase  # noqa: E402
from matplotlib.figure import Figure  # noqa: E402

BLUE = "#2f6690"
RED = "#c0392b"
GREEN = "#2b7a4b"
GREY = "#aab3bb"
INK = "#1d252c"


class NotebookFigure(Figure):
    """Shows in a notebook even where pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def percent_tick(share: float, _position: float) -> str:
    return f"{100 * share:g}%"


def trade_off(
    shares: Array, sampled: Array, errors: Array, error: float, delta: float, certified: int | None
) -> Figure:
    """Draws the error among accepted rows against the share accepted.

    The arrays have an entry per cut: the share of all rows that it accepts, the sampled rows that
    it accepts, and the errors among those. `certified` is the index of the certified cut.
    """
    from scipy.special import betaincinv

    rates = errors / np.where(sampled > 0, sampled, np.nan)
    limits = np.where(errors < sampled, betaincinv(errors + 1, sampled - errors, 1 - delta), 1)
    figure, axes = _error_axes(error, np.nanmax(rates, initial=0))
    axes.plot(shares, rates, color=BLUE, linewidth=2, label="error in the sample")
    band = f"up to its {100 * (1 - delta):g}% confidence limit"
    axes.fill_between(shares, rates, limits, color=BLUE, alpha=0.15, linewidth=0, label=band)
    axes.set(xlabel="share of rows accepted, surest first", ylabel="error among accepted rows")
    return _marked(figure, error, 0 if certified is None else shares[certified], "the surest {}")


def certified_errors(
    shares: Array, estimated: Array, certified: Array | None, error: float, accepted: float
) -> Figure:
    """Draws an audit's error against the share accepted unseen, which is now `accepted`.

    Without a `certified` curve, the error is that of the whole table, once the rest is checked.
    """
    highest = np.nanmax(estimated, initial=0 if certified is None else certified[-1])
    figure, axes = _error_axes(error, highest)
    if certified is not None:
        axes.plot(shares, certified, color=BLUE, linewidth=2, label="certified error")
    axes.plot(shares, estimated, color=GREY, linewidth=1.5, label="estimate from the sample")
    among = "in the whole table" if certified is None else "among accepted rows"
    axes.set(xlabel="share of rows accepted unseen", ylabel=f"error {among}")
    return _marked(figure, error, accepted, "{} accepted unseen")


def _error_axes(error: float, highest: float) -> tuple[Figure, Axes]:
    figure = NotebookFigure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.set(xlim=(0, 1), ylim=(0, min(1, 1.1 * max(2 * error, highest))))
    axes.xaxis.set_major_formatter(percent_tick)
    axes.yaxis.set_major_formatter(percent_tick)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _marked(figure: Figure, error: float, share: float, wording: str) -> Figure:
    """Adds the error that is allowed, and the `share` that it certifies, in some `wording`."""
    [axes] = figure.axes
    axes.axhline(error, color=INK, linewidth=1, linestyle="--", label="error allowed")
    title = f"Nothing is certified at an error of {100 * error:g}%"
    if share:
        axes.plot(share, error, "o", color=GREEN, markersize=9, label="certified")
        title = f"Certified: {wording.format(f'{share:.1%}')}, at most {100 * error:g}% wrong"
    axes.set_title(title)
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize="small")
    return figure


def image_format(path: str | os.PathLike[str]) -> str:
    """Returns the format that a file's name asks for. Call it before the work, to fail early."""
    suffix = Path(path).suffix.lower().removeprefix(".")
    if suffix not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(
            "unknown image type; end the name in .png, .svg or .pdf", place=shown(path)
        )
    return suffix


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    kind = image_format(path)
    with replacing(path) as temporary:
        figure.savefig(temporary, format=kind, dpi=110)
