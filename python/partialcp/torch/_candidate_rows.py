"""Candidates as tensors, a batch at a time."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from partialcp._errors import InputError
from partialcp._training.targets import Targets, require_members


class CandidateRows(nn.Module):
    """Ragged candidates that move between devices with their owner."""

    indices: Tensor
    offsets: Tensor
    log_votes: Tensor

    def __init__(self, targets: Targets) -> None:
        super().__init__()
        sets, votes = targets
        require_members(sets.sizes)
        self._n_classes, self._open_ended = sets.n_classes, sets._open_ended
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
