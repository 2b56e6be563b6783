"""Batches from whatever holds the rows, and what a loader's settings do to them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sized
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import (
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from partialcp._checks import as_count
from partialcp._errors import InputError
from partialcp.torch._calling import CANDIDATE_KEYS
from partialcp.torch._data import Features, candidates_of, features_of


def feature_batches(data: Any, batch_size: int) -> Iterator[Any]:
    """Every row's features, in order."""
    batch_size = as_count(batch_size, "batch_size", 1)
    if isinstance(data, IterableDataset):
        data = DataLoader(data, batch_size)
    if isinstance(data, DataLoader):
        _require_every_row_in_order(data)
    dicts = isinstance(data, list) and data and isinstance(features_of(data[0]), Mapping)
    if dicts or isinstance(data, DataLoader | Iterator):
        return map(features_of, data)
    features = Features(data)
    batches = torch.split(torch.arange(features.n_rows), batch_size)
    return (features[rows] for rows in batches if len(rows))


def labelled_batches(loader: Any) -> Iterator[tuple[Any, Any]]:
    """Pairs of features and candidates."""
    for batch in [loader] if isinstance(loader, Mapping) else loader:
        if (candidates := candidates_of(batch)) is None:
            raise InputError(
                "the loader must yield pairs (features, candidates), or dicts with one of the "
                f"keys {', '.join(CANDIDATE_KEYS)}"
            )
        yield features_of(batch), candidates


def refuse_transposed(candidates: Any, n_rows: int) -> None:
    def spans_the_batch(part: Any) -> bool:
        if isinstance(part, tuple):
            return len(part) == n_rows and isinstance(part[0], str)
        return isinstance(part, Tensor) and part.shape == (n_rows,)

    if isinstance(candidates, list) and all(map(spans_the_batch, candidates)):
        raise InputError(
            "the default collate_fn transposes lists of labels; let the Dataset give a row of a "
            "mask, or collate the lists into a LabelSets"
        )


def resamples(loader: Any) -> bool:
    """Whether the loader repeats rows or favours some, so that they are no fair sample."""
    return isinstance(loader, DataLoader) and any(
        isinstance(sampler, WeightedRandomSampler)
        or (
            isinstance(sampler, RandomSampler)
            and (sampler.replacement or len(sampler) > len(sampler.data_source))
        )
        for sampler in _samplers(loader)
    )


def _samplers(loader: DataLoader[Any]) -> Iterator[Any]:
    """The loader's sampler, and each that it wraps."""
    sampler: Any = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    while sampler is not None:
        yield sampler
        sampler = getattr(sampler, "sampler", None)


def _require_every_row_in_order(loader: DataLoader[Any]) -> None:
    racing = loader.num_workers > 1 and not getattr(loader, "in_order", True)
    for sampler in _samplers(loader):
        shuffles = isinstance(sampler, RandomSampler | SubsetRandomSampler | WeightedRandomSampler)
        if racing or shuffles or (isinstance(sampler, DistributedSampler) and sampler.shuffle):
            raise InputError(
                "the loader shuffles, so the results could not be paired with their rows; "
                "use one with shuffle=False, or pass its dataset"
            )
        if getattr(sampler, "drop_last", False) and not _divides_evenly(sampler):
            raise InputError(
                "the loader leaves out its last rows; use one with drop_last=False, "
                "or pass its dataset"
            )


def _divides_evenly(batch_sampler: Any) -> bool:
    rows = getattr(batch_sampler, "sampler", None)
    return isinstance(rows, Sized) and len(rows) % batch_sampler.batch_size == 0
