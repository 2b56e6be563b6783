import numpy as np
import pytest

import partialcp as pcp
from blobs import FEATURES, LABELS
from partialcp.torch._learner import Recipe, learn


def test_companions_are_the_rates_of_candidates_by_true_class():
    mask = np.eye(4, dtype=bool)[LABELS]
    mask[:, 3] |= (LABELS == 1) & (np.arange(600) % 2 == 0)
    model, _ = learn(FEATURES, pcp.LabelSets.from_mask(mask), Recipe("mlp", "proden", 10, 1, None))
    expected = np.array([mask[label == LABELS].mean(axis=0) for label in range(4)])
    assert model.companions.numpy() == pytest.approx(expected, abs=0.03)
