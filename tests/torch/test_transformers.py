"""Tiny models built from a config give what transformers gives for each row alone."""

import accelerate
import numpy as np
import peft
import pytest
import torch
import transformers as hf
from torch import nn

import partialcp as pcp
import partialcp.torch as pt

TOKENS = {"vocab_size": 20, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
WIDTHS = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
BERT = WIDTHS | {"intermediate_size": 8, "initializer_range": 0.5}
SIZES = {
    "bert": BERT,
    "roberta": BERT,
    "llama": BERT,
    "gpt2": WIDTHS | {"initializer_range": 0.5},
    "xlm": WIDTHS | {"pad_index": 0, "embed_init_std": 0.5},
    "flaubert": WIDTHS | {"pad_index": 0, "embed_init_std": 0.5},
    "xlnet": {"d_model": 8, "n_layer": 1, "n_head": 2, "d_head": 4, "initializer_range": 0.5},
    "t5": {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "decoder_start_token_id": 0},
    "bart": {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "init_std": 0.5}
    | {"encoder_ffn_dim": 8, "decoder_ffn_dim": 8},
}
_RNG = np.random.default_rng(0)
TEXTS = [torch.tensor(_RNG.integers(3, 20, size)) for size in (2, 6, 4, 6, 3)]
TARGETS = [torch.tensor(_RNG.integers(3, 20, size)) for size in (3, 1, 4, 2, 2)]


def tiny(kind, task, **config):
    torch.manual_seed(0)
    config = hf.AutoConfig.for_model(kind, **TOKENS | SIZES[kind] | config)
    return getattr(hf, f"AutoModelFor{task}").from_config(config).eval()


def padded(rows, side="right", value=0):
    if side == "left":
        return padded([row.flip(0) for row in rows], value=value).flip(1)
    return nn.utils.rnn.pad_sequence(rows, True, value)


def batch(side="right", value=0):
    mask = padded(TEXTS, side) != 0
    return {"input_ids": padded(TEXTS, side, value), "attention_mask": mask.long()}


@torch.no_grad()
def alone(model, **fields):
    """Each text's logits, with no padding."""
    fields["input_ids"] = TEXTS
    rows = ({name: part[row][None] for name, part in fields.items()} for row in range(len(TEXTS)))
    return [model(**row).logits[0] for row in rows]


def close(logits):
    return pytest.approx(logits.softmax(-1).numpy(), abs=1e-5)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("kind", ["gpt2", "llama", "roberta", "bart"])
def test_a_language_model_ignores_padding(kind, side):
    model = tiny(kind, "CausalLM", is_decoder=True)
    logits = alone(model)
    last = torch.stack([each[-1] for each in logits])
    assert pt.predict_proba(model, batch(side), last_token=True) == close(last)
    assert pt.predict_proba(model, batch(side), batch_size=2) == close(torch.cat(logits))


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("kind", ["bert", "roberta", "gpt2", "llama", "xlnet"])
def test_a_classifier_ignores_padding_whatever_its_id(kind, side):
    model = tiny(kind, "SequenceClassification", num_labels=3)
    assert pt.predict_proba(model, batch(side, 2)) == close(torch.stack(alone(model)))


class PassesOn(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, **others):
        return self.model(input_ids, **others)


def lora(model):
    return peft.get_peft_model(model, peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False))


@pytest.mark.parametrize("wrap", [lora, PassesOn, lambda model: nn.DataParallel(lora(model))])
def test_a_wrapper_gets_what_the_model_inside_takes(wrap):
    model = wrap(tiny("bert", "SequenceClassification", num_labels=3)).eval()
    types = [text % 2 for text in TEXTS]
    inputs = batch() | {"token_type_ids": padded(types), "offset_mapping": padded(TEXTS)}
    assert pt.predict_proba(model, inputs) == close(torch.stack(alone(model, token_type_ids=types)))


def test_a_tuned_prompts_own_tokens_are_no_rows():
    tuning = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    model = peft.get_peft_model(tiny("gpt2", "CausalLM"), tuning).eval()
    expected = torch.cat([each[3:] for each in alone(model)])
    assert pt.predict_proba(model, batch("left")) == close(expected)


@pytest.mark.parametrize("padding", [-100, 0])
@pytest.mark.parametrize("kind", ["bart", "t5"])
def test_an_encoder_decoder_decodes_its_labels(kind, padding):
    model = tiny(kind, "Seq2SeqLM")
    inputs = batch("left") | {"labels": padded(TARGETS, value=padding)}
    logits = torch.cat(alone(model, labels=TARGETS))
    assert pt.predict_proba(model, inputs, batch_size=2) == close(logits)
    expected = pcp.calibrate(logits.softmax(1), torch.cat(TARGETS), 0.5)
    assert pt.calibrate(model, inputs, 0.5).threshold == pytest.approx(expected.threshold, abs=1e-5)
    with pytest.raises(pcp.InputError, match="as labels or as decoder_input_ids"):
        pt.predict_proba(model, batch())


@pytest.mark.parametrize(
    ("kind", "task"),
    [
        *((kind, "MaskedLM") for kind in ("bert", "xlm", "flaubert")),
        *((kind, "CausalLM") for kind in ("gpt2", "llama", "xlnet", "bart")),
        ("t5", "Seq2SeqLM"),
    ],
)
def test_labels_meet_the_logits_that_the_models_own_loss_gives_them(kind, task):
    model = tiny(kind, task)
    model.train = lambda mode=True: model  # Dropout stays off.
    inputs = batch() | {"labels": padded([text.flip(0) for text in TEXTS], value=-100)}
    expected = model(**inputs).loss.item()
    assert pt.train(model, inputs, epochs=1).loss == [pytest.approx(expected, rel=1e-4)]


@pytest.mark.parametrize("task", ["CausalLM", "Seq2SeqLM"])
def test_labels_of_every_token_are_not_the_last_ones_candidates(task):
    model, inputs = tiny("bart", task), batch() | {"labels": padded(TEXTS)}
    with pytest.raises(pcp.InputError, match="one label for each token"):
        pt.calibrate(model, inputs, 0.5, last_token=True)
    with pytest.raises(pcp.InputError, match="one label for each token"):
        pt.train(model, inputs, last_token=True)


def test_a_multi_label_classifier_has_a_sigmoid_for_each_class():
    options = {"num_labels": 3, "problem_type": "multi_label_classification"}
    model, mask = tiny("bert", "SequenceClassification", **options), padded(TEXTS)[:, :3] % 2 == 0
    mask[:, 0] |= ~mask.any(dim=1)
    proba = pt.predict_proba(model, batch())
    assert proba == pytest.approx(torch.stack(alone(model)).sigmoid().numpy(), abs=1e-5)
    found = pt.calibrate(model, [(batch(), mask)], 0.5)
    assert found == pcp.calibrate(proba, mask, 0.5, score="membership")
    assert pt.predict(model, batch(), found) == found.predict(proba)
    model.train = lambda mode=True: model
    expected = 3 * model(**batch(), labels=mask.float()).loss.item()
    assert pt.train(model, batch(), mask, epochs=1).loss == [pytest.approx(expected, rel=1e-4)]


def test_a_single_logit_gives_two_classes_unless_it_is_a_regression():
    model = tiny("bert", "SequenceClassification", num_labels=1)
    positive = torch.stack(alone(model)).sigmoid()
    expected = torch.cat([1 - positive, positive], dim=1).numpy()
    assert pt.predict_proba(model, batch()) == pytest.approx(expected, abs=1e-5)
    model.config.problem_type = "regression"
    with pytest.raises(pcp.InputError, match="regression"):
        pt.predict_proba(model, batch())


def test_a_model_whose_first_layer_is_offloaded(tmp_path):
    model = tiny("bert", "SequenceClassification", num_labels=3)
    expected = torch.stack(alone(model))
    places = dict.fromkeys(["bert.encoder", "bert.pooler", "dropout", "classifier"], "cpu")
    accelerate.dispatch_model(model, places | {"bert.embeddings": "disk"}, offload_dir=tmp_path)
    assert next(model.parameters()).is_meta
    assert pt.predict_proba(model, batch("left")) == close(expected)
    with pytest.raises(pcp.InputError, match="device_map"):
        pt.predict_proba(model, batch(), device="cpu")


def test_logits_leave_the_device_in_blocks(monkeypatch):
    model, sizes, to_host = tiny("gpt2", "CausalLM"), [], torch.Tensor.cpu
    expected = pt.predict_proba(model, batch("left"))
    monkeypatch.setattr("partialcp.torch._inference._BLOCK_CELLS", 40)
    monkeypatch.setattr(
        torch.Tensor, "cpu", lambda part: sizes.append(part.numel()) or to_host(part)
    )
    assert np.array_equal(pt.predict_proba(model, batch("left")), expected)
    assert max(sizes) == 40
