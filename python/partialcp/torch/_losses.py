"""Losses that learn from candidate sets. All work in log space, in at least float32."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn

from partialcp._errors import InputError
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.votes import Votes
from partialcp._training.targets import column_targets, require_members
from partialcp.torch._data import CandidateRows

# Differences and batch sums of logits this large still fit float32.
_LOGIT_LIMIT = 1e30
# A smaller weight is set to 0: it teaches nothing, and denormal gradients slow a CPU badly.
_SMALLEST_LOG_WEIGHT = -40.0


def finite_logits(logits: Tensor) -> Tensor:
    wide = logits if logits.dtype == torch.float64 else logits.float()
    return wide.clamp(-_LOGIT_LIMIT, _LOGIT_LIMIT)


def row_losses(loss: str, logits: Tensor, targets: Tensor) -> Tensor:
    """Returns each row's loss, with the classes along dimension 1.

    `targets` holds the candidates' weights for `proden`, and their mask for the other losses.
    """
    log_proba = finite_logits(logits).log_softmax(dim=1)
    if loss == "proden":
        return -(targets * log_proba).sum(dim=1)
    within = log_proba.masked_fill(~targets, -math.inf)
    return -(within.logsumexp(dim=1) if loss == "cc" else within.amax(dim=1))


def _checked_mask(logits: Tensor, candidates: Any) -> Tensor:
    if isinstance(candidates, LabelSets | Votes):
        candidates = column_targets(candidates).sets.to_mask()
    mask = torch.as_tensor(candidates, device=logits.device) != 0
    if mask.ndim != 2 or mask.shape != logits.shape:
        raise InputError(
            f"logits have shape {tuple(logits.shape)} but candidates {tuple(mask.shape)}; "
            "give both as rows by classes"
        )
    filled = mask.any(dim=1)
    if not filled.all():
        require_members(filled.cpu().numpy())
    return mask


def proden_weights(logits: Tensor, log_prior: Tensor) -> Tensor:
    """Returns the model's probabilities times the prior, renormalised over the candidates."""
    logs = (finite_logits(logits) + log_prior).log_softmax(dim=1)
    return logs.masked_fill(logs < _SMALLEST_LOG_WEIGHT, -math.inf).exp()


def membership_losses(logits: Tensor, mask: Tensor, worst_candidate: float) -> Tensor:
    """Binary cross-entropy, plus a multiple of that of each row's soft minimum over candidates.

    The classes run along dimension 1.
    """
    logits = finite_logits(logits)
    cells = nn.functional.binary_cross_entropy_with_logits(
        logits, mask.to(logits.dtype).expand_as(logits), reduction="none"
    )
    worst = nn.functional.softplus((-logits).masked_fill(~mask, -math.inf).logsumexp(dim=1))
    return cells.sum(dim=1) + worst_candidate * worst


class OptimisticLoss(nn.Module):
    """The cross-entropy of each row's most probable candidate.

    Examples:
        >>> mask = torch.tensor([[True, True, False, False]])
        >>> round(partialcp.torch.OptimisticLoss()(torch.zeros(1, 4), mask).item(), 3)
        1.386
    """

    __module__ = "partialcp.torch"

    def forward(self, logits: Tensor, candidates: Any) -> Tensor:
        """Returns the mean loss; `candidates` is a mask with the shape of `logits`."""
        return row_losses("optimistic", logits, _checked_mask(logits, candidates)).mean()


class CCLoss(nn.Module):
    """Minus the log of the candidates' total probability.

    Examples:
        >>> mask = torch.tensor([[True, True, False, False]])
        >>> round(partialcp.torch.CCLoss()(torch.zeros(1, 4), mask).item(), 3)
        0.693
    """

    __module__ = "partialcp.torch"

    def forward(self, logits: Tensor, candidates: Any) -> Tensor:
        """Returns the mean loss; `candidates` is a mask with the shape of `logits`."""
        return row_losses("cc", logits, _checked_mask(logits, candidates)).mean()


class ProdenLoss(nn.Module):
    """PRODEN: cross-entropy against weights over each row's candidates, which follow the model.

    The weights start uniform. In training mode, each call resets those of its rows to the model's
    probabilities, renormalised over the candidates. They are in the state dict, one per candidate.

    Args:
        candidates: Those of the whole training set, as a `LabelSets`, a mask or `Votes`. A
            candidate's votes multiply its weight, at the start and after each reset.

    Examples:
        >>> loss = partialcp.torch.ProdenLoss(torch.tensor([[True, True, False, False]]))
        >>> round(loss(torch.zeros(1, 4), torch.tensor([0])).item(), 3)
        1.386
    """

    __module__ = "partialcp.torch"

    weights: Tensor

    def __init__(self, candidates: Any) -> None:
        super().__init__()
        targets = column_targets(candidates)
        self.candidates = CandidateRows(targets)
        self.register_buffer("weights", torch.tensor(targets.shares()).float())

    def forward(self, logits: Tensor, rows: Any) -> Tensor:
        """Returns the mean loss; `rows` holds each row's index in the training set."""
        self.to(logits.device)
        rows = torch.as_tensor(rows, device=logits.device)
        self.candidates.check_batch(logits, rows)
        owners, labels, places = located = self.candidates.locate(rows)
        stale = self.weights[places]
        weights = self.weights.new_zeros(logits.shape)
        weights[owners, labels] = stale
        if self.training:
            prior = self.candidates.log_prior(located, logits.shape)
            fresh = proden_weights(logits.detach(), prior)[owners, labels]
            # Mixed precision skips a step that overflows; the weights must survive it too.
            self.weights[places] = torch.where(fresh.isnan(), stale, fresh.to(stale.dtype))
        return row_losses("proden", logits, weights).mean()
