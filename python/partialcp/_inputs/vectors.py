"""One value per row: groups, labels and numbers."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from partialcp import _core
from partialcp._errors import InputError, brief
from partialcp._inputs.arrays import (
    as_array,
    as_arrow,
    as_floats,
    is_a,
    is_arrow_list,
    readable,
    unwrapped,
)
from partialcp._native import Array, Texts


def as_vector(values: Any, what: str) -> Array:
    values = unwrapped(values)
    # NumPy would turn a list that mixes numbers and text into text alone.
    mixed = isinstance(values, list | tuple) and not set(map(type, values)) <= {int}
    array = np.fromiter(values, object, len(values)) if mixed else as_array(values, what)
    if isinstance(values, list | tuple) and len(values) and array.dtype.kind == "f":
        # NumPy rounds integers that no one type holds, such as 2**63 beside 5.
        array = np.array(values, object)
    if array.shape[1:] == (1,):
        return array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{what} must have one value per row, but has shape {array.shape}")
    return array


def plain(value: Any) -> Any:
    """Returns a NumPy or torch scalar as a plain Python value."""
    is_scalar_array = getattr(value, "ndim", None) == 0 and hasattr(value, "item")
    return value.item() if is_scalar_array else value


def is_missing(value: object) -> bool:
    return value is None or is_a(value, "pandas.api.typing", "NAType") or value != value


def factorize(values: Any, what: str) -> tuple[Array, list[Hashable]]:
    """Returns each row's index into the distinct values, and those. It refuses missing ones."""
    codes, distinct = distinct_values(values, what)
    # Integers and text are never missing, and asking each of many groups is slow.
    if set(map(type, distinct)) <= {int, str}:
        return codes, distinct
    for code, value in enumerate(distinct):
        if is_missing(value):
            problem = f"a value of {what} is missing; fill it in or drop the row"
            raise InputError(problem, first_row_of(codes, code))
    return codes, distinct


def first_row_of(codes: Array, code: int) -> int:
    return int(np.argmax(codes == code))


def distinct_values(values: Any, what: str) -> tuple[Array, list[Hashable]]:
    """Works as `factorize` does, but allows missing values."""
    values = unwrapped(values)
    if is_a(getattr(values, "dtype", None), "pandas", "CategoricalDtype"):
        categorical = getattr(values, "array", values)
        codes, used = distinct_values(categorical.codes, what)
        names = [*categorical.categories.tolist(), None]
        return codes, [names[cast(int, code)] for code in used]
    arrow = as_arrow(values)
    if arrow is not None and not is_arrow_list(arrow):
        if hasattr(arrow, "dictionary"):
            # A dictionary may hold unused or repeated values.
            used = arrow.indices.dictionary_encode(null_encoding="encode")
            names = arrow.dictionary.to_pylist()
            found = [None if at is None else names[at] for at in used.dictionary.to_pylist()]
            return _merged(used.indices.to_numpy(), found)
        if not arrow.null_count and str(arrow.type) in ("string", "large_string"):
            codes, firsts = _coded(texts_of(arrow), len(arrow))
            return codes, arrow.take(firsts).to_pylist()
        if not arrow.null_count and str(arrow.type).startswith(("int", "uint")):
            return distinct_values(arrow.to_numpy(), what)
        if arrow.null_count < len(arrow) and not arrow.type.num_fields:
            encoded = arrow.dictionary_encode(null_encoding="encode")
            return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
        values = arrow.to_pylist()
    array = as_vector(values, what)
    if array.dtype.kind not in "iubUSO" or not array.itemsize:
        uniques, codes = np.unique(array, return_inverse=True)
        return codes, uniques.tolist()
    keys = readable(array, array.dtype.newbyteorder("="))
    if array.dtype.kind in "bUS":
        keys = keys.view(np.uint8).reshape(len(keys), keys.itemsize)
    codes, firsts = _coded(keys, len(keys))
    if array.dtype.kind != "O":
        return codes, array[firsts].tolist()
    # Objects were told apart by identity, and tensors hash by it too.
    found = array[firsts].tolist()
    if not set(map(type, found)) <= {str, int, float}:
        found = list(map(plain, found))
    try:
        return _merged(codes, found)
    except TypeError:
        at = next((at for at, value in enumerate(found) if not isinstance(value, Hashable)), 0)
        problem = f"{what} must have one value per row, not {brief(found[at])}"
        raise InputError(problem, int(firsts[at])) from None


def _coded(keys: Array | Texts, n_rows: int) -> tuple[Array, Array]:
    """Returns each row's code, and the first row that has each."""
    codes = np.empty(n_rows, np.uint32)
    return codes, _core.group_codes(keys, codes)


def texts_of(strings: Any) -> Texts:
    """Returns the buffers of an Arrow array of text."""
    _, offsets, text = strings.buffers()
    kind = np.int64 if str(strings.type) == "large_string" else np.int32
    ends = np.frombuffer(offsets or bytes(8), kind)[strings.offset :][: len(strings) + 1]
    return Texts(np.frombuffer(text or b"", np.uint8), readable(ends, np.int64))


def _merged(codes: Array, values: list[Any]) -> tuple[Array, list[Hashable]]:
    """Recodes the rows so that equal values share one code."""
    index = {value: code for code, value in enumerate(dict.fromkeys(values))}
    if len(index) == len(values):
        return codes, values
    return np.fromiter(map(index.__getitem__, values), np.uint32, len(values))[codes], list(index)


def as_text(value: object) -> str:
    """Returns a label as a file would spell it."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def label_array(labels: Sequence[Any]) -> Any:
    """Returns labels as an Arrow array. Those of mixed types become text."""
    import pyarrow as pa

    one_type = len(set(map(type, labels))) == 1
    return pa.array(labels if one_type else list(map(as_text, labels)))


def as_numbers(values: Any, what: str) -> NDArray[np.float64]:
    return readable(as_floats(as_vector(values, what), what), np.float64)


def as_draws(values: Any) -> NDArray[np.float64]:
    draws = as_numbers(values, "draws")
    bad = np.flatnonzero(~((draws >= 0) & (draws <= 1)))
    if len(bad):
        problem = f"the draw {draws[bad[0]]} is not in [0, 1]; pass one uniform number per row"
        raise InputError(problem, int(bad[0]))
    return draws
