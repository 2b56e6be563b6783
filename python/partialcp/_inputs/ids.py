"""Ids: as a table to match on, as numbers to draw by, and as a sample that shows repeats."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partialcp import _core
from partialcp._errors import AssumptionError, InputError, Message, Wording, brief
from partialcp._inputs.arrays import as_arrow, readable, unwrapped
from partialcp._inputs.vectors import (
    as_text,
    as_vector,
    distinct_values,
    first_row_of,
    is_missing,
    texts_of,
)
from partialcp._native import Array, Texts

#: No hash is larger.
NO_BOUND = 2**64 - 1
#: Up to this many rows, every repeat is seen; beyond, those of a share of the ids.
_SAMPLED_IDS = 4096
#: Label Studio keeps an uploaded file in its project's folder, and puts a random tag on its name.
_UPLOADS = "/data/upload/"
_UPLOAD_PATTERN = r"^/data/upload/(\d+)/[0-9a-f]{8}-"


def id_column(values: Any, what: str = "ids", *, trim: bool = False) -> Any:
    """Returns an Arrow array of integers or of text, with nulls where ids are missing or empty.

    Text has one spelling: its letters are composed, and `7.0` is `7`.
    """
    import pyarrow as pa

    column = _integers_or_text(values, what)
    if str(column.type) != "large_string":
        return column
    respelt = _core.respell_ids(*texts_of(column), trim)
    if respelt is None:
        return column
    data, offsets = respelt
    is_present = np.diff(offsets) > 0
    if column.null_count:
        is_present &= column.is_valid().to_numpy(zero_copy_only=False)
    buffers = np.packbits(is_present, bitorder="little"), offsets, data
    return pa.Array.from_buffers(column.type, len(column), list(map(pa.py_buffer, buffers)))


def _integers_or_text(values: Any, what: str) -> Any:
    import pyarrow as pa

    values = unwrapped(values)
    column = as_arrow(values)
    if column is not None:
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
        is_text = values.dtype.kind == "O" and set(map(type, values)) == {str}
        if is_text or values.dtype.kind == "U":
            return pa.array(values.astype(object), pa.large_string())
        codes, distinct = distinct_values(values, what)
        _refuse_rounded(values.dtype, codes, distinct, what)
        texts = [None if is_missing(each) else as_text(each) for each in distinct]
        return pa.array(texts, pa.large_string()).take(codes)
    except UnicodeError as error:
        raise InputError(f"{what} holds broken text ({error}); decode it again") from None


def _refuse_rounded(dtype: np.dtype[Any], codes: Array, distinct: list[Any], what: str) -> None:
    """Refuses floats so large that several whole numbers are rounded to each."""
    precision = np.finfo(dtype if dtype.kind == "f" else float)
    least = 2.0 ** (precision.nmant + 1)
    for code, id in enumerate(distinct):
        if isinstance(id, float) and least <= abs(id) < math.inf:
            raise InputError(
                f"{what} holds {id:.0f} as a float, which cannot keep so many digits; take the ids "
                "from their source again, as integers or as text",
                first_row_of(codes, code),
            )


def require_present(column: Any, what: str = "ids") -> None:
    if column.null_count:
        row = int(np.argmax(column.is_null().to_numpy(zero_copy_only=False)))
        raise InputError(f"a value of {what} is missing; fill it in or drop the row", row)


def to_core(column: Any) -> NDArray[np.int64] | Texts:
    """Returns an `id_column` for the core, where 7 is "7" but not "007". A missing id is empty."""
    if column.null_count or str(column.type) == "uint64":
        column = column.cast("large_string").fill_null("")
    if str(column.type) == "large_string":
        return texts_of(column)
    return readable(column.to_numpy(), np.int64)


def from_core(ids: Any) -> Any:
    """Returns the core's integers, or its bytes and offsets of texts, as an `id_column`."""
    import pyarrow as pa

    if not isinstance(ids, tuple):
        return pa.Array.from_buffers(pa.int64(), len(ids), [None, pa.py_buffer(ids)])
    data, offsets = map(pa.py_buffer, ids)
    return pa.LargeStringArray.from_buffers(len(ids[1]) - 1, offsets, data)


def first_rows(*columns: Any) -> NDArray[np.int32]:
    """Returns the first row that has each row's id, among some `id_column`s end to end."""
    table = _core.IdTable()
    for column in columns:
        table.add(to_core(column))
    return table.first_rows()


def first_alike(*columns: Any, within: Array | None = None) -> NDArray[np.int32]:
    """Returns the first row that is like each row in all these Arrow columns.

    With `within`, it must also be of the same group.
    """
    import pyarrow as pa

    firsts = within
    for given in columns:
        column = getattr(given, "indices", given)  # A dictionary's entries must be distinct.
        own = first_rows(
            column if pa.types.is_integer(column.type) else column.cast("large_string")
        )
        if firsts is not None and firsts.any():
            own = first_rows(pa.array(firsts.astype(np.int64) * len(own) + own))
        firsts = own
    assert firsts is not None
    return firsts


def positions_in(ids: Any, known: Any) -> NDArray[np.int32]:
    """Returns where each of one `id_column` first lies in another, or -1."""
    places = first_rows(known, ids)[len(known) :]
    places[places >= len(known)] = -1
    if ids.null_count:
        places[ids.is_null().to_numpy(zero_copy_only=False)] = -1
    return places


def uploaded_files(items: Any, ids: Any) -> tuple[Any, Any] | None:
    """Returns each item's file name and project, if the items are uploads and `ids` are none."""
    import pyarrow.compute as pc

    items_are_uploads, ids_are_uploads = (
        str(column.type) == "large_string" and pc.any(pc.starts_with(column, _UPLOADS)).as_py()
        for column in (items, ids)
    )
    if not items_are_uploads or ids_are_uploads:
        return None
    names = pc.replace_substring_regex(items, _UPLOAD_PATTERN, "")
    return names, pc.replace_substring_regex(items, f"{_UPLOAD_PATTERN}.*", r"\1")


def duplicate_id_error(id: object, what: str) -> InputError:
    """Returns the error for an id by which a join cannot tell rows apart."""
    return InputError(
        f"several {what} share an id ({brief(id)}); keep one row for each item, or join on a "
        "column that tells them apart"
    )


def as_ids(values: Any, *, skip_missing: bool = False) -> NDArray[np.uint64]:
    """Returns ids as numbers. 7, 7.0 and "7" are one id, so that every file format draws alike."""
    if type(values) is np.ndarray and values.dtype.kind in "iu":
        return readable(as_vector(values, "ids"), np.uint64)
    column = id_column(values).drop_null() if skip_missing else _integers_or_text(values, "ids")
    require_present(column)
    if str(column.type) != "large_string":
        return readable(column.to_numpy(), np.int64).view(np.uint64)
    return _core.arrow_text_ids(*texts_of(column))


def first_repeat(ids: Any) -> tuple[int, int] | None:
    """Returns the first two rows that share an id, or None. Missing ids repeat nothing."""
    column = id_column(ids)
    firsts = first_rows(column.drop_null() if column.null_count else column)
    repeat = _core.first_repeat(firsts)
    if repeat is None:
        return None
    rows = np.flatnonzero(column.is_valid().to_numpy(zero_copy_only=False))
    return int(rows[firsts[repeat]]), int(rows[repeat])


def require_distinct(ids: Any) -> None:
    """Refuses rows in memory that share an id."""
    column = id_column(ids)
    rows = first_repeat(column)
    if rows:
        id = brief(column[rows[0]].as_py())
        raise _not_separate(f"rows {rows[0]} and {rows[1]} share the id {id}")


def _not_separate(finding: str) -> AssumptionError:
    problem = f"ids repeat: {finding}, so the rows are not separate items; give each item one row"
    fix = Wording("Votes.from_long", "--annotations")
    return AssumptionError(Message(problem, ", with its annotations through ", fix))


class IdSample(NamedTuple):
    """A small sample of a stream's ids, in which repeats show. Samples merge in any order.

    Sampling by id finds many ids that each repeat a little, and sampling by row finds a few that
    fill many rows.
    """

    #: The smallest hashes of the ids, with their repeats.
    by_id: NDArray[np.uint64] = np.zeros(0, np.uint64)
    #: The smallest hashes of the rows' positions, and the id in each of those rows.
    row_keys: NDArray[np.uint64] = np.zeros(0, np.uint64)
    by_row: NDArray[np.uint64] = np.zeros(0, np.uint64)

    @classmethod
    def of(cls, ids: Any, first_row: int = 0, earlier: IdSample | None = None) -> IdSample:
        """Samples a batch that starts at `first_row` of its stream.

        Where it will be merged into a full sample of `earlier` rows, only lower hashes matter.
        """
        numbers = as_ids(ids, skip_missing=True)
        n_rows = len(numbers)
        if earlier is None or len(earlier.by_id) < _SAMPLED_IDS:
            _, id_keys = smallest_keys(_SAMPLED_IDS, n_rows, ids=numbers)
            rows, row_keys = smallest_keys(_SAMPLED_IDS, n_rows, first_row=first_row)
        else:
            _, id_keys = _core.smallest_keys(0, 0, n_rows, numbers, earlier.by_id[-1])
            rows, row_keys = _core.smallest_keys(0, first_row, n_rows, None, earlier.row_keys[-1])
        return cls().merge(cls(id_keys, row_keys, numbers[rows]))

    def merge(self, other: IdSample) -> IdSample:
        """Returns the sample of both streams."""
        by_id, row_keys, by_row = map(np.concatenate, zip(self, other, strict=True))
        kept = np.argsort(row_keys, kind="stable")[:_SAMPLED_IDS]
        return IdSample(np.sort(by_id)[:_SAMPLED_IDS].copy(), row_keys[kept], by_row[kept])

    @property
    def repeated_share(self) -> float:
        """Estimates the share of rows that repeat an earlier row's id. It is 0 if none does."""
        samples = self.by_id, np.sort(self.by_row)
        return max(np.count_nonzero(np.diff(ids) == 0) / max(len(ids), 1) for ids in samples)

    def require_distinct(self) -> None:
        """Refuses a stream in which a repeat was seen."""
        share = self.repeated_share
        if share:
            raise _not_separate(f"about {100 * share:.2g}% of the rows have an earlier row's id")


def smallest_keys(
    size: int, n_rows: int, seed: int = 0, first_row: int = 0, ids: NDArray[np.uint64] | None = None
) -> tuple[NDArray[np.int64], NDArray[np.uint64]]:
    """Returns the `size` rows or more whose ids or positions hash lowest, and those hashes."""
    share = 1.25 * size / max(n_rows, 1)
    while True:
        bound = NO_BOUND if share >= 1 else int(share * NO_BOUND)
        rows, keys = _core.smallest_keys(seed, first_row, n_rows, ids, bound)
        if len(keys) >= size or share >= 1:
            return rows, keys
        share *= 8


def as_one_id(columns: dict[str, Any]) -> Any:
    """Joins the Arrow columns that name a row together."""
    if len(columns) == 1:
        return next(iter(columns.values()))
    import pyarrow.compute as pc

    return pc.binary_join_element_wise(*(each.cast("string") for each in columns.values()), "\t")
