"""Where the rows show that an assumption is broken, the user hears of it and the status drops."""

import pickle

import numpy as np
import pandas as pd
import pytest

import partialcp as pcp
import samples

PROBA, MASK, LABELS = samples.simulate(np.random.default_rng(0), 20_000)


@pytest.mark.parametrize("form", [np.array, lambda ids: pd.Series(ids).astype(str), np.float64])
def test_repeated_ids(form, folder):
    ids = form(np.arange(20_000) % 400)
    chunks = [pcp.Batch(PROBA[a:b], MASK[a:b], ids=ids[a:b]) for a, b in ((0, 400), (400, 800))]
    for calibrate in (
        lambda: pcp.calibrate(PROBA, MASK, ids=ids, delta=0.05),
        lambda: pcp.calibrate_chunks(lambda: chunks),
    ):
        with pytest.warns(pcp.CalibrationWarning, match="ids repeat .* Votes.from_long"):
            (calibration := calibrate()).save("cal.json")
        for copy in (calibration, pcp.load("cal.json"), pickle.loads(pickle.dumps(calibration))):
            assert copy.guarantee.status == "none"
            assert "ids repeat" in copy.guarantee.text


def test_distinct_or_missing_ids_are_no_repeats():
    for ids in (np.arange(20_000), [None, "", None, "", *map(str, range(19_996))]):
        assert pcp.calibrate(PROBA, MASK, ids=ids).guarantee.status == "proven"


def test_probabilities_taken_for_logits():
    with pytest.warns(pcp.CalibrationWarning, match="look like probabilities"):
        pcp.calibrate(PROBA, MASK, logits=True)
    calibration = pcp.calibrate(np.log(PROBA), MASK, logits=True)
    with pytest.warns(pcp.CalibrationWarning, match="look like probabilities"):
        calibration.predict(PROBA[:1])


def test_loading_a_randomised_calibration_for_each_request(folder):
    pcp.calibrate(PROBA, MASK, score="aps", randomized=True).save("cal.json")
    with pytest.warns(pcp.CalibrationWarning, match="same draw.* ids="):
        pcp.load("cal.json").predict(PROBA[:1])
    assert len(pcp.load("cal.json").predict(PROBA[:1], ids=[7])) == 1


@pytest.mark.parametrize("form", [np.array, samples.as_offsets])
def test_a_verified_label_outside_its_candidates(form):
    verified, row = np.full(20_000, -1), np.flatnonzero(~MASK[:, 0])[0]
    verified[row] = 0
    with pytest.warns(pcp.CalibrationWarning, match="1 of 1 verified labels .* voids"):
        assert pcp.calibrate(PROBA, form(MASK), verified=verified).guarantee.status == "none"
    with pytest.warns(pcp.CalibrationWarning, match="needs miss_rate to bound"):
        allowed = pcp.calibrate(PROBA, form(MASK), verified=verified, miss_rate=0.01)
    assert allowed.guarantee.status == "proven"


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
    with pytest.warns(pcp.CalibrationWarning, match="more than miss_rate allows"):
        found = pcp.calibrate(PROBA, PROBA.argmax(axis=1), verified=verified, miss_rate=0.01)
    assert found.guarantee.status == "none"


def test_minus_one_as_a_class_and_as_a_marker():
    options = {"classes": [-1, 1], "alpha": 0.5}
    with pytest.warns(pcp.CalibrationWarning, match="-1 is a class here"):
        pcp.calibrate([[0.5, 0.5]] * 2, [[-1, 1]] * 2, verified=[1, -1], **options)
    found = pcp.calibrate([[0.5, 0.5]] * 2, [[-1, 1]] * 2, verified=[None, -1], **options)
    assert "1 rows were verified" in found.guarantee.text


def test_a_named_index_that_repeats():
    frame = pd.DataFrame(PROBA, np.arange(20_000) // 20)
    assert pcp.calibrate(frame, MASK).guarantee.status == "proven"
    with pytest.warns(pcp.CalibrationWarning, match="the index 'item' repeats"):
        pcp.calibrate(frame.rename_axis("item"), MASK)
