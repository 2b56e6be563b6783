"""A bar that shows how far a pass over a table has come."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(
    title: str, is_shown: bool, n_rows: int | None = None
) -> Iterator[Callable[[int], None]]:
    """Shows a bar on stderr, and yields the function that counts rows on it."""
    if not is_shown:
        yield lambda n_rows: None
        return
    from rich import console, progress

    columns = title, progress.BarColumn(), "{task.fields[rows]}", progress.TimeElapsedColumn()
    terminal = console.Console(stderr=True)
    with progress.Progress(
        *columns, console=terminal, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(title, total=n_rows, rows="")
        yield lambda n: bar.update(task, advance=n, rows=f"{bar.tasks[0].completed + n:,} rows")
