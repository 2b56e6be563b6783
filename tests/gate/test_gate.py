import json
import pickle
import re
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread
from scipy.stats import binom, binomtest

import partialcp as pcp
import partialcp.dask
import samples
from partialcp import _core
from partialcp._errors import collected_warnings
from partialcp._gate import cuts
from tables import output, refusal, result, run

NAMES = np.array(["ant", "bee", "cat", "dog", "eel"])
PROBA, MASK, LABELS = samples.simulate(np.random.default_rng(0), 4000, rate=0.01)
BEST, ONE_HOT = PROBA.argmax(axis=1), np.eye(5, dtype=int)[LABELS]
COUNTS = MASK + ONE_HOT * (np.arange(4000) % 3 > 0)[:, None]
GATE = pcp.calibrate_gate(PROBA, NAMES[LABELS], 0.15, classes=NAMES)
FIXTURES = Path(__file__).parent / "fixtures"


def curve(gate):
    return [np.array(part).tolist() for part in gate._trade_off]


def by_bin(doubts):
    edges = _core.gate_edges()
    return np.bincount(np.searchsorted(edges, doubts), minlength=len(edges))


def in_pilot(doubts, right):
    """Marks as many rows of each bin as the gate draws."""
    bins, marked = np.searchsorted(_core.gate_edges(), doubts), np.zeros(len(doubts), bool)
    n_tied = np.bincount(bins).max()
    if len(bins) - n_tied <= min(16, n_tied - 1):
        return marked
    drawn = cuts.draw_pilot(by_bin(doubts[right]), by_bin(doubts[~right]))
    for kind, counts in zip((right, ~right), drawn, strict=True):
        for at in np.flatnonzero(counts):
            marked[np.flatnonzero(kind & (bins == at))[: counts[at]]] = True
    return marked


@given(data=samples.rows(), error=st.sampled_from([0.3, 0.6, 0.9]), kind=st.integers(0, 2))
def test_against_a_plain_walk(data, error, kind):
    rows, best = np.arange(len(data.mask)), data.proba.argmax(axis=1)
    top = data.votes == data.votes.max(axis=1, keepdims=True)
    given, options, right = [
        (data.mask, {}, data.mask[rows, best] & (data.mask.sum(axis=1) == 1)),
        (data.mask, {"cover": "any"}, data.mask[rows, best]),
        (
            pcp.Votes.from_counts(data.votes),
            {"rule": "majority"},
            top[rows, best] & (top.sum(axis=1) == 1),
        ),
    ][kind]
    with collected_warnings():
        gate = pcp.calibrate_gate(data.proba, given, error, delta=0.3, **options)
    found, decided, certified = gate._trade_off, gate.predict(data.proba), None
    ordered = np.sort(data.proba.astype(float), axis=1)
    doubts = ordered[:, :-1].sum(axis=1) / ordered.sum(axis=1)
    pilot = in_pilot(doubts, right)
    for at in range(found.first, len(found.max_doubts)):
        tested = ~pilot & (doubts <= found.max_doubts[at])
        if binom.cdf((~right[tested]).sum(), tested.sum(), error) > 0.3:
            break
        certified = at
    assert found.certified == certified
    assert (decided.labels == best).all()
    assert (
        decided.accepted == (doubts <= (-1 if certified is None else found.max_doubts[certified]))
    ).all()


def test_the_pilot_is_an_eighth_of_the_right_rows_and_of_the_wrong():
    right, wrong = np.full(1000, 90), np.full(1000, 10)
    drawn = cuts.draw_pilot(right, wrong)
    assert [each.sum() for each in drawn] == pytest.approx([90_000 / 8, 10_000 / 8], rel=0.1)
    wrong[-1] += 1
    assert (cuts.draw_pilot(right, wrong)[0] != drawn[0]).mean() > 0.5


def test_the_order_of_the_rows_does_not_matter():
    for key in (LABELS, BEST != LABELS, PROBA.max(axis=1)):
        order = np.argsort(key, kind="stable")
        assert curve(pcp.calibrate_gate(PROBA[order], LABELS[order], 0.15)) == curve(GATE)


def test_only_the_pilot_chooses_the_cuts(monkeypatch):
    doubts = 1 - PROBA[:500].max(axis=1)
    pilot = by_bin(doubts[(BEST == LABELS)[:500]]), by_bin(doubts[(BEST != LABELS)[:500]])
    monkeypatch.setattr(cuts, "draw_pilot", lambda *_: pilot)
    proba, _, labels = samples.simulate(np.random.default_rng(1), 3500)
    ours = pcp.calibrate_gate(PROBA, LABELS, 0.15)._trade_off
    theirs = pcp.calibrate_gate(np.r_[PROBA[:500], proba], np.r_[LABELS[:500], labels], 0.15)
    assert ours.max_doubts.tolist() == theirs._trade_off.max_doubts.tolist()
    assert ours.first == theirs._trade_off.first


def test_verified_rows_do_not_move_the_first_cut(monkeypatch):
    everything, is_verified = np.ones((4000, 5), bool), np.arange(4000) < 500
    pilot = by_bin(1 - PROBA[is_verified].max(axis=1))
    firsts = []
    for labels, drawn in [(BEST, (pilot, 0 * pilot)), ((BEST + 1) % 5, (0 * pilot, pilot))]:
        monkeypatch.setattr(cuts, "draw_pilot", lambda *_, drawn=drawn: drawn)
        verified = np.where(is_verified, labels, -1)
        with collected_warnings():
            gate = pcp.calibrate_gate(PROBA, everything, 0.15, verified=verified)
        firsts.append(gate._trade_off.first)
    assert firsts[0] == firsts[1] < GATE._trade_off.first


def test_the_result_is_that_of_an_audit():
    found = GATE.predict(frame := pd.DataFrame(PROBA, np.arange(4000) + 9, NAMES).iloc[:, ::-1])
    assert (found.labels == NAMES[BEST]).all()
    assert found.confidence == pytest.approx(PROBA.max(axis=1))
    assert 0.3 < found.accepted.mean() == GATE.accepted_share < 1
    assert (found.checked.any(), found.guarantee) == (False, GATE.guarantee)
    measured = pcp.evaluate(found, pd.Series(NAMES[LABELS], frame.index)[::-1], MASK)
    wrong, accepted = (BEST != LABELS)[found.accepted], found.accepted
    assert (measured.accepted_share, measured.error) == (accepted.mean(), wrong.mean())
    assert measured.error_interval == pytest.approx(
        tuple(binomtest(wrong.sum(), len(wrong)).proportion_ci())
    )
    assert measured.candidate_error == (wrong | (MASK.sum(axis=1) > 1)[accepted]).mean()


def test_ties_and_rows_with_no_answer_are_errors():
    found, rows = GATE.predict(PROBA), np.arange(4000)
    top = COUNTS.max(axis=1, keepdims=True) == COUNTS
    measured = pcp.evaluate(found, None, pcp.Votes.from_counts(COUNTS))
    assert measured.panel_error == (~top[rows, BEST] | (top.sum(axis=1) > 1))[found.accepted].mean()
    answers = MASK & (rows % 10 > 0)[:, None]
    measured = pcp.evaluate(found, None, answers, cover="any")
    assert measured.error == (~answers[rows, BEST])[found.accepted].mean()
    gate = pcp.calibrate_gate(PROBA, answers, 0.4, cover="any")
    right = answers[rows, BEST]
    tested = ~in_pilot(1 - PROBA.max(axis=1), right)
    assert gate._trade_off.errors[-1] == (~right)[tested].sum()


@pytest.mark.parametrize("rule", ["max", "majority"])
def test_rows_with_no_label_are_errors(rule):
    with collected_warnings():
        nobody = pcp.Votes.from_counts(np.r_[[[1, 0]], np.zeros((999, 2), int)])
        gate = pcp.calibrate_gate(np.full((1000, 2), 0.5), nobody, rule=rule, unlabelled="any")
    assert gate.accepted_share == 0


@pytest.mark.parametrize(
    ("candidates", "options", "status", "words"),
    [
        (LABELS, {}, "proven", "their labels are right"),
        (MASK, {}, "proven", "every candidate set holds the truth"),
        (MASK, {"cover": "any"}, "proven", "not an acceptable answer"),
        (pcp.Votes.from_counts(COUNTS), {}, "conditional", "Votes do not promise"),
        (
            pcp.Votes.from_counts(COUNTS),
            {"rule": "majority"},
            "conditional",
            "the panel's one label",
        ),
        (pcp.Votes.from_counts(COUNTS), {"rule": "consensus"}, "conditional", "approximate"),
        (MASK, {"verified": np.where(np.arange(4000) % 2, LABELS, -1)}, "proven", "must be right"),
        (
            pcp.Votes.from_counts(COUNTS),
            {"verified": np.where(np.arange(4000) % 9, -1, LABELS), "verified_at_random": True},
            "proven",
            "a random sample",
        ),
    ],
)
def test_every_source_gives_the_same_gate(candidates, options, status, words, tmp_path):
    gate = pcp.calibrate_gate(PROBA, candidates, 0.2, **options)
    assert (gate.guarantee.status, words in gate.guarantee.text) == (status, True)
    verified = options.pop("verified", None)

    def chunks():
        for rows in (slice(at, at + 700) for at in range(0, 4000, 700)):
            yield pcp.Batch(
                PROBA[rows], candidates[rows], verified=None if verified is None else verified[rows]
            )

    assert pcp.calibrate_gate(chunks, error=0.2, **options) == gate
    assert pcp.calibrate_gate(chunks(), error=0.2, **options) == gate
    if isinstance(candidates, np.ndarray) and verified is None:
        parts = (da.from_array(each, (900, 5)[: each.ndim]) for each in (PROBA, candidates))
        assert partialcp.dask.calibrate_gate(*parts, 0.2, **options) == gate
    gate.save(tmp_path / "gate.json")
    for copy in (pcp.load(tmp_path / "gate.json"), pickle.loads(pickle.dumps(gate))):
        assert (copy, copy.guarantee) == (gate, gate.guarantee)
        assert (copy.predict(PROBA).accepted == gate.predict(PROBA).accepted).all()
    assert b"partialcp._" not in pickle.dumps(gate)


def test_logits_and_top_k():
    order = np.argsort(-PROBA, axis=1)[:, :2]
    top_k = pcp.TopK(order, np.log(np.take_along_axis(PROBA, order, axis=1)), 5, k=2)
    for rows, options in [(np.log(PROBA) + 3, {"logits": True}), (top_k, {})]:
        gate = pcp.calibrate_gate(rows, LABELS, 0.15, **options)
        assert (gate.predict(rows).accepted == GATE.predict(PROBA).accepted).all()
        with pytest.raises(pcp.InputError, match=r"probabilities|TopK"):
            gate.predict(PROBA)


def test_a_true_token_that_the_server_added_tells_the_gate_nothing():
    order = np.argsort(-PROBA, axis=1)[:, :2]
    added = np.c_[order, np.where((order == LABELS[:, None]).any(axis=1), -1, LABELS)]
    plain, helped = (
        pcp.TopK(listed, np.log(np.take_along_axis(PROBA, listed, axis=1)), 5, k=2)
        for listed in (order, added)
    )
    gates = [pcp.calibrate_gate(rows, LABELS, 0.15) for rows in (plain, helped)]
    assert curve(gates[0]) == curve(gates[1])

    # Each row lists the truth only because it was added, level with the model's own choice.
    tied = pcp.TopK(np.tile([0, 1], (4000, 1)), np.log(np.full((4000, 2), 0.4)), 5, k=1)
    with pytest.warns(pcp.CalibrationWarning, match="count as errors"):
        assert pcp.calibrate_gate(tied, np.zeros(4000, int), 0.15).accepted_share == 0


@pytest.mark.parametrize(
    ("n_rows", "labels", "reason"),
    [
        (20, BEST, "too few.* a fresh sample of"),
        (4000, LABELS[::-1], "surest calibration rows count as errors"),
    ],
)
def test_where_nothing_is_certified_it_says_why(n_rows, labels, reason):
    with pytest.warns(pcp.CalibrationWarning, match=reason):
        gate = pcp.calibrate_gate(PROBA[:n_rows], labels[:n_rows])
    assert gate.guarantee.text.startswith("the gate accepts nothing")
    assert not gate.predict(np.eye(5)).accepted.any()
    assert pcp.evaluate(gate.predict(PROBA), LABELS) == pcp.GateEvaluation(4000, 0)
    assert "Nothing" in gate.plot().axes[0].get_title()


@pytest.mark.parametrize(("n_rows", "error_rate"), [(20, 0.01), (150, 0.025), (600, 0.035)])
def test_a_fresh_sample_of_the_advised_size_mostly_passes(n_rows, error_rate):
    rng, passed = np.random.default_rng(0), []

    def gate_on(n_rows):
        confidence = rng.uniform(0.5, 1, n_rows)
        labels = (rng.random(n_rows) < error_rate).astype(int)
        with collected_warnings():
            return pcp.calibrate_gate(np.c_[confidence, 1 - confidence], labels)

    while len(passed) < 30:
        if advice := re.search(r"fresh sample of ([\d,]+)", gate_on(n_rows).guarantee.text):
            size = int(advice[1].replace(",", ""))
            passed.append(gate_on(min(size, 200_000)).accepted_share > 0)
    assert np.mean(passed) > 0.7


def test_on_votes_the_advice_is_to_follow_the_panel(folder):
    rng = np.random.default_rng(0)
    answers = np.where(rng.random((5, 4000)) < 0.9, LABELS, rng.integers(5, size=(5, 4000)))
    pd.DataFrame(PROBA, columns=NAMES).to_csv("cal.csv", index_label="id")
    pd.DataFrame({"id": [*range(4000)] * 5, "label": NAMES[answers.ravel()]}).to_csv("votes.csv")
    command = "gate cal.csv --annotations votes.csv --error 0.15"
    assert "pass --rule consensus" in run(command).stderr
    for rule in ("consensus", "majority"):
        assert result(command, "--rule", rule)["accepted_share"] > 0.3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"miss_rate": 0.01}, "no miss_rate=.*lack the truth"),
        ({"sample_weight": np.ones(4000), "max_weight": 1}, "no sample_weight"),
        ({"groups": LABELS}, "no groups"),
        ({"rule": "mean"}, "choose from max, majority, consensus"),
        ({"error": 5}, "error must be"),
        ({"ids": LABELS}, "ids repeat"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        pcp.calibrate_gate(PROBA, MASK, **options)


def test_an_error_names_its_row_among_all():
    proba, checked = PROBA.copy(), np.where(np.arange(4000) % 2, LABELS, -1)
    proba[3000, 1] = np.nan
    with pytest.raises(pcp.InputError, match="row 3000"):
        pcp.calibrate_gate(proba, verified=checked, verified_at_random=True)


def test_version_1_opens(tmp_path):
    gate = pcp.load(FIXTURES / "gate-1.json")
    found = gate.predict([[0.02, 0.98], [0.6, 0.4]])
    assert (found.labels.tolist(), found.accepted.tolist()) == (["no", "yes"], [True, False])
    assert (gate.error, gate.guarantee.status) == (0.1, "proven")
    state = json.loads((FIXTURES / "gate-1.json").read_text())
    for change, message in [({"certified": 0}, "checksum"), ({"version": 99}, "upgrade")]:
        (tmp_path / "gate.json").write_text(json.dumps(state | change))
        with pytest.raises(pcp.InputError, match=message):
            pcp.load(tmp_path / "gate.json")


def test_on_the_command_line(folder):
    table = pd.DataFrame(PROBA, columns=NAMES).assign(label=NAMES[LABELS], group=LABELS % 2)
    table.to_parquet("cal.parquet")
    table.assign(label=NAMES[LABELS[::-1]]).to_parquet("wrong.parquet")
    assert "guarantee  proven" in output(
        "gate cal.parquet --error 0.15 -o gate.json --plot gate.png"
    )
    assert curve(pcp.load("gate.json")) == curve(GATE)
    assert (255 * imread("gate.png")[..., :3]).round().__eq__((0x2B, 0x7A, 0x4B)).all(axis=2).any()
    output("predict gate.json cal.parquet -o labels.parquet")
    written, expected = pd.read_parquet("labels.parquet"), GATE.predict(PROBA)
    assert (written["label"] == expected.labels).all()
    assert (written["accepted"] == expected.accepted).all()
    assert output("evaluate gate.json cal.parquet") == f"{pcp.evaluate(expected, NAMES[LABELS])}\n"
    assert result("evaluate gate.json cal.parquet")["status"] == "agrees"
    assert run("evaluate gate.json wrong.parquet --fail-below-target").exit_code == 3
    assert "no --sample-weight" in refusal("gate cal.parquet --sample-weight group")
    assert "no --group" in refusal("gate cal.parquet --group group")
    assert "partialcp evaluate" in refusal("report gate.json cal.parquet -o page.html")
    assert "also an input" in refusal("gate cal.parquet -o cal.parquet")
