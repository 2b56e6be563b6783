"""Certified labels: the share accepted on real data, or the time and memory of a large audit."""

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
from partialcp._audit.job import AuditJob

# Runs a command, and prints the seconds of each pass over its table, and its peak memory.
_MEASURED = f"""
import json, sys, time; sys.path.append({str(Path(__file__).parent)!r})
from measuring import peak_megabytes; from partialcp._cli import program
from partialcp.io._rows import TableRows
starts, batches = [], TableRows.batches
TableRows.batches = lambda self: starts.append(time.perf_counter()) or batches(self)
program.main(standalone_mode=False)
passes = [b - a for a, b in zip(starts, [*starts[1:], time.perf_counter()])]
print(json.dumps({{"passes": passes, "megabytes": peak_megabytes()}}))
"""
_FILE_ROWS = 2_000_000

Rows = tuple[np.ndarray, object, np.ndarray]


def jobs(folder: Path) -> Iterator[tuple[str, Rows, float, int]]:
    """Each name, with probabilities, votes or candidates and true labels, an error and a budget."""
    rows = np.load(folder / "cifar10n" / "cifar10n.npz")
    cifar = rows["proba"], pcp.Votes.from_counts(rows["votes"]), rows["labels"]
    yield "CIFAR-10N", cifar, 0.02, 1000
    yield "CIFAR-10N", cifar, 0.01, 2000
    for name, file, error, budget in (
        ("ImageNet-16H, noise 110", "imagenet16h-110", 0.05, 300),
        ("ImageNet-16H, noise 125", "imagenet16h-125", 0.05, 300),
        ("LabelMe", "labelme", 0.1, 300),
        ("TREC's rules", "trec", 0.1, 1000),
    ):
        rows = dict(np.load(folder / "crowd" / f"{file}.npz"))
        votes = pcp.Votes.from_long(rows, id="item", label="answer", annotator="worker")
        votes = votes.reindex(np.arange(len(rows["proba"])))
        yield name, (rows["proba"], votes, rows["labels"]), error, budget
    for name, file in (("random 0.7", "random-0.7"), ("instance-dependent", "instance")):
        rows = np.load(folder / "fashion" / f"{file}.npz")
        tested = rows["test_proba"], rows["test_candidates"], rows["test_labels"]
        yield f"FashionMNIST, {name}", tested, 0.05, 500


def finished(rows: Rows, error: float, budget: int, count: int) -> Iterator[pcp.Audit]:
    """The guesses are computed once, and the sample is drawn `count` times."""
    proba, candidates, truth = rows
    audit = pcp.Audit(proba, candidates, error=error, budget=budget)
    for seed in range(count):
        audit._job = AuditJob(audit._job._table, audit._job.bound, budget, seed)
        while len(asked := audit.next_rows(50)):
            audit.record(asked, truth[asked])
        yield audit


def means(rows: Rows, error: float, budget: int, count: int) -> np.ndarray:
    """The share accepted unseen, the rows checked, and how often the bound failed."""
    found = []
    for audit in finished(rows, error, budget, count):
        result = audit.finish()
        fails = (result.labels != rows[2])[result.accepted].sum() > error * result.accepted.sum()
        found.append((audit.accepted_share, result.checked.sum(), fails))
    return np.mean(found, axis=0)


def shares(folder: Path, count: int) -> None:
    print("| Data | `error` | Budget | Model alone | Votes alone | Both | Checked | Bound failed |")
    print("|---" * 8 + "|")
    for name, (proba, given, truth), error, budget in jobs(folder):
        uniform = np.full(proba.shape, 1 / proba.shape[1])
        model, votes, both = (
            means((*each, truth), error, budget, count)
            for each in ((proba, None), (uniform, given), (proba, given))
        )
        print(
            f"| {name} | {error} | {budget:,} | {model[0]:.2f} | {votes[0]:.2f} | {both[0]:.3f} "
            f"| {both[1]:,.0f} | {both[2]:.1%} |"
        )


def picture(folder: Path, path: Path) -> None:
    _, rows, error, budget = next(jobs(folder))
    [audit] = finished(rows, error, budget, 1)
    audit.record(audit.rows, rows[2][audit.rows]).plot().savefig(path, dpi=110)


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
    """Whole audits of Parquet files, each pass beside `calibrate`, without start-up times."""

    def run(*arguments: object) -> tuple[list[float], float]:
        command = [sys.executable, "-c", _MEASURED, *map(str, arguments)]
        printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        return tuple(json.loads(printed.splitlines()[-1]).values())

    print(
        "| Rows | With | `calibrate`, s | Each pass / `calibrate` | Peak MB |\n" + "|---" * 5 + "|"
    )
    with tempfile.TemporaryDirectory() as name:
        files, truth = write_files(folder := Path(name), n_rows)
        for role, other in (("candidates", "votes"), ("votes", "candidates")):
            table = [*files, f"--{role}", role, "--ignore", other]
            job, sheet = [*table, "--error", 0.02, "--budget", 1000], folder / f"{role}.csv"
            run("audit", *job, "-o", sheet)
            asked = pa.csv.read_csv(sheet)
            labels = truth[asked["id"].to_numpy() % _FILE_ROWS]
            pa.csv.write_csv(pa.table({"ticket": asked["ticket"], "label": labels}), sheet)
            reference = sum(run("calibrate", *table)[0])
            passes, megabytes = run("audit", *job, "--answers", sheet, "-o", folder / "out.parquet")
            ratios = ", ".join(f"{seconds / reference:.1f}" for seconds in passes)
            size = len(files) * _FILE_ROWS
            print(f"| {size:,} | {role} | {reference:.1f} | {ratios} | {megabytes:.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", type=Path, nargs="?", help="has cifar10n/, crowd/ and fashion/; else time a table"
    )
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--rows", type=int, default=10_000_000, help="the size of the timed table")
    parser.add_argument("--plot", type=Path, help="draw the trade-off on CIFAR-10N, not the table")
    given = parser.parse_args()
    if given.folder is None:
        scale(given.rows)
    elif given.plot:
        picture(given.folder, given.plot)
    else:
        shares(given.folder, given.draws)
