"""Each pass is a task per partition, and a tree of merges."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict, overload

from partialcp._calibrate.passes import calibrate_in_passes
from partialcp._calibrate.settings import Options, Settings, make_settings
from partialcp._calibrate.streams import total_chunks
from partialcp._calibrate.totals import Request, Totals
from partialcp._checks import Rate, Rates
from partialcp._errors import InputError, Keyword, Message
from partialcp._inputs.arrays import is_a
from partialcp._inputs.batch import FIELDS, RowFields
from partialcp._inputs.join import Join
from partialcp._inputs.votes import Votes
from partialcp._predict.calibration import Calibration
from partialcp.dask import _joined, _partitions
from partialcp.dask._partitions import Partition
from partialcp.dask._scheduler import connected, task
from partialcp.io._batch import TableBatch
from partialcp.io._files import File
from partialcp.io._joined import require_joinable
from partialcp.io._table import Table, calibration_table

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MERGED_AT_ONCE = 8


class _TableOptions(TypedDict, total=False):
    class_prefix: str | None
    votes: str | None
    complement: str | None
    taxonomy: Any
    encoding: str | None
    indices: str | None
    n_classes: int | None
    k: int | None


class _DaskOptions(Options, RowFields, _TableOptions, total=False):
    proba_column: str | None
    ignore: str | Sequence[str]
    scheduler: Any


@overload
def calibrate(
    proba: Any, candidates: Any = None, alpha: Rate = 0.1, **options: Unpack[_DaskOptions]
) -> Calibration: ...
@overload
def calibrate(
    proba: Any, candidates: Any = None, *, alpha: Rates, **options: Unpack[_DaskOptions]
) -> list[Calibration]: ...
def calibrate(
    proba: Any,
    candidates: Any = None,
    alpha: Rate | Rates = 0.1,
    *,
    weights: Any = None,
    groups: Any = None,
    ids: Any = None,
    draws: Any = None,
    proba_column: str | None = None,
    ignore: str | Sequence[str] = (),
    scheduler: Any = None,
    **options: Any,
) -> Calibration | list[Calibration]:
    """Gives exactly the result of `partialcp.calibrate`, whose other keywords it takes.

    The data is computed once per pass, so persist what is costly or random.

    Args:
        proba: A Dask array of rows by classes; or a table, laid out as in docs/files.md: a Dask
            data frame, or paths that every worker can read.
        candidates: With an array, an array: a mask or precise labels. With a table, the name of
            their column, if it is not `candidates`; with a data frame, also a Dask series.
            With either, `Votes` that are joined by id.
        alpha: One or several.
        weights: An array or a column, like `candidates`.
        groups: An array or a column.
        ids: An array, or the names of columns.
        draws: An array; for a table use `ids`.
        proba_column: A table's column of lists of probabilities, if it is not `proba`.
        ignore: A table's columns to skip.
        scheduler: A `distributed.Client` or a scheduler's address. By default the current client,
            or else Dask's local scheduler.
        **options: Also a row's other fields, like `weights`; and for a table the keywords of
            `read_batches` from `encoding` on.
    """
    given = {"candidates": candidates, "weights": weights, "groups": groups, "ids": ids}
    given |= {"draws": draws, **options}
    fields = {name: given.pop(name, None) for name in FIELDS}
    of_table = {name: given.pop(name) for name in _TableOptions.__annotations__ if name in given}
    given["randomized"] = given.get("randomized", False) or draws is not None
    settings = make_settings(alpha, **given)
    with connected(scheduler) as running:
        if _partitions.is_array(proba):
            if of_table:
                raise InputError(f"{next(iter(of_table))} needs a table; see Votes and LabelSets")
            return settings.as_asked(
                _calibrate(_joined.of_arrays(proba, running, **fields), settings, running)
            )
        votes = fields.pop("candidates") if isinstance(candidates, Votes) else None
        data, columns = named_columns(proba, fields)
        table = calibration_table(
            settings.classes,
            weighted=settings.rule.takes("weights"),
            logits=settings.goal.score.logits,
            proba=proba_column,
            ignore=ignore,
            **columns,
            **of_table,
        )
        if votes is None:
            return settings.as_asked(
                _calibrate(_partitions.of_table(data, table), settings, running)
            )
        table.expect_votes()
        votes = require_joinable(votes, table.layout)
        ids = _partitions.of_table(data, table.of_ids())
        parts = _joined.by_ids(_partitions.of_table(data, table), ids, votes, running)
        return settings.as_asked(_calibrate(parts, settings, running))


def calibrate_files(
    files: list[File], table: Table, settings: Settings, scheduler: Any, join: Join | None
) -> list[Calibration]:
    partitions = _partitions.of_files(files, table)
    with connected(scheduler) as running:
        if join is not None:
            starts = _partitions.first_rows(_partitions.of_files(files, table.of_ids()), running)
            partitions = _joined.of_table(partitions, join, starts)
        return _calibrate(partitions, settings, running)


def named_columns(data: Any, fields: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The table, with each series made a column of it; and the names of each role's columns."""
    columns = {}
    for name, given in fields.items():
        if given is None:
            continue
        if (column := FIELDS[name]["column"]) is None:
            problem = f"{name} need a Dask array; in a table, name the rows with "
            raise InputError(Message(problem, Keyword("ids")))
        if _partitions.is_frame(data) and is_a(given, "dask.dataframe", "Series"):
            own = str(given.name) if given.name in data.columns else column.keyword
            data, given = data.assign(**{own: given}), own
        several = column.cells == "id" and isinstance(given, list | tuple)
        if not all(isinstance(each, str) for each in (given if several else [given])):
            raise InputError(f"with a table, {name} must name a column, or be a Dask series")
        columns[column.keyword] = given
    return data, columns


def _calibrate(
    partitions: Sequence[Partition[Any]], settings: Settings, scheduler: Any
) -> list[Calibration]:
    # Dask already keeps every core busy.
    settings = replace(settings, threads=settings.threads or 1)
    starts = [0] * len(partitions)
    if settings.goal.score.seed is not None or all(part.n_rows is not None for part in partitions):
        starts = _partitions.first_rows(partitions, scheduler)[:-1]

    def run_pass(request: Request) -> Totals | None:
        level = [
            task(_total, settings, request, start, part.read)(*part.inputs)
            for part, start in zip(partitions, starts, strict=True)
        ]
        while len(level) > 1:
            runs = range(0, len(level), _MERGED_AT_ONCE)
            level = [task(_merge)(*level[at : at + _MERGED_AT_ONCE]) for at in runs]
        return level[0].compute(scheduler=scheduler) if level else None

    return calibrate_in_passes(settings, run_pass, Request("cluster"))


def _total(
    settings: Settings,
    request: Request,
    first_row: int,
    read: Callable[..., Iterator[Any]],
    *inputs: Any,
) -> Totals | None:
    items = read(*inputs)
    batches = (item.calibration_batch() if isinstance(item, TableBatch) else item for item in items)
    return total_chunks(batches, settings, request, first_row)


def _merge(*parts: Totals | None) -> Totals | None:
    total = None
    for part in filter(None, parts):
        if total is None:
            total = copy.deepcopy(part)  # If a worker dies, Dask uses a task's inputs again.
        else:
            total.merge(part)
    return total
