"""`partialcp evaluate`."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

from partialcp._checks import as_rate, one_of
from partialcp._cli._command import Option, print_json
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
    TrueLabels,
)
from partialcp._errors import InputError
from partialcp._gate.gate import Gate, load
from partialcp._inputs.batch import Batch, as_chunk
from partialcp._measure import answers
from partialcp._measure.evaluation import Evaluation, slice_cells, slices_by, summarise
from partialcp._measure.measuring import measure_batch
from partialcp._measure.tables import text_table
from partialcp._measure.tally import BREAKDOWNS, Tally
from partialcp._measure.verdict import judge
from partialcp._measure.words import explain
from partialcp._predict.calibration import Calibration, Predicting

if TYPE_CHECKING:
    from partialcp.torch._ensemble import Ensemble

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

    def __post_init__(self) -> None:
        as_rate(self.confidence, "confidence")

    def exit(self, status: str, calibration: Calibration, refuted: bool = False) -> None:
        """Gives the exit status that --fail-below-target asks for."""
        sys.stdout.flush()
        if self.fail_below_target and (status == "short" or refuted):
            raise SystemExit(_BELOW_TARGET)
        if self.fail_below_target and status == "unmeasured":
            flags = "--candidates" if calibration.cover == "any" else "--label or --candidates"
            problem = "--fail-below-target has no coverage to test"
            if calibration.rule == "consensus":
                flags = "--label, or give one file of --annotations both to calibrate and to test"
            raise InputError(f"{problem}; name a column with {flags}")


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
    model: Model = None,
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
    kinds = [one_of(kind, BREAKDOWNS, "breakdown by") for kind in dict.fromkeys(by or ())]
    loaded, named = load(calibration), columns.keywords(truth)
    fitted = loaded._calibration
    if isinstance(loaded, Gate) and (kinds or named["group"] or seed is not None):
        raise InputError("a gate has no breakdown and no seed; drop --by, --group and --seed")
    if "class_group" in kinds and not fitted._rule.keywords().get("class_groups"):
        raise InputError("--by class_group needs a calibration that had --class-groups")
    if "group" in kinds:
        named["group"] = named["group"] or "group"
    also = ["group"] if named["group"] else []
    files = files_to_test([fitted], data, load_model(model), also, **named)
    at_random = testing.verified_at_random or files.has_partial_truth()
    tally = Tally(fitted._rule, at_random, running.threads)
    if isinstance(loaded, Gate):
        for batch in labelled_batches(files, fitted):
            measure_batch(loaded, fitted._prepare(batch), tally, Predicting(**asdict(running)))
        errors = answers.summarise_answers(tally, testing.confidence)
        status = answers.status_of(errors, fitted, tally)
        if json:
            print_json(asdict(errors) | {"status": status})
        else:
            print(errors)
        return testing.exit(status, fitted)
    for batch in labelled_batches(files, fitted):
        measure_batch(
            fitted, fitted._prepare(batch), tally, Predicting(allow_empty, seed, **asdict(running))
        )
    evaluation = summarise(tally, testing.confidence)
    verdict = judge(fitted, tally, testing.confidence)
    if json:
        print_json(as_json(evaluation, fitted, kinds) | {"status": verdict.status})
    else:
        tables = [text_table(slice_cells(kind, slices_by(evaluation, kind))) for kind in kinds]
        said = [explain(verdict, fitted, tally, testing.confidence)] * testing.fail_below_target
        print(evaluation, *tables, *said, sep="\n\n")
    return testing.exit(verdict.status, fitted, verdict.refuted)


def files_to_test(
    calibrations: list[Calibration],
    data: list[str],
    model: Ensemble | None,
    also: Sequence[str] = (),
    **columns: Any,
) -> InputFiles:
    """Returns the rows, with whatever the table knows of their labels, and the roles in `also`."""
    weighs = all(each._rule.takes("weights") for each in calibrations)
    also = ("label", "candidates", *["weights"] * weighs, *also)
    return InputFiles.to_predict(calibrations[0], data, model, also=also, **columns)


def without(columns: dict[str, Any], *roles: str) -> dict[str, Any]:
    """Returns the keywords for a table in which these roles' columns are skipped."""
    skipped = [*(columns["ignore"] or ()), *filter(None, map(columns.get, roles))]
    return columns | dict.fromkeys(roles) | {"ignore": skipped}


def labelled_batches(files: InputFiles, calibration: Calibration) -> Iterator[Batch]:
    first_row = 0
    for rows in files.unseen_rows():
        batch = files.batch(rows, calibration.score)
        batch.verified = rows.some_labels(calibration._classes)
        yield as_chunk(batch, first_row)
        first_row += rows.n_rows


def as_json(
    evaluation: Evaluation, calibration: Calibration, kinds: Sequence[str] = ()
) -> dict[str, Any]:
    used = {name: getattr(calibration, name) for name in ("threshold", "rule", "alpha")}
    slices = {
        f"by_{kind}": [
            {kind: key, **vars(each)} for key, each in slices_by(evaluation, kind).items()
        ]
        for kind in kinds
    }
    return asdict(evaluation) | used | slices


def show(evaluation: Evaluation, calibration: Calibration, json: bool) -> None:
    if json:
        print_json(as_json(evaluation, calibration))
    else:
        print(evaluation)
