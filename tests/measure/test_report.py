import base64
import itertools
import os
import pickle
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread

import partialcp as pcp
import samples
from partialcp._inputs.sampling import RowSample
from partialcp._measure.report import charts
from partialcp._measure.report.shift import share_rows
from partialcp._measure.report.study import study
from tables import output, result

PROBA, MASK, LABELS = samples.simulate(np.random.default_rng(1), 6000)
CAL, TEST = slice(3000), slice(3000, None)
MAX = pcp.calibrate(PROBA[CAL], MASK[CAL])
PRECISE = pcp.calibrate(PROBA[CAL], LABELS[CAL])
HOSTILE = [
    "<script>document.title = 'taken'</script>",
    "</td></table><img src=http://localhost:9/x>",
    "{{ 7 * 7 }} $\\frac{1}{$",
    "\"&amp;' 猫",
    "\u202e\ud800\x1b[31m\n" + "long" * 5000,
]


class Page(HTMLParser):
    """The tags, the addresses and the text."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.addresses, self.texts = [], [], []
        self.feed(source)
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(autouse=True)
def _no_charts(request, monkeypatch):
    """Drawing takes most of a report's time. The crowded page is made before this applies."""
    if "same_page" not in request.node.name:
        for name in ("set_sizes", "confidence"):
            monkeypatch.setattr(charts, name, lambda *_: "")


def examined(calibration, **fields):
    return study(calibration, [pcp.Batch(PROBA[TEST], **fields)])


def test_the_page_says_what_was_promised_and_found():
    made = pcp.report(MAX, PROBA[TEST], LABELS[TEST], MASK[TEST], calibration_rows=PROBA[CAL])
    expected = pcp.evaluate(MAX.predict(PROBA[TEST]), LABELS[TEST], MASK[TEST])
    assert (made.status, made.alarms, made.evaluation) == ("agrees", (), expected)
    text = Page(made.html).text
    for part in (MAX.guarantee.text[1:], f"{expected.coverage:.1%}", repr(MAX.threshold)):
        assert part in text
    assert text.index("agree with the promise") < text.index("Coverage by class")
    assert f"partialcp {pcp.__version__}" in text
    assert pickle.loads(pickle.dumps(made)) == made
    assert Page(made._repr_html_()).tags == ["iframe"]


def test_chunks_give_the_same_page(tmp_path):
    def chunks(rows):
        for at in range(rows.start or 0, rows.stop or 6000, 750):
            part = slice(at, at + 750)
            yield pcp.Batch(PROBA[part], MASK[part], verified=LABELS[part])

    earlier = pcp.Batch(PROBA[CAL], MASK[CAL])
    whole = pcp.report(MAX, PROBA[TEST], LABELS[TEST], MASK[TEST], calibration_rows=earlier)
    pcp.report(MAX, chunks(TEST), calibration_rows=chunks(CAL)).save(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text("utf-8") == whole.html


@given(size=st.integers(1, 50), steps=st.lists(st.integers(0, 400), min_size=1, max_size=8))
def test_a_sample_does_not_depend_on_the_chunks(size, steps):
    def sampled(steps):
        sample, first = RowSample(size, seed=0), 0
        for step in steps:
            sample.add(step, lambda rows, first=first: {"rows": first + rows})
            first += step
        return list(sample.held().get("rows", ()))

    assert sampled(steps) == sampled([sum(steps)])
    assert len(set(sampled(steps))) == min(size, sum(steps))


SHUFFLED = np.random.default_rng(0).permutation(LABELS[TEST])
HARD = np.where(PROBA[np.arange(6000), LABELS] < 0.2, LABELS, -1)[TEST]


@pytest.mark.parametrize(
    ("calibration", "given", "status", "words"),
    [
        (PRECISE, {"labels": SHUFFLED}, "short", "further below the target of 90%"),
        (PRECISE, {"candidates": np.eye(5, dtype=bool)[SHUFFLED]}, "short", "Even the upper bound"),
        (PRECISE, {"candidates": MASK[TEST]}, "undecided", "labels on a random sample"),
        (MAX, {"candidates": MASK[TEST]}, "agrees", "if the candidates hold the truth"),
        (PRECISE, {"labels": HARD}, "undecided", "not declared to be verified at random"),
        (PRECISE, {"labels": HARD, "verified_at_random": True}, "short", "must be a random sample"),
        (PRECISE, {"groups": LABELS[TEST]}, "unmeasured", "groups with the largest sets"),
        (
            pcp.calibrate(PROBA[CAL], MASK[CAL], rule="min"),
            {"labels": LABELS[TEST]},
            "short",
            "fall short of the target",
        ),
    ],
)
def test_verdicts(calibration, given, status, words):
    made = pcp.report(calibration, PROBA[TEST], **given)
    assert (made.status, "promise" in made.alarms) == (status, status == "short")
    assert words in Page(made.html).text


def test_a_few_rows_do_not_confirm_the_promise():
    made = pcp.report(MAX, PROBA[-5:], LABELS[-5:], calibration_rows=PROBA[:1])
    assert "Not tested" in made.html
    assert (made.evaluation.coverage, made.status) == (1, "undecided")


def test_a_low_group_breaks_only_a_promise_by_group():
    groups = np.arange(6000) % 30
    labels = np.where(groups[TEST] == 4, PROBA[TEST].argmin(axis=1), LABELS[TEST])
    by_group = pcp.report(
        pcp.calibrate(PROBA[CAL], LABELS[CAL], groups=groups[CAL]),
        PROBA[TEST],
        labels,
        groups=groups[TEST],
    )
    assert (by_group.status, "group" in by_group.alarms) == ("short", True)
    assert "The target applies to each." in " ".join(by_group.text.split())
    overall = pcp.report(MAX, PROBA[TEST], labels, groups=groups[TEST])
    assert (overall.status, "group" in overall.alarms) == ("agrees", True)
    assert "No rate is promised by group" in " ".join(overall.text.split())


def test_each_rule_is_held_to_its_own_rate():
    votes = MASK * 1 + 3 * np.eye(5, dtype=int)[PROBA.argmax(axis=1)]
    table = pcp.Votes.from_counts(votes)
    cal, test = table[CAL], table[TEST]
    for options, rate, words in [
        ({"rule": "weighted"}, "vote_coverage", "of a row's votes"),
        (
            {"rule": "consensus"},
            "panel_coverage",
            "Whether sets hold the true label is not measured",
        ),
        ({"cover": "any"}, "any_coverage", "an acceptable answer in"),
    ]:
        calibration = pcp.calibrate(PROBA[CAL], cal, **options)
        made = pcp.report(calibration, PROBA[TEST], None, test)
        assert getattr(made.evaluation, rate) == pytest.approx(0.9, abs=0.02)
        assert (made.status, words in Page(made.html).text) == ("agrees", True)
    assert examined(calibration, verified=SHUFFLED).verdict.status == "unmeasured"


def test_consensus_is_judged_only_by_the_calibrations_model(folder):
    rng, n_rows = np.random.default_rng(0), 21_000
    proba, _, labels = samples.simulate(rng, n_rows)
    who = rng.integers(500, size=(3, n_rows))
    is_right = rng.random(who.shape) < np.linspace(0.2, 1, 500)[who]
    given = np.where(is_right, labels, rng.integers(5, size=who.shape))
    answers = pd.DataFrame({"id": [*range(n_rows)] * 3, "who": who.ravel(), "label": given.ravel()})
    rows = pd.DataFrame(proba).rename_axis("id")
    rows[:20_000].to_csv("cal.csv")
    rows[20_000:].to_csv("test.csv")
    answers.to_csv("all.csv")
    answers[answers["id"] >= 20_000].to_csv("own.csv")
    votes = "--annotator who --annotations"
    output(f"calibrate cal.csv --rule consensus -o cal.json {votes} all.csv")
    said = output(f"report cal.json test.csv -o page.html {votes} own.csv")
    assert "Calibrate and test with one table of votes" in " ".join(said.split())
    assert result(f"evaluate cal.json test.csv {votes} own.csv")["status"] == "unmeasured"
    assert result(f"evaluate cal.json test.csv {votes} all.csv")["status"] == "agrees"
    output(f"gate cal.csv --rule consensus --error 0.45 -o gate.json {votes} all.csv")
    assert result(f"evaluate gate.json test.csv {votes} own.csv")["status"] == "unmeasured"
    assert result(f"evaluate gate.json test.csv {votes} all.csv")["status"] == "agrees"


def test_the_page_gives_no_accuracy_that_the_votes_cannot_tell():
    votes = pcp.Votes.from_wide(np.c_[LABELS, LABELS[::-1]][TEST], classes=range(5))
    assert Page(pcp.report(PRECISE, PROBA[TEST], None, votes).html).text.count("unknown") > 2


@pytest.mark.parametrize(("n_labels", "status"), [(50, "undecided"), (1000, "short")])
def test_labels_that_refute_the_candidates_come_first(n_labels, status):
    proba, sets = [[0.9, 0.1]] * 1000, [[0]] * 1000
    labels = [1] * n_labels + [None] * (1000 - n_labels)
    made = pcp.report(pcp.calibrate(proba, sets), proba, labels, sets)
    assert (made.status, made.alarms[0]) == (status, "candidates")
    assert made.text.startswith("The labels refute the candidates")
    assert made.evaluation.coverage_lower is None


def test_a_miss_rate_allows_some_labels_outside():
    calibration = pcp.calibrate(PROBA[CAL], MASK[CAL], miss_rate=0.02)
    for step, status in [(50, "agrees"), (10, "undecided")]:
        mask = MASK[TEST].copy()
        mask[::step] = ~np.eye(5, dtype=bool)[LABELS[TEST][::step]]
        found = examined(calibration, candidates=mask, verified=LABELS[TEST])
        assert (found.verdict.status, found.evaluation.coverage_lower) == (status, None)


@pytest.mark.parametrize("rule", ["max", "weighted", "majority"])
def test_an_expert_decides_whether_votes_cover_the_truth(rule):
    def verdict(answers, at_random=True):
        cal, test = (pcp.Votes.from_wide(answers[rows, None]) for rows in (CAL, TEST))
        sample = np.where(np.arange(3000) < 400, LABELS[TEST], -1)
        calibration = pcp.calibrate(PROBA[CAL], cal, rule=rule)
        batch = pcp.Batch(PROBA[TEST], test, verified=sample)
        return study(calibration, [batch], verified_at_random=at_random).verdict

    learnt = verdict(PROBA.argmax(axis=1))
    assert (learnt.status, [test.low[0] for test in learnt.overall]) == ("short", [False, True])
    careless = np.where(np.arange(6000) % 20, LABELS, 0)
    assert (verdict(careless).status, verdict(careless, False).status) == ("agrees", "undecided")


def test_annotating_only_the_easy_rows_confirms_nothing():
    votes = pcp.Votes.from_long({"id": range(6000), "label": LABELS})
    calibration = pcp.calibrate(PROBA[CAL], pcp.Votes.from_wide(LABELS[CAL, None]), rule="majority")
    ids = np.arange(3000, 6000)
    for chosen, status in [(ids % 3 == 0, "agrees"), (PROBA[TEST].max(axis=1) > 0.9, "undecided")]:
        assert (
            examined(calibration, candidates=votes[ids[chosen]], ids=ids).verdict.status == status
        )


def test_groups_of_classes_and_annotators():
    rng, tiers = np.random.default_rng(0), {0: "<urgent>"} | dict.fromkeys(range(1, 5), "routine")
    answers = np.where(
        rng.random((6000, 3)) < [0.05, 0.5, 0.1], rng.integers(5, size=(6000, 3)), LABELS[:, None]
    )
    votes = pcp.Votes.from_wide(pd.DataFrame(answers, columns=["Ann", "<Bo>", "Cy"]))
    calibration = pcp.calibrate(PROBA[CAL], votes[CAL], rule="majority", class_groups=tiers)
    made = pcp.report(calibration, PROBA[TEST], None, votes[TEST])
    assert made.status == "agrees"
    assert made.evaluation.by_class_group["<urgent>"].panel_coverage == pytest.approx(0.9, abs=0.04)
    text = Page(made.html).text
    assert "Panel's label by class group" in text
    assert text.index("<Bo> 3,000") < text.index("Cy 3,000") < text.index("Ann 3,000")
    spoilt = np.where(np.arange(3000) % 20, LABELS[TEST], 0)
    found = examined(calibration, candidates=pcp.Votes.from_wide(spoilt[:, None]))
    assert {"promise", "class_group"} <= {*found.alarms}


def test_labels_meet_the_rows_by_name():
    frame = pd.DataFrame(PROBA[TEST], index=np.arange(3000) + 7)
    made = pcp.report(PRECISE, frame, pd.Series(LABELS[TEST], frame.index)[::-1])
    assert made.evaluation == pcp.evaluate(PRECISE.predict(PROBA[TEST]), LABELS[TEST])


def test_calibration_rows_are_refused_among_those_to_test():
    for rows in (PROBA[CAL][::-1], PROBA[2500:], PROBA[:15].copy()):
        with pytest.raises(pcp.AssumptionError, match="include calibration rows"):
            pcp.report(MAX, rows, calibration_rows=PROBA[: len(rows) if len(rows) < 99 else 3000])
    with pytest.raises(pcp.AssumptionError, match="include calibration rows"):
        pcp.report(MAX, rows := np.eye(5), calibration_rows=pcp.Batch(rows))
    rng = np.random.default_rng(0)
    for levels, sizes in itertools.product(
        [3, 100, 3000, 10**6], [(30, 30), (50, 3000), (2000, 2000)]
    ):
        draws = ([rng.integers(levels, size=size) for size in sizes] for _ in range(30))
        assert not any(share_rows(*sides) for sides in draws)


def test_pairs_and_gain():
    found = examined(MAX, candidates=MASK[TEST], verified=LABELS[TEST])
    sets = MAX.predict(PROBA[TEST]).to_mask()
    together = np.triu(sets.T.astype(int) @ sets, 1)
    first, second, share, overlap = found.pairs[0]
    assert together[first, second] == together.max() == round(3000 * share)
    assert overlap == together.max() / sets[:, [first, second]].any(axis=1).sum()
    expected = [
        pcp.calibrate(PROBA[TEST], truth[TEST], rule=rule).predict(PROBA[TEST]).sizes.mean()
        for truth, rule in [(MASK, "max"), (LABELS, "max"), (MASK, "min")]
    ]
    assert list(found.gain) == expected
    assert examined(MAX, candidates=MASK[TEST], verified=HARD).gain.by_labels is None
    assert examined(PRECISE, candidates=MASK[TEST]).gain is None


def test_huge_sets_are_not_paired():
    proba = np.full((300, 100), 0.01)
    calibration = pcp.calibrate(proba, np.zeros(300, int))
    assert (
        "No two labels share a set, among the 0.0%"
        in Page(pcp.report(calibration, proba).html).text
    )
    proba[:30] = np.eye(100)[[3, 8]].mean(axis=0)
    assert study(calibration, [pcp.Batch(proba)]).pairs == [(3, 8, 1, 1)]


@pytest.mark.parametrize("form", ["logits", "top-k", "half", "randomised"])
def test_any_form_of_output(form):
    order = np.argsort(-PROBA, axis=1)[:, :4]
    logs = np.log(np.take_along_axis(PROBA, order, axis=1))
    rows, options = {
        "logits": (lambda at: np.log(PROBA[at]) + 3, {"logits": True}),
        "top-k": (lambda at: pcp.TopK(order[at], logs[at], 5, k=4), {"alpha": 0.5}),
        "half": (lambda at: PROBA[at].astype(np.float16), {}),
        "randomised": (PROBA.__getitem__, {"score": "aps", "randomized": True}),
    }[form]
    calibration = pcp.calibrate(rows(CAL), MASK[CAL], **options)
    found = study(calibration, [pcp.Batch(rows(TEST), MASK[TEST])], [pcp.Batch(rows(CAL))])
    assert np.sort(found.shift.confidence[1]) == pytest.approx(
        np.sort(PROBA[TEST].max(axis=1)), abs=1e-3
    )
    assert (found.shift.significant, found.gain is None) == (False, form == "top-k")


def test_calibration_chunks_need_not_all_have_candidates():
    earlier = [pcp.Batch(PROBA[:1500], MASK[:1500]), pcp.Batch(PROBA[1500:3000])]
    found = study(MAX, [pcp.Batch(PROBA[TEST])], earlier)
    assert (len(found.shift.confidence[0]), found.gain) == (3000, None)


def test_bad_input():
    with pytest.raises(pcp.InputError, match="row 3001: label 9"):
        pcp.report(MAX, iter([(PROBA[TEST], LABELS[TEST]), (PROBA[:2], [0, 9])]))
    with pytest.raises(pcp.InputError, match="calibration_rows, row 0"):
        pcp.report(MAX, PROBA[TEST], calibration_rows=PROBA[CAL] / 2)
    with pytest.raises(pcp.InputError, match="no calibration rows"):
        pcp.report(MAX, PROBA[TEST], calibration_rows=iter([]))
    with pytest.raises(pcp.InputError, match="needs a Calibration or a job first"):
        pcp.report(MAX.predict(PROBA), LABELS)


@pytest.fixture(scope="module")
def crowded():
    """1,000 classes, of which the first have hostile names, and are weak."""
    rng, names = np.random.default_rng(0), [*HOSTILE, *map(str, range(5, 1000))]
    labels = np.where(
        rng.random(6000) < 0.1, rng.integers(5, size=6000), rng.integers(1000, size=6000)
    )
    logits = rng.standard_normal((6000, 1000), np.float32)
    logits[np.arange(6000), labels] += np.where(labels < 5, 2, 5)
    logits[:, :2] += 1.5
    named = np.array(names, object)[labels]
    calibration = pcp.calibrate(logits[CAL], named[CAL], classes=names, logits=True)
    groups = np.array(HOSTILE, object)[labels[TEST] % 5]
    return pcp.report(
        calibration, logits[TEST], named[TEST], groups=groups, calibration_rows=logits[CAL]
    )


def test_it_stays_small_and_alone_with_users_text_as_text(crowded):
    page = Page(crowded.html)
    assert "class" in crowded.alarms
    assert all(name in page.texts for name in HOSTILE[:4])
    assert not {"script", "link", "iframe"} & {*page.tags}
    assert "\u202e" not in crowded.html
    assert crowded.text.replace("\n", "").isprintable()
    assert len(crowded.html.encode()) < 600_000
    assert len(page.addresses) == page.tags.count("img") == 3
    for address in page.addresses:
        kind, data = address.split(",")
        assert (kind, b"<svg" in base64.b64decode(data)) == ("data:image/svg+xml;base64", True)


def test_it_opens_in_a_browser(crowded, tmp_path):
    if not (browser := shutil.which("chromium")):
        if os.environ.get("CI") == "true":
            pytest.fail("CI must install chromium")
        pytest.skip("chromium is not installed")
    crowded.save(page := tmp_path / "page.html")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--window-size=1000,3600", "--dump-dom"]
    command = [browser, *flags, f"--screenshot={tmp_path / 'page.png'}", page.as_uri()]
    shown = Page(
        subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    )
    assert all(name in shown.texts for name in HOSTILE[:4])
    assert "taken" not in shown.texts
    # The size chart's bars are the only large patch of their blue; low slices are red.
    pixels = (255 * imread(tmp_path / "page.png")[..., :3]).round()
    assert (pixels == (0x2F, 0x66, 0x90)).all(axis=2).sum() > 10_000
    assert (pixels == (0xC0, 0x39, 0x2B)).all(axis=2).sum() > 200
    assert (pixels[:, :20] == 255).all()
