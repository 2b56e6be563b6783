"""`partialcp aggregate`."""

from __future__ import annotations

import math
from dataclasses import asdict
from typing import Annotated

import click

import partialcp
from partialcp._cli._command import (
    Argument,
    Option,
    given_flags,
    guarantee_lines,
    print_json,
    refusing,
    spelt_out,
)
from partialcp._cli._options import ColumnFlags, Json, ModelFile, OutputFlags, RunFlags, listed
from partialcp._errors import InputError
from partialcp.io._outputs import refuse_overwriting

_NOT_FOR_AUDIT = ("data", "output", "wrong_first", "least_sure", "json")


@refusing("group", "candidates", "complement")
def aggregate(
    data: Annotated[
        list[str] | None,
        Argument(metavar="[DATA]...", help="A model's outputs, if any: files, folders or globs."),
    ] = None,
    *,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="PATH", help="The labels: a file, or FOLDER/.")
    ] = None,
    wrong_first: Annotated[
        bool, Option("--wrong-first", help="Order it by how likely the given label is to be wrong.")
    ] = False,
    least_sure: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Write only the N items that most need another vote."),
    ] = None,
    show: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column of DATA to copy, such as a URL. Repeatable."),
    ] = None,
    outputs: OutputFlags,
    columns: ColumnFlags,
    model: ModelFile = None,
    running: RunFlags,
    json: Json = False,
) -> None:
    """Give each item its best label, with no expert and no guarantee.

    The votes come from --annotations, from a column of counts, or from one noisy `label` a row.
    The output has each item's id, its best `label`, the most-voted one as `given`, whether they
    differ, its `rank` from 0 for the surest, and `n_votes`. That of --least-sure is for annotators,
    and shows no label.

    \b
    Examples:
      partialcp aggregate all.parquet --annotations votes.csv -o labels.parquet
      partialcp aggregate --annotations votes.csv --least-sure 1000 -o more.csv
      partialcp aggregate labelled.parquet --wrong-first -o suspects.csv
    """
    if wrong_first and least_sure:
        raise InputError("--wrong-first and --least-sure each order the output; drop one")
    if (wrong_first or least_sure) and not output:
        raise InputError("these rows need a file; add --output")
    table = columns.table_or_none(data, model, outputs, show)
    refuse_overwriting(output, [table, *columns.files, model])
    votes = columns.read_annotations(table, None if table else listed(outputs.classes))
    best = partialcp.aggregate(votes, table, **asdict(running))
    if output and least_sure:
        best.write_least_sure(output, least_sure)
    elif output:
        best.write_labels(output, wrong_first=wrong_first)

    audit = _audit_command(
        data or [], labels_are_votes=votes is None and not asdict(columns)["votes"]
    )
    if json:
        print_json(
            {
                "n_rows": len(best),
                "n_votes": best.n_votes.sum().item(),
                "n_changed": best.changed.sum().item(),
                "n_unpredicted": best.n_unpredicted,
                "agreement": None if math.isnan(best.agreement) else best.agreement,
                "guarantee": asdict(best.guarantee),
                "audit_command": audit,
            }
        )
        return
    print(best.summary(), guarantee_lines(best.guarantee), "", sep="\n")
    if not output:
        print("To write the labels, add -o FILE.")
    print(f"To certify them, with the error that you can allow:\n  {audit}")


def _audit_command(data: list[str], labels_are_votes: bool) -> str:
    """Spells out an audit of the same rows and guesses."""
    values = click.get_current_context().params
    flags = {name: values[name] for name in given_flags() if name not in _NOT_FOR_AUDIT}
    flags |= {"labels_are_votes": labels_are_votes, "error": 0.05, "job": "review"}
    return spelt_out("audit", data, flags)
