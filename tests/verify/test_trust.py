"""Trusting the candidates, giving that up, and jobs that an earlier release left half done."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import partialcp as pcp
from tables import result, run

FIXTURES = Path(__file__).parent / "fixtures"
#: What the first release gave for each of its files.
RELEASED = json.loads((FIXTURES / "results.json").read_text("utf-8"))
TABLE, NAMES = pd.read_csv(FIXTURES / "rows.csv"), ["cat", "dog", "fox", "owl"]
PROBA, LABELS = TABLE[NAMES].to_numpy(), TABLE["truth"].map(NAMES.index).to_numpy()
COUNTS = np.stack([TABLE["votes"].str.count(name) for name in NAMES], axis=1)
MASK = np.stack([TABLE["candidates"].str.contains(name) for name in NAMES], axis=1)
VOTES, GROUPS = pcp.Votes.from_counts(COUNTS), np.arange(400) % 2


def start(candidates=VOTES, alpha=0.2, budget=40, **options):
    return pcp.Verification(PROBA, candidates, alpha, budget=budget, **options)


def finish(job):
    while len(rows := job.next_rows()):
        job.record(rows, LABELS[rows])
    return job.calibrate()


def oracle(job):
    return pcp.calibrate(PROBA[job.rows], LABELS[job.rows], 0.2).threshold


@pytest.mark.parametrize("votes", [VOTES, pcp.Votes.from_wide(COUNTS.argmax(axis=1)[:, None])])
def test_a_budget_does_not_trust_votes(votes):
    job = start(votes)
    assert job.rows_left == len(job.rows) == 40
    calibration = finish(job)
    assert (calibration.threshold, calibration.guarantee.status) == (oracle(job), "proven")
    assert "must be right" in calibration.guarantee.text
    assert finish(start(votes, miss_rate=0.1)).threshold == calibration.threshold


def test_a_trusting_job_keeps_its_miss_rate_when_no_row_was_skipped():
    job = start(np.ones_like(MASK), budget=None, miss_rate=0.05).record(np.arange(400), LABELS)
    expected = pcp.calibrate(PROBA, LABELS, 0.15).threshold
    assert job.calibrate().threshold == expected > oracle(job)


def test_trusted_votes_are_conditional():
    assert start(trust_candidates=True).calibrate().guarantee.status == "conditional"
    assert start(budget=None).calibrate().guarantee.status == "conditional"


def test_a_label_outside_the_candidates_stops_the_job_and_is_kept(folder):
    job = start(MASK)
    sample, rows = job.rows, job.next_rows(5)
    labels = LABELS[rows].copy()
    labels[0] = np.argmin(MASK[rows[0]])
    for step in (lambda: job.record(rows, labels), job.next_rows, job.calibrate):
        with pytest.raises(pcp.AssumptionError, match=r"answers are kept.* stop_trusting\(\)"):
            step()
    job.save("refuted.json")
    job.stop_trusting().save("stopped.json")
    resumed = start(MASK, trust_candidates=False).resume("refuted.json")
    for each in (job, resumed, start(MASK).resume("stopped.json")):
        assert np.array_equal(each.rows, sample)
        assert each.rows_left == len(sample) - 5 > 40
        calibration = finish(each.record(rows[0], LABELS[rows[0]]))
        assert (calibration.threshold, calibration.guarantee.status) == (oracle(job), "proven")


def test_such_a_label_passes_where_it_is_allowed_or_all_rows_are_verified():
    job = start(COUNTS > 0, budget=None).record(range(400), LABELS)
    assert (job.calibrate().threshold, job.calibrate().guarantee.status) == (oracle(job), "proven")
    outside = np.flatnonzero(COUNTS[range(400), LABELS] == 0)
    assert start(COUNTS > 0, budget=None, miss_rate=0.05).record(outside, LABELS[outside]).rows_left
    with pytest.raises(pcp.AssumptionError, match="more than miss_rate allows"):
        start(COUNTS > 0, budget=None, miss_rate=0.0001).record(outside, LABELS[outside])


def test_trust_cannot_be_taken_up_again():
    with pytest.raises(pcp.InputError, match="this job had trust_candidates False"):
        start(trust_candidates=True).resume(FIXTURES / "votes-distrusted.json")


@pytest.mark.filterwarnings("ignore:too few")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("candidates", {"candidates": MASK, "seed": 1}),
        ("groups", {"candidates": MASK, "budget": None, "groups": GROUPS}),
        ("votes", {}),
        ("votes-distrusted", {"trust_candidates": False}),
        (
            "small-budget",
            {"candidates": MASK, "alpha": 0.02, "budget": 30, "groups": GROUPS}
            | {"trust_candidates": False},
        ),
    ],
)
def test_released_jobs_give_their_results(name, options):
    job, expected = start(**options).resume(FIXTURES / f"{name}.json"), RELEASED[name]
    assert job.next_rows(5).tolist() == expected["next_rows"]
    calibration = job.calibrate()
    assert [*calibration.thresholds.values()] == expected["thresholds"]
    assert calibration.n_rows == expected["n_rows"]


def test_a_released_job_with_a_label_outside_goes_on_without_trust():
    path, expected = FIXTURES / "votes-outside.json", RELEASED["votes-outside"]
    job = start().resume(path)
    with pytest.raises(pcp.AssumptionError, match="stop_trusting"):
        job.calibrate()
    job, truth = start(trust_candidates=False).resume(path), LABELS.astype(object)
    assert not {*job.next_rows(99)} & {*expected["answered"]}
    truth[expected["answered"]] = expected["answers"]
    every = [range(4) if label is None else [label] for label in truth[job.rows]]
    assert finish(job).threshold == pcp.calibrate(PROBA[job.rows], every, 0.2).threshold
    assert len(job.rows) == expected["n_rows"]


def test_version_2_resumes():
    job = start().resume(FIXTURES / "votes-stopped-v2.json")
    assert "verified   11, with 1 skipped and about 43 left" in str(job)


@pytest.fixture
def commands(folder):
    for sheet in FIXTURES.glob("sheet-*"):
        shutil.copy(sheet, folder)
    TABLE[["id", *NAMES, "candidates"]].to_csv("sets.csv", index=False)
    TABLE[["id", *NAMES]].to_csv("predictions.csv", index=False)
    long = TABLE.assign(label=TABLE["votes"].str.split("|")).explode("label")
    long[["id", "label"]].to_csv("annotations.csv", index=False)
    start = "verify --alpha 0.2 --budget 40"
    return f"{start} sets.csv", f"{start} predictions.csv --annotations annotations.csv"


def test_released_sheets_give_their_results(commands):
    for command, name in zip(commands, ("sheet-candidates", "sheet-votes"), strict=True):
        opened = f"{command} --answers {name}.csv"
        for each in (opened, f"{opened} --job {name}", f"verify --job {name}"):
            found = result(f"{each} -o cal.json")
            assert {key: found[key] for key in RELEASED[name]} == RELEASED[name]
    assert result(commands[1])["n_rows"] == 40


@pytest.mark.parametrize("at_once", [False, True])
def test_a_released_sheet_with_a_label_outside_goes_on_without_trust(commands, at_once):
    command = f"{commands[1]} --answers sheet-votes-outside.csv --job review"
    if not at_once:
        assert "--no-trust-candidates" in run(command).stderr
        command = "verify --job review"
    assert result(f"{command} --no-trust-candidates")["rows_left"] == 53 - 12
    sheet = pd.read_csv("review/to-check.csv")
    assert len(sheet) == 53 - 12
    truth = TABLE.set_index("id")["truth"][sheet["id"]].to_numpy()
    sheet.assign(label=truth).to_csv("review/to-check.csv", index=False)
    found = result("verify --job review -o cal.json")
    assert (found["verified"] + found["skipped"], found["guarantee"]["status"]) == (53, "proven")
