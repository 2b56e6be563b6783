import numpy as np
import pytest
import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    RandomSampler,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
)

import partialcp as pcp
import partialcp.torch as pt
from blobs import FEATURES, MASK

ROWS = TensorDataset(torch.tensor(FEATURES), torch.tensor(MASK))
MODEL = pt.Linear(4, 4).double()
CALIBRATION = pt.calibrate(MODEL, DataLoader(ROWS, 64))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 64, "shuffle": True}, "shuffles"),
        ({"sampler": SubsetRandomSampler(range(600))}, "shuffles"),
        ({"sampler": DistributedSampler(ROWS, 1, 0)}, "shuffles"),
        ({"batch_sampler": BatchSampler(RandomSampler(ROWS), 64, False)}, "shuffles"),
        ({"batch_size": 64, "drop_last": True}, "leaves out its last rows"),
        ({"batch_size": None, "sampler": BatchSampler(range(600), 64, True)}, "leaves out"),
    ],
)
def test_a_loader_that_scrambles_or_drops_rows_is_refused(options, message):
    with pytest.raises(pcp.InputError, match=message):
        pt.predict(MODEL, DataLoader(ROWS, **options), CALIBRATION)
    with pytest.raises(pcp.InputError, match=message):
        pt.predict_proba(MODEL, DataLoader(ROWS, **options))


def test_drop_last_is_fine_where_nothing_is_left_over():
    loader = DataLoader(ROWS, 100, drop_last=True)
    assert pt.predict(MODEL, loader, CALIBRATION) == pt.predict(MODEL, FEATURES, CALIBRATION)


def test_calibration_may_shuffle():
    found = pt.calibrate(MODEL, DataLoader(ROWS, 64, shuffle=True))
    assert found.threshold == pytest.approx(CALIBRATION.threshold)
    assert found.guarantee.status == "proven"


@pytest.mark.parametrize(
    "sampler",
    [WeightedRandomSampler(np.arange(600), 300), RandomSampler(ROWS, replacement=True)],
    ids=["weighted", "with replacement"],
)
def test_calibrating_on_a_resample_voids_the_guarantee(sampler):
    with pytest.warns(pcp.CalibrationWarning, match="repeats rows or favours some"):
        found = pt.calibrate(MODEL, DataLoader(ROWS, 64, sampler=sampler), [0.1, 0.2])
    assert [each.guarantee.status for each in found] == ["none", "none"]


@pytest.mark.parametrize("field", ["verified", "sample_weight", "groups", "ids"])
def test_values_per_row_are_refused_by_name(field):
    with pytest.raises(pcp.InputError, match=f"cannot take {field};.*predict_proba"):
        pt.calibrate(MODEL, DataLoader(ROWS, 64), **{field: np.ones(600)})
