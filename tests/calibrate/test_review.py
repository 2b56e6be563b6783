"""Rows that contradict an assumption are refused, and the status claims no more than is known."""

import numpy as np
import pandas as pd
import pytest

import partialcp as pcp
import samples
from partialcp._calibrate.left_out import OutputSample
from partialcp.io import read_batches

PROBA, MASK, LABELS = samples.simulate(np.random.default_rng(0), 20_000)
ROWS = np.arange(20_000)


def chunks(size=3000, **fields):
    fields = {"proba": PROBA, "candidates": MASK} | fields
    spans = [slice(start, start + size) for start in range(0, 20_000, size)]
    return lambda: (pcp.Batch(**{k: v[span] for k, v in fields.items()}) for span in spans)


@pytest.mark.parametrize("form", [np.array, lambda ids: pd.Series(ids).astype(str), np.float64])
@pytest.mark.parametrize("ids", [ROWS % 400, np.where(ROWS % 10 < 3, -5, ROWS)])
def test_repeated_ids(form, ids):
    with pytest.raises(pcp.AssumptionError, match=r"ids repeat.* Votes.from_long"):
        pcp.calibrate(PROBA, MASK, ids=form(ids))
    with pytest.raises(pcp.AssumptionError, match=r"ids repeat.* Votes.from_long"):
        pcp.calibrate_chunks(chunks(ids=form(ids)))


def test_one_repeat_is_found_in_memory():
    with pytest.raises(pcp.AssumptionError, match="rows 7 and 19999"):
        pcp.calibrate(PROBA, MASK, ids=np.append(ROWS[:-1], 7))


def test_distinct_or_missing_ids_are_no_repeats():
    for ids in (np.arange(20_000), [None, "", None, "", *map(str, range(19_996))]):
        assert pcp.calibrate(PROBA, MASK, ids=ids).guarantee.status == "proven"


def test_probabilities_taken_for_logits():
    with pytest.raises(pcp.InputError, match="are probabilities"):
        pcp.calibrate(PROBA, MASK, logits=True)


@pytest.mark.parametrize("form", [np.array, samples.as_offsets])
def test_a_verified_label_outside_its_candidates(form):
    verified, row = np.full(20_000, -1), np.flatnonzero(~MASK[:, 0])[0]
    verified[row] = 0
    with pytest.raises(pcp.AssumptionError, match=r"not among their .* verified_at_random=True"):
        pcp.calibrate(PROBA, form(MASK), verified=verified)
    allowed = pcp.calibrate(PROBA, form(MASK), verified=verified, miss_rate=0.01).guarantee
    assert allowed.status == "proven"
    assert "1 of them were not among their candidates" in allowed.text


@pytest.mark.parametrize("at_random", [False, True])
def test_candidates_that_go_unused_need_not_hold_the_truth(at_random):
    verified = np.where((500 if at_random else 20_000) > ROWS, LABELS, -1)
    options = {"verified": verified, "verified_at_random": at_random, "miss_rate": 0.05}
    found = pcp.calibrate(PROBA, pcp.Votes.from_lists(PROBA.argmax(axis=1)[:, None]), **options)
    assert found.threshold == pcp.calibrate(PROBA[verified >= 0], LABELS[verified >= 0]).threshold
    assert found.guarantee.status == "proven"
    assert "must be right" in found.guarantee.text


def test_a_miss_rate_is_tested_in_each_group():
    groups, verified = ROWS % 10, np.where(ROWS < 10_000, LABELS, -1)
    lacking = np.where((groups == 3) & (ROWS % 40 < 10), (LABELS + 1) % 5, LABELS)
    assert pcp.calibrate(PROBA, lacking, verified=verified, miss_rate=0.02).n_rows == 20_000
    fields = {"candidates": lacking, "verified": verified, "groups": groups}
    with pytest.raises(pcp.AssumptionError, match=r"in group 3 .* more than miss_rate allows"):
        pcp.calibrate(PROBA, **fields, miss_rate=0.02)
    with pytest.raises(pcp.AssumptionError, match="in group 3 "):
        pcp.calibrate_chunks(chunks(**fields), miss_rate=0.02)


def test_a_vector_of_labels_must_be_right():
    assert "labels are right" in pcp.calibrate(PROBA, LABELS).guarantee.text


@pytest.mark.parametrize("counts", [MASK * 1, np.eye(5)[LABELS]])
@pytest.mark.parametrize(
    ("options", "first"),
    [
        ({}, "sets hold every answer"),
        ({"per_class": True}, "sets hold an item's answers"),
        ({"miss_rate": 0.01, "delta": 0.1}, "sets hold every answer"),
        ({"rule": "mix", "mu": 0}, "sets hold every answer"),
        ({"cover": "any"}, "sets hold at least one of an item's answers"),
        ({"rule": "weighted"}, "sets hold a label drawn"),
        ({"rule": "majority"}, "sets hold the panel's label"),
        ({"rule": "consensus"}, "sets hold the panel's label"),
        ({"verified": np.where(ROWS < 50, LABELS, -1)}, "sets hold the true label"),
    ],
)
def test_votes_prove_nothing_of_the_truth(counts, options, first):
    guarantee = pcp.calibrate(PROBA, pcp.Votes.from_counts(counts), **options).guarantee
    assert guarantee.status == "conditional"
    assert guarantee.text.startswith(first)
    assert ("approximate" in guarantee.text) == (options.get("rule") == "consensus")


def annotating(chosen):
    return pcp.Votes.from_long({"id": ROWS[chosen], "label": LABELS[chosen]})


CONFIDENT = PROBA.max(axis=1) > 0.9
LOTS = np.random.default_rng(1).random(20_000)
left_out = pytest.mark.filterwarnings("ignore:.*nobody annotated")


@pytest.mark.parametrize("logits", [False, True])
def test_only_the_confident_rows_were_annotated(logits):
    outputs = np.log(PROBA) + 50 * LOTS[:, None] if logits else PROBA
    with pytest.raises(pcp.AssumptionError, match="annotated rows are not a random sample"):
        pcp.calibrate(outputs, annotating(CONFIDENT), ids=ROWS, logits=logits)


@left_out
@pytest.mark.parametrize("at_random", [False, True])
def test_files_that_are_sorted_by_confidence(at_random, tmp_path):
    # No batch has rows of both kinds, so only their merged samples show the difference.
    table = pd.DataFrame(PROBA, columns=[*"01234"]).assign(id=ROWS)
    for part, rows in enumerate(np.split(np.argsort(PROBA.max(axis=1)), [500, (~CONFIDENT).sum()])):
        table.iloc[rows].to_parquet(tmp_path / f"{part}.parquet", index=False)
    votes = annotating(LOTS < 0.2 if at_random else CONFIDENT)

    def batches():
        return read_batches(tmp_path, ids="id", candidates=votes)

    if at_random:
        assert pcp.calibrate_chunks(batches).n_rows == len(votes)
    else:
        with pytest.raises(pcp.AssumptionError, match="not a random sample"):
            pcp.calibrate_chunks(batches)


@left_out
def test_annotated_rows_are_compared_within_groups():
    stratified = annotating(np.where(CONFIDENT, 0.9, 0.1) > LOTS)
    with pytest.raises(pcp.AssumptionError, match="not a random sample"):
        pcp.calibrate(PROBA, stratified, ids=ROWS)
    assert pcp.calibrate(PROBA, stratified, ids=ROWS, groups=CONFIDENT).n_rows == len(stratified)
    shifted = {"sample_weight": np.where(CONFIDENT, 1, 9), "max_weight": 9}
    assert pcp.calibrate(PROBA, stratified, ids=ROWS, **shifted).n_rows == len(stratified)
    one_bad = annotating(np.where(ROWS % 10 == 3, CONFIDENT, LOTS < 0.3))
    with pytest.raises(pcp.AssumptionError, match="in group 3 are not"):
        pcp.calibrate(PROBA, one_bad, ids=ROWS, groups=ROWS % 10)
    with pytest.raises(pcp.AssumptionError, match="rows are not"):
        pcp.calibrate(PROBA, annotating(CONFIDENT), ids=ROWS, groups=ROWS % 1000)


@left_out
def test_a_difference_that_cannot_matter_is_accepted():
    hardest = PROBA.max(axis=1) < np.quantile(PROBA.max(axis=1), 0.01)
    assert pcp.calibrate(PROBA, annotating(~hardest), ids=ROWS).n_rows == 19_800


@left_out
def test_rows_that_cannot_be_left_out_count_as_any_class():
    with pytest.warns(pcp.CalibrationWarning, match="have no label"):
        found = pcp.calibrate(PROBA, annotating(CONFIDENT), ids=ROWS, unlabelled="any")
    assert found.n_rows == 20_000
    assert pcp.evaluate(found.predict(PROBA), LABELS).coverage > 0.9
    at_random = annotating(LOTS < 0.2)
    assert pcp.calibrate(PROBA, at_random, ids=ROWS, unlabelled="any").n_rows == len(at_random)


def test_annotated_items_with_no_prediction_are_counted():
    found = pcp.calibrate(PROBA[:500], annotating(ROWS < 800), ids=ROWS[:500])
    assert "300 annotated items had no prediction" in found.guarantee.text


def test_rows_verified_at_random_must_look_so():
    with pytest.raises(pcp.AssumptionError, match="verified rows are not a random sample"):
        pcp.calibrate(
            PROBA, MASK, verified=np.where(CONFIDENT, LABELS, -1), verified_at_random=True
        )


@pytest.mark.parametrize(("width", "n_chosen"), [(2, 1), (5, 1), (10, 5), (300, 30)])
def test_rows_verified_at_random_must_have_the_usual_best_classes(width, n_chosen):
    rng = np.random.default_rng(0)
    proba = rng.dirichlet(np.ones(width), 5000)
    best = proba.argmax(axis=1)
    chosen = np.flatnonzero(np.isin(best, rng.permutation(width)[:n_chosen]))[:200]
    for calibrate in (pcp.calibrate, pcp.calibrate_gate):
        verified = np.where(np.isin(np.arange(5000), chosen), best, -1)
        with pytest.raises(pcp.AssumptionError, match="best classes") as refusal:
            calibrate(proba, None, 0.1, verified=verified, verified_at_random=True)
        assert "drop" not in str(refusal.value)
        assert ("groups=" in str(refusal.value)) == (calibrate is pcp.calibrate)
        at_random = np.where(np.arange(5000) < 200, best, -1)
        made = calibrate(proba, None, 0.1, verified=at_random, verified_at_random=True)
        assert made.guarantee.status == "proven"


@pytest.mark.parametrize("n_groups", [1, 8])
def test_the_comparison_keeps_its_level(n_groups):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(200):
        sides = (rng.random(400) < rng.uniform(0.05, 0.95)).astype(int)
        drawn = rng.random(400), rng.integers(n_groups, size=400), rng.random(400).round(2)
        sample = OutputSample(400, np.bincount(sides), sides, *drawn, rng.integers(30, size=400))
        alarms += bool(sample.differing(0, 0.1))
    assert alarms <= 20


def test_a_label_that_repeats_may_be_a_vote():
    with pytest.raises(pcp.InputError, match=r"Votes\.from_lists"):
        pcp.calibrate(PROBA[:20], [[2, 2, 3]] * 20, rule="weighted")


def test_candidates_with_no_probability():
    with pytest.warns(pcp.CalibrationWarning, match="exactly 0, so sets hold every class"):
        found = pcp.calibrate([[1.0, 0, 0, 0]] * 100, [0] * 85 + [1] * 15)
    assert found.predict([[1.0, 0, 0, 0]]).to_lists() == [[0, 1, 2, 3]]


def test_rows_with_no_acceptable_answer_are_left_out():
    mask = MASK & (np.arange(20_000) >= 2400)[:, None]
    with pytest.warns(pcp.CalibrationWarning, match="2,400 rows have no acceptable answer"):
        found = pcp.calibrate(PROBA, mask, cover="any")
    assert found.threshold == pcp.calibrate(PROBA[2400:], MASK[2400:], rule="min").threshold
    assert (found.guarantee.status, found.cover, found.n_rows) == ("proven", "any", 17_600)
    assert "12% of the rows had none" in found.guarantee.text


def test_a_guarantee_ends_in_one_full_stop():
    for options in ({}, {"cover": "any"}, {"rule": "weighted"}):
        for candidates in (MASK, LABELS):
            assert ".." not in pcp.calibrate(PROBA, candidates, delta=0.1, **options).guarantee.text


def test_a_miss_rate_that_the_verified_rows_refute():
    verified = np.where(np.arange(20_000) < 2000, LABELS, np.nan)
    with pytest.raises(pcp.AssumptionError, match="more than miss_rate allows"):
        pcp.calibrate(PROBA, PROBA.argmax(axis=1), verified=verified, miss_rate=0.01)


def test_minus_one_as_a_class_and_as_a_marker():
    options = {"classes": [-1, 1], "alpha": 0.5}
    with pytest.raises(pcp.InputError, match="-1 is a class here"):
        pcp.calibrate([[0.5, 0.5]] * 2, [[-1, 1]] * 2, verified=[1, -1], **options)
    found = pcp.calibrate([[0.5, 0.5]] * 2, [[-1, 1]] * 2, verified=[None, -1], **options)
    assert "1 rows were verified" in found.guarantee.text


def test_a_named_index_that_repeats():
    frame = pd.DataFrame(PROBA, np.arange(20_000) // 20)
    assert pcp.calibrate(frame, MASK).guarantee.status == "proven"
    with pytest.raises(pcp.AssumptionError, match="the index 'item' repeats"):
        pcp.calibrate(frame.rename_axis("item"), MASK)
    named = pd.DataFrame(PROBA, pd.Index(ROWS % 3000, name="item"))
    with pytest.raises(pcp.AssumptionError, match="ids repeat"):
        pcp.calibrate_chunks(chunks(proba=named))
