"""A finished calibration: prediction with it, and its saved file."""
