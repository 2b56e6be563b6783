"""Calls a user's model as its own library would."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from partialcp._errors import InputError
from partialcp._inputs.candidates import as_sets
from partialcp._inputs.classes import Classes, Names
from partialcp._inputs.label_sets import LabelSets
from partialcp._inputs.votes import Votes
from partialcp.torch import _transformers
from partialcp.torch._transformers import config_value

#: Where a dict may hold the candidates, in order of preference.
CANDIDATE_KEYS = ("candidates", "labels", "label")


class Logits(NamedTuple):
    """Rows by classes, or sequences by tokens by classes."""

    classes: Tensor
    membership: Tensor | None
    #: If the padding was moved: for each token here, its column in the user's batch.
    order: Tensor | None = None
    #: Whether each class has a sigmoid of its own, so that both outputs are the same.
    multi_label: bool = False

    def places(self, kept: Tensor) -> tuple[Tensor, ...]:
        """Returns the indices here of a mask over the user's rows or tokens, in reading order."""
        return (kept if self.order is None else kept.gather(1, self.order)).nonzero(as_tuple=True)

    def take(self, places: tuple[Tensor, ...]) -> Logits:
        membership = None if self.membership is None else self.membership[places]
        return Logits(self.classes[places], membership, None, self.multi_label)


def run_model(model: nn.Module, features: Any) -> Logits:
    """Returns the model's logits for one batch."""
    keywords = _keywords(model, features)
    order = None
    features = features if keywords is None else keywords
    floats = [each for each in model.parameters() if each.is_floating_point()]
    if floats:
        # An offloaded layer waits on "meta", and its hook fetches the inputs.
        device = next((each.device for each in floats if not each.is_meta), torch.device("cpu"))
        features = _moved(features, device, floats[0].dtype)
    if keywords is not None:
        features, order = _transformers.repadded(model, features)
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
    tuned = hasattr(model, "peft_config") and "input_ids" in (keywords or ())
    if tuned and outputs[0].ndim == 3 and not config_value(model, "is_encoder_decoder"):
        # Prompt tuning puts its own tokens first.
        outputs = [each[:, -features["input_ids"].shape[1] :] for each in outputs]
    return _interpreted(model, *outputs)._replace(order=order if outputs[0].ndim == 3 else None)


def _interpreted(model: nn.Module, logits: Tensor, membership: Tensor | None = None) -> Logits:
    """Chooses between softmax and sigmoid, as the pipelines of transformers do."""
    if config_value(model, "problem_type") == "regression":
        raise InputError("the model's problem_type is regression, so it gives no probabilities")
    if membership is None and logits.shape[-1] == 1:
        return Logits(nn.functional.pad(logits, (1, 0)), None)  # softmax(0, z) holds sigmoid(z).
    if membership is None and logits.ndim == 2 and _transformers.is_multi_label(model):
        return Logits(logits, logits, multi_label=True)
    return Logits(logits, membership)


def class_names(model: nn.Module, features: Any, n_classes: int) -> Names | None:
    """Returns the model's names for its classes, if it takes these features by keyword."""
    names = _transformers.label_names(model, n_classes)
    return names if names and _keywords(model, features) else None


def with_names(candidates: Any, names: Names | None) -> Any:
    """Converts candidates for a model with these names, to which numbers still mean columns."""
    if names is None or _has_names(candidates):
        return candidates
    numbered = Classes(len(names))
    named = Classes(len(names), names)
    if not isinstance(candidates, Votes):
        return LabelSets._of(as_sets(candidates, numbered), named)
    votes = candidates._aligned(numbered)._with(_labels=named)
    if votes._whole is not None:
        # The annotators' model is fitted on the table that this batch came from.
        votes._whole = votes._whole._aligned(numbered)._with(_labels=named)
    return votes


def _has_names(candidates: Any) -> bool:
    if isinstance(candidates, LabelSets):
        return candidates._classes.names is not None
    if isinstance(candidates, Votes):
        return _has_names(candidates.classes)
    if isinstance(candidates, list | tuple | set | frozenset):
        return any(map(_has_names, candidates))
    kind = getattr(getattr(candidates, "dtype", None), "kind", "O")
    return not (isinstance(candidates, Tensor | int) or kind in "biuf")


def _keywords(model: nn.Module, features: Any) -> dict[str, Any] | None:
    """Returns the parts of a dict that the model takes; None if it takes the features whole."""
    labels = _transformers.decoder_labels(model, features)
    if not isinstance(features, Mapping):
        return None
    inner = _transformers.unwrapped_model(model)
    taken = _parameters(inner)
    names = {*taken, *_parameters(model)}
    open_ended = [each.kind is each.VAR_KEYWORD for each in taken.values()]
    if any(open_ended) and (open_ended[0] or names & features.keys()):
        # `**kwargs` goes on to the transformers model inside, or else may take anything.
        backbone = next((each for each in inner.modules() if hasattr(each, "can_generate")), None)
        names.update(features if backbone is None else _parameters(backbone))
    elif len(taken) < 2:
        return None
    named = {key: features[key] for key in features if key in names and key not in CANDIDATE_KEYS}
    return (named if labels is None else named | {"labels": labels}) or None


def _parameters(model: nn.Module) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(model.forward).parameters


def _moved(features: Any, device: torch.device, dtype: torch.dtype) -> Any:
    if isinstance(features, Tensor):
        return features.to(device, dtype if features.is_floating_point() else None)
    if isinstance(features, dict):
        return {name: _moved(part, device, dtype) for name, part in features.items()}
    if isinstance(features, list):
        return [_moved(part, device, dtype) for part in features]
    return features
