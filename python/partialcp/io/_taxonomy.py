"""A taxonomy in a file."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from partialcp._errors import InputError
from partialcp._inputs.vectors import as_text, is_missing
from partialcp.io._files import File
from partialcp.io._layout import Layout
from partialcp.io._lines import utf8_chunks
from partialcp.io._table import Table


def read_taxonomy(file: File, encoding: str | None) -> Any:
    """A JSON object of each coarse label's finer ones, or a table of `parent` and `child`."""
    if file.suffix == ".json":
        try:
            return json.loads(b"".join(utf8_chunks(file, encoding)))
        except (json.JSONDecodeError, RecursionError) as error:
            problem = f'this is not JSON ({error}); write it as {{"animal": ["cat", "dog"]}}'
            raise InputError(problem, place=file.name) from None
    layout = replace(Layout.of(extra=("parent", "child"), encoding=encoding), numbers=None)
    children: dict[str, list[str]] = {}
    for rows in Table(layout).batches([file]):
        for pair in zip(
            *(each.to_pylist() for each in rows.columns("extra").values()), strict=True
        ):
            parent, child = ("" if is_missing(cell) else as_text(cell).strip() for cell in pair)
            if parent and child:  # A root has no parent.
                children.setdefault(parent, []).append(child)
    return children
