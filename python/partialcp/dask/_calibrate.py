"""Each pass is a task per partition, and a tree of merges."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict, overload

from partialcp._calibrate.passes import Source, calibrate_source
from partialcp._calibrate.settings import Options, Settings, make_settings
from partialcp._calibrate.sources import total_chunks
from partialcp._calibrate.totals import Request, Totals
from partialcp._checks import Rate, Rates
from partialcp._errors import InputError, Keyword, Message
from partialcp._gate.calibrate import gate_of, gate_settings
from partialcp._gate.gate import Gate
from partialcp._inputs.arrays import is_a
from partialcp._inputs.batch import FIELDS, RowFields
from partialcp._inputs.votes import Votes
from partialcp._predict.calibration import Calibration
from partialcp.dask import _joined, _partitions
from partialcp.dask._partitions import Partition
from partialcp.dask._scheduler import connected, task
from partialcp.io._batch import TableBatch
from partialcp.io._files import File
from partialcp.io._old import OldSource
from partialcp.io._table import calibration_table

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MERGED_AT_ONCE = 8


class _TableOptions(TypedDict, total=False):
    proba_column: str | None
    ignore: str | Sequence[str]
    class_prefix: str | None
    votes: str | None
    complement: str | None
    taxonomy: Any
    encoding: str | None
    sheet: str | None
    indices: str | None
    logprobs: str | None
    n_classes: int | None
    k: int | None
    whole_tokens: bool


class _DaskOptions(Options, RowFields, _TableOptions, total=False):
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
    fields = {"candidates": candidates, "weights": weights, "groups": groups, "ids": ids}
    given = {**fields, "draws": draws, "proba_column": proba_column, "ignore": ignore, **options}
    of_rows, keywords = _split(given)
    keywords["randomized"] = keywords.get("randomized", False) or draws is not None
    settings = make_settings(alpha, **keywords)
    return settings.as_asked(
        calibrate_source(_calibrate_any(proba, of_rows, settings, scheduler), settings)
    )


def calibrate_gate(
    proba: Any, candidates: Any = None, error: Rate = 0.05, *, scheduler: Any = None, **options: Any
) -> Gate:
    """Gives exactly the result of `partialcp.calibrate_gate`, on data as `calibrate` takes it."""
    refused = {name: options.pop(name, None) for name in ("groups", "sample_weight")}
    of_rows, keywords = _split({"candidates": candidates, **options})
    settings = gate_settings(error, **keywords, **refused)
    return gate_of(
        _calibrate_any(proba, of_rows, settings, scheduler, "group", "weights"), settings
    )


def _split(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords that give or name a row's fields, and those that set the method."""
    of_rows = {*FIELDS, *_TableOptions.__annotations__}
    return {k: given.pop(k) for k in [*given] if k in of_rows}, given


def _calibrate_any(
    proba: Any, given: dict[str, Any], settings: Settings, scheduler: Any, *unread: str
) -> Source:
    fields = {name: given.pop(name, None) for name in FIELDS}
    votes = fields["candidates"] if isinstance(fields["candidates"], Votes) else None
    if _partitions.is_array(proba):
        if needless := [name for name, value in given.items() if value]:
            raise InputError(f"{needless[0]} needs a table; see Votes and LabelSets")
        with connected(scheduler) as running:
            if (counted := votes if fields["weights"] is None else fields["weights"]) is not None:
                _joined.fit_annotators(counted, proba.shape[-1], settings.classes, settings.rule)
            return _calibrate(
                _joined.of_arrays(proba, running, **fields), settings, scheduler, running
            )
    unjoined = {name: field for name, field in fields.items() if field is not votes}
    frame, files, columns = named_columns(proba, unjoined)
    columns |= {"proba": given.pop("proba_column", None), "logits": settings.goal.score.logits}
    source = OldSource(files, calibration_table(settings.classes, **columns, **given), votes=votes)
    source.skip(*unread)
    return on_cluster(source, settings, scheduler, frame)


def on_cluster(source: OldSource, settings: Settings, scheduler: Any, frame: Any = None) -> Source:
    with connected(scheduler) as running:
        partitions = _joined.of_source(source, frame, settings.rule, running)
        return _calibrate(partitions, settings, scheduler, running)


def named_columns(data: Any, fields: dict[str, Any]) -> tuple[Any, list[File], dict[str, Any]]:
    """A frame, of which each series becomes a column, or else files; and each role's columns."""
    columns = {}
    for name, given in fields.items():
        if given is None:
            continue
        if (column := FIELDS[name]["column"]) is None:
            problem = f"{name} need a Dask array; in a table, name the rows with "
            raise InputError(Message(problem, Keyword("ids")))
        if _partitions.is_frame(data) and is_a(given, "dask.dataframe", "Series"):
            label = str(given.name) if given.name in data.columns else column.keyword
            data, given = data.assign(**{label: given}), label
        several = column.cells == "id" and isinstance(given, list | tuple)
        if not all(isinstance(each, str) for each in (given if several else [given])):
            raise InputError(f"with a table, {name} must name a column, or be a Dask series")
        columns[column.keyword] = given
    if _partitions.is_frame(data):
        return data, [], columns
    return None, _partitions.files_of(data), columns


def _calibrate(
    partitions: Sequence[Partition[Any]], settings: Settings, scheduler: Any, running: Any
) -> Source:
    # Dask already keeps every core busy.
    settings = replace(settings, threads=settings.threads or 1)
    by_position = settings.goal.score.seed is not None
    starts = _partitions.first_rows(partitions, running, by_position)

    def run_pass(request: Request) -> Totals | None:
        level = [
            task(_total, settings, request, start, part.read)(*part.inputs)
            for part, start in zip(partitions, starts, strict=False)
        ]
        while len(level) > 1:
            runs = range(0, len(level), _MERGED_AT_ONCE)
            level = [task(_merge)(*level[at : at + _MERGED_AT_ONCE]) for at in runs]
        with connected(scheduler) as running:
            return level[0].compute(scheduler=running) if level else None

    return Source(run_pass, Request("cluster"))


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
