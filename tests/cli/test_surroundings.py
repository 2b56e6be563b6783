"""The command's help, and a system that denies it something."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from partialcp._calibrate import tables
from tables import frame, output, refusal


@pytest.fixture(autouse=True)
def _table(folder):
    frame().to_csv("a.csv", index=False)


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("audit --error 0.3 --budget 50", "--group id"),
        ("gate", "--group id"),
        ("gate", "--sample-weight id"),
        ("verify", "--verified id"),
        ("verify", "--per-class"),
        ("verify", "--cover any"),
        ("verify", "--mu 0.5"),
    ],
)
def test_help_leaves_out_the_flags_that_are_always_refused(command, flag):
    assert refusal(f"{command} a.csv {flag}").startswith("error: ")
    name = flag.split()[0]
    assert name in output("calibrate --help").split()
    assert name not in output(f"{command} --help").split()


@pytest.mark.skipif(os.name != "posix", reason="it needs a POSIX shell")
def test_closed_streams():
    def ended(command):
        line = f'"$0" -m partialcp {command}'
        done = subprocess.run(["sh", "-c", line, sys.executable], capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    assert ended("calibrate a.csv --alpha 0.5 -o cal.json >&-") == (0, "")
    assert ended("predict cal.json a.csv >&-") == (
        2,
        "error: stdout is closed, so the sets need a file; add --output\n",
    )
    assert ended("predict cal.json a.csv --output sets.csv >&- 2>&-") == (0, "")
    assert len(Path("sets.csv").read_text("utf-8").splitlines()) == 81


@pytest.mark.parametrize(
    ("owner", "name", "error", "lacking"),
    [
        (threading.Thread, "start", RuntimeError("can't start new thread"), "another thread"),
        (tables, "total_batches", MemoryError(), "memory"),
    ],
)
def test_what_the_system_refuses_is_one_line(owner, name, error, lacking, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr(owner, name, fail)
    assert f"the system refused {lacking}" in refusal("calibrate a.csv")
