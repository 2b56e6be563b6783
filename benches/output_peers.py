"""What an expert would write for the workloads of `outputs.py`. None checks its input."""

import math
from itertools import pairwise

import numpy as np
import torch
from numba import njit, prange

from peers import THREADS, parallel, rank, select, select_weighted, worst_fits

torch.set_num_threads(THREADS)


def torch_worst(proba: torch.Tensor, mask: np.ndarray, logits: bool = False) -> float:
    proba = proba.softmax(dim=1) if logits else proba
    return select(torch.where(torch.from_numpy(mask), proba, math.inf).amin(dim=1).float().numpy())


@njit(parallel=True, fastmath=True, cache=True)
def _worst_softmax(logits: np.ndarray, mask: np.ndarray, out: np.ndarray) -> None:
    for row in prange(len(logits)):
        top, worst, total = np.float32(-1e30), np.float32(1e30), np.float32(0)
        for label in range(logits.shape[1]):
            top = max(top, logits[row, label])
            worst = min(worst, logits[row, label] + np.float32(1e30) * (1 - mask[row, label]))
        for label in range(logits.shape[1]):
            total += np.exp(logits[row, label] - top)
        out[row] = np.exp(worst - top) / total


def numba_logits(logits: np.ndarray, mask: np.ndarray) -> float:
    _worst_softmax(logits, mask.view(np.uint8), out := np.empty(len(logits), np.float32))
    return select(out)


@parallel
def _worst_bits(bits: np.ndarray, mask: np.ndarray, out: np.ndarray) -> None:
    for row in prange(len(bits)):
        worst = np.int16(0x7FFF)
        for label in range(bits.shape[1]):
            worst = min(worst, bits[row, label] | np.int16(0x7FFF * (1 - mask[row, label])))
        out[row] = worst


def numba_half(proba: torch.Tensor, mask: np.ndarray) -> float:
    """Positive floats order like their bits, so nothing needs to be widened."""
    out = np.empty(len(proba), np.int16)
    _worst_bits(proba.view(torch.int16).numpy(), mask.view(np.uint8), out)
    return torch.tensor(select(out), dtype=torch.int16).view(proba.dtype).item()


_WHOLE = 1 << 30


@parallel
def _vote_shares(proba: np.ndarray, votes: np.ndarray, fits: np.ndarray, out: np.ndarray) -> None:
    """Each thread fills its half of the outputs, whose unused places weigh 0."""
    for part in prange(THREADS):
        at = part * len(out) // THREADS
        for row in range(part * len(proba) // THREADS, (part + 1) * len(proba) // THREADS):
            total = 0
            for label in range(proba.shape[1]):
                total += votes[row, label]
            unit = _WHOLE // total
            for label in range(proba.shape[1]):
                fits[at], out[at] = proba[row, label], unit * votes[row, label]
                at += votes[row, label] > 0


def numba_votes(proba: np.ndarray, votes: np.ndarray) -> float:
    room = np.count_nonzero(votes) * 11 // 10
    fits, shares = np.zeros(room, np.float32), np.zeros(room, np.uint32)
    _vote_shares(proba, votes, fits, shares)
    return select_weighted(fits, shares, 9 * (len(proba) + 1) * _WHOLE // 10)


def numba_shift(proba: np.ndarray, mask: np.ndarray, weights: np.ndarray, most: float) -> float:
    units = (weights * (_WHOLE / most)).astype(np.uint32)
    target = 9 * (int(units.sum(dtype=np.int64)) + _WHOLE) // 10
    return select_weighted(worst_fits(proba, mask), units, target)


SCORES = ["aps", "raps", "saps", "margin"]


@njit(inline="always")
def _fit(row: np.ndarray, label: int, score: int) -> float:
    own, before, after, ahead, rival = row[label], 0.0, 0.0, 0, 0.0
    for other in range(len(row)):
        is_before = (row[other] > own) | ((row[other] == own) & (other < label))
        before += row[other] * is_before
        after += row[other] * ((not is_before) & (other != label))
        ahead += is_before
        rival = max(rival, row[other] * (other != label))
    if score == 0:
        return after
    if score == 1:
        return -(before + own + 0.01 * ahead)
    return own - rival if score == 3 else -(rival + 0.2 * ahead if ahead else own)


@parallel
def _ranked_fits(proba: np.ndarray, mask: np.ndarray, score: int, out: np.ndarray) -> None:
    for row in prange(len(proba)):
        worst, least = 0, np.float32(2)
        for label in range(proba.shape[1]):
            own = proba[row, label] + np.float32(3 * (1 - mask[row, label]))
            worst, least = label if own <= least else worst, min(own, least)
        out[row] = _fit(proba[row], worst, score)


def numba_ranked(proba: np.ndarray, mask: np.ndarray, score: str) -> float:
    _ranked_fits(proba, mask.view(np.uint8), SCORES.index(score), out := np.empty(len(proba)))
    return select(out)


@parallel
def _ranked_sets(proba: np.ndarray, score: int, cut: float, out: np.ndarray) -> None:
    for row in prange(len(proba)):
        for label in range(proba.shape[1]):
            out[row, label] = _fit(proba[row], label, score) >= cut


def numba_ranked_sets(proba: np.ndarray, score: str, cut: float) -> np.ndarray:
    _ranked_sets(proba, SCORES.index(score), cut, out := np.empty(proba.shape, bool))
    return out


@njit(fastmath=True, cache=True)
def _last_admitted(rising: np.ndarray, score: int, cut: float) -> float:
    total, before, last = 0.0, 0.0, 2.0
    for label in range(len(rising)):
        total += rising[label]
    for ahead in range(len(rising)):
        own = rising[len(rising) - 1 - ahead]
        before += own
        if (total - before if score == 0 else -(before + 0.01 * ahead)) < cut:
            break
        last = own
    return last


@parallel
def _least_admitted(rising: np.ndarray, score: int, cut: float, out: np.ndarray) -> None:
    for row in prange(len(rising)):
        out[row] = _last_admitted(rising[row], score, cut)


def numpy_ranked_sets(proba: np.ndarray, score: str, cut: float) -> np.ndarray:
    """NumPy's SIMD sort of the values alone, and a walk down from the top."""
    least = np.empty(len(proba), np.float32)
    _least_admitted(np.sort(proba, axis=1), SCORES.index(score), cut, least)
    return proba >= least[:, None]


def torch_sets(logits: np.ndarray, cut: float) -> np.ndarray:
    return (torch.from_numpy(logits).softmax(dim=1) >= cut).numpy()


@parallel
def _by_group(fits: np.ndarray, codes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    places, out = sizes.cumsum() - sizes, np.empty_like(fits)
    for row in range(len(fits)):
        out[places[codes[row]]] = fits[row]
        places[codes[row]] += 1
    return out


def numba_groups(proba: np.ndarray, mask: np.ndarray, groups: object) -> np.ndarray:
    codes = groups if isinstance(groups, np.ndarray) else groups.factorize(sort=True)[0]
    fits = _by_group(worst_fits(proba, mask), codes, sizes := np.bincount(codes))
    return np.array([*map(select, np.split(fits, sizes.cumsum()[:-1]))])


@parallel
def _class_columns(proba: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each class: the fits of the rows that list it, and 10 for a sole candidate or else 9."""
    (n, width), counts = proba.shape, np.zeros(proba.shape[1], np.int64)
    fits, weights = np.empty((width, n + 1), np.float32), np.empty((width, n + 1), np.uint8)
    sizes = np.zeros(n, np.uint8)
    for row in prange(n):
        for label in range(width):
            sizes[row] += mask[row, label]
    for part in prange(THREADS):
        for start in range(0, n, 1024):
            for label in range(part, width, THREADS):
                at = counts[label]
                for row in range(start, min(start + 1024, n)):
                    fits[label, at], weights[label, at] = proba[row, label], 9 + (sizes[row] == 1)
                    at += mask[row, label]
                counts[label] = at
    return fits, weights, counts


def numba_per_class(proba: np.ndarray, mask: np.ndarray) -> np.ndarray:
    columns = zip(*_class_columns(proba, mask.view(np.uint8)), strict=True)
    return np.array([select_weighted(fits[:n], w[:n], 9 * (n + 1)) for fits, w, n in columns])


def numba_alphas(proba: np.ndarray, mask: np.ndarray, percents: range) -> np.ndarray:
    (fits := worst_fits(proba, mask)).sort()
    return fits[[(percent - 100) * (len(fits) + 1) // 100 for percent in percents]]


def numba_chunks(chunks: list[tuple[np.ndarray, np.ndarray]]) -> float:
    """It keeps every row's value, and so needs only one pass."""
    return select(np.concatenate([worst_fits(*chunk) for chunk in chunks]))


@parallel
def numba_evaluate(sets: np.ndarray, labels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The four overall rates alone."""
    size = covered = contained = touched = 0
    for row in prange(len(sets)):
        inside = outside = 0
        for label in range(sets.shape[1]):
            size += sets[row, label]
            inside += sets[row, label] & mask[row, label]
            outside += mask[row, label] > sets[row, label]
        covered += sets[row, labels[row]]
        contained += outside == 0
        touched += inside > 0
    return np.array([size, covered, contained, touched]) / len(sets)


def torch_p_values(proba: np.ndarray, rising: torch.Tensor) -> np.ndarray:
    no_better = torch.searchsorted(rising, torch.from_numpy(proba), right=True).numpy()
    return (no_better + 1) / (len(rising) + 1)


def numpy_lists(mask: np.ndarray) -> list[list[int]]:
    labels, ends = mask.nonzero()[1].tolist(), mask.sum(axis=1).cumsum().tolist()
    return [labels[start:end] for start, end in pairwise([0, *ends])]


def numpy_top_k(indices: np.ndarray, logprobs: np.ndarray, labels: np.ndarray) -> float:
    own = np.where(indices == labels[:, None], logprobs, -np.inf).max(axis=1)
    return math.exp(np.partition(own, at := len(own) - rank(len(own)))[at])
