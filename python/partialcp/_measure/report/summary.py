"""What a report says first."""

from __future__ import annotations

from typing import NamedTuple

from partialcp._measure import words
from partialcp._measure.report.shift import Shift
from partialcp._measure.report.study import Study


class Summary(NamedTuple):
    headline: str
    observation: str
    #: A sentence or two for each alarm beside that of the overall rate.
    findings: list[str]


def summary(found: Study) -> Summary:
    verdict, calibration = found.verdict, found.calibration
    observation = words.observation(verdict, calibration, found.tally, found.confidence)
    findings = words.low_slices(verdict)
    if found.shift and "shift" in alarms(found):
        findings.append(_shifted(found.shift))
    headline = words.headline(verdict, calibration)
    if findings and verdict.status != "short":
        count = f"{len(findings)} alarms" if len(findings) > 1 else "an alarm"
        headline += f", {'but' if verdict.status == 'agrees' else 'and'} raise {count}"
    return Summary(headline, observation, findings)


def alarms(found: Study) -> tuple[str, ...]:
    low = [
        kind for kind, own in found.verdict.tested.items() if kind != "overall" and own.low.any()
    ]
    shifted = found.shift is not None and found.shift.significant and not found.shift.expected
    return (*["promise"] * (found.verdict.status == "short"), *low, *["shift"] * shifted)


def _shifted(shift: Shift) -> str:
    rows = "reweighted calibration rows" if shift.reweighted else "calibration rows"
    doubt = "the weights may be wrong" if shift.reweighted else "the promise may not apply"
    sentences = [f"The model's outputs differ from those on the {rows}, so {doubt}."]
    if shift.distance_chance <= shift.level:
        sentences.append(f"Its confidence is off by {words.percent(shift.distance)} of the rows.")
    if shift.moved_chance <= shift.level:
        sentences.append(
            f"Its mix of classes is off by {words.percent(shift.moved)} of the rows, where chance "
            f"gives {words.percent(shift.moved_by_chance)}."
        )
    return " ".join(sentences)
