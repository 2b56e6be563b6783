"""Hashing ids a share at a time gives what a plain dict does."""

from collections import Counter
from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from partialcp._inputs import many_ids
from partialcp._inputs.ids import id_column

NUMBERS = st.lists(st.integers(-9, 30), min_size=1, max_size=30)
COLUMNS = NUMBERS | NUMBERS.map(lambda numbers: [*map(str, numbers)])


@given(COLUMNS, COLUMNS)
def test_against_python(first, second):
    columns, texts = [id_column(first), id_column(second)], [*map(str, first + second)]
    with mock.patch.object(many_ids, "_SHARE_IDS", 2):
        places, parts = many_ids.distinct(columns)
        items = many_ids.concatenated(parts)
        found = many_ids.positions(id_column([*map(str, range(-12, 33))]), items)
        repeated = many_ids.repeated(columns[0]).to_pylist()
    names = [*map(str, items.to_pylist())]
    assert sorted(names) == sorted({*texts})
    assert [names[at] for at in np.concatenate(places)] == texts
    expected = [names.index(str(n)) if str(n) in names else -1 for n in range(-12, 33)]
    assert found.tolist() == expected
    assert sorted(repeated) == sorted(each for each, count in Counter(first).items() if count > 1)
