"""Every form of input gives the same answer."""

import pickle
import subprocess
import sys

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch
from hypothesis import given

import partialcp as pcp
import samples
from partialcp import LabelSets
from partialcp._native import Ragged

DATA = samples.exact_rows(0, 60, 5, grain=64)
NAMES = ["cat", "dog", "NA", "007", "eel"]
NAMED = [[NAMES[label] for label in row] for row in DATA.lists]


def thresholds(proba, candidates, **options):
    found = pcp.calibrate(proba, candidates, [0.3, 0.6, 0.9], rule="all", **options)
    return [calibration.threshold for calibration in found]


class Exporter:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


EXPECTED = thresholds(DATA.proba, DATA.mask)
LIST_FORMS = {
    "lists": list,
    "repeats": lambda rows: [row[::-1] + row for row in rows],
    "sets": lambda rows: [*map(set, rows)],
    "tuples": lambda rows: tuple(map(tuple, rows)),
    "arrays": lambda rows: [*map(np.array, rows)],
    "iterator": iter,
    "pandas": lambda rows: pd.Series(rows, index=range(len(rows), 0, -1)),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow slice": lambda rows: pa.array(rows[-3:] + rows)[3:],
    "arrow chunks": lambda rows: pa.chunked_array([rows[:9], rows[9:]]),
}
MASK_FORMS = {
    "integers": lambda mask: mask.astype(int),
    "floats": lambda mask: mask.astype(np.float32),
    "stray bytes": lambda mask: (mask * np.uint8(130)).view(bool),
    "nested bools": lambda mask: mask.tolist(),
    "tensor": torch.tensor,
    "sparse tensor": lambda mask: torch.tensor(mask).to_sparse(),
    "csr": scipy.sparse.csr_array,
    "coo": scipy.sparse.coo_matrix,
    "frame": pd.DataFrame,
    "from_mask": LabelSets.from_mask,
    "from_offsets": samples.as_offsets,
}
PROBA_FORMS = {
    "lists": lambda proba: proba.tolist(),
    "float16": lambda proba: proba.astype(np.float16),
    "bfloat16": lambda proba: torch.tensor(proba).bfloat16(),
    "tensor with a gradient": lambda proba: torch.tensor(proba, requires_grad=True),
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow lists": lambda proba: pa.array(proba.tolist()),
    "narwhals": lambda proba: nw.from_native(pl.DataFrame(proba)),
    "DLPack": lambda proba: Exporter(proba),
    "arrow tensors": lambda proba: pa.FixedShapeTensorArray.from_numpy_ndarray(proba),
    "half tensor": lambda proba: torch.tensor(proba).half(),
    "half frame": lambda proba: pd.DataFrame(proba.astype(np.float16)),
    "read-only": lambda proba: np.broadcast_to(proba, proba.shape),
}


@pytest.mark.parametrize("form", LIST_FORMS)
def test_rows_of_labels(form):
    assert thresholds(DATA.proba, LIST_FORMS[form](DATA.lists)) == EXPECTED
    assert thresholds(DATA.proba, LIST_FORMS[form](NAMED), classes=NAMES) == EXPECTED


@pytest.mark.parametrize("form", MASK_FORMS)
def test_masks(form):
    assert thresholds(DATA.proba, MASK_FORMS[form](DATA.mask)) == EXPECTED


@pytest.mark.parametrize("form", PROBA_FORMS)
def test_probabilities(form):
    assert thresholds(PROBA_FORMS[form](DATA.proba), DATA.mask) == EXPECTED


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array])
def test_precise_labels(form):
    expected = thresholds(DATA.proba, np.eye(5, dtype=bool)[DATA.labels])
    assert thresholds(DATA.proba, form(DATA.labels.tolist())) == expected
    assert thresholds(DATA.proba, form([NAMES[y] for y in DATA.labels]), classes=NAMES) == expected


@pytest.mark.parametrize("form", [np.array, torch.tensor, pd.DataFrame])
def test_labels_in_one_column(form):
    column = form(DATA.labels[:, None])
    assert pcp.calibrate(DATA.proba, column) == pcp.calibrate(DATA.proba, DATA.labels)


def test_a_mean_of_one_hot_outputs():
    proba = sum(np.eye(2) / 9 for _ in range(9))
    assert proba.max() > 1
    assert pcp.calibrate(proba, [0, 1], 0.5).predict(proba).to_lists() == [[0], [1]]


@pytest.mark.parametrize(
    "form",
    [
        lambda groups: [*torch.tensor(groups)],
        lambda groups: pd.cut(groups, 3),
        lambda groups: pd.Series(groups).astype(str),
        lambda groups: pd.Series(groups).astype("category").cat.add_categories([9]),
        lambda groups: pl.Series(groups.astype(str), dtype=pl.Enum(["2", "1", "0"])),
        lambda groups: groups.astype(">U3"),
        lambda groups: groups[:, None] << 40,
    ],
)
def test_groups(form):
    expected = pcp.calibrate(DATA.proba, DATA.mask, 0.5, groups=DATA.groups)
    found = pcp.calibrate(DATA.proba, DATA.mask, 0.5, groups=form(DATA.groups))
    assert sorted(found.thresholds.values()) == sorted(expected.thresholds.values())
    sets = found.predict(DATA.proba, groups=form(DATA.groups))
    assert sets == expected.predict(DATA.proba, groups=DATA.groups)


def test_many_classes_give_ragged_sets():
    data = samples.exact_rows(0, 40, 300)
    sets = pcp.calibrate(data.proba, data.proba.argmax(axis=1), 0.5).predict(data.proba)
    assert isinstance(sets._sets, Ragged)
    assert np.array_equal(sets, data.proba >= np.sort(data.proba.max(axis=1))[-21])


def test_a_frames_columns_are_matched_by_name():
    frame = pd.DataFrame(DATA.proba, columns=NAMES)
    calibration = pcp.calibrate(frame, NAMED, 0.5)
    assert calibration.classes == NAMES
    assert calibration.predict(frame[NAMES[::-1]]) == calibration.predict(DATA.proba)
    assert thresholds(frame, pd.DataFrame(DATA.mask, columns=NAMES)[NAMES[::-1]]) == EXPECTED
    with pytest.raises(pcp.InputError, match="lacks 'eel' and has the unknown 'owl'"):
        calibration.predict(frame.rename(columns={"eel": "owl"}))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_nothing_is_copied_in_python_or_in_the_core():
    code = """
import re, numpy as np, pandas as pd, partialcp as pcp
def kilobytes(field):
    return int(re.search(rf"{field}:\\s*(\\d+)", open("/proc/self/status").read())[1])
def growth(call):
    open("/proc/self/clear_refs", "w").write("5")
    before = kilobytes("VmRSS")
    call()
    return kilobytes("VmHWM") - before
mask = np.ones((400_000, 64), bool)
for dtype in ("f2", "f4", "f8"):
    for layout in (np.ascontiguousarray, np.asfortranarray, pd.DataFrame):
        proba = layout(np.full(mask.shape, 1 / 64, dtype))
        print(growth(lambda: pcp.calibrate(proba, mask)))
print(growth(lambda: np.ones(mask.shape, "f2")))
"""
    *calls, one_copy = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
    assert max(calls) < 20_000 < one_copy


@given(data=samples.rows())
def test_label_sets_round_trip(data):
    width = data.mask.shape[1]
    made = LabelSets.from_mask(data.mask), LabelSets.from_lists(data.lists, width)
    for sets in (*made, samples.as_offsets(data.mask)):
        assert sets == pickle.loads(pickle.dumps(sets)) == made[0]
        assert np.array_equal(sets, data.mask)
        assert sets.to_lists() == list(sets) == data.lists
        assert sets.sizes.tolist() == [*map(len, data.lists)]
        assert sets.to_arrow().to_pylist() == data.lists
        assert np.array_equal(sets.to_scipy().toarray(), data.mask)
        assert np.array_equal(sets.complement(), ~data.mask)
        assert sets[-1] == data.lists[-1]
        assert sets[::-2].to_lists() == data.lists[::-2]
        assert np.array_equal(sets[data.groups == 1], data.mask[data.groups == 1])


def test_no_rows_predict_no_sets():
    assert pcp.calibrate(DATA.proba, DATA.mask, 0.5).predict(np.empty((0, 5))).to_lists() == []


def test_import_loads_numpy_alone():
    heavy = {"torch", "pandas", "pyarrow", "scipy", "sklearn", "dask", "click", "matplotlib"}
    code = f"import sys, partialcp; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("extra", ["torch", "sklearn", "dask"])
def test_a_missing_extra_says_what_to_install(extra):
    code = f"import sys; sys.modules['{extra}'] = None; import partialcp.{extra}"
    done = subprocess.run([sys.executable, "-c", code], text=True, capture_output=True)
    assert f"install partialcp[{extra}]" in done.stderr
