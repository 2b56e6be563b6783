"""Losses that learn from candidate sets. All work in log space, in at least float32."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn

from partialcp._errors import InputError
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.votes import Votes
from partialcp._training.targets import own_targets, require_members
from partialcp.torch._candidate_rows import CandidateRows

# Differences and batch sums of logits this large still fit float32.
_LOGIT_LIMIT = 1e30
# A smaller weight is set to 0: it teaches nothing, and denormal gradients slow a CPU badly.
_SMALLEST_LOG_WEIGHT = -40.0


def finite_logits(logits: Tensor) -> Tensor:
    wide = logits if logits.dtype == torch.float64 else logits.float()
    return wide.clamp(-_LOGIT_LIMIT, _LOGIT_LIMIT)


def _candidate_log_proba(logits: Tensor, candidates: Any) -> Tensor:
    """Log probabilities, with `-inf` outside the candidates."""
    if isinstance(candidates, LabelSets | Votes):
        candidates = own_targets(candidates).sets.to_mask()
    mask = torch.as_tensor(candidates, device=logits.device) != 0
    if mask.ndim != 2 or mask.shape != logits.shape:
        raise InputError(
            f"logits have shape {tuple(logits.shape)} but candidates {tuple(mask.shape)}; "
            "give both as rows by classes"
        )
    if not (filled := mask.any(dim=1)).all():
        require_members(filled.cpu().numpy())
    return finite_logits(logits).log_softmax(dim=1).masked_fill(~mask, -math.inf)


def softmax_weights(logits: Tensor) -> Tensor:
    logs = logits.log_softmax(dim=1)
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
    """The cross-entropy of each row's most probable candidate."""

    __module__ = "partialcp.torch"

    def forward(self, logits: Tensor, candidates: Any) -> Tensor:
        """The mean loss; `candidates` is a mask with the shape of `logits`."""
        return -_candidate_log_proba(logits, candidates).amax(dim=1).mean()


class CCLoss(nn.Module):
    """Minus the log of the candidates' total probability."""

    __module__ = "partialcp.torch"

    def forward(self, logits: Tensor, candidates: Any) -> Tensor:
        """The mean loss; `candidates` is a mask with the shape of `logits`."""
        return -_candidate_log_proba(logits, candidates).logsumexp(dim=1).mean()


class ProdenLoss(nn.Module):
    """PRODEN: cross-entropy against weights over each row's candidates, which follow the model.

    The weights start uniform. In training mode, each call resets those of its rows to the model's
    probabilities, renormalised over the candidates. They are in the state dict, one per candidate.

    Args:
        candidates: Those of the whole training set, as a `LabelSets`, a mask or `Votes`. A
            candidate's votes multiply its weight, at the start and after each reset.
    """

    __module__ = "partialcp.torch"

    weights: Tensor

    def __init__(self, candidates: Any) -> None:
        super().__init__()
        targets = own_targets(candidates)
        self.candidates = CandidateRows(targets)
        self.register_buffer("weights", torch.tensor(targets.shares()).float())

    def forward(self, logits: Tensor, rows: Any) -> Tensor:
        """The mean loss; `rows` holds each row's index in the training set."""
        self.to(logits.device)
        rows = torch.as_tensor(rows, device=logits.device)
        self.candidates.check_batch(logits, rows)
        owners, labels, places = self.candidates.locate(rows)
        log_proba = finite_logits(logits).log_softmax(dim=1)
        own = log_proba[owners, labels]
        loss = -(self.weights[places] * own).sum() / len(rows)
        if self.training:
            with torch.no_grad():
                within = torch.full_like(log_proba, -math.inf)
                within[owners, labels] = own + self.candidates.log_prior(places)
                fresh = softmax_weights(within)[owners, labels]
                # Mixed precision skips a step that overflows; the weights must survive it too.
                stale = self.weights[places]
                self.weights[places] = torch.where(fresh.isnan(), stale, fresh.to(stale.dtype))
        return loss
