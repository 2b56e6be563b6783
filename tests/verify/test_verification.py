import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import partialcp as pcp
import samples
from partialcp._inputs.batch import Batch
from partialcp._verify import sample
from partialcp._verify.verification import Starter
from world import ALPHA, World, covers_on_average, uncorrected

lenient = pytest.mark.filterwarnings("ignore::partialcp.CalibrationWarning")
PROBA, MASK, LABELS = samples.simulate(np.random.default_rng(0), 5000, rate=0.03)


def finish(job, labels, count=25):
    asked = []
    while len(rows := job.next_rows(count)):
        job.record(rows, labels[rows])
        asked += rows.tolist()
    return asked


@st.composite
def settings(draw, data):
    options = draw(
        st.sampled_from(
            [
                {},
                {"delta": 0.3},
                {"miss_rate": 0.025},
                {"groups": data.groups},
                {"sample_weight": data.draws, "max_weight": 1},
            ]
        )
    )
    score = draw(st.sampled_from(list(samples.SCORES)))
    options |= {"score": score, "alpha": draw(samples.alphas)}
    return options | ({"randomized": True, "seed": 3} if score == "aps" else {})


@lenient
@given(data=samples.rows(50, [2, 3, 9]), source=st.data())
def test_any_order_and_any_stop_is_safe_and_the_end_is_exact(data, source):
    options = source.draw(settings(data))
    oracle = pcp.calibrate(data.proba, data.labels, **options).thresholds
    job = pcp.Verification(data.proba, data.mask, **options)
    unasked = st.lists(st.integers(0, len(data.mask) - 1), max_size=2)
    while len(rows := job.next_rows(99)):
        now = job.calibrate()
        assert all(now.thresholds[group] >= oracle[group] for group in oracle)
        assert now.guarantee.status != "none"
        rows = [source.draw(st.sampled_from(rows.tolist())), *source.draw(unasked)]
        job.record(rows, data.labels[rows])
    assert job.calibrate().thresholds == oracle


@lenient
@given(data=samples.rows(50, [2, 3, 9]), source=st.data(), form=samples.forms)
def test_narrowing_any_rows(data, source, form):
    options = source.draw(settings(data) | st.just({"per_class": True, "alpha": 0.5}))
    chosen = data.draws < source.draw(st.floats(0, 1.1))
    narrowed = np.where(
        chosen[:, None], np.eye(data.mask.shape[1], dtype=bool)[data.labels], data.mask
    )
    verified = np.where(chosen, data.labels, np.nan)
    found = pcp.calibrate(data.proba, form(data.mask), verified=verified, **options)
    if chosen.all():  # No candidate set is left that could lack the truth.
        options.pop("miss_rate", None)
    assert found.thresholds == pcp.calibrate(data.proba, narrowed, **options).thresholds
    oracle = pcp.calibrate(data.proba, data.labels, **options).thresholds
    assert all(found.thresholds[key] >= oracle[key] for key in oracle)


def test_it_asks_only_for_rows_that_can_move_the_threshold():
    job = pcp.Verification(PROBA, MASK)
    size, best, left = job.mean_size, job.best_size, job.rows_left
    assert size == pcp.calibrate(PROBA, MASK).predict(PROBA).sizes.mean()
    assert best == pcp.calibrate(PROBA, MASK, rule="min").predict(PROBA).sizes.mean()
    assert len(finish(job, LABELS, 1)) <= left < (MASK.sum(axis=1) > 1).sum()
    assert best <= job.mean_size == job.best_size < size
    assert "about 0 left" in str(job)


@pytest.mark.parametrize("options", [{}, {"score": "aps", "randomized": True}])
def test_a_budget_resolves_a_larger_sample_exactly(options):
    job = pcp.Verification(PROBA, MASK, budget=60, seed=1, **options)
    assert len(finish(job, LABELS)) <= 60 < 300 < len(job.rows)
    seeded = options and options | {"seed": 1, "ids": job.rows}
    oracle = pcp.calibrate(PROBA[job.rows], LABELS[job.rows], **seeded)
    assert (job.calibrate().threshold, job.calibrate().n_rows) == (oracle.threshold, oracle.n_rows)


def test_a_budget_for_every_row_needs_no_pilot():
    assert len(pcp.Verification(PROBA[:99], MASK[:99], budget=99).rows) == 99


@pytest.mark.parametrize("early_cells", [0, 500, 10**6])
def test_the_sample_does_not_depend_on_chunks_order_or_passes(early_cells, monkeypatch):
    ids, groups = np.arange(5000), np.arange(5000) % 3
    parts = np.array_split(np.random.default_rng(0).permutation(5000), 7)
    batches = [Batch(PROBA[p], MASK[p], groups=groups[p], ids=ids[p]) for p in parts]
    job = pcp.Verification(PROBA, MASK, budget=100, groups=groups, ids=ids)
    monkeypatch.setattr(sample, "_EARLY_CELLS", early_cells)
    streamed = Starter(lambda: batches, None, 0.1, 100, 0, True, {}).begun(True)
    assert streamed.identities() == job._job.identities()
    assert sorted(streamed.sample.ids) == job.rows.tolist()


def test_groups_share_the_budget():
    groups = np.where(np.arange(5000) < 5, "rare", np.array(["a", "b"])[np.arange(5000) % 2])
    job = pcp.Verification(PROBA, MASK, budget=105, groups=groups, trust_candidates=False)
    assert pd.Series(groups[finish(job, LABELS)]).value_counts().tolist() == [50, 50, 5]
    with pytest.warns(pcp.CalibrationWarning, match="too few rows.* in group 'rare'"):
        assert job.calibrate().thresholds["rare"] == np.inf


@lenient
@pytest.mark.parametrize("trusted", [True, False])
def test_a_budget_covers_and_needs_its_correction(trusted):
    world = World("good")

    def coverages(alpha):
        def calibrate(rows):
            options = {"score": "aps", "randomized": True, "trust_candidates": trusted}
            seed = int(world.rng.integers(2**32))
            job = pcp.Verification(
                world.proba[rows], world.mask[rows], alpha, budget=10, seed=seed, **options
            )
            finish(job, world.labels[rows])
            return job.calibrate()

        return world.coverages(calibrate, 40, 150)

    assert covers_on_average(coverages(ALPHA))
    assert not covers_on_average(coverages(uncorrected(10)))


def test_untrusted_candidates_play_no_part():
    job = pcp.Verification(PROBA, ~MASK, budget=100, trust_candidates=False)
    assert job.mean_size > 4.5
    assert len(finish(job, LABELS)) == 100
    assert job.calibrate().threshold == pcp.calibrate(PROBA[job.rows], LABELS[job.rows]).threshold
    assert "candidate" not in job.calibrate().guarantee.text


def test_skip_correct_and_resume(folder):
    job = pcp.Verification(PROBA, MASK, budget=60)
    skipped, wrong = job.next_rows(2)
    with pytest.raises(pcp.AssumptionError, match="Correct the label"):
        job.record([skipped, wrong], [None, np.argmin(MASK[wrong])])
    job.record(wrong, LABELS[wrong]).save("job.json")
    resumed = pcp.Verification(PROBA, MASK, budget=60).resume("job.json")
    assert skipped not in (asked := finish(resumed, LABELS))
    assert asked == finish(job, LABELS)
    assert resumed.calibrate() == job.calibrate()
    assert job.calibrate().guarantee.status == "proven"


def test_changed_data_or_settings_are_noticed(folder):
    (job := pcp.Verification(PROBA, MASK, budget=60)).save("job.json")
    changed, outside = PROBA.copy(), np.setdiff1d(np.arange(5000), job.rows)[0]
    changed[outside] = changed[outside, ::-1] / 2 + 0.1
    with pytest.raises(pcp.InputError, match=r"job\.json: the data has changed"):
        pcp.Verification(changed, MASK, budget=60).resume("job.json")
    with pytest.raises(pcp.InputError, match="this job had seed 0; resume it with the same"):
        pcp.Verification(PROBA, MASK, budget=60, seed=1).resume("job.json")
    with pytest.raises(pcp.InputError, match="not in this job's sample"):
        job.record([outside], [0])


def test_version_1_resumes():
    rows = np.load(samples.FIXTURES.parent / "compatibility" / "0.1.0" / "rows.npz")
    job = pcp.Verification(rows["proba"], rows["mask"], 0.3, budget=40, seed=5)
    job.resume(samples.FIXTURES / "verification-v1.json")
    assert "verified   9, with 1 skipped" in str(job)


def test_votes_are_joined_first():
    frame = pd.DataFrame(PROBA, np.arange(5000) + 10)
    items, labels = np.nonzero(MASK[1000:])
    votes = pcp.Votes.from_long({"id": items + 1010, "label": labels})
    with pytest.warns(pcp.CalibrationWarning, match="1,000 predictions that nobody annotated"):
        job = pcp.Verification(frame, votes, budget=80)
    finish(job, LABELS)
    assert job.rows.min() >= 1000
    assert job.calibrate().threshold == pcp.calibrate(PROBA[job.rows], LABELS[job.rows]).threshold


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per_class": True}, "cannot be chosen for per_class"),
        ({"rule": "mean"}, "needs the rule 'max'"),
        ({"cover": "any"}, "not proved"),
        ({"alpha": [0.1, 0.2]}, "give one"),
        ({"ids": range(9)}, "5000 rows of probabilities but 9 of ids"),
        ({"budget": 0}, "from 1 up"),
        ({"verified": LABELS}, "through record"),
        ({"budget": 200, "alpha": 0.001, "groups": np.arange(5000) % 2}, "budget=1998"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pcp.InputError, match=message):
        pcp.Verification(PROBA, MASK, **options)


@pytest.mark.parametrize("budget", [None, 50])
def test_one_repeated_id_is_refused(budget):
    with pytest.raises(pcp.AssumptionError, match="id"):
        pcp.Verification(PROBA, MASK, budget=budget, ids=[*range(4999), 17])


def test_annotated_rows_must_be_like_the_others():
    sure = np.flatnonzero(PROBA.max(axis=1) > 0.7)
    votes = pcp.Votes.from_long({"id": sure, "label": LABELS[sure]})
    with pytest.raises(pcp.AssumptionError, match="not a random sample"):
        pcp.Verification(PROBA, votes, budget=100, ids=range(5000))


@pytest.mark.parametrize("trusted", [True, False])
def test_a_hopeless_budget_is_refused_and_the_one_it_names_helps(trusted):
    proba, mask, labels = samples.simulate(np.random.default_rng(0), 5000, rate=0.6)
    options = {"alpha": 0.01, "groups": np.arange(5000) % 3}
    with pytest.raises(pcp.InputError, match=r"99 rows in each of the 3 groups.* budget=297"):
        pcp.Verification(proba, mask, budget=200, trust_candidates=trusted, **options).next_rows()
    finish(
        job := pcp.Verification(proba, mask, budget=297, trust_candidates=trusted, **options),
        labels,
    )
    without = pcp.calibrate(proba, mask, **options).thresholds
    assert all(found < without[group] for group, found in job.calibrate().thresholds.items())


def test_shuffled_rows_that_each_hold_a_zero_do_not_resume(folder):
    proba, every = np.pad(PROBA, ((0, 0), (0, 1))), np.ones((5000, 6), bool)
    proba = np.round(proba * 64) / 64
    proba[:, 0] += 1 - proba.sum(axis=1)
    proba = proba[proba[:, 0] >= 0][:4000]
    pcp.Verification(proba, every[:4000], budget=60).save("job.json")
    with pytest.raises(pcp.InputError, match="the data has changed"):
        pcp.Verification(proba[::-1], every[:4000], budget=60).resume("job.json")


@pytest.mark.parametrize(("name", "largest"), [("instance", 1.35), ("random-0.7", 1.2)])
def test_sizes_on_real_outputs(data, name, largest):
    rows, sizes = dict(np.load(data / "fashion" / f"{name}.npz")), []
    for seed in range(40):
        job = pcp.Verification(rows["cal_proba"], rows["cal_candidates"], budget=200, seed=seed)
        finish(job, rows["cal_labels"], 200)
        sizes.append(job.calibrate().predict(rows["test_proba"]).sizes.mean())
    assert np.mean(sizes) <= largest


def test_no_batch_outlives_its_turn():
    # A reference cycle would keep each batch until Python's collector next ran.
    alive, most = weakref.WeakValueDictionary(), []

    def source():
        for turn in range(20):
            alive[turn] = proba = PROBA.copy()
            most.append(len(alive))
            yield Batch(proba, MASK)

    gc.disable()
    try:
        Starter(source, None, 0.1, 100, 0, True, {}).begun(True)
    finally:
        gc.enable()
    assert max(most) <= 3
