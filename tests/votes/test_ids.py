"""The table of ids gives what a plain dict does."""

import re
import unicodedata
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import partialcp as pcp
from partialcp import _core
from partialcp._inputs import join as joins
from partialcp._inputs import vote_cells
from partialcp._inputs.classes import Classes
from partialcp._inputs.ids import (
    IdSample,
    first_repeat,
    first_rows,
    from_core,
    id_column,
    positions_in,
    to_core,
)
from partialcp._inputs.vote_cells import Answers, Ballots

EDGES = [-(2**63), 2**63 - 1]
NUMBERS = st.integers(-5, 40) | st.sampled_from(EDGES)
ODD = [
    "007",
    "-0",
    "+7",
    "7 ",
    "7.0",
    "é",
    "a" * 70,
    "a" * 8,
    "a" * 9,
    "a" * 16 + "b",
    str(2**63),
    str(2**64 + 7),
]
TEXTS = NUMBERS.map(str) | st.sampled_from(ODD)
SERIALS = st.integers(0, 20)
COLUMNS = st.one_of(st.lists(ids, min_size=1, max_size=90) for ids in (SERIALS, NUMBERS, TEXTS))


def texts(ids):
    if not isinstance(ids, list):
        return [*map(str, ids.to_pylist())]
    return [respelt(str(id)) for id in ids]


def respelt(text, trim=False):
    text = unicodedata.normalize("NFC", text.strip(" \t\n\r\f") if trim else text)
    return re.sub(r"\A(-?(?:0|[1-9][0-9]{0,14}))\.0+\Z", r"\1", text)


@given(
    st.lists(st.none() | st.text("-.0 17ée\u0301\u212b猫", max_size=5), min_size=1), st.booleans()
)
def test_each_id_has_one_spelling(ids, trim):
    column = id_column(pa.array(["dd ", *ids], pa.string())[1:], trim=trim)
    column.validate(full=True)
    assert column.to_pylist() == [respelt(id or "", trim) or None for id in ids]


@given(columns=st.lists(COLUMNS, min_size=1, max_size=3))
def test_numbering_and_positions(kernels, columns):
    table, spelt = _core.IdTable(), [text for column in columns for text in texts(column)]
    for column in columns:
        table.add(to_core(id_column(pa.array(column[:1] + column)[1:])))
    assert table.first_rows().tolist() == [*map(spelt.index, spelt)]
    numbers, distinct = table.distinct()
    distinct = from_core(distinct)
    assert texts(distinct) == [*dict.fromkeys(spelt)]
    assert texts(distinct.take(numbers)) == spelt
    ids, known = texts(columns[-1]), texts(columns[0])
    found = positions_in(id_column(columns[-1]), id_column(columns[0]))
    assert found.tolist() == [known.index(id) if id in known else -1 for id in ids]


@pytest.mark.parametrize(
    "spell", [np.asarray, lambda ids: 1000 * ids, lambda ids: np.char.add("img-", ids.astype(str))]
)
def test_more_rows_than_a_chunk_holds(spell):
    ids = np.random.default_rng(0).integers(90_000, size=140_000)
    _, firsts, inverse = np.unique(ids, return_index=True, return_inverse=True)
    assert np.array_equal(first_rows(id_column(spell(ids))), firsts[inverse])


@given(st.lists(st.lists(st.integers(0, 12), min_size=1, max_size=4), min_size=17, max_size=50))
def test_serial_ids_in_many_batches(kernels, batches):
    table = _core.IdTable()
    for batch in batches:
        table.add(to_core(id_column(np.array(batch))))
    ids = [id for batch in batches for id in batch]
    assert table.first_rows().tolist() == [ids.index(id) for id in ids]


def test_unsigned_ids_are_not_their_signed_twins():
    unsigned = id_column(np.array([2**64 - 1, 5], np.uint64))
    assert positions_in(unsigned, id_column([5, -1])).tolist() == [-1, 0]


@given(st.lists(TEXTS | st.sampled_from([None, ""]), min_size=1, max_size=12))
def test_the_first_repeat(ids):
    repeats = [(ids.index(id), row) for row, id in enumerate(ids) if id and id in ids[:row]]
    assert first_repeat(ids) == (repeats[0] if repeats else None)


@pytest.mark.parametrize("repeat", ["nothing", "one id often", "each id twice"])
def test_a_sample_shows_repeats_however_the_stream_is_split(repeat):
    rng = np.random.default_rng(0)
    ids = rng.permutation(100_000) // (2 if repeat == "each id twice" else 1)
    if repeat == "one id often":
        ids[rng.random(len(ids)) < 0.3] = 7
    sample = IdSample()
    for start in range(90_000, -1, -10_000):
        sample = sample.merge(IdSample.of(ids[start : start + 10_000], start))
    assert all(map(np.array_equal, sample, IdSample.of(ids)))
    true_share = 1 - len(np.unique(ids)) / len(ids)
    assert sample.repeated_share == pytest.approx(true_share, rel=0.1)


@given(
    items=st.lists(st.integers(0, 30), min_size=1, max_size=8, unique=True),
    parts=st.lists(st.lists(st.integers(0, 30), max_size=6), max_size=12),
    form=st.sampled_from(["votes", "answers"]),
    least_block=st.sampled_from([1, 100]),
    all_predicted=st.booleans(),
)
def test_a_join_in_blocks(items, parts, form, least_block, all_predicted):
    if all_predicted:
        parts = [[*{id for part in parts for id in part} - {*items}], items[::-1]]
    ids = [id for part in parts for id in part]
    votes = pcp.Votes.from_long({"id": items, "label": items}, classes=range(31))
    ballots, blocks = Ballots(Classes(31)), (np.array(part, int) for part in parts)
    ballots.add(id_column(items * 2), [(Answers(None, np.array(items * 2)), None)])
    rows = [row for row, id in enumerate(ids) if id in items]
    with mock.patch.object(vote_cells, "FEWEST_MATCHED", least_block):
        try:
            if form == "votes":
                found = joins.join(votes, blocks)
            else:
                _, found = joins.join_answers(ballots, blocks)
        except pcp.InputError:
            assert not rows or len({*ids}) < len(ids)
            return
    assert found.rows.tolist() == rows
    assert found.votes.to_sets().to_lists() == [[ids[row]] for row in rows]
    assert len({ids[row] for row in rows}) == len(rows) == len(items) - found.unpredicted
    assert (found.n_rows, found.complete) == (len(ids), len(rows) == len(ids))


def test_an_upload_is_matched_by_its_file_name():
    uploads = ["/data/upload/3/8f76d6b2-a.jpg", "/data/upload/3/0c1d2e3f-12345678-b.jpg"]
    votes = pcp.Votes.from_long({"id": uploads, "label": ["cat", "dog"]})
    for ids in (["12345678-b.jpg", "a.jpg"], uploads[::-1]):
        assert joins.join(votes, [ids]).votes.to_sets().to_lists() == [["dog"], ["cat"]]
        assert votes.reindex(ids).to_sets().to_lists() == [["dog"], ["cat"]]
    twice = pcp.Votes.from_long(
        {"id": [uploads[0], "/data/upload/3/00000000-a.jpg"], "label": ["a", "b"]}
    )
    with pytest.raises(pcp.InputError, match=r"rows of votes share an id \('a.jpg'\)"):
        joins.join(twice, [["a.jpg"]])
