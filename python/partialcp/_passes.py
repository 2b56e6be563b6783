"""From passes over the data to calibrations."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from fractions import Fraction

import numpy as np

from partialcp import _core, _debiased
from partialcp._calibration import Calibration
from partialcp._digest import CHANGED, Digest, Pass, native_rule
from partialcp._errors import InputError, brief, preview, warn
from partialcp._fitted import Fitted
from partialcp._native import Array
from partialcp._rank import rank, rows_needed
from partialcp._settings import Settings

NO_ROWS = "there are no rows to calibrate on; check the filter or the path that gave them"

#: Reads all the rows once. It returns None if there are none.
RunPass = Callable[[Pass], Digest | None]


def calibrate_in_passes(
    settings: Settings, run_pass: RunPass, first: Pass
) -> Calibration | list[Calibration]:
    digest = run_pass(first)
    if digest is None or digest.n_rows == 0:
        raise InputError(NO_ROWS)
    references = None
    if isinstance(summary := digest.summary, _core.DebiasedSums):
        cuts, rows = _debiased_cuts(settings, digest, summary)
    else:
        rows = summary.rows()
        if settings.p_values:
            references = [summary.sorted_fits(group) for group in range(len(rows))]
        search = _core.Search(summary, targets(settings, summary))
        counts = summary.counts() if settings.method.per_class else []
        while (plan := search.advance(summary)) is not None:
            later = run_pass(Pass(first.memory, plan, digest.classes, digest.groups))
            if later is None or not isinstance(summary := later.summary, _core.Summary):
                raise InputError(CHANGED)
        cuts = np.array(search.answers()).reshape(len(rows), len(settings.alphas), -1)
        if counts:
            _warn_of_rare_classes(settings, digest, counts)
        else:
            _warn_of_few_rows(settings, digest, rows)
    return _calibrations(settings, digest, cuts, rows, references)


def targets(
    settings: Settings, summary: _core.Summary, *, sample: bool = False
) -> list[tuple[int, int]]:
    """The stratum and the weight to reach: by group, then alpha, then class."""
    method, counts = settings.method, summary.counts()
    if method.per_class:
        levels = native_rule(settings).levels
        n_classes = len(counts) // (len(summary.rows()) * len(levels))
        return [
            (stratum, levels[stratum // n_classes % len(levels)][0] * (values + 1))
            for stratum, (values, _) in enumerate(counts)
        ]

    def target(rows: int, values: int, weight: int, level: Fraction) -> int:
        if method.rule == "weighted":
            return math.ceil((rows + 1) * _core.ROW_WEIGHT * level)
        if values > rows and rank(rows, level) > rows:
            return weight + 1
        return rank(values, level, None if sample else method.delta)

    return [
        (group, target(rows, *counts[group], level))
        for group, rows in enumerate(summary.rows())
        for level in settings.levels
    ]


def _debiased_cuts(
    settings: Settings, digest: Digest, sums: _core.DebiasedSums
) -> tuple[Array, list[int]]:
    grid, delta = (-math.inf, *(settings.cuts or ())), settings.method.delta or Fraction(1)
    by_group = [_debiased.Evidence(*group, digest.classes.count) for group in sums.by_group()]
    for group, evidence in zip(digest.groups or [None], by_group, strict=True):
        evidence.check(_debiased.FALSE_ALARMS / len(by_group), _in_groups([group]))
    passed = [[each.passed_cuts(level, delta) for level in settings.levels] for each in by_group]
    for index, (alpha, level) in enumerate(zip(settings.alphas, settings.levels, strict=True)):
        if failed := [group for group, counts in enumerate(passed) if counts[index] == 0]:
            evidence = by_group[failed[0]]
            needed = evidence.rows_needed(level, delta)
            cause = "even the largest threshold of the grid is not shown to cover"
            if evidence.n_rows < needed < 2**62:
                cause = f"about {needed:,} rows are needed, and there are {evidence.n_rows:,}"
            where = _in_groups([(digest.groups or [None])[group] for group in failed])
            warn(f"at alpha={float(alpha):g}{where}, {cause}; the sets hold every class")
    return np.array(grid)[np.array(passed)][..., None], [each.n_rows for each in by_group]


def _in_groups(groups: list[Hashable]) -> str:
    return "" if groups == [None] else f" in group{'s' * (len(groups) > 1)} {preview(groups)}"


def _warn_of_few_rows(settings: Settings, digest: Digest, rows: list[int]) -> None:
    fewest, delta = min(rows), settings.method.delta
    for alpha, level in zip(settings.alphas, settings.levels, strict=True):
        if rank(fewest, level, delta) > fewest:
            needed = rows_needed(level, delta)
            groups = zip(digest.groups or [None], rows, strict=True)
            short = [group for group, count in groups if count < needed]
            found = f"{fewest:,}" if len(short) == 1 else "fewer"
            warn(
                f"too few rows for alpha={float(alpha):g}: {needed:,} rows are needed, and there "
                f"are {found}{_in_groups(short)}; the threshold is inf, so sets hold every class"
            )


def _warn_of_rare_classes(
    settings: Settings, digest: Digest, counts: list[tuple[int, int]]
) -> None:
    labels, levels = digest.classes.labels, native_rule(settings).levels
    for index, (hit, _) in enumerate(levels):
        short = []
        for code, group in enumerate(digest.groups or [None]):
            start = (code * len(levels) + index) * len(labels)
            for label, (values, weight) in zip(labels, counts[start:], strict=False):
                if weight < hit * (values + 1):
                    short.append(f"{brief(label)}{_in_groups([group])}")
        if short:
            more = f" and {len(short) - 8:,} more" if len(short) > 8 else ""
            warn(
                f"per_class at alpha={float(settings.alphas[index]):g} needs "
                f"{rows_needed(settings.levels[index]):,} rows whose only candidate is the class; "
                f"these classes have fewer, and are in every set: {', '.join(short[:8])}{more}"
            )


def _calibrations(
    settings: Settings, digest: Digest, cuts: Array, rows: list[int], references: list[Array] | None
) -> Calibration | list[Calibration]:
    """`cuts` is by group, alpha and class."""
    groups = None
    if found := digest.groups:
        # Sorted, so that the result does not depend on which chunk came first.
        order = sorted(range(len(found)), key=lambda code: _sort_key(found[code]))
        groups, rows, cuts = tuple(found[c] for c in order), [rows[c] for c in order], cuts[order]
        references = references and [references[code] for code in order]
    calibrations = [
        Calibration._of(
            Fitted(
                alpha=alpha,
                method=settings.method,
                score=settings.score,
                classes=digest.classes,
                precise=digest.precise,
                groups=groups,
                rows=tuple(rows),
                cuts=cuts[:, index],
                references=references,
            )
        )
        for index, alpha in enumerate(settings.alphas)
    ]
    return calibrations if settings.many else calibrations[0]


def _sort_key(group: Hashable) -> tuple[float, str]:
    return (group if isinstance(group, int | float) else math.inf), repr(group)
