"""What `evaluate` returns, and how it is shown."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from partialcp._measure import tables
from partialcp._measure.tables import ESTIMATES, figures, slice_cells
from partialcp._measure.tally import BREAKDOWNS, SliceKind, Slices, Tally
from partialcp._proportions import Proportions

if TYPE_CHECKING:
    import pandas as pd

Interval = tuple[float, float]

_SHOWN_IN_NOTEBOOK = 30


@dataclass(frozen=True)
class Slice:
    """The rows of one class, group or size. The fields are those of `Evaluation`.

    A class's `n_rows` are those known to be of it: by a label, or as their only candidate.
    """

    __module__ = "partialcp"

    n_rows: int
    mean_size: float | None
    coverage: float | None = None
    coverage_interval: Interval | None = None
    coverage_lower: float | None = None
    coverage_upper: float | None = None
    vote_coverage: float | None = None
    vote_coverage_interval: Interval | None = None
    any_coverage: float | None = None
    any_coverage_interval: Interval | None = None
    panel_coverage: float | None = None
    panel_coverage_interval: Interval | None = None


@dataclass(frozen=True)
class Evaluation:
    """How large prediction sets are, and how often they cover. What was not measured is None.

    Attributes:
        n_rows: The number of sets.
        mean_size: Their mean number of labels.
        empty_share: The share with no label.
        singleton_share: The share with exactly one.
        coverage: The share that hold the true label. Labels on only some rows give it only if
            they were verified at random.
        coverage_interval: The Clopper-Pearson interval of `coverage`, for this calibration.
        coverage_lower: The share that hold all candidates; coverage is no less if the
            candidates hold the truth, which votes do not promise. Labels on some rows narrow it.
        coverage_upper: The share that hold some candidate; coverage is then no more.
        vote_coverage: The mean share of a row's votes that its set holds, as `weighted` promises.
        vote_coverage_interval: Its interval, as wide as if each row had one vote.
        any_coverage: With `cover="any"`: of the rows that have an acceptable answer, the share
            whose set holds one.
        any_coverage_interval: Its interval.
        n_labelled: The number of rows with a label.
        n_left_out: The rows with no annotation or no acceptable answer. They count only for sizes.
        panel_coverage: The share that hold the label that the annotators chose together, as
            `majority` and `consensus` promise. Tied labels share their row.
        panel_coverage_interval: Its interval.
        n_outside: The labels that their rows' candidates lack. If there are any, the candidates
            give no bounds.
    """

    __module__ = "partialcp"

    n_rows: int
    mean_size: float
    empty_share: float
    singleton_share: float
    coverage: float | None = None
    coverage_interval: Interval | None = None
    coverage_lower: float | None = None
    coverage_upper: float | None = None
    vote_coverage: float | None = None
    vote_coverage_interval: Interval | None = None
    any_coverage: float | None = None
    any_coverage_interval: Interval | None = None
    n_labelled: int = 0
    n_left_out: int = 0
    panel_coverage: float | None = None
    panel_coverage_interval: Interval | None = None
    n_outside: int = 0

    @property
    def status(self) -> str | None:
        """From `evaluate(calibration, table)`: whether the rows agree, as in `Report`."""
        return self._judged()[0]

    @property
    def alarms(self) -> tuple[str, ...]:
        """Each significant finding behind `status`."""
        return self._judged()[1]

    @property
    def verdict(self) -> str | None:
        """The `status` in words."""
        return self._judged()[2]

    def _judged(self) -> tuple[str | None, tuple[str, ...], str | None]:
        status, alarms, text = vars(self).get("_verdict", (None, (), None))
        return status, alarms, text

    @property
    def by_class(self) -> dict[Any, Slice]:
        """The measures of each true class. Without labels, bounds on its coverage."""
        return self._by("class")

    @property
    def by_class_group(self) -> dict[Any, Slice]:
        """The measures of each group of classes, if `class_groups` was given."""
        return self._by("class_group")

    @property
    def by_group(self) -> dict[Any, Slice]:
        """The measures of each group."""
        return self._by("group")

    @property
    def by_size(self) -> dict[Any, Slice]:
        """The measures of the sets of each size."""
        return self._by("size")

    def _by(self, kind: SliceKind) -> dict[Any, Slice]:
        confidence, counted = vars(self).get("_counted", (None, {}))
        if kind not in counted:
            return {}
        # The intervals of many classes cost more than the counting did, so they wait for a reader.
        cache: dict[SliceKind, dict[Any, Slice]] = vars(self).setdefault("_cache", {})
        if kind not in cache:
            keys, rows, sizes, rates = counted[kind]
            slices = Slices(keys, rows, sizes, {n: Proportions(*r) for n, r in rates.items()})
            cache[kind] = dict(zip(keys, _measured(slices, confidence), strict=True))
        return cache[kind]

    def to_frame(self) -> pd.DataFrame:
        """Returns a pandas data frame: a row for all rows, then one for each slice."""
        import pandas as pd

        whole = Slice(*(getattr(self, each.name) for each in fields(Slice)))
        slices = [(kind, *each) for kind in BREAKDOWNS for each in slices_by(self, kind).items()]
        records = []
        for kind, key, measures in [("all", None, whole), *slices]:
            record: dict[str, Any] = {"by": kind, "slice": key}
            for name, value in vars(measures).items():
                if isinstance(value, tuple):
                    record[f"{name}_low"], record[f"{name}_high"] = value
                elif value is not None:
                    record[name] = value
            records.append(record)
        keys = pd.Series([record["slice"] for record in records], dtype=object)
        return pd.DataFrame(records).assign(slice=keys)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cache"}

    def __str__(self) -> str:
        return tables.listing(self._lines())

    def _lines(self) -> dict[str, str]:
        lines = {}
        if self.n_outside:
            lacking = "have no vote" if self.panel_coverage is not None else "are not candidates"
            lines["refuted"] = f"{self.n_outside:,} labels {lacking}, so coverage has no bounds"
        lines |= {
            "rows": f"{self.n_rows:,}",
            "mean size": f"{self.mean_size:.4f}",
            "empty sets": f"{self.empty_share:.2%}",
            "singletons": f"{self.singleton_share:.2%}",
        }
        for name, title in ESTIMATES.items():
            interval = getattr(self, f"{name}_interval")
            if interval:
                lines[title] = f"{getattr(self, name):.4f} (interval {figures(*interval)})"
        if self.coverage_lower is not None:
            doubt = ", only if the votes hold the truth" if self.panel_coverage is not None else ""
            lines["coverage bounds"] = figures(self.coverage_lower, self.coverage_upper) + doubt
        if 0 < self.n_labelled < self.n_rows:
            picked = "which estimate coverage only if " if self.coverage is None else ""
            lines["labelled"] = f"{self.n_labelled:,} rows, {picked}verified at random"
        if self.n_left_out:
            lacking = "annotation" if self.any_coverage is None else "acceptable answer"
            lines["left out"] = f"{self.n_left_out:,} rows with no {lacking}"
        return lines

    def _repr_html_(self) -> str:
        parts = [tables.html_table(list(self._lines().items()), heading=False)]
        for kind in BREAKDOWNS:
            title = f"By {kind.replace('_', ' ')}"
            slices = slices_by(self, kind)
            if len(slices) > _SHOWN_IN_NOTEBOOK:
                title += f": the lowest {_SHOWN_IN_NOTEBOOK} of {len(slices):,}"
                slices = dict(sorted(slices.items(), key=_at_best)[:_SHOWN_IN_NOTEBOOK])
            if slices:
                table = tables.html_table(slice_cells(kind, slices))
                parts.append(f"<details><summary>{title}</summary>{table}</details>")
        return "".join(parts)


def summarise(tally: Tally, confidence: float = 0.95) -> Evaluation:
    tally.check_whole()
    [whole] = _measured(tally.slices("overall"), confidence)
    rows = tally.total("rows")
    empty, singletons = tally.column("size", "rows")[:2].tolist()
    made = Evaluation(
        **vars(whole),
        empty_share=empty / rows,
        singleton_share=singletons / rows,
        n_labelled=tally.total("labelled"),
        n_left_out=tally.left_out,
        n_outside=tally.outside,
    )
    # No field, so that `asdict` stays flat; and plain, so that a pickle outlives `Slices`.
    counted = {
        kind: (*slices[:3], {name: tuple(each) for name, each in slices.rates.items()})
        for kind, slices in zip(BREAKDOWNS, map(tally.slices, BREAKDOWNS), strict=True)
    }
    vars(made)["_counted"] = confidence, counted
    return made


def _measured(slices: Slices, confidence: float) -> list[Slice]:
    def known(values: Any) -> list[Any]:
        return [None if math.isnan(value) else value for value in values.tolist()]

    columns = {"n_rows": slices.rows.tolist(), "mean_size": known(slices.mean_size)}
    for name in slices.rates.keys() & Slice.__annotations__:
        rates = slices.rates[name]
        columns[name] = values = known(rates.values)
        if name in ESTIMATES:
            ends = zip(values, *(end.tolist() for end in rates.intervals(confidence)), strict=True)
            columns[f"{name}_interval"] = [None if v is None else (lo, hi) for v, lo, hi in ends]
    rows = zip(*columns.values(), strict=True)
    return [Slice(**dict(zip(columns, row, strict=True))) for row in rows]


def slices_by(evaluation: Evaluation, kind: str) -> dict[Hashable, Slice]:
    found: dict[Hashable, Slice] = getattr(evaluation, f"by_{kind}")
    return found


def _at_best(item: tuple[Hashable, Slice]) -> float:
    """Returns the most that a slice's coverage could be."""
    ends = (getattr(item[1], f"{name}_interval") for name in ESTIMATES)
    upper = 1 if item[1].coverage_upper is None else item[1].coverage_upper
    return float(next((end[1] for end in ends if end), upper))
