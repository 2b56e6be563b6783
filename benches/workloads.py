"""Each workload: our call, its peers, and the bytes that it must read.

Unless its name says otherwise, a workload is the rule `max` on 10M x 10 simulated float32
probabilities, with 2.3 candidates a row in a mask.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

import partialcp as pcp
import peers
from partialcp._cli._demo import sample
from peers import THREADS

ROWS = 10_000_000


@dataclass
class Workload:
    name: str
    #: Takes the number of threads.
    ours: Callable[[int], object]
    peers: dict[str, Callable[[], object]]
    inputs: tuple[np.ndarray, ...] = field(default=())
    #: Where a peer rounds differently: how far its cut may be, or what share of cells may differ.
    tolerance: float = 0


def generate(n: int, width: int, size: float = 2.3) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Probabilities, candidates of this mean size with uniform false ones, and true labels."""
    rng = np.random.default_rng(0)
    proba, mask = np.empty((n, width), np.float32), np.empty((n, width), bool)
    labels = rng.integers(width, size=n)
    for start in range(0, n, step := 10**7 // width):
        rows = slice(start, start + step)
        own = np.arange(len(labels[rows])), labels[rows]
        powers = rng.standard_normal(proba[rows].shape, np.float32)
        powers[own] += 2
        np.exp(2 * powers, out=powers)
        proba[rows] = powers / powers.sum(axis=1, keepdims=True)
        mask[rows] = rng.random(powers.shape, np.float32) < (size - 1) / (width - 1)
        mask[rows][own] = True
    return proba, mask, labels


def cuts(calibration: pcp.Calibration) -> np.ndarray:
    return calibration._min_conformities.ravel()


def cut(proba: object, candidates: object, threads: int, **options: object) -> float:
    return cuts(pcp.calibrate(proba, candidates, 0.1, threads=threads, **options)).item()


def masked(name: str, proba: np.ndarray, mask: np.ndarray, rule: str = "max") -> Workload:
    others = {"Numba": partial(peers.numba_mask, proba, mask, rule)}
    if rule == "debiased":
        others = {"Numba": partial(peers.numba_debiased, proba, mask)}
    elif rule != "weighted":
        others["NumPy"] = partial(peers.numpy_mask, proba, mask, rule)
    ours = partial(cut, proba, mask, rule=rule)
    return Workload(name, ours, others, (proba, mask), 1e-15 * (rule == "mean"))


def ragged(name: str, proba: np.ndarray, mask: np.ndarray) -> Workload:
    parts = pcp.LabelSets.from_mask(mask).to_offsets()
    sets = pcp.LabelSets.from_offsets(*parts, mask.shape[1])
    others = {"Numba": peers.numba_ragged, "NumPy": peers.numpy_ragged}
    bound = {name: partial(peer, proba, *parts) for name, peer in others.items()}
    return Workload(name, partial(cut, proba, sets), bound, (proba, *parts))


def rules() -> Iterator[Workload]:
    proba, mask, _ = generate(ROWS, 10)
    first = masked("mask, max", proba, mask)
    first.peers["torch"] = partial(peers.torch_mask, proba, mask)
    yield first
    for rule in ("min", "mean", "mix", "all", "weighted", "debiased"):
        yield masked(f"mask, {rule}", proba, mask, rule)
    yield ragged("ragged", proba, mask)
    calibration, bound = pcp.calibrate(proba, mask), np.float32(cut(proba, mask, THREADS))
    yield Workload(
        "predict",
        lambda threads: calibration.predict(proba, threads=threads).to_mask(),
        {"NumPy": lambda: proba >= bound},
        (proba,),
    )


def wide() -> Iterator[Workload]:
    yield ragged("wide", *generate(ROWS // 10, 1000, 4)[:2])


def aps() -> Iterator[Workload]:
    proba, mask, _ = generate(ROWS // 10, 100)
    others = {"NumPy": partial(peers.numpy_aps, proba, mask)}
    yield Workload("aps", partial(cut, proba, mask, score="aps"), others, (proba, mask), 1e-12)


def precise() -> Iterator[Workload]:
    import libraries

    proba, _, labels = generate(ROWS // 10, 10)
    others = {"MAPIE": libraries.mapie, "crepes": libraries.crepes, "TorchCP": libraries.torchcp}
    bound = {name: partial(peer, proba, labels) for name, peer in others.items()}
    # The peers round `1 - p` to float32.
    yield Workload("precise", lambda t: 1 - cut(proba, labels, t), bound, (proba, labels), 1e-7)


def small() -> Iterator[Workload]:
    proba, mask, _ = generate(ROWS // 10, 10)
    lists = pcp.LabelSets.from_mask(mask).to_lists()

    def with_numpy() -> tuple[np.ndarray, np.ndarray]:
        offsets = np.zeros(len(lists) + 1, np.int64)
        np.fromiter(map(len, lists), np.int64, len(lists)).cumsum(out=offsets[1:])
        return np.fromiter(itertools.chain.from_iterable(lists), np.int32, offsets[-1]), offsets

    yield Workload(
        "1M lists",
        lambda _: pcp.LabelSets.from_lists(lists, 10).to_offsets(),
        {"NumPy": with_numpy},
    )
    few = proba[:1000], mask[:1000]
    yield Workload("1,000 rows", partial(cut, *few), {"NumPy": partial(peers.numpy_mask, *few)})


def patterns() -> Iterator[Workload]:
    """The rule `max` on other inputs."""
    for name in ("instance", "random-0.1"):
        rows = sample(name)
        tiled = (np.resize(rows[key], (ROWS, 10)) for key in ("cal_proba", "cal_candidates"))
        yield masked(f"real model, {name}", *tiled)
    proba, mask, _ = generate(ROWS, 10)
    order = np.where(mask, proba, 2).min(axis=1).argsort()
    yield masked("sorted", proba[order], mask[order])
    yield masked("all tied", np.full_like(proba, 0.1), mask)
    coarse = np.floor(proba * 16) / 32 + 1 / 32
    coarse[:, 0] += 1 - coarse.sum(axis=1)
    yield masked("few distinct values", coarse, mask)
    halves = np.full_like(proba, 0.1)
    halves[order[: ROWS // 10]] = np.nextafter(np.float32(0.1), 0)
    yield masked("two ties meet at the rank", halves, mask)
    yield masked("float64", proba.astype(float), mask)
    yield masked("column-major", np.asfortranarray(proba), mask)


def widths() -> Iterator[Workload]:
    for width, size in ((2, 1.3), (100, 2.3), (1000, 4)):
        yield masked(f"{width} classes", *generate(10 * ROWS // width, width, size)[:2])


GROUPS = {each.__name__: each for each in (rules, wide, aps, precise, small, patterns, widths)}
