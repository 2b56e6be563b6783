"""Draws the README's picture of speed from the tables in docs/performance.md."""

from draw_pictures import DOCS, OURS, THEIRS, table_row
from matplotlib.axes import Axes
from matplotlib.figure import Figure

JOBS = [
    "Join and calibrate, integer ids",
    "Join and calibrate, text ids",
    "Join and calibrate, `majority`",
    "Join and calibrate, `consensus`",
    "Calibrate one Parquet table",
    "Predict to CSV",
    "Predict to one Parquet file",
    "Predict to a folder of Parquet",
]
EXPORTS = ["Label Studio's JSON", "Prodigy's JSON Lines"]
#: In the order of the table's columns.
COLOURS = {"partialcp": OURS, "Polars": "#6f6f6f", "DuckDB": THEIRS}
#: The space between two jobs, in bars.
GAP = 0.8

#: Each tool's seconds, for each job.
Times = dict[str, dict[str, float]]


def job_times() -> Times:
    times = {}
    for job in JOBS:
        cells = zip(COLOURS, table_row("performance.md", job), strict=False)
        times[job.replace("`", "")] = {tool: float(cell) for tool, cell in cells if cell}
    return times


def export_times() -> Times:
    times = {}
    for export in EXPORTS:
        _, ours, duckdb, *_ = table_row("performance.md", rf"{export} \| 1,000,000")
        times[export] = {"partialcp": float(ours), "DuckDB": float(duckdb)}
    return times


def height(times: Times) -> float:
    return sum(len(seconds) + GAP for seconds in times.values())


def draw(axes: Axes, title: str, times: Times) -> None:
    top = 0.0
    middles = []
    for seconds in times.values():
        places = [top + index for index in range(len(seconds))]
        colours = [COLOURS[tool] for tool in seconds]
        bars = axes.barh(places, list(seconds.values()), 1, color=colours, label=list(seconds))
        axes.bar_label(bars, fmt="%.2f", padding=3)
        middles.append((places[0] + places[-1]) / 2)
        top += len(seconds) + GAP
    axes.set_title(title, loc="left")
    axes.set(yticks=middles, yticklabels=list(times), xticks=[], ylim=(top - 1, -1))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def main() -> None:
    jobs = job_times()
    exports = export_times()
    figure = Figure(figsize=(7.5, 6.4), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True, height_ratios=[height(jobs), height(exports)])
    draw(upper, "Seconds for a whole job on 5M rows, on 2 cores", jobs)
    draw(lower, "Seconds to calibrate on an export of 1M tasks", exports)
    upper.legend(handles=upper.patches[: len(COLOURS)], frameon=False, loc="lower right")
    figure.savefig(DOCS / "images" / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
