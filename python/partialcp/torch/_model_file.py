"""The saved model: safetensors, which loads without running code. See docs/formats.md."""

from __future__ import annotations

import copyreg
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from partialcp._atomic import opened, replacing, shown
from partialcp._errors import InputError
from partialcp._inputs.classes import Classes, as_names
from partialcp.torch._ensemble import Ensemble

FORMAT = "partialcp.model"
VERSION = 3


def save(ensemble: Ensemble, path: Path) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(to_bytes(ensemble))


def load(path: Path) -> Ensemble:
    try:
        with opened(path) as file:
            return from_bytes(file.read())
    except InputError as error:
        raise InputError(error.problem, place=shown(path)) from None


def to_bytes(ensemble: Ensemble) -> bytes:
    tensors = ensemble.state_dict() | {"seen": torch.tensor(ensemble.seen.view(np.int64))}
    description = {
        "features": [ensemble.features.count, ensemble.features.names],
        "classes": [ensemble.classes.count, ensemble.classes.names],
        "hidden": ensemble.hidden,
        "members": len(ensemble.members),
        "shallow_hidden": ensemble.shallow_hidden,
        "shallow_share": ensemble.shallow_share,
        "best_score": ensemble.best_score,
    }
    text = json.dumps(description)
    metadata = {"version": str(VERSION), "description": text, "sha256": _checksum(text, tensors)}
    return safetensors.torch.save(tensors, {"format": FORMAT, **metadata})


def from_bytes(data: bytes) -> Ensemble:
    try:
        tensors = safetensors.torch.load(data)
        metadata = json.loads(data[8:][: int.from_bytes(data[:8], "little")])["__metadata__"]
        ours = metadata["format"] == FORMAT
        newer = int(metadata["version"]) > VERSION
        if ours and not newer and metadata["sha256"] == _checksum(metadata["description"], tensors):
            return _ensemble(json.loads(metadata["description"]), tensors)
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError):
        ours = newer = False
    if ours and newer:
        raise InputError("a newer release saved this model; upgrade partialcp")
    raise InputError("this is not a whole saved model; restore the file, or train again")


def _ensemble(description: dict[str, Any], tensors: dict[str, Tensor]) -> Ensemble:
    features, classes = (
        Classes(count, names and as_names(names))
        for count, names in (description["features"], description["classes"])
    )
    shape = description["members"], description["hidden"], description.get("shallow_hidden")
    ensemble = Ensemble(features, classes, *shape)
    if "seen" in tensors:
        ensemble.seen = tensors.pop("seen").numpy().view(np.uint64)
    ensemble.companions = tensors.get("companions")
    ensemble.load_state_dict(tensors)
    ensemble.best_score = description["best_score"]
    ensemble.shallow_share = description.get("shallow_share", 0.0)
    return ensemble


def _checksum(description: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(description.encode())
    for name in sorted(tensors):
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()


# A pickle holds the file's bytes. Released pickles name `from_bytes` here, so it must stay.
copyreg.pickle(Ensemble, lambda ensemble: (from_bytes, (to_bytes(ensemble),)))
