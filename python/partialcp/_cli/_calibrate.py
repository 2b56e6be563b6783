"""`partialcp calibrate`."""

from __future__ import annotations

import textwrap
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from partialcp._calibrate.settings import make_settings
from partialcp._calibrate.streams import calibrate_chunks, calibrate_once
from partialcp._checks import Rates
from partialcp._cli._command import as_flags, print_json, refuse_overwriting
from partialcp._cli._input import InputFiles, load_model
from partialcp._cli._options import (
    CalibrationColumnFlags,
    Data,
    Json,
    MethodFlags,
    Model,
    RunFlags,
    Scheduler,
    listed,
)
from partialcp._errors import InputError
from partialcp._predict.calibration import Calibration
from partialcp._rules import RULES, takers
from partialcp.io._table import calibration_table

if TYPE_CHECKING:
    from partialcp.torch._ensemble import Ensemble

_SHOWN_THRESHOLDS = 20


def calibrate(
    data: Data,
    *,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Where to save it, as JSON.")
    ] = None,
    alpha: Annotated[float, Option(help="The share of misses to allow.")] = 0.1,
    rule: Annotated[str, Option(help=f"{', '.join(RULES)}.")] = "max",
    method: MethodFlags,
    columns: CalibrationColumnFlags,
    model: Model = None,
    scheduler: Scheduler = None,
    running: RunFlags,
    json: Json = False,
) -> None:
    """Find the threshold from probabilities and candidate sets.

    A table has a column per class, or a list column `proba`, and a column `candidates` with lists
    or text such as cat|dog. With a column `group`, each group is calibrated apart.

    \b
    Examples:
      partialcp calibrate cal.csv --alpha 0.1 -o cal.json
      partialcp calibrate 'scores/*.parquet' --rule weighted --weights votes -o cal.json
      partialcp calibrate features.csv --model model.safetensors -o cal.json
    """
    require_weighted(columns, [rule])
    source = CalibrationFiles(data, method, columns, running, model, scheduler)
    refuse_overwriting(output, [*source.files().all_files(), model])
    [calibration] = source.calibrate([alpha], rule=rule, **source.keywords(rule))
    if output is not None:
        calibration.save(output)
    if json:
        print_json(_summary(calibration))
    else:
        print(_describe(calibration))


def require_weighted(columns: CalibrationColumnFlags, rules: list[str]) -> None:
    if columns.keywords()["weights"] is not None and not {*takers("weights")} & {*rules}:
        raise InputError("--weights needs --rule weighted")


class CalibrationFiles:
    """Calibration rows in files."""

    def __init__(
        self,
        data: list[str],
        method: MethodFlags,
        columns: CalibrationColumnFlags,
        running: RunFlags,
        model: Path | None,
        scheduler: str | None,
    ) -> None:
        self._data, self._method, self._columns = data, method, columns
        self._running, self._scheduler = running, scheduler
        self.model: Ensemble | None = load_model(model, scheduler)
        if self.model and (method.logits or method.classes or method.score == "precomputed"):
            raise InputError(
                "the model gives probabilities of its own classes; drop --logits, --classes "
                "and --score precomputed"
            )

    def keywords(self, rule: str | None) -> dict[str, Any]:
        # A model's best score is the best under `max`.
        whole_sets = rule in RULES and RULES[rule].covers_candidates
        score = self.model.best_score if self.model and whole_sets else "lac"
        return self._method.keywords(score) | asdict(self._running)

    def files(self, rule: str | None = None, **more: Any) -> InputFiles:
        """`more` are further keywords of the table, such as `extra` columns to pass on."""
        classes, weighted = listed(self._method.classes), rule in takers("weights")
        columns = self._columns.keywords() | more
        if not weighted and (unused := columns.pop("weights")):
            columns["ignore"] = [*(columns["ignore"] or ()), unused]
        table = calibration_table(classes, weighted=weighted, **columns)
        return InputFiles(self._data, table, self.model)

    def calibrate(self, alphas: Rates, **options: Any) -> list[Calibration]:
        files, score = self.files(options["rule"]), options["score"]
        if self._scheduler is not None:
            from partialcp.dask._calibrate import calibrate_files

            settings = make_settings(alphas, **options)
            found = calibrate_files(files.files, files.table, settings, self._scheduler)
            return found if isinstance(found, list) else [found]
        if self.model is None:
            return calibrate_chunks(lambda: files.calibration_batches(score), alphas, **options)
        # RunFlags the model again would cost far more than keeping a value per row.
        found = calibrate_once(files.calibration_batches(score), make_settings(alphas, **options))
        return found if isinstance(found, list) else [found]


def _summary(calibration: Calibration) -> dict[str, Any]:
    names = ("threshold", "n_rows", "rule", "alpha", "score", "classes")
    summary = {name: getattr(calibration, name) for name in names}
    if None not in (thresholds := calibration.thresholds):
        summary["thresholds"] = [{"of": key, "threshold": t} for key, t in thresholds.items()]
    return summary | {"guarantee": asdict(calibration.guarantee)}


def _describe(calibration: Calibration) -> str:
    lines = [
        f"rows       {calibration.n_rows:,}",
        f"classes    {len(calibration.classes):,}",
        f"method     rule {calibration.rule}, score {calibration.score}, "
        f"alpha {calibration.alpha:g}",
    ]
    thresholds = calibration.thresholds
    for key, threshold in islice(thresholds.items(), _SHOWN_THRESHOLDS):
        lines.append(f"threshold  {threshold:.12g}{'' if key is None else f' for {key!r}'}")
    if len(thresholds) > _SHOWN_THRESHOLDS:
        lines.append(f"           and {len(thresholds) - _SHOWN_THRESHOLDS:,} more; see --json")
    text = f"guarantee  {calibration.guarantee.status}: {as_flags(calibration.guarantee.text)}"
    return "\n".join([*lines, textwrap.fill(text, 80, subsequent_indent=" " * 11)])
