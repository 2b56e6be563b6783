"""Rows for tests: Hypothesis strategies and seeded simulations."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

import partialcp as pcp

FIXTURES = Path(__file__).parents[1] / "fixtures"

#: Three rows, their candidates and a test row, all exact in binary.
B = np.array([[0.75, 0.125, 0.125], [0.25, 0.625, 0.125], [0.5, 0.375, 0.125]])
SETS = [{0}, {1}, {0, 1}]
T = [[0.5, 0.375, 0.125]]

ROW_RULES = ["max", "mean", "min", "mix"]
QUANTILE_RULES = [*ROW_RULES, "all", "weighted"]
SCORES = {
    "lac": {},
    "aps": {},
    "raps": {"penalty": 0.125, "k_reg": 2},
    "saps": {"penalty": 0.25},
    "margin": {},
    "membership": {},
    "precomputed": {},
}
RANDOMIZABLE = ["aps", "raps", "saps"]
WIDTHS = [1, 2, 3, 4, 5, 7, 8, 9, 10, 15, 16, 17, 31, 32, 33, 40]

alphas = st.sampled_from([0.05, 0.1, 0.2, 0.25, 0.3, 0.5, 0.7, 0.9])


class Rows(NamedTuple):
    proba: np.ndarray
    mask: np.ndarray
    labels: np.ndarray
    votes: np.ndarray
    draws: np.ndarray
    groups: np.ndarray

    @property
    def lists(self):
        return [np.flatnonzero(row).tolist() for row in self.mask]


def exact_rows(seed, n, width, grain=4096, density=0.3, dtype=np.float32):
    """Multiples of `1 / grain`, whose sums are exact in floats. A coarse grain makes ties."""
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(grain, rng.dirichlet(np.full(width, 0.7), n))
    labels = rng.integers(width, size=n)
    mask = rng.random((n, width)) < density
    mask[np.arange(n), labels] = True
    votes = rng.multinomial(rng.integers(1, 13, n), mask / mask.sum(axis=1, keepdims=True)) * mask
    votes[np.arange(n), labels] += 1
    draws, groups = rng.integers(9, size=n) / 8, rng.integers(3, size=n)
    return Rows((counts / grain).astype(dtype), mask, labels, votes, draws, groups)


def rows(max_rows=70, widths=WIDTHS):
    return st.builds(
        exact_rows,
        seed=st.integers(0, 2**32),
        n=st.integers(1, max_rows) | st.integers(max_rows // 2, max_rows),
        width=st.sampled_from(widths),
        grain=st.sampled_from([4096, 16, 2]),
        density=st.sampled_from([0.3, 0.05, 0.8, 0, 1]),
        dtype=st.sampled_from([np.float32, np.float64]),
    )


def _unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[:] = array
    return moved


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda array: array.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    "swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "unaligned": _unaligned,
}
layouts = st.sampled_from(list(LAYOUTS)).map(LAYOUTS.get)


def as_offsets(mask):
    return pcp.LabelSets.from_offsets(*pcp.LabelSets.from_mask(mask).to_offsets(), mask.shape[1])


forms = layouts | st.just(as_offsets)


def softmax(logits):
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def draw(rng, chances):
    """One column per row, by these chances."""
    return (rng.gumbel(size=chances.shape) + np.log(chances.clip(1e-300))).argmax(axis=1)


def simulate(rng, n, model="good", width=5, rate=0.3):
    """A model's probabilities, uniformly contaminated candidates, and the true labels."""
    logits = 2 * rng.standard_normal((n, width))
    labels = draw(rng, softmax(logits))
    noise = rng.standard_normal((n, width))
    proba = softmax(
        {"good": logits, "useless": noise, "overconfident": 4 * (logits + noise)}[model]
    )
    mask = rng.random((n, width)) < rate
    mask[np.arange(n), labels] = True
    return proba, mask, labels
