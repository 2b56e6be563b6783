"""The rows that a job calibrates on: all of them, or a random sample that its budget resolves."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from partialcp._calibrate.passes import group_order
from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import CHANGED
from partialcp._errors import InputError, Message, Wording, collected_warnings
from partialcp._inputs.arrays import Matrix
from partialcp._inputs.batch import Batch
from partialcp._inputs.classes import Classes
from partialcp._inputs.core_rows import sets_of
from partialcp._inputs.label_sets import label_sets
from partialcp._native import Array, Draws, Rows, Scoring
from partialcp._rules.findings import Findings
from partialcp._verify import budget as budgets
from partialcp._verify.bounds import Ranges
from partialcp._verify.first_rows import Columns, FirstRows, places_in_group
from partialcp._verify.reading import Part, Reader, Source, fit_ranges


class Design(NamedTuple):
    budget: int | None
    seed: int
    trust_candidates: bool


@dataclass
class Sample:
    matrix: Matrix
    #: Without groups, which `ranges` has.
    rows: Rows
    scoring: Scoring
    ranges: Ranges
    classes: Classes
    groups: list[Hashable] | None
    #: Each row's place in the input, and its id as a number if it has one.
    positions: Array
    ids: Array | None
    #: How many rows each group may have verified.
    budgets: Array
    findings: Findings
    #: Changes if any candidate's score does, in the sample or not.
    fingerprint: str


def whole(batch: Batch, settings: Settings) -> Sample:
    """Every row, shared with the batch and not copied."""
    reader = Reader(lambda: [batch], settings, 0)
    [part] = reader.parts()
    findings = reader.reviewed(part.converted.findings, len(part.codes), ())
    columns = {"codes": part.codes, **part.places(np.arange(len(part.codes)))}
    limits = np.bincount(part.codes).tolist()
    return _sample(part, part.matrix, part.rows, columns, reader, limits, findings, part.fits())


def drawn(source: Source, settings: Settings, design: Design) -> Sample:
    """A first pass finds a pilot, which sizes the sample. A second fetches the rows after it."""
    reader = Reader(source, settings, design.seed)
    pilot = FirstRows(lambda code: budgets.MOST_PILOT_ROWS)
    sizes, checksum, findings = np.zeros(0, np.int64), 0, None
    with collected_warnings() as warnings:
        for part in reader.parts():
            checksum += int(part.fits().view(np.uint64).sum())
            own = np.bincount(part.codes, minlength=len(sizes))
            sizes = own + np.pad(sizes, (0, len(own) - len(sizes)))
            findings = (
                findings.merged(part.converted.findings) if findings else part.converted.findings
            )
            pilot.offer(part.keys(), part.codes, part.pilot_columns)
    findings, n_rows = reader.reviewed(findings, int(sizes.sum()), warnings), reader.n_rows
    limits = _limits(design.budget, sizes, list(reader.groups))
    skipped, wanted = _plan(pilot.held(), sizes.tolist(), limits, settings, design)
    first = FirstRows(lambda code: skipped[code] + wanted[code] if code < len(sizes) else 0)
    with collected_warnings():
        for part in reader.parts():
            first.offer(part.keys(), part.codes, part.sample_columns)
    held = first.held()
    if reader.n_rows != n_rows or len(held.get("keys", ())) != sum(skipped) + sum(wanted):
        raise InputError(CHANGED)
    _require_distinct(held["keys"])
    codes = held["codes"]
    kept = np.flatnonzero(places_in_group(codes) >= np.array(skipped)[codes])
    kept = kept[np.argsort(held["keys"][kept])]
    columns = {name: column[kept] for name, column in held.items()}
    matrix = part.matrix._replace(values=columns["values"], n_rows=len(kept))
    draws: Draws | None = part.rows.draws
    draws = draws and draws._replace(ids=columns["draw_ids"], given=columns.get("draws"))
    mask = columns["mask"].view(np.uint8)
    rows = Rows(matrix.values, mask, None, None, draws, columns.get("sample_weight"))
    evidence = np.array([n_rows, checksum % 2**64], np.uint64)
    return _sample(part, matrix, rows, columns, reader, limits, findings, evidence)


def _limits(budget: int | None, sizes: Array, groups: list[Hashable]) -> list[int]:
    if budget is None:
        return list(sizes.tolist())
    order, limits = group_order(groups or [None]), np.zeros(len(sizes), np.int64)
    limits[order] = budgets.shares(budget, sizes[order].tolist())
    return list(limits.tolist())


def _plan(
    held: Columns, sizes: list[int], limits: list[int], settings: Settings, design: Design
) -> tuple[list[int], list[int]]:
    """By group: the size of the pilot, and that of the sample."""
    if not design.trust_candidates:
        return [0] * len(sizes), limits
    pilots = [*map(budgets.pilot_size, sizes, limits)]
    rows = np.flatnonzero(places_in_group(held["codes"]) < np.array(pilots)[held["codes"]])
    own = {name: column[rows] for name, column in held.items()}
    ranges = Ranges(own["worst"], own["best"], own["codes"], own.get("sample_weight"))
    bounds = ranges.bounds(len(sizes), settings)
    # A pilot too small for a threshold cannot say which ambiguous rows would be settled.
    unknown = np.isinf(bounds.hopeful)[ranges.codes] & (ranges.worst < ranges.best)
    n_open = np.bincount(ranges.codes[bounds.is_open | unknown], minlength=len(sizes)).tolist()
    rest = [size - pilot for size, pilot in zip(sizes, pilots, strict=True)]
    return pilots, [*map(budgets.sample_size, limits, n_open, pilots, rest)]


def _require_distinct(keys: Array) -> None:
    if len(np.unique(keys)) < len(keys):
        problem = "ids repeat; give each item one row, with its annotations through "
        raise InputError(Message(problem, Wording("Votes.from_long", "--annotations")))


def _sample(
    part: Part,
    matrix: Matrix,
    rows: Rows,
    columns: Columns,
    reader: Reader,
    limits: list[int],
    findings: Findings,
    evidence: Array,
) -> Sample:
    scoring, classes = part.converted.scan.scoring, part.converted.classes
    ranges = Ranges(*fit_ranges(rows, scoring), columns["codes"], rows.sample_weight)
    groups = list(reader.groups) or None
    ranks = np.argsort(group_order(groups or [None]))[ranges.codes]
    digest = hashlib.sha256(repr([*map(str, classes.labels)]).encode())
    sets = label_sets(sets_of(rows), classes).to_offsets()
    for each in (evidence, *sets, ranges.worst, ranks, columns.get("ids"), rows.sample_weight):
        digest.update(b"" if each is None else np.ascontiguousarray(each).data)
    return Sample(
        matrix=matrix,
        rows=rows,
        scoring=scoring,
        ranges=ranges,
        classes=classes,
        groups=groups,
        positions=columns["positions"],
        ids=columns.get("ids"),
        budgets=np.array(limits),
        findings=findings,
        fingerprint=digest.hexdigest(),
    )
