"""Each guarantee holds in simulation, and the same check fails once its correction is removed."""

import math

import numpy as np
import pytest

import partialcp as pcp
import samples
from partialcp._inputs.classes import Classes
from partialcp._rules import make_rule
from samples import simulate
from world import ALPHA, POPULATION, World, covers_on_average, covers_with_probability, uncorrected

pytestmark = pytest.mark.filterwarnings("ignore::partialcp.CalibrationWarning")
models = pytest.mark.parametrize("model", ["good", "useless", "overconfident"])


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
def test_mean_where_the_truth_is_never_worse_than_average(model):
    world = World(model, rate=0.02)
    world.labels = np.where(world.mask, world.proba, -1).argmax(axis=1)
    assert covers_on_average(world.coverages(world.rule(rule="mean"), 10, 300))
    assert not covers_on_average(world.coverages(world.rule(uncorrected(10), rule="mean"), 10, 300))


def test_all_where_its_status_is_conditional():
    # The oracle is mostly below 0.5, while some false candidates score better than any true label.
    world = World("good", rate=0)
    rows, other = np.arange(POPULATION), (world.labels + 1) % 5
    hard = world.rng.random(POPULATION) < 0.16
    own = np.where(hard, 0.01, world.rng.uniform(0.55, 0.95, POPULATION))
    world.proba[:] = 0
    world.proba[rows, world.labels], world.proba[rows, other] = own, 1 - own
    doubted = hard | (world.rng.random(POPULATION) < 0.08)
    world.mask[rows[doubted], other[doubted]] = True
    claimed, unclaimed = [], []
    for _ in range(300):
        picked = world.rng.integers(POPULATION, size=60)
        calibration = world.rule(rule="all")(picked)
        oracle = pcp.calibrate(world.proba[picked], world.labels[picked], ALPHA).threshold
        if oracle <= 0.5:
            says = claimed if calibration.guarantee.status == "conditional" else unclaimed
            says.append(calibration.threshold >= oracle)
    assert len(claimed) > 20
    assert all(claimed)
    assert not all(unclaimed)


@models
def test_all_needs_its_correction(model):
    world = World(model, rate=0.01)
    world.labels = np.where(world.mask, world.proba, -1).argmax(axis=1)
    assert covers_on_average(world.coverages(world.rule(rule="all"), 10, 300))
    assert not covers_on_average(world.coverages(world.rule(uncorrected(10), rule="all"), 10, 300))


@models
def test_weighted(model):
    world = World(model)
    weights = world.mask * world.rng.random(world.mask.shape) ** 3
    world.labels = samples.draw(world.rng, weights)
    options = {"rule": "weighted", "weights": weights}
    assert covers_on_average(world.coverages(world.rule(**options), 5, 800))
    assert not covers_on_average(world.coverages(world.rule(uncorrected(5), **options), 5, 800))


@models
def test_weighted_with_delta(model):
    world = World(model, rate=0.1)
    weights = world.mask * world.rng.random(world.mask.shape) ** 3
    world.labels = samples.draw(world.rng, weights)
    options = {"rule": "weighted", "weights": weights}
    assert covers_with_probability(world.coverages(world.rule(delta=0.1, **options), 200, 200), 0.1)
    assert not covers_with_probability(world.coverages(world.rule(**options), 200, 200), 0.1)


@models
def test_any_candidate(model):
    world = World(model)

    def answered(calibrate):
        found = (calibrate(world.rng.integers(POPULATION, size=10)) for _ in range(300))
        masks = (each.predict(world.proba).to_mask() & world.mask for each in found)
        return np.array([mask.any(axis=1).mean() for mask in masks])

    assert covers_on_average(answered(world.rule(cover="any")))
    assert not covers_on_average(answered(world.rule(uncorrected(10), cover="any")))


@models
def test_rows_verified_in_any_way(model):
    # The rows that look best are the ones verified, so they would mislead if they stood alone.
    world = World(model)
    own = world.proba[np.arange(POPULATION), world.labels]
    verified = np.where(own > np.quantile(own, 0.1), world.labels, -1)
    assert covers_on_average(world.coverages(world.rule(verified=verified), 50, 150))
    alone = world.rule(verified=verified, verified_at_random=True)
    assert not covers_on_average(world.coverages(alone, 50, 150))


@models
def test_rows_verified_at_random(model):
    world = World(model)

    def calibrate(rows, alpha=ALPHA):
        verified = np.where(np.arange(len(rows)) < 10, world.labels[rows], -1)
        options = {"verified": verified, "verified_at_random": True}
        return pcp.calibrate(world.proba[rows], world.mask[rows], alpha, **options)

    assert covers_on_average(world.coverages(calibrate, 40, 300))
    assert not covers_on_average(world.coverages(lambda r: calibrate(r, uncorrected(10)), 40, 300))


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


def with_votes(model):
    """Three noisy votes a row. The label to cover is their majority's, with ties broken by lot."""
    world = World(model)
    chances = 0.08 + 0.6 * np.eye(5)[world.labels]
    world.votes = world.rng.multinomial(3, chances)
    world.mask = world.votes > 0
    world.labels = (world.votes + world.rng.random(world.votes.shape) / 2).argmax(axis=1)
    return world


@models
def test_majority(model):
    world = with_votes(model)
    options = {"rule": "majority", "weights": world.votes}
    assert covers_on_average(world.coverages(world.rule(**options), 10, 200))
    assert not covers_on_average(world.coverages(world.rule(uncorrected(10), **options), 10, 200))
    assert covers_with_probability(world.coverages(world.rule(delta=0.1, **options), 200, 60), 0.1)
    assert not covers_with_probability(world.coverages(world.rule(**options), 200, 60), 0.1)


def test_consensus():
    # One annotator is careful and two guess often, so the consensus is not the majority.
    world = World("good")
    chances = [(1 - right) / 5 + right * np.eye(5)[world.labels] for right in (0.95, 0.4, 0.4)]
    answers = np.stack([samples.draw(world.rng, each) for each in chances], axis=1)
    votes = pcp.Votes.from_wide(answers, classes=range(5))
    world.labels = make_rule("consensus").panel(votes, Classes(5)).labels.to_counts().argmax(axis=1)

    def coverages(alpha):
        def calibrate(rows):
            return pcp.calibrate(world.proba[rows], votes[rows], alpha, rule="consensus")

        return world.coverages(calibrate, 10, 200)

    assert covers_on_average(coverages(ALPHA))
    assert not covers_on_average(coverages(uncorrected(10)))


TIERS = {0: "urgent", 1: "urgent", 2: "routine", 3: "routine", 4: "routine"}


@pytest.mark.parametrize("rule", ["weighted", "majority"])
def test_class_groups_on_votes(rule, monkeypatch):
    world = with_votes("good")
    if rule == "weighted":
        world.labels = samples.draw(world.rng, world.votes)
    world.proba = samples.softmax(np.log(world.proba) - [2, 2, 0, 0, 0])
    urgent, options = world.labels < 2, {"rule": rule, "weights": world.votes}
    by_tier = world.rule(class_groups=TIERS, **options)
    assert covers_on_average(world.coverages(by_tier, 15, 300, urgent))
    assert not covers_on_average(world.coverages(world.rule(**options), 200, 30, urgent))

    def without_the_test_row(rule, alpha, rows, values, weight, sample):
        return max(1, math.ceil(weight * (1 - alpha)))

    monkeypatch.setattr("partialcp._rules.weighted.Weighted._target", without_the_test_row)
    assert not covers_on_average(world.coverages(by_tier, 15, 300, urgent))


@models
def test_class_groups_under_max(model):
    # The tier's worst rows also list a class outside it, so the others alone would mislead.
    world = World(model, rate=0)
    urgent, fits = world.labels < 2, world.proba[np.arange(POPULATION), world.labels]
    world.mask[urgent & (fits < np.quantile(fits[urgent], 0.3)), 4] = True
    by_tier = world.rule(class_groups=TIERS)

    def unambiguous_only(rows):
        return by_tier(rows[world.mask[rows].sum(axis=1) == 1])

    assert covers_on_average(world.coverages(by_tier, 200, 60, urgent))
    assert not covers_on_average(world.coverages(unambiguous_only, 200, 60, urgent))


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

    monkeypatch.setattr("partialcp._rules.debiased.GroupSums.n_passed", passed_by_the_mean_alone)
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
    assert not refusals(lambda proba: 0.3, trials=100)
    assert not refusals(lambda proba: 0.001, n=500, trials=200)


def test_debiased_refuses_candidates_that_resemble_the_truth():
    reasons = refusals(lambda proba: proba / proba.max(axis=1, keepdims=True))
    assert len(reasons) == 40
    assert all("not uniformly random" in reason and '"max"' in reason for reason in reasons)


def test_debiased_refuses_larger_sets_on_harder_rows():
    reasons = refusals(lambda proba: 0.35 - 0.15 * proba.max(axis=1, keepdims=True))
    assert len(reasons) == 40
    assert all("depends on the model's confidence" in reason for reason in reasons)
