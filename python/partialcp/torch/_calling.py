"""Calling a user's model, which may be one of Hugging Face's. transformers is never imported."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import Tensor, nn

from partialcp._errors import InputError
from partialcp._inputs.candidates import as_sets
from partialcp._inputs.classes import Classes, Names
from partialcp._inputs.label_sets import LabelSets, label_sets, stored
from partialcp._inputs.votes import Votes, aligned_counts

#: Where a dict may hold the candidates, in order of preference. The model never gets these.
CANDIDATE_KEYS = ("candidates", "labels", "label")


class Logits(NamedTuple):
    """Rows by classes, or sequences by tokens by classes."""

    classes: Tensor
    membership: Tensor | None

    def take(self, index: Any) -> Logits:
        return Logits(
            self.classes[index], None if self.membership is None else self.membership[index]
        )


def run_model(model: nn.Module, features: Any) -> Logits:
    keywords = _keywords(model, features)
    features = features if keywords is None else keywords
    if (parameter := next(model.parameters(), None)) is not None:
        features = _moved(features, parameter)
    try:
        output = model(features) if keywords is None else model(**features)
    except RuntimeError as error:
        whole = isinstance(features, Tensor) and not features.is_floating_point()
        if whole and "type" in str(error):
            raise InputError(
                f"the model cannot take features of {features.dtype} ({error}); "
                "convert them to float"
            ) from error
        raise
    if isinstance(output, Mapping):
        output = output.get("logits")
    outputs = output if isinstance(output, tuple | list) else (getattr(output, "logits", output),)
    shapes = {each.shape if isinstance(each, Tensor) else () for each in outputs}
    if len(outputs) > 2 or len(shapes) != 1 or len(shapes.pop()) not in (2, 3):
        raise InputError(
            "the model must return logits with the classes last, or a pair of class logits and "
            "membership logits; wrap it in a module that does"
        )
    return Logits(outputs[0], outputs[1] if len(outputs) == 2 else None)


def class_names(model: nn.Module, features: Any, n_classes: int) -> Names | None:
    """The names in `config.id2label`, if the model takes these features by keyword.

    A model that takes a bare tensor has always had numbered classes, and keeps them.
    """
    by_column = getattr(getattr(_unwrapped(model), "config", None), "id2label", None) or {}
    if len(by_column) != n_classes or _keywords(model, features) is None:
        return None
    names = tuple(by_column.get(column) for column in range(n_classes))
    unnamed = all(name == f"LABEL_{column}" for column, name in enumerate(names))
    return None if unnamed or len(set(names) - {None}) < n_classes else names


def with_names(candidates: Any, names: Names | None) -> Any:
    """Candidates for a model with these `class_names`, to which numbers still mean columns."""
    if names is None or _has_names(candidates):
        return candidates
    numbered, named = Classes(len(names)), Classes(len(names), names)
    if not isinstance(candidates, Votes):
        return label_sets(as_sets(candidates, numbered), named)
    return Votes.from_counts(aligned_counts(candidates, numbered), classes=names)


def _has_names(candidates: Any) -> bool:
    if isinstance(candidates, LabelSets):
        return stored(candidates).classes.names is not None
    if isinstance(candidates, Votes):
        return _has_names(candidates.classes)
    if isinstance(candidates, list | tuple | set | frozenset):
        return any(map(_has_names, candidates))
    kind = getattr(getattr(candidates, "dtype", None), "kind", "O")
    return not (isinstance(candidates, Tensor | int) or kind in "biuf")


def predicts_next_token(model: nn.Module) -> bool:
    """Whether the logits at one position are for the token at the next."""
    own: Any = _unwrapped(model)
    generates = hasattr(own, "can_generate") and own.can_generate()
    return bool(generates and not own.config.is_encoder_decoder)


def _keywords(model: nn.Module, features: Any) -> dict[str, Any] | None:
    """The parts of a dict that `forward` names; None if it takes the features whole."""
    if not isinstance(features, Mapping):
        return None
    taken = inspect.signature(_unwrapped(model).forward).parameters
    named = {key: features[key] for key in taken if key in features and key not in CANDIDATE_KEYS}
    return named if named and len(taken) > 1 else None


def _unwrapped(model: nn.Module) -> nn.Module:
    """The model inside a wrapper that passes everything on, as `DataParallel` does."""
    children = list(model.children())
    if len(children) != 1:
        return model
    taken = inspect.signature(type(model).forward).parameters.values()
    passes_on = any(each.kind is each.VAR_POSITIONAL for each in taken)
    return _unwrapped(children[0]) if passes_on else model


def _moved(features: Any, like: Tensor) -> Any:
    if isinstance(features, Tensor):
        return features.to(like.device, like.dtype if features.is_floating_point() else None)
    if isinstance(features, dict):
        return {name: _moved(part, like) for name, part in features.items()}
    return [_moved(part, like) for part in features] if isinstance(features, list) else features
