"""Turning logits of sequences by tokens by classes into rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from partialcp._errors import InputError
from partialcp.torch._calling import Logits

#: The label of a token that has none, in torch and in transformers.
UNLABELLED = -100
SHARED_SEQUENCES = (
    "tokens that share a sequence are not exchangeable, even where sequences are; "
    "for a guarantee, calibrate on one token of each sequence"
)


def unpadded(features: Any, shape: tuple[int, ...]) -> Tensor:
    """A mask of sequences by tokens, for logits that begin with this shape."""
    inputs = features if isinstance(features, Mapping) else {}
    mask = inputs.get("decoder_" * ("decoder_input_ids" in inputs) + "attention_mask")
    if mask is None:
        return torch.ones(shape[:2], dtype=torch.bool)
    if mask.shape != shape[:2]:
        raise InputError(
            f"the attention mask has shape {tuple(mask.shape)} but the logits begin with "
            f"{tuple(shape[:2])}, so padding cannot be left out; give one mask value per token"
        )
    return torch.as_tensor(mask).cpu() != 0


def as_rows(logits: Logits, features: Any, last_token: bool) -> Logits:
    """A row for each unpadded token, in reading order, or for each sequence's last."""
    if logits.classes.ndim == 2:
        return logits
    kept = unpadded(features, logits.classes.shape)
    if last_token:
        if not kept.any(dim=1).all():
            raise InputError("a sequence is all padding, so it has no last token; leave it out")
        kept &= kept.cumsum(dim=1) == kept.sum(dim=1, keepdim=True)
    return logits.take(kept)


class LabelledTokens(NamedTuple):
    #: A mask of sequences by tokens: the logits that have candidates.
    kept: Tensor
    #: One row for each of those.
    candidates: Any


def labelled_tokens(candidates: Any, real: Tensor, next_token: bool) -> LabelledTokens:
    """Pairs candidates with the logits of the `real` tokens.

    Candidates that are laid out like the tokens describe the token in their place, so a model that
    predicts the `next_token` has their logits one place earlier.
    """
    if isinstance(candidates, Tensor | np.ndarray) and candidates.shape[:2] == real.shape:
        cells = torch.as_tensor(candidates).cpu()
        labelled = real & (cells != UNLABELLED if cells.ndim == 2 else (cells != 0).any(dim=2))
        if not next_token:
            return LabelledTokens(labelled, cells[labelled])
        kept = torch.zeros_like(real)
        kept[:, :-1] = real[:, :-1] & labelled[:, 1:]
        return LabelledTokens(kept, cells[:, 1:][kept[:, :-1]])
    if len(candidates) != real.sum():
        raise InputError(
            f"got {len(candidates):,} rows of candidates for {len(real):,} sequences with "
            f"{int(real.sum()):,} tokens; give labels of shape {tuple(real.shape)}, a mask of that "
            "shape by classes, or one row per sequence with last_token=True"
        )
    return LabelledTokens(real, candidates)
