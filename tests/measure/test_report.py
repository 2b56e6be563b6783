import base64
import os
import pickle
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread

import partialcp as pcp
import samples
from partialcp._measure.report.sample import Sample
from partialcp._measure.report.study import study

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
        sample, first = Sample(size), 0
        for step in steps:
            sample.offer(step, lambda rows, first=first: {"rows": first + rows})
            first += step
        return list(sample.columns().get("rows", ()))

    assert sampled(steps) == sampled([sum(steps)])
    assert len(set(sampled(steps))) == min(size, sum(steps))


SHUFFLED = np.random.default_rng(0).permutation(LABELS[TEST])
HARD = np.where(PROBA[np.arange(6000), LABELS] < 0.2, LABELS, -1)[TEST]


@pytest.mark.parametrize(
    ("calibration", "given", "status", "words"),
    [
        (PRECISE, {"labels": SHUFFLED}, "short", "further below the target of 90%"),
        (PRECISE, {"candidates": np.eye(5, dtype=bool)[SHUFFLED]}, "short", "Even the upper bound"),
        (PRECISE, {"candidates": MASK[TEST]}, "undecided", "verify a random sample"),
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
    cal, test = (pcp.Votes.from_counts(votes[rows]) for rows in (CAL, TEST))
    for options, rate, words in [
        ({"rule": "weighted"}, "vote_coverage", "of a row's votes"),
        ({"cover": "any"}, "any_coverage", "an acceptable answer in"),
    ]:
        calibration = pcp.calibrate(PROBA[CAL], cal, **options)
        made = pcp.report(calibration, PROBA[TEST], SHUFFLED, test)
        assert getattr(made.evaluation, rate) == pytest.approx(0.9, abs=0.02)
        assert made.evaluation.coverage < 0.8
        assert (made.status, words in Page(made.html).text) == ("agrees", True)
    assert examined(calibration, verified=SHUFFLED).verdict.status == "unmeasured"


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
        "top-k": (lambda at: pcp.TopK(order[at], logs[at], 5), {"alpha": 0.5}),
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
    with pytest.warns(pcp.CalibrationWarning, match="are the calibration rows"):
        study(MAX, [pcp.Batch(PROBA[CAL])], [pcp.Batch(PROBA[CAL][::-1])])
    with pytest.raises(pcp.InputError, match="row 3001: label 9"):
        pcp.report(MAX, iter([(PROBA[TEST], LABELS[TEST]), (PROBA[:2], [0, 9])]))
    with pytest.raises(pcp.InputError, match="calibration_rows, row 0"):
        pcp.report(MAX, PROBA[TEST], calibration_rows=PROBA[CAL] / 2)
    with pytest.raises(pcp.InputError, match="no calibration rows"):
        pcp.report(MAX, PROBA[TEST], calibration_rows=iter([]))
    with pytest.raises(pcp.InputError, match="needs a Calibration first"):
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
