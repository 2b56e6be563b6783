"""`Table`: a model's outputs in files, which may be larger than memory."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from partialcp._checks import as_flag
from partialcp._errors import InputError, Keyword, Message, brief
from partialcp._inputs.arrays import is_a
from partialcp._inputs.batch import Batch
from partialcp._inputs.classes import Classes, as_names
from partialcp._inputs.matrix import Matrix
from partialcp._inputs.votes import Votes
from partialcp._native import Array
from partialcp.io._batch import TableBatch
from partialcp.io._files import Paths
from partialcp.io._formats import table_files
from partialcp.io._layout import Layout
from partialcp.io._reader import TableReader, id_reader
from partialcp.io._rows import TableRows

if TYPE_CHECKING:
    from partialcp.torch._ensemble import Ensemble


class Table:
    """Rows in files, to pass wherever probabilities go. They are read in batches, at each use.

    Beside a table, `candidates` may be `Votes` with ids, which are joined to the rows' own. Any of
    a row's fields may also be the name of a column, or an array that pairs with the rows in order.

    Args:
        paths: Files, folders or globs of Parquet, Arrow IPC, CSV, TSV, JSON, Excel or NumPy files,
            on this machine or at a URI such as `s3://bucket/folder`.
        classes: The class columns, or the labels of a list column. By default every column without
            another role is a class.
        proba: A column with each row's list of probabilities; `proba` if there is one.
        candidates: The column of candidate sets; `candidates` by default.
        label: The column of true labels; `label` by default. They calibrate if there are no
            candidates.
        group: The column of groups; `group` if there is one.
        weights: The column with each row's weight per class; `weights` if the rule takes any.
        ids: The columns that identify a row; `id` if there is one.
        ignore: Columns to skip.
        show: Columns to copy to an expert's sheet, such as a URL.
        encoding: That of text files, if it is not Unicode.
        class_prefix: What the class columns start with, as `.pred_` in `.pred_cat`.
        votes: In place of `candidates`, a column of counts: a list by class, or a mapping by label.
        complement: In place of `candidates`, a column of labels that are ruled out.
        taxonomy: As in `LabelSets.from_lists`, for coarse labels.
        abstain: The labels that are no answer.
        logits: Whether the numbers are logits.
        indices: For `TopK` outputs, the column of each row's classes. `proba` then names their
            log-probabilities; `logprobs` by default.
        n_classes: As in `TopK`.
        k: As in `TopK` or `from_logprobs`.
        sheet: The worksheet to read from a workbook.
        logprobs: A column of a language model's tokens, for `from_logprobs` with `classes`.
        whole_tokens: As in `from_logprobs`.
        truth: Files with a row of id and `label` for all items, or for a random sample. Give a
            `Table` of them to name their columns.
        model: From `partialcp.torch.load_model`. The table then holds its features.
        scheduler: A Dask client or a scheduler's address, on whose cluster to calibrate and to
            predict. Every worker must be able to read the files.
        progress: Whether to show a bar on stderr for each pass.
        **fields: The columns of a `Batch`'s other fields, such as `verified="checked"`.

    Examples:
        >>> table = partialcp.io.Table("predictions.parquet", ids="image")
        >>> votes = partialcp.io.read_votes("answers.csv", id="image", label="animal")
        >>> calibration = partialcp.calibrate(table, votes, rule="majority")
        >>> calibration.predict(table, output="sets.parquet")["n_rows"]
        1000
    """

    __module__ = "partialcp.io"

    def __init__(
        self,
        paths: Paths,
        *,
        classes: Any = None,
        proba: str | None = None,
        candidates: str | None = None,
        label: str | None = None,
        group: str | None = None,
        weights: str | None = None,
        ids: str | Sequence[str] = (),
        ignore: str | Sequence[str] = (),
        show: str | Sequence[str] = (),
        encoding: str | None = None,
        class_prefix: str | None = None,
        votes: str | None = None,
        complement: str | None = None,
        taxonomy: Any = None,
        abstain: str | Sequence[str] = (),
        logits: bool = False,
        indices: str | None = None,
        n_classes: int | None = None,
        k: int | None = None,
        sheet: str | None = None,
        logprobs: str | None = None,
        whole_tokens: bool = False,
        truth: Paths | Table | None = None,
        model: Ensemble | None = None,
        scheduler: Any = None,
        progress: bool = False,
        **fields: str | None,
    ) -> None:
        #: The keywords of `Layout.of`, to which each use of the table adds its own.
        self._keywords: dict[str, Any] = {
            "classes": None if classes is None else as_names(classes),
            "proba": proba,
            "candidates": candidates,
            "label": label,
            "group": group,
            "weights": weights,
            "ids": ids,
            "ignore": ignore,
            "show": show,
            "encoding": encoding,
            "class_prefix": class_prefix,
            "votes": votes,
            "complement": complement,
            "taxonomy": taxonomy,
            "abstain": abstain,
            "logits": as_flag(logits, "logits"),
            "indices": indices,
            "n_classes": n_classes,
            "k": k,
            "sheet": sheet,
            "logprobs": logprobs,
            "whole_tokens": whole_tokens,
            **fields,
        }
        if model is not None and not is_a(model, "partialcp.torch._ensemble", "Ensemble"):
            raise InputError(f"model must come from partialcp.torch.load_model, not {brief(model)}")
        if scheduler is not None and model is not None:
            problem = " reads probabilities, not features; drop it or "
            raise InputError(Message(Keyword("scheduler"), problem, Keyword("model")))
        if scheduler is not None and truth is not None:
            problem = " is joined on this machine; drop it or "
            raise InputError(Message(Keyword("truth"), problem, Keyword("scheduler")))
        self._model = model
        self._scheduler = scheduler
        self._progress = progress
        self._layout()
        #: A Dask data frame stands in for the files of a table that `partialcp.dask` makes.
        self._frame: Any = paths if is_a(paths, "dask.dataframe", "DataFrame") else None
        self._files = table_files(paths) if self._frame is None else []
        if truth is not None and not isinstance(truth, Table):
            truth = Table(truth, ids=ids, encoding=encoding, sheet=sheet)
        self._truth: Table | None = truth

    def __repr__(self) -> str:
        return f"<Table: {self._name}>"

    def __partialcp_matrix__(self) -> Matrix:
        raise InputError(
            "this takes rows in memory, and not a Table; pass the table to calibrate itself, or "
            "take its chunks from read_batches"
        )

    @property
    def _name(self) -> str:
        if not self._files:
            return "the data frame"
        first = self._files[0].name
        return first if len(self._files) == 1 else f"{first} and the other files"

    def _with(self, **keywords: Any) -> Table:
        """Returns the same files, with other columns named."""
        table = copy.copy(self)
        table._keywords = self._keywords | keywords
        return table

    def _layout(self, **keywords: Any) -> Layout:
        """Returns what the user says of the columns, with some more `keywords`."""
        layout = Layout.of(**self._keywords | keywords)
        return layout if self._model is None else layout.of_features(self._model.features)

    def _no_rows(self) -> InputError:
        return InputError("there are no rows of data; check what wrote this", place=self._name)

    def _read_classes(self, reader: TableReader | None = None) -> Classes:
        """Returns the classes, for which the first rows are read if nothing else names them."""
        if self._model is not None:
            return self._model.classes
        reader = reader or TableReader(replace(self._layout(), joined=True))
        if reader.number_names is None:
            first = next(reader.batches(self._files), None)
            if first is None:
                raise self._no_rows()
            first.numbers()
        assert reader.number_names is not None
        return reader.number_names

    def _id_blocks(self, layout: Layout) -> Iterator[Any]:
        """Makes a pass over the ids alone."""
        return (rows.join_key() for rows in id_reader(layout).batches(self._files))

    def _join_key(self, layout: Layout) -> object:
        """Returns a value that stays the same as long as a join with this table does."""
        return [file.stamp() for file in self._files], layout.named.get("ids")

    def _ids_at(self, positions: Array, key: object) -> Any:
        """Returns the ids of some rows, which were joined while the table had this `key`."""
        layout = self._layout()
        if self._join_key(layout) != key:
            problem = "this has changed since its votes were read; read them again"
            raise InputError(problem, place=self._name)
        batches = _rows_at(id_reader(layout).batches(self._files), positions)
        parts = [rows.join_key() for rows in batches]
        if len({part.type for part in parts}) > 1:
            parts = [part.cast(pa.large_string()) for part in parts]
        return pa.concat_arrays(parts)

    def _columns_at(
        self, positions: Array, layout: Layout, prefixes: Mapping[str, str]
    ) -> dict[str, pa.Array]:
        """Returns some rows' cells in the columns of some roles, named with each role's prefix."""
        rising = np.sort(positions)
        parts = []
        for rows in _rows_at(TableReader(layout.only(*prefixes)).batches(self._files), rising):
            columns = {
                prefix + name: cells
                for role, prefix in prefixes.items()
                for name, cells in rows.columns(role).items()
            }
            if not columns:
                return {}
            parts.append(pa.table(columns))
        if not parts:
            return {}
        whole = pa.concat_tables(parts, promote_options="permissive")
        whole = whole.take(np.searchsorted(rising, positions))
        return {name: whole[name].combine_chunks() for name in whole.column_names}


def _rows_at(batches: Iterable[TableBatch], rising: Array) -> Iterator[TableBatch]:
    first_row = 0
    for rows in batches:
        start, end = np.searchsorted(rising, [first_row, first_row + rows.n_rows])
        yield rows.take(rising[start:end] - first_row)
        first_row += rows.n_rows


def read_batches(
    paths: Paths, *, candidates: str | Votes | None = None, **keywords: Any
) -> Iterator[Batch]:
    """Reads a table's calibration rows once, as chunks for a `Calibrator` or `calibrate_chunks`.

    Args:
        paths: As for a `Table`.
        candidates: The column of candidate sets, or `Votes` with ids to join.
        **keywords: Those of a `Table`.

    Examples:
        >>> partialcp.calibrate_chunks(lambda: partialcp.io.read_batches("labelled.csv")).n_rows
        1000
    """
    given = Batch(Table(paths, **keywords), candidates)
    return TableRows.to_calibrate(given).batches()
