"""Telling the user when verified rows would give much smaller sets."""

from __future__ import annotations

from partialcp._calibrate.settings import Settings
from partialcp._errors import InputError, Message, Wording, collected_warnings
from partialcp._inputs.batch import Batch
from partialcp._verify.bounds import Ranges, spaced_rows
from partialcp._verify.reading import Reader


def advice(now: float, best: float) -> Message | None:
    """Suggests verifying, given the mean set sizes under `max` (`now`) and `min` (`best`)."""
    if now < max(1.5 * best, best + 0.5):
        return None
    return Message(
        f"Sets have about {now:.2f} labels. If an expert checks some 200 rows, they could shrink "
        f"towards {best:.2f}, with the same guarantee: see ",
        Wording("partialcp.Verification", "partialcp verify --help"),
        ".",
    )


def advice_on(batch: Batch, settings: Settings) -> Message | None:
    """Estimates the gain from one batch of the calibration rows."""
    rule = settings.rule
    if not rule.takes("verified") or rule.chosen_by or settings.verified_at_random:
        return None
    reader = Reader(batch, settings, 0)
    try:
        with collected_warnings():
            [part] = reader.parts()
    except InputError:
        return None  # These rows calibrated, but are of a kind that cannot be verified.
    if not len(rows := spaced_rows(part.matrix)):
        return None
    columns, codes = part.pilot_columns(rows), part.codes[rows]
    ranges = Ranges(columns["worst"], columns["best"], codes, columns.get("sample_weight"))
    bounds = ranges.bounds(len(reader.groups) or 1, settings)
    return advice(*bounds.mean_sizes(part.matrix.take(rows), codes, settings))
