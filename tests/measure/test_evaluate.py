import itertools
import json
import pickle
import tracemalloc
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mapie.metrics import classification as mapie
from scipy.stats import binomtest

import partialcp as pcp
import samples


@given(data=samples.rows(), form=samples.forms)
def test_measures(data, form):
    sets, n = data.proba > 0.2, len(data.labels)
    found = pcp.evaluate(form(sets), labels=data.labels, candidates=form(data.mask))
    sizes, hits = sets.sum(axis=1), sets[np.arange(n), data.labels].sum()
    assert found.mean_size == sizes.mean()
    assert (found.empty_share, found.singleton_share) == (np.mean(sizes == 0), np.mean(sizes == 1))
    assert found.coverage_lower == (sets >= data.mask).all(axis=1).mean()
    assert found.coverage_upper == (sets & data.mask).any(axis=1).mean()
    assert found.coverage_lower <= found.coverage == hits / n <= found.coverage_upper
    assert found.coverage_interval == pytest.approx(tuple(binomtest(hits, n).proportion_ci()))


def test_what_was_not_measured_is_none():
    sets = pcp.LabelSets.from_lists([["a"], []], classes=["a", "b"])
    assert pcp.evaluate(sets, candidates=[["a", "b"], ["b"]]).coverage is None
    assert pcp.evaluate(sets, labels=["a", "b"]).coverage_lower is None
    with pytest.raises(pcp.InputError, match="2 sets but 1 rows of labels"):
        pcp.evaluate(sets, labels=["a"])


@given(data=samples.rows(), form=samples.forms)
def test_breakdowns(data, form):
    sets, n = data.proba > 0.2, len(data.labels)
    found = pcp.evaluate(form(sets), data.labels, groups=data.groups, confidence=0.8)
    sizes, hits = sets.sum(axis=1), sets[np.arange(n), data.labels]
    for slices, keys in [
        (found.by_class, data.labels),
        (found.by_group, data.groups),
        (found.by_size, sizes),
    ]:
        assert slices.keys() == set(keys.tolist())
        for key, own in slices.items():
            rows = keys == key
            assert (own.n_rows, own.mean_size) == (rows.sum(), sizes[rows].mean())
            assert own.coverage == hits[rows].mean()
        expected = binomtest(hits[rows].sum(), rows.sum()).proportion_ci(0.8)
        assert own.coverage_interval == pytest.approx(tuple(expected))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_against_mapie():
    proba, _, labels = samples.simulate(np.random.default_rng(0), 3000, width=8)
    sets = proba > 0.08
    found, theirs = pcp.evaluate(sets, labels), sets[:, :, None]
    assert [found.coverage] == pytest.approx(mapie.classification_coverage_score(labels, theirs))
    assert [found.mean_size] == pytest.approx(mapie.classification_mean_width_score(theirs))
    by_size = {size: own.coverage for size, own in found.by_size.items()}
    [expected] = mapie.classification_ssc(labels, theirs)
    assert [by_size.get(size, np.nan) for size in range(9)] == pytest.approx(expected, nan_ok=True)
    assert [min(by_size.values())] == pytest.approx(mapie.classification_ssc_score(labels, theirs))


@given(data=samples.rows(6, [2, 3]), verified=st.integers(0, 5))
def test_bounds_are_the_extremes_over_all_missing_labels(data, verified):
    sets, n = data.proba > 0.3, len(data.labels)
    known = np.arange(n) < min(verified, n - 1)
    found = pcp.evaluate(sets, np.where(known, data.labels, -1), data.mask)
    choices = [[data.labels[row]] if known[row] else data.lists[row] for row in range(n)]
    truths = np.array([*itertools.product(*choices)])
    hits = sets[np.arange(n), truths]
    rates = hits.mean(axis=1)
    assert (found.coverage, found.n_labelled) == (None, known.sum())
    assert (found.coverage_lower, found.coverage_upper) == (rates.min(), rates.max())
    assert found.by_class.keys() == set(truths.flat)
    for label, own in found.by_class.items():
        members = (truths == label).sum(axis=1)
        rates = (hits & (truths == label)).sum(axis=1)[members > 0] / members[members > 0]
        assert (own.coverage_lower, own.coverage_upper) == (rates.min(), rates.max())


@pytest.mark.parametrize(
    "labels",
    [
        ["a", None, "b", ""],
        pd.Series(["a", None, "b", np.nan], dtype="category"),
        np.array([["a"], [""], ["b"], [""]]),
    ],
)
def test_some_labels_estimate_only_if_verified_at_random(labels):
    sets = pcp.LabelSets.from_lists([["a"], ["a"], ["a"], ["b"]], classes=["a", "b"])
    picked = pcp.evaluate(sets, labels)
    assert (picked.coverage, picked.coverage_lower, picked.coverage_upper) == (None, 0.25, 0.75)
    assert picked.by_class["a"].coverage is None
    assert "only if verified at random" in str(picked)
    random = pcp.evaluate(sets, labels, verified_at_random=True)
    assert (random.coverage, random.n_labelled, random.by_class["a"].coverage) == (0.5, 2, 1)
    assert random.coverage_interval == pytest.approx(tuple(binomtest(1, 2).proportion_ci()))


@given(data=samples.rows())
def test_votes(data):
    sets, votes = data.proba > 0.2, data.votes.copy()
    votes[1::3] = 0
    found = pcp.evaluate(sets, None, pcp.Votes.from_counts(votes), groups=data.groups)
    voted = votes.any(axis=1)
    shares = (votes * sets).sum(axis=1)[voted] / votes.sum(axis=1)[voted]
    assert found.vote_coverage == pytest.approx(shares.mean(), abs=1e-8)
    possible = (votes > 0) | ~voted[:, None]
    assert found.coverage_lower == (sets >= possible).all(axis=1).mean()
    assert found.coverage_upper == (sets & possible).any(axis=1).mean()
    labelled = pcp.evaluate(sets, data.labels, pcp.Votes.from_counts(votes))
    assert found.coverage_lower <= labelled.coverage_lower <= labelled.coverage
    assert found.coverage_upper >= labelled.coverage_upper >= labelled.coverage
    own = shares[data.groups[voted] == data.groups[0]]
    assert found.by_group[data.groups[0]].vote_coverage == pytest.approx(own.mean(), abs=1e-8)


def test_votes_are_joined_by_id():
    sets = pd.DataFrame({"a": [True, False, True], "b": [False, True, False]}, index=[7, 8, 9])
    votes = pcp.Votes.from_long({"id": [8, 7, 8, 8, 8, 1], "label": list("baabbb")})
    found = pcp.evaluate(sets, candidates=votes)
    assert (found.vote_coverage, found.n_left_out, found.coverage_lower) == (0.875, 1, 0.5)
    assert "1 rows with no annotation" in str(found)
    abstained = pcp.Votes.from_long({"id": [7, 8], "label": ["a", None]})
    other = pcp.evaluate(sets, candidates=abstained)
    assert (other.n_left_out, other.coverage_lower, other.coverage_upper) == (1, 0.5, 1)
    unnamed = pcp.LabelSets.from_mask(sets.to_numpy(), ["a", "b"])
    assert pcp.evaluate(unnamed, candidates=votes, ids=["7", "8", "9"]) == found
    chunks = ({"sets": unnamed[at : at + 1], "ids": [7 + at]} for at in range(3))
    assert pcp.evaluate(chunks, candidates=votes) == found
    with pytest.raises(pcp.InputError, match="the predictions do not"):
        pcp.evaluate(unnamed, candidates=votes)
    with pytest.raises(pcp.InputError, match="spell their ids alike"):
        pcp.evaluate(unnamed, candidates=votes, ids=["07", "08", "09"])


def test_any_acceptable_answer():
    sets = pcp.LabelSets.from_lists([[0], [1], [2], [2]], 3)
    answers = [[0, 1], [0], [], [1, 2]]
    found = pcp.evaluate(sets, [1, 0, 2, 1], answers, cover="any")
    assert (found.any_coverage, found.n_left_out) == (2 / 3, 1)
    assert (found.coverage, found.coverage_upper) == (0.25, None)
    assert "any answer       0.6667" in str(found)
    with pytest.raises(pcp.InputError, match="row 2: the candidate set is empty"):
        pcp.evaluate(sets, candidates=answers)


@given(data=samples.rows(), step=st.integers(1, 30))
def test_chunks_give_the_same(data, step):
    given = {"sets": data.proba > 0.2, "labels": data.labels, "candidates": data.mask}
    given["groups"] = data.groups
    starts = range(0, len(data.labels) + 1, step)
    found = pcp.evaluate({k: v[at : at + step] for k, v in given.items()} for at in starts)
    whole = pcp.evaluate(**given)
    assert found == whole
    assert all(
        getattr(found, by) == getattr(whole, by) for by in ("by_class", "by_group", "by_size")
    )


SETS = np.eye(2, dtype=bool)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([iter([(SETS, [0, 1]), (SETS, [0, 5])])], {}, "row 3: label 5"),
        ([iter([(SETS, [0, 1]), SETS])], {}, "only some files or chunks have labels"),
        ([iter([SETS]), [0, 1]], {}, "each chunk holds its own labels"),
        ([iter([{"mask": SETS}])], {}, "a chunk must be"),
        ([iter([])], {}, "no rows"),
        ([SETS, np.array([0, 2])], {}, "row 1: .* 2"),
        ([SETS, pcp.LabelSets.from_mask(SETS)], {}, "pass them as candidates"),
        ([SETS], {"groups": [1]}, "2 sets but 1 rows of groups"),
        ([SETS], {"verified_at_random": True}, "no row has a label"),
        ([SETS], {"cover": "all"}, "no cover 'all'"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(pcp.InputError, match=message):
        pcp.evaluate(*arguments, **options)


def test_sets_meet_every_field_by_name():
    proba, mask, labels = samples.simulate(np.random.default_rng(0), 500)
    frame, groups = pd.DataFrame(proba, [f"row {n}" for n in range(500)]), labels % 2
    sets = pcp.calibrate(proba, labels).predict(frame)
    expected = pcp.evaluate(sets.to_mask(), labels, mask, groups=groups)
    given = pd.Series(labels), pd.DataFrame(mask), pd.Series(groups)
    labels, mask, groups = (
        field.set_axis(frame.index).sample(frac=1, random_state=seed)
        for seed, field in enumerate(given)
    )
    found = pcp.evaluate(sets, labels, mask, groups=groups)
    assert (found, found.by_group) == (expected, expected.by_group)
    with pytest.raises(pcp.InputError, match=r"labels\.reindex\(sets\.index\)"):
        pcp.evaluate(sets, labels[1:])


def test_repeated_items_are_refused():
    sets, ids = np.ones((9000, 2), bool), np.arange(9000) % 30
    for arguments, options in [
        (sets, {"ids": ids}),
        (sets, {"ids": np.r_[:8999, 5]}),
        (pd.DataFrame(sets, pd.Index(ids, name="item")), {}),
        (({"sets": SETS, "ids": ["x", "y"]} for _ in range(2)), {}),
    ]:
        with pytest.raises(pcp.AssumptionError, match="repeat"):
            pcp.evaluate(arguments, **options)
    assert pcp.evaluate(pd.concat([pd.DataFrame(SETS)] * 2)).n_rows == 4


@pytest.mark.parametrize("n_labels", [50, 1000])
def test_labels_outside_the_candidates_withdraw_the_bounds(n_labels):
    sets = pcp.LabelSets.from_lists([[0]] * 1000, 2)
    found = pcp.evaluate(sets, [1] * n_labels + [None] * (1000 - n_labels), sets, groups=[7] * 1000)
    assert str(found).startswith(f"refuted          {n_labels:,} labels are not candidates")
    for each in (found, *found.by_class.values(), *found.by_group.values()):
        assert (each.coverage_lower, each.coverage_upper) == (None, None)


def test_each_answer_is_one_vote():
    votes = pcp.Votes.from_long({"id": [0, 0], "label": [[0], [*range(1, 19)]]})
    sets = pcp.LabelSets.from_lists([range(1, 19)], 19)
    assert pcp.evaluate(sets, candidates=votes, ids=[0]).vote_coverage == pytest.approx(0.5)


@given(data=samples.rows())
def test_the_panel_and_groups_of_classes(data):
    sets, width = data.proba > 0.2, data.proba.shape[1]
    tiers = {label: ["even", "odd"][label % 2] for label in range(width)}
    found = pcp.evaluate(sets, data.labels, pcp.Votes.from_counts(data.votes), class_groups=tiers)
    weights = {
        "coverage": np.eye(width)[data.labels],
        "vote_coverage": data.votes,
        "panel_coverage": data.votes == data.votes.max(axis=1, keepdims=True),
    }
    for name, weight in weights.items():
        shares = weight / weight.sum(axis=1, keepdims=True)
        assert getattr(found, name) == pytest.approx((shares * sets).sum() / len(sets), abs=1e-6)
        for first, tier in enumerate(["even", "odd"]):
            if total := shares[:, first::2].sum():
                expected = (shares * sets)[:, first::2].sum() / total
                assert getattr(found.by_class_group[tier], name) == pytest.approx(
                    expected, abs=1e-5
                )


@given(data=samples.rows(6, [3]))
def test_bounds_by_group_of_classes_hold_whatever_the_labels(data):
    sets, tiers = data.proba > 0.3, {0: "a", 1: "a", 2: "b"}
    bounds = pcp.evaluate(sets, None, data.mask, class_groups=tiers).by_class_group
    for tier, found in pcp.evaluate(sets, data.labels, class_groups=tiers).by_class_group.items():
        assert bounds[tier].coverage_lower <= found.coverage <= bounds[tier].coverage_upper


def test_consensus_outvotes_two_careless_annotators():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=900)
    noise = rng.random((900, 4)) < [0.02, 0.02, 0.9, 0.9]
    votes = pcp.Votes.from_wide(np.where(noise, rng.integers(3, size=(900, 4)), truth[:, None]))
    sets = np.eye(3, dtype=bool)[truth]
    found = pcp.evaluate(sets, None, votes, rule="consensus")
    assert pcp.evaluate(sets, None, votes).panel_coverage < 0.93 < 0.97 < found.panel_coverage
    halves = [slice(450), slice(450, None)]
    assert pcp.evaluate(((sets[h], None, votes[h]) for h in halves), rule="consensus") == found
    apart = [pcp.Votes.from_counts(votes[h].to_counts()) for h in halves]
    with pytest.raises(pcp.InputError, match="consensus needs one Votes"):
        pcp.evaluate(((sets[:450], None, each) for each in apart), rule="consensus")


def test_full_sets_of_a_large_vocabulary_take_no_memory():
    rows = pcp.TopK(np.zeros((60_000, 1), int), np.full((60_000, 1), -0.5), 50_257, k=1)
    with pytest.warns(pcp.CalibrationWarning, match="every class"):
        calibration = pcp.calibrate(rows[:100], np.ones(100, int))
    tracemalloc.start()
    found = pcp.evaluate(calibration.predict(rows), np.arange(60_000) % 50_257)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (found.coverage, found.mean_size, peak < 100e6) == (1, 50_257, True)


class TestTheResult:
    sets = pcp.LabelSets.from_lists([["<b>"], ["<b>", "c"], []], classes=["<b>", "c"])
    found = pcp.evaluate(sets, ["<b>", "c", "c"], groups=[3, 3, 4])

    def test_it_is_still_a_flat_record(self):
        fields = json.loads(json.dumps(asdict(self.found)))
        assert list(fields.values())[:5] == [3, 1, 1 / 3, 1 / 3, 2 / 3]
        assert hash(self.found) == hash(pcp.Evaluation(**asdict(self.found)))
        assert pcp.Evaluation(3, 1, 0, 0).by_class == {}

    def test_its_pickle_names_nothing_private(self):
        assert self.found.by_class["c"].coverage == 0.5
        assert b"partialcp._" not in pickle.dumps([self.found, self.found.by_class])
        assert pickle.loads(pickle.dumps(self.found)).by_class == self.found.by_class

    def test_as_a_frame(self):
        frame = self.found.to_frame()
        assert frame["slice"].tolist() == [None, "<b>", "c", 3, 4, 0, 1, 2]
        assert frame["by"].tolist() == ["all", *["class"] * 2, *["group"] * 2, *["size"] * 3]
        assert frame["coverage"].tolist() == [2 / 3, 1, 0.5, 1, 0, 0, 1, 1]
        assert frame["coverage_interval_low"][0] == self.found.coverage_interval[0]

    def test_in_a_notebook(self):
        shown = self.found._repr_html_()
        assert (shown.count("<details>"), "<b>" in shown, "&lt;b&gt;" in shown) == (3, False, True)
        many = pcp.evaluate(np.eye(500, dtype=bool), [*range(499), 0])._repr_html_()
        assert "the lowest 30 of 499" in many
        assert many.count("<tr>") < 50


class TestCompare:
    proba, mask, labels = samples.simulate(np.random.default_rng(0), 2000)

    def compare(self, mask=mask, **options):
        return pcp.compare(self.proba[:1000], mask[:1000], self.proba[1000:], **options)

    def test_rows_are_those_of_calibrate_and_evaluate(self):
        comparison = self.compare(labels=self.labels[1000:], alpha=[0.1, 0.2], mu=0.25)
        assert len(comparison) == 14
        for row in comparison:
            options = {"rule": row["rule"], "mu": 0.25 if row["rule"] == "mix" else None}
            own = pcp.calibrate(self.proba[:1000], self.mask[:1000], row["alpha"], **options)
            found = pcp.evaluate(own.predict(self.proba[1000:]), self.labels[1000:])
            assert (row["mean_size"], row["coverage"]) == (found.mean_size, found.coverage)
            assert row["guarantee"] == own.guarantee.text

    def test_a_refusal_is_a_row(self):
        comparison = self.compare(self.mask | (self.proba > 0.1), rules=["max", "debiased"])
        assert comparison.to_frame()["status"].tolist() == ["proven", "refused"]
        assert "not uniformly random" in " ".join(str(comparison).split())

    def test_it_shows_bounds_without_labels(self):
        comparison = self.compare(test_candidates=self.mask[1000:], alpha=[0.1, 0.2], rules=["max"])
        assert "coverage bounds" in str(comparison)
        assert comparison._repr_html_().count("<tr>") == 3
        sizes, _ = comparison.plot().axes
        assert list(sizes.lines[0].get_ydata()) == [row["mean_size"] for row in comparison]
        assert pickle.loads(pickle.dumps(comparison)) == comparison


def test_one_repeated_id_in_a_long_first_chunk_is_refused():
    ids = np.append(np.arange(199_999), 5)
    chunk = {"sets": np.ones((200_000, 2), bool), "labels": np.zeros(200_000, int), "ids": ids}
    with pytest.raises(pcp.AssumptionError, match="rows 5 and 199999 share the id 5"):
        pcp.evaluate(iter([chunk]))
