"""Reads other libraries' containers as NumPy arrays, without importing any but Arrow."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterator, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from partialcp._errors import InputError, brief
from partialcp._native import Array

_SINGLE = np.dtype(np.float32)
_DOUBLE = np.dtype(np.float64)


def is_a(value: object, module: str, *types: str) -> bool:
    """Works as `isinstance` does, but never imports the module that defines the types."""
    loaded = sys.modules.get(module)
    return any(isinstance(value, getattr(loaded, name, ())) for name in types) if loaded else False


def is_sparse(value: object) -> bool:
    return is_a(value, "scipy.sparse", "sparray", "spmatrix")


def unwrapped(value: Any) -> Any:
    """Returns a container that keeps its names and can be read twice, mostly `value` itself."""
    if type(value) in (np.ndarray, list):
        return value
    if is_a(value, "narwhals", "DataFrame", "LazyFrame", "Series"):
        value = value.to_native()
    if is_a(value, "polars", "LazyFrame"):
        raise InputError("this is a lazy frame; call .collect(), or calibrate on its files")
    if is_a(value, "xarray", "DataArray") and value.ndim in (1, 2):
        return value.to_pandas()
    known = type(value).__module__.partition(".")[0] in ("pandas", "polars")
    known |= is_a(value, "pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray")
    if not known and (hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")):
        import pyarrow as pa

        return pa.chunked_array(value) if hasattr(value, "__arrow_c_stream__") else pa.array(value)
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return value


def as_arrow(value: Any) -> Any:
    """Returns one Arrow array if `value` is a column that Arrow or Polars holds, else None."""
    dtype = getattr(value, "dtype", None)
    if is_a(value, "polars", "Series"):
        value = value.to_arrow()
    elif is_a(dtype, "pandas", "ArrowDtype", "CategoricalDtype", "StringDtype"):
        import pyarrow as pa

        try:
            value = pa.array(value)
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            return None
    if is_a(value, "pyarrow", "ChunkedArray"):
        value = value.chunk(0) if value.num_chunks == 1 else value.combine_chunks()
    if is_a(value, "pyarrow", "ExtensionArray") and is_arrow_list(value.storage):
        return value.storage
    return value if is_a(value, "pyarrow", "Array") else None


def to_column(values: Any, problem: str) -> Any:
    """Returns any container of a value, a list or a record for each row as one Arrow array.

    `problem` words the refusal of rows that have no common type.
    """
    import pyarrow as pa

    values = unwrapped(values)
    column = as_arrow(values)
    if column is not None:
        return column
    if isinstance(values, np.ndarray) and values.dtype.kind != "O":
        if values.shape[1:] not in ((), (1,)):
            raise InputError(f"this must have one value per row, but has shape {values.shape}")
        values = values.ravel().astype(values.dtype.newbyteorder("="), copy=False)
    else:
        values = [row.tolist() if hasattr(row, "tolist") else row for row in values]
    try:
        return pa.array(values)
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"{problem} ({error})") from None


def is_arrow_list(array: Any) -> bool:
    return hasattr(array.type, "value_field")


def as_array(value: Any, what: str) -> Array:
    """Returns an array of any type and shape. What is masked or null becomes NaN or None."""
    if type(value) is np.ndarray:
        return value
    value = unwrapped(value)
    if is_a(value, "torch", "Tensor"):
        tensor = value.detach().cpu().to_dense()
        lacks_numpy_type = tensor.is_floating_point() and tensor.element_size() < 4
        return np.asarray((tensor.float() if lacks_numpy_type else tensor).numpy(force=True))
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        return np.where(np.ma.getmaskarray(value), np.array(None), value.data)
    if is_sparse(value):
        return np.asarray(value.toarray())
    if is_a(value, "dask.array", "Array") or is_a(value, "dask.dataframe", "DataFrame", "Series"):
        raise InputError(f"{what} is a Dask collection; use partialcp.dask, or call .compute()")
    if value is None or isinstance(value, str | bytes | Mapping | Set | Iterator):
        raise InputError(f"{what} must be an array or a list of rows, not {type(value).__name__}")
    try:
        return np.asarray(value)
    except (ValueError, RuntimeError, TypeError, NotImplementedError) as error:
        raise _uneven_rows(value, what, error) from None


def _uneven_rows(rows: Any, what: str, error: Exception) -> InputError:
    lengths = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    for row, length in enumerate(lengths):
        if length != lengths[0]:
            problem = f"{what} has {length} values here but {lengths[0]} in the first row"
            return InputError(f"{problem}; give one value per class", row)
    return InputError(f"{what} cannot be read as an array ({error}); stack its rows into one")


def readable(array: Array, dtype: DTypeLike) -> Array:
    """Returns the vector as the core needs it: contiguous, aligned and of this type."""
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    return np.array(array, dtype=dtype, order="C")


def as_floats(array: Array, what: str) -> Array:
    """Returns float32 or float64 values, copied only if they must be."""
    if array.dtype in (_SINGLE, _DOUBLE) and array.flags.aligned:
        return array
    if array.dtype.kind == "O":
        return _objects_as_floats(array, what)
    if array.dtype.kind not in "fiub" and array.dtype.name != "bfloat16":
        raise InputError(f"{what} must hold real numbers, not {array.dtype}; convert it to float")
    fits_single = array.itemsize <= (4 if array.dtype.kind == "f" else 2)
    return array.astype(_SINGLE if fits_single else _DOUBLE)


def _objects_as_floats(array: Array, what: str) -> Array:
    try:
        return array.astype(_DOUBLE)
    except (TypeError, ValueError):
        for index, cell in np.ndenumerate(array):
            try:
                np.array(cell, dtype=_DOUBLE).item()
            except (TypeError, ValueError):
                problem = f"{brief(cell)} in {what} is not a number; keep only the class columns"
                raise InputError(problem, *index[:2]) from None
        raise InputError(f"{what} must hold one number per cell") from None


def frame_of_rows(rows: Any) -> Any:
    """Turns a list of pandas series into a frame, and returns anything else as it is."""
    if isinstance(rows, list | tuple) and rows and is_a(rows[0], "pandas", "Series"):
        return sys.modules["pandas"].DataFrame(list(rows)).reset_index(drop=True)
    return rows


def frame_columns(value: Any) -> tuple[tuple[Hashable, ...] | None, list[Array]] | None:
    """Returns the names and columns of a frame or of records. Default names count as none."""
    value = unwrapped(value)
    if is_a(value, "pandas", "DataFrame"):
        names = tuple(value.columns.tolist())
        unnamed = is_a(value.columns, "pandas", "RangeIndex") and names == tuple(range(len(names)))
        return (None if unnamed else names), [column.to_numpy() for _, column in value.items()]
    if type(value) is np.ndarray:
        fields = value.dtype.names if value.ndim == 1 else None
        return (fields, [value[name] for name in fields]) if fields else None
    table = as_table(value)
    if table is None:
        return None
    table = table.drop_columns(index_columns(table))
    names = tuple(table.column_names)
    numbered = all(name == f"column_{index}" for index, name in enumerate(names))
    columns = [column.to_numpy(zero_copy_only=False) for column in table.columns]
    return (None if numbered and is_a(value, "polars", "DataFrame") else names), columns


def as_table(value: Any) -> Any:
    """Returns an Arrow table for a table, a Polars frame or a column of records, else None."""
    if is_a(value, "polars", "DataFrame"):
        return value.to_arrow()
    if is_a(value, "pyarrow", "Table", "RecordBatch"):
        return value
    records = as_arrow(value)
    if is_a(records, "pyarrow", "StructArray"):
        names = [field.name for field in records.type]
        return sys.modules["pyarrow"].table(records.flatten(), names)
    return None


def index_columns(table: Any) -> list[str]:
    """Returns the columns of an Arrow table that hold a pandas index."""
    described = (table.schema.pandas_metadata or {}).get("index_columns", ())
    return [name for name in described if name in table.column_names]


def is_table(value: object) -> bool:
    """Returns whether this is a `Table`. Rows in memory never import the readers of files."""
    module = sys.modules.get("partialcp.io._table")
    return isinstance(value, getattr(module, "Table", ()))
