"""Tables in files, read in batches. The formats are described in docs/files.md."""

from partialcp.io._read import read_batches

__all__ = ["read_batches"]
