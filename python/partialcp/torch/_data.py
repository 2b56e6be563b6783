"""Features and candidates as tensors, a batch at a time."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Mapping, Sized
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset, IterableDataset, TensorDataset, default_collate

from partialcp._errors import InputError
from partialcp._inputs.arrays import as_array, as_floats, frame_columns, is_sparse, unwrapped
from partialcp._inputs.matrix import as_matrix
from partialcp._inputs.seen import row_keys
from partialcp._native import Array
from partialcp._training.targets import Targets, require_members
from partialcp.torch._calling import CANDIDATE_KEYS

_DIGEST_ROWS = 256
#: The `row_keys` of each model's last training. They are kept apart, so that it saves as before.
TRAINED_ON: WeakKeyDictionary[torch.nn.Module, Array] = WeakKeyDictionary()


class CandidateRows(nn.Module):
    """Ragged candidates that move between devices with their owner."""

    indices: Tensor
    offsets: Tensor
    log_votes: Tensor

    def __init__(self, targets: Targets) -> None:
        super().__init__()
        sets, votes = targets
        require_members(sets.sizes)
        self._n_classes = sets.n_classes
        self._open_ended = sets._open_ended
        indices, offsets = sets.to_offsets()
        self.register_buffer("indices", torch.tensor(indices), persistent=False)
        self.register_buffer("offsets", torch.tensor(offsets), persistent=False)
        if votes is not None:
            self.register_buffer("log_votes", torch.tensor(votes).float().log(), persistent=False)

    def check_batch(self, logits: Tensor, rows: Tensor) -> None:
        n_rows = len(self.offsets) - 1
        if rows.shape != logits.shape[:1] or rows.dtype not in (torch.int32, torch.int64):
            raise InputError("pass each row's index in the training set, not its candidates")
        if ((rows < 0) | (rows >= n_rows)).any():
            raise InputError(f"a row index is not from 0 to {n_rows - 1}; pass all the candidates")
        spare = logits.shape[-1] - self._n_classes
        if logits.ndim != 2 or spare < 0 or (spare and not self._open_ended):
            raise InputError(
                f"logits have shape {tuple(logits.shape)}; give one column for each of the "
                f"{self._n_classes} classes"
            )

    def locate(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each candidate of `rows`: its row in the batch, its label, and its place in all."""
        starts = self.offsets[rows]
        sizes = self.offsets[rows + 1] - starts
        owners = torch.repeat_interleave(sizes)
        shifts = starts - (sizes.cumsum(dim=0) - sizes)
        places = shifts[owners] + torch.arange(len(owners), device=rows.device)
        return owners, self.indices[places].long(), places

    def log_prior(self, located: tuple[Tensor, ...], shape: tuple[int, ...]) -> Tensor:
        """Returns rows by classes: the log of each located candidate's votes, else `-inf`."""
        owners, labels, places = located
        prior = torch.full(shape, -math.inf, device=owners.device)
        prior[owners, labels] = self.log_votes[places] if hasattr(self, "log_votes") else 0.0
        return prior

    def mask(self, rows: Tensor) -> Tensor:
        return self.log_prior(self.locate(rows), (len(rows), self._n_classes)) > -math.inf


def feature_array(features: Any) -> Array:
    """Finite numbers, with one row per sample."""
    features = unwrapped(features)
    if frame_columns(features):
        array = as_matrix(features, "the features").dense()
    elif (array := as_array(features, "the features")).dtype.kind not in "iu":
        array = as_floats(array, "the features")
    if array.ndim < 2:
        raise InputError(
            f"features must have one row per sample, but have shape {array.shape}. "
            "Reshape your data to rows by features"
        )
    if 0 in array.shape[1:]:
        raise InputError(
            f"got 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    if array.dtype.kind == "f":
        finite = np.isfinite(array)
        if not finite.all():
            row, column = map(int, divmod(np.argmin(finite), finite[0].size))
            raise InputError("a feature is NaN, missing or infinite; fill it in", row, column)
    return array


class Features:
    """An array, a dict of arrays or a map-style `Dataset`, read by row indices."""

    def __init__(self, data: Any) -> None:
        self._dataset: Any = None
        self._data: Any = data
        if isinstance(data, IterableDataset):
            raise InputError("this needs rows by index; give a map-style Dataset, or an array")
        if isinstance(data, Dataset) and isinstance(data, Sized):
            self._dataset = data
            self.n_rows = len(data)
        elif isinstance(data, Mapping):
            self._columns, self.n_rows = _columns(data)
        else:
            self._data = _indexable(data)
            self.n_rows = self._data.shape[0]

    def __getitem__(self, rows: Tensor) -> Any:
        if self._dataset is not None:
            return default_collate([_item_features(self._dataset[row]) for row in rows.tolist()])
        if isinstance(self._data, Mapping):
            return {name: column[rows] for name, column in self._columns.items()}
        if isinstance(self._data, Tensor):
            return self._data[rows]
        taken = self._data[rows.numpy()]
        return torch.from_numpy(taken.toarray() if is_sparse(taken) else taken)

    def stored_candidates(self) -> Any:
        """Returns the candidates in a dict, or in each of a dataset's items."""
        if isinstance(self._data, Mapping):
            found = candidates_of(self._data)
            if found is not None:
                return found
        if self._dataset is None or candidates_of(self._dataset[0]) is None:
            raise InputError("pass candidates, or a Dataset of pairs (features, candidates)")
        rows = [candidates_of(self._dataset[row]) for row in range(self.n_rows)]
        shapes = {tuple(getattr(row, "shape", (-1,))) for row in rows}
        if len(shapes) == 1 and shapes != {(-1,)}:
            return default_collate(rows)
        return [row.tolist() if isinstance(row, Tensor) else row for row in rows]

    def row_keys(self) -> Array:
        """Hashes the rows of an array. Others are costly to read, or padded anew in each batch."""
        data = self._data.tensors[0] if type(self._data) is TensorDataset else self._data
        if isinstance(data, Mapping | Dataset):
            return np.empty(0, np.uint64)
        return row_keys(as_array(data, "the features") if isinstance(data, Tensor) else data)

    def digest(self) -> str | None:
        """Hashes an array, or some of a dataset's rows; None if those change between reads."""
        if self._dataset is None:
            return self._digest(torch.arange(self.n_rows))
        sample = torch.arange(0, self.n_rows, max(1, self.n_rows // _DIGEST_ROWS))
        with torch.random.fork_rng(devices=[]):
            first = self._digest(sample)
            second = self._digest(sample)
        return first if first == second else None

    def _digest(self, rows: Tensor) -> str:
        digest = hashlib.sha256()
        # A dataset's items may differ in size, and then cannot share a batch.
        for batch in torch.split(rows, _DIGEST_ROWS if self._dataset is None else 1):
            features = self[batch]
            if isinstance(self._data, Mapping):
                features.pop("labels", None)
            for tensor in _tensors(features):
                dense = tensor.float() if tensor.is_floating_point() else tensor
                digest.update(dense.detach().cpu().to_dense().numpy().tobytes())
        return digest.hexdigest()


def features_of(item: Any) -> Any:
    return item[0] if isinstance(item, tuple | list) else item


def candidates_of(item: Any) -> Any:
    """Returns the candidates of a dataset's item or of a batch; None if it has none."""
    if isinstance(item, Mapping):
        return next((item[key] for key in CANDIDATE_KEYS if key in item), None)
    return item[1] if isinstance(item, tuple | list) and len(item) > 1 else None


def _item_features(item: Any) -> Any:
    if isinstance(item, Mapping):  # Lists of candidates differ in length, and would not collate.
        return {key: part for key, part in item.items() if not _is_list_of_candidates(key, part)}
    return features_of(item)


def _is_list_of_candidates(key: str, part: Any) -> bool:
    return key == "candidates" and isinstance(part, list | tuple | set)


def _indexable(data: Any) -> Any:
    if isinstance(data, Tensor) and data.layout != torch.strided and data.ndim == 2:
        from scipy.sparse import coo_array

        cells = data.detach().cpu().to_sparse().coalesce()
        data = coo_array((as_array(cells.values(), "the features"), cells.indices()), data.shape)
    if is_sparse(data):
        return data.tocsr()
    if isinstance(data, Tensor) and data.ndim >= 2 and data.to_dense().isfinite().all():
        return data.detach().to_dense()
    return feature_array(data)


def _columns(data: Mapping[str, Any]) -> tuple[dict[str, Tensor], int]:
    columns = {}
    for name in data.keys() - set(CANDIDATE_KEYS):
        try:
            columns[name] = torch.as_tensor(data[name])
        except (TypeError, ValueError, RuntimeError):
            problem = "this is no tensor; pad the sequences to one length, and leave text out"
            raise InputError(problem, column=name) from None
    lengths = {column.shape[:1] for column in columns.values()}
    if len(lengths) != 1 or () in lengths:
        raise InputError("the dict must hold tensors that each have one row per sample")
    # An encoder-decoder makes its decoder's input from these.
    labels = data.get("labels")
    if isinstance(labels, Tensor) and labels.shape[:-1] in lengths:
        columns["labels"] = labels
    return columns, lengths.pop()[0]


def _tensors(features: Any) -> Iterator[Tensor]:
    if isinstance(features, Tensor):
        yield features
    elif isinstance(features, Mapping):
        yield from _tensors([features[key] for key in sorted(features, key=str)])
    elif isinstance(features, list | tuple):
        for part in features:
            yield from _tensors(part)


def choose_device(device: str | torch.device | None) -> torch.device:
    """The named device, or a GPU if there is one."""
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"the device {device!r} cannot be used ({reason}); try 'cpu'") from None
