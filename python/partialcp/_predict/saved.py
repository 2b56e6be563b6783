"""The saved calibration: versioned JSON, described in docs/formats.md.

Every version ever released must keep opening; tests/fixtures holds a file of each.
"""

from __future__ import annotations

import base64
import math
import os
import re
from fractions import Fraction
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from partialcp._checks import as_count, as_flag, as_rate
from partialcp._errors import InputError, brief
from partialcp._inputs.classes import Classes, Names, as_names
from partialcp._native import Array
from partialcp._predict import sealed
from partialcp._rules import make_rule
from partialcp._rules.findings import Findings
from partialcp._scores import make_score

if TYPE_CHECKING:
    from partialcp._predict.calibration import Calibration

FORMAT = sealed.Format(
    "partialcp.calibration",
    4,
    "calibration",
    "restore the file, or calibrate again",
    "give the file that calibrate or gate saved, and after it the table of the model's outputs",
)


def write(path: str | os.PathLike[str], calibration: Calibration) -> None:
    require_savable(calibration)
    FORMAT.write(path, to_state(calibration))


def require_savable(calibration: Calibration) -> None:
    """Refuses labels that JSON cannot hold, and more kept values than a file may."""
    classes = calibration._classes
    pairs = calibration._rule.class_groups
    for label in chain(
        classes.labels, classes.columns or (), calibration._groups or (), *pairs or ()
    ):
        if not (
            isinstance(label, str | int) or (isinstance(label, float) and math.isfinite(label))
        ):
            raise InputError(f"the label {brief(label)} cannot be saved; use text or numbers")
    if (
        sum(conformities.nbytes for conformities in calibration._references or ()) * 4 // 3
        > sealed.MAX_BYTES
    ):
        raise InputError("a saved calibration is limited to 1 GiB; drop p_values=True")


def to_state(calibration: Calibration) -> dict[str, Any]:
    keywords = calibration._rule.keywords()
    score = calibration._score
    classes = calibration._classes
    found = calibration._findings
    pairs = keywords.get("class_groups")
    findings = found._asdict() | {"effective_rows": _encode_number(found.effective_rows)}
    return {
        "format": FORMAT.name,
        "version": FORMAT.version,
        "alpha": str(calibration._alpha),
        "rule": calibration._rule.name,
        **{n: _encode_number(keywords.get(n)) for n in ("mu", "delta", "miss_rate", "max_weight")},
        "per_class": keywords.get("per_class", False),
        "class_groups": pairs and list(map(list, pairs)),
        "cover": keywords.get("cover"),
        "score": score.name,
        "logits": score.logits,
        "penalty": _encode_number(score.penalty),
        "k_reg": score.k_reg,
        "seed": None if score.seed is None else str(score.seed),
        "precise": findings.pop("precise"),
        "findings": {n: v for n, v in findings.items() if v != Findings._field_defaults[n]},
        "n_classes": classes.count,
        "classes": classes.names and list(classes.names),
        "columns": classes.columns and list(classes.columns),
        "groups": calibration._groups and list(calibration._groups),
        "rows": list(calibration._rows),
        "cuts": [
            [min_conformity.hex() for min_conformity in min_conformities]
            for min_conformities in calibration._min_conformities.tolist()
        ],
        "fits": calibration._references
        and list(map(_encode_conformities, calibration._references)),
    }


def identity(calibration: Calibration) -> dict[str, Any]:
    """Returns what equal calibrations share."""
    found = calibration._findings
    # How the rows were come by is no part of it.
    findings = Findings(
        found.precise, found.top_k, broken=found.broken, effective_rows=found.effective_rows
    )
    return to_state(calibration._with(_findings=findings))


def from_state(state: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields of a `Calibration`."""
    FORMAT.check_version(state)
    try:
        return _fields(state)
    except KeyError as error:
        raise FORMAT.damaged(f"it lacks {error}") from None
    except (ValueError, TypeError, OverflowError, ZeroDivisionError) as error:
        raise FORMAT.damaged(str(error)) from None


def _fields(state: dict[str, Any]) -> dict[str, Any]:
    if state["version"] == 1:
        state = state | {"cover": None, "max_weight": None, "findings": {}}
    if state["version"] < 3:
        state = state | {"class_groups": None}
    if state["version"] < 4 and "n_tokens" in state["findings"]:
        state = state | {"findings": state["findings"] | {"whole_tokens": True}}

    def optional(key: str, convert: Any) -> Any:
        return None if state[key] is None else convert(state[key])

    alpha = as_rate(_fraction(state["alpha"]), "alpha")
    rule = make_rule(
        state["rule"],
        mu=optional("mu", float.fromhex),
        delta=optional("delta", _fraction),
        miss_rate=optional("miss_rate", _fraction),
        per_class=as_flag(state["per_class"], "per_class") or None,
        class_groups=optional("class_groups", dict),
        cover=state["cover"],
        max_weight=optional("max_weight", float.fromhex),
    )
    penalty = optional("penalty", float.fromhex)
    seed = optional("seed", int)
    score = make_score(state["score"], state["logits"], penalty, state["k_reg"], False, seed)
    count = as_count(state["n_classes"], "n_classes", 1)
    classes = Classes(count, optional("classes", as_names), optional("columns", as_names))
    groups: Names | None = optional("groups", as_names)
    rows = tuple(as_count(count, "rows", 1) for count in state["rows"])
    min_conformities = np.array(
        [list(map(float.fromhex, min_conformities)) for min_conformities in state["cuts"]]
    )
    references = optional("fits", lambda texts: list(map(_decode_conformities, texts)))
    shape = (1 if groups is None else len(groups), count if rule.grouping(classes) else 1)
    if min_conformities.shape != shape or len(rows) != shape[0] or np.isnan(min_conformities).any():
        raise ValueError("its thresholds do not match its groups and classes")
    if classes.columns is not None and len(classes.columns) != count:
        raise ValueError("its columns do not match its classes")
    if references is not None and tuple(map(len, references)) != rows:
        raise ValueError("its kept values do not match its rows")
    findings = _findings(state["precise"], **state["findings"])
    return {
        "_alpha": alpha,
        "_rule": rule,
        "_score": score,
        "_classes": classes,
        "_findings": findings,
        "_groups": groups,
        "_rows": rows,
        "_min_conformities": min_conformities,
        "_references": references,
    }


def _findings(
    precise: Any,
    top_k: Any = None,
    verified_alone: Any = False,
    broken: Any = (),
    effective_rows: Any = None,
    votes: Any = False,
    whole_tokens: Any = False,
    other_columns: Any = (),
    annotators_model: Any = None,
    **counts: Any,
) -> Findings:
    return Findings(
        precise=as_flag(precise, "precise"),
        top_k=None if top_k is None else as_count(top_k, "top_k", 1),
        verified_alone=as_flag(verified_alone, "verified_alone"),
        votes=as_flag(votes, "votes"),
        whole_tokens=as_flag(whole_tokens, "whole_tokens"),
        other_columns=tuple(map(str, other_columns)),
        annotators_model=None if annotators_model is None else str(annotators_model),
        broken=tuple(map(str, broken)),
        effective_rows=None if effective_rows is None else float.fromhex(effective_rows),
        **{name: as_count(count, name, 0) for name, count in counts.items()},
    )


def _encode_number(number: float | Fraction | None) -> str | None:
    return None if number is None else number.hex() if isinstance(number, float) else str(number)


def _fraction(text: str) -> Fraction:
    if not re.fullmatch(r"\d+/\d+", text):
        raise ValueError(f"{brief(text)} is not a fraction")
    return Fraction(text)


def _encode_conformities(conformities: Array) -> str:
    return base64.b64encode(conformities.astype("<f8").tobytes()).decode()


def _decode_conformities(text: str) -> Array:
    conformities = np.frombuffer(base64.b64decode(text, validate=True), "<f8").astype(np.float64)
    if np.isnan(conformities).any() or (conformities[1:] < conformities[:-1]).any():
        raise ValueError("its kept values are out of order")
    return conformities
