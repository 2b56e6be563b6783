"""Times each workload beside its peers and the read floor, and prints a Markdown table."""

import argparse
from functools import partial

import numba
import numpy as np

import peers
from measuring import best_times, extra_megabytes
from peers import THREADS
from workloads import GROUPS, Workload


def same(ours: object, theirs: object, tolerance: float) -> bool:
    if isinstance(ours, tuple):
        return all(map(np.array_equal, ours, theirs))
    return abs(ours - theirs) <= tolerance if tolerance else np.array_equal(ours, theirs)


def floor(workload: Workload, threads: int) -> None:
    numba.set_num_threads(threads)
    peers.read_floor(*workload.inputs)
    numba.set_num_threads(THREADS)


def measure(workload: Workload) -> list[str]:
    ours = partial(workload.ours, THREADS)
    for name, peer in workload.peers.items():
        if not same(found := ours(), theirs := peer(), workload.tolerance):
            raise SystemExit(f"{workload.name}: we found {found}, and {name} {theirs}")
    calls = {"ours": ours, **workload.peers}
    if workload.inputs:
        calls["floor"] = partial(floor, workload, THREADS)
        calls |= {
            "ours alone": partial(workload.ours, 1),
            "floor alone": partial(floor, workload, 1),
        }
    times = best_times(calls)
    of_floor = scaling = "-"
    if workload.inputs:
        of_floor = f"{times['ours'] / times['floor']:.2f}"
        scaling = " / ".join(f"{times[f'{of} alone'] / times[of]:.2f}" for of in ("ours", "floor"))
    gains = ", ".join(f"{name} {times[name] / times['ours']:.1f}x" for name in workload.peers)
    memory = f"{extra_megabytes(ours):.0f}"
    return [workload.name, f"{1000 * times['ours']:.3g}", of_floor, gains, scaling, memory]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"some of {', '.join(GROUPS)}; by default all")
    groups = parser.parse_args().groups or GROUPS
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()}")
    print("| Workload | ms | / floor | Faster than | 2 threads, ours / floor | Extra MB |")
    print("|---" * 6 + "|")
    for group in groups:
        for workload in GROUPS[group]():
            print(f"| {' | '.join(measure(workload))} |", flush=True)
