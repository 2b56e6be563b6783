"""One use of a `Table`: its rows as batches, with all that stands beside it.

One pass reads the ids alone, and joins votes and true labels. Later ones take those by position.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from partialcp._errors import NOTES, InputError, Keyword, Message, brief
from partialcp._inputs.arrays import is_a, is_sparse, unwrapped
from partialcp._inputs.batch import FIELDS, Batch, FileBatch
from partialcp._inputs.core_rows import require_rows
from partialcp._inputs.join import Joined, join
from partialcp._inputs.matrix import as_matrix
from partialcp._inputs.row_names import is_default, row_names
from partialcp._inputs.seen import Overlap
from partialcp._inputs.votes import Votes
from partialcp._native import Array
from partialcp.io._batch import LabelsAre, TableBatch
from partialcp.io._columnar import ParquetReader
from partialcp.io._formats import reader_of
from partialcp.io._layout import FIELD_OF, Layout
from partialcp.io._progress import progress_bar
from partialcp.io._reader import TableReader
from partialcp.io._truth import Truth, join_truth

if TYPE_CHECKING:
    from partialcp.io._table import Table

CHANGED_WHILE_READ = "the predictions changed while they were read; run this again"

#: Where some rows lie in the table.
Positions: TypeAlias = range | Array
_Result = TypeVar("_Result")


class TableRows:
    """Reads a table any number of times, for one purpose."""

    def __init__(self, given: Batch, layout: Layout, labels_are: LabelsAre = "candidates") -> None:
        """`given` holds the table, and the fields beside it. `layout` says which roles to read."""
        self.table: Table = given.proba
        self.votes: Votes | None = None
        #: The fields that pair with the rows in order.
        self.arrays: dict[str, Any] = {}
        for name in FIELDS:
            value = getattr(given, name)
            if name == "candidates" and isinstance(value, Votes):
                self.votes = value
            elif value is not None and not isinstance(value, str):
                self.arrays[name] = _in_order(name, value)

        if self.votes is not None and layout.taxonomy is not None:
            raise InputError(
                "these votes are counted already; give the taxonomy to Votes.from_long or "
                "read_votes"
            )
        if self.votes is not None and self.votes._table_join is None and self.votes._ids is None:
            raise InputError(
                "these votes have no ids, by which to join a table; use Votes.from_long"
            )

        supplied = {role for role, name in FIELD_OF.items() if name in self.arrays}
        if self.votes is not None or "candidates" in supplied:
            supplied.add(layout.candidates_role)
            if labels_are == "candidates":
                supplied.add("label")
            if layout.candidates_role in layout.named:
                problem = "the annotations give the candidates; drop "
                raise InputError(Message(problem, Keyword(layout.candidates_role)))
        #: Prediction reads no labels, so it joins none.
        self._labelled = self.table._truth
        if not any("label" in roles for roles in (layout.wanted, *layout.required)):
            self._labelled = None
        if self._labelled is not None or (labels_are == "verified" and "verified" in supplied):
            supplied.add("label")
        layout = replace(
            layout,
            wanted=layout.wanted - supplied,
            required=tuple(roles for roles in layout.required if supplied.isdisjoint(roles)),
            joined=self.votes is not None or self.table._truth is not None,
        )
        self.reader = TableReader(layout)
        self.labels_are = labels_are
        #: The score for which a model gives its outputs.
        self.score = "lac"
        #: Whether to refuse the rows that a model was trained on.
        self.must_be_unseen = True
        #: Whether to leave out the rows without votes, which calibration does by itself.
        self.annotated_only = False
        #: Whether those rows get a result too, and so are not noted as left out.
        self.uses_unannotated = False
        #: A limit on the rows of a batch, where their result can be far larger than they are.
        self.most_rows: int | None = None
        #: The rows on which to estimate how the sets could be smaller.
        self.first_batch: FileBatch | None = None
        self.keeps_first_batch = False
        self._n_passes = 0

    @classmethod
    def to_calibrate(cls, given: Batch, unread: Collection[str] = (), **keywords: Any) -> TableRows:
        """Returns rows with candidates, or else labels, and all other fields but the `unread`."""
        layout = given.proba._layout(**named_columns(given), **keywords)
        labels = [layout.candidates_role, "label"]
        if "verified" in layout.named:  # Labels that were verified at random need no candidates.
            labels.append("verified")
        wanted = frozenset(FIELD_OF).difference(["candidates"], unread)
        return cls(given, replace(layout, wanted=wanted, required=(tuple(labels),)))

    @cached_property
    def truth(self) -> Truth | None:
        """The rows' true labels, if other files have them."""
        labelled = self._labelled
        if labelled is None:
            return None
        classes = self.table._read_classes(self.reader)
        ids = self.table._id_blocks(self.reader.layout)
        return join_truth(labelled._files, labelled._layout(), classes, ids)

    @property
    def verified_at_random(self) -> bool:
        """Whether only some rows have a true label. Those must be a random sample."""
        return self.truth is not None and not self.truth.complete

    @cached_property
    def joined(self) -> Joined | None:
        """Each row's votes, if there are any."""
        return None if self.votes is None else self.join(self.table._id_blocks(self.reader.layout))

    def join(self, id_blocks: Iterable[Any]) -> Joined:
        """Joins the votes to the rows' ids, which come in order, and notes what was left out."""
        votes = self.votes
        assert votes is not None
        known = votes._table_join
        if known is not None and known.key == self.table._join_key(self.reader.layout):
            joined = known.joined
        else:
            with progress_bar("joining the annotations", self.table._progress):
                joined = join(votes, id_blocks)
        if votes._files is not None:
            matched = (
                f"{len(joined.rows):,} of the {joined.n_rows:,} rows of {self.table._name} matched "
                "annotated items; "
            )
            left_out = {"annotated items without a prediction": joined.unpredicted}
            if not self.uses_unannotated:
                left_out["rows that nobody annotated"] = joined.n_rows - len(joined.rows)
            NOTES.info(votes._files.note(matched, left_out))
        return joined

    def batches(self, threads: int | None = None) -> Iterator[FileBatch]:
        """Makes one pass. Each batch knows its place among those before it."""
        return self.map(lambda batch: batch, threads, by_batch=True)

    def map(
        self,
        work: Callable[[FileBatch], _Result],
        threads: int | None = None,
        by_batch: bool = False,
    ) -> Iterator[_Result]:
        """Makes one pass, and yields in order what `work` makes of each batch.

        The thread that decodes a batch converts it and works on it. The first is done alone.
        """
        model = self.table._model
        # These keep counts from batch to batch, or have results too large to make ahead.
        if model is not None or "logprobs" in self.reader.layout.named or self.most_rows:
            overlap = Overlap(model.seen) if model is not None and self.must_be_unseen else None
            for rows, positions in self.raw_batches(threads):
                yield work(self._converted(rows, positions, overlap))
            if overlap is not None:
                overlap.check()
        else:
            yield from self._pass(lambda *chosen: work(self._converted(*chosen)), threads, by_batch)

    def raw_batches(self, threads: int | None = None) -> Iterator[tuple[TableBatch, Positions]]:
        """Makes one pass that converts no column, with the rows' positions in the table."""
        return self._pass(lambda rows, positions: (rows, positions), threads, by_batch=True)

    def _pass(
        self, work: Callable[[TableBatch, Positions], _Result], threads: int | None, by_batch: bool
    ) -> Iterator[_Result]:
        if self.table._frame is not None:
            raise InputError("a Table takes paths; pass a Dask data frame to partialcp.dask")
        joined = self.joined
        self._n_passes += 1
        total = self._count_rows() if self.table._progress else None

        def of_batch(batch: TableBatch, first_row: int) -> Iterator[_Result]:
            for rows in _cut(batch, self.most_rows):
                chosen, positions = self._with_votes(rows, first_row)
                if chosen.n_rows:
                    yield work(chosen, positions)
                advance(rows.n_rows)
                first_row += rows.n_rows

        with progress_bar(f"pass {self._n_passes}", self.table._progress, total) as advance:
            yield from self.reader.map(of_batch, self.table._files, threads, by_batch)
        n_rows = self.reader.n_rows
        if joined is not None and n_rows != joined.n_rows:
            raise InputError(CHANGED_WHILE_READ)
        if not n_rows:
            raise self.table._no_rows()
        for name, values in self.arrays.items():
            require_rows(n_rows, _length(values), name)

    def _with_votes(self, rows: TableBatch, first_row: int) -> tuple[TableBatch, Positions]:
        """Returns the rows that are used, each with its votes, and their positions."""
        if self.joined is not None:
            rows.join = part = self.joined.between(first_row, rows.n_rows)
            if self.annotated_only and len(part.rows) < rows.n_rows:
                rows = rows.take(part.rows)
                rows.join = Joined(np.arange(rows.n_rows), part.votes, rows.n_rows)
                return rows, first_row + part.rows
        return rows, range(first_row, first_row + rows.n_rows)

    def _converted(
        self, rows: TableBatch, positions: Positions, overlap: Overlap | None = None
    ) -> FileBatch:
        """Returns a batch with all its fields. A model's features are added to the `overlap`."""
        model = self.table._model
        if model is None:
            batch = rows.batch(self.labels_are)
        else:
            features = rows.features()
            if overlap is not None:
                overlap.add(features if rows.join is None else features[rows.join.rows])
            with rows.placed():
                outputs = as_matrix(model.outputs(features, self.score))
            outputs = outputs._replace(names=model.classes.names)
            batch = rows.batch(self.labels_are, outputs, model.classes)
        for name, values in self.arrays.items():
            setattr(batch, name, _take(name, values, positions))
        if self.truth is not None:
            classes = self.table._read_classes(self.reader)
            labels = self.reader.labels_of(classes).named(self.truth.of_rows(positions))
            if self.truth.complete and self.labels_are == "candidates":
                batch.candidates = labels
            else:
                batch.verified = labels
        n_used_before = int(positions[0])
        if self.annotated_only and self.joined is not None:
            n_used_before = int(np.searchsorted(self.joined.rows, n_used_before))
        batch._place = batch._place._replace(first_row=n_used_before)
        if self.keeps_first_batch and self.first_batch is None:
            self.first_batch = batch
        return batch

    def _count_rows(self) -> int | None:
        """Returns the number of rows, if an earlier pass or Parquet's metadata tells it."""
        files = self.table._files
        if self.reader.n_rows is None and all(reader_of(file) is ParquetReader for file in files):
            return sum(sum(ParquetReader(file, self.reader.layout).group_sizes) for file in files)
        return self.reader.n_rows


def named_columns(given: Batch) -> dict[str, str]:
    """Returns the fields beside a table that name its columns, by the table's keywords."""
    names = {role: getattr(given, name) for role, name in FIELD_OF.items()}
    return {role: name for role, name in names.items() if isinstance(name, str)}


def _in_order(name: str, values: Any) -> Any:
    """Returns a field that pairs with a table's rows by position, or refuses one that has names."""
    if name == "ids":
        raise InputError("beside a Table, ids must name a column; give several to the Table itself")
    values = unwrapped(values)
    index = row_names(values)
    is_named = index is not None and not is_default(index)
    if is_named or (isinstance(values, Votes) and values._ids is not None):
        raise InputError(
            f"{name} names its rows, and beside a Table it would pair with them in order; pass an "
            "array in the table's order, or put it in a column. Only Votes as candidates are joined"
        )
    if not hasattr(values, "__getitem__") or isinstance(values, Mapping):
        raise InputError(
            f"beside a Table, {name} must be an array or name a column: {brief(values)}"
        )
    return values.tocsr() if is_sparse(values) else values


def _length(values: Any) -> int:
    return int(values.shape[0] if hasattr(values, "shape") else len(values))


def _take(name: str, values: Any, positions: Positions) -> Any:
    if positions[-1] >= _length(values):
        raise InputError(f"the table has more rows than the {_length(values):,} of {name}")
    if is_a(values, "pandas", "DataFrame", "Series"):
        values = values.iloc
    if isinstance(positions, range):
        return values[positions.start : positions.stop]
    if isinstance(values, list | tuple):
        return [values[row] for row in positions.tolist()]
    return (
        values.take(positions)
        if is_a(values, "pyarrow", "Array", "ChunkedArray", "Table")
        else values[positions]
    )


def _cut(rows: TableBatch, most_rows: int | None) -> Iterator[TableBatch]:
    if not most_rows:
        yield rows
        return
    for start in range(0, rows.n_rows, most_rows):
        yield rows.take(np.arange(start, min(start + most_rows, rows.n_rows)))
