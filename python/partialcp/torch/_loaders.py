"""Batches from whatever holds the rows, and checks that a loader gives each row once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sized
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
)

from partialcp._checks import as_count
from partialcp._errors import AssumptionError, InputError
from partialcp.torch._calling import CANDIDATE_KEYS
from partialcp.torch._data import Features, candidates_of, features_of


def feature_batches(data: Any, batch_size: int) -> Iterator[Any]:
    """Yields every row's features, in order."""
    batch_size = as_count(batch_size, "batch_size", 1)
    if isinstance(data, IterableDataset):
        data = DataLoader(data, batch_size)
    if isinstance(data, DataLoader):
        _check_loader(data, in_order=True)
    dicts = isinstance(data, list) and data and isinstance(features_of(data[0]), Mapping)
    if dicts or isinstance(data, DataLoader | Iterator):
        return map(features_of, data)
    features = Features(data)
    batches = torch.split(torch.arange(features.n_rows), batch_size)
    return (features[rows] for rows in batches if len(rows))


def labelled_batches(loader: Any) -> Iterator[tuple[Any, Any]]:
    """Yields pairs of features and candidates."""
    if isinstance(loader, DataLoader):
        _check_loader(loader, in_order=False)
    for batch in [loader] if isinstance(loader, Mapping) else loader:
        candidates = candidates_of(batch)
        if candidates is None:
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


def _check_loader(loader: Any, in_order: bool) -> None:
    """Refuses a `DataLoader` that is not known to give each row once, and in order if asked."""
    sampler = loader.sampler if loader.batch_sampler is None else loader.batch_sampler
    if type(sampler) is BatchSampler:
        size = sampler.batch_size
        drops = sampler.drop_last
        sampler = sampler.sampler
        if drops and (not isinstance(sampler, Sized) or len(sampler) % size):
            raise InputError("the loader leaves out its last rows; use one with drop_last=False")
    if isinstance(loader.dataset, IterableDataset):
        if loader.num_workers > 1:
            raise InputError(
                "several workers may repeat or interleave an IterableDataset's rows; use "
                "num_workers=0, or pass iter(loader) if you know that they do not"
            )
    elif in_order:
        racing = loader.num_workers > 1 and not getattr(loader, "in_order", True)
        if racing or not _keeps_order(sampler, len(loader.dataset)):
            raise InputError(
                "the loader shuffles or selects rows, or may, so the results could not be paired "
                "with them; use one with shuffle=False and no sampler, or pass its dataset"
            )
    elif not _draws_each_row_once(sampler, len(loader.dataset)):
        raise AssumptionError(
            "the loader's sampler repeats rows or favours some, so they are no fair sample; use "
            "a loader without it, on a Subset if only some rows are to calibrate"
        )


def _keeps_order(sampler: Any, n_rows: int) -> bool:
    """Trusts only samplers without chance: one draw of any other could be in order by luck."""
    unshuffled = type(sampler) is DistributedSampler and not sampler.shuffle
    fixed = unshuffled or type(sampler) in (SequentialSampler, range, list, tuple)
    return fixed and _drawn_rows(sampler, n_rows) == list(range(n_rows))


def _draws_each_row_once(sampler: Any, n_rows: int) -> bool:
    if isinstance(sampler, Iterator) or getattr(sampler, "replacement", False):
        return False
    rows = _drawn_rows(sampler, n_rows)
    # These leave out rows by chance, or are the user's own split.
    subset = type(sampler) in (RandomSampler, SubsetRandomSampler, range, list, tuple)
    return len(set(rows)) == len(rows) and (subset or len(rows) == n_rows)


def _drawn_rows(sampler: Any, n_rows: int) -> list[Any]:
    """Returns the rows of one pass, and at most one too many: a sampler may be endless."""
    with torch.random.fork_rng(devices=[]):
        batches = ([each] if isinstance(each, int) else np.ravel(each) for each in sampler)
        return list(islice(chain.from_iterable(batches), n_rows + 1))
