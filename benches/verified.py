"""Set size, coverage and rows checked with verified labels, over many draws of real data."""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import partialcp as pcp

_MEASURED = f"""
import sys; sys.path.append({str(Path(__file__).parent)!r})
from measuring import peak_megabytes; from partialcp._cli import program
program.main(standalone_mode=False); print(peak_megabytes())
"""

Rows = tuple[np.ndarray, np.ndarray, np.ndarray]


def data_sets(folder: Path) -> Iterator[tuple[str, Rows, dict[str, object]]]:
    """Each name, with probabilities, candidates, true labels and the job's keywords."""
    for name, file in (("instance-dependent", "instance"), ("random 0.7", "random-0.7")):
        stored = np.load(folder / "fashion" / f"{file}.npz")
        parts = (
            [stored[f"{s}_{key}"] for s in ("cal", "test")]
            for key in ("proba", "candidates", "labels")
        )
        yield f"FashionMNIST, {name}", tuple(map(np.concatenate, parts)), {}
    stored = np.load(folder / "cifar10n" / "cifar10n.npz")
    rows = stored["proba"], stored["votes"] > 0, stored["labels"]
    yield "CIFAR-10N, `miss_rate=0.025`", rows, {"miss_rate": 0.025}
    yield "CIFAR-10N, `trust_candidates=False`", rows, {"trust_candidates": False}
    proba, votes, labels = (
        np.load(folder / "cifar10h" / f"{key}.npy") for key in ("proba", "votes", "labels")
    )
    mask = np.random.default_rng(0).multinomial(3, votes / votes.sum(axis=1, keepdims=True)) > 0
    mask[np.arange(len(mask)), labels] = True
    yield "CIFAR-10H, 3 votes and the truth", (proba, mask, labels), {}


def draw(rows: Rows, options: dict[str, object], budget: int, seed: int) -> dict[str, float]:
    """Half of the rows calibrate, and the rest are tested on."""
    proba, mask, labels = rows
    old, new = np.array_split(np.random.default_rng(seed).permutation(len(proba)), 2)
    job = pcp.Verification(proba[old], mask[old], budget=budget, seed=seed, **options)
    checked = 0
    while len(asked := job.next_rows(25)):
        job.record(asked, labels[old][asked])
        checked += len(asked)
    calibrations = {
        "max": pcp.calibrate(proba[old], mask[old], miss_rate=options.get("miss_rate")),
        "verified": job.calibrate(),
        "plain": pcp.calibrate(proba[old[:budget]], labels[old[:budget]]),
        "true": pcp.calibrate(proba[old], labels[old]),
    }
    found = {"checked": checked, "sample": len(job.rows)}
    for name, calibration in calibrations.items():
        measured = pcp.evaluate(calibration.predict(proba[new]), labels[new])
        found |= {name: measured.mean_size, f"{name} coverage": measured.coverage}
    return found


def draws(rows: Rows, options: dict[str, object], budget: int, count: int) -> dict[str, np.ndarray]:
    with warnings.catch_warnings():
        # Expected here: labels outside the candidates, and too few rows at the smallest budgets.
        warnings.simplefilter("ignore", pcp.CalibrationWarning)
        found = [draw(rows, options, budget, seed) for seed in range(count)]
    return {key: np.array([each[key] for each in found]) for key in found[0]}


def table(folder: Path, count: int) -> None:
    print("| Data | `max` | Verified | Coverage | Checked | Sample | 200 plain labels | All true |")
    print("|---" * 8 + "|")
    for name, rows, options in data_sets(folder):
        found = draws(rows, options, 200, count)
        mean = {key: values.mean() for key, values in found.items()}
        spread = {key: found[f"{key} coverage"].std() for key in ("verified", "plain")}
        print(
            f"| {name} | {mean['max']:.2f} | {mean['verified']:.2f} "
            f"| {mean['verified coverage']:.3f} ± {spread['verified']:.3f} | {mean['checked']:.0f} "
            f"| {mean['sample']:,.0f} | {mean['plain']:.2f}, ± {spread['plain']:.3f} "
            f"| {mean['true']:.2f} |"
        )


def picture(folder: Path, count: int, path: Path) -> None:
    from matplotlib.figure import Figure

    budgets = [20, 50, 100, 200, 400]
    chosen = [each for each in data_sets(folder) if not each[2] and "random" not in each[0]]
    figure = Figure(figsize=(8.5, 3.3), layout="constrained")
    for axes, (name, rows, options) in zip(figure.subplots(1, 2), chosen, strict=True):
        found = [draws(rows, options, budget, count) for budget in budgets]
        for key, label, style in (
            ("plain", "as many random labels, alone", {"color": "#d9822b", "linestyle": "--"}),
            ("verified", "Verification", {"color": "#1f6fb2", "marker": "o", "markersize": 4}),
        ):
            axes.plot(budgets, [each[key].mean() for each in found], label=label, **style)
            low, high = zip(*(np.quantile(each[key], [0.1, 0.9]) for each in found), strict=True)
            axes.fill_between(budgets, low, high, color=style["color"], alpha=0.15, linewidth=0)
        for key, label, line in (("max", "candidates alone", "-"), ("true", "all labels", ":")):
            axes.axhline(found[0][key].mean(), color="#777777", linestyle=line, label=label)
        axes.set(title=name, xlabel="labels checked, at most", xscale="log")
        axes.set_xticks(budgets, map(str, budgets))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("labels per set, at 90% coverage")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
    )
    figure.savefig(path, dpi=110)


def scale() -> None:
    """Planning on 100M rows of Parquet, beside calibrating on them, as whole commands."""
    from scale import FILE_ROWS, write_files

    def run(*arguments: object) -> tuple[float, float]:
        start = time.perf_counter()
        child = subprocess.Popen(
            [sys.executable, "-c", _MEASURED, *map(str, arguments)], stdout=subprocess.PIPE
        )
        megabytes = float(child.communicate()[0].split()[-1])
        return time.perf_counter() - start, megabytes

    print("| Rows | Seconds | / `calibrate` | Peak MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), 10)
        for count in (1, 10):
            files = [f"{folder}/{part}.parquet" for part in range(count)]
            planning = ["verify", *files, "--budget", 200, "--job"]
            jobs = [f"{folder}/job-{count}-{turn}" for turn in range(2)]
            runs = [(run(*planning, job), run("calibrate", *files)) for job in jobs]
            (ours, megabytes), (theirs, _) = map(min, zip(*runs, strict=True))
            print(f"| {count * FILE_ROWS:,} | {ours:.1f} | {ours / theirs:.2f} | {megabytes:.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder",
        type=Path,
        nargs="?",
        help="has fashion/, cifar10n/ and cifar10h/; without it, time planning",
    )
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--plot", type=Path, help="draw size against the budget, not the table")
    given = parser.parse_args()
    if given.folder is None:
        scale()
    elif given.plot:
        picture(given.folder, given.draws, given.plot)
    else:
        table(given.folder, given.draws)
