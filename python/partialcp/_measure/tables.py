"""Tables of figures, as text and as HTML. Users' labels stay text in both."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from partialcp._calibrate.advice import advice_to_verify
from partialcp._errors import Message

if TYPE_CHECKING:
    from partialcp._measure.evaluation import Slice

#: The rates that are estimates, and so have an interval; and their names in a table.
ESTIMATES = {
    "coverage": "coverage",
    "vote_coverage": "votes covered",
    "panel_coverage": "panel's label",
    "any_coverage": "any answer",
}
# Spaces and joiners that some scripts need.
_HARMLESS = "\xa0\u200c\u200d\u3000"

TextRows = Sequence[Sequence[str]]


def printable(key: object) -> str:
    """Returns a label on one line, with no character that a terminal or a browser would obey."""
    return "".join(c if c.isprintable() or c in _HARMLESS else ascii(c)[1:-1] for c in str(key))


def figures(*values: float | None) -> str:
    """Writes a figure or a range, or a dash if it was not measured."""
    return " to ".join(f"{value:.4f}" for value in values if value is not None) or "-"


def filled_columns(columns: Sequence[tuple[str, Sequence[str]]]) -> TextRows:
    """Turns titled columns into a heading and rows, without the columns that hold only dashes."""
    first, *others = ([title, *cells] for title, cells in columns)
    return list(zip(first, *(each for each in others if set(each[1:]) - {"-"}), strict=True))


def text_table(cells: TextRows) -> str:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def html_table(cells: TextRows, heading: bool = True) -> str:
    def line(row: Sequence[str], tag: str) -> str:
        return "".join(f'<{tag} style="text-align: left">{html.escape(c)}</{tag}>' for c in row)

    rows = (line(row, "th" if heading and not at else "td") for at, row in enumerate(cells))
    # The classes keep a notebook from typesetting a label's dollar signs.
    return f'<table class="tex2jax_ignore mathjax_ignore"><tr>{"</tr><tr>".join(rows)}</tr></table>'


def listing(lines: Mapping[str, str]) -> str:
    return "\n".join(f"{name:<17}{value}" for name, value in lines.items())


def slice_cells(kind: str, slices: dict[Hashable, Slice]) -> TextRows:
    rows = list(map(vars, slices.values()))
    columns = [
        (kind.replace("_", " "), list(map(printable, slices))),
        ("rows", [f"{row['n_rows']:,}" for row in rows]),
        ("mean size", [figures(row["mean_size"]) for row in rows]),
    ]
    for name, title in ESTIMATES.items():
        columns.append((title, [figures(row[name]) for row in rows]))
        columns.append(("interval", [figures(*row[f"{name}_interval"] or ()) for row in rows]))
    bounds = [figures(row["coverage_lower"], row["coverage_upper"]) for row in rows]
    return filled_columns([*columns, ("coverage bounds", bounds)])


def audit_cells(by_class: Any, most_rows: int) -> TextRows:
    """Words an audit's table by class, with the most errors first."""

    def share(value: float | None) -> str:
        return "-" if value is None else f"{value:.1%}"

    cells = [
        ["class", "rows", "accepted", "error in those", "guesses wrong", "true share"],
    ]
    for row in by_class.sort_by([("wrong", "descending")])[:most_rows].to_pylist():
        cells.append(
            [
                printable(row["class"]),
                f"{row['rows']:,}",
                share(row["accepted_share"]),
                share(row["accepted_error"]),
                f"{share(row['error_low'])} to {share(row['error_high'])}",
                f"{share(row['true_share_low'])} to {share(row['true_share_high'])}",
            ]
        )
    return cells


def comparison_columns(rows: list[dict[str, Any]]) -> list[tuple[str, list[str]]]:
    # Votes do not promise to hold the truth, so their bounds would mislead.
    bounds = [
        figures()
        if "panel_coverage" in row
        else figures(row["coverage_lower"], row["coverage_upper"])
        for row in rows
    ]
    titles = {"mean_size": "mean size"} | ESTIMATES
    return [
        ("rule", [row["rule"] for row in rows]),
        ("alpha", [f"{row['alpha']:g}" for row in rows]),
        *((title, [figures(row.get(name)) for row in rows]) for name, title in titles.items()),
        ("coverage bounds", bounds),
        ("guarantee", [row["status"] for row in rows]),
    ]


def comparison_table(rows: list[dict[str, Any]]) -> str:
    return text_table(filled_columns(comparison_columns(rows)))


def comparison_notes(rows: list[dict[str, Any]]) -> str:
    """Returns the guarantees in words, at the first alpha."""
    first = [row for row in rows if row["alpha"] == rows[0]["alpha"]]
    said = (f"{row['rule']} ({row['status']}): {row['guarantee']}" for row in first)
    return "\n".join(textwrap.fill(note, 80, subsequent_indent="  ") for note in said)


def comparison_advice(rows: list[dict[str, Any]]) -> Message | None:
    """Says what verifying rows could gain at the first alpha, if it is much."""
    sizes = {row["rule"]: row["mean_size"] for row in rows if row["alpha"] == rows[0]["alpha"]}
    now = sizes.get("max")
    best = sizes.get("min")
    # Where `min` has a proof of its own, as for any answer, there is nothing to verify.
    min_is_unproved = any(row["rule"] == "min" and row["status"] == "none" for row in rows)
    # Votes may lack the truth, so `min` is no limit, and a panel gains as much without an expert.
    if now is None or best is None or not min_is_unproved or "majority" in sizes:
        return None
    return advice_to_verify(now, best)


def comparison_text(rows: list[dict[str, Any]]) -> Message:
    hint = comparison_advice(rows)
    return Message(
        comparison_table(rows), "\n\n", comparison_notes(rows), *(["\n\n", hint] if hint else [])
    )
