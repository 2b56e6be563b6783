"""`partialcp evaluate`."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from partialcp._checks import as_rate, one_of
from partialcp._cli._command import print_json
from partialcp._cli._input import InputFiles, load_model
from partialcp._cli._options import (
    AllowEmpty,
    ColumnFlags,
    Data,
    Json,
    Model,
    RunFlags,
    Saved,
    Seed,
)
from partialcp._errors import InputError
from partialcp._inputs.batch import Batch
from partialcp._measure import words
from partialcp._measure.evaluation import KINDS, Evaluation, as_table, slices_by, summarise
from partialcp._measure.measuring import measure_batch
from partialcp._measure.tally import Tally
from partialcp._measure.verdict import Verdict, judge
from partialcp._predict.calibration import Calibration, load, predictor_of
from partialcp.io._layout import COLUMNS

if TYPE_CHECKING:
    from partialcp.torch._ensemble import Ensemble

_BELOW_TARGET = 3


@dataclass
class VerdictFlags:
    verified_at_random: Annotated[
        bool,
        Option("--verified-at-random", help="The rows that have a label are a random sample."),
    ] = False
    confidence: Annotated[float, Option(help="The level of the intervals and the tests.")] = 0.95
    fail_below_target: Annotated[
        bool,
        Option("--fail-below-target", help="Exit with 3 if coverage is significantly too low."),
    ] = False

    def __post_init__(self) -> None:
        as_rate(self.confidence, "confidence")

    def require_measured(self, verdict: Verdict, calibration: Calibration) -> None:
        if self.fail_below_target and verdict.status == "unmeasured":
            flags = "--candidates" if calibration.cover == "any" else "--label or --candidates"
            raise InputError(
                f"--fail-below-target has no coverage to test; name a column with {flags}"
            )

    def exit(self, verdict: Verdict) -> None:
        if self.fail_below_target and verdict.status == "short":
            sys.stdout.flush()
            raise Exit(_BELOW_TARGET)


def evaluate(
    calibration: Saved,
    data: Data,
    *,
    by: Annotated[
        list[str] | None,
        Option(metavar="KIND", help="Break it down by class, group or size. Repeatable."),
    ] = None,
    testing: VerdictFlags,
    allow_empty: AllowEmpty = True,
    seed: Seed = None,
    columns: ColumnFlags,
    model: Model = None,
    running: RunFlags,
    json: Json = False,
) -> None:
    """Measure set size and coverage on rows that calibration did not see.

    A column `label` gives coverage, and a column `candidates` two bounds on it.

    \b
    Examples:
      partialcp evaluate cal.json test.csv
      partialcp evaluate cal.json test.csv --by class --by size --fail-below-target
    """
    kinds = [one_of(kind, KINDS, "breakdown by") for kind in dict.fromkeys(by or ())]
    fitted, named = load(calibration), columns.keywords()
    if "group" in kinds:
        named["group"] = named["group"] or "group"
    also = ["group"] if named["group"] else []
    files = files_to_test([fitted], data, load_model(model), also, **named)
    tally = Tally(fitted.cover, testing.verified_at_random, running.threads)
    for batch in labelled_batches(files, fitted):
        options = {"allow_empty": allow_empty, "seed": seed, **asdict(running)}
        measure_batch(predictor_of(fitted), batch, tally, **options)
    evaluation = summarise(tally, testing.confidence)
    verdict = judge(fitted, tally, testing.confidence)
    testing.require_measured(verdict, fitted)
    if json:
        print_json(as_json(evaluation, fitted, kinds) | {"status": verdict.status})
    else:
        tables = [as_table(kind, slices_by(evaluation, kind)) for kind in kinds]
        said = _said(verdict, fitted, tally, testing) if testing.fail_below_target else []
        print(evaluation, *tables, *said, sep="\n\n")
    testing.exit(verdict)


def _said(
    verdict: Verdict, calibration: Calibration, tally: Tally, testing: VerdictFlags
) -> list[str]:
    observation = words.observation(verdict, calibration, tally, testing.confidence)
    first = f"{words.headline(verdict, calibration)}. {observation}"
    return [textwrap.fill(paragraph, 80) for paragraph in (first, *words.low_slices(verdict))]


def files_to_test(
    calibrations: list[Calibration],
    data: list[str],
    model: Ensemble | None,
    also: Sequence[str] = (),
    **columns: Any,
) -> InputFiles:
    """The rows, with whatever the table knows of their labels, and the roles in `also`."""
    weighs = all(predictor_of(each).rule.takes("weights") for each in calibrations)
    also = ("label", "candidates", *["weights"] * weighs, *also)
    return InputFiles.to_predict(calibrations[0], data, model, also=also, **columns)


def without(columns: dict[str, Any], *roles: str) -> dict[str, Any]:
    """The keywords for a table in which these roles' columns are skipped, if it has them."""
    skipped = [*(columns["ignore"] or ()), *filter(None, map(columns.get, roles))]
    return columns | dict.fromkeys(roles) | {"ignore": skipped}


def labelled_batches(files: InputFiles, calibration: Calibration) -> Iterator[Batch]:
    for rows in files.batches():
        batch = files.batch(rows, calibration.score)
        batch.verified = rows.some_labels(predictor_of(calibration).classes)
        yield batch


def measure(
    calibrations: list[Calibration],
    data: list[str],
    columns: ColumnFlags,
    model: Ensemble | None,
    options: dict[str, Any],
) -> list[Evaluation]:
    """Evaluates calibrations of the same rows and score, in one pass."""
    if not calibrations:
        return []
    named = columns.keywords()
    # A test table need not have the columns that only calibration reads.
    own = {each.name for each in fields(ColumnFlags)}
    named = without(named, *(role for role in COLUMNS if role in named and role not in own))
    files = files_to_test(calibrations, data, model, **named)
    tallies = [Tally(each.cover, threads=options.get("threads")) for each in calibrations]
    for batch in labelled_batches(files, calibrations[0]):
        for calibration, tally in zip(calibrations, tallies, strict=True):
            measure_batch(predictor_of(calibration), batch, tally, **options)
    return [*map(summarise, tallies)]


def as_json(
    evaluation: Evaluation, calibration: Calibration, kinds: Sequence[str] = ()
) -> dict[str, Any]:
    used = {name: getattr(calibration, name) for name in ("threshold", "rule", "alpha")}
    slices = {
        f"by_{kind}": [
            {kind: key, **asdict(own)} for key, own in slices_by(evaluation, kind).items()
        ]
        for kind in kinds
    }
    return asdict(evaluation) | used | slices


def show(evaluation: Evaluation, calibration: Calibration, json: bool) -> None:
    if json:
        print_json(as_json(evaluation, calibration))
    else:
        print(evaluation)
