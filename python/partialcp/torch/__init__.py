"""Training from candidate sets in PyTorch, and calibration straight from a model.

A model maps a batch of features to one logit per class. A *membership model* returns a pair: those
logits, and logits of each class being a candidate, for `score="membership"`.
"""

from partialcp._errors import require

for _module in ("torch", "safetensors"):
    require(_module, "torch")

from partialcp.torch import _model_file  # noqa: E402, F401  (It makes models picklable.)
from partialcp.torch._inference import calibrate, predict, predict_proba  # noqa: E402
from partialcp.torch._losses import CCLoss, OptimisticLoss, ProdenLoss  # noqa: E402
from partialcp.torch._models import MLP, Linear  # noqa: E402
from partialcp.torch._run import History  # noqa: E402
from partialcp.torch._tables import load_model, train_table  # noqa: E402
from partialcp.torch._train import train  # noqa: E402

__all__ = [
    "MLP",
    "CCLoss",
    "History",
    "Linear",
    "OptimisticLoss",
    "ProdenLoss",
    "calibrate",
    "load_model",
    "predict",
    "predict_proba",
    "train",
    "train_table",
]
