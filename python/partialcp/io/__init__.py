"""Tables and votes in files. The formats are described in docs/files.md."""

from partialcp.io._annotations import read_votes
from partialcp.io._table import Table, read_batches

__all__ = ["Table", "read_batches", "read_votes"]
