import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest

import partialcp as pcp
from partialcp.experiments import (
    instance_dependent_contamination,
    load_dataset,
    random_contamination,
)
from tables import output, result

FIXTURES = Path(__file__).parents[1] / "fixtures"
LABELS = np.arange(50_000) % 10


@pytest.mark.parametrize(("p", "size"), [(0, 2), (0.1, 1.9 + 0.9**9), (0.7, 7.3), (1, 10)])
def test_random_contamination(p, size):
    sets = random_contamination(LABELS, 10, p, seed=1)
    assert sets == random_contamination(LABELS, 10, p, seed=1)
    shares = sets.to_mask()[LABELS == 3].mean(axis=0)
    assert shares[3] == 1
    assert np.delete(shares, 3) == pytest.approx((size - 1) / 9, abs=0.02)
    assert sets.sizes.mean() == pytest.approx(size, abs=0.02)


def test_instance_dependent_contamination():
    proba = np.tile([0.7, 0.2, 0.1, 0], (20_000, 1))
    mask = instance_dependent_contamination(np.zeros(20_000, int), proba).to_mask()
    assert mask.mean(axis=0) == pytest.approx([1, 1, 0.5, 0], abs=0.01)


@pytest.mark.parametrize(
    ("name", "rows", "classes"), [("Lost", 1122, 16), ("MSRCv2", 1758, 23), ("BirdSong", 4998, 13)]
)
def test_mat_files(data, name, rows, classes):
    found = load_dataset(name, data)
    assert (len(found.features), found.n_classes) == (rows, classes)
    assert pcp.evaluate(found.candidates, found.labels).coverage == 1


def write_idx(name, array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    Path(f"{name}-idx{array.ndim}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))


@pytest.fixture
def images(folder):
    labels = LABELS[:300].astype(np.uint8)
    pixels = 200 * np.eye(10, 16, dtype=np.uint8)[labels].reshape(-1, 4, 4)
    write_idx("t10k-images", pixels)
    write_idx("t10k-labels", labels)
    return pixels


def test_idx_files(images):
    assert np.array_equal(load_dataset("kmnist", ".", "test").features, images.reshape(300, 16))
    with pytest.raises(FileNotFoundError, match=r"published at https://github\.com/rois-codh"):
        load_dataset("kmnist", ".")
    Path("t10k-images-idx3-ubyte.gz").write_bytes(b"\x1f\x8b cut")
    with pytest.raises(pcp.InputError, match="not a whole idx file"):
        load_dataset("kmnist", ".", "test")


def test_reproduce_resumes_and_marks_a_split_of_the_test_images(images, monkeypatch):
    command = "reproduce kmnist --data . --contamination instance --seeds 2 --epochs 2"
    table = output(command)
    assert "Not comparable" in table
    monkeypatch.setattr("partialcp.experiments._protocol.fit", pytest.fail)
    assert output(command, "--plot", "figure.svg") == table
    assert "<svg" in Path("figure.svg").read_text()


def test_a_run_of_version_1_is_reused(images):
    Path("runs").mkdir()
    shutil.copy(FIXTURES / "run-v1.json", "runs/kmnist_test-split_instance_25_0.json")
    [found] = result("reproduce kmnist --data . --contamination instance --seeds 1")["results"]
    assert found["ours"]["test accuracy"]["mean"] == pytest.approx(80.25)


def test_lost_matches_the_paper(data, folder):
    [found] = result("reproduce lost --seeds 2 --data", str(data))["results"]
    for name, paper in found["paper"].items():
        if name == "test accuracy":
            assert found["ours"][name]["mean"] >= paper["mean"] - 4
        elif name.endswith("coverage"):
            assert found["ours"][name]["mean"] == pytest.approx(paper["mean"], abs=0.04)
