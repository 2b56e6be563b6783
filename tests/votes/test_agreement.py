"""Krippendorff's alpha, against the package of that name."""

import itertools
import math

import krippendorff
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import partialcp as pcp
import samples
from partialcp import Votes
from partialcp.io import Table, read_votes

CELLS = st.sampled_from([0.0, 0.0, 1.0, 2.0, 3.0, np.nan])


def reference(answers):
    return krippendorff.alpha(answers.T, level_of_measurement="nominal")


@given(st.lists(st.lists(CELLS, min_size=5, max_size=5), min_size=1, max_size=30))
def test_each_form_of_votes_against_the_package(rows):
    answers = np.array(rows)
    paired = answers[(~np.isnan(answers)).sum(axis=1) > 1]
    assume(len(np.unique(paired[~np.isnan(paired)])) > 1)
    wide = Votes.from_wide(answers)
    items, people = np.indices(answers.shape).reshape(2, -1)
    long = {"id": items, "who": people, "label": answers.ravel()}
    for votes in (
        wide,
        Votes.from_counts(wide.to_counts()),
        Votes.from_lists(rows, classes=range(9)),
        Votes.from_long(long),
        Votes.from_long(long, annotator="who"),
    ):
        assert votes.agreement() == pytest.approx(reference(answers), abs=1e-12)


def test_real_votes(data):
    answers = np.load(data / "cifar10n" / "cifar10n.npz")["annotations"]
    assert Votes.from_wide(answers).agreement() == pytest.approx(reference(answers), abs=1e-12)


@pytest.mark.parametrize("lists", [[["a"], ["b"]], [["a", "a"], ["b"]], [["a", "a"]]])
def test_no_figure_where_the_votes_cannot_tell(lists):
    assert math.isnan(Votes.from_lists(lists).agreement())


@given(
    st.lists(st.lists(st.sets(st.integers(2, 5), min_size=1), min_size=2, max_size=4), max_size=9)
)
def test_a_shared_vote_agrees_by_its_shares(items):
    items = [[{2}, {3}], *items]
    differing = sum(
        (1 - len(first & second) / len(first) / len(second)) / (len(item) - 1)
        for item in items
        for first, second in itertools.permutations(item, 2)
    )
    rows = [
        (id, who, [*labels]) for id, item in enumerate(items) for who, labels in enumerate(item)
    ]
    table = pd.DataFrame(rows, columns=["id", "who", "label"])
    votes = Votes.from_long(table, annotator="who")
    totals = votes.to_counts().sum(axis=0)
    expected = 1 - differing * (len(rows) - 1) / (len(rows) ** 2 - totals @ totals)
    assert votes.agreement() == pytest.approx(expected)
    assert Votes.from_long(table).agreement() <= expected + 1e-9


def test_two_spellings_in_a_file_need_the_classes(folder):
    (folder / "a.csv").write_text("id,label\n1,fox\n1,FOX\n2,cat\n2,cat\n")
    with pytest.raises(pcp.InputError, match="'FOX' and 'fox' could be one label or two"):
        read_votes("a.csv").agreement()
    assert read_votes("a.csv", classes=["cat", "fox"]).agreement() == 1


def test_the_report_shows_it_from_arrays_chunks_and_files(folder):
    rng = np.random.default_rng(0)
    proba, _, labels = samples.simulate(rng, 900, width=3)
    answers = np.where(rng.random((900, 3)) < 0.7, labels[:, None], rng.integers(3, size=(900, 3)))
    votes = Votes.from_wide(answers)
    calibration = pcp.calibrate(proba[:300], votes[:300], rule="majority")
    new = pd.DataFrame({"proba": list(proba), "counts": list(votes.to_counts())})[300:]
    new.to_parquet("new.parquet", index=False)
    chunks = ((proba[at : at + 200], votes[at : at + 200]) for at in (300, 500, 700))
    for page in (
        pcp.report(calibration, proba[300:], candidates=votes[300:]),
        pcp.report(calibration, chunks),
        pcp.report(calibration, Table("new.parquet", votes="counts")),
        pcp.report(pcp.Audit(proba[300:], votes[300:], error=0.1)),
    ):
        assert f"Krippendorff's alpha is {reference(answers[300:]):.3f}" in page.html
    assert "Krippendorff" not in pcp.report(calibration, proba[300:], labels[300:]).html
