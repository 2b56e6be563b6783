"""Time and peak memory."""

import contextlib
import ctypes
import math
import re
import time
from collections.abc import Callable
from pathlib import Path


def best_times(
    calls: dict[str, Callable[[], object]], repeats: int = 5, patience: float = math.inf
) -> dict[str, float]:
    """Seconds. The calls take turns, so that a noisy moment falls on all alike.

    A call that takes longer than `patience` is made only once.
    """
    best = dict.fromkeys(calls, math.inf)
    for turn in range(repeats):
        for name, call in calls.items():
            if turn and best[name] > patience:
                continue
            time.sleep(0.02)  # Lets a peer's idle threads stop spinning.
            spent = 0.0
            while spent < 0.01:
                start = time.perf_counter()
                call()
                spent += (taken := time.perf_counter() - start)
                best[name] = min(best[name], taken)
    return best


def _megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024e-6


def peak_megabytes() -> float:
    return _megabytes("VmHWM")


def extra_megabytes(call: Callable[[], object]) -> float:
    """How far the call raises the process's resident memory; NaN except on Linux with glibc."""
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # Restarts the count of the peak.
        before = _megabytes("VmRSS")
        call()
        return max(0, peak_megabytes() - before)
    return math.nan
