"""Candidates' fits, hashed ids, and messages that carry their mend."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import partialcp as pcp
from partialcp import _core
from partialcp._errors import Keyword
from partialcp._native import Draws, Rows, Rule, Scoring

ALL = 2**64 - 1


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("score", ["lac", "aps", "raps", "saps", "margin", "membership"])
@pytest.mark.parametrize("width", [3, 10, 40])
def test_candidate_fits_are_what_a_scan_sees(kernels, score, logits, width):
    rng = np.random.default_rng(width)
    values = rng.dirichlet(np.ones(width), 700).astype(np.float32)
    mask = (rng.random(values.shape) < 0.3) | np.eye(width, dtype=bool)[rng.integers(0, width, 700)]
    rows = Rows(values, mask.view(np.uint8), None, None, Draws(1, False, 5, None, None))
    scoring = Scoring(score, 0.1, 1, logits, False, 1e-3)
    fits = _core.candidate_conformities(rows, scoring, None)
    starts = np.cumsum(mask.sum(axis=1)) - mask.sum(axis=1)
    for rule, expected in [
        ("all", fits),
        ("max", np.minimum.reduceat(fits, starts)),
        ("min", np.maximum.reduceat(fits, starts)),
    ]:
        plan = _core.Plan.first("everything", 1)
        seen = _core.scan(rows, scoring, Rule(rule), plan, False, None).sorted_conformities(0)
        assert seen.tobytes() == np.sort(expected).tobytes()


def test_keys_are_a_fixed_bijection_of_ids(kernels):
    rows, keys = _core.smallest_keys(3, 100, 5000, None, ALL)
    assert rows.tolist() == list(range(5000))
    assert len(set(keys.tolist())) == 5000
    ids = np.arange(100, 5100, dtype=np.uint64)[::-1].copy()
    assert _core.smallest_keys(3, 0, 5000, ids, ALL)[1].tolist() == keys[::-1].tolist()
    bound = int(np.sort(keys)[17])
    few = _core.smallest_keys(3, 100, 5000, None, bound)
    assert [each.tolist() for each in few] == [
        rows[keys <= bound].tolist(),
        keys[keys <= bound].tolist(),
    ]

    def scramble(z):
        z = (z + 0x243F6A8885A308D3) & ALL
        for factor in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
            z = (z ^ z >> 33) * factor & ALL
        return z ^ z >> 33

    assert int(keys[0]) == scramble(scramble(3) ^ scramble(100))


@pytest.mark.parametrize("predicting", [False, True])
@pytest.mark.parametrize("seeds", [(0, 0), (0, 1), (1, 0), (7, 7)])
def test_rows_with_small_keys_have_uniform_draws(seeds, predicting):
    n = 40_000
    draws = Draws(seeds[0], predicting, 0, None, None)
    rows = Rows(np.ones((n, 1)), np.ones((n, 1), np.uint8), None, None, draws)
    u = 1 - _core.candidate_conformities(rows, Scoring("aps", 0, 0, False, False, 1e-3), None)
    chosen, _ = _core.smallest_keys(seeds[1], 0, n, None, ALL // 10)
    assert np.histogram(u[chosen], 4, (0, 1))[0] == pytest.approx([1000] * 4, abs=130)


NEAR_NUMBERS = st.text("0123456789+- ", max_size=4) | st.integers(-(2**130), 2**130).map(str)


@given(st.lists(st.text() | NEAR_NUMBERS))
def test_arrow_strings_have_the_ids_of_texts(texts):
    def text_id(text):
        digits = text.removeprefix("-")
        is_number = digits.isascii() and digits.isdigit() and str(int(text)) == text
        if is_number and -(2**127) <= int(text) < 2**127:
            return int(text) & ALL
        z = 0
        for byte in text.encode():
            z = ((z ^ byte) + 0x9E3779B97F4A7C15) & ALL
            z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & ALL
            z = (z ^ z >> 27) * 0x94D049BB133111EB & ALL
            z ^= z >> 31
        return z

    _, offsets, data = pa.array(["before", *texts], pa.large_string()).buffers()
    offsets = np.frombuffer(offsets, np.int64)[1 : len(texts) + 2]
    found = _core.arrow_text_ids(np.frombuffer(data, np.uint8), offsets)
    assert found.tolist() == _core.text_ids(texts).tolist() == [*map(text_id, texts)]


def test_an_error_carries_its_mends_as_keywords():
    rows = Rows(np.array([[2.5, 0]]), np.ones((1, 2), np.uint8), None, None, None)
    with pytest.raises(pcp.InputError, match=r'logits=True, .* score="precomputed"') as caught:
        _core.candidate_conformities(rows, Scoring("lac", 0, 0, False, False, 1e-3), None)
    mends = [part for part in caught.value.problem.parts if isinstance(part, Keyword)]
    assert mends == [Keyword("logits", True), Keyword("score", "precomputed")]
