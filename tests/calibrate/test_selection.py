"""Inputs large enough for the sample bracket, and built to defeat it."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import partialcp as pcp
import samples
from partialcp import _core
from partialcp._calibrate.narrow import narrow
from partialcp._calibrate.settings import make_settings
from partialcp._calibrate.totals import Request
from partialcp._inputs.prepared import prepare
from partialcp._rules.quantile import QuantileRule

pytestmark = pytest.mark.filterwarnings("ignore:.*probability is exactly 0")

N = 70_001
PATTERNS = {
    "random": lambda rng: rng.random(N),
    "rising": lambda rng: np.sort(rng.random(N)),
    "falling": lambda rng: np.sort(rng.random(N))[::-1],
    "all tied": lambda rng: np.full(N, 0.25),
    "two values": lambda rng: np.where(rng.random(N) < 0.9, 0.5, 0.125),
    "periodic": lambda rng: np.arange(N) % 328 / 328,
    "adjacent floats": lambda rng: 0.5 + rng.integers(5, size=N) * 2.0**-24,
    "tiny": lambda rng: np.exp(-100 * rng.random(N)),
    "signed zeros": lambda rng: np.where(rng.random(N) < 0.5, 0.0, -0.0),
}


def plain_cuts(proba, mask, alphas):
    """By rule, the cut at each alpha."""
    wide = proba.astype(float)
    worst, best = np.where(mask, wide, 2).min(axis=1), np.where(mask, wide, -1).max(axis=1)
    mean = (wide * mask).sum(axis=1) / mask.sum(axis=1)
    fits = {"max": worst, "min": best, "all": wide[mask], "mean": mean, "mix": (worst + best) / 2}
    percents = 100 - np.round(100 * np.array(alphas)).astype(int)
    return {rule: np.sort(f)[-(len(f) + 1) * percents // 100].tolist() for rule, f in fits.items()}


@functools.cache
def simulated(width):
    return samples.simulate(np.random.default_rng(0), N, width=width)


def cut(calibration):
    return calibration._min_conformities.item()


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_order_and_ties(pattern, dtype):
    rng = np.random.default_rng(0)
    first = PATTERNS[pattern](rng).astype(dtype)
    proba = np.stack([first, 1 - first], axis=1)
    mask = np.stack([np.ones(N, bool), rng.random(N) < 0.05], axis=1)
    alphas, forms = [0.01, 0.1, 0.5], (mask, samples.as_offsets(mask))
    for rule, expected in plain_cuts(proba, mask, alphas).items():
        for candidates in forms:
            assert [*map(cut, pcp.calibrate(proba, candidates, alphas, rule=rule))] == expected


@settings(max_examples=max(1, settings().max_examples * 2 // 3))
@given(
    seed=st.integers(0, 999),
    width=st.sampled_from([*samples.WIDTHS, 56, 57, 64, 65, 100]),
    grain=st.sampled_from([2**20, 64, 4]),
    density=st.sampled_from([0.02, 0.2, 0.9]),
    dtype=st.sampled_from([np.float32, np.float64]),
    layout=st.sampled_from([np.array, np.asfortranarray]),
    form=st.sampled_from([np.array, samples.as_offsets]),
    alpha=samples.alphas,
    portable=st.booleans(),
)
def test_every_width(seed, width, grain, density, dtype, layout, form, alpha, portable):
    data = samples.exact_rows(seed, 1009, width, grain, density, dtype)
    order = np.random.default_rng(seed).integers(1009, size=33_000 + seed)
    proba, mask = layout(data.proba[order]), data.mask[order]
    _core.use_portable_kernels(portable)
    try:
        candidates = form(mask)
        for rule, expected in plain_cuts(proba, mask, [alpha]).items():
            assert [cut(pcp.calibrate(proba, candidates, alpha, rule=rule))] == expected
        for options in ({"rule": "weighted"}, {"rule": "weighted", "weights": data.votes[order]}):
            once = pcp.Calibrator(alpha, rule="weighted")
            once.update(proba, mask, weights=options.get("weights"))
            assert pcp.calibrate(proba, candidates, alpha, **options) == once.finish()
    finally:
        _core.use_portable_kernels(False)


@pytest.mark.parametrize("shift", [-1, 1])
@pytest.mark.parametrize("rule", [*samples.QUANTILE_RULES])
def test_a_bracket_that_misses_costs_only_a_pass(rule, shift, monkeypatch):
    proba, mask, _ = simulated(5)
    expected = pcp.Calibrator(0.5, rule=rule).update(proba, mask).finish()
    other = make_settings(0.5 + 0.3 * shift, rule=rule)
    scan = narrow(prepare(pcp.Batch(proba, mask), None), other, Request("array"))
    misled = other.rule.bracket(scan, other.goal)
    summarise, passes = QuantileRule.summarise, []

    def counted(*arguments):
        passes.append(arguments)
        return summarise(*arguments)

    monkeypatch.setattr(QuantileRule, "bracket", lambda *arguments: misled)
    monkeypatch.setattr(QuantileRule, "summarise", counted)
    assert pcp.calibrate(proba, mask, 0.5, rule=rule) == expected
    assert len(passes) == 2


@pytest.mark.parametrize("score", ["aps", "raps", "saps", "margin", "lac"])
@pytest.mark.parametrize("rule", ["max", "mean", "weighted"])
def test_same_bits_on_every_instruction_set(score, rule):
    proba, mask, _ = samples.simulate(np.random.default_rng(0), 3000, width=21)
    options = {"score": score, "rule": rule, "logits": True}
    fast = pcp.calibrate(np.log(proba), mask, **options)
    _core.use_portable_kernels(True)
    try:
        assert pcp.calibrate(np.log(proba), mask, threads=3, **options) == fast
    finally:
        _core.use_portable_kernels(False)


@pytest.mark.parametrize("rule", ["max", "min", "mean", "all", "weighted", "debiased"])
@pytest.mark.parametrize("row", [0, 12_345, N - 1])
def test_faults_in_a_large_input_are_found(rule, row):
    proba, mask, _ = simulated(10)
    proba, mask = proba.astype(np.float32), mask.copy()
    ragged = samples.as_offsets(mask)
    column = int(np.argmin(mask[row]))
    for bad in (np.nan, -1e-30, 1.0001, np.inf):
        broken = proba.copy()
        broken[row, column] = bad
        with pytest.raises(pcp.InputError, match=f"row {row}, column {column}:"):
            pcp.calibrate(broken, mask, rule=rule)
        with pytest.raises(pcp.InputError, match=f"row {row}, column {column}:"):
            pcp.calibrate(broken, ragged, rule=rule, check="full")
        broken[row] = bad
        with pytest.raises(pcp.InputError, match=f"row {row}, column"):
            pcp.calibrate(broken, ragged, rule=rule)
    mask[row] = False
    for form in (np.array, samples.as_offsets):
        with pytest.raises(pcp.InputError, match=f"row {row}: the candidate set is empty"):
            pcp.calibrate(proba, form(mask), rule=rule)
