# The public names. `__init__.py` reads this file, and imports each name at its first use.

from ._aggregate.aggregate import aggregate
from ._aggregate.best_labels import BestLabels
from ._audit.audit import Audit
from ._calibrate.calibrate import calibrate
from ._calibrate.streams import Calibrator, calibrate_chunks
from ._certify import CertifiedLabels
from ._errors import AssumptionError, CalibrationWarning, InputError
from ._gate.calibrate import calibrate_gate
from ._gate.gate import Gate
from ._inputs.batch import Batch
from ._inputs.label_sets import LabelSets
from ._inputs.logprobs import from_logprobs
from ._inputs.top_k import TopK
from ._inputs.votes import Votes
from ._load import load
from ._measure.answers import GateEvaluation
from ._measure.compare import Comparison, compare
from ._measure.evaluate import Evaluation, evaluate
from ._measure.evaluation import Slice
from ._measure.report.build import Report, report
from ._predict.calibration import Calibration
from ._rules.guarantee import Guarantee
from ._verify.verification import Verification

__version__: str

__all__ = [
    "AssumptionError",
    "Audit",
    "Batch",
    "BestLabels",
    "Calibration",
    "CalibrationWarning",
    "Calibrator",
    "CertifiedLabels",
    "Comparison",
    "Evaluation",
    "Gate",
    "GateEvaluation",
    "Guarantee",
    "InputError",
    "LabelSets",
    "Report",
    "Slice",
    "TopK",
    "Verification",
    "Votes",
    "aggregate",
    "calibrate",
    "calibrate_chunks",
    "calibrate_gate",
    "compare",
    "evaluate",
    "from_logprobs",
    "load",
    "report",
]
