"""The same result in memory, in any chunks, and through merges in any order."""

import itertools
import pickle
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import partialcp as pcp
import samples
from partialcp import _core
from partialcp._calibrate.passes import Source, calibrate_source, total_chunks
from partialcp._calibrate.settings import make_settings
from partialcp._calibrate.totals import Request
from samples import QUANTILE_RULES, SCORES

pytestmark = pytest.mark.filterwarnings("ignore::partialcp.CalibrationWarning")


def with_a_variant_of_max(draw, data, options, arrays):
    some = np.where(data.draws < 0.6, data.labels, -1)
    some[0] = data.labels[0]
    variants = [
        ({}, {}),
        ({}, {"verified": some}),
        ({"verified_at_random": True}, {"verified": some}),
        ({"max_weight": 1.5}, {"sample_weight": data.draws + 0.1}),
        ({"cover": "any"}, {"candidates": data.mask & (some >= 0)[:, None]}),
        ({"unlabelled": "any"}, {"candidates": data.mask & (some >= 0)[:, None]}),
    ]
    more_options, more_arrays = draw(st.sampled_from(variants))
    return options | more_options, arrays | more_arrays


@st.composite
def jobs(draw):
    """Options, the rows' arrays, and those arrays in chunks."""
    data = draw(samples.rows(widths=[2, 3, 9]))
    rule = draw(
        st.sampled_from(
            [*QUANTILE_RULES, "debiased", "majority", "by class", "by class", *["max"] * 5]
        )
    )
    score = draw(st.sampled_from(list(SCORES)))
    options = {"rule": rule, "score": score, "alpha": draw(samples.alphas)}
    arrays = {"proba": data.proba, "candidates": data.mask}
    if rule == "by class":
        options["rule"] = rule = draw(st.sampled_from(["max", "weighted", "majority"]))
        by_parity = {"class_groups": {label: label % 2 for label in range(9)}}
        options |= draw(st.sampled_from([{"per_class": True}, by_parity]))
    elif rule == "max":
        options, arrays = with_a_variant_of_max(draw, data, options, arrays)
    if rule == "debiased":
        options |= {"grid": np.linspace(-1, 3, 33), "delta": 0.9}
    if rule == "majority":
        arrays["weights"] = data.votes
    if rule == "weighted":
        arrays["weights"] = data.mask * (0.1 + data.proba)
    if score in samples.RANDOMIZABLE and draw(st.booleans()):
        options["seed"] = 5
    if draw(st.booleans()):
        arrays["groups"] = np.array([*"cab"])[data.groups]
    ends = sorted(draw(st.lists(st.integers(0, len(data.mask)), max_size=5)))
    spans = [slice(*pair) for pair in itertools.pairwise([0, *ends, None])]
    return options, arrays, [{k: v[span] for k, v in arrays.items()} for span in spans]


def outcome(calibrate):
    try:
        return calibrate()
    except pcp.AssumptionError:
        return "refused"


@given(job=jobs(), values=st.sampled_from([0, 3, 1000]), bits=st.sampled_from([1, 4]))
def test_any_chunks_in_any_memory(job, values, bits):
    options, arrays, chunks = job
    expected = outcome(lambda: pcp.calibrate(**arrays, **options))
    scan = _core.scan

    def cramped(rows, scoring, rule, plan, *rest):
        return scan(rows, scoring, rule, plan.cramped(values, bits), *rest)

    with mock.patch.object(_core, "scan", cramped):
        batches = [pcp.Batch(**chunk) for chunk in chunks]
        assert outcome(lambda: pcp.calibrate_chunks(lambda: batches, **options)) == expected


@given(job=jobs(), random=st.randoms())
def test_merges_in_any_order(job, random):
    options, arrays, chunks = job
    parts, start = [], 0
    for chunk in chunks:
        ids = np.arange(start, start := start + len(chunk["proba"]))
        parts.append(pcp.Calibrator(**options).update(**chunk, ids=ids))
    while len(parts) > 1:
        random.shuffle(parts)
        parts[0].merge(pickle.loads(pickle.dumps(parts.pop())))
    assert outcome(parts[0].finish) == outcome(lambda: pcp.calibrate(**arrays, **options))


@pytest.mark.parametrize(("spread", "most_passes"), [(0, 1), (1, 2), (2.0**-40, 3)])
def test_few_passes_over_more_rows_than_are_kept(spread, most_passes):
    fits, passes = 0.5 * (1 + spread * np.random.default_rng(0).random((2_500_000, 1))), []
    labels = np.zeros(len(fits), np.int32)

    def source():
        passes.append(1)
        return zip(np.array_split(fits, 7), np.array_split(labels, 7), strict=True)

    found = pcp.calibrate_chunks(source, score="precomputed")
    assert found.threshold == np.sort(fits[:, 0])[2_250_000]
    assert len(passes) <= most_passes


@pytest.mark.parametrize("change", ["fewer rows", "one value", "exhausted"])
def test_a_source_that_changes_is_an_error(change):
    fits = np.random.default_rng(0).random((2_200_000, 1))
    labels, passes = np.zeros(len(fits), np.int32), itertools.count()

    def source():
        if not next(passes):
            return [(fits, labels)]
        fits[0] /= 1 + (change == "one value")
        start = int(change == "fewer rows")
        return [] if change == "exhausted" else [(fits[start:], labels[start:])]

    with pytest.raises(pcp.InputError, match="changed between passes"):
        pcp.calibrate_chunks(source, score="precomputed")


def test_counts_past_32_bits():
    fits, labels = np.arange(1000.0)[:, None], np.zeros(1000, np.int32)
    settings = make_settings(0.1, score="precomputed")

    def run_pass(request):
        totals = total_chunks([(fits, labels)], settings, request)
        for _ in range(30):
            totals.merge(pickle.loads(pickle.dumps(totals)))
        return totals

    [found] = calibrate_source(Source(run_pass, Request("cluster")), settings)
    assert (found.n_rows, found.threshold) == (1000 * 2**30, 900)


def test_an_error_names_the_row_in_the_whole_input():
    good, bad = ([[0.5, 0.5]] * 10, [0] * 10), ([[0.5, 0.5], [np.nan, 1]], [0, 0])
    with pytest.raises(pcp.InputError, match="row 11, column 0"):
        pcp.calibrate_chunks(lambda: [good, bad])
    calibrator = pcp.Calibrator().update(*good)
    with pytest.raises(pcp.InputError, match="row 11, column 0"):
        calibrator.update(*bad)
    assert calibrator.finish().n_rows == 10


def test_misuse():
    with pytest.raises(pcp.InputError, match="fresh iterator"):
        pcp.calibrate_chunks(iter([]))
    with pytest.raises(pcp.InputError, match="no rows"):
        pcp.Calibrator().finish()
    with pytest.raises(pcp.InputError, match="same settings"):
        pcp.Calibrator(0.1).merge(pcp.Calibrator(0.2))
    one, other = (pcp.Calibrator(score="aps", seed=0).update([[1, 0]], [0]) for _ in range(2))
    with pytest.raises(pcp.InputError, match="draws repeat"):
        one.merge(other)
