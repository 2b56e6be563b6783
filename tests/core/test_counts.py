"""The counts behind an evaluation, against a loop over Python sets."""

from collections import Counter

import numpy as np
import pytest

import partialcp as pcp
from partialcp import _core
from partialcp._native import Groups, Ragged


def ragged(mask):
    offsets = np.r_[0, mask.sum(axis=1).cumsum()]
    return Ragged(mask.nonzero()[1].astype(np.int32), offsets, mask.shape[1])


def in_units(share):
    return int(share * _core.WHOLE_SHARE + 0.5)


def reference(sets, labels, candidates, votes, codes):
    counts = Counter()
    for row, mask in enumerate(sets):
        own, label = set(np.flatnonzero(mask)), -1 if labels is None else labels[row]
        listed = set() if candidates is None else set(np.flatnonzero(candidates[row]))
        possible = {label} if label >= 0 else listed
        facts = {
            "rows": 1,
            "size": len(own),
            "labelled": label >= 0,
            "covered": label in own,
            "bounded": bool(possible),
            "contained": bool(possible) and possible <= own,
            "touched": bool(possible & own),
            "candidates_contained": bool(listed) and listed <= own,
            "candidates_touched": bool(listed & own),
        }
        if votes is not None and votes[row].any():
            share = votes[row] @ mask / votes[row].sum()
            facts |= {"voted": 1, "share": in_units(share)}
            for each in np.flatnonzero(votes[row]):
                part = in_units(votes[row, each] / votes[row].sum())
                counts["by_class", "share", each] += part
                counts["by_class", "share_covered", each] += part * (each in own)
        elif votes is not None and listed:
            facts |= {"abstained": 1, "abstained_contained": listed <= own}
        for table, at in [("overall", 0), ("by_group", codes[row]), ("by_size", len(own))]:
            counts.update({(table, name, at): int(n) for name, n in facts.items()})
        if label >= 0:
            counts["by_class", "outside", label] += bool(listed) and label not in listed
            for name in ("labelled", "covered", "size"):
                counts["by_class", name, label] += int(facts[name])
            continue
        kind = "sole" if len(listed) == 1 else "shared"
        counts.update(("by_class", kind, each) for each in listed)
        counts.update(("by_class", f"{kind}_covered", each) for each in listed & own)
    return +counts


@pytest.mark.parametrize("width", [1, 10, 17, 32, 33, 600])
@pytest.mark.parametrize("given", ["", "l", "c", "lc", "lcv", "v"])
def test_counts_match_a_plain_loop(kernels, width, given):
    rng, n = np.random.default_rng(width), 530 if width < 100 else 40
    sets = rng.random((n, width)) < rng.random((n, 1)) ** 3
    candidates = rng.random((n, width)) < 1 / width
    labels = np.where(rng.random(n) < 0.4, -1, rng.integers(0, width, n)) if "l" in given else None
    votes = rng.integers(0, 3, (n, width), np.uint8) * candidates if "v" in given else None
    codes, candidates = rng.integers(0, 3, n, np.uint32), candidates if "c" in given else None
    expected = reference(sets, labels, candidates, votes, codes)
    for form, dtype in [(lambda mask: mask.view(np.uint8), np.int32), (ragged, np.int64)]:
        tables = _core.count_sets(
            form(sets),
            labels=None if labels is None else labels.astype(dtype),
            candidates=None if candidates is None else form(candidates),
            allow_empty=True,
            votes=votes,
            groups=Groups(codes, 3),
        )
        found = {
            (table, name, at): column[at]
            for table, columns in tables.items()
            for name, column in columns.items()
            for at in np.flatnonzero(column)
        }
        assert found == expected


@pytest.mark.parametrize("width", [10, 600])
def test_full_sets_need_not_be_read(kernels, width):
    rng, sets = np.random.default_rng(0), np.ones((300, width), np.uint8)
    votes = rng.integers(0, 3, sets.shape) * (rng.random(sets.shape) < 2 / width)
    given = {"labels": rng.integers(-1, width, 300), "candidates": ragged(votes > 0)}
    given |= {"votes": votes, "allow_empty": True}
    np.testing.assert_equal(
        _core.count_sets(sets, full=True, **given), _core.count_sets(sets, **given)
    )


@pytest.mark.parametrize("any_will_do", [False, True])
def test_guesses_match_a_plain_loop(kernels, any_will_do):
    rng, edges = np.random.default_rng(0), _core.gate_edges()
    labels, doubts = rng.integers(0, 4, 4000, np.int32), rng.random(4000) ** 30
    doubts[:4] = 0, 1, edges[77], np.nextafter(edges[77], 1)
    kept = np.flatnonzero(rng.random(4000) < 0.8)
    mask = rng.random((len(kept), 4)) < 0.2
    mask[~mask.any(axis=1), 0] = not any_will_do
    found = _core.count_guesses(labels, doubts, ragged(mask), kept, any_will_do, None)
    kinds = np.full(4000, "unused")
    for row, candidates in zip(kept, mask, strict=True):
        right = candidates[labels[row]] and (any_will_do or candidates.sum() == 1)
        kinds[row] = "right" if right else "wrong"
    for kind in ("right", "wrong", "unused"):
        counted = found[kind].cumsum()
        assert (counted == np.searchsorted(np.sort(doubts[kinds == kind]), edges, "right")).all()


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({"labels": np.array([0, 3])}, "row 1: label 3"),
        ({"labels": np.array([0, -2])}, "row 1: label -2"),
        ({"labels": np.array([0])}, "2 rows of sets but 1 of labels"),
        ({"candidates": np.array([[1, 0, 0], [0, 0, 0]], np.uint8)}, "row 1: the candidate set"),
        ({"votes": np.array([[1, 0, 0], [0, -1, 0]])}, "row 1, column 1: -1 is not a weight"),
        ({"groups": Groups(np.array([0, 1], np.uint32), 1)}, "too large"),
    ],
)
def test_bad_evidence_is_refused(evidence, message):
    with pytest.raises(pcp.InputError, match=message):
        _core.count_sets(np.ones((2, 3), np.uint8), **evidence)
