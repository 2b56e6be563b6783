"""Half precision, integer votes and integer masks give what their converted copies give."""

import numpy as np
import pytest

import partialcp as pcp
from partialcp import _core
from partialcp._native import Half, IntegerMask, Rows, Rule, Scoring, SparseWeights

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
LAYOUTS = {
    "rows": lambda matrix: matrix,
    "column-major": np.asfortranarray,
    "columns": lambda matrix: [*np.ascontiguousarray(matrix.T)],
    "strided": lambda matrix: np.repeat(matrix, 2, axis=1)[:, ::2],
}
RNG = np.random.default_rng(0)
PROBA = RNG.dirichlet(np.full(7, 0.2), 900).astype(np.float32)
VOTES = RNG.multinomial(RNG.integers(1, 100, 900), PROBA.astype(float) * 0.999)
MASK = (VOTES > 0).view(np.uint8)
LAC = Scoring("lac", 0, 0, False, True, 1e-3)


def summary(values, candidates, weights=None, scoring=LAC):
    rows = Rows(values, candidates, weights, None, None)
    rule = Rule("max" if weights is None else "weighted")
    found = _core.scan(rows, scoring, rule, _core.Plan.first("everything", 1), False, 1)
    return found.__getnewargs__()


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("logits", [False, True])
def test_half_precision_is_widened_exactly(kernels, layout, logits):
    values, scoring = (PROBA - 0.5) * 9 if logits else PROBA, LAC._replace(logits=logits)
    short, upper = values.astype(np.float16), values.view(np.uint32) >> 16
    for stored, widened in [
        (Half(layout(short.view(np.uint16)), False), short.astype(np.float32)),
        (Half(layout(upper.astype(np.uint16)), True), (upper << 16).view(np.float32)),
    ]:
        assert summary(stored, MASK, None, scoring) == summary(widened, MASK, None, scoring)


@pytest.mark.parametrize("dtype", [*INTEGERS, np.float32])
def test_votes_of_any_type_weigh_alike(kernels, dtype):
    expected, votes = summary(PROBA, MASK, VOTES / 128), VOTES.astype(dtype)
    for layout in LAYOUTS.values():
        assert summary(PROBA, MASK, layout(votes)) == expected
    sparse = SparseWeights(votes[votes > 0], *_core.to_offsets(MASK), 7)
    assert summary(PROBA, MASK, sparse) == expected


@pytest.mark.parametrize("dtype", INTEGERS)
def test_an_integer_mask_holds_only_0_and_1(kernels, dtype):
    cells = MASK.astype(dtype)
    assert summary(PROBA, IntegerMask(cells)) == summary(PROBA, MASK)
    cells[801, 3] = np.iinfo(dtype).max // 2 + 1
    with pytest.raises(pcp.InputError, match="row 801, column 3: a mask holds only 0 and 1"):
        summary(PROBA, IntegerMask(cells))


def test_a_negative_vote_names_its_cell():
    votes = VOTES.copy()
    votes[700, MASK[700].argmax()] = -2
    with pytest.raises(pcp.InputError, match=f"row 700, column {MASK[700].argmax()}: -2 is not a"):
        summary(PROBA, MASK, votes)
