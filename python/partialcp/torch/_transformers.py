"""The conventions of Hugging Face's models. transformers and PEFT are never imported."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any

from torch import Tensor, nn

from partialcp._errors import InputError
from partialcp._inputs.classes import Names

#: The label of a token that has none, in torch and in transformers.
UNLABELLED = -100
# These can generate text, yet their losses compare each label with the logits in its own place.
_UNSHIFTED_LOSS = {"xlm", "flaubert", "xlnet", "bart", "bigbird_pegasus", "blenderbot", "marian"}
_UNSHIFTED_LOSS |= {"blenderbot-small", "mbart", "mvp", "pegasus", "plbart", "trocr", "whisper"}
# Inputs whose second dimension can have the tokens' length only by chance.
_NOT_PER_TOKEN = ("labels", "decoder_", "pixel_", "image_", "video_", "input_features")


def unwrapped_model(model: Any) -> Any:
    """Returns the model inside PEFT, or a wrapper that passes everything on, as `DataParallel`."""
    if hasattr(type(model), "get_base_model"):
        return unwrapped_model(model.get_base_model())
    children = list(model.children())
    passes_on = len(children) == 1 and _takes_any_arguments(type(model).forward)
    return unwrapped_model(children[0]) if passes_on else model


@cache
def _takes_any_arguments(forward: Any) -> bool:
    taken = inspect.signature(forward).parameters.values()
    return any(each.kind is each.VAR_POSITIONAL for each in taken)


def config_value(model: nn.Module, name: str) -> Any:
    """Returns one entry of the model's config; None if it has no such entry, or no config."""
    return getattr(getattr(unwrapped_model(model), "config", None), name, None)


def is_multi_label(model: nn.Module) -> bool:
    return bool(config_value(model, "problem_type") == "multi_label_classification")


def label_names(model: nn.Module, n_classes: int) -> Names | None:
    """Returns the names in `config.id2label`, unless they are placeholders or repeat."""
    by_column = config_value(model, "id2label") or {}
    if len(by_column) != n_classes:
        return None
    names = tuple(by_column.get(column) for column in range(n_classes))
    unnamed = all(name == f"LABEL_{column}" for column, name in enumerate(names))
    return None if unnamed or len(set(names) - {None}) < n_classes else names


def _generates(model: nn.Module) -> bool:
    return bool(getattr(unwrapped_model(model), "can_generate", bool)())


def predicts_next_token(model: nn.Module) -> bool:
    """Tells whether a token's label goes with the logits one place earlier."""
    if not _generates(model) or config_value(model, "is_encoder_decoder"):
        return False
    if type(unwrapped_model(model)).__name__.endswith("ForMaskedLM"):
        return False  # In transformers 4, some of these say that they generate.
    causal_xlm = bool(config_value(model, "causal"))
    return causal_xlm or config_value(model, "model_type") not in _UNSHIFTED_LOSS


def decoder_labels(model: nn.Module, features: Any) -> Tensor | None:
    """Returns the labels from which an encoder-decoder makes its decoder's input, if it must."""
    decodes = _generates(model) and config_value(model, "is_encoder_decoder")
    inputs = features if isinstance(features, Mapping) else {}
    if not decodes or "decoder_input_ids" in inputs:
        return None
    labels = inputs.get("labels")
    if not isinstance(labels, Tensor) or labels.ndim != 2:
        raise InputError(
            "an encoder-decoder needs the text to decode; put a tensor of sequences by tokens in "
            "the batch, as labels or as decoder_input_ids"
        )
    return labels


def real_tokens(model: nn.Module, features: Any) -> Any:
    """Returns the attention mask that goes with the logits, or None if nothing marks padding."""
    inputs = features if isinstance(features, Mapping) else {}
    if decoder_labels(model, features) is None and "decoder_input_ids" not in inputs:
        return inputs.get("attention_mask")
    labels: Any = inputs.get("labels")
    if "decoder_attention_mask" in inputs or getattr(labels, "ndim", 0) != 2:
        return inputs.get("decoder_attention_mask")
    padding = config_value(model, "pad_token_id")
    end = config_value(model, "eos_token_id")
    return (labels != UNLABELLED) & (labels != (UNLABELLED if padding in (None, end) else padding))


def repadded(model: nn.Module, inputs: dict[str, Any]) -> tuple[dict[str, Any], Tensor | None]:
    """Moves the padding to where the model ignores it, so that a row gives what it gives alone.

    Positions count from the first column, and most classifiers read that column, so padding goes
    last. This needs no knowledge of how each architecture numbers its positions.

    Returns:
        The inputs, and for each of their tokens the column that it came from.
    """
    tokens = inputs.get("input_ids", inputs.get("inputs_embeds"))
    mask = inputs.get("attention_mask")
    # A user's own head may read the last column, and expect padding on the left.
    known = type(unwrapped_model(model)).forward.__module__.startswith("transformers.")
    if "position_ids" in inputs or not (known or _generates(model)):
        return inputs, None
    if tokens is None or mask is None or mask.shape != tokens.shape[:2]:
        return inputs, None
    # XLNet's classifier does read the last column.
    reads_last = config_value(model, "summary_type") == "last"
    order = (mask != 0 if reads_last else mask == 0).long().argsort(dim=1, stable=True)
    rows = order.new_tensor(range(len(order)))[:, None]
    moved = {
        name: part[rows, order]
        for name, part in inputs.items()
        if isinstance(part, Tensor) and part.shape[:2] == mask.shape
        if not name.startswith(_NOT_PER_TOKEN)
    }
    # A causal classifier finds the last token by this id, and not by the mask.
    padding = config_value(model, "pad_token_id")
    n_tokens = config_value(model, "vocab_size")
    if "input_ids" in moved and padding is not None and 0 <= padding < (n_tokens or 0):
        moved["input_ids"] = moved["input_ids"].masked_fill(moved["attention_mask"] == 0, padding)
    return inputs | moved, None if config_value(model, "is_encoder_decoder") else order.cpu()
