"""Alarms find what was planted, and chance raises them no more often than the report states."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import betabinom, binom

import partialcp as pcp
import samples
from partialcp._cli._demo import sample
from partialcp._errors import collected_warnings
from partialcp._measure import verdict
from partialcp._measure.measuring import measure_batch
from partialcp._measure.report.study import study
from partialcp._measure.tally import Tally
from partialcp._predict.fitted import Predicting
from partialcp._proportions import Proportions

WIDTH, TRIALS = 12, 300


@given(
    trials=st.sampled_from([1, 7, 100, 3000, 50_000]),
    share=st.floats(0, 0.89),
    n=st.sampled_from([9, 19, 199, 4999, 999_999]),
)
def test_the_chance_of_a_shortfall_is_beta_binomial(trials, share, n):
    hits = int(trials * max(share, 0.89 - 4 / trials**0.5 - 4 / n**0.5))
    rates = Proportions(np.array([hits, trials]), np.array([trials, trials]))
    exact = betabinom.cdf(hits, trials, (n + 1) * 9 // 10, (n + 1) // 10)
    assert rates.shortfall(0.9, n) == pytest.approx([exact, 1], rel=0.01, abs=1e-10)
    assert rates.shortfall(0.9, np.inf)[0] == pytest.approx(binom.cdf(hits, trials, 0.9), abs=1e-12)


def faultless(rng, n):
    """Rows on which every class, group and size has the overall coverage, and none has more."""
    labels, rows = rng.integers(WIDTH, size=n), np.arange(n)
    offsets = (np.arange(WIDTH) - labels[:, None]) % WIDTH
    # As many sets have each number of false labels, so a set's size says nothing of its coverage.
    scores = np.where(offsets <= rng.integers(6, size=(n, 1)), -rng.random((n, WIDTH)), 2)
    scores[rows, labels] = rng.random(n)
    return pcp.Batch(scores, labels, groups=rng.integers(4, size=n))


def judged(calibration, batch, **options):
    tally = Tally(calibration._rule, **options)
    measure_batch(calibration, calibration._prepare(batch), tally, Predicting())
    return verdict.judge(calibration, tally, 0.95)


def alarmed(seed, n=300, groups=False, compare=True, **options):
    rng = np.random.default_rng(seed)
    before, rows = faultless(rng, n), faultless(rng, 3000)
    if "max_weight" in options:
        # The test rows lean to those with a large score, where sets miss.
        def ratio(batch):
            return 1 + 3.0 * (batch.proba[np.arange(len(batch.proba)), batch.candidates] > 0.85)

        options["sample_weight"] = before.sample_weight = ratio(before)
        kept = 4 * rng.random(3000) < ratio(rows)
        rows = pcp.Batch(rows.proba[kept], rows.candidates[kept], groups=rows.groups[kept])
    options |= {"score": "precomputed", "groups": before.groups if groups else None}
    calibration = pcp.calibrate(before.proba, before.candidates, **options)
    rows = pcp.Batch(rows.proba, groups=rows.groups, verified=rows.candidates)
    return (
        study(calibration, [rows], [before]).alarms if compare else judged(calibration, rows).alarms
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"groups": True}, {"per_class": True, "n": 1000}, {"delta": 0.3}, {"max_weight": 4}],
    ids=lambda options: next(iter(options), "plain"),
)
def test_false_alarms(options):
    # The test for a shift is the slow part, and only weights change it.
    compare = not options or "max_weight" in options
    found = [alarmed(seed, compare=compare, **options) for seed in range(TRIALS)]
    if "delta" in options:
        # Some of these calibrations truly cover less, and an alarm about them is no false one.
        assert np.mean(["promise" in each for each in found]) <= options["delta"] + 0.025
    else:
        assert np.mean(["promise" in each for each in found]) <= 0.025
        assert np.mean([bool(each) for each in found]) <= 0.05
    print(options, f"{np.mean([bool(each) for each in found]):.1%} of {TRIALS} reports")


@pytest.mark.parametrize(
    "options",
    [
        {"rule": "weighted"},
        {"cover": "any"},
        {"rule": "max"},
        {"rule": "majority", "per_class": True},
    ],
)
def test_false_alarms_without_labels(options):
    def falls_short(seed):
        proba, mask, labels = samples.simulate(np.random.default_rng(seed), 2300, rate=0.05)
        votes = pcp.Votes.from_counts(mask + 2 * np.eye(5)[labels])
        calibration = pcp.calibrate(proba[:300], votes[:300], **options)
        status = judged(calibration, pcp.Batch(proba[300:], votes[300:])).status
        assert status != "unmeasured"
        return status == "short"

    # For max the test is exact, so its rate of 2.5% is met only within sampling error.
    assert np.mean([*map(falls_short, range(TRIALS))]) <= (
        0.04 if options == {"rule": "max"} else 0.025
    )


def test_abstentions_count_as_the_calibration_counted_them():
    def status(seed):
        proba, _, labels = samples.simulate(np.random.default_rng(seed), 4000)
        counts = np.eye(5)[labels]
        proba[::2], counts[::2] = 0.2, 0
        votes = pcp.Votes.from_counts(counts)
        with collected_warnings():
            found = pcp.calibrate(proba[:2000], votes[:2000], rule="weighted", unlabelled="any")
        assert pcp.evaluate(found.predict(proba[2000:]), None, votes[2000:]).vote_coverage < 0.87
        return judged(found, pcp.Batch(proba[2000:], votes[2000:])).status

    assert [*map(status, range(20))].count("agrees") >= 19


def test_candidates_that_calibration_distrusted_test_nothing():
    proba, _, labels = samples.simulate(rng := np.random.default_rng(0), 4000)
    answers = np.eye(5, dtype=bool)[
        np.where(rng.random(4000) < 0.4, rng.integers(5, size=4000), labels)
    ]
    job = pcp.Verification(proba[:2000], answers[:2000], budget=200, trust_candidates=False)
    while len(rows := job.next_rows(200)):
        job.record(rows, labels[rows])
    for known in (answers[2000:], pcp.Votes.from_counts(answers[2000:] * 1)):
        assert judged(job.calibrate(), pcp.Batch(proba[2000:], known)).status == "unmeasured"
        with_labels = pcp.Batch(proba[2000:], known, verified=labels[2000:])
        assert judged(job.calibrate(), with_labels).status == "agrees"


def test_delta_is_for_each_group_apart():
    def status(seed, spoilt=False):
        rng = np.random.default_rng(seed)
        before, after = rng.random((2000, 1)), rng.random((100_000, 1))
        after[::20] += 0.3 * spoilt
        groups, labels = np.arange(100_000) % 20, np.zeros(100_000, int)
        options = {"score": "precomputed", "delta": 0.1, "groups": groups[:2000]}
        calibration = pcp.calibrate(before, labels[:2000], **options)
        return judged(calibration, pcp.Batch(after, groups=groups, verified=labels)).status

    assert [*map(status, range(40))].count("short") <= 1
    assert status(0, spoilt=True) == "short"


def test_without_the_calibration_rows_luck_false_alarms_abound(monkeypatch):
    monkeypatch.setattr(verdict, "_calibration_rows", lambda *_: np.inf)
    assert np.mean(["promise" in alarmed(seed, compare=False) for seed in range(100)]) > 0.15


def test_without_the_number_of_slices_they_abound():
    rng = np.random.default_rng(0)
    before, rows = faultless(rng, 50_000), faultless(rng, 100_000)
    calibration = pcp.calibrate(before.proba, before.candidates, score="precomputed")
    rows = pcp.Batch(rows.proba, groups=rng.integers(1000, size=100_000), verified=rows.candidates)
    found = study(calibration, [rows])
    assert sum(each.coverage_interval[1] < 0.9 for each in found.evaluation.by_group.values()) > 5
    assert found.alarms == ()


class TestOnFashionMnist:
    rows = sample("instance")
    proba, labels = rows["test_proba"], rows["test_labels"]

    def split(self, seed):
        rng = np.random.default_rng(seed)
        before, after = np.split(rng.permutation(len(self.labels)), [1500])
        return rng, before, after

    def study(self, before, after, weights=None, given_weights=None, **fields):
        options = {} if weights is None else {"sample_weight": weights[before], "max_weight": 6}
        calibration = pcp.calibrate(self.proba[before], self.labels[before], **options)
        ratios = None if given_weights is None else given_weights[before]
        earlier = pcp.Batch(self.proba[before], sample_weight=ratios)
        return study(calibration, [pcp.Batch(self.proba[after], **fields)], [earlier])

    def test_a_shift_is_flagged_without_labels_and_its_weights_are_tested(self):
        ratios = np.where(self.proba.max(axis=1) < 0.56, 6.0, 1.0)
        found = []
        for rng, before, after in map(self.split, range(20)):
            after = after[6 * rng.random(len(after)) < ratios[after]]
            weighted = [(None, None), (ratios, None), (ratios, ratios), (7 - ratios, 7 - ratios)]
            found.append([self.study(before, after, *w).alarms == ("shift",) for w in weighted])
        plain, meant_to_differ, right_weights, wrong_weights = np.sum(found, axis=0)
        assert (plain, meant_to_differ, wrong_weights) == (20, 0, 20)
        assert right_weights <= 1

    def test_a_shift_in_the_mix_of_classes_is_measured(self):
        _, before, after = self.split(0)
        best = self.proba.argmax(axis=1)
        shift = self.study(before, after[best[after] != 0]).shift
        assert shift.moved_chance <= shift.level
        assert shift.moved == pytest.approx(np.mean(best == 0), abs=0.03)

    def test_unshifted_rows_pass(self):
        found = [self.study(*self.split(seed)[1:]) for seed in range(100)]
        assert sum(bool(each.alarms) for each in found) <= 2

    def test_a_planted_weak_group_is_flagged_alone(self):
        for rng, before, after in map(self.split, range(20)):
            groups, labels = rng.integers(10, size=len(after)), self.labels[after]
            # A fifth of one group's rows are not what the model takes them for.
            wrong = (groups == 7) & (rng.random(len(after)) < 0.2)
            labels = np.where(wrong, rng.integers(10, size=len(after)), labels)
            calibration = pcp.calibrate(self.proba[before], self.labels[before])
            tests = judged(
                calibration, pcp.Batch(self.proba[after], groups=groups, verified=labels)
            ).tests
            [test] = (each for each in tests if each.kind == "group")
            assert (np.array(test.slices.keys)[test.low].tolist(), test.promised) == ([7], False)
