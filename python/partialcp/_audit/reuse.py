"""Prediction sets and a gate from an audit's sample, which is a uniform one of a fixed size."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from partialcp._aggregate.guesses import Guesser
from partialcp._audit.job import AuditJob
from partialcp._audit.sample import draw
from partialcp._calibrate.passes import calibrate_source, in_memory
from partialcp._calibrate.settings import KEYWORDS, make_settings
from partialcp._certify import accepted_sets
from partialcp._checks import Rate, Rates
from partialcp._errors import AssumptionError, InputError, Keyword, Message
from partialcp._gate.calibrate import gate_of, gate_settings
from partialcp._gate.cuts import PILOT_SHARE
from partialcp._gate.gate import Gate
from partialcp._inputs.batch import Batch
from partialcp._jobs.job import ANOTHER_MODEL
from partialcp._native import Array
from partialcp._predict.calibration import Calibration

#: The keywords of `calibrate` that suit true labels on rows that the job already holds.
_TAKEN = {"delta", "per_class", "class_groups", "p_values", "check", "threads"}
_TAKEN |= {name for name, about in KEYWORDS.items() if about.purpose == "Score"}
_UNSEEN = "sets and gates need rows that the model has not seen"


def calibrate_sample(
    job: AuditJob, alpha: Rate | Rates, options: dict[str, Any]
) -> Calibration | list[Calibration]:
    refused = options.keys() - _TAKEN
    if refused:
        problem = "a job calibrates on its own rows, with the expert's labels; drop "
        raise InputError(Message(problem, Keyword(min(refused))))
    settings = make_settings(alpha, **options, **_reading(job))
    calibrations = calibrate_source(in_memory(_labelled(job), settings), settings)
    return settings.as_asked([_on_true_labels(each, job, job.answers) for each in calibrations])


def gate_of_sample(job: AuditJob, error: Rate, delta: Rate) -> Gate:
    settings = gate_settings(error, delta, **_reading(job))
    rows = _labelled(job)
    answers = job.answers
    spare_doubts = job.sample.spare_doubts
    # The pilot must not change with the answers. So where the table has too few other rows, some
    # of the sample's join them, and their labels go unused.
    size = len(answers)
    n_lacking = min(math.ceil(size * PILOT_SHARE) - len(spare_doubts), size - 1)
    if n_lacking > 0:
        pilot = draw(job.design.seed, int(job.sample.data_hash, 16), size, n_lacking)
        guesser = Guesser(None, job.sample.logits, False, None)
        spare_doubts = np.append(spare_doubts, guesser.of_model(rows.proba.take(pilot))[1])
        tested = np.delete(np.arange(size), pilot)
        rows = Batch(rows.proba.take(tested), rows.candidates[tested])
        answers = answers[tested]
    gate = gate_of(in_memory(rows, settings), settings, spare_doubts)
    gate._calibration = _on_true_labels(gate._calibration, job, answers)
    return gate


def _reading(job: AuditJob) -> dict[str, Any]:
    return {"classes": job.classes.names, "logits": job.sample.logits, "unlabelled": "any"}


def _labelled(job: AuditJob) -> Batch:
    """Returns exactly the drawn rows. One without an answer counts as any class."""
    if job.sample.outputs is None:
        raise InputError(
            "a job's sets and gate need every class's probability, not TopK or votes alone"
        )
    if job.sample.was_trained_on:
        problem = f"the model trained on rows of this table, and {_UNSEEN}; audit held-out rows"
        raise AssumptionError(problem)
    if ANOTHER_MODEL in job.marks:
        raise AssumptionError(
            "this job holds answers that were given under another model, or to another job of an "
            f"earlier release. This model may have learnt from them, and {_UNSEEN}; audit "
            "held-out rows. If it never learnt from them, start a new job, and give it their "
            "sheets without the column 'ticket'"
        )
    if not (job.answers >= 0).any():
        raise InputError("no row of the sample has an answer yet; have the expert check it first")
    labels = accepted_sets(job.answers, job.answers >= 0, job.classes)
    return Batch(job.sample.outputs, labels)


def _on_true_labels(calibration: Calibration, job: AuditJob, answers: Array) -> Calibration:
    findings = calibration._findings._replace(
        verified_alone=True, verified=int((answers >= 0).sum())
    )
    return calibration._with(_classes=job.classes, _findings=findings)
