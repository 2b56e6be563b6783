"""Four well-parted classes, to train on."""

import numpy as np

from partialcp.experiments import random_contamination

LABELS = np.random.default_rng(0).integers(4, size=600)
FEATURES = (4 * np.eye(4)[LABELS] + np.random.default_rng(1).normal(size=(600, 4))).astype("f4")
MASK = random_contamination(LABELS, 4, 0.3).to_mask()
NAMES = np.array(["owl", "cat", "eel", "ant"])
LISTS = [NAMES[row].tolist() for row in MASK]
