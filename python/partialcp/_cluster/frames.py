"""The pandas frames in a Dask data frame, as tables that are read and written."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask.dataframe.extensions import make_array_nonempty

from partialcp._errors import InputError
from partialcp._inputs.classes import Classes
from partialcp.io._batch import TableBatch
from partialcp.io._layout import Header, Roles, resolve
from partialcp.io._numbers import is_text
from partialcp.io._raw import RawBatch, by_row, plain_array
from partialcp.io._reader import TableReader

# How NumPy prints a vector, and how it or Python prints a mask of two that is not [0, 1].
_PRINTED_ARRAY = r"^\[\s*[-\d.e+]+\s[^,]*\]$"
_PRINTED_PAIR = r"^\[(1\.?0?,? [01]|0\.?0?,? 0)\.?0?\]$"


def with_header(header: Any, block: Any) -> Any:
    return pd.DataFrame(block, columns=header)


def _header(frame: Any, levels: Any) -> Header:
    names = [str(name) for name in frame.columns]
    index = [str(name) for name in levels if name is not None and str(name) not in names]
    # Dask reads the keys of a partitioned folder as categories.
    kinds = zip(names, frame.dtypes, strict=True)
    categories = [name for name, kind in kinds if isinstance(kind, pd.CategoricalDtype)]
    return Header(names + index, not_classes=index + categories)


def keep_class_names(frame: Any, reader: TableReader) -> None:
    """Arrow's column names are text, but a class that is a number should stay one."""
    layout = reader.layout
    if reader.number_names is not None or not layout.numbers:
        return
    header = _header(frame, [frame.index.name])
    roles = resolve(header.names, layout, header.not_classes)
    if not roles.packed:
        names = {str(name): name for name in frame.columns.tolist()}
        name_of = layout.class_name if layout.class_prefix else names.get
        reader.number_names = Classes(len(roles.numbers), tuple(map(name_of, roles.numbers)))
        reader.layout = replace(layout, expected=reader.number_names)


def read(reader: TableReader, source: str, frame: Any) -> Iterator[TableBatch]:
    return reader.read(partial(_FrameReader, frame, reader, source), source, threads=1)


class _FrameReader:
    def __init__(self, frame: Any, table: TableReader, source: str) -> None:
        self.header = _header(frame, frame.index.names)
        self._frame = frame
        self._table = table
        self._source = source
        self._places = {str(name): at for at, name in enumerate(frame.columns)}

    def batches(self, roles: Roles) -> Iterator[RawBatch]:
        if len(self._frame):
            cells = {name: self._column(name) for name in roles.needed(self.header.names)}
            _refuse_printed(cells, roles, self._table.number_names, self._source)
            yield RawBatch(cells, by_row(self._source, 0))

    def _column(self, name: str) -> pa.Array:
        index = self._frame.index
        if name in self._places:
            values = self._frame.iloc[:, self._places[name]]
        else:
            levels = {str(level): level for level in index.names}
            values = index.get_level_values(levels[name])
        if isinstance(getattr(values.dtype, "categories", None), pd.IntervalIndex):
            values = pd.Categorical(values).rename_categories(str)
        try:
            return plain_array(pa.array(values))
        except pa.ArrowException as error:
            problem = f"the values have no common type ({error}); give all the same"
            raise InputError(problem, None, name, self._source) from None


def _refuse_printed(
    columns: dict[str, Any], roles: Roles, classes: Classes | None, source: str
) -> None:
    """`dd.from_pandas` turns arrays into text, which rounds numbers and makes bits labels."""
    patterns = dict.fromkeys(roles.numbers if roles.packed else (), _PRINTED_ARRAY)
    n_classes = classes.count if classes else None
    if n_classes is None and roles.packed:
        first = columns[roles.numbers[0]][0].as_py()
        n_classes = first.count(",") + 1 if isinstance(first, str) else len(first or ())
    if n_classes == 2:
        patterns |= dict.fromkeys(roles.columns.get("candidates", ()), _PRINTED_PAIR)
    for name, pattern in patterns.items():
        if (
            is_text(columns[name])
            and pc.any(pc.match_substring_regex(columns[name], pattern)).as_py()
        ):
            raise InputError(
                "Dask has turned these arrays into text; build the frame after "
                'dask.config.set({"dataframe.convert-string": False})',
                None,
                name,
                source,
            )


class _ListDtype(pd.ArrowDtype):  # type: ignore[misc]
    """pandas writes `str(dtype)` into Parquet files, and cannot read its own name for a list."""

    def __str__(self) -> str:
        return "object"

    def construct_array_type(self) -> type:
        return _ListArray


class _ListArray(pd.arrays.ArrowExtensionArray):  # type: ignore[misc]
    @property
    def dtype(self) -> Any:
        own = super().dtype
        return _ListDtype(own.pyarrow_dtype) if pa.types.is_list(own.pyarrow_dtype) else own


make_array_nonempty.register(_ListDtype, lambda kind: _ListArray(pa.nulls(2, kind.pyarrow_dtype)))


def of_arrow(table: pa.Table, index: Any) -> Any:
    arrays = zip(table.column_names, table.columns, strict=True)
    kinds = {"set": _ListArray}
    columns = {n: kinds.get(n, pd.arrays.ArrowExtensionArray)(array) for n, array in arrays}
    # An id that is the index stays that alone.
    return pd.DataFrame({n: c for n, c in columns.items() if n not in index.names}, index=index)
