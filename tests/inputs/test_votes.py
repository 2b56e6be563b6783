import pickle
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import partialcp as pcp
import reference
import samples
from partialcp import Votes

lenient = pytest.mark.filterwarnings("ignore:too few rows")
pytestmark = pytest.mark.filterwarnings("ignore:too many rows have a candidate whose probability")
NAMES = ["cat", "NA", "007", "sea lion"]
DATA = samples.exact_rows(0, 40, 4, grain=64)


def listed(votes, labels):
    return [[labels[at] for at in np.repeat(np.arange(len(row)), row)] for row in votes]


def long(lists, ids):
    pairs = [(id, label) for id, row in zip(ids, lists, strict=True) for label in row]
    return pd.DataFrame(pairs, columns=["id", "label"]).sample(frac=1, random_state=0)


def wide(lists, filler):
    width = max(map(len, lists))
    return [row + [filler] * (width - len(row)) for row in lists]


@lenient
@settings(max_examples=25)
@given(
    data=samples.rows(30, widths=[2, 4]),
    named=st.booleans(),
    text_ids=st.booleans(),
    rule=st.sampled_from(["max", "weighted", "mean"]),
    alpha=samples.alphas,
)
def test_every_form_gives_the_same_calibration(data, named, text_ids, rule, alpha):
    n_rows, width = data.votes.shape
    labels = NAMES[:width] if named else [*range(width)]
    ids = [f"0{7 * row}" if text_ids else 7 * row + 1 for row in range(n_rows)]
    frame, lists = pd.DataFrame(data.proba, ids, labels), listed(data.votes, labels)
    table = long(lists, ids)
    forms = [
        Votes.from_counts(data.votes),
        Votes.from_counts(data.votes.tolist()),
        Votes.from_counts(scipy.sparse.coo_array(data.votes)),
        Votes.from_counts([*map(Counter, lists)]),
        Votes.from_counts(pd.crosstab(table["id"], table["label"])),
        Votes.from_counts(table.value_counts().unstack()),
        Votes.from_lists(lists),
        Votes.from_lists(pl.Series(lists)),
        Votes.from_lists(table.groupby("id", sort=False)["label"].agg(list)),
        Votes.from_wide(wide(lists, None)),
        Votes.from_wide(pd.DataFrame(wide(lists, np.nan), ids)[::-1]),
        Votes.from_wide(np.array(wide(lists, -1)), abstain=-1),
        Votes.from_long(table),
        Votes.from_long(table.astype("category")),
        Votes.from_long(table.astype(str).to_dict("list")),
        Votes.from_long(table.assign(who=range(len(table))), annotator="who"),
        Votes.from_long(pa.table(table.set_axis(["a", "b"], axis=1)), id="a", label="b"),
    ]
    weights = {"weights": data.votes} if rule == "weighted" else {}
    expected = pcp.calibrate(frame, data.votes > 0, alpha, rule=rule, **weights)
    for votes in forms:
        assert pcp.calibrate(frame, pickle.loads(pickle.dumps(votes)), alpha, rule=rule) == expected
        assert votes.to_counts().sum() == data.votes.sum()


@lenient
@given(data=samples.rows(widths=[2, 5]), alpha=samples.alphas, delta=st.sampled_from([0.07, 0.4]))
def test_weighted_with_delta_against_the_reference(data, alpha, delta):
    table, votes = [*map(reference.scores, data.proba)], Votes.from_counts(data.votes)
    found = pcp.calibrate(data.proba, votes, alpha, rule="weighted", delta=delta)
    assert found.threshold == reference.risk_controlling_threshold(table, data.votes, alpha, delta)


FRAME = pd.DataFrame(DATA.proba, [f"{row:03}" for row in range(40)], NAMES)
TABLE = long(listed(DATA.votes, NAMES), FRAME.index)
VOTES = Votes.from_long(TABLE)
NUMBERED = FRAME.reset_index(drop=True)


def test_predictions_that_nobody_annotated_are_left_out_and_counted():
    some = Votes.from_long(TABLE[TABLE["id"] >= "010"])
    options = {"alpha": 0.5, "score": "aps", "seed": 1, "classes": NAMES}
    with pytest.warns(pcp.CalibrationWarning, match="30 items matched, and 10 .* random sample"):
        found = pcp.calibrate(DATA.proba, some, ids=FRAME.index, groups=DATA.groups, **options)
    rest = {"ids": FRAME.index[10:], "groups": DATA.groups[10:]}
    assert found == pcp.calibrate(DATA.proba[10:], DATA.votes[10:] > 0, **rest, **options)
    assert "10 others were left out" in found.guarantee.text


@pytest.mark.parametrize(
    ("proba", "votes", "message"),
    [
        (FRAME.rename(index="x{}".format), VOTES, "40 of 40 .* such as 'x000'.* spell the ids"),
        (FRAME.rename(index={"007": "7.0"}), VOTES, "1 of 40 .* '007' where .* have '7'"),
        (NUMBERED, Votes.from_long({"id": range(1, 41), "label": ["cat"] * 40}), "only counts"),
        (pd.concat([FRAME, FRAME[:1]]), VOTES, r"several predictions share an id \('000'\)"),
        (NUMBERED, VOTES, r"have '0\d\d' where the predictions have '\d"),
        (FRAME, Votes.from_long(TABLE.replace("NA", "owl")), "row 1: label 'owl'"),
        (DATA.proba, VOTES, "give the predictions' ids="),
        (FRAME.assign(cat=np.nan), Votes.from_long({"id": ["007"], "label": ["cat"]}), "row 7,"),
        (DATA.proba, Votes.from_lists(listed(DATA.votes, NAMES)), "pass classes="),
        (DATA.proba, Votes.from_wide(np.array([[0, -1]] * 40)), "abstain=-1"),
        (DATA.proba, Votes.from_counts(DATA.votes[:, :3]), "3 columns, but there are 4"),
    ],
)
def test_bad_joins(proba, votes, message):
    with pytest.raises(pcp.InputError, match=message):
        pcp.calibrate(proba, votes)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Votes.from_long(TABLE, id="item"), "one column 'item', and have 'id', 'label'"),
        (lambda: Votes.from_long({"id": [1, None], "label": [0, 0]}), "row 1: a value of 'id'"),
        (lambda: Votes.from_counts([[1, 0], [-1, 2]]), "row 1, column 0: -1 is not a count"),
        (lambda: Votes.from_counts([{"a": 1}, {"b": "x"}]), "row 1: 'x'"),
        (lambda: Votes.from_wide([[None], [np.nan]]), "there are no votes"),
        (lambda: Votes.from_lists(FRAME), "Votes.from_wide"),
    ],
)
def test_bad_votes(make, message):
    with pytest.raises(pcp.InputError, match=message):
        make()


def test_votes_that_have_names_never_pair_by_position():
    grouped = TABLE.astype({"id": int}).groupby("id", sort=False)["label"].agg(list)
    votes = Votes.from_lists(grouped, classes=NAMES)
    for proba in (NUMBERED, DATA.proba):
        for some in (votes, votes[:], pickle.loads(pickle.dumps(votes))):
            with pytest.raises(pcp.InputError, match=r"name their items.* ids="):
                pcp.calibrate(proba, some)
    expected = pcp.calibrate(FRAME, VOTES)
    assert pcp.calibrate(NUMBERED, votes, ids=range(40)) == expected
    # Names that count the rows say the same as position.
    assert pcp.calibrate(NUMBERED, Votes.from_lists(grouped.sort_index())) == expected
    with pytest.raises(pcp.InputError, match="unclear how the rows pair"):
        pcp.calibrate(NUMBERED[::-1], Votes.from_counts(pd.DataFrame(DATA.votes, columns=NAMES)))


def test_votes_keep_their_rows_names():
    votes = Votes.from_counts(pd.DataFrame(DATA.votes, FRAME.index, NAMES))
    assert pcp.calibrate(FRAME, votes[::-1]) == pcp.calibrate(FRAME, VOTES)
    repeating = FRAME.set_axis([*range(20)] * 2)
    votes = Votes.from_counts(pd.DataFrame(DATA.votes, repeating.index, NAMES))
    assert pcp.calibrate(repeating, votes) == pcp.calibrate(FRAME, VOTES)
    with pytest.raises(pcp.InputError, match="several rows of votes share an id"):
        votes.reindex([0])


def test_items_without_a_prediction_are_left_out():
    expected = pcp.calibrate(FRAME[10:], DATA.votes[10:] > 0, 0.5)
    assert pcp.calibrate(FRAME[10:], VOTES, 0.5).threshold == expected.threshold


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"miss_rate": 0.2}, "6 of 40 rows have"),
        ({"groups": np.arange(40) < 12}, "6 of 12 rows in"),
    ],
)
def test_too_many_rows_without_a_label(options, message):
    with pytest.warns(pcp.CalibrationWarning, match=message):
        pcp.calibrate(FRAME, [None] * 6 + ["cat"] * 34, 0.3, unlabelled="any", **options)


def test_votes_as_the_weights_of_other_candidates():
    found = pcp.calibrate(FRAME, np.ones((40, 4), bool), 0.5, rule="weighted", weights=VOTES)
    assert found == pcp.calibrate(FRAME, VOTES, 0.5, rule="weighted")


def test_each_chunk_takes_its_own_votes():
    halves = FRAME[:20], FRAME[20:]
    whole = pcp.calibrate(FRAME, VOTES)
    assert pcp.calibrate_chunks(lambda: [(h, VOTES) for h in halves]).threshold == whole.threshold
    found = pcp.calibrate_chunks(lambda: [(half, VOTES.reindex(half.index)) for half in halves])
    assert found == whole


def test_reindex_and_narrowing_a_prediction():
    ordered = Votes.from_long(TABLE, classes=NAMES).reindex([*FRAME.index, "new"])
    assert np.array_equal(ordered.to_counts(), [*DATA.votes, [0] * 4])
    calibration = pcp.calibrate(FRAME, VOTES, 0.5)
    expected = calibration.predict(DATA.proba[5:], candidates=DATA.votes[5:] > 0)
    assert calibration.predict(FRAME[5:], candidates=VOTES) == expected


@pytest.mark.parametrize("rule", ["max", "weighted"])
def test_rows_without_a_label(rule):
    lists = [["?"], *listed(DATA.votes, NAMES)[1:]]
    votes, filled = (
        Votes.from_lists(lists, abstain="?"),
        Votes.from_lists([[FRAME.iloc[0].idxmin()], *lists[1:]]),
    )
    with pytest.raises(pcp.InputError, match=r'row 0: .* unlabelled="any"'):
        pcp.calibrate(FRAME, votes, 0.3, rule=rule)
    found = pcp.calibrate(FRAME, votes, 0.3, rule=rule, unlabelled="any")
    assert found == pcp.calibrate(FRAME, filled, 0.3, rule=rule)
    with pytest.warns(pcp.CalibrationWarning, match="20 of 40 rows have no label, which is too"):
        pcp.calibrate(FRAME, ["cat", None] * 20, 0.3, rule=rule, unlabelled="any")


@pytest.mark.parametrize("form", [list, pa.array])
def test_votes_in_a_form_that_loses_them(form):
    with pytest.raises(pcp.InputError, match="from_counts"):
        pcp.calibrate(DATA.proba, form([[0, 0, 0, 3]] * 40))
    with pytest.raises(pcp.InputError, match="from_lists"):
        pcp.calibrate(FRAME, form([["cat"] * 19 + ["NA"]] * 40), rule="weighted")


def test_weights_that_are_ratios_for_whole_rows():
    ratios = 0.1 + DATA.draws
    weights = DATA.mask * ratios[:, None]

    def in_chunks(weights):
        rows = [slice(at, at + 2) for at in range(0, 40, 2)]
        chunks = [pcp.Batch(DATA.proba[at], DATA.mask[at], weights[at]) for at in rows]
        return pcp.calibrate_chunks(lambda: chunks, 0.5, rule="weighted")

    advice = 'pass sample_weight= with rule="max" and max_weight='
    with pytest.raises(pcp.InputError, match=advice):
        pcp.calibrate(FRAME, DATA.mask, rule="weighted", weights=weights)
    with pytest.raises(pcp.InputError, match=advice):
        in_chunks(weights)
    advised = {"sample_weight": ratios, "max_weight": 1.1}
    assert pcp.calibrate(FRAME, DATA.mask, 0.5, rule="max", **advised).n_rows == 40
    last = np.flatnonzero(DATA.mask.sum(axis=1) > 1)[-1]
    weights[last, DATA.mask[last].argmax()] *= 2
    assert in_chunks(weights).n_rows == 40
