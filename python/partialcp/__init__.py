"""Conformal prediction from partially labelled data.

Calibrate on candidate sets that hold the true label, and predict sets that cover it:

    calibration = partialcp.calibrate(proba, candidates, alpha=0.1)
    sets = calibration.predict(test_proba)
"""

from partialcp import _core
from partialcp._calibrate.arrays import calibrate
from partialcp._calibrate.streams import Calibrator, calibrate_chunks
from partialcp._errors import AssumptionError, CalibrationWarning, InputError
from partialcp._inputs.batch import Batch
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.top_k import TopK
from partialcp._inputs.votes import Votes
from partialcp._measure.compare import Comparison, compare
from partialcp._measure.evaluate import Evaluation, evaluate
from partialcp._measure.evaluation import Slice
from partialcp._measure.report.build import Report, report
from partialcp._predict.calibration import Calibration, load
from partialcp._rules.guarantee import Guarantee
from partialcp._verify.verification import Verification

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
    "Report",
    "Slice",
    "TopK",
    "Verification",
    "Votes",
    "calibrate",
    "calibrate_chunks",
    "compare",
    "evaluate",
    "load",
    "report",
]
