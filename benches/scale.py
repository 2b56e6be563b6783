"""Larger than memory: Parquet beside a bare read, a billion rows, and what Dask's workers send."""

import argparse
import json
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import partialcp as pcp
from measuring import peak_megabytes
from partialcp.io import read_batches

FILE_ROWS = 10_000_000


def write_files(folder: Path, n_files: int) -> None:
    """Ten float32 columns and a list column, as PyArrow writes them by default."""
    from workloads import generate

    proba, mask, _ = generate(FILE_ROWS, 10)
    indices, offsets = pcp.LabelSets.from_mask(mask).to_offsets()
    candidates = pa.ListArray.from_arrays(offsets, indices)
    for part in range(n_files):
        # Each file gets values of its own, so that repeats do not end the search early.
        scaled = proba * np.float32(1 - part * 1e-6)
        columns = {str(label): scaled[:, label].copy() for label in range(10)}
        pq.write_table(pa.table(columns | {"candidates": candidates}), folder / f"{part}.parquet")


def calibrate_files(files: list[str]) -> dict[str, float]:
    """As the command line does."""
    passes = []

    def source() -> Iterator[pcp.Batch]:
        passes.append(1)
        return read_batches(files)

    start = time.perf_counter()
    pcp.calibrate_chunks(source, check="full")
    return {"seconds": time.perf_counter() - start, "passes": len(passes), "mb": peak_megabytes()}


def read_seconds(files: list[str], batch_size: int) -> float:
    start = time.perf_counter()
    for file in files:
        for _ in pq.ParquetFile(file).iter_batches(batch_size):
            pass
    return time.perf_counter() - start


def parquet() -> None:
    print("| Rows | Seconds | Passes | / PyArrow's read | Peak MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), 10)
        for count in (1, 10):
            files = [f"{folder}/{part}.parquet" for part in range(count)]
            runs, reads = [], []
            for batch_size in (1 << 16, 1 << 18, 1 << 20):
                child = [sys.executable, __file__, "--child", *files]
                runs.append(json.loads(subprocess.check_output(child)))
                reads.append(read_seconds(files, batch_size))
            seconds, passes = min(run["seconds"] for run in runs), runs[0]["passes"]
            print(
                f"| {count * FILE_ROWS:,} | {seconds:.2f} | {passes} "
                f"| {seconds / passes / min(reads):.2f} | {max(run['mb'] for run in runs):.0f} |"
            )


def billion(n: int = 10**9, step: int = 10**6) -> None:
    """Row i's worst candidate has probability `(7919 i mod n) / 2^31`, so each rank is known."""
    candidates, passes = np.ones((step, 2), bool), []

    def source() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        passes.append(1)
        for start in range(0, n, step):
            worst = np.arange(start, start + step) * 7919 % n / 2**31
            yield np.stack([worst, 1 - worst], axis=1), candidates

    start = time.perf_counter()
    found = pcp.calibrate_chunks(source)
    rank = -(-9 * (n + 1) // 10)
    if (found.n_rows, found.threshold) != (n, known := 1 - (n - rank) / 2**31):
        raise SystemExit(f"found {found}, but the threshold is {known}")
    print(
        f"{n:,} rows: threshold {found.threshold!r}, as known; {len(passes)} passes, "
        f"{time.perf_counter() - start:.0f} s with generation, {peak_megabytes():.0f} MB"
    )


def traffic() -> None:
    from unittest import mock

    import dask.array as da

    import partialcp.dask
    from partialcp._calibrate import cluster
    from workloads import generate

    total, sizes = cluster._total, {}

    def measured(settings: object, step: tuple, *rest: object) -> object:
        found = total(settings, step, *rest)
        sizes.setdefault(pickle.dumps(step), []).append(len(pickle.dumps(found)))
        return found

    arrays = [da.from_array(each, (10**6, 10), name=False) for each in generate(10**7, 10)[:2]]
    print("| Rule | kB per partition, by pass |\n|---|---|")
    for rule in ("max", "all", "weighted", "debiased"):
        sizes.clear()
        with mock.patch.object(cluster, "_total", measured):
            partialcp.dask.calibrate(*arrays, rule=rule, scheduler="sync")
        print(f"| `{rule}` | {', '.join(f'{max(each) / 1000:.1f}' for each in sizes.values())} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(calibrate_files(sys.argv[2:])))
    else:
        parts = {each.__name__: each for each in (parquet, billion, traffic)}
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("part", choices=parts)
        parts[parser.parse_args().part]()
