"""Jobs that a release left half done keep their sample and their answers."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import partialcp as pcp
from tables import output, result

from . import jobs

FOLDER = Path(__file__).parent / "0230190" / "jobs"
RECORDED = json.loads((FOLDER / "results.json").read_bytes())
LANGUAGE_MODEL = RECORDED["language model"]


@pytest.fixture(autouse=True)
def _among_the_files(monkeypatch):
    monkeypatch.chdir(FOLDER)


def probabilities(**options):
    return pcp.from_logprobs(list(jobs.responses()["top"]), jobs.RELATIONS, **options)


@pytest.mark.parametrize("name", jobs.AUDITS)
def test_an_audit_resumes(name):
    job, truth = jobs.audit(name)
    labelled = job.resume(f"audit-{name}.json").finish()
    checked = np.flatnonzero(labelled.checked)
    assert job.rows.tolist() == RECORDED[name]["sample"]
    assert job.next_rows(jobs.BUDGET).tolist() == RECORDED[name]["left"]
    assert checked.tolist() == RECORDED[name]["checked"]
    assert list(labelled.labels[checked]) == list(truth.iloc[checked])


@pytest.mark.filterwarnings("ignore:.* rows have no label")
@pytest.mark.parametrize("name", jobs.AUDITS)
def test_its_sheet_is_taken_up(name, tmp_path):
    command = f"{jobs.audit_command(name)} --answers sheet-{name}.csv"
    found = result(command)
    assert result(command, "--job", str(tmp_path)) == found == result("audit --job", str(tmp_path))
    assert found["checked"] == jobs.N_ANSWERED - 1
    for figure in ("corrected", "skipped", "rows_left"):
        assert found[figure] == RECORDED[name]["sheet"][figure]
    job, _ = jobs.audit(name)
    assert found.items() >= job.resume(f"audit-{name}.json").progress.items()
    assert pcp.load(tmp_path).calibrate(0.6) == job.calibrate(0.6)


def test_only_its_own_answers_bring_back_an_earlier_releases_guesses(tmp_path):
    sample = RECORDED["many-votes"]["sample"]
    job, truth = jobs.audit("many-votes")
    assert job.rows.tolist() != sample
    truth[:50].rename("label").to_csv(tmp_path / "plain.csv")
    assert job.read_answers(tmp_path / "plain.csv").rows.tolist() != sample

    job, _ = jobs.audit("many-votes")
    job.error = 0.3
    job.resume("audit-many-votes.json").save(tmp_path / "again.json")
    again = jobs.audit("many-votes")[0].resume(tmp_path / "again.json")
    assert (job.error, again.rows.tolist()) == (0.3, sample)
    assert again.progress["checked"] == jobs.N_ANSWERED - 1


def test_the_command_that_moved_a_job_into_a_folder_goes_on_with_it(tmp_path):
    command = f"{jobs.audit_command('many-votes')} --job {tmp_path}"
    moved = result(f"{command} --answers sheet-many-votes.csv")
    assert result(command) == moved
    assert pcp.load(tmp_path).rows.tolist() == RECORDED["many-votes"]["sample"]


def test_a_calibration_on_log_probabilities_gives_the_same_sets(tmp_path):
    assert pcp.load("logprobs.json").predict(probabilities()).to_lists() == LANGUAGE_MODEL["sets"]
    output("predict logprobs.json responses.jsonl --logprobs top -o", str(tmp_path / "sets.jsonl"))
    assert list(pd.read_json(tmp_path / "sets.jsonl", lines=True)["set"]) == LANGUAGE_MODEL["sets"]


def test_a_gate_accepts_the_same_rows():
    for gate in (pcp.load("gate.json"), pickle.loads(Path("gate.pickle").read_bytes())):
        accepted = gate.predict(probabilities()).accepted
        assert np.flatnonzero(accepted).tolist() == LANGUAGE_MODEL["accepted"]


def test_an_audit_of_log_probabilities_resumes():
    settings = {"error": jobs.ERROR, "budget": jobs.BUDGET}
    with pytest.raises(pcp.InputError, match="whole_tokens=True"):
        pcp.Audit(probabilities(), **settings).resume("audit-logprobs.json")
    job = pcp.Audit(probabilities(whole_tokens=True), **settings).resume("audit-logprobs.json")
    assert np.flatnonzero(job.finish().checked).tolist() == LANGUAGE_MODEL["checked"]


def test_rows_that_cannot_be_read_as_they_were_are_refused():
    calibration, column = pcp.load("logprobs.json"), jobs.responses()["top"]
    assert calibration.predict(probabilities()[50:]).to_lists() == LANGUAGE_MODEL["sets"][50:]
    with pytest.raises(pcp.InputError, match="pass whole_tokens=True to from_logprobs"):
        calibration.predict(pcp.from_logprobs(column, jobs.RELATIONS))
    frame = pcp.from_logprobs(column, jobs.RELATIONS, whole_tokens=True)
    assert calibration.predict(frame).to_lists() == LANGUAGE_MODEL["sets"]
