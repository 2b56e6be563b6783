"""Each answer is one vote, and so are all of one annotator's answers on an item."""

import json
import pickle
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import partialcp as pcp
from partialcp import Votes
from partialcp._inputs.classes import Classes
from partialcp._inputs.vote_cells import Answers, tally
from partialcp._inputs.votes import concatenated
from partialcp._rules import make_rule
from partialcp.io import read_votes

NAMES = ["cat", "dog", "fox"]
LABELS = st.sampled_from([*NAMES, None])
ITEMS, PEOPLE = st.integers(0, 70), st.sampled_from(["ann", "bo", "7", None])


def plain_counts(rows):
    answers, counts = defaultdict(list), {item: [0, 0, 0] for item, _, _ in rows}
    for at, (item, who, answer) in enumerate(rows):
        answers[item, who or at] += filter(None, answer if isinstance(answer, list) else [answer])
    for (item, who), labels in answers.items():
        labels = {*labels} if isinstance(who, str) else labels
        for label in labels:
            counts[item][NAMES.index(label)] += 1 / len(labels)
    return counts


def from_rows(rows, named):
    table = dict(zip(["id", "who", "label"], map(list, zip(*rows, strict=True)), strict=True))
    return Votes.from_long(table, annotator="who" if named else None, classes=NAMES)


@given(data=st.data(), named=st.booleans(), listed=st.booleans())
def test_against_a_plain_count(kernels, data, named, listed):
    answer = st.lists(LABELS, max_size=4) if listed else LABELS
    rows = data.draw(
        st.lists(st.tuples(ITEMS, PEOPLE if named else st.none(), answer), max_size=80)
    )
    rows = [*rows, (0, None, "cat")]
    votes, expected = from_rows(rows, named), plain_counts(rows)
    counts = votes.to_counts()
    assert votes.ids == [*expected]
    assert np.allclose(counts, [*expected.values()], rtol=1e-12)
    assert np.array_equal(from_rows(rows[::-1], named).reindex(votes.ids).to_counts(), counts)
    assert np.array_equal(concatenated([votes[:1], votes[1:]]).to_counts(), counts)
    assert np.array_equal(pickle.loads(pickle.dumps(votes[::-1])).to_counts(), counts[::-1])
    top = np.isclose(counts, counts.max(axis=1, keepdims=True)) & (counts > 0)
    assert np.array_equal(
        make_rule("majority").panel(votes, Classes.named(NAMES)).labels.to_counts(), top
    )


@pytest.mark.parametrize("n_classes", [1, 700, 2**20])
def test_many_items_and_classes(n_classes):
    rng = np.random.default_rng(0)
    items, labels = rng.integers(20_000, size=60_000), rng.integers(n_classes, size=60_000)
    cells = tally([Answers(items.astype("i4"), labels.astype("i4"))], 20_000, n_classes)
    keys, counts = np.unique(items * n_classes + labels, return_counts=True)
    rows = np.repeat(np.arange(20_000), np.diff(cells.offsets))
    assert np.array_equal(rows * n_classes + cells.indices, keys)
    assert np.array_equal(cells.values, counts)


def test_a_long_answer_is_one_vote():
    answers = [[0], [*range(1, 19)]]
    for votes in (Votes.from_long({"id": [5, 5], "label": answers}), Votes.from_wide([answers])):
        assert np.allclose(votes.to_counts(), [[1] + [1 / 18] * 18])
    sets = pcp.LabelSets.from_lists(answers[1:], n_classes=19)
    assert pcp.evaluate(sets, candidates=votes).vote_coverage == pytest.approx(0.5)


def test_an_answer_that_could_be_a_mask(folder):
    table = {"id": [1, 2], "label": [[0, 0, 1], [1, 0, 0]]}
    with pytest.raises(pcp.InputError, match="row 0: this answer could be labels, or a 0/1 mask"):
        Votes.from_long(table, classes=[0, 1, 2])
    write("a.jsonl", {"id": 1, "label": [2]}, {"id": 2, "label": [0, 0, 1]})
    with pytest.raises(pcp.InputError, match=r"line 2.*0/1 mask"):
        read("a.jsonl", classes=range(3))
    with pytest.raises(pcp.InputError, match="counts by class"):
        Votes.from_long({"id": [1, 2], "label": [[2, 0, 1], [1, 2, 0]]}, classes=[0, 1, 2])
    write("a.jsonl", {"id": 1, "label": [2, 2, 1]}, {"id": 2, "label": [0, 0, 1]})
    assert read("a.jsonl", classes=range(3)).to_counts().tolist() == [[0, 1, 2], [2, 1, 0]]


def write(path, *rows):
    Path(path).write_text("\n".join(map(json.dumps, rows)), "utf-8")


def read(*paths, classes=NAMES, **columns):
    return read_votes(paths, classes=classes, **columns)


def test_several_files_with_their_annotators(folder):
    Path("a.csv").write_text("id,worker,label\n1,7,cat\n1,bo,dog\n2,,fox\n2,,fox\n", "utf-8")
    pd.DataFrame({"id": [1, 3], "worker": 7, "label": "cat"}).to_parquet("b.parquet")
    assert read("a.csv", "b.parquet").to_counts().tolist() == [[2, 1, 0], [0, 0, 2], [1, 0, 0]]
    votes = read("a.csv", "b.parquet", annotator="worker")
    assert votes.to_counts().tolist() == [[1, 1, 0], [0, 0, 2], [1, 0, 0]]
    table = votes.annotators().to_pydict()
    assert dict(zip(table["annotator"], table["answers"], strict=True)) == {"7": 2, "bo": 1, "": 2}
    with pytest.raises(pcp.InputError, match="no column 'rater' among 'id', 'worker'"):
        read("a.csv", annotator="rater")


def test_a_wide_tables_columns_are_its_annotators(folder):
    wide = pd.DataFrame({"r1": ["cat", "dog"], "r2": ["cat", None]}, pd.Index([4, 9], name="id"))
    wide.to_csv("wide.csv")
    table = read("wide.csv", label="r*").annotators()
    assert table.to_pylist() == Votes.from_wide(wide, classes=NAMES).annotators().to_pylist()
    assert table["answers"].to_pylist() == [2, 1]


@pytest.mark.parametrize("columns", [{}, {"votes": "counts"}, {"label": "counts"}])
def test_counts_that_are_joined_by_id(folder, columns):
    counts = {"a": {"cat": 7}, "b": {"fox": 1, "dog": 2}}
    write("c.jsonl", *({"id": id, "counts": row} for id, row in counts.items()))
    found = read("c.jsonl", **columns).reindex(["b", "a"])
    assert found.to_counts().tolist() == [[0, 2, 1], [7, 0, 0]]


def test_votes_are_joined_without_scipy():
    program = """
import sys, numpy as np, partialcp as pcp
votes = pcp.Votes.from_long({"id": np.arange(60) // 2, "label": np.arange(60) % 3})
pcp.calibrate(np.full((30, 3), 1 / 3), votes, ids=np.arange(30)[::-1], rule="weighted")
assert "scipy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
