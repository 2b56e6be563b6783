"""Which rows an expert should check, and the calibration on their answers."""
