"""Draws the README's picture of speed from the tables in docs/performance.md."""

import re

from draw_pictures import DOCS, OURS, THEIRS, table_row
from matplotlib.figure import Figure

PANELS = {
    "mask, max": "float32 probabilities",
    "logits": "float32 logits",
    "float16": "float16 probabilities",
}
FLOOR = "only reading"


def milliseconds(workload: str) -> dict[str, float]:
    """From the fastest to the slowest."""
    ours, of_floor, gains, *_ = table_row("performance.md", workload)
    factors = {name: float(factor) for name, factor in re.findall(r"(\w+) ([\d.]+)x", gains)}
    # The floor of half precision reads float32, so it is not that workload's own.
    floor = {} if workload == "float16" else {FLOOR: 1 / float(of_floor)}
    factors |= {"partialcp": 1} | floor
    return {name: float(ours) * factors[name] for name in sorted(factors, key=factors.get)}


def main() -> None:
    times = {title: milliseconds(workload) for workload, title in PANELS.items()}
    figure = Figure(figsize=(7.5, 4.6), layout="constrained")
    figure.suptitle("Milliseconds to calibrate 10M rows of 10 classes, on 2 cores")
    panels = figure.subplots(len(times), sharex=True, height_ratios=[*map(len, times.values())])
    for axes, (title, own) in zip(panels, times.items(), strict=True):
        colours = [OURS if name == "partialcp" else THEIRS for name in own]
        axes.bar_label(axes.barh([*own], [*own.values()], color=colours), fmt="%.0f", padding=3)
        axes.set_title(title, loc="left", fontsize="medium", fontweight="bold")
        axes.invert_yaxis()
        axes.set_xticks([])
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    figure.savefig(DOCS / "images" / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
