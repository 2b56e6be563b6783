"""Conformal prediction from partially labelled data.

Calibrate on candidate sets that hold the true label, and predict sets that cover it:

    calibration = partialcp.calibrate(proba, candidates, alpha=0.1)
    sets = calibration.predict(test_proba)
"""

from partialcp import _core
from partialcp._batch import Batch
from partialcp._calibrate import calibrate
from partialcp._calibration import Calibration, load
from partialcp._chunks import Calibrator, calibrate_chunks
from partialcp._compare import Comparison, compare
from partialcp._errors import AssumptionError, CalibrationWarning, InputError
from partialcp._evaluate import Evaluation, evaluate
from partialcp._guarantee import Guarantee
from partialcp._label_sets import LabelSets

__version__: str = _core.VERSION

__all__ = [
    "AssumptionError",
    "Batch",
    "Calibration",
    "CalibrationWarning",
    "Calibrator",
    "Comparison",
    "Evaluation",
    "Guarantee",
    "InputError",
    "LabelSets",
    "calibrate",
    "calibrate_chunks",
    "compare",
    "evaluate",
    "load",
]
