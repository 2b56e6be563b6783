"""What a user's model is trained on: features, and the candidates that go with its logits."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

from partialcp._errors import InputError, preview
from partialcp._inputs.candidates import own_names
from partialcp._inputs.classes import Classes, Names, as_names
from partialcp._training.targets import Targets, as_targets, paired, require_paired
from partialcp.torch._calling import Logits, class_names, run_model, with_names
from partialcp.torch._data import Features
from partialcp.torch._tokens import labelled_tokens, refuse_labels_per_token, row_mask, unpadded
from partialcp.torch._transformers import predicts_next_token

_BATCH_ROWS = 1024


class Examples:
    def __init__(
        self, model: nn.Module, data: Any, candidates: Any, classes: Any, last_token: bool
    ) -> None:
        """Runs the model on two rows, to learn the shape of its logits."""
        data, candidates = paired(data, candidates)
        self.features = Features(data)
        self._last_token = last_token
        n_rows = self.features.n_rows
        if n_rows < 2:
            raise InputError(f"training needs at least 2 rows, and there are {n_rows}")
        first = self.features[torch.arange(2)]
        logits = run_model(model, first).classes
        _, *tokens, n_classes = logits.shape
        given = self.features.stored_candidates() if candidates is None else candidates
        #: For sequences by tokens: the row in `targets` of each, or -1.
        self._token_rows: Tensor | None = None
        if last_token:
            refuse_labels_per_token(given, logits)
        elif tokens:
            batches = torch.split(torch.arange(n_rows), _BATCH_ROWS)
            real = torch.cat(
                [unpadded(model, self.features[b], (len(b), *tokens)) for b in batches]
            )
            kept, given = labelled_tokens(given, real, predicts_next_token(model))
            n_rows = int(kept.sum())
            if not n_rows:
                raise InputError("no token has a label; check the labels and the attention mask")
            self._token_rows = torch.full(kept.shape, -1).masked_scatter(kept, torch.arange(n_rows))
        self.targets = _targets(given, n_classes, class_names(model, first, n_classes), classes)
        require_paired(n_rows, self.targets.sets)

    def run(self, model: nn.Module, batch: Tensor) -> tuple[Logits, Tensor]:
        """Returns logits of rows by classes for these samples, and their indices in `targets`."""
        features = self.features[batch]
        logits = run_model(model, features)
        if self._token_rows is None:
            kept = row_mask(model, features, logits.classes, self._last_token)
            return logits.take(logits.places(kept)), batch
        rows = self._token_rows[batch]
        return logits.take(logits.places(rows >= 0)), rows[rows >= 0]


def _targets(candidates: Any, n_classes: int, id2label: Names | None, classes: Any) -> Targets:
    if classes is None:
        names = id2label or own_names(candidates)
        return as_targets(with_names(candidates, id2label), Classes(n_classes, names))
    given = as_names(classes)
    if id2label and id2label != given and set(id2label) & set(given):
        raise InputError(f"classes differs from the model's id2label, {preview(id2label)}; drop it")
    return as_targets(candidates, Classes(n_classes, given))
