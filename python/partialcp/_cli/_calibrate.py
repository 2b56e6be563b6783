"""`partialcp calibrate`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from partialcp._calibrate.settings import Settings, make_settings
from partialcp._calibrate.streams import calibrate_once, calibrate_stream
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
)
from partialcp._errors import InputError, Message
from partialcp._inputs.batch import Batch
from partialcp._predict.calibration import Calibration
from partialcp._rules import RULES, keywords_for, takers
from partialcp._verify.gain import advice_on
from partialcp.io._batch import FOR_ROW_WEIGHTS
from partialcp.io._layout import FIELD_OF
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
      partialcp calibrate cal.parquet --annotations answers.csv --id item --label answer
      partialcp calibrate features.csv --model model.safetensors -o cal.json
    """
    require_weighted(columns, [rule])
    source = CalibrationFiles(data, method, columns, running, model, scheduler)
    refuse_overwriting(output, [*source.files().all_files(), model])
    settings = make_settings(alpha, rule=rule, **source.keywords(rule))
    calibration = source.calibrate(settings)
    if output is not None:
        calibration.save(output)
    if json:
        print_json(_summary(calibration))
        return
    print(_describe(calibration))
    if source.first_batch and (advice := advice_on(source.first_batch, settings)):
        print(f"\n{textwrap.fill(as_flags(advice), 80, break_on_hyphens=False)}")


def require_weighted(columns: CalibrationColumnFlags, rules: list[str]) -> None:
    if columns.keywords()["weights"] is not None and not {*takers("weights")} & {*rules}:
        raise InputError(Message("--weights needs --rule weighted; ", FOR_ROW_WEIGHTS))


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
        self.first_batch: Batch | None = None
        self.model: Ensemble | None = load_model(model, scheduler)
        if self.model and (method.logits or method.classes or method.score == "precomputed"):
            raise InputError(
                "the model gives probabilities of its own classes; drop --logits, --classes "
                "and --score precomputed"
            )

    def keywords(self, rule: str | None) -> dict[str, Any]:
        """Those of `calibrate`. Without a rule, the score is left open unless it was named."""
        keywords = self._method.keywords(self._default_score(rule)) | asdict(self._running)
        if rule is None and self._method.score is None:
            del keywords["score"]
        return keywords

    def _default_score(self, rule: str | None) -> str:
        """A model's best score is the best where sets must hold all the candidates."""
        narrowed = self._columns.keywords()["verified"] or self._method.cover != "truth"
        whole_sets = rule in RULES and RULES[rule].covers_candidates and not narrowed
        return self.model.best_score if self.model and whole_sets else "lac"

    def files(self, rule: str | None = None, **more: Any) -> InputFiles:
        """`more` are further keywords of the table, such as `extra` columns to pass on."""
        weighted = rule in takers("weights")
        table = partial(calibration_table, weighted=weighted, **self._method.table_keywords())
        return InputFiles(self._data, table, self.model, **self._columns.keywords() | more)

    def calibrate_one_of_many(self, alphas: Rates, rule: str, **options: Any) -> list[Calibration]:
        """Without the columns that only other rules take."""
        columns = self._columns.keywords()
        fields = {name: columns[role] for role, name in FIELD_OF.items() if columns[role]}
        unused = fields.keys() - keywords_for(rule, options | fields).keys()
        more: dict[str, Any] = {role: None for role, name in FIELD_OF.items() if name in unused}
        more["ignore"] = [*(columns["ignore"] or ()), *map(fields.get, unused)]
        options.setdefault("score", self._default_score(rule))
        return self._calibrate(
            self.files(rule, **more), make_settings(alphas, rule=rule, **options)
        )

    def calibrate(self, settings: Settings) -> Calibration:
        return self._calibrate(self.files(settings.rule.name), settings)[0]

    def _calibrate(self, files: InputFiles, settings: Settings) -> list[Calibration]:
        score = settings.goal.score.name
        if self._scheduler is not None:
            from partialcp.dask._calibrate import calibrate_files

            joined = files.joined()
            return calibrate_files(files.files, files.table, settings, self._scheduler, joined)
        if self.model is not None:
            return _calibrate_model(self.model, files, settings)
        return calibrate_stream(lambda: self._noting(files.calibration_batches(score)), settings)

    def _noting(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            self.first_batch = self.first_batch or batch
            yield batch


def _calibrate_model(model: Ensemble, files: InputFiles, settings: Settings) -> list[Calibration]:
    """Running the model again would cost far more than keeping a value per row."""
    from partialcp._training.seen import Overlap

    overlap = Overlap(model.seen)

    def batches() -> Iterator[Batch]:
        for rows in files.batches():
            if (calibrating := rows.annotated()).n_rows:
                overlap.add(calibrating.features())
            yield files.calibration_batch(rows, settings.goal.score.name)

    return [*map(overlap.judge, calibrate_once(batches(), settings))]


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
    return "\n".join(
        [*lines, textwrap.fill(text, 80, subsequent_indent=" " * 11, break_on_hyphens=False)]
    )
