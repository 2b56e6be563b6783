"""Arrow's hashing on millions of ids, a share of them at a time.

A table of all the ids would take a hundred bytes for each, and miss the cache at every step.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from partialcp._inputs.ids import as_ids, positions_in
from partialcp._native import Array

_SHARE_IDS = 1 << 16
_MOST_SHARES = 256
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _n_shares(n_ids: int) -> int:
    return min(_MOST_SHARES, 1 + n_ids // _SHARE_IDS)


def _shares(ids: Any, count: int) -> list[Array]:
    """The rows of each share of an `id_column`. Equal ids are in the same one."""
    keys = (as_ids(ids) * _MIXER >> np.uint64(56)).astype(np.uint8)
    keys = keys if count == _MOST_SHARES else keys % np.uint8(count)
    order = np.argsort(keys, kind="stable").astype(np.int32 if len(ids) < 2**31 else np.int64)
    return np.split(order, np.cumsum(np.bincount(keys, minlength=count))[:-1])


def _alike(columns: list[Any]) -> list[Any]:
    import pyarrow as pa

    if len(kinds := {column.type for column in columns}) == 1:
        return columns
    common = pa.int64() if all(map(pa.types.is_signed_integer, kinds)) else pa.large_string()
    return [column.cast(common) for column in columns]


def concatenated(columns: list[Any]) -> Any:
    """One `id_column` from several."""
    import pyarrow as pa

    return columns[0] if len(columns) == 1 else pa.concat_arrays(_alike(columns))


def distinct(columns: list[Any]) -> tuple[list[Array], list[Any]]:
    """For each column its rows' places among the distinct ids; and those, in parts."""
    columns, count = _alike(columns), _n_shares(sum(map(len, columns)))
    shares = [_shares(column, count) for column in columns]
    places = [np.empty(len(column), np.int32) for column in columns]
    found: list[Any] = []
    for rows in zip(*shares, strict=True):
        encoded = concatenated(
            [c.take(own) for c, own in zip(columns, rows, strict=True)]
        ).dictionary_encode()
        codes = encoded.indices.to_numpy() + sum(map(len, found))
        parts = np.split(codes, np.cumsum([*map(len, rows)])[:-1])
        for own_places, own, part in zip(places, rows, parts, strict=True):
            own_places[own] = part
        found.append(encoded.dictionary)
    return places, found


def positions(ids: Any, known: Any) -> Array:
    """As `positions_in`."""
    if (count := _n_shares(len(known))) == 1:
        return positions_in(ids, known)
    (ids, known), found = _alike([ids, known]), np.full(len(ids), -1, np.int32)
    for rows, places in zip(_shares(ids, count), _shares(known, count), strict=True):
        found[rows] = np.append(places, -1)[positions_in(ids.take(rows), known.take(places))]
    return found


def repeated(ids: Any) -> Any:
    """The ids that occur more than once."""
    counts = (ids.take(rows).value_counts() for rows in _shares(ids, _n_shares(len(ids))))
    return concatenated([own.field(0).filter(own.field(1).to_numpy() > 1) for own in counts])
