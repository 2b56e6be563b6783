"""Draws the README's pictures from the demo and from the tables in the docs."""

import re
from pathlib import Path

from matplotlib.figure import Figure

from partialcp._cli._demo import comparisons

DOCS = Path(__file__).parents[1] / "docs"
OURS, THEIRS = "#1f6fb2", "#b5b5b5"


def table_row(page: str, name: str) -> list[str]:
    line = re.search(rf"^\| {name} \|(.*)\|$", (DOCS / page).read_text("utf-8"), re.MULTILINE)
    return [cell.strip() for cell in line[1].split("|")]


def draw(file: str, title: str, names: list[str], series: list[tuple[str, list, object]]) -> None:
    figure = Figure(figsize=(7.5, 3), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(series)
    for index, (label, values, colour) in enumerate(series):
        places = [row - 0.4 + (index + 0.5) * height for row in range(len(names))]
        bars = axes.barh(places, values, height, color=colour, label=label)
        axes.bar_label(bars, fmt=lambda value: f"{value:.{int(value < 25)}f}", padding=3)
    axes.set(yticks=range(len(names)), yticklabels=names, xticks=[], title=title)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if len(series) > 1:
        axes.legend(frameon=False, loc="lower right")
    figure.savefig(DOCS / "images" / file, dpi=110)


def sizes() -> None:
    found = {}
    for name in ("BirdSong", "MSRCv2", "Lost"):
        ours, *_, theirs = table_row("training.md", name)
        found[f"{name}\nscore membership or lac"] = float(theirs), float(ours.split()[0])
    demo = {row["rule"]: row["mean_size"] for row in comparisons()["random-0.1"]}
    found["FashionMNIST, random noise\nrule debiased"] = demo["max"], demo["debiased"]
    theirs, ours = zip(*found.values(), strict=True)
    series = [("the paper's max", theirs, THEIRS), ("partialcp", ours, OURS)]
    draw("sizes.png", "Labels per set, for at least 90% coverage", list(found), series)


if __name__ == "__main__":
    sizes()
