"""The state of a training run, saved after each epoch. It loads without running any code."""

from __future__ import annotations

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from partialcp._atomic import opened, replacing, shown
from partialcp._errors import InputError

FORMAT = "partialcp.checkpoint"
VERSION = 2


def save(path: Path, run: dict[str, Any], state: dict[str, Any]) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        torch.save({"format": FORMAT, "version": VERSION, "run": run, "state": state}, file)


def load(path: Path, run: dict[str, Any]) -> dict[str, Any]:
    """The saved state, if it belongs to the run that `run` describes."""

    def refusal(problem: str) -> InputError:
        return InputError(f"{problem}; delete it, or name another", place=shown(path))

    try:
        with opened(path) as file:
            saved = torch.load(file, map_location="cpu", weights_only=True)
    except (PermissionError, IsADirectoryError):
        raise
    except pickle.UnpicklingError as error:
        if zipfile.is_zipfile(path):
            raise InputError(
                "this holds more than tensors and plain values, such as NumPy values in the "
                "model's state; allow their types with torch.serialization.add_safe_globals",
                place=shown(path),
            ) from error
        saved = None
    except (RuntimeError, EOFError, OSError, ValueError, LookupError):
        saved = None
    if not isinstance(saved, dict) or saved.get("format") != FORMAT:
        raise refusal("this is not a whole partialcp checkpoint")
    if saved["version"] > VERSION:
        raise InputError("a newer release wrote this; upgrade partialcp", place=shown(path))
    changed = [name for name, value in saved["run"].items() if run.get(name) != value]
    if changed:
        raise refusal(f"this checkpoint is of a run with other {', '.join(changed)}")
    return dict(saved["state"])
