"""Programs written against a release, and its pickles, keep working. Only ever add to this."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from . import snapshot

HERE = Path(__file__).parent
ROWS = dict(np.load(HERE / "0.1.0" / "rows.npz"))
RESULTS = json.loads((HERE / "0.1.0" / "results.json").read_bytes())


class Release:
    def __init__(self, name):
        self.folder = HERE / name

    def recorded(self, name):
        return json.loads((self.folder / f"{name}.json").read_bytes())

    def unpickled(self, name):
        return pickle.loads((self.folder / f"{name}.pickle").read_bytes())


@pytest.fixture(params=["0.1.0", "a787ab2", "0230190"])
def release(request):
    return Release(request.param)


# Defaults that now depend on the other arguments. CHANGELOG.md says how.
OPEN_DEFAULTS = {
    "partialcp.Audit": {"budget"},
    "partialcp.Audit.record": {"labels"},
    "partialcp.Verification.record": {"labels"},
    "partialcp.calibrate": {"candidates", "score"},
    "partialcp.report": {"proba"},
    "partialcp.Verification": {"candidates", "trust_candidates"},
    "partialcp.sklearn.PartialLabelClassifier": {"alpha", "rule"},
}


def test_every_released_call_still_binds(release):
    today = snapshot.interface()
    # It passes its keywords on.
    today["partialcp.io.read_batches"] += today["partialcp.io.Table"]
    for name, then in release.recorded("interface").items():
        then, now = (
            [
                [key, kind, "" if key in OPEN_DEFAULTS.get(name, ()) else value]
                for key, kind, value in side
            ]
            for side in (then, today[name])
        )
        positional = [each for each in then if each[1].startswith("POSITIONAL")]
        assert now[: len(positional)] == positional, name
        assert [each for each in then if each not in now] == [], name
        required = [each for each in now if "_empty" in each[2] and "VAR" not in each[1]]
        assert [each for each in required if each not in then] == [], name


def test_every_released_command_line_still_parses(release):
    then, now = release.recorded("flags"), snapshot.flags()
    for name, (required, default, is_switch, repeats, n_values) in then.items():
        if name == "audit --finish":  # CHANGELOG.md has its upgrade step.
            assert name not in now
            continue
        assert [now[name][at] for at in (2, 4)] == [is_switch, n_values], name
        assert now[name][0] <= required, name
        assert now[name][3] >= repeats, name
        assert required or now[name][1] == default or name.endswith("trust-candidates"), name
    commands = {name.split()[0] for name in then}
    required = {name for name, each in now.items() if each[0] and name.split()[0] in commands}
    assert required <= then.keys()


@pytest.mark.filterwarnings("ignore::partialcp.CalibrationWarning")
@pytest.mark.parametrize("name", RESULTS)
def test_thresholds_and_sets(name):
    assert snapshot.result(ROWS, snapshot.settings()[name]) == RESULTS[name]


@pytest.mark.parametrize("name", ["mask", "ragged", "open-ended"])
def test_pickled_sets(release, name):
    assert release.unpickled(name).to_lists() == release.recorded("pickles")[name]


def test_a_pickled_calibration(release):
    sets = release.unpickled("calibration").predict(ROWS["proba"], seed=2)[:9]
    assert sets.to_lists() == release.recorded("pickles")["calibration"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["trained", "wrapper"])
def test_pickled_classifiers(release, name):
    if name == "wrapper":  # scikit-learn cannot use an estimator that a later version pickled.
        pytest.importorskip("sklearn", "1.8")
    model, proba, mask = release.unpickled(name), ROWS["proba"], ROWS["mask"]
    assert model.predict_set(proba[:9]).to_lists() == release.recorded("pickles")[name]
    assert model.calibration_.guarantee.status == "proven"
    threshold = model.calibration_.threshold
    assert model.conformalize(proba[500:], mask[500:]).calibration_.threshold == pytest.approx(
        threshold, rel=1e-5
    )


def test_a_pickled_classifiers_probabilities(release):
    proba = release.unpickled("trained").predict_proba(ROWS["proba"][:2])
    assert proba == pytest.approx(np.array(release.recorded("pickles")["trained proba"]), rel=1e-5)
