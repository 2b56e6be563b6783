"""Whole jobs on files, as processes, beside Polars and DuckDB.

    python benches/jobs.py --items cifar10n.npz --json jobs.json

The data is kept in a temporary folder for the next run.
Every tool's answer is checked against ours. The peers' queries are in jobs_peers.py.
"""

import argparse
import compileall
import hashlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from jobs_peers import NAMES

HERE = Path(__file__).resolve().parent
# The peak that `wait4` reports starts at the parent's, so each process reads its own.
PEAK = (
    "import atexit, sys; atexit.register(lambda: "
    "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0], file=sys.stderr));"
)
OURS = "from partialcp._cli import main; main()"
PEER = f"sys.path.insert(0, {str(HERE)!r}); from jobs_peers import main; main()"
PEERS = ("Polars", "DuckDB")
N_ANNOTATORS = 2000
GROUP_ROWS = 1 << 20


class Job(NamedTuple):
    title: str
    command: str
    #: The function in jobs_peers.py after the tool's name, and its files.
    query: str = ""
    #: Where no peer does the job: a simpler command of our own, to measure it against.
    baseline: str = ""


JOBS = {
    "integers": Job(
        "Join and calibrate, integer ids",
        "calibrate scores.parquet --annotations answers.parquet --json",
        "join scores.parquet answers.parquet",
    ),
    "text": Job(
        "Join and calibrate, text ids",
        "calibrate text-scores.parquet --annotations text-answers.parquet --json",
        "join text-scores.parquet text-answers.parquet",
    ),
    "consensus": Job(
        "Join and calibrate, `consensus`",
        "calibrate scores.parquet --annotations answers.parquet --json --rule consensus "
        "--annotator worker",
        baseline="calibrate scores.parquet --annotations answers.parquet --json --rule majority",
    ),
    "table": Job(
        "Calibrate one Parquet table", "calibrate table.parquet --json", "table table.parquet"
    ),
    "csv": Job(
        "Predict to CSV",
        "predict cal.json scores.parquet -o sets.csv",
        "predict scores.parquet sets.csv",
    ),
    "parquet": Job(
        "Predict to one Parquet file",
        "predict cal.json scores.parquet -o sets.parquet",
        "predict scores.parquet sets.parquet",
    ),
    "folder": Job(
        "Predict to a folder of Parquet",
        "predict cal.json scores.parquet -o sets/",
        "predict scores.parquet sets/",
    ),
}


def simulated_items(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities, and three answers of which 18% are wrong, as in CIFAR-10N."""
    truth = rng.integers(len(NAMES), size=50_000)
    logits = rng.normal(0, 2, (len(truth), len(NAMES))) + 8 * np.eye(len(NAMES))[truth]
    wrong = (truth[:, None] + rng.integers(1, len(NAMES), (len(truth), 3))) % len(NAMES)
    return np.exp(logits), np.where(rng.random(wrong.shape) < 0.18, wrong, truth[:, None])


def write_data(n_rows: int, items: Path | None) -> None:
    """Rows are drawn from the items, and both the ids and the answers are shuffled.

    Each probability moves by up to a tenth, so that they are distinct, as a model's are. Parquet
    would store repeated ones as a dictionary.
    """
    import partialcp as pcp

    rng = np.random.default_rng(0)
    proba, answers = (
        simulated_items(rng) if items is None else map(np.load(items).get, ("proba", "annotations"))
    )
    proba = (proba / proba.sum(axis=1, keepdims=True, dtype=np.float64)).astype(np.float32)
    mask = np.eye(len(NAMES), dtype=bool)[answers].any(axis=1)
    pcp.calibrate(proba, mask, classes=NAMES).save("cal.json")
    candidates = pa.array([[NAMES[at] for at in np.flatnonzero(row)] for row in mask])
    drawn, ids = rng.integers(len(proba), size=n_rows), rng.permutation(n_rows)
    order = rng.permutation(3 * n_rows)
    first_workers = rng.integers(N_ANNOTATORS, size=n_rows, dtype=np.int16)
    workers = pa.array([f"worker-{number}" for number in range(N_ANNOTATORS)])

    def write(name: str, n_rows: int, columns: object) -> None:
        starts = range(0, n_rows, GROUP_ROWS)
        tables = (pa.table(columns(slice(start, start + GROUP_ROWS))) for start in starts)
        with pq.ParquetWriter(name, (first := next(tables)).schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)

    def scores(rows: slice) -> dict:
        moved = proba[drawn[rows]].astype(np.float64)
        moved *= np.random.default_rng(rows.start).uniform(0.9, 1.1, moved.shape)
        moved = (moved / moved.sum(axis=1, keepdims=True)).astype(np.float32)
        return {"id": spell(ids[rows])} | dict(zip(NAMES, moved.T, strict=True))

    def long(rows: slice) -> dict:
        item, turn = np.divmod(order[rows], 3)
        labels = pa.array(NAMES).take(answers[drawn[item], turn])
        worker = workers.take((first_workers[item] + 661 * turn) % N_ANNOTATORS)
        return {"id": spell(ids[item]), "label": labels, "worker": worker}

    def as_file_names(numbers: np.ndarray) -> pa.Array:
        return pc.binary_join_element_wise("img-", pa.array(numbers).cast("string"), ".jpg", "")

    for prefix, spell in {"text-": as_file_names, "": pa.array}.items():  # noqa: B007
        write(f"{prefix}scores.parquet", n_rows, scores)
        write(f"{prefix}answers.parquet", 3 * n_rows, long)
    write("table.parquet", n_rows, lambda r: scores(r) | {"candidates": candidates.take(drawn[r])})
    Path("complete").touch()


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    printed: str


def python(code: str, *arguments: str, may_fail: bool = False) -> Run:
    """Runs a whole process, with its start."""
    start, cpu = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run(
        [sys.executable, "-c", PEAK + code, *arguments], capture_output=True, text=True
    )
    if done.returncode and not may_fail:
        raise SystemExit(f"{' '.join(arguments)}: {done.stderr}")
    taken = time.perf_counter() - start, sum(os.times()[2:4]) - cpu
    return Run(*taken, int(done.stderr.split()[-1]) * 1024e-6, done.stdout)


def answer(job: Job, tool: str, printed: str) -> object:
    """The threshold, or a digest of the table of sets, which may not fit in memory."""
    if job.command.startswith("calibrate"):
        return json.loads(printed)["threshold"] if tool == "partialcp" else float(printed)
    path, digest = job.command.split()[-1], hashlib.sha256()
    is_csv = path.endswith(".csv")
    files = sorted(Path(path).iterdir()) if Path(path).is_dir() else [path]
    batches = (batch for file in files for batch in pq.ParquetFile(file).iter_batches())
    for batch in pa.csv.open_csv(path) if is_csv else batches:
        sets = batch["set"]
        if not is_csv:
            sets = pc.binary_join(sets.cast(pa.list_(pa.string())), "|")
        cells = (column.cast(pa.string()) for column in (batch["id"], sets, batch["size"]))
        lines = pc.binary_join_element_wise(*cells, "\n", ",")
        digest.update("".join(lines.to_pylist()).encode())
    return digest.hexdigest()


def cache(files: Iterable[Path]) -> None:
    """Reads files into the page cache, from which the tool before may have pushed them."""
    for path in files:
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass


def measure(job: Job, tools: list[str], repeats: int, cut: float) -> dict[str, dict[str, float]]:
    """Medians. The tools take turns, so that a noisy moment falls on all alike."""
    runs, expected = {tool: [] for tool in tools}, None
    for turn in range(repeats):
        for tool in tools:
            shutil.rmtree("sets", ignore_errors=True)
            for stale in Path().glob("sets.*"):
                stale.unlink()
            cache(filter(Path.is_file, map(Path, job.command.split())))
            if tool == "partialcp":
                run = python(OURS, *job.command.split())
            elif tool == "baseline":
                run = python(OURS, *job.baseline.split())
            else:
                run = python(PEER, tool.lower(), *job.query.split(), repr(cut))
            runs[tool].append(run)
            if turn == 0 and job.query and len(tools) > 1:
                found = answer(job, tool, run.printed)
                if found != (expected := found if expected is None else expected):
                    raise SystemExit(f"{job.title}: {tool} gives {found}, not {expected}")
    return {
        tool: {f: statistics.median(getattr(r, f) for r in runs[tool]) for f in Run._fields[:3]}
        for tool in tools
    }


def start_times(repeats: int) -> dict[str, float]:
    """A command on a few rows, beside the imports that no command can do without."""
    pq.write_table(pa.table(next(pq.ParquetFile("table.parquet").iter_batches(100))), "few.parquet")
    calls = {
        "import numpy, pyarrow": ["import numpy, pyarrow"],
        "partialcp --version": [OURS, "--version"],
        "partialcp calibrate, on 100 rows": [OURS, "calibrate", "few.parquet"],
    }
    turns = [[python(*call).seconds for call in calls.values()] for _ in range(repeats)]
    return dict(zip(calls, map(statistics.median, zip(*turns, strict=True)), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", help=f"of {', '.join(JOBS)} and start; all by default")
    parser.add_argument("--rows", type=float, default=5e6)
    parser.add_argument("--items", type=Path, help="an .npz of proba and annotations to draw from")
    parser.add_argument("--peers", nargs="+", default=PEERS, choices=PEERS)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", type=Path, help="where to save the figures")
    options = parser.parse_args()
    items, output = (path and path.resolve() for path in (options.items, options.json))
    n_rows, jobs = int(options.rows), options.jobs or [*JOBS, "start"]
    folder = Path(tempfile.gettempdir(), f"partialcp-jobs-{items.stem if items else 0}-{n_rows}")
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    if not Path("complete").exists():
        write_data(n_rows, items)
    import partialcp as pcp

    compileall.compile_dir(pcp.__path__[0], quiet=2)  # As an installer would.
    cut = float.fromhex(json.loads(Path("cal.json").read_text("utf-8"))["cuts"][0][0])
    figures = {"rows": n_rows, "cores": os.cpu_count(), "jobs": {}}
    print(f"{n_rows:,} rows in {folder}. Each cell: seconds (CPU seconds), peak MB.\n")
    print(f"| Job | partialcp | {' | '.join(options.peers)} | Ours over the faster's |")
    print("|---" * (len(options.peers) + 3) + "|")
    for job in filter(None, map(JOBS.get, jobs)):
        peers = options.peers if job.query else ["baseline"]
        found = measure(job, ["partialcp", *peers], options.repeats, cut)
        figures["jobs"][job.title] = found
        cells = ["{:.2f} ({:.2f}), {:,.0f}".format(*each.values()) for each in found.values()]
        cells += [""] * (len(options.peers) - len(peers))
        ratio = found["partialcp"]["seconds"] / min(found[peer]["seconds"] for peer in peers)
        print(f"| {job.title} | {' | '.join(cells)} | {ratio:.2f} |", flush=True)
    if "start" in jobs:
        times = figures["start"] = start_times(3 * options.repeats)
        print("\n| Start | Seconds | Ratio |\n|---|---|---|")
        for name, seconds in times.items():
            print(f"| `{name}` | {seconds:.3f} | {seconds / next(iter(times.values())):.2f} |")
    if output:
        output.write_text(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
