"""Half-done audits, a gate and a calibration on log-probabilities, as a release saves them.

`python tests/compatibility/jobs.py FOLDER` records the installed release, with the simulated rows
that it was given. Never record a folder again: its files are the promise.
"""

import json
import os
import pickle
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner

import partialcp as pcp
from partialcp._cli import program

N_ROWS, ERROR, BUDGET, N_ANSWERED = 400, 0.2, 120, 60
SKILLS = {"first": 0.95, "second": 0.8, "third": 0.4}
#: Each audit's number of classes, and the column that says who voted.
AUDITS = {"votes": (4, None), "annotators": (4, "annotator"), "many-classes": (30, "annotator")}
AUDITS["many-votes"] = (5, "annotator")
#: The audit of five classes has these annotators too.
FURTHER_SKILLS = {"fourth": 0.7, "fifth": 0.6, "sixth": 0.5}
RELATIONS = ["entailment", "neutral", "contradiction"]
TOKENS = [["en", "entailment"], ["neutral", " Neutral"], ["contr", "contradiction"]]


def audit(name):
    """Starts an audit on the files of the working folder. Returns it, and the true labels."""
    n_classes, annotator = AUDITS[name]
    table = pd.read_csv(f"logits-{n_classes}.csv", index_col="id")
    votes = pcp.Votes.from_long(pd.read_csv(f"votes-{n_classes}.csv"), annotator=annotator)
    truth = table.pop("truth")
    job = pcp.Audit(table, votes, error=ERROR, budget=BUDGET, ids=table.index, logits=True)
    return job, truth


def audit_command(name):
    n_classes, annotator = AUDITS[name]
    command = f"audit logits-{n_classes}.csv --logits --ignore truth --error {ERROR}"
    command += f" --budget {BUDGET} --annotations votes-{n_classes}.csv"
    return f"{command} --annotator {annotator}" if annotator else command


def responses():
    return pd.read_json("responses.jsonl", lines=True, precise_float=True)


def _run(command):
    done = CliRunner().invoke(program, command.split(), catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return done.stdout


def _write_rows(rng, n_classes, skills=SKILLS):
    names = np.array([f"c{column}" for column in range(n_classes)])
    labels = rng.integers(n_classes, size=N_ROWS)
    logits = 2 * rng.standard_normal((N_ROWS, n_classes)) + 6 * np.eye(n_classes)[labels]
    # A job's hash of its ids must not change with the way that ids are matched.
    ids = [unicodedata.normalize("NFD", f"é{row}") for row in range(N_ROWS - 2)] + ["7.0", "08"]
    table = pd.DataFrame(logits.round().astype(int), pd.Index(ids, name="id"), names)
    table.assign(truth=names[labels]).to_csv(f"logits-{n_classes}.csv")
    answers = []
    for annotator, skill in skills.items():
        given = np.where(rng.random(N_ROWS) < skill, labels, rng.integers(n_classes, size=N_ROWS))
        answers.append(pd.DataFrame({"id": ids, "label": names[given], "annotator": annotator}))
    pd.concat(answers).to_csv(f"votes-{n_classes}.csv", index=False)


def _write_responses(rng):
    with Path("responses.jsonl").open("w") as file:
        for label in rng.integers(3, size=200):
            masses = rng.dirichlet(0.7 + 1.2 * np.eye(3)[label])
            logprobs = {
                token: round(float(np.log(mass * share + 1e-6)), 3)
                for tokens, mass in zip(TOKENS, masses, strict=True)
                for token, share in zip(tokens, (0.5, 0.4), strict=True)
            }
            print(json.dumps({"top": logprobs, "label": RELATIONS[label]}), file=file)


def _record_audit(name):
    job, truth = audit(name)
    rows = job.next_rows(N_ANSWERED)
    job.record(rows, [None, *truth.iloc[rows[1:]]]).save(f"audit-{name}.json")
    _run(f"{audit_command(name)} -o sheet-{name}.csv")
    sheet = pd.read_csv(f"sheet-{name}.csv", dtype=str)
    sheet.loc[: N_ANSWERED - 1, "label"] = ["?", *truth[sheet["id"][1:N_ANSWERED]]]
    sheet.to_csv(f"sheet-{name}.csv", index=False, encoding="utf-8-sig")
    return {
        "sample": job.rows.tolist(),
        "checked": np.flatnonzero(job.finish().checked).tolist(),
        "left": job.next_rows(BUDGET).tolist(),
        "sheet": json.loads(_run(f"{audit_command(name)} --answers sheet-{name}.csv --json")),
    }


def _record_language_model():
    table = responses()
    proba = pcp.from_logprobs(list(table["top"]), RELATIONS)
    calibration = pcp.calibrate(proba, table["label"], 0.2)
    calibration.save("logprobs.json")
    job = pcp.Audit(proba, error=ERROR, budget=BUDGET)
    rows = job.next_rows(N_ANSWERED)
    job.record(rows, list(table["label"][rows])).save("audit-logprobs.json")
    gate = pcp.calibrate_gate(proba, table["label"], 0.3)
    gate.save("gate.json")
    Path("gate.pickle").write_bytes(pickle.dumps(gate, 4))
    return {
        "sets": calibration.predict(proba).to_lists(),
        "accepted": np.flatnonzero(gate.predict(proba).accepted).tolist(),
        "checked": np.flatnonzero(job.finish().checked).tolist(),
    }


def record():
    rng = np.random.default_rng(0)
    _write_rows(rng, 4)
    _write_rows(rng, 30)
    _write_responses(rng)
    _write_rows(rng, 5, SKILLS | FURTHER_SKILLS)
    results = {name: _record_audit(name) for name in AUDITS}
    results["language model"] = _record_language_model()
    Path("results.json").write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    record()
