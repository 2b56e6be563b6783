"""The paper's data sets, contamination processes and protocol."""

from partialcp.experiments._contamination import (
    instance_dependent_contamination,
    random_contamination,
)
from partialcp.experiments._datasets import Dataset, load_dataset
from partialcp.experiments._reproduce import Outcome, plot, reproduce

__all__ = [
    "Dataset",
    "Outcome",
    "instance_dependent_contamination",
    "load_dataset",
    "plot",
    "random_contamination",
    "reproduce",
]
