"""What a user's model is trained on: features, and the candidates that go with its logits."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from partialcp._errors import InputError, preview
from partialcp._inputs.candidates import own_names
from partialcp._inputs.classes import Classes, Names, as_names
from partialcp._training.targets import Targets, as_targets, paired, require_paired
from partialcp.torch._calling import Logits, class_names, predicts_next_token, run_model, with_names
from partialcp.torch._data import Features
from partialcp.torch._tokens import as_rows, labelled_tokens, unpadded

_BATCH_ROWS = 1024


class Examples:
    def __init__(
        self, model: nn.Module, data: Any, candidates: Any, classes: Any, last_token: bool
    ) -> None:
        """It runs the model on two rows, to learn the shape of its logits."""
        data, candidates = paired(data, candidates)
        self.features, self._last_token = Features(data), last_token
        n_rows = self.features.n_rows
        if n_rows < 2:
            raise InputError(f"training needs at least 2 rows, and there are {n_rows}")
        first = self.features[torch.arange(2)]
        _, *tokens, n_classes = run_model(model, first).classes.shape
        given = self.features.own_candidates() if candidates is None else candidates
        #: For sequences by tokens: the row in `targets` of each, or -1.
        self._token_rows: Tensor | None = None
        if tokens and not last_token:
            batches = torch.split(torch.arange(n_rows), _BATCH_ROWS)
            real = torch.cat([unpadded(self.features[b], (len(b), *tokens)) for b in batches])
            kept, given = labelled_tokens(given, real, predicts_next_token(model))
            n_rows = int(kept.sum())
            if not n_rows:
                raise InputError("no token has a label; check the labels and the attention mask")
            self._token_rows = torch.full(kept.shape, -1).masked_scatter(kept, torch.arange(n_rows))
        self.targets = _targets(given, n_classes, class_names(model, first, n_classes), classes)
        require_paired(n_rows, self.targets.sets)

    def run(self, model: nn.Module, batch: Tensor) -> tuple[Logits, Tensor]:
        """Logits of rows by classes for these samples, and each row's index in `targets`."""
        features = self.features[batch]
        logits = run_model(model, features)
        if self._token_rows is None:
            return as_rows(logits, features, self._last_token), batch
        rows = self._token_rows[batch]
        return logits.take(rows >= 0), rows[rows >= 0]


def _targets(candidates: Any, n_classes: int, own: Names | None, classes: Any) -> Targets:
    """`own` are the model's names for its classes."""
    if classes is None:
        return as_targets(
            with_names(candidates, own), Classes(n_classes, own or own_names(candidates))
        )
    given = as_names(classes)
    if own and own != given and set(own) & set(given):
        raise InputError(f"classes differs from the model's id2label, {preview(own)}; leave it out")
    return as_targets(candidates, Classes(n_classes, given))
