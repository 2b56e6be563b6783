"""Opens whatever was saved: a calibration, a gate or a job's folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from partialcp._atomic import is_remote
from partialcp._gate.gate import parse_fitted
from partialcp._predict import saved


def load(path: str | os.PathLike[str]) -> Any:
    """Reads a saved `Calibration` or `Gate`, or the `Audit` or `Verification` in a folder.

    The first two predict the same, bit for bit. A job needs neither its data nor its keywords.

    Raises:
        InputError: If the file is damaged, or from a newer release.

    Examples:
        >>> calibration.save("cal.json")
        >>> partialcp.load("cal.json") == calibration
        True
    """
    if is_remote(path) or not Path(path).is_dir():
        return saved.FORMAT.read(path, parse_fitted)
    from partialcp._audit.audit import Audit
    from partialcp._jobs.folder import Folder
    from partialcp._verify.verification import Verification

    folder = Folder(path)
    kind: Any = Audit if folder.description["kind"] == "audit" else Verification
    job = kind.__new__(kind)
    job._open(folder)
    return job
