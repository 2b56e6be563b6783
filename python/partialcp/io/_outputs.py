"""Refuses an output that would replace an input or an expert's answers, before the work begins."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from partialcp._atomic import Location, is_remote, refuse_replacing_answers
from partialcp._errors import InputError
from partialcp.io._files import File
from partialcp.io._formats import table_files
from partialcp.io._numpy import side_files
from partialcp.io._sheet import TableItems, blank_lines
from partialcp.io._table import Table


def refuse_overwriting(
    output: Location | None,
    inputs: Iterable[Table | Location | list[str] | None],
    *,
    sheet_of: Table | None = None,
) -> None:
    """With `sheet_of`, the output may replace a blank sheet of that table."""
    if output is None:
        return
    refuse_replacing_inputs(output, inputs)
    if sheet_of is None:
        refuse_replacing_answers(output)
    else:
        items = TableItems(sheet_of, replace(sheet_of._layout(), joined=True, index_as_ids=True))
        blank_lines(output, [*items.id_names, *items.shown_names])


def refuse_replacing_inputs(
    output: Location, inputs: Iterable[Table | Location | list[str] | None]
) -> None:
    """Each input is a table, one file, or a list of files, folders and globs."""
    if not is_remote(output) and not Path(output).parent.is_dir():
        raise InputError("there is no such folder; create it first", place=str(Path(output).parent))
    files = []
    for each in inputs:
        if isinstance(each, Table):
            files += each._files
            files += side_files(each._layout()).values()
            files += each._truth._files if each._truth else []
        elif isinstance(each, list):
            files += table_files(each)
        elif each is not None:
            files.append(File.at(each))
    target = File.at(output)
    if target.identity() in map(File.identity, files):
        raise InputError("this is also an input; name another output", place=target.name)
