"""Programs written against a release, and its pickles, keep working. Only ever add to this."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from . import snapshot

RELEASE = Path(__file__).parent / "0.1.0"
ROWS = dict(np.load(RELEASE / "rows.npz"))


def recorded(name):
    return json.loads((RELEASE / f"{name}.json").read_bytes())


def unpickled(name):
    return pickle.loads((RELEASE / f"{name}.pickle").read_bytes())


def test_every_released_call_still_binds():
    today = snapshot.interface()
    for name, then in recorded("interface").items():
        now = today[name]
        positional = [each for each in then if each[1].startswith("POSITIONAL")]
        assert now[: len(positional)] == positional, name
        assert [each for each in then if each not in now] == [], name
        required = [each for each in now if "_empty" in each[2] and "VAR" not in each[1]]
        assert [each for each in required if each not in then] == [], name


def test_every_released_command_line_still_parses():
    then, now = recorded("flags"), snapshot.flags()
    assert {name: now.get(name) for name in then} == then
    commands = {name.split()[0] for name in then}
    required = {name for name, each in now.items() if each[0] and name.split()[0] in commands}
    assert required <= then.keys()


@pytest.mark.filterwarnings("ignore::partialcp.CalibrationWarning")
@pytest.mark.parametrize("name", recorded("results"))
def test_thresholds_and_sets(name):
    assert snapshot.result(ROWS, snapshot.settings()[name]) == recorded("results")[name]


@pytest.mark.parametrize("name", ["mask", "ragged", "open-ended"])
def test_pickled_sets(name):
    assert unpickled(name).to_lists() == recorded("pickles")[name]


def test_a_pickled_calibration():
    sets = unpickled("calibration").predict(ROWS["proba"][:9], seed=2)
    assert sets.to_lists() == recorded("pickles")["calibration"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["trained", "wrapper"])
def test_pickled_classifiers(name):
    model, proba, mask = unpickled(name), ROWS["proba"], ROWS["mask"]
    assert model.predict_set(proba[:9]).to_lists() == recorded("pickles")[name]
    assert model.calibration_.guarantee.status == "proven"
    threshold = model.calibration_.threshold
    assert model.conformalize(proba[500:], mask[500:]).calibration_.threshold == pytest.approx(
        threshold, rel=1e-5
    )


def test_a_pickled_classifiers_probabilities():
    proba = unpickled("trained").predict_proba(ROWS["proba"][:2])
    assert proba == pytest.approx(np.array(recorded("pickles")["trained proba"]), rel=1e-5)
