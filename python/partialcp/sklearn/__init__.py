"""A scikit-learn classifier that learns from candidate sets, and predicts sets."""

from partialcp._errors import require

require("sklearn", "sklearn")

from partialcp.sklearn._classifier import PartialLabelClassifier, neg_set_size  # noqa: E402

__all__ = ["PartialLabelClassifier", "neg_set_size"]
