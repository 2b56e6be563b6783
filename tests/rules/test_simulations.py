"""Each guarantee holds in simulation, and the same check fails once its correction is removed."""

from fractions import Fraction

import numpy as np
import pytest

import partialcp as pcp
import samples
from samples import simulate

pytestmark = pytest.mark.filterwarnings("ignore::partialcp.CalibrationWarning")
models = pytest.mark.parametrize("model", ["good", "useless", "overconfident"])

ALPHA = 0.2
POPULATION = 5000


class World:
    """Calibration rows are i.i.d. draws from a finite population, so coverage is exact."""

    def __init__(self, model, **options):
        self.rng = np.random.default_rng(0)
        self.proba, self.mask, self.labels = simulate(self.rng, POPULATION, model, **options)

    def coverages(self, calibrate, n, trials, among=slice(None), **predicting):
        found = []
        for _ in range(trials):
            calibration = calibrate(self.rng.integers(POPULATION, size=n))
            sets = calibration.predict(self.proba, **predicting).to_mask()
            found.append(sets[np.arange(POPULATION), self.labels][among].mean())
        return np.array(found)

    def rule(self, alpha=ALPHA, **options):
        def calibrate(rows):
            own = {k: v[rows] if isinstance(v, np.ndarray) else v for k, v in options.items()}
            if own.get("randomized"):
                own["seed"] = self.rng.integers(2**32)
            return pcp.calibrate(self.proba[rows], self.mask[rows], alpha, **own)

        return calibrate


def covers_on_average(coverages):
    return coverages.mean() + 3 * coverages.std() / len(coverages) ** 0.5 >= 1 - ALPHA


def covers_with_probability(coverages, delta):
    slack = 3 * (delta * (1 - delta) / len(coverages)) ** 0.5
    return np.mean(coverages < 1 - ALPHA) <= delta + slack


def uncorrected(n):
    """The alpha that aims at `n (1 - alpha)` in place of `(n + 1) (1 - alpha)`."""
    return 1 - Fraction(4, 5) * n / (n + 1)


@models
@pytest.mark.parametrize("score", ["lac", "aps", "raps", "saps", "margin", "membership"])
def test_max(model, score):
    # The true label is the worst candidate, so that there is no slack.
    world = World(model)
    world.labels = np.where(world.mask, world.proba, 2).argmin(axis=1)
    options = {"score": score, "randomized": score in samples.RANDOMIZABLE}
    assert covers_on_average(world.coverages(world.rule(**options), 10, 300))
    assert not covers_on_average(world.coverages(world.rule(uncorrected(10), **options), 10, 300))


@models
@pytest.mark.parametrize("rule", ["mean", "all"])
def test_conditional_rules_under_their_conditions(model, rule):
    world = World(model, rate=0.05)
    world.labels = np.where(world.mask, world.proba, -1).argmax(axis=1)
    if rule == "all":
        # A claim is made only from a threshold of 0.5, and then it is at least the oracle's.
        world.labels = np.where(world.rng.random(POPULATION) < 0.9, world.proba.argmax(1), 0)
        world.proba[np.arange(POPULATION), world.labels] += 1.5 * (world.labels > 0)
        world.proba /= world.proba.sum(axis=1, keepdims=True)
        world.mask[np.arange(POPULATION), world.labels] = True
    assert covers_on_average(world.coverages(world.rule(rule=rule), 10, 300))
    assert not covers_on_average(world.coverages(world.rule(uncorrected(10), rule="min"), 10, 300))


@models
def test_weighted(model):
    world = World(model)
    weights = world.mask * world.rng.random(world.mask.shape) ** 3
    world.labels = samples.draw(world.rng, weights)
    options = {"rule": "weighted", "weights": weights}
    assert covers_on_average(world.coverages(world.rule(**options), 5, 800))
    assert not covers_on_average(world.coverages(world.rule(uncorrected(5), **options), 5, 800))


@models
def test_delta(model):
    world = World(model, rate=0)
    assert covers_with_probability(world.coverages(world.rule(delta=0.1), 200, 300), 0.1)
    assert not covers_with_probability(world.coverages(world.rule(), 200, 300), 0.1)


@models
def test_miss_rate(model):
    # The worst tenth of the rows lose their true label, and get the model's favourite.
    world = World(model, rate=0)
    own = world.proba[np.arange(POPULATION), world.labels]
    lost = own < np.quantile(own, 0.1)
    world.mask[lost] = np.eye(5, dtype=bool)[world.proba[lost].argmax(axis=1)]
    assert covers_on_average(world.coverages(world.rule(miss_rate=0.1), 200, 100))
    assert not covers_on_average(world.coverages(world.rule(), 200, 100))


@models
def test_groups(model):
    world = World(model, rate=0)
    hard = world.proba[np.arange(POPULATION), world.labels] < 0.15
    apart = world.coverages(world.rule(groups=hard), 200, 100, hard, groups=hard)
    assert covers_on_average(apart)
    assert not covers_on_average(world.coverages(world.rule(), 200, 100, hard))


@models
def test_per_class(model):
    # The class's worst rows are the ambiguous ones, so its singletons alone would mislead.
    world = World(model, rate=0)
    own = world.labels == 0
    world.mask[own & (world.proba[:, 0] < np.quantile(world.proba[own, 0], 0.3)), 1] = True

    def singletons_only(rows):
        return world.rule(per_class=True)(rows[world.mask[rows].sum(axis=1) == 1])

    assert covers_on_average(world.coverages(world.rule(per_class=True), 300, 100, own))
    assert not covers_on_average(world.coverages(singletons_only, 300, 100, own))


@models
def test_debiased(model, monkeypatch):
    world = World(model)

    def calibrate(rows):
        mask = world.rng.random((len(rows), 5)) < 0.3
        mask[np.arange(len(rows)), world.labels[rows]] = True
        try:
            return pcp.calibrate(world.proba[rows], mask, ALPHA, rule="debiased", delta=0.1)
        except pcp.AssumptionError:
            return calibrate(rows)

    coverages = world.coverages(calibrate, 700, 150)
    assert covers_with_probability(coverages, 0.1)
    assert np.median(coverages) < 0.95

    def passed_by_the_mean_alone(evidence, level, delta):
        return int(np.argmin(evidence._g >= float(level) * evidence._u))

    monkeypatch.setattr("partialcp._rules.debiased.Evidence.passed_cuts", passed_by_the_mean_alone)
    assert not covers_with_probability(world.coverages(calibrate, 700, 150), 0.1)


def refusals(contaminate, n=3000, trials=40):
    rng, reasons = np.random.default_rng(0), []
    for _ in range(trials):
        proba, _, labels = simulate(rng, n, width=10)
        mask = rng.random(proba.shape) < contaminate(proba)
        mask[np.arange(n), labels] = True
        try:
            pcp.calibrate(proba, mask, rule="debiased")
        except pcp.AssumptionError as error:
            reasons.append(str(error))
    return reasons


def test_debiased_accepts_uniform_candidates():
    assert len(refusals(lambda proba: 0.3, trials=300)) <= 2


def test_debiased_refuses_candidates_that_resemble_the_truth():
    reasons = refusals(lambda proba: proba / proba.max(axis=1, keepdims=True))
    assert len(reasons) == 40
    assert all("not uniformly random" in reason and '"max"' in reason for reason in reasons)


def test_debiased_refuses_larger_sets_on_harder_rows():
    reasons = refusals(lambda proba: 0.35 - 0.15 * proba.max(axis=1, keepdims=True))
    assert len(reasons) == 40
    assert all("depends on the model's confidence" in reason for reason in reasons)
