"""Dask arrays, data frames and files as partitions, which workers read."""

from partialcp._errors import require

require("dask", "dask")
