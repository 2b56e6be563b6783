"""Each form that votes come in, counted into a sparse matrix of items by labels."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np

from partialcp._errors import InputError, brief, preview
from partialcp._inputs import set_forms
from partialcp._inputs.arrays import (
    as_array,
    as_arrow,
    as_table,
    frame_columns,
    is_a,
    is_arrow_list,
    is_sparse,
)
from partialcp._inputs.classes import Classes, as_names
from partialcp._inputs.matrix import as_matrix
from partialcp._inputs.vectors import as_numbers, as_text, distinct_values, is_missing, plain
from partialcp._native import Array


def compressed(counts: Array, indices: Array, offsets: Array, n_labels: int) -> Any:
    from scipy.sparse import csr_array

    # SciPy widens the indices to the type of the offsets.
    offsets = offsets.astype(np.int32, copy=False) if len(indices) < 2**31 else offsets
    return csr_array((counts, indices, offsets), (len(offsets) - 1, n_labels))


def column(table: Any, name: Any) -> Any:
    if not isinstance(name, Hashable):
        raise InputError(f"name one column, not {brief(name)}; combine several into one first")
    if is_a(table, "pandas", "DataFrame") and name not in table and name in table.index.names:
        return table.index.get_level_values(name)
    if isinstance(table, Mapping) or is_a(table, "pandas", "DataFrame"):
        names = list(table)
    elif (table := as_table(table)) is not None:
        names = table.column_names
    else:
        raise InputError("the annotations must be a data frame, or a mapping of columns")
    if names.count(name) != 1:
        raise InputError(
            f"the annotations need one column {brief(name)}, and have {preview(names, 20)}; "
            "name the item's with id= and the answer's with label="
        )
    return table[name]


def from_long(owners: Array, n_items: int, answers: Any, abstain: Any) -> tuple[Any, Classes]:
    if len(answers) != len(owners):
        raise InputError(f"got {len(owners)} ids but {len(answers)} labels; give one of each a row")
    labels, sizes = _flattened(answers)
    return _counted(owners if sizes is None else np.repeat(owners, sizes), n_items, labels, abstain)


def from_lists(lists: Any, abstain: Any) -> tuple[Any, Classes]:
    if isinstance(lists, str | bytes | Mapping) or not isinstance(lists, Iterable):
        raise InputError(f"votes must hold one list of labels per item: {brief(lists)}")
    if frame_columns(lists):
        raise InputError("this is a data frame; pass one column of lists, or use Votes.from_wide")
    lists = lists if hasattr(lists, "__len__") else list(lists)
    return from_long(np.arange(len(lists)), len(lists), lists, abstain)


def from_wide(matrix: Any, abstain: Any) -> tuple[Any, Classes]:
    if isinstance(matrix, list | tuple):
        return from_lists(matrix, abstain)
    if (frame := frame_columns(matrix)) and frame[1]:
        alike = len({each.dtype for each in frame[1]}) == 1
        matrix = np.stack(frame[1], axis=1, dtype=None if alike else object)
    if (cells := as_array(matrix, "the votes")).ndim != 2:
        raise InputError(f"votes must be a matrix of items by annotators, not {cells.shape}")
    owners = np.repeat(np.arange(len(cells), dtype=np.int32), cells.shape[1])
    return _counted(owners, len(cells), cells.ravel(), abstain)


def from_counts(counts: Any) -> tuple[Any, Classes, bool]:
    """Also whether the labels came as columns."""
    from scipy.sparse import csr_array

    if is_a(maps := as_arrow(counts), "pyarrow", "MapArray"):
        counts = [dict(pairs or ()) for pairs in maps.to_pylist()]
    listed = isinstance(counts, list | tuple) or getattr(counts, "dtype", None) == np.dtype(object)
    if listed and any(isinstance(row, Mapping) for row in counts):
        return *_from_mappings(counts), False
    names = None
    if not is_sparse(counts):
        matrix = as_matrix(counts, "the counts")
        names = matrix.names and as_names(matrix.names, "the header of the counts")
        # A pivot table has NaN where nobody voted.
        counts = np.where(np.isnan(dense := matrix.dense()), 0, dense) if names else matrix.dense()
    labels = Classes(counts.shape[1], names)
    return _checked(csr_array(counts, dtype=np.float64, copy=True), labels), labels, True


def _from_mappings(rows: Any) -> tuple[Any, Classes]:
    rows = [{} if not isinstance(row, Mapping) and is_missing(row) else row for row in rows]
    for at, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise InputError(
                f"{brief(row)} is not a mapping of labels to counts, as others are", at
            )
    owners = np.repeat(np.arange(len(rows)), [*map(len, rows)])
    given = [0 if count is None else count for row in rows for count in row.values()]
    try:
        counts = as_numbers(given, "the counts")
    except InputError as error:
        raise InputError(error.problem, error.row and int(owners[error.row])) from None
    matrix, labels = _counted(owners, len(rows), [*chain(*rows)], None, counts)
    return _checked(matrix, labels), labels


def _checked(matrix: Any, labels: Classes) -> Any:
    matrix.sum_duplicates()
    if len(bad := np.flatnonzero(~(np.isfinite(matrix.data) & (matrix.data >= 0)))):
        problem = f"{matrix.data[bad[0]]:g} is not a count; counts must be finite and at least 0"
        row = set_forms.row_at(matrix.indptr, int(bad[0]))
        raise InputError(problem, row, labels.labels[matrix.indices[bad[0]]])
    matrix.eliminate_zeros()
    return matrix


def _flattened(cells: Any) -> tuple[Any, Array | None]:
    """The labels end to end, and how many each cell has; None if each has one."""
    if (arrow := as_arrow(cells)) is not None:
        if not is_arrow_list(arrow):
            return cells, None
        return arrow.flatten(), np.diff(set_forms.arrow_offsets(arrow))
    if not isinstance(cells, list | tuple):
        cells = as_array(cells, "the votes")
        if cells.ndim == 1 and cells.dtype.kind != "O":
            return cells, None
    examples = dict(zip(map(type, cells), cells, strict=True)).values()
    if not any(map(set_forms.is_collection, examples)):
        return cells, None
    lists = [*map(set_forms.labels_of, cells, range(len(cells)))]
    return [*chain.from_iterable(lists)], np.array([*map(len, lists)])


def _counted(
    owners: Array, n_items: int, labels: Any, abstain: Any, counts: Array | None = None
) -> tuple[Any, Classes]:
    codes, distinct = distinct_values(labels, "the labels")
    skipped = abstain if set_forms.is_collection(abstain) else [] if abstain is None else [abstain]
    silent = {"", *(as_text(plain(each)) for each in skipped)}
    texts = [None if is_missing(each) else as_text(each) for each in distinct]
    # 1, 1.0 and "1" are one label.
    voted = {
        text: int(each) if isinstance(each, float) and each.is_integer() else each
        for text, each in zip(texts, distinct, strict=True)
        if text is not None and text.strip() not in silent
    }
    if not voted:
        raise InputError("there are no votes; check the column of labels, and what abstains")
    names = as_names(sorted(voted.values(), key=_sort_key), "the votes")
    place = {as_text(name): at for at, name in enumerate(names)}
    columns = np.array([place.get(text or "", -1) for text in texts], np.int32)[codes]
    if len(voted) < len(distinct):
        cast = columns >= 0
        owners, columns, counts = (
            owners[cast],
            columns[cast],
            None if counts is None else counts[cast],
        )
    return tallied(owners, columns, (n_items, len(names)), counts), Classes(len(names), names)


def tallied(
    owners: Array, columns: Array, shape: tuple[int, int], counts: Array | None = None
) -> Any:
    """From the item and the label of each vote."""
    from scipy.sparse import coo_array

    counts = np.ones(len(columns), np.int32) if counts is None else counts
    return coo_array((counts, (owners.astype(np.int32, copy=False), columns)), shape).tocsr()


def _sort_key(label: Hashable) -> tuple[float, str]:
    return (label if isinstance(label, int | float) else np.inf), str(label)
