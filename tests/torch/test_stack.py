import pytest
import torch
from torch import nn

from partialcp.torch._stack import Stack

ROWS = 3 + 2 * torch.randn(40, 5, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def stack():
    made = Stack(3, [5, 7, 6, 4], generator := torch.Generator().manual_seed(1))
    for bias in made.biases:
        bias.data.normal_(generator=generator)
    return made


@pytest.mark.parametrize("member", range(3))
def test_each_member_is_an_ordinary_network_with_batch_norm(stack, member):
    units = ROWS
    for depth, (weight, bias) in enumerate(zip(stack.weights, stack.biases, strict=True)):
        units = units @ weight[member].T
        if depth < 2:
            units = (nn.BatchNorm1d(units.shape[1])(units) + bias[member].T).relu()
    assert torch.allclose(stack(ROWS)[member].T, units + bias[member].T, atol=1e-5)


def test_folding_the_batch_norm_keeps_the_outputs(stack):
    *hidden, last = stack.plain_layers(2, ROWS)
    units = ROWS
    for layer in hidden:
        units = nn.functional.linear(units, *layer).relu()
    assert torch.allclose(nn.functional.linear(units, *last), stack(ROWS)[2].T, atol=1e-4)
