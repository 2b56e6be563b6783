"""Pairs the rows of several inputs: by name where they have names, and else by position."""

from __future__ import annotations

from typing import Any

import numpy as np

from partialcp._errors import AssumptionError, InputError, brief
from partialcp._inputs.arrays import as_table, index_columns, is_a, unwrapped
from partialcp._inputs.vectors import as_vector


def row_names(value: Any) -> Any:
    """Returns the pandas index that names the rows of `value`, or None."""
    if value is None or type(value) is np.ndarray:
        return None
    if hasattr(type(value), "__partialcp_index__"):
        return value.__partialcp_index__()
    if is_a(value, "narwhals", "DataFrame", "Series") or is_a(value, "xarray", "DataArray"):
        value = unwrapped(value)
    if is_a(value, "pyarrow", "Table"):
        names = index_columns(as_table(value))
        if names:
            value = value.select(names).to_pandas()
    return value.index if is_a(value, "pandas", "DataFrame", "Series") else None


def is_default(index: Any) -> bool:
    """Returns whether an index only counts the rows."""
    return not _has_title(index) and bool(index.equals(as_index(range(len(index)))))


def align_rows(**parts: Any) -> dict[str, Any]:
    """Returns the parts, each with its rows in the order of the first part's.

    Equal indexes pair by position. So does a default index beside any other but a reordering of
    itself, since a model's output has lost its rows' names. Other indexes must hold the same
    distinct names, or those that the part `ids` lists.
    """
    indexes = {what: row_names(part) for what, part in parts.items()}
    indexes = {what: index for what, index in indexes.items() if index is not None}
    names_chosen = {what: index for what, index in indexes.items() if not is_default(index)}
    leader = next(iter(parts))
    ids = parts.get("ids")
    if not names_chosen or (list(indexes) == [leader] and ids is None):
        return parts
    if leader in names_chosen and "ids" in names_chosen:
        ids = _in_order_of(indexes[leader], ids, leader, "ids")
        parts = parts | {"ids": ids}
        names_chosen["ids"] = indexes[leader]
    id_names = as_index(as_vector(ids, "ids")) if ids is not None and np.ndim(ids) == 1 else None
    aligned = dict(parts)
    by_position = {}
    for what, index in names_chosen.items():
        if _follows_ids(index, id_names, [indexes.get(leader), names_chosen.get("ids")]):
            if what == leader or not (index.equals(id_names) or _names_items(index)):
                _require_same_order("ids", id_names, what, index)
            aligned[what] = _in_order_of(id_names, parts[what], "ids", what)
        elif leader in names_chosen:
            aligned[what] = _in_order_of(indexes[leader], parts[what], leader, what)
            by_position[what] = indexes[leader]
        else:
            by_position[what] = index
    if by_position:
        # Without names of its own, the first part could follow either of two orders.
        first, order = next(iter(by_position.items()))
        for what, index in (indexes | by_position).items():
            if what in by_position or (what not in names_chosen and _is_reordering(order, index)):
                _require_same_order(first, order, what, index)
    return aligned


def distinct_item_index(rows: Any) -> Any:
    """Returns an index that has a title or holds text, and refuses one that repeats.

    Bare numbers may just come from `concat`, so they count as no index.
    """
    index = row_names(rows)
    if index is None:
        return None
    has_title = _has_title(index)
    if not has_title and getattr(index, "categories", index).inferred_type != "string":
        return None
    if index.is_unique:
        return index
    title = f" {brief(index.name or index.names)}" if has_title else ""
    raise AssumptionError(
        f"the index{title} repeats "
        f"{brief(index[index.duplicated()][:1].tolist()[0])}, and the guarantee needs one row "
        "for each item. If the index names the items, keep one row each and give their "
        "annotations through Votes.from_long; if it does not, use reset_index(drop=True)"
    )


def as_index(values: Any) -> Any:
    import pandas as pd

    return pd.Index(values)


def _has_title(index: Any) -> bool:
    return any(name is not None for name in index.names)


def _names_items(index: Any) -> bool:
    """Returns whether an index is more than the row numbers that a shuffle leaves behind."""
    return _has_title(index) or not _is_reordering(index, as_index(range(len(index))))


def _follows_ids(index: Any, id_names: Any, neighbours: list[Any]) -> bool:
    """Returns whether an index holds the ids, and is not just that of the frame they came from."""
    if id_names is None or not (index.equals(id_names) or _is_reordering(index, id_names)):
        return False
    shared = any(other is not None and index.equals(other) for other in neighbours)
    return bool(index.equals(id_names) or _names_items(index) or not shared)


def _is_reordering(ours: Any, theirs: Any) -> bool:
    alike = len(ours) == len(theirs) and ours.nlevels == theirs.nlevels
    return alike and bool(theirs.isin(ours).all() and ours.isin(theirs).all())


def _in_order_of(order: Any, part: Any, leader: str, what: str) -> Any:
    index = row_names(part)
    if index.equals(order):
        return part
    if not (index.is_unique and _is_reordering(order, index)):
        raise _unpaired(leader, order, what, index)
    places = index.get_indexer(order)
    part = unwrapped(part)
    return part.take(places) if hasattr(part, "take") else part[places]


def _require_same_order(first: str, ours: Any, second: str, theirs: Any) -> None:
    if not ours.equals(theirs):
        raise _unpaired(first, ours, second, theirs)


def _unpaired(first: str, ours: Any, second: str, theirs: Any) -> InputError:
    names = first if first == "ids" else f"{first}.index"
    if len(ours) != len(theirs):
        problem = f"{first} names {len(ours):,} rows but {second} {len(theirs):,}"
        return InputError(f"{problem}; to pair them by name, pass {second}.reindex({names})")
    row = next((at for at, (a, b) in enumerate(zip(ours, theirs, strict=True)) if a != b), 0)
    ours, theirs = (brief(index[row : row + 1].tolist()[0]) for index in (ours, theirs))
    return InputError(
        f"{first} calls this row {ours} but {second} calls it {theirs}, so it is unclear how the "
        f"rows pair; to pair them by name pass {second}.loc[{names}], or to pair them by position "
        "give both reset_index(drop=True)",
        row,
    )
