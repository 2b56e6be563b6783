"""Numbering groups, and listing the members of sets."""

import gc

import numpy as np
import pytest

from partialcp import _core
from partialcp._native import Texts


def texts(words):
    offsets = np.cumsum([0, *map(len, words)])
    return Texts(np.frombuffer(b"".join(words), np.uint8), offsets)


WORDS = [b"", b"\0", b"a", b"a\0", *(b"site %d" % n**3 for n in range(196))]
KEYS = {
    "int8": lambda picks: (picks - 100).astype(np.int8),
    "int64": lambda picks: (picks - 100) ** 5,
    "uint64": lambda picks: ~picks.astype(np.uint64),
    "objects": lambda picks: np.array(WORDS, object)[picks],
    "fixed width": lambda picks: picks.astype("U3").view(np.uint8).reshape(len(picks), 12),
    "arrow": lambda picks: texts([WORDS[pick] for pick in picks]),
}


@pytest.mark.parametrize("n_rows", [0, 1, 9000])
@pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS)
def test_groups_are_numbered_by_their_first_rows(kernels, keys, n_rows):
    picks, codes = np.random.default_rng(0).integers(0, 200, n_rows), np.empty(n_rows, np.uint32)
    first_rows = _core.group_codes(keys(picks), codes)
    assert first_rows.tolist() == sorted(np.unique(picks, return_index=True)[1])
    assert picks[first_rows][codes].tolist() == picks.tolist()


@pytest.mark.parametrize("width", [1, 10, 700])
def test_sets_become_lists(kernels, width):
    mask = (np.random.default_rng(0).random((300, width)) < 0.7 / width).view(np.uint8)
    expected = [np.flatnonzero(row).tolist() for row in mask]
    assert _core.to_lists(mask, None) == expected
    names = tuple(map(str, range(width)))
    assert _core.to_lists(mask, names) == [[*map(str, row)] for row in expected]
    indices, offsets = _core.to_offsets(mask)
    assert [part.tolist() for part in np.split(indices, offsets[1:-1])] == expected
    assert gc.isenabled()
