"""Times each workload beside its peers and the read floor, and prints a Markdown table.

A time is the best of at least 3 calls, made in turn with the peers' (one call, past half a second).
The floor is a parallel loop that only reads the input's bytes. A second thread sometimes adds no
memory bandwidth and sometimes nearly doubles it, so the table has its gain for us and for the
floor: where the floor's is near 1, memory was the limit.

To compare two builds, run it with `--without-peers` and each one's package on PYTHONPATH.
"""

import argparse
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import median

import numba
import numpy as np

import outputs
import peers
import workloads
from measuring import best_times, extra_megabytes
from peers import THREADS
from workloads import Workload

GROUPS = workloads.GROUPS | outputs.GROUPS
RUNS = 3


def same(ours: object, theirs: object, tolerance: float) -> bool:
    if isinstance(ours, tuple):
        return all(map(np.array_equal, ours, theirs))
    if isinstance(ours, list):
        return ours == theirs
    if isinstance(ours, float):
        return abs(ours - theirs) <= tolerance
    return np.shape(ours) == np.shape(theirs) and np.mean(np.asarray(ours) != theirs) <= tolerance


def floor(workload: Workload, threads: int) -> None:
    numba.set_num_threads(threads)
    peers.read_floor(*workload.inputs)
    numba.set_num_threads(THREADS)


def measure(workload: Workload) -> list[str]:
    ours = partial(workload.ours, THREADS)
    calls: dict[str, Callable[[], object]] = {"ours": ours}
    if workload.inputs:
        calls["floor"] = partial(floor, workload, THREADS)
        calls["ours alone"] = partial(workload.ours, 1)
        calls["floor alone"] = partial(floor, workload, 1)
    found = ours()
    for name, peer in workload.peers.items():
        if not same(found, theirs := peer(), workload.tolerance):
            raise SystemExit(f"{workload.name}: we found {found}, and {name} {theirs}")
    runs = [best_times(calls | workload.peers, 3, patience=0.5) for _ in range(RUNS)]

    def ratio(above: str, below: str) -> float:
        return median(times[above] / times[below] for times in runs)

    of_floor = scaling = "-"
    if workload.inputs:
        of_floor = f"{ratio('ours', 'floor'):.2f}"
        scaling = " / ".join(f"{ratio(f'{of} alone', of):.2f}" for of in ("ours", "floor"))
    gains = ", ".join(f"{name} {ratio(name, 'ours'):.1f}x" for name in workload.peers)
    milliseconds = 1000 * median(times["ours"] for times in runs)
    memory = f"{extra_megabytes(ours):.0f}"
    return [workload.name, f"{milliseconds:.3g}", of_floor, gains, scaling, memory]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"some of {', '.join(GROUPS)}; by default all")
    parser.add_argument("--rows", default="", help="a regular expression for the rows' names")
    parser.add_argument("--without-peers", action="store_true", help="time only us and the floor")
    arguments = parser.parse_args()
    groups = arguments.groups or GROUPS
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()}")
    print("| Workload | ms | / floor | Faster than | 2 threads, ours / floor | Extra MB |")
    print("|---" * 6 + "|")
    for group in groups:
        for workload in GROUPS[group]():
            if re.search(arguments.rows, workload.name):
                timed = replace(workload, peers={}) if arguments.without_peers else workload
                print(f"| {' | '.join(measure(timed))} |", flush=True)
