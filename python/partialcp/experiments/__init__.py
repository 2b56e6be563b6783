"""The paper's data sets and contamination processes. `partialcp reproduce` runs its protocol."""

from partialcp.experiments._contamination import (
    instance_dependent_contamination,
    random_contamination,
)
from partialcp.experiments._datasets import Dataset, load_dataset

__all__ = ["Dataset", "instance_dependent_contamination", "load_dataset", "random_contamination"]
