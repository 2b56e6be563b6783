"""The saved calibration: versioned JSON, described in docs/formats.md.

Every version ever released must keep opening; tests/fixtures holds a file of each.
"""

from __future__ import annotations

import base64
import hashlib
import json
import math
import os
import re
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from partialcp._atomic import replacing
from partialcp._classes import Classes, Names, as_names
from partialcp._errors import InputError, brief
from partialcp._fitted import Fitted
from partialcp._native import Array
from partialcp._settings import as_count, as_flag, as_rate, parse_method, parse_score

FORMAT = "partialcp.calibration"
VERSION = 1
MAX_BYTES = 1 << 30


def write(path: str | os.PathLike[str], fitted: Fitted, drawn: int) -> None:
    for label in (*fitted.classes.labels, *(fitted.classes.columns or ()), *(fitted.groups or ())):
        if not (
            isinstance(label, str | int) or (isinstance(label, float) and math.isfinite(label))
        ):
            raise InputError(f"the label {brief(label)} cannot be saved; use text or numbers")
    too_large = InputError("a saved calibration is limited to 1 GiB; drop p_values=True")
    if sum(fits.nbytes for fits in fitted.references or ()) > MAX_BYTES:
        raise too_large
    state = to_state(fitted, drawn)
    text = json.dumps(state | {"sha256": _checksum(state)}, indent=2, ensure_ascii=False)
    if len(data := f"{text}\n".encode(errors="backslashreplace")) > MAX_BYTES:
        raise too_large
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def read(path: str | os.PathLike[str]) -> tuple[Fitted, int]:
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError("this is larger than any saved calibration (1 GiB); check the path")
        with path.open("rb") as file:
            return parse(file.read(MAX_BYTES))
    except InputError as error:
        raise InputError(error.problem, place=str(path)) from None


def parse(data: bytes) -> tuple[Fitted, int]:
    try:
        state = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise _damaged(f"it is not JSON: {error}") from None
    _check_version(state)
    if state.pop("sha256", None) != _checksum(state):
        raise _damaged("its contents do not match its checksum")
    return from_state(state)


def _damaged(reason: str) -> InputError:
    return InputError(
        f"this is not a whole saved calibration ({reason}); restore the file, or calibrate again"
    )


def _checksum(state: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()


def _check_version(state: Any) -> None:
    if not isinstance(state, dict) or state.get("format") != FORMAT:
        raise _damaged(f'it lacks "format": "{FORMAT}"')
    if type(version := state.get("version")) is not int or version < 1:
        raise _damaged(f"its version is {brief(version)}")
    if version > VERSION:
        raise InputError(
            f"this calibration has format version {version}, from a newer release, and this one "
            f"reads up to {VERSION}; upgrade partialcp"
        )


def to_state(fitted: Fitted, drawn: int) -> dict[str, Any]:
    method, score, classes = fitted.method, fitted.score, fitted.classes
    return {
        "format": FORMAT,
        "version": VERSION,
        "alpha": str(fitted.alpha),
        "rule": method.rule,
        "mu": None if method.mu is None else method.mu.hex(),
        "delta": method.delta and str(method.delta),
        "miss_rate": method.miss_rate and str(method.miss_rate),
        "per_class": method.per_class,
        "score": score.name,
        "logits": score.logits,
        "penalty": None if score.penalty is None else score.penalty.hex(),
        "k_reg": score.k_reg,
        "seed": None if score.seed is None else str(score.seed),
        "drawn": drawn,
        "precise": fitted.precise,
        "n_classes": classes.count,
        "classes": classes.names and list(classes.names),
        "columns": classes.columns and list(classes.columns),
        "groups": fitted.groups and list(fitted.groups),
        "rows": list(fitted.rows),
        "cuts": [[cut.hex() for cut in cuts] for cuts in fitted.cuts.tolist()],
        "fits": fitted.references and [*map(_encode_fits, fitted.references)],
    }


def from_state(state: dict[str, Any]) -> tuple[Fitted, int]:
    _check_version(state)
    try:
        return _fitted(state), as_count(state["drawn"], "drawn", 0)
    except KeyError as error:
        raise _damaged(f"it lacks {error}") from None
    except (ValueError, TypeError, OverflowError, ZeroDivisionError) as error:
        raise _damaged(str(error)) from None


def _fitted(state: dict[str, Any]) -> Fitted:
    def optional(key: str, convert: Any) -> Any:
        return None if state[key] is None else convert(state[key])

    alpha = as_rate(_fraction(state["alpha"]), "alpha")
    method = parse_method(
        state["rule"],
        optional("mu", float.fromhex),
        optional("delta", _fraction),
        optional("miss_rate", _fraction),
        state["per_class"],
        alpha,
    )
    penalty, seed = optional("penalty", float.fromhex), optional("seed", int)
    score = parse_score(state["score"], state["logits"], penalty, state["k_reg"], False, seed)
    count = as_count(state["n_classes"], "n_classes", 1)
    classes = Classes(count, optional("classes", as_names), optional("columns", as_names))
    groups: Names | None = optional("groups", as_names)
    rows = tuple(as_count(count, "rows", 1) for count in state["rows"])
    cuts = np.array([[*map(float.fromhex, cuts)] for cuts in state["cuts"]])
    references = optional("fits", lambda texts: [*map(_decode_fits, texts)])
    shape = (1 if groups is None else len(groups), count if method.per_class else 1)
    if cuts.shape != shape or len(rows) != shape[0] or np.isnan(cuts).any():
        raise ValueError("its thresholds do not match its groups and classes")
    if classes.columns is not None and len(classes.columns) != count:
        raise ValueError("its columns do not match its classes")
    if references is not None and tuple(map(len, references)) != rows:
        raise ValueError("its kept values do not match its rows")
    precise = as_flag(state["precise"], "precise")
    return Fitted(alpha, method, score, classes, precise, groups, rows, cuts, references)


def _fraction(text: str) -> Fraction:
    if not re.fullmatch(r"\d+/\d+", text):
        raise ValueError(f"{brief(text)} is not a fraction")
    return Fraction(text)


def _encode_fits(fits: Array) -> str:
    return base64.b64encode(fits.astype("<f8").tobytes()).decode()


def _decode_fits(text: str) -> Array:
    fits = np.frombuffer(base64.b64decode(text, validate=True), "<f8").astype(np.float64)
    if np.isnan(fits).any() or (fits[1:] < fits[:-1]).any():
        raise ValueError("its kept values are out of order")
    return fits
