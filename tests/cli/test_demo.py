from pathlib import Path

import pytest

from tables import result, run


def test_the_three_jobs_and_a_report(folder):
    found = result("demo --report report.html")
    alone, verified, true = found["verified"]
    assert verified["mean_size"] < 1.05 * true["mean_size"] < alone["mean_size"] / 2
    assert verified["coverage"] == pytest.approx(0.9, abs=0.015)
    every, *panels = found["votes"]
    for panel in panels:
        assert (panel["mean_size"] < every["mean_size"] / 2, panel["coverage"] > 0.9) == (
            True,
            True,
        )
    labels, sets, gate = found["certified"]
    assert (labels["unseen"] > 0.6, labels["error"] < 0.02) == (True, True)
    assert sets["coverage"] == pytest.approx(0.9, abs=0.015)
    assert (gate["unseen"] > 0.2, gate["error"] < 0.1) == (True, True)
    assert "pullover" in Path("report.html").read_text("utf-8")


def test_it_fits_one_screen_and_says_what_is_simulated(monkeypatch):
    monkeypatch.setattr("partialcp._cli._demo._SPLITS", 1)
    lines = run("demo").stdout.splitlines()
    assert (len(lines) <= 24, max(map(len, lines)) <= 80) == (True, True)
    assert "simulated" in " ".join(lines[:3])
    assert "debiased" in run("demo --rules").stdout
