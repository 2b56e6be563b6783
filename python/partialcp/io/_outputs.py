"""Refuses an output that would replace an input or an expert's answers, before the work begins."""

from __future__ import annotations

import posixpath
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from partialcp._atomic import Location, head_of, is_remote, refuse_replacing_answers
from partialcp._errors import InputError
from partialcp.io._files import File
from partialcp.io._formats import reader_of, table_files
from partialcp.io._layout import Layout
from partialcp.io._numpy import side_files
from partialcp.io._table import Table


def refuse_overwriting(
    output: Location | None, inputs: Iterable[Table | Location | list[str] | None]
) -> None:
    """Each input is a table, one file, or a list of files, folders and globs."""
    if output is None:
        return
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
    folders = {file._replace(path=posixpath.dirname(file.path)).identity() for file in files}
    if target.identity() in folders:
        raise InputError("this folder holds an input; name another output", place=target.name)
    if target.identity() in map(File.identity, files):
        raise InputError("this is also an input; name another output", place=target.name)
    refuse_replacing_answers(output)


def refuse_replacing_all_but(is_result: Callable[[list[str]], bool], output: Location) -> None:
    """For a writer that cannot know all its inputs: only a file with a result's columns may go."""
    refuse_overwriting(output, [])
    file = File.at(output)
    if not is_remote(output) and Path(output).is_dir():
        file = file.child(min((part.name for part in Path(output).glob("*.parquet")), default=""))
    if not head_of(output if is_remote(output) else file.path).strip():
        return
    with suppress(InputError):
        if is_result(reader_of(file)(file, Layout()).header.names):
            return
    problem = "this is no earlier result, and may hold data or answers; name another output"
    raise InputError(problem, place=file.name)
