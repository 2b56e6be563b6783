"""What holds on every data set, and what each calibration claims."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import partialcp as pcp
import samples
from samples import QUANTILE_RULES, SCORES, alphas, rows

pytestmark = pytest.mark.filterwarnings("ignore::partialcp.CalibrationWarning")
scores = st.sampled_from(list(SCORES))


@given(data=rows(), alpha=alphas, score=scores)
def test_the_oracle_lies_between_min_and_max(data, alpha, score):
    low, oracle, high = (
        pcp.calibrate(data.proba, candidates, alpha, rule=rule, score=score).threshold
        for rule, candidates in (("min", data.mask), ("max", data.labels), ("max", data.mask))
    )
    assert low <= oracle <= high


@given(data=rows(30).filter(lambda data: len(data.mask) > 1), alpha=alphas, score=scores)
def test_leave_one_out_max_covers_whole_candidate_sets(data, alpha, score):
    n, covered = len(data.mask), 0
    for row in range(n):
        rest = np.arange(n) != row
        calibration = pcp.calibrate(data.proba[rest], data.mask[rest], alpha, score=score)
        covered += calibration.predict(data.proba[[row]]).to_mask()[0, data.mask[row]].all()
    assert 100 * covered >= n * round(100 * (1 - alpha))


@given(data=rows(), alpha=alphas)
def test_mean_is_at_least_the_oracle_under_theorem_3(data, alpha):
    allowed = data.mask & (data.proba * data.mask.sum(axis=1, keepdims=True) >= 1)
    if (kept := allowed.any(axis=1)).any():
        proba, worst_truth = data.proba[kept], np.where(allowed, data.proba, 2)[kept].argmin(axis=1)
        mean = pcp.calibrate(proba, data.mask[kept], alpha, rule="mean")
        assert mean.threshold >= pcp.calibrate(proba, worst_truth, alpha).threshold


@given(data=rows(), alpha=alphas)
def test_precise_labels_make_every_rule_the_same_and_proven(data, alpha):
    found = [pcp.calibrate(data.proba, data.labels, alpha, rule=rule) for rule in QUANTILE_RULES]
    assert len({each.threshold for each in found}) == 1
    assert {each.guarantee.status for each in found} == {"proven"}


def test_the_counterexample_to_theorem_4_undercovers_and_claims_nothing():
    rng, n, coverages = np.random.default_rng(0), 1000, []
    for _ in range(1500):
        scores, odd = rng.uniform(0.05, 0.45, n), rng.random(n) < 0.07
        proba = np.stack([1 - scores, scores / 2, scores / 2], axis=1)
        proba[odd] = 0.01, 0.98, 0.01
        mask = np.stack([np.ones(n, bool), odd, np.zeros(n, bool)], axis=1)
        calibration = pcp.calibrate(proba, mask, rule="all")
        assert calibration.guarantee.status == "none" or calibration.threshold >= 0.5
        coverages.append(0.93 * min(1, (calibration.threshold - 0.05) / 0.4))
    assert np.mean(coverages) == pytest.approx(0.893, abs=0.002)


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ({}, "proven", "at least 90% of the time"),
        ({"delta": 0.01}, "proven", "with probability 99%"),
        ({"miss_rate": 0.02}, "proven", "at most 2% of candidate sets"),
        ({"per_class": True}, "proven", "in each true class"),
        ({"rule": "mean"}, "conditional", "0.66 on MSRCv2"),
        ({"rule": "all"}, "conditional", "at most 0.5"),
        ({"rule": "all", "score": "aps"}, "none", "lac"),
        ({"rule": "min"}, "none", "may fall below"),
        ({"rule": "mix"}, "none", "may fall below"),
        ({"rule": "mix", "mu": 0}, "proven", "at least 90%"),
        ({"rule": "weighted"}, "conditional", "drawn by the weights"),
        ({"rule": "debiased"}, "conditional", "uniformly at random, and the number"),
    ],
)
def test_guarantees(options, status, words):
    proba, mask, _ = samples.simulate(np.random.default_rng(0), 2000)
    guarantee = pcp.calibrate(proba, mask, **options).guarantee
    assert guarantee.status == status
    assert words in str(guarantee)


def test_singletons_earn_no_upgrade():
    proba, _, labels = samples.simulate(np.random.default_rng(0), 50)
    for singletons in (np.eye(5, dtype=bool)[labels], labels[:, None].tolist()):
        assert pcp.calibrate(proba, singletons, rule="min").guarantee.status == "none"
