"""The start of an audit: its guesses are frozen, and its sample is drawn."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from partialcp import _core
from partialcp._aggregate.guesses import Guesser, Guesses
from partialcp._aggregate.rows import Passes
from partialcp._audit.plan import Design, plan
from partialcp._calibrate.settings import make_settings
from partialcp._errors import InputError
from partialcp._inputs.classes import Classes
from partialcp._inputs.ids import smallest_keys
from partialcp._inputs.matrix import Matrix
from partialcp._jobs.items import Items
from partialcp._jobs.job import Frozen, ModelTag, without_threshold
from partialcp._native import Array
from partialcp._rules.findings import Findings

# So many rows outside the sample, or as many as it has, choose a gate's cuts.
_SPARE_ROWS = 4000
_ARRAYS = ("positions", "guessed", "keys", "n_undrawn", "ceilings", "spare_doubts")
_SETTINGS = ("n_rows", "data_hash", "was_trained_on")
_READING = ("sum_tolerance", "n_tokens", "whole_tokens", "other_columns")


@dataclass
class Sample:
    """The drawn rows, and what is known of the table. Nothing here grows with the table."""

    #: By place: the row's position, rising, its guess, and its key in the order of doubt.
    positions: Array
    guessed: Array
    keys: Array
    #: How many other rows are surer than each drawn one, from the surest on; and then all of them.
    n_undrawn: Array
    ceilings: Array
    #: The model's outputs on the drawn rows. None for top-k outputs, and without a model.
    outputs: Matrix | None
    logits: bool
    #: The model's own doubts on some other random rows.
    spare_doubts: Array
    classes: Classes
    n_rows: int
    data_hash: str
    model_tag: str
    #: Krippendorff's alpha of the votes, or NaN.
    agreement: float
    #: Whether the model is known to have trained on some of the table.
    was_trained_on: bool = False


class _Digest:
    """Hashes the guesses and the ids of one pass, however its rows are batched."""

    def __init__(self) -> None:
        self.n_rows = self.guesses = self.ids = 0

    def add(self, part: Guesses) -> None:
        added = _core.digest_guesses(part.first_row, part.columns, part.doubts)
        self.guesses = (self.guesses + added) % 2**64
        self.ids = (self.ids + part.ids_hash) % 2**64
        self.n_rows += len(part.columns)


def draw(seed: int, digest: int, n_rows: int, size: int) -> Array:
    """Returns `size` random positions, rising. Saved audits depend on it: never change it.

    Other guesses have another `digest`, so a model that learnt one audit's rows meets new ones.
    """
    stream = int.from_bytes(hashlib.sha256(f"audit {seed} {digest}".encode()).digest()[:8], "big")
    rows, keys = smallest_keys(size, n_rows, stream)
    return np.sort(rows[np.argsort(keys)[:size]])


def start(
    passes: Passes, guesser: Guesser, design: Design, folder: Path | None = None
) -> tuple[Items, Sample]:
    """Makes two passes: to freeze the guesses, in memory or in a folder, and for the sample."""
    digest = _Digest()

    def frozen_rows() -> Iterator[pa.Table]:
        for part in passes():
            digest.add(part)
            keys = _core.order_keys(part.first_row, part.doubts)
            yield part.named_rows(guess=part.columns, key=keys)

    items = Items.of(frozen_rows(), folder)
    n_rows = digest.n_rows
    if not n_rows:
        raise InputError("there are no rows to audit; check the filter that gave them")
    size, ceilings = plan(design, n_rows)
    positions = draw(design.seed, digest.guesses, n_rows, size)
    larger = draw(design.seed, digest.guesses, n_rows, size + max(size, _SPARE_ROWS))
    spare = np.setdiff1d(larger, positions, assume_unique=True)
    drawn = items.take(positions, ["guess", "key"])
    keys = drawn["key"].to_numpy()

    second_digest = _Digest()
    model_tag = ModelTag()
    outputs = []
    spare_doubts = [np.zeros(0)]
    for part in passes():
        second_digest.add(part)
        if part.matrix is None:
            continue
        model_tag.add(part.matrix)
        reading = {name: getattr(part.matrix, name) for name in _READING}
        if part.matrix.indices is None:
            outputs.append(part.matrix.take(_within(part, positions)).dense())
            spare_rows = _within(part, spare)
            if len(spare_rows):
                spare_doubts.append(guesser.of_model(part.matrix.take(spare_rows))[1])
    if vars(second_digest) != vars(digest):
        raise InputError("the data changed while it was read; audit a copy that stays as it is")

    data = repr([*map(str, part.classes.labels), *vars(digest).values()])
    return items, Sample(
        positions=positions,
        guessed=drawn["guess"].to_numpy(),
        keys=keys,
        n_undrawn=_count_undrawn(items, np.sort(keys)),
        ceilings=ceilings,
        outputs=_as_matrix(np.concatenate(outputs), reading) if outputs else None,
        logits=guesser.logits,
        spare_doubts=np.concatenate(spare_doubts),
        classes=part.classes,
        n_rows=n_rows,
        data_hash=hashlib.sha256(data.encode()).hexdigest(),
        model_tag=str(model_tag),
        agreement=guesser.coincidences.alpha,
    )


def _within(part: Guesses, rising: Array) -> Array:
    """Returns those of some positions that lie in a part, counted from its start."""
    start, end = np.searchsorted(rising, [part.first_row, part.first_row + len(part.columns)])
    return rising[start:end] - part.first_row


def _count_undrawn(items: Items, rising_keys: Array) -> Array:
    n_surer = np.zeros(len(rising_keys), np.int64)
    n_rows = 0
    for part in items.parts(["key"]):
        n_surer += np.searchsorted(np.sort(part["key"].to_numpy()), rising_keys)
        n_rows += len(part)
    n_drawn = np.searchsorted(rising_keys, rising_keys)
    return np.append(n_surer - n_drawn, n_rows - len(rising_keys))


def _as_matrix(values: Array, reading: dict[str, Any]) -> Matrix:
    matrix = Matrix(np.ascontiguousarray(values), len(values), values.shape[1], **reading)
    return matrix._replace(other_columns=tuple(matrix.other_columns))


def freeze(sample: Sample, design: Design) -> Frozen:
    arrays = {name: getattr(sample, name) for name in _ARRAYS}
    arrays["agreement"] = np.array(sample.agreement)
    kept = {name: getattr(sample, name) for name in _SETTINGS}
    kept |= {"error": str(design.error), "delta": str(design.delta)}
    kept |= {"budget": design.budget, "seed": design.seed}
    if sample.outputs is not None:
        arrays["outputs"] = sample.outputs.dense()
        kept["reading"] = {name: getattr(sample.outputs, name) for name in _READING}
        kept["reading"]["other_columns"] = list(sample.outputs.other_columns)
    settings = make_settings(design.error, logits=sample.logits)
    return Frozen(without_threshold(settings, sample.classes, Findings(False)), kept, arrays)


def thaw(frozen: Frozen, model_tag: str) -> tuple[Sample, Design]:
    calibration, kept, arrays = frozen
    fields: dict[str, Any] = {name: arrays[name] for name in _ARRAYS}
    fields |= {name: kept[name] for name in _SETTINGS}
    sample = Sample(
        **fields,
        outputs=_as_matrix(arrays["outputs"], kept["reading"]) if "outputs" in arrays else None,
        logits=calibration._score.logits,
        classes=calibration._classes,
        model_tag=model_tag,
        agreement=float(arrays.get("agreement", np.nan)),
    )
    design = Design(Fraction(kept["error"]), Fraction(kept["delta"]), kept["budget"], kept["seed"])
    return sample, design
