"""Saved calibrations. tests/fixtures holds a file of every released format; never rewrite one."""

import json
import math
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import partialcp as pcp
import samples
from partialcp._predict import saved, sealed
from partialcp._predict.fitted import DrawCounter
from samples import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore::partialcp.CalibrationWarning")

PROBA, MASK, LABELS = samples.simulate(np.random.default_rng(0), 400, width=3)
KINDS = {
    "plain": {},
    "infinite": {"alpha": 1e-6},
    "named": {"classes": ["=1+1", "ü", 7], "rule": "mix", "mu": 0.3},
    "randomised": {"score": "raps", "seed": 2**64 - 1, "penalty": 0.1, "p_values": True},
    "per-class": {"per_class": True, "groups": np.arange(400) % 2, "alpha": 0.3},
    "delta": {"delta": 0.1, "miss_rate": 0.01, "logits": True},
    "debiased": {"rule": "debiased", "alpha": 0.3},
}
NEWER_KINDS = {
    "any": {"cover": "any", "delta": 0.1},
    "shifted": {"sample_weight": 0.5 + PROBA[:, 0], "max_weight": 1.5},
    "verified": {"verified": np.where(np.arange(400) % 2, LABELS, -1), "verified_at_random": True},
    "weighted": {"rule": "weighted", "delta": 0.1},
}
TIERS = {"cat": "pet", "dog": "pet", "fox": 7}
VOTES = pcp.Votes.from_counts(MASK + np.eye(3, dtype=int)[LABELS], classes=[*TIERS])
NEWEST_KINDS = {
    "votes": {"candidates": VOTES},
    "majority": {"candidates": VOTES, "rule": "majority", "delta": 0.1},
    "consensus": {"candidates": VOTES, "rule": "consensus", "per_class": True},
    "class-groups": {"candidates": VOTES, "rule": "weighted", "class_groups": TIERS},
}


def outputs(proba, logits):
    # The `delta` files took probabilities for logits. Adding 1 leaves their softmax as it was.
    return np.add(proba, 1) if logits else proba


@pytest.mark.parametrize("kind", KINDS | NEWER_KINDS | NEWEST_KINDS)
def test_round_trip(kind, folder):
    options = {"candidates": MASK} | (KINDS | NEWER_KINDS | NEWEST_KINDS)[kind]
    proba = outputs(PROBA, options.get("logits"))
    (calibration := pcp.calibrate(proba, **options)).save("cal.json")
    assert json.loads(Path("cal.json").read_bytes(), parse_constant=pytest.fail)["version"] == 4
    predicting = {"groups": options.get("groups"), "ids": np.arange(400)}
    for copy in (pcp.load("cal.json"), pickle.loads(pickle.dumps(calibration))):
        assert (copy, copy.guarantee) == (calibration, calibration.guarantee)
        assert copy.predict(proba, **predicting) == calibration.predict(proba, **predicting)


@pytest.mark.parametrize("kind", KINDS)
def test_version_1_opens_and_predicts_as_it_did(kind):
    recorded = json.loads((FIXTURES / "calibration-v1" / "expected.json").read_bytes())
    calibration, expected = pcp.load(FIXTURES / "calibration-v1" / f"{kind}.json"), recorded[kind]
    # The release drew by position, from where the file says that it had stopped.
    drawn = json.loads((FIXTURES / "calibration-v1" / f"{kind}.json").read_bytes())["drawn"]
    calibration._drawn = DrawCounter(drawn)
    proba = outputs(recorded["proba"], kind == "delta")
    sets = calibration.predict(proba, groups=expected["groups"])
    assert sets.to_lists() == expected["sets"]
    assert calibration.threshold == float(expected["threshold"])
    assert (calibration.n_rows, calibration.guarantee.status) == (400, expected["status"])


@pytest.mark.parametrize("kind", [*NEWER_KINDS, "top-k", "voided"])
def test_version_2_opens_and_predicts_as_it_did(kind):
    recorded = json.loads((FIXTURES / "calibration-v2" / "expected.json").read_bytes())
    calibration, proba = pcp.load(FIXTURES / "calibration-v2" / f"{kind}.json"), recorded["proba"]
    given = pcp.TopK([[0, 1, 2]] * len(proba), np.log(proba), 3) if kind == "top-k" else proba
    found = calibration.predict(given).to_lists(), calibration.threshold
    assert [*found, calibration.guarantee.status, calibration.effective_rows] == recorded[kind]


@pytest.mark.parametrize("kind", NEWEST_KINDS)
def test_version_3_opens_and_predicts_as_it_did(kind):
    recorded = json.loads((FIXTURES / "calibration-v3" / "expected.json").read_bytes())
    calibration = pcp.load(FIXTURES / "calibration-v3" / f"{kind}.json")
    found = calibration.predict(recorded["proba"]).to_lists(), [*calibration.thresholds.values()]
    assert [*found, calibration.guarantee.status] == recorded[kind]


def test_version_4_keeps_its_reading_of_tokens_and_its_annotators_model():
    rows = [{"ca": -0.1, "dog": -2.5, ".": -9}, {"fox": -0.1, "do": -2.5, ".": -9}]
    recorded = json.loads((FIXTURES / "calibration-v4" / "expected.json").read_bytes())
    for kind, sets in recorded.items():
        calibration = pcp.load(FIXTURES / "calibration-v4" / f"{kind}.json")
        assert calibration.predict(pcp.from_logprobs(rows, [*TIERS])).to_lists() == sets


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "not JSON"),
        (lambda text: "", "not JSON"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: "{}", "lacks"),
        (lambda text: text.replace("1/10", "1/20"), "checksum"),
        (lambda text: text.replace('"version": 4', '"version": 5'), "newer release.* upgrade"),
    ],
)
def test_damaged_files(damage, message, folder):
    pcp.calibrate(PROBA, MASK).save(path := Path("cal.json"))
    path.write_text(damage(path.read_text()))
    with pytest.raises(pcp.InputError, match=f"cal.json: .*{message}"):
        pcp.load(path)


def test_an_oversized_file_is_refused_unread(folder):
    with Path("huge.json").open("wb") as file:
        file.truncate(sealed.MAX_BYTES + 1)
    with pytest.raises(pcp.InputError, match="1 GiB"):
        pcp.load("huge.json")


def test_a_failed_save_leaves_the_old_file(folder, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (old := pcp.calibrate(PROBA, MASK)).save("cal.json")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        pcp.calibrate(PROBA, MASK, 0.5).save("cal.json")
    assert pcp.load("cal.json") == old
    assert [path.name for path in folder.iterdir()] == ["cal.json"]


texts = st.sampled_from(["1/0", "1/2", "inf", "nan", "0x1p+9999", "-1", "aps", "AAAA"]) | st.text()
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
STATES = [json.loads(path.read_bytes()) for path in sorted(FIXTURES.glob("calibration-v*/*.json"))]


@given(data=st.data(), value=values)
def test_any_field_with_any_value_loads_or_is_refused(data, value):
    state = dict(data.draw(st.sampled_from([each for each in STATES if "sha256" in each])))
    del state["sha256"]
    state[data.draw(st.sampled_from(sorted(state)))] = value
    text = json.dumps(state | {"sha256": sealed.checksum(state)})
    try:
        calibration = pcp.Calibration._from_state(saved.FORMAT.parse(text.encode()))
    except pcp.InputError:
        return
    assert not math.isnan(calibration.threshold)
    assert calibration.guarantee.text
    proba = np.full((2, len(calibration.classes)), 1 / len(calibration.classes))
    proba = outputs(proba, calibration._score.logits)
    if calibration._findings.top_k:
        proba = pcp.TopK([[0, 1]] * 2, np.log(proba[:, :2]), len(calibration.classes))
    assert len(calibration.predict(proba, groups=state["groups"] and ["a", "b"])) == 2
