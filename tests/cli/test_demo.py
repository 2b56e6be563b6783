from pathlib import Path

import pytest

from tables import result


def test_it_leads_with_verified_rows_and_can_write_a_report(folder):
    alone, verified, true = result("demo --report report.html")["verified"]
    assert verified["mean_size"] < 1.05 * true["mean_size"] < alone["mean_size"] / 2
    assert verified["coverage"] == pytest.approx(0.9, abs=0.01)
    assert "pullover" in Path("report.html").read_text("utf-8")
