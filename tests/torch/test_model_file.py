import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import partialcp as pcp
from partialcp._inputs.seen import row_keys
from partialcp.torch import _model_file

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("version", range(1, _model_file.VERSION + 1))
def test_a_saved_model_gives_what_it_gave(version):
    loaded = _model_file.load(FIXTURES / f"model-v{version}.safetensors")
    recorded = json.loads((FIXTURES / f"model-v{version}.json").read_bytes())
    for model in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert model.classes.names == ("ant", "cat", "eel", "owl")
        for score in ("lac", "membership"):
            outputs = model.outputs(np.array(recorded["features"]), score)
            assert outputs == pytest.approx(np.array(recorded[score]), abs=1e-5)


def test_a_saved_model_still_knows_its_training_rows():
    model = _model_file.load(FIXTURES / "model-v2.safetensors")
    trained = json.loads((FIXTURES / "model-v2.json").read_bytes())["features"]
    assert np.isin(row_keys(trained), model.seen).all()


def test_a_damaged_or_newer_model_is_refused(folder):
    data = (FIXTURES / "model-v3.safetensors").read_bytes()
    for changed, message in (
        (data[:-9], "not a whole"),
        (data[:-1] + bytes([data[-1] ^ 1]), "not a whole"),
        (data.replace(b'"version":"3"', b'"version":"4"'), "newer release"),
    ):
        Path("model").write_bytes(changed)
        with pytest.raises(pcp.InputError, match=message):
            _model_file.load(Path("model"))


def test_a_missing_models_address_shows_no_secret(folder):
    with pytest.raises(FileNotFoundError, match="bucket/model") as caught:
        _model_file.load(Path("s3://key:SECRET@bucket/model"))
    assert "SECRET" not in str(caught.value)
