"""Calibration on Dask collections and files."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, overload

from partialcp._calibrate.cluster import on_cluster, table_on_cluster
from partialcp._calibrate.passes import Source, calibrate_source
from partialcp._calibrate.settings import Options, Settings, make_settings
from partialcp._calibrate.tables import table_for_gate, table_to_calibrate
from partialcp._checks import Rate, Rates
from partialcp._cluster.joined import fit_annotators, joined_arrays
from partialcp._gate.calibrate import gate_of, gate_settings
from partialcp._gate.gate import Gate
from partialcp._inputs.arrays import is_table
from partialcp._inputs.batch import FIELDS, Batch, RowFields
from partialcp._predict.calibration import Calibration
from partialcp.dask._data import TableOptions, split_keywords
from partialcp.io._rows import TableRows

if TYPE_CHECKING:
    from typing_extensions import Unpack


class _DaskOptions(Options, RowFields, TableOptions, total=False):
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
            data frame, a `Table`, or paths that every worker can read.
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
            `Table` from `encoding` to `whole_tokens`.

    Examples:
        >>> partialcp.dask.calibrate("labelled.csv", alpha=0.1).n_rows
        1000
    """
    fields = {"candidates": candidates, "weights": weights, "groups": groups, "ids": ids}
    keywords = {"draws": draws, "proba_column": proba_column, "ignore": ignore}
    given, options = split_keywords(proba, fields | keywords | options)
    options["randomized"] = options.get("randomized", False) or draws is not None
    rows = None
    if is_table(given.proba):
        rows, options = table_to_calibrate(given, options)
    settings = make_settings(alpha, **options)
    return settings.as_asked(calibrate_source(_source(given, rows, settings, scheduler), settings))


def calibrate_gate(
    proba: Any, candidates: Any = None, error: Rate = 0.05, *, scheduler: Any = None, **options: Any
) -> Gate:
    """Gives exactly the result of `partialcp.calibrate_gate`, on data as `calibrate` takes it.

    Examples:
        >>> partialcp.dask.calibrate_gate("labelled.csv", error=0.2, cover="any").n_rows
        1000
    """
    refused = {name: options.pop(name, None) for name in ("groups", "sample_weight")}
    given, options = split_keywords(proba, {"candidates": candidates} | options)
    rows = None
    if is_table(given.proba):
        rows, options = table_for_gate(given, options)
    settings = gate_settings(error, **options | {k: v for k, v in refused.items() if v is not None})
    return gate_of(_source(given, rows, settings, scheduler), settings)


def _source(given: Batch, rows: TableRows | None, settings: Settings, scheduler: Any) -> Source:
    if rows is not None:
        return table_on_cluster(rows, settings, scheduler)
    votes = given.candidates if given.weights is None else given.weights
    fit_annotators(votes, given.proba.shape[-1], settings.classes, settings.rule)
    fields = {name: getattr(given, name) for name in FIELDS}
    return on_cluster(partial(joined_arrays, given.proba, **fields), settings, scheduler)
