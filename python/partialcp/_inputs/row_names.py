"""Rows pair by position. Where they also carry names that say otherwise, the user is told."""

from __future__ import annotations

from typing import Any

import numpy as np

from partialcp._errors import brief, warn
from partialcp._inputs.arrays import as_table, index_columns, is_a, unwrapped
from partialcp._inputs.vectors import as_vector

_SNIFFED_ROWS = 1 << 16


def row_names(value: Any) -> Any:
    """A pandas index, also where an Arrow table holds one; else None."""
    if value is None or type(value) is np.ndarray:
        return None
    if is_a(value, "narwhals", "DataFrame", "Series") or is_a(value, "xarray", "DataArray"):
        value = unwrapped(value)
    if is_a(value, "pyarrow", "Table") and (names := index_columns(as_table(value))):
        value = value.select(names).to_pandas()
    return value.index if is_a(value, "pandas", "DataFrame", "Series") else None


def is_default(index: Any) -> bool:
    """Whether an index only counts the rows."""
    return index.name is None and bool(index.equals(_index(range(len(index)))))


def check_row_names(**parts: Any) -> None:
    """Warns where two parts name their rows differently. The values of `ids` are names too."""
    named = {what: index for what, part in parts.items() if (index := row_names(part)) is not None}
    if not named:
        return None
    chosen = any(not is_default(index) for index in named.values())
    if chosen and parts.get("ids") is not None and np.ndim(parts["ids"]) == 1:
        ids = _index(as_vector(parts["ids"], "ids"))
        named = {what: index for what, index in named.items() if not index.equals(ids)}
        for what, index in named.items():
            if not is_default(index) and index.name and _is_reordered(ids, index):
                return _warn("ids", ids, what, index)
    if len(named) < 2:
        return None
    (first, ours), *others = named.items()
    for what, theirs in others:
        if len(ours) == len(theirs) and not ours.equals(theirs):
            # Beside a default index, other names say nothing: a model's output has lost them.
            both_chosen = not (is_default(ours) or is_default(theirs))
            if both_chosen or _is_reordered(ours, theirs):
                return _warn(first, ours, what, theirs)
        if is_default(ours):
            first, ours = what, theirs
    return None


def warn_of_repeated_names(rows: Any) -> None:
    """An index without a name may repeat after `concat`, and says nothing."""
    index = row_names(rows)
    if index is not None and index.name is not None and not index[:_SNIFFED_ROWS].is_unique:
        warn(
            f"the index {brief(index.name)} repeats; if it names the items, the guarantee is void, "
            "and their annotations belong in Votes.from_long; if not, use reset_index(drop=True)"
        )


def _index(values: Any) -> Any:
    import pandas as pd

    return pd.Index(values)


def _is_reordered(ours: Any, theirs: Any) -> bool:
    alike = len(ours) == len(theirs) and ours.nlevels == theirs.nlevels
    return alike and bool(theirs.isin(ours).all() and ours.isin(theirs).all())


def _warn(first: str, ours: Any, second: str, theirs: Any) -> None:
    row = next((at for at, (a, b) in enumerate(zip(ours, theirs, strict=True)) if a != b), 0)
    names = f"{first}.index" if first != "ids" else first
    warn(
        f"rows pair by position, but {first} names a row {brief(ours[row:].tolist()[0])} where "
        f"{second} has {brief(theirs[row:].tolist()[0])}; to pair by name pass "
        f"{second}.loc[{names}], or if position is meant, {second}.reset_index(drop=True)"
    )
