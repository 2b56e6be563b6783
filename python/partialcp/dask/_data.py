"""What the user passes to `partialcp.dask`, as a batch of Dask arrays or as a `Table`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, TypedDict

from partialcp._cluster.partitions import is_array, is_frame
from partialcp._errors import InputError, Keyword, Message
from partialcp._inputs.arrays import is_a
from partialcp._inputs.batch import FIELDS, Batch
from partialcp._inputs.votes import Votes
from partialcp.io._table import Table


class TableOptions(TypedDict, total=False):
    proba_column: str | None
    ignore: str | Sequence[str]
    class_prefix: str | None
    votes: str | None
    complement: str | None
    taxonomy: Any
    abstain: str | Sequence[str]
    encoding: str | None
    sheet: str | None
    indices: str | None
    logprobs: str | None
    n_classes: int | None
    k: int | None
    whole_tokens: bool


def split_keywords(data: Any, keywords: dict[str, Any]) -> tuple[Batch, dict[str, Any]]:
    """Returns the data with the keywords that describe its rows, and the other keywords."""
    others = dict(keywords)
    fields = {name: others.pop(name, None) for name in FIELDS}
    of_table = {name: others.pop(name) for name in TableOptions.__annotations__ if name in others}
    if is_array(data) or isinstance(data, Table):
        needless = [name for name, value in of_table.items() if value]
        if needless and is_array(data):
            raise InputError(f"{needless[0]} needs a table; see Votes and LabelSets")
        if needless:
            raise InputError(f"{needless[0]} describes the files; give it to the Table")
        return Batch(data, **fields), others

    paths = data if isinstance(data, list | tuple) else [data]
    if not (is_frame(data) or all(isinstance(path, str | os.PathLike) for path in paths)):
        raise InputError(
            f"this takes a Dask array, a Dask data frame or paths, not {type(data).__name__}; "
            "rows in memory need no Dask"
        )
    votes = fields.pop("candidates") if isinstance(fields["candidates"], Votes) else None
    for name, given in fields.items():
        if given is None:
            continue
        column = FIELDS[name]["column"]
        if column is None:
            problem = f"{name} need a Dask array; in a table, name the rows with "
            raise InputError(Message(problem, Keyword("ids")))
        if is_frame(data) and is_a(given, "dask.dataframe", "Series"):
            label = str(given.name) if given.name in data.columns else column.keyword
            data = data.assign(**{label: given})
            given = label
        names = given if name == "ids" and isinstance(given, list | tuple) else [given]
        if not all(isinstance(each, str) for each in names):
            raise InputError(f"with a table, {name} must name a column, or be a Dask series")
        of_table[column.keyword] = given
    proba = of_table.pop("proba_column", None)
    table = Table(data, classes=others.get("classes"), proba=proba, **of_table)
    return Batch(table, votes), others
