"""`partialcp calibrate`."""

from __future__ import annotations

import copy
import textwrap
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from partialcp._calibrate.passes import Source, calibrate_source
from partialcp._calibrate.settings import Settings, make_settings
from partialcp._calibrate.sources import in_chunks, seen_once
from partialcp._checks import Rates
from partialcp._cli._command import (
    Option,
    as_flags,
    guarantee_lines,
    print_json,
    refuse_overwriting,
)
from partialcp._cli._input import InputFiles, load_model
from partialcp._cli._options import (
    Alpha,
    CalibrationColumnFlags,
    Data,
    Json,
    MethodFlags,
    Model,
    RunFlags,
    Scheduler,
    TrueLabels,
)
from partialcp._errors import AssumptionError, InputError, Message, collected_warnings
from partialcp._inputs.batch import Batch
from partialcp._inputs.join import Joined
from partialcp._inputs.matrix import as_matrix
from partialcp._inputs.votes import Votes
from partialcp._predict.calibration import Calibration
from partialcp._rules import RULES, keywords_for, make_rule, takers
from partialcp.io._batch import FOR_ROW_WEIGHTS
from partialcp.io._layout import FIELD_OF
from partialcp.io._table import calibration_table

_SHOWN_THRESHOLDS = 20
_SAMPLED_ROWS = 20_000


def calibrate(
    data: Data,
    *,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Where to save it, as JSON.")
    ] = None,
    alpha: Alpha = 0.1,
    rule: Annotated[
        str, Option(metavar="NAME", help=f"How candidates set the threshold: {', '.join(RULES)}.")
    ] = "max",
    truth: TrueLabels = None,
    method: MethodFlags,
    columns: CalibrationColumnFlags,
    model: Model = None,
    scheduler: Scheduler = None,
    running: RunFlags,
    json: Json = False,
) -> None:
    """Find the threshold from probabilities and candidates or votes.

    A table has a column per class, or a list column `proba`, and a column `candidates` with lists
    or text such as cat|dog. With a column `group`, each group is calibrated apart.

    \b
    Examples:
      partialcp calibrate cal.csv --alpha 0.1 -o cal.json
      partialcp calibrate cal.parquet --annotations answers.csv \\
          --annotator worker --rule consensus -o cal.json
      partialcp calibrate answers.jsonl --logprobs top_logprobs --classes A,B,C
      partialcp calibrate features.csv --model model.safetensors -o cal.json
    """
    require_weighted(columns, [rule])
    source = CalibrationFiles(data, method, columns, running, model, scheduler, truth)
    refuse_overwriting(output, [*source.files().all_files(), model])
    settings = make_settings(alpha, rule=rule, **source.keywords(rule))
    calibration = source.calibrate(settings)
    if output is not None:
        calibration.save(output)
    if json:
        print_json(_summary(calibration))
        return
    print(_describe(calibration))
    if source.first_batch:
        from partialcp._verify.gain import advice_on

        for advise in (_panel_advice, advice_on):
            if advice := advise(source.first_batch, settings):
                print(f"\n{textwrap.fill(as_flags(advice), 80, break_on_hyphens=False)}")


def _panel_advice(batch: Batch, settings: Settings) -> str | None:
    """Given votes, says what the rules that follow the annotators give on some of the rows."""
    given = batch.candidates
    votes, rows = (given.by_row(), given.rows) if isinstance(given, Joined) else (given, None)
    if not isinstance(votes, Votes) or settings.rule.promised == "panel":
        return None
    rows = np.arange(len(votes)) if rows is None else rows
    rows = rows[:: 1 + len(rows) // _SAMPLED_ROWS]
    # A copy forgets its whole table, so the annotators' model is fitted on the sample alone.
    proba, votes, sizes = as_matrix(batch.proba).take(rows), copy.copy(votes[rows]), []
    try:
        for name in ("majority", "consensus"):
            with collected_warnings():
                panel = replace(settings, rule=make_rule(name), verified_at_random=False)
                [calibration] = calibrate_source(seen_once([Batch(proba, votes)], panel), panel)
            sizes.append(f"{calibration.predict(proba).sizes.mean():.2f} with --rule {name}")
    except (InputError, AssumptionError):
        return None  # These rows calibrated, but do not suit a panel.
    return (
        f"On {len(rows):,} of these rows, the mean set size is {' and '.join(sizes)}. Those rules "
        "promise less: sets hold the label that the annotators choose together."
    )


def require_weighted(columns: CalibrationColumnFlags, rules: list[str]) -> None:
    if asdict(columns)["weights"] is not None and not {*takers("weights")} & {*rules}:
        raise InputError(Message("--weights needs --rule weighted; ", FOR_ROW_WEIGHTS))


class CalibrationFiles:
    """Calibrates on the files, with the flags, that a command was given."""

    def __init__(
        self,
        data: list[str],
        method: MethodFlags,
        columns: CalibrationColumnFlags,
        running: RunFlags,
        model: Path | None,
        scheduler: str | None,
        truth: list[str] | None = None,
    ) -> None:
        self._data, self._method, self._columns = data, method, columns
        self._running, self._scheduler = running, scheduler
        self._truth = truth
        self.first_batch: Batch | None = None
        if truth and scheduler:
            raise InputError("--truth is joined on this machine; drop it or --scheduler")
        if truth and asdict(columns)["verified"]:
            raise InputError("--truth and --verified both give true labels; drop one")
        self.model = load_model(model, scheduler)
        if self.model and (method.logits or method.classes or method.score == "precomputed"):
            raise InputError(
                "the model gives probabilities of its own classes; drop --logits, --classes "
                "and --score precomputed"
            )

    def verified_at_random(self) -> bool:
        """Whether the flag says so, or --truth labels only some of the rows."""
        if not self._truth:
            return bool(self._method.verified_at_random)
        return self.files().has_partial_truth()

    def keywords(self, rule: str | None) -> dict[str, Any]:
        """The keywords of `calibrate`. Without a rule, the score is left out unless it is named."""
        keywords = self._method.keywords(self._default_score(rule), self._columns.encoding)
        if rule is None and self._method.score is None:
            del keywords["score"]
        keywords["verified_at_random"] = self.verified_at_random()
        return keywords | asdict(self._running)

    def _default_score(self, rule: str | None) -> str:
        """A model's best score is the best where sets must hold all the candidates."""
        narrowed = self._truth or self._method.verified_at_random or self._method.cover != "truth"
        whole_sets = rule in RULES and RULES[rule].promised == "candidates" and not narrowed
        return self.model.best_score if self.model and whole_sets else "lac"

    def files(self, **more: Any) -> InputFiles:
        """`more` are further keywords of the table, such as `extra` columns to pass on."""
        table = partial(calibration_table, **self._method.table_keywords())
        columns = self._columns.keywords(self._truth) | more
        columns["also_read"] += [self._method.class_groups]
        return InputFiles(self._data, table, self.model, **columns)

    def calibrate_one_of_many(self, alphas: Rates, rule: str, **options: Any) -> list[Calibration]:
        """Calibrates with one rule, without the columns that only other rules take."""
        columns = asdict(self._columns)
        fields = {name: columns[role] for role, name in FIELD_OF.items() if columns[role]}
        unused = fields.keys() - keywords_for(rule, options | fields).keys()
        more: dict[str, Any] = {role: None for role, name in FIELD_OF.items() if name in unused}
        more["ignore"] = [*(columns["ignore"] or ()), *map(fields.get, unused)]
        options.setdefault("score", self._default_score(rule))
        settings = make_settings(alphas, rule=rule, **options)
        return calibrate_source(self.source(self.files(**more), settings), settings)

    def calibrate(self, settings: Settings) -> Calibration:
        return calibrate_source(self.source(self.files(), settings), settings)[0]

    def source(self, files: InputFiles, settings: Settings) -> Source:
        needs_ids = settings.goal.score.seed is not None
        if (files.annotations or self._truth) and not needs_ids:
            files.skip("ids")  # The join has read and checked them.
        if self._scheduler is not None:
            from partialcp.dask._calibrate import on_cluster

            return on_cluster(files, settings, self._scheduler)

        def one_pass() -> Iterator[Batch]:
            for batch in files.unseen_batches(settings.goal.score.name):
                self.first_batch = self.first_batch or batch
                yield batch

        # Running a model again would cost far more than keeping a value per row.
        return seen_once(one_pass(), settings) if self.model else in_chunks(one_pass, settings)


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
    return "\n".join([*lines, guarantee_lines(calibration.guarantee)])
