"""`partialcp evaluate`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import partialcp
from partialcp import Calibration, Evaluation, Gate
from partialcp._cli._command import Option, print_json
from partialcp._cli._options import (
    AllowEmpty,
    ColumnFlags,
    Data,
    Json,
    ModelFile,
    RunFlags,
    Saved,
    Seed,
    TrueLabels,
    load_fitted,
)
from partialcp._errors import InputError
from partialcp._measure.tables import slice_cells, text_table

_BREAKDOWNS = ("class", "class_group", "group", "size")
_BELOW_TARGET = 3


@dataclass
class VerdictFlags:
    verified_at_random: Annotated[
        bool,
        Option("--verified-at-random", help="The rows that have a label are a random sample."),
    ] = False
    confidence: Annotated[
        float, Option(metavar="RATE", help="The level of the intervals and the tests.")
    ] = 0.95
    fail_below_target: Annotated[
        bool,
        Option("--fail-below-target", help="Exit with 3 if the rows refute the guarantee."),
    ] = False

    def exit(self, fitted: Calibration | Gate, status: str, alarms: Sequence[str] = ()) -> None:
        """Gives the exit status that --fail-below-target asks for."""
        sys.stdout.flush()
        if not self.fail_below_target:
            return
        if status == "short" or "candidates" in alarms:
            raise SystemExit(_BELOW_TARGET)
        if status == "unmeasured":
            flags = "--candidates" if fitted.cover == "any" else "--label or --candidates"
            if fitted.rule == "consensus":
                flags = "--label, or give one file of --annotations both to calibrate and to test"
            raise InputError(
                f"--fail-below-target has no coverage to test; name a column with {flags}"
            )


def evaluate(
    calibration: Saved,
    data: Data,
    *,
    by: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="Split by class, class_group, group or size. Repeatable."),
    ] = None,
    truth: TrueLabels = None,
    testing: VerdictFlags,
    allow_empty: AllowEmpty = True,
    seed: Seed = None,
    columns: ColumnFlags,
    model: ModelFile = None,
    running: RunFlags,
    json: Json = False,
) -> None:
    """Measure set size and coverage, or a gate's error, on new rows.

    A column `label` gives coverage, a column `candidates` two bounds on it, and annotators'
    answers how often sets hold those.

    \b
    Examples:
      partialcp evaluate cal.json test.csv
      partialcp evaluate cal.json test.csv --by class --fail-below-target
      partialcp evaluate gate.json test.csv --truth labels.csv
    """
    kinds = list(dict.fromkeys(by or ()))
    for kind in kinds:
        if kind not in _BREAKDOWNS:
            raise InputError(
                f"there is no breakdown by {kind!r}; choose from {', '.join(_BREAKDOWNS)}"
            )
    fitted = load_fitted(calibration)
    group = asdict(columns)["group"]
    is_gate = isinstance(fitted, Gate)
    if is_gate and (kinds or group or seed is not None):
        raise InputError("a gate has no breakdown and no seed; drop --by, --group and --seed")
    if "class_group" in kinds and not fitted.class_groups:
        raise InputError("--by class_group needs a calibration that had --class-groups")
    if "group" in kinds:
        group = group or "group"
    table = columns.table(data, model, truth, group=group)
    evaluation = partialcp.evaluate(
        fitted,
        table,
        columns.read_annotations(table, fitted.classes),
        verified_at_random=testing.verified_at_random,
        confidence=testing.confidence,
        allow_empty=allow_empty or is_gate,
        seed=seed,
        **asdict(running),
    )
    if json:
        figures = asdict(evaluation) if is_gate else as_json(evaluation, fitted, kinds)
        print_json(figures | {"status": evaluation.status})
    else:
        print(evaluation)
        for kind in kinds:
            print(f"\n{text_table(slice_cells(kind, getattr(evaluation, f'by_{kind}')))}")
        if testing.fail_below_target and not is_gate:
            print(f"\n{evaluation.verdict}")
    testing.exit(fitted, evaluation.status, () if is_gate else evaluation.alarms)


def as_json(
    evaluation: Evaluation, calibration: Calibration, kinds: Sequence[str] = ()
) -> dict[str, Any]:
    used = {name: getattr(calibration, name) for name in ("threshold", "rule", "alpha")}
    slices = {
        f"by_{kind}": [
            {kind: key, **vars(each)} for key, each in getattr(evaluation, f"by_{kind}").items()
        ]
        for kind in kinds
    }
    return asdict(evaluation) | used | slices
