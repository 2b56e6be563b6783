"""Certified labels: what an audit saves on real data, or the time and memory of a large one."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import partialcp as pcp

# Runs a command, and prints its seconds without the start, and its peak memory.
_MEASURED = f"""
import json, sys, time; sys.path.append({str(Path(__file__).parent)!r})
from measuring import peak_megabytes; from partialcp._cli import program
start = time.perf_counter()
program.main(standalone_mode=False)
print(json.dumps([time.perf_counter() - start, peak_megabytes()]))
"""
_FILE_ROWS = 2_000_000

Rows = tuple[np.ndarray, object, np.ndarray]


def jobs(folder: Path) -> Iterator[tuple[str, Rows, float, int]]:
    """Each name, with probabilities, votes or candidates and true labels, an error and a budget."""
    rows = np.load(folder / "cifar10n" / "cifar10n.npz")
    proba = rows["proba"]
    votes = pcp.Votes.from_counts(rows["votes"])
    yield "CIFAR-10N", (proba, votes, rows["labels"]), 0.02, 1000
    yield "CIFAR-10N, the model alone", (proba, None, rows["labels"]), 0.02, 1000
    for name, file, error, budget in (
        ("ImageNet-16H, noise 110", "imagenet16h-110", 0.05, 300),
        ("LabelMe", "labelme", 0.1, 300),
        ("LabelMe", "labelme", 0.05, 300),
        ("TREC's rules", "trec", 0.1, 1000),
    ):
        rows = dict(np.load(folder / "crowd" / f"{file}.npz"))
        votes = pcp.Votes.from_long(rows, id="item", label="answer", annotator="worker")
        votes = votes.reindex(np.arange(len(rows["proba"])))
        yield name, (rows["proba"], votes, rows["labels"]), error, budget


def answered(rows: Rows, error: float, budget: int | None, seed: int) -> pcp.Audit:
    proba, candidates, truth = rows
    audit = pcp.Audit(proba, candidates, error=error, budget=budget, seed=seed)
    while len(asked := audit.next_rows(len(truth))):
        audit.record(asked, truth[asked])
    return audit


def measured(rows: Rows, error: float, budget: int | None, count: int) -> dict[str, np.ndarray]:
    """Returns each figure of `count` audits."""
    found = []
    for seed in range(count):
        result = answered(rows, error, budget, seed).finish()
        is_wrong = result.labels != rows[2]
        implied = 1 - result.confidence
        found.append(
            {
                "checked": result.checked.sum(),
                "unseen": (result.accepted & ~result.checked).mean(),
                "failed": is_wrong[result.accepted].sum() > error * result.accepted.sum(),
                "implied": implied[result.accepted].sum(),
                "wrong": is_wrong[result.accepted].sum(),
                "all implied": implied.sum(),
                "all wrong": is_wrong.sum(),
            }
        )
    return {name: np.array([each[name] for each in found]) for name in found[0]}


def savings(folder: Path, count: int) -> None:
    print(
        "| Data | Rows | `error` | Whole table: labels | Failed | Budget | Accepted | Least "
        "| Failed | Implied errors |\n" + "|---" * 10 + "|"
    )
    for name, rows, error, budget in jobs(folder):
        whole = measured(rows, error, None, count)
        part = measured(rows, error, budget, count)
        implied = [each["implied"].sum() / each["wrong"].sum() for each in (whole, part)]
        implied.append(part["all implied"].sum() / part["all wrong"].sum())
        print(
            f"| {name} | {len(rows[2]):,} | {error} | {whole['checked'].mean():,.0f} "
            f"| {whole['failed'].sum()} | {budget:,} | {part['unseen'].mean():.3f} "
            f"| {part['unseen'].min():.2f} | {part['failed'].sum()} "
            f"| {min(implied):.2f} to {max(implied):.2f} |",
            flush=True,
        )


def picture(folder: Path, path: Path) -> None:
    _, rows, error, budget = next(jobs(folder))
    answered(rows, error, budget, 0).plot().savefig(path, dpi=110)


def write_files(folder: Path, n_rows: int) -> tuple[list[Path], np.ndarray]:
    """Ten float32 columns, ids, three votes as counts, and the labels with a vote."""
    rng = np.random.default_rng(0)
    truth = rng.integers(10, size=_FILE_ROWS)
    proba = np.exp(
        2 * (rng.standard_normal((_FILE_ROWS, 10), np.float32) + 2.5 * np.eye(10, dtype="f")[truth])
    )
    proba /= proba.sum(axis=1, keepdims=True)
    counts = rng.multinomial(3, 0.02 + 0.8 * np.eye(10)[truth]).astype(np.uint8)
    indices, offsets = pcp.LabelSets.from_mask(counts > 0).to_offsets()
    columns = {str(label): proba[:, label].copy() for label in range(10)}
    columns["candidates"] = pa.ListArray.from_arrays(offsets, indices)
    columns["votes"] = pa.FixedSizeListArray.from_arrays(counts.ravel(), 10)
    files = [folder / f"{part:03}.parquet" for part in range(-(-n_rows // _FILE_ROWS))]
    for part, file in enumerate(files):
        ids = np.arange(_FILE_ROWS) + part * _FILE_ROWS
        pq.write_table(pa.table({"id": ids, **columns}), file, use_dictionary=False)
    return files, truth


def scale(n_rows: int) -> None:
    """Audits a whole table of Parquet files, with each command beside `calibrate`."""

    def run(*arguments: object) -> tuple[float, float]:
        command = [sys.executable, "-c", _MEASURED, *map(str, arguments)]
        printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        return tuple(json.loads(printed.splitlines()[-1]))

    print(
        "| Rows | With | `calibrate`, s | Start / `calibrate` | Result / `calibrate` | Peak MB |\n"
        + "|---" * 6
        + "|"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files, truth = write_files(folder, n_rows)
        for role, other in (("candidates", "votes"), ("votes", "candidates")):
            table = [*files, f"--{role}", role, "--ignore", other]
            job = folder / role
            start = run("audit", *table, "--error", 0.002, "--job", job)
            asked = pa.csv.read_csv(job / "to-check.csv")
            labels = truth[asked["id"].to_numpy() % _FILE_ROWS]
            filled = pa.table({"id": asked["id"], "ticket": asked["ticket"], "label": labels})
            pa.csv.write_csv(filled, job / "to-check.csv")
            result = run("audit", "--job", job, "-o", folder / "out.parquet")
            reference = run("calibrate", *table)[0]
            print(
                f"| {len(files) * _FILE_ROWS:,} | {role} | {reference:.1f} "
                f"| {start[0] / reference:.1f} | {result[0] / reference:.1f} "
                f"| {max(start[1], result[1]):.0f} |"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, nargs="?", help="has cifar10n/ and crowd/; without it, time a table"
    )
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--rows", type=int, default=10_000_000, help="the size of the timed table")
    parser.add_argument("--plot", type=Path, help="draw the trade-off on CIFAR-10N, not the table")
    given = parser.parse_args()
    if given.folder is None:
        scale(given.rows)
    elif given.plot:
        picture(given.folder, given.plot)
    else:
        savings(given.folder, given.draws)
