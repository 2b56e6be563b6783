"""Features and candidates as tensors, a batch at a time."""

from __future__ import annotations

from collections.abc import Sized
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset, IterableDataset, default_collate

from partialcp._errors import InputError
from partialcp._inputs.arrays import as_array, as_floats, as_matrix, frame_columns, is_sparse
from partialcp._inputs.label_sets import LabelSets, stored
from partialcp._native import Array


def require_paired(n_rows: int, sets: LabelSets) -> None:
    if n_rows != len(sets):
        raise InputError(
            f"got {n_rows} rows of features but {len(sets)} of candidates; they pair by position"
        )


def require_members(sizes: Array) -> None:
    if not sizes.all():
        problem = "the candidate set is empty; list every class if nothing is known of the label"
        raise InputError(problem, int(np.argmin(sizes)))


class CandidateRows(nn.Module):
    """Ragged candidates that move between devices with their owner."""

    indices: Tensor
    offsets: Tensor

    def __init__(self, sets: LabelSets) -> None:
        super().__init__()
        require_members(sets.sizes)
        self._n_classes, self._open_ended = sets.n_classes, stored(sets).open_ended
        indices, offsets = sets.to_offsets()
        self.register_buffer("indices", torch.tensor(indices), persistent=False)
        self.register_buffer("offsets", torch.tensor(offsets), persistent=False)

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

    def mask(self, rows: Tensor) -> Tensor:
        owners, labels, _ = self.locate(rows)
        mask = torch.zeros(len(rows), self._n_classes, dtype=torch.bool, device=rows.device)
        mask[owners, labels] = True
        return mask


def feature_array(features: Any) -> Array:
    """Finite numbers, with one row per sample."""
    if frame_columns(features):
        array = as_matrix(features, "the features").dense()
    elif (array := as_array(features, "the features")).dtype.kind not in "iu":
        array = as_floats(array, "the features")
    if array.ndim < 2:
        raise InputError(f"features must have one row per sample, but have shape {array.shape}")
    if array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
        row, column = map(int, divmod(np.argmin(finite), finite[0].size))
        raise InputError("a feature is NaN, missing or infinite; fill it in", row, column)
    return array


class Features:
    """An array or a map-style `Dataset`, read by row indices."""

    def __init__(self, data: Any) -> None:
        self._dataset: Any = None
        if isinstance(data, IterableDataset):
            raise InputError("this needs rows by index; give a map-style Dataset, or an array")
        if isinstance(data, Dataset) and isinstance(data, Sized):
            self._dataset, self.n_rows = data, len(data)
        elif isinstance(data, Tensor) and data.ndim >= 2 and data.isfinite().all():
            self._array: Any = data.detach()
            self.n_rows = len(data)
        else:
            self._array = data.tocsr() if is_sparse(data) else feature_array(data)
            self.n_rows = self._array.shape[0]

    def __getitem__(self, rows: Tensor) -> Any:
        if self._dataset is not None:
            return default_collate([features_of(self._dataset[row]) for row in rows.tolist()])
        if isinstance(self._array, Tensor):
            return self._array[rows]
        taken = self._array[rows.numpy()]
        return torch.from_numpy(taken.toarray() if is_sparse(taken) else taken)

    def own_candidates(self) -> Any:
        """The second part of each of a dataset's items."""
        if self._dataset is None or not isinstance(self._dataset[0], tuple | list):
            raise InputError("pass candidates, or a Dataset of pairs (features, candidates)")
        rows = [self._dataset[row][1] for row in range(self.n_rows)]
        shapes = {tuple(getattr(row, "shape", (-1,))) for row in rows}
        if len(shapes) == 1 and shapes != {(-1,)}:
            return default_collate(rows)
        return [row.tolist() if isinstance(row, Tensor) else row for row in rows]


def features_of(item: Any) -> Any:
    return item[0] if isinstance(item, tuple | list) else item


def choose_device(device: str | torch.device | None) -> torch.device:
    """The named device, or a GPU if there is one."""
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"the device {device!r} cannot be used ({reason}); try 'cpu'") from None


def run_model(model: nn.Module, features: Any) -> tuple[Tensor, Tensor | None]:
    """The class logits, and the membership logits if the model has them."""
    if (parameter := next(model.parameters(), None)) is not None:
        features = _moved(features, parameter)
    output = model(features)
    outputs = output if isinstance(output, tuple | list) else (getattr(output, "logits", output),)
    shapes = {each.shape if isinstance(each, Tensor) else () for each in outputs}
    if len(outputs) > 2 or len(shapes) != 1 or len(shapes.pop()) != 2:
        raise InputError(
            "the model must return logits of rows by classes, or a pair of class logits and "
            "membership logits; wrap it in a module that does"
        )
    return outputs[0], outputs[1] if len(outputs) == 2 else None


def _moved(features: Any, like: Tensor) -> Any:
    if isinstance(features, Tensor):
        return features.to(like.device, like.dtype if features.is_floating_point() else None)
    if isinstance(features, dict):
        return {name: _moved(part, like) for name, part in features.items()}
    return [_moved(part, like) for part in features] if isinstance(features, list) else features
