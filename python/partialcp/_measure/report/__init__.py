"""The report: one page on whether a calibration keeps its promise on some rows."""
