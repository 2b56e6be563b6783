"""Ids: as a column to join on, as numbers to draw by, and as a sample that shows repeats."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partialcp import _core
from partialcp._errors import InputError
from partialcp._inputs.arrays import as_arrow, readable, unwrapped
from partialcp._inputs.vectors import as_text, as_vector, distinct_values, is_missing, texts_of

_ALL_KEYS = 2**64 - 1
#: Up to this many rows, every repeat is seen; beyond, those of a share of the ids.
_SAMPLED_IDS = 4096


def id_column(values: Any, what: str = "ids") -> Any:
    """An Arrow array of integers or of text, with nulls where ids are missing or empty."""
    import pyarrow.compute as pc

    column = _integers_or_text(values, what)
    if str(column.type) != "large_string":
        return column
    empty = pc.equal(pc.binary_length(column), 0)
    return pc.if_else(empty, None, column) if pc.any(empty).as_py() else column


def _integers_or_text(values: Any, what: str) -> Any:
    import pyarrow as pa

    if (column := as_arrow(values := unwrapped(values))) is not None:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_integer(column.type):
            return column
        if column.type in (pa.string(), pa.large_string(), pa.string_view()):
            return column.cast(pa.large_string())
    values = as_vector(values, what)
    if values.dtype.kind in "iu":
        return pa.array(readable(values, values.dtype.newbyteorder("=")))
    try:
        if values.dtype.kind == "U" or (values.dtype.kind == "O" and _all_text(values)):
            return pa.array(values.astype(object), pa.large_string())
        codes, distinct = distinct_values(values, what)
        texts = [None if is_missing(each) else as_text(each) for each in distinct]
        return pa.array(texts, pa.large_string()).take(codes)
    except UnicodeError as error:
        raise InputError(f"{what} holds broken text ({error}); decode it again") from None


def _all_text(values: Any) -> bool:
    return set(map(type, values)) == {str}


def require_present(column: Any, what: str = "ids") -> None:
    if column.null_count:
        row = int(np.argmax(column.is_null().to_numpy(zero_copy_only=False)))
        raise InputError(f"a value of {what} is missing; fill it in or drop the row", row)


def positions_in(ids: Any, known: Any) -> NDArray[np.int32]:
    """Where each of one `id_column` lies in another, or -1. 7 is "7", and is not "007"."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if ids.type != known.type:
        narrow = all(str(each.type).startswith("int") for each in (ids, known))
        common = pa.int64() if narrow else pa.large_string()
        ids, known = ids.cast(common), known.cast(common)
    return np.asarray(pc.index_in(ids, known).fill_null(-1).to_numpy())


def as_ids(values: Any, *, skip_missing: bool = False) -> NDArray[np.uint64]:
    """Ids as numbers. 7, 7.0 and "7" are one id, so that every file format draws alike."""
    if type(values) is np.ndarray and values.dtype.kind in "iu":
        return readable(as_vector(values, "ids"), np.uint64)
    column = id_column(values).drop_null() if skip_missing else _integers_or_text(values, "ids")
    require_present(column)
    if str(column.type) != "large_string":
        return readable(column.to_numpy(), np.uint64)
    return _core.arrow_text_ids(*texts_of(column))


def sample_ids(ids: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The smallest hashes, repeats included. No split of the rows changes their merged sample."""
    share = 2 * _SAMPLED_IDS / max(len(ids), 1)
    while True:
        bound = _ALL_KEYS if share >= 1 else int(share * _ALL_KEYS)
        _, keys = _core.smallest_keys(0, 0, len(ids), ids, bound)
        if len(keys) >= _SAMPLED_IDS or share >= 1:
            return merge_samples(keys)
        share *= 8


def merge_samples(*samples: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return np.sort(np.concatenate(samples))[:_SAMPLED_IDS].copy()


def repeated_share(sample: NDArray[np.uint64]) -> float:
    """About which share of the rows repeat an earlier row's id."""
    return np.count_nonzero(sample[1:] == sample[:-1]) / max(len(sample), 1)
