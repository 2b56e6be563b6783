"""A folder of each kind and a saved audit, as each version was written, keep opening."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import partialcp as pcp

FIXTURES = Path(__file__).parents[1] / "fixtures" / "job-v1"
EXPECTED = json.loads((FIXTURES / "expected.json").read_bytes())
ROWS = pd.read_csv(Path(__file__).parents[1] / "verify" / "fixtures" / "rows.csv", index_col="id")
OUTPUTS = ROWS[["cat", "dog", "fox", "owl"]]


@pytest.mark.parametrize("kind", ["audit", "verification"])
def test_a_folder_with_a_sheet_that_it_has_not_read(kind, tmp_path):
    job = pcp.load(shutil.copytree(FIXTURES / kind, tmp_path / kind))
    assert job.progress == pytest.approx(EXPECTED[kind]["progress"])
    assert job.ids_of(job.next_rows(5)) == EXPECTED[kind]["next"]
    assert job.calibrate().threshold == EXPECTED[kind]["threshold"]


def test_only_the_second_version_knows_the_votes_agreement(tmp_path):
    second = shutil.copytree(FIXTURES.with_name("job-v2"), tmp_path / "second")
    expected = json.loads((second / "expected.json").read_bytes())
    job = pcp.load(second / "audit")
    assert job.progress == pytest.approx(expected["progress"])
    assert job.ids_of(job.next_rows(5)) == expected["next"]
    assert f"alpha is {expected['agreement']}" in pcp.report(job).html
    first = pcp.load(shutil.copytree(FIXTURES / "audit", tmp_path / "first"))
    assert "Krippendorff" not in pcp.report(first).html


def test_a_saved_audit_with_rows_outside_its_sample():
    job = pcp.Audit(OUTPUTS, error=0.1).resume(FIXTURES / "audit-v2.json")
    result = job.finish()
    assert job.progress == EXPECTED["audit"]["progress"]
    assert result.checked.sum() > len(job.rows)
    assert np.array_equal(result.labels[result.checked], ROWS["truth"][result.checked])
