"""What an expert would write without partialcp. None of these checks its input.

Each calibrates at alpha 0.1, and returns the smallest probability that a set admits.
"""

import math

import numba
import numpy as np
from numba import njit, prange

THREADS = 2
numba.set_num_threads(THREADS)
parallel = njit(parallel=True, fastmath={"nnan", "nsz", "reassoc"}, cache=True)


def rank(n: int) -> int:
    return -(-9 * (n + 1) // 10)


def select(fits: np.ndarray) -> float:
    at = len(fits) - rank(len(fits))
    fits.partition(at)
    return float(fits[at])


@parallel
def _add_up(words: np.ndarray) -> int:
    total = np.uint64(0)
    for at in prange(len(words)):
        total += words[at]
    return total


def read_floor(*arrays: np.ndarray) -> None:
    for array in arrays:
        raw = array.ravel("K").view(np.uint8)
        _add_up(raw[: len(raw) // 8 * 8].view(np.uint64))


def numpy_mask(proba: np.ndarray, mask: np.ndarray, rule: str = "max") -> float:
    def worst() -> np.ndarray:
        return np.where(mask, proba, np.inf).min(axis=1)

    def best() -> np.ndarray:
        return (proba * mask).max(axis=1)

    reduce = {
        "max": worst,
        "min": best,
        "mean": lambda: np.einsum("ij,ij->i", proba, mask, dtype=float) / mask.sum(axis=1),
        "mix": lambda: (worst().astype(float) + best()) / 2,
        "all": lambda: proba[mask],
    }
    return select(reduce[rule]())


def torch_mask(proba: np.ndarray, mask: np.ndarray) -> float:
    import torch

    torch.set_num_threads(THREADS)
    worst = torch.where(torch.from_numpy(mask), torch.from_numpy(proba), math.inf).amin(dim=1)
    return select(worst.numpy())


@parallel
def _worst(proba: np.ndarray, mask: np.ndarray, out: np.ndarray) -> None:
    two = proba.dtype.type(2)
    for row in prange(len(proba)):
        worst = two
        for label in range(proba.shape[1]):
            worst = min(worst, proba[row, label] + two * proba.dtype.type(1 - mask[row, label]))
        out[row] = worst


@parallel
def _best(proba: np.ndarray, mask: np.ndarray, out: np.ndarray) -> None:
    for row in prange(len(proba)):
        best = proba.dtype.type(0)
        for label in range(proba.shape[1]):
            best = max(best, proba[row, label] * mask[row, label])
        out[row] = best


@parallel
def _mean(proba: np.ndarray, mask: np.ndarray, out: np.ndarray) -> None:
    for row in prange(len(proba)):
        total, size = 0.0, 0
        for label in range(proba.shape[1]):
            total += proba[row, label] * mask[row, label]
            size += mask[row, label]
        out[row] = total / size


@parallel
def _mix(proba: np.ndarray, mask: np.ndarray, out: np.ndarray) -> None:
    two = proba.dtype.type(2)
    for row in prange(len(proba)):
        worst, best = two, proba.dtype.type(0)
        for label in range(proba.shape[1]):
            worst = min(worst, proba[row, label] + two * proba.dtype.type(1 - mask[row, label]))
            best = max(best, proba[row, label] * mask[row, label])
        out[row] = (np.float64(worst) + best) / 2


@parallel
def _gather(proba: np.ndarray, mask: np.ndarray, weighted: bool) -> tuple[np.ndarray, np.ndarray]:
    """Every candidate's probability, and its share of the row. Each thread fills its own part."""
    edges = np.arange(THREADS + 1) * len(proba) // THREADS
    counts = np.zeros(THREADS + 1, np.int64)
    for part in prange(THREADS):
        count = 0
        for cell in mask[edges[part] : edges[part + 1]].ravel():
            count += cell
        counts[part + 1] = count
    starts = counts.cumsum()
    fits, shares = np.empty(starts[-1], proba.dtype), np.empty(starts[-1] * weighted, np.uint16)
    share_of = _ROW_WEIGHT // np.maximum(np.arange(proba.shape[1] + 1), 1)
    for part in prange(THREADS):
        at, end = starts[part], starts[part + 1]
        for row in range(edges[part], edges[part + 1]):
            size = 0
            for label in range(proba.shape[1] * weighted):
                size += mask[row, label]
            for label in range(proba.shape[1]):
                if at < end:
                    fits[at] = proba[row, label]
                    if weighted:
                        shares[at] = share_of[size]
                at += mask[row, label]
    return fits, shares


#: A multiple of every size up to 10.
_ROW_WEIGHT = 2520


@parallel
def _select_weighted(bits: np.ndarray, weights: np.ndarray, missing: int) -> int:
    """Radix selection on float32 bits, from the largest down."""
    found = 0
    for shift in (16, 0):
        bins = np.zeros((THREADS, 1 << 16), np.int64)
        for part in prange(THREADS):
            for at in range(part * len(bits) // THREADS, (part + 1) * len(bits) // THREADS):
                if np.int64(bits[at]) >> (shift + 16) == found:
                    bins[part, (bits[at] >> shift) & 0xFFFF] += weights[at]
        totals, digit = bins.sum(axis=0), 0xFFFF
        while totals[digit] < missing:
            missing -= totals[digit]
            digit -= 1
        found = found << 16 | digit
    return found


def select_weighted(fits: np.ndarray, weights: np.ndarray, target: int) -> float:
    return float(np.uint32(_select_weighted(fits.view(np.uint32), weights, target)).view("f4"))


def worst_fits(proba: np.ndarray, mask: np.ndarray) -> np.ndarray:
    _worst(proba, mask.view(np.uint8), out := np.empty(len(proba), proba.dtype))
    return out


def numba_mask(proba: np.ndarray, mask: np.ndarray, rule: str = "max") -> float:
    cells = mask.view(np.uint8)
    if rule in ("all", "weighted"):
        fits, shares = _gather(proba, cells, rule == "weighted")
        if rule == "all":
            return select(fits)
        target = 9 * (len(proba) + 1) * _ROW_WEIGHT // 10
        return select_weighted(fits, shares, target)
    out = np.empty(len(proba), proba.dtype if rule in ("max", "min") else float)
    {"max": _worst, "min": _best, "mean": _mean, "mix": _mix}[rule](proba, cells, out)
    return select(out)


@parallel
def _debiased_steps(proba: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """By bin of the logit: the steps in the sums of H, H squared and H u."""
    width, steps = proba.shape[1], np.zeros((THREADS, 514, 3))
    for part in prange(THREADS):
        bins, gains = np.empty(width, np.int32), np.empty(width)
        for row in range(part * len(proba) // THREADS, (part + 1) * len(proba) // THREADS):
            false_share = (mask[row].sum() - 1) / (width - 1)
            for label in range(width):
                p = min(max(np.float64(proba[row, label]), 1e-12), 1 - 1e-12)
                bins[label] = min(max(16 * math.log(p / (1 - p)) + 257, 0), 513)
                gains[label] = mask[row, label] - false_share
            for label in range(width):
                around = 0.0
                for other in range(width):
                    ahead = np.int32(bins[other] > bins[label]) + (bins[other] >= bins[label])
                    around += gains[other] * ahead
                steps[part, bins[label], 0] += gains[label]
                steps[part, bins[label], 1] += gains[label] * around
                steps[part, bins[label], 2] += gains[label] * (1 - false_share)
    return steps.sum(axis=0)


def numba_debiased(proba: np.ndarray, mask: np.ndarray) -> float:
    steps = _debiased_steps(proba, mask.view(np.uint8))
    h, hh, hu = steps[::-1].cumsum(axis=0)[::-1][1:].T
    # The lowest bin admits every label, where H is u.
    (u, uu, _), bound, bets = (
        steps.sum(axis=0),
        1 + (proba.shape[1] - 1) / 4,
        0.5 ** np.arange(1, 13),
    )
    total, squares = (h - 0.9 * u) / bound, (hh - 1.8 * hu + 0.81 * uu) / bound**2
    logs = np.outer(total, bets) + np.outer(squares, bets + np.log1p(-bets))
    passed = np.argmin(np.logaddexp.reduce(logs, axis=1) >= math.log(12 / 0.05))
    return 1 / (1 + math.exp(16 - (passed - 1) / 16))


def numpy_ragged(proba: np.ndarray, indices: np.ndarray, offsets: np.ndarray) -> float:
    cells = np.repeat(np.arange(0, proba.size, proba.shape[1]), np.diff(offsets))
    cells += indices
    return select(np.minimum.reduceat(proba.ravel().take(cells), offsets[:-1]))


@parallel
def _worst_ragged(
    proba: np.ndarray, indices: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    for row in prange(len(proba)):
        worst = proba.dtype.type(2)
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            worst = min(worst, proba[row, np.uint32(indices[at])])
        out[row] = worst


def numba_ragged(proba: np.ndarray, indices: np.ndarray, offsets: np.ndarray) -> float:
    _worst_ragged(proba, indices, offsets, out := np.empty(len(proba), proba.dtype))
    return select(out)


def numpy_aps(proba: np.ndarray, mask: np.ndarray) -> float:
    """The smallest tail mass that a set admits."""
    order = np.argsort(proba, axis=1)
    rising = np.take_along_axis(proba, order, axis=1)
    rows, worst = np.arange(len(proba)), np.take_along_axis(mask, order, axis=1).argmax(axis=1)
    return select(rising.cumsum(axis=1, dtype=float)[rows, worst] - rising[rows, worst])
