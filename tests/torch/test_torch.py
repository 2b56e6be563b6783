import math
import shutil

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import partialcp as pcp
import partialcp.torch as pt
from blobs import FEATURES, LABELS, MASK
from samples import FIXTURES

LOSSES = ["optimistic", "cc", "proden"]


def loss_of(name, logits, mask):
    if name == "proden":
        return pt.ProdenLoss(mask)(logits, torch.arange(len(mask)))
    return {"optimistic": pt.OptimisticLoss, "cc": pt.CCLoss}[name]()(logits, mask)


def small(**options):
    return pt.MLP(4, 4, (8,), dropout=0.1, **options)


def weights(model):
    return torch.cat([each.flatten().double() for each in model.state_dict().values()])


@pytest.mark.parametrize(
    ("name", "expected"),
    [("optimistic", math.log(2)), ("cc", -math.log(0.7)), ("proden", math.log(10) / 2)],
)
def test_losses(name, expected):
    logits, mask = torch.tensor([[0.5, 0.2, 0.3]]).log(), torch.tensor([[True, True, False]])
    assert loss_of(name, logits, mask).item() == pytest.approx(expected)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_losses_stay_finite(name, dtype):
    large = torch.finfo(dtype).max
    logits = torch.tensor([[-large, large, 0], [-math.inf, 0, 1]], dtype=dtype, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        loss = loss_of(name, logits, torch.tensor([[1, 0, 0], [1, 1, 0]]))
    loss.backward()
    assert loss.isfinite()
    assert logits.grad.isfinite().all()


def test_proden_keeps_one_weight_per_candidate():
    loss = pt.ProdenLoss(pcp.LabelSets.from_lists([[0, 1], [1, 2, 3]], 1000))
    logits = torch.zeros(1, 1000)
    logits[0, 0] = math.log(3)
    loss.eval()(logits, [0])
    assert loss.state_dict()["weights"].tolist() == pytest.approx([0.5, 0.5, *[1 / 3] * 3])
    loss.train()(logits, [0])
    assert loss.state_dict()["weights"].tolist() == pytest.approx([0.75, 0.25, *[1 / 3] * 3])


@pytest.mark.parametrize("loss", LOSSES)
def test_training_finds_the_true_labels(loss):
    model = nn.Linear(4, 4)
    nn.init.zeros_(model.weight), nn.init.zeros_(model.bias)
    model.weight.data += 0.01 * torch.eye(4).roll(1, 0) * (loss != "optimistic")
    pt.train(model, FEATURES, MASK, loss=loss, epochs=20, batch_size=64, learning_rate=0.02)
    assert np.mean(pt.predict_proba(model, FEATURES).argmax(axis=1) == LABELS) > 0.95


def test_seeds_and_datasets():
    state, found = torch.get_rng_state(), []
    pairs = TensorDataset(torch.tensor(FEATURES), torch.tensor(MASK))
    for data, seed in (((FEATURES, MASK), 1), ((pairs,), 1), ((pairs,), 2)):
        pt.train(model := small(), *data, epochs=2, seed=seed, device="cpu")
        found.append(weights(model))
    assert found[0].equal(found[1])
    assert not found[0].equal(found[2])
    assert torch.get_rng_state().equal(state)


RESUMED = {"epochs": 4, "validation": 0.2, "device": "cpu"}


def test_an_interrupted_run_resumes_exactly(folder):
    expected = pt.train(whole := small(), FEATURES, MASK, **RESUMED)
    broken, steps = small(), iter(range(9))
    broken.register_forward_pre_hook(lambda *_: None if next(steps) < 8 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        pt.train(broken, FEATURES, MASK, checkpoint="run.pt", **RESUMED)
    assert (
        pt.train(resumed := small(seed=9), FEATURES, MASK, checkpoint="run.pt", **RESUMED)
        == expected
    )
    assert weights(resumed).equal(weights(whole))
    with pytest.raises(pcp.InputError, match="a run with other loss"):
        pt.train(small(), FEATURES, MASK, checkpoint="run.pt", loss="cc", **RESUMED)


def test_a_checkpoint_of_version_1_resumes(folder):
    shutil.copy(FIXTURES / "checkpoint-v1.pt", "run.pt")
    saved = torch.load("run.pt")["state"]["history"]["loss"]
    mask = np.eye(4, dtype=bool)[np.arange(20) % 4] | [True, False, False, False]
    history = pt.train(small(), FEATURES[:20], mask, checkpoint="run.pt", epochs=3)
    assert (history.loss[:2], len(history.loss)) == (saved, 3)


def test_early_stopping_keeps_the_best_epoch():
    noise = np.random.default_rng(2).normal(size=(600, 50))
    model = pt.MLP(50, 4, (64,))
    history = pt.train(model, noise, MASK, epochs=200, patience=3, learning_rate=0.01)
    assert len(history.loss) == history.best_epoch + 4 < 200
    assert history.best_epoch == np.argmin(history.validation_loss)


@pytest.mark.parametrize("score", ["lac", "membership"])
def test_calibrate_and_predict_from_a_loader(score):
    model = small(membership=True).double()
    loader = DataLoader(TensorDataset(torch.tensor(FEATURES), torch.tensor(MASK)), 64)
    outputs = pt.predict_proba(model, loader, membership=score == "membership")
    calibration = pt.calibrate(model, loader, 0.3, score=score)
    assert calibration == pcp.calibrate(outputs, MASK, 0.3, score=score)
    assert pt.predict(model, loader, calibration) == calibration.predict(outputs)
    assert model.training


def test_the_membership_head_learns_the_mask():
    mask = np.eye(4, dtype=bool)[LABELS] | np.eye(4, dtype=bool)[(LABELS + 1) % 4]
    model = pt.Linear(4, 4, membership=True)
    pt.train(model, FEATURES, mask, epochs=30, learning_rate=0.1, worst_candidate=1)
    assert np.mean((pt.predict_proba(model, FEATURES, membership=True) > 0.5) == mask) > 0.95


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((FEATURES, MASK[:5]), "600 rows of features but 5"),
        ((FEATURES, MASK & (np.arange(600) != 7)[:, None]), "row 7: the candidate set is empty"),
        ((np.where(np.arange(4) == 2, np.nan, FEATURES), MASK), "row 0, column 2"),
        ((FEATURES[:, :3], MASK), "3 features, but the model takes 4"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(pcp.InputError, match=message):
        pt.train(small(), *arguments)
