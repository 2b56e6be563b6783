"""The rows that a job calibrates on: all of them, or a random sample that its budget can settle."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from partialcp import _core
from partialcp._calibrate.narrow import locate_among_given, narrow
from partialcp._calibrate.passes import group_order
from partialcp._calibrate.ranges import Ranges, conformity_ranges
from partialcp._calibrate.review import NO_ROWS, review
from partialcp._calibrate.settings import Settings
from partialcp._calibrate.totals import CHANGED, Request, Totals
from partialcp._errors import AssumptionError, InputError, Message, Wording, collected_warnings
from partialcp._inputs.batch import Batch, as_chunk
from partialcp._inputs.classes import Classes
from partialcp._inputs.core_rows import require_rows, sets_of, take_rows
from partialcp._inputs.ids import NO_BOUND, as_ids
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.matrix import Matrix
from partialcp._inputs.prepared import prepare
from partialcp._inputs.sampling import FirstRows, SampledColumns, places_in_group
from partialcp._jobs.job import ModelTag
from partialcp._native import Array, Draws, Rows, Scoring
from partialcp._rules.findings import Findings
from partialcp._rules.rank import first_true

_EARLY_GROUPS = 8
_EARLY_CELLS = 1 << 21
#: Each call reads all the rows once.
Passes = Callable[[], Iterable[Batch]]
MOST_PILOT_ROWS = 2000
# The open rows fit the budget about 19 times in 20. If they do not, sets are only larger.
_STANDARD_ERRORS = 1.65


class Design(NamedTuple):
    """What decides which rows are drawn."""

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
    #: Each row's place in the input, and its id as a number if it has one.
    positions: Array
    ids: Array | None
    classes: Classes
    groups: list[Hashable] | None
    #: By group: how many rows may be verified, and how many the input has.
    budgets: Array
    sizes: Array
    findings: Findings
    #: Changes if any candidate's score does, in the sample or not.
    fingerprint: str
    model_tag: ModelTag | str

    @cached_property
    def outputs_hash(self) -> str:
        """Changes if the sample's rows trade places, which `fingerprint` can miss."""
        digest = hashlib.sha256()
        for column in self.matrix.dense().T:
            digest.update(np.ascontiguousarray(column, "<f8").data)
        return digest.hexdigest()


def whole(batch: Batch, settings: Settings) -> Sample:
    """Returns every row, shared with the batch and not copied."""
    reader = Reader(batch, settings, 0)
    [part] = reader.parts()
    findings = review(Totals.of(part.scan, None, settings), settings)
    columns = {"codes": part.codes, **part.places(np.arange(len(part.codes)))}
    sizes = np.bincount(part.codes)
    counts = sizes, sizes
    return _sample(
        part, part.matrix, part.rows, columns, reader, counts, findings, part.conformities()
    )


def drawn(rows: Batch | Passes, settings: Settings, design: Design) -> Sample:
    """Orders the rows at random. The first are a pilot, which sizes the sample that follows."""
    reader = Reader(rows, settings, design.seed)
    pilot = FirstRows(lambda code: MOST_PILOT_ROWS)
    # The first rows are kept whole, in the hope that they hold the sample and save a pass.
    early = FirstRows(lambda code: _early_rows(code, design.budget, reader))
    sizes = np.zeros(0, np.int64)
    checksum = 0
    totals: Totals | None = None
    with collected_warnings() as warnings:
        for part in reader.parts():
            checksum += int(part.conformities().view(np.uint64).sum())
            added = np.bincount(part.codes, minlength=len(sizes))
            sizes = added + np.pad(sizes, (0, len(added) - len(sizes)))
            seen = Totals.of(part.scan, None, settings)
            if totals is None:
                totals = seen
            else:
                totals.merge(seen)
            keys = part.keys()
            pilot.offer(keys, part.codes, part.pilot_columns)
            early.offer(keys, part.codes, part.sample_columns)
    if totals is None:
        raise InputError(NO_ROWS)
    totals.hold(warnings)
    findings = review(totals, settings)
    limits = _limits(design.budget, sizes, list(reader.groups))
    starts, wanted = _plan(pilot.held(), sizes.tolist(), limits, settings, design)
    held = early.held()
    ends = np.add(starts, wanted)
    n_rows = reader.n_rows
    if (np.bincount(held.get("codes", np.zeros(0, np.intp)), minlength=len(ends)) < ends).any():
        held = _fetched(reader, ends)
    codes = held["codes"]
    places = places_in_group(held["codes"])
    _require_distinct(held["keys"][places < ends[codes]])
    kept = np.flatnonzero((places >= np.array(starts)[codes]) & (places < ends[codes]))
    kept = kept[np.argsort(held["keys"][kept])]
    columns = {name: column[kept] for name, column in held.items()}
    matrix = part.matrix._replace(values=columns["values"], n_rows=len(kept))
    draws: Draws | None = part.rows.draws
    draws = draws and draws._replace(ids=columns["draw_ids"], given=columns.get("draws"))
    mask = columns["mask"].view(np.uint8)
    taken = Rows(matrix.values, mask, None, None, draws, columns.get("sample_weight"))
    evidence = np.array([n_rows, checksum % 2**64], np.uint64)
    counts = np.array(limits), sizes
    return _sample(part, matrix, taken, columns, reader, counts, findings, evidence)


def _early_rows(code: int, budget: int | None, reader: Reader) -> int:
    if budget is None:
        return np.iinfo(np.int64).max
    if code >= _EARLY_GROUPS or reader.classes is None:
        return 0
    return min(MOST_PILOT_ROWS + 50 * budget, _EARLY_CELLS // reader.classes.count)


def _fetched(reader: Reader, counts: Array) -> SampledColumns:
    """Returns so many first rows of each group, from another pass."""
    first = FirstRows(lambda code: int(counts[code]) if code < len(counts) else 0)
    n_rows = reader.n_rows
    with collected_warnings():
        for part in reader.parts():
            first.offer(part.keys(), part.codes, part.sample_columns)
    held = first.held()
    if reader.n_rows != n_rows or len(held.get("keys", ())) != counts.sum():
        raise InputError(CHANGED)
    return held


def _limits(budget: int | None, sizes: Array, groups: list[Hashable]) -> list[int]:
    if budget is None:
        return list(sizes.tolist())
    order = group_order(groups or [None])
    limits = np.zeros(len(sizes), np.int64)
    limits[order] = share_budget(budget, sizes[order].tolist())
    return list(limits.tolist())


def _plan(
    held: SampledColumns, sizes: list[int], limits: list[int], settings: Settings, design: Design
) -> tuple[list[int], list[int]]:
    """Returns the size of each group's pilot, and of its sample."""
    if not design.trust_candidates:
        return [0] * len(sizes), limits
    pilots = list(map(pilot_size, sizes, limits))
    rows = np.flatnonzero(places_in_group(held["codes"]) < np.array(pilots)[held["codes"]])
    pilot = {name: column[rows] for name, column in held.items()}
    ranges = Ranges(pilot["worst"], pilot["best"], pilot["codes"], pilot.get("sample_weight"))
    bounds = ranges.bounds(len(sizes), settings)
    # A pilot too small for a threshold cannot say which ambiguous rows would be settled.
    unknown = np.isinf(bounds.optimistic)[ranges.codes] & (ranges.worst < ranges.best)
    n_open = np.bincount(ranges.codes[bounds.is_open | unknown], minlength=len(sizes)).tolist()
    rest = [size - used for size, used in zip(sizes, pilots, strict=True)]
    return pilots, list(map(sample_size, limits, n_open, pilots, rest))


def _require_distinct(keys: Array) -> None:
    if len(np.unique(keys)) < len(keys):
        problem = "ids repeat; give each item one row, with its annotations through "
        raise AssumptionError(Message(problem, Wording("Votes.from_long", "--annotations")))


def _sample(
    part: Part,
    matrix: Matrix,
    rows: Rows,
    columns: SampledColumns,
    reader: Reader,
    counts: tuple[Array, Array],
    findings: Findings,
    evidence: Array,
) -> Sample:
    scoring = part.scan.scoring
    classes = part.scan.classes
    ranges = Ranges(*conformity_ranges(rows, scoring), columns["codes"], rows.sample_weight)
    groups = list(reader.groups) or None
    ranks = np.argsort(group_order(groups or [None]))[ranges.codes]
    digest = hashlib.sha256(repr(list(map(str, classes.labels))).encode())
    sets = LabelSets._of(sets_of(rows), classes).to_offsets()
    for each in (evidence, *sets, ranges.worst, ranks, columns.get("ids"), rows.sample_weight):
        digest.update(b"" if each is None else np.ascontiguousarray(each).data)
    budgets, sizes = counts
    return Sample(
        matrix=matrix,
        rows=rows,
        scoring=scoring,
        ranges=ranges,
        positions=columns["positions"],
        ids=columns.get("ids"),
        classes=classes,
        groups=groups,
        budgets=budgets,
        sizes=sizes,
        findings=findings,
        fingerprint=digest.hexdigest(),
        model_tag=reader.model_tag,
    )


class Part:
    """One batch of a pass, with its groups numbered as in the whole."""

    def __init__(self, batch: Batch, reader: Reader) -> None:
        prepared = prepare(batch, reader.classes or reader.settings.classes)
        self.scan = scan = narrow(prepared, reader.settings, Request("array"))
        if prepared.matrix.indices is not None:
            raise InputError("choosing rows to verify needs every class's probability, not TopK")
        self._seed = reader.seed
        self._first_row = batch._place.first_row
        self.rows = scan.rows._replace(groups=None)
        self.matrix = prepared.matrix if scan.kept is None else prepared.matrix.take(scan.kept)
        self.codes = np.zeros(scan.n_rows, np.uint32)
        if scan.rows.groups is not None:
            codes = [
                reader.groups.setdefault(name, len(reader.groups)) for name in scan.groups or ()
            ]
            self.codes = np.array(codes, np.uint32)[scan.rows.groups.codes]
        self.ids = None
        if prepared.batch.ids is not None:
            try:
                self.ids = as_ids(prepared.batch.ids)
                require_rows(prepared.matrix.n_rows, len(self.ids), "ids")
            except InputError as error:
                raise batch._place.locate(error) from None

    def keys(self) -> Array:
        n_rows = self.scan.given.matrix.n_rows
        kept = self.scan.kept
        _, keys = _core.smallest_keys(self._seed, self._first_row, n_rows, self.ids, NO_BOUND)
        return keys if kept is None else keys[kept]

    def conformities(self) -> Array:
        scan = self.scan
        try:
            return _core.candidate_conformities(scan.rows, scan.scoring, scan.threads)
        except InputError as error:
            raise locate_among_given(scan, error) from None

    def places(self, rows: Array) -> SampledColumns:
        given = rows if self.scan.kept is None else self.scan.kept[rows]
        return _present(
            positions=self._first_row + given,
            ids=None if self.ids is None else self.ids[given],
        )

    def pilot_columns(self, rows: Array) -> SampledColumns:
        taken = take_rows(self.rows, self.matrix, rows)
        worst, best = conformity_ranges(taken, self.scan.scoring)
        return _present(worst=worst, best=best, sample_weight=taken.sample_weight)

    def sample_columns(self, rows: Array) -> SampledColumns:
        taken = take_rows(self.rows, self.matrix, rows)
        return self.places(rows) | _present(
            values=self.matrix.take(rows).dense(),
            mask=LabelSets._of(sets_of(taken), self.scan.classes).to_mask(),
            draw_ids=taken.draws and taken.draws.ids,
            draws=taken.draws and taken.draws.given,
            sample_weight=taken.sample_weight,
        )


class Reader:
    """Makes passes over the rows, numbering the classes and the groups alike in each."""

    def __init__(self, rows: Batch | Passes, settings: Settings, seed: int) -> None:
        self._rows = rows
        self.settings = settings
        self.seed = seed
        self.classes: Classes | None = None
        self.groups: dict[Hashable, int] = {}
        self.n_rows = 0
        self.model_tag = ModelTag()

    def parts(self) -> Iterator[Part]:
        self.n_rows = 0
        self.model_tag = ModelTag()
        if isinstance(self._rows, Batch):
            batches: Iterable[Batch] = [self._rows]
        else:
            batches = (as_chunk(batch, self.n_rows) for batch in self._rows())
        for batch in batches:
            part = Part(batch, self)
            self.classes = part.scan.classes
            self.n_rows += part.scan.given.matrix.n_rows
            if batch is self._rows:
                self.model_tag = ModelTag(part.scan.given.matrix)
            else:
                self.model_tag.add(part.scan.given.matrix)
            yield part


def _present(**columns: Any) -> SampledColumns:
    return {name: column for name, column in columns.items() if column is not None}


def share_budget(budget: int, sizes: list[int]) -> list[int]:
    """Shares the budget equally among groups. What a small one cannot use goes to the others."""
    found = [0] * len(sizes)
    for left, group in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__), -len(sizes)):
        found[group] = min(sizes[group], budget // -left)
        budget -= found[group]
    return found


def pilot_size(n_rows: int, budget: int) -> int:
    return min(n_rows // 10, MOST_PILOT_ROWS, n_rows - budget)


def sample_size(budget: int, n_open: int, n_pilot: int, most: int) -> int:
    """Sizes the sample from a pilot's open rows. Saved jobs depend on it: never change it."""
    if not (n_pilot and budget):
        return budget
    rate = (n_open + 1) / (n_pilot + 2)

    def overspends(n: int) -> bool:
        # The pilot's rate is uncertain too, which the last factor allows for.
        variance = n * rate * (1 - rate) * (1 + n / n_pilot)
        return n * rate + _STANDARD_ERRORS * math.sqrt(variance) > budget

    return first_true(overspends, budget + 1, most + 1) - 1
