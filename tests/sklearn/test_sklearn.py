import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import partialcp as pcp
from blobs import FEATURES, LABELS, MASK
from partialcp.experiments import load_dataset
from partialcp.sklearn import PartialLabelClassifier
from partialcp.torch import _model_file
from samples import FIXTURES

NAMES = np.array(["owl", "cat", "eel", "ant"])
LISTS = [NAMES[row].tolist() for row in MASK]
QUICK = {"epochs": 15, "n_members": 2}


@pytest.fixture(scope="module")
def fitted():
    model = PartialLabelClassifier(**QUICK).fit(FEATURES[:300], LISTS[:300])
    return model.conformalize(FEATURES[300:450], LISTS[300:450])


def test_named_labels_end_to_end(fitted):
    assert fitted.classes_.tolist() == sorted(NAMES)
    assert fitted.score(FEATURES[450:], NAMES[LABELS[450:]]) > 0.9
    assert np.mean(fitted.predict(FEATURES) == NAMES[LABELS]) > 0.9
    assert pcp.evaluate(fitted.predict_set(FEATURES[450:]), NAMES[LABELS[450:]]).coverage >= 0.9
    sizes = fitted.held_out_sizes_
    assert sizes[fitted.calibration_.score] == min(sizes["lac"], sizes["membership"])


def test_pickle_and_clone(fitted):
    assert pickle.loads(pickle.dumps(fitted)).predict_set(FEATURES) == fitted.predict_set(FEATURES)
    again = clone(fitted).fit(FEATURES[:300], LISTS[:300])
    assert np.array_equal(again.predict_proba(FEATURES), fitted.predict_proba(FEATURES))


def test_pipelines_and_cross_validation():
    last = PartialLabelClassifier("linear", conformity_score="membership", **QUICK)
    pipeline = make_pipeline(StandardScaler(), last)
    assert cross_val_score(pipeline, FEATURES, MASK, cv=2).min() > 0.8
    pipeline.fit(FEATURES[:300], MASK[:300])
    scaled = pipeline[:-1].transform(FEATURES[300:])
    wrapped = PartialLabelClassifier(pipeline, conformity_score="membership")
    expected = last.conformalize(scaled, MASK[300:]).predict_set(scaled)
    assert wrapped.conformalize(FEATURES[300:], MASK[300:]).predict_set(FEATURES[300:]) == expected


def test_a_wrapped_estimators_classes_are_honoured():
    seen = LABELS != 2
    estimator = LogisticRegression().fit(FEATURES[seen], NAMES[LABELS[seen]])
    model = clone(PartialLabelClassifier(estimator, classes=NAMES, alpha=0.8))
    sets = model.conformalize(FEATURES, MASK).predict_set(FEATURES)
    proba = pd.DataFrame(estimator.predict_proba(FEATURES), columns=estimator.classes_)
    proba = proba.assign(eel=0.0)[NAMES]
    assert sets == pcp.calibrate(proba, LISTS, 0.8).predict(proba)


def test_wrapping_needs_no_torch():
    code = """
import sys
from sklearn.linear_model import LogisticRegression
from partialcp.sklearn import PartialLabelClassifier
X, y = [[0], [1]] * 10, [5, 7] * 10
model = PartialLabelClassifier(LogisticRegression().fit(X, y)).conformalize(X, y)
print(model.predict_set([[1]]).to_lists(), "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[[7]] False\n"


def test_calls_out_of_order(fitted):
    model = clone(fitted)
    for call in (model.predict, model.predict_set, lambda X: model.conformalize(X, MASK)):
        with pytest.raises(NotFittedError, match="call fit"):
            call(FEATURES)
    with pytest.warns(UserWarning, match="training rows"):
        model.fit(FEATURES[:50], MASK[:50]).conformalize(FEATURES[:50], MASK[:50])
    with pytest.raises(NotFittedError, match="call conformalize"):
        model.fit(FEATURES[:50], MASK[:50]).predict_set(FEATURES)
    with pytest.raises(NotFittedError, match="fit it first"):
        PartialLabelClassifier(LogisticRegression()).conformalize(FEATURES, MASK)


def test_a_model_of_version_1_gives_what_it_gave():
    model = _model_file.load(FIXTURES / "model-v1.safetensors")
    recorded = json.loads((FIXTURES / "model-v1.json").read_bytes())
    assert model.classes.names == ("ant", "cat", "eel", "owl")
    for score in ("lac", "membership"):
        outputs = model.outputs(np.array(recorded["features"]), score)
        assert outputs == pytest.approx(np.array(recorded[score]), abs=1e-5)


def test_a_damaged_or_newer_model_is_refused(folder):
    data = (FIXTURES / "model-v1.safetensors").read_bytes()
    for changed, message in (
        (data[:-9], "not a whole"),
        (data[:-1] + bytes([data[-1] ^ 1]), "not a whole"),
        (data.replace(b'"version":"1"', b'"version":"2"'), "newer release"),
    ):
        Path("model").write_bytes(changed)
        with pytest.raises(pcp.InputError, match=message):
            _model_file.load(Path("model"))


def test_birdsong(data):
    birds = load_dataset("birdsong", data)
    trained, calibrated, tested = np.split(np.random.default_rng(0).permutation(4998), [3600, 4000])
    model = PartialLabelClassifier(n_members=1, epochs=30)
    model.fit(birds.features[trained], birds.candidates[trained])
    model.conformalize(birds.features[calibrated], birds.candidates[calibrated])
    found = pcp.evaluate(model.predict_set(birds.features[tested]), birds.labels[tested])
    assert model.score(birds.features[tested], birds.labels[tested]) > 0.65
    assert model.calibration_.score == "membership"
    assert found.coverage >= 0.9
    assert found.mean_size <= 5.5
