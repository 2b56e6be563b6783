"""From keywords and a source of rows to calibrations."""
