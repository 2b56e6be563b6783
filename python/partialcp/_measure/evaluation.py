"""What `evaluate` returns, and how it is shown."""

from __future__ import annotations

import html
import math
from collections.abc import Hashable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from partialcp._checks import one_of
from partialcp._measure.rates import Rates
from partialcp._measure.tally import Kind, Slices, Tally

if TYPE_CHECKING:
    import pandas as pd

Interval = tuple[float, float]

KINDS: tuple[Kind, ...] = ("class", "group", "size")
#: The rates that are estimates, and so have an interval; and their names in a table.
ESTIMATES = {"coverage": "coverage", "vote_coverage": "votes covered", "any_coverage": "any answer"}
_SHOWN_IN_NOTEBOOK = 30
# Spaces and joiners that some scripts need.
_HARMLESS = "\xa0\u200c\u200d\u3000"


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
        coverage_lower: The share that hold all candidates; coverage is no less. Where only some
            rows have labels, those narrow both bounds.
        coverage_upper: The share that hold some candidate; coverage is no more.
        vote_coverage: The mean share of a row's votes that its set holds, as `weighted` promises.
        vote_coverage_interval: Its interval, as wide as if each row had one vote.
        any_coverage: With `cover="any"`: of the rows that have an acceptable answer, the share
            whose set holds one.
        any_coverage_interval: Its interval.
        n_labelled: The number of rows with a label.
        n_left_out: The rows with no annotation or no acceptable answer. They count only for sizes.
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

    @property
    def by_class(self) -> dict[Any, Slice]:
        """The measures of each true class. Without labels, bounds on its coverage."""
        return self._by("class")

    @property
    def by_group(self) -> dict[Any, Slice]:
        """The measures of each group."""
        return self._by("group")

    @property
    def by_size(self) -> dict[Any, Slice]:
        """The measures of the sets of each size."""
        return self._by("size")

    def _by(self, kind: Kind) -> dict[Any, Slice]:
        confidence, counted = vars(self).get("_counted", (None, {}))
        if kind not in counted:
            return {}
        # The intervals of many classes cost more than the counting did, so they wait for a reader.
        cache: dict[Kind, dict[Any, Slice]] = vars(self).setdefault("_cache", {})
        if kind not in cache:
            keys, rows, sizes, rates = counted[kind]
            own = Slices(keys, rows, sizes, {name: Rates(*each) for name, each in rates.items()})
            cache[kind] = dict(zip(keys, measured(own, confidence), strict=True))
        return cache[kind]

    def to_frame(self) -> pd.DataFrame:
        """A pandas data frame: a row for all rows, then one for each class, group and size."""
        import pandas as pd

        whole = Slice(*(getattr(self, each.name) for each in fields(Slice)))
        slices = [(kind, *each) for kind in KINDS for each in slices_by(self, kind).items()]
        records = []
        for kind, key, own in [("all", None, whole), *slices]:
            record: dict[str, Any] = {"by": kind, "slice": key}
            for name, value in vars(own).items():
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
        return "\n".join(f"{name:<17}{value}" for name, value in self._lines())

    def _lines(self) -> list[tuple[str, str]]:
        lines = [
            ("rows", f"{self.n_rows:,}"),
            ("mean size", f"{self.mean_size:.4f}"),
            ("empty sets", f"{self.empty_share:.2%}"),
            ("singletons", f"{self.singleton_share:.2%}"),
        ]
        for name, title in ESTIMATES.items():
            if interval := getattr(self, f"{name}_interval"):
                lines.append((title, f"{getattr(self, name):.4f} (interval {_span(*interval)})"))
        if self.coverage_lower is not None:
            lines.append(("coverage bounds", _span(self.coverage_lower, self.coverage_upper)))
        if 0 < self.n_labelled < self.n_rows:
            picked = "which estimate coverage only if verified at random"
            picked = picked if self.coverage is None else "verified at random"
            lines.append(("labelled", f"{self.n_labelled:,} rows, {picked}"))
        if self.n_left_out:
            lacking = "annotation" if self.any_coverage is None else "acceptable answer"
            lines.append(("left out", f"{self.n_left_out:,} rows with no {lacking}"))
        return lines

    def _repr_html_(self) -> str:
        def table(rows: Any, heading: bool) -> str:
            tags = ("th" if heading and not at else "td" for at in range(len(rows)))
            cells = (
                "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
                for tag, row in zip(tags, rows, strict=True)
            )
            # The classes keep a notebook from typesetting a label's dollar signs.
            body = "".join(f"<tr>{row}</tr>" for row in cells)
            return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'

        parts = [table(self._lines(), heading=False)]
        for kind in KINDS:
            if slices := slices_by(self, kind):
                shown = dict(_worst_first(slices)[:_SHOWN_IN_NOTEBOOK])
                more = f": the lowest {len(shown)} of {len(slices):,}" * (len(shown) < len(slices))
                cells = _cells(kind, shown if more else slices)
                title = f"<summary>By {kind}{more}</summary>"
                parts.append(f"<details>{title}{table(cells, heading=True)}</details>")
        return "".join(parts)


def summarise(tally: Tally, confidence: float = 0.95) -> Evaluation:
    tally.check_whole()
    [whole], rows = measured(tally.slices("overall"), confidence), tally.total("rows")
    empty, singletons = tally.column("size", "rows")[:2].tolist()
    made = Evaluation(
        **vars(whole),
        empty_share=empty / rows,
        singleton_share=singletons / rows,
        n_labelled=tally.total("labelled"),
        n_left_out=tally.left_out,
    )
    # No field, so that `asdict` stays flat; and plain, so that a pickle outlives `Slices`.
    counted = {
        kind: (*own[:3], {name: tuple(each) for name, each in own.rates.items()})
        for kind, own in zip(KINDS, map(tally.slices, KINDS), strict=True)
    }
    vars(made)["_counted"] = confidence, counted
    return made


def measured(slices: Slices, confidence: float) -> list[Slice]:
    def known(values: Any) -> list[Any]:
        return [None if math.isnan(value) else value for value in values.tolist()]

    columns = {"n_rows": slices.rows.tolist(), "mean_size": known(slices.mean_size)}
    for name, rates in slices.rates.items():
        columns[name] = values = known(rates.values)
        if name in ESTIMATES:
            ends = zip(values, *(end.tolist() for end in rates.intervals(confidence)), strict=True)
            columns[f"{name}_interval"] = [None if v is None else (lo, hi) for v, lo, hi in ends]
    rows = zip(*columns.values(), strict=True)
    return [Slice(**dict(zip(columns, row, strict=True))) for row in rows]


def slices_by(evaluation: Evaluation, kind: str) -> dict[Hashable, Slice]:
    found: dict[Hashable, Slice] = getattr(evaluation, f"by_{one_of(kind, KINDS, 'breakdown by')}")
    return found


def as_table(kind: str, slices: dict[Hashable, Slice]) -> str:
    cells = _cells(kind, slices)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def printable(key: object) -> str:
    """A label on one line, with no character that a terminal or a browser would obey."""
    return "".join(c if c.isprintable() or c in _HARMLESS else ascii(c)[1:-1] for c in str(key))


def _worst_first(slices: dict[Hashable, Slice]) -> list[tuple[Hashable, Slice]]:
    def at_best(item: tuple[Hashable, Slice]) -> float:
        ends = (getattr(item[1], f"{name}_interval") for name in ESTIMATES)
        upper = 1 if item[1].coverage_upper is None else item[1].coverage_upper
        return float(next((end[1] for end in ends if end), upper))

    return sorted(slices.items(), key=at_best)


def _cells(kind: str, slices: dict[Hashable, Slice]) -> list[list[str]]:
    each = slices.values()
    columns = [
        (kind, [*map(printable, slices)]),
        ("rows", [f"{own.n_rows:,}" for own in each]),
        ("mean size", [_span(own.mean_size) for own in each]),
    ]
    for name, title in ESTIMATES.items():
        columns.append((title, [_span(getattr(own, name)) for own in each]))
        columns.append(
            ("interval", [_span(*getattr(own, f"{name}_interval") or ()) for own in each])
        )
    columns.append(("coverage bounds", [_span(o.coverage_lower, o.coverage_upper) for o in each]))
    filled = [[title, *cells] for title, cells in columns if title == kind or {*cells} - {"-"}]
    return [*map(list, zip(*filled, strict=True))]


def _span(*values: float | None) -> str:
    return " to ".join(f"{value:.4f}" for value in values if value is not None) or "-"
