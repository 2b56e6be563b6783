"""A job's answers as versioned JSON, described in docs/formats.md."""

from __future__ import annotations

import os

import numpy as np

from partialcp._errors import InputError
from partialcp._predict import sealed
from partialcp._verify.job import SKIPPED, UNASKED, Job

FORMAT = sealed.Format("partialcp.verification", 1, "verification", "restore the file")


def write(path: str | os.PathLike[str], job: Job) -> None:
    rows = np.flatnonzero(job.answers != UNASKED)
    answers = {"rows": rows.tolist(), "columns": job.answers[rows].tolist()}
    FORMAT.write(path, {"format": FORMAT.name, "version": 1, "job": job.identity(), **answers})


def read(path: str | os.PathLike[str], job: Job) -> None:
    """Records the file's answers in `job`, if it is the job that they were given in."""

    def record(data: bytes) -> None:
        state, ours = FORMAT.parse(data), job.identity()
        try:
            theirs = dict(state["job"])
            rows, columns = np.array([state["rows"], state["columns"]], np.int64)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise FORMAT.damaged(repr(error)) from None
        if changed := sorted(
            name for name in {*ours, *theirs} - {"data"} if ours.get(name) != theirs.get(name)
        ):
            then = ", ".join(f"{name} {theirs.get(name)}" for name in changed)
            raise InputError(f"this job had {then}; resume it with the same")
        if theirs.get("data") != ours["data"]:
            raise InputError("the data has changed since this job was saved; give the same rows")
        n_classes = job.sample.classes.count
        sound = (
            (rows >= 0) & (rows < len(job.answers)) & (columns >= SKIPPED) & (columns < n_classes)
        )
        if not sound.all():
            raise FORMAT.damaged("its answers do not match its rows")
        job.record(rows, columns)

    FORMAT.read(path, record)
