"""An audit's sample gives sets, a gate and a report."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import partialcp as pcp
import samples
from tables import output, refusal, result

PROBA, MASK, LABELS = samples.simulate(np.random.default_rng(0), 20_000, rate=0.2)
NAMES = np.array(["cat", "dog", "fox", "owl", "<b>yak"])
TABLE = pd.DataFrame(PROBA[:3000], columns=NAMES).assign(id=np.arange(3000) + 7)


def answered(job, labels=LABELS):
    while len(rows := job.next_rows(10**4)):
        job.record(rows, labels[rows])
    return job


@pytest.mark.parametrize("budget", [None, 300])
@pytest.mark.parametrize(
    "options", [{}, {"score": "aps"}, {"delta": 0.1}, {"per_class": True}], ids=str
)
def test_sets_come_from_exactly_the_drawn_rows(budget, options):
    job = answered(pcp.Audit(PROBA[:3000], MASK[:3000], error=0.03, budget=budget))
    job.record(np.arange(50), LABELS[:50])
    found = job.calibrate([0.1, 0.2], **options)
    expected = pcp.calibrate(PROBA[job.rows], LABELS[job.rows], [0.1, 0.2], **options)
    assert [each.thresholds for each in found] == [each.thresholds for each in expected]
    assert found[0].guarantee.status == "proven"
    assert "has not trained" in found[0].guarantee.text


def test_logits_and_names():
    frame = pd.DataFrame(np.log(PROBA[:3000]) + 2, columns=NAMES)
    job = answered(pcp.Audit(frame, error=0.1, budget=300, logits=True), NAMES[LABELS])
    expected = pcp.calibrate(frame.iloc[job.rows], NAMES[LABELS[job.rows]], logits=True)
    new = frame[NAMES[::-1]]
    assert job.calibrate().predict(new).to_lists() == expected.predict(new).to_lists()
    assert job.calibrate_gate(0.4).predict(new).labels.tolist() == [*NAMES[PROBA[:3000].argmax(1)]]


@pytest.mark.filterwarnings("ignore::partialcp.CalibrationWarning")
@pytest.mark.parametrize("stop", [300, 200])
def test_they_hold_where_rows_are_skipped_or_never_reached(stop):
    covered, dropped, n_failed, n_accepting = [], [], 0, 0
    is_wrong = PROBA.argmax(axis=1) != LABELS
    for seed in range(100):
        rng = np.random.default_rng(seed)
        table = rng.integers(20_000, size=2000)
        job = pcp.Audit(PROBA[table], error=0.1, budget=300, seed=seed)
        rows = job.next_rows(stop)
        is_known = ~is_wrong[table[rows]] | (rng.random(stop) < 0.6)
        job.record(rows, np.where(is_known, LABELS[table[rows]], -1))
        known = table[rows[is_known]]
        pairs = (covered, job.calibrate()), (dropped, pcp.calibrate(PROBA[known], LABELS[known]))
        for figures, calibration in pairs:
            figures.append(pcp.evaluate(calibration.predict(PROBA), LABELS).coverage)
        accepted = job.calibrate_gate(0.2).predict(PROBA).accepted
        n_failed += is_wrong[accepted].sum() > 0.2 * accepted.sum()
        n_accepting += accepted.any()
    assert np.mean(dropped) < 0.88 < 0.895 < np.mean(covered)
    assert n_failed <= binom.ppf(0.999, 100, 0.05)
    assert n_accepting > 50


def test_the_checked_rows_of_a_whole_table_are_no_random_sample():
    checked = answered(pcp.Audit(PROBA[:3000], error=0.05)).finish().checked
    verified = np.where(checked, LABELS[:3000], np.nan)
    with pytest.raises(pcp.AssumptionError, match="not a random sample"):
        pcp.calibrate(PROBA[:3000], verified=verified, verified_at_random=True)


def test_a_small_sample_says_what_size_would_give_a_gate():
    job = answered(pcp.Audit(np.eye(5)[LABELS[:3000]] * 0.5 + PROBA[:3000] / 2, error=0.3))
    with pytest.warns(pcp.CalibrationWarning, match=r"fresh sample of [\d,]+ labelled rows"):
        assert job.calibrate_gate(0.01).accepted_share == 0


def test_refusals():
    job = pcp.Audit(PROBA[:3000], error=0.1)
    with pytest.raises(pcp.InputError, match="no row of the sample has an answer"):
        job.calibrate()
    for name, value in {"rule": "min", "groups": LABELS, "miss_rate": 0.1}.items():
        with pytest.raises(pcp.InputError, match=f"drop {name}="):
            answered(job).calibrate(**{name: value})
    best = np.argsort(-PROBA[:3000])[:, :3]
    top = pcp.TopK(best, np.log(np.take_along_axis(PROBA[:3000], best, 1)), 5, k=3)
    with pytest.raises(pcp.InputError, match="not TopK"):
        answered(pcp.Audit(top, error=0.1)).calibrate_gate()


def test_commands_take_a_job(folder):
    TABLE.to_parquet("all.parquet")
    output("audit all.parquet --error 0.1 --budget 400 --job review")
    job = answered(pcp.load("review"), NAMES[LABELS])
    Path("all.parquet").unlink()
    output("calibrate --job review --alpha 0.2 --score aps -o cal.json")
    assert pcp.load("cal.json") == job.calibrate(0.2, score="aps")
    output("gate --job review --error 0.4 -o gate.json")
    assert pcp.load("gate.json") == job.calibrate_gate(0.4)

    job.error = 0.07
    assert result("report --job review --error 0.07 -o a.html").items() >= job.progress.items()
    page = Path("a.html").read_text("utf-8")
    assert f"{job.accepted_share:.1%} of the labels" in page
    assert "&lt;b&gt;yak" in page
    new = pd.DataFrame(PROBA[3000:], columns=NAMES).assign(label=NAMES[LABELS[3000:]])
    new.to_parquet("new.parquet")
    tested = pcp.report(job, new[NAMES], new["label"])
    assert result("report --job review new.parquet -o b.html")["status"] == tested.status

    assert "drop DATA" in refusal("calibrate new.parquet --job review")
    assert "drop --rule" in refusal("gate --job review --rule majority")
    assert "give DATA" in refusal("calibrate")
    assert "no job here" in refusal("gate --job nowhere")
    assert "this is a folder" in refusal("predict review new.parquet -o sets.csv")
    assert "or else --job" in refusal("report cal.json -o c.html")


@pytest.mark.filterwarnings("ignore::partialcp.CalibrationWarning")
def test_answers_never_move_a_gates_cuts_even_if_the_sample_is_the_table():
    # A pilot that changed with them would give a new attempt at each: 27% of bad gates passed.
    job, gates = pcp.Audit(PROBA[:300], error=0.1, budget=300), []
    while len(rows := job.next_rows(60)):
        gates.append(job.record(rows, LABELS[rows]).calibrate_gate(0.4))
    cuts = {(*gate._trade_off.max_doubts, *gate._trade_off.rows) for gate in gates}
    assert len(cuts) == 1
    assert gates[-1].n_rows == 300 - 38
    shares = [gate.accepted_share for gate in gates]
    assert sorted(shares) == shares != shares[::-1]
