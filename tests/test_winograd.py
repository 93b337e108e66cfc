"""The faster convolution gives what torch's own does."""

import pytest
import torch
from torch.nn import functional as F

from augkit._kernels.winograd import Conv3x3, Winograd
from augkit.nets import NETS
from augkit.seeding import one_thread


@pytest.fixture(autouse=True)
def on_one_avx2_core(monkeypatch):
    monkeypatch.setattr("augkit._kernels.winograd.get_cpu_capability", lambda: "AVX2")
    torch.manual_seed(0)
    with one_thread():
        yield


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("shape", [(1, 1, 4, 4), (37, 48, 8, 8), (3, 5, 12, 20), (2, 9, 64, 48)])
def test_outputs_and_gradients_are_those_of_conv2d(shape, layout):
    x = torch.randn(shape).contiguous(memory_format=layout).requires_grad_()
    weight = torch.randn(7, shape[1], 3, 3, requires_grad=True)
    slope = torch.randn(len(x), 7, *shape[2:])
    ours, exact = (
        (y, *torch.autograd.grad(y, (x, weight), slope))
        for y in (Winograd.apply(x, weight), F.conv2d(x, weight, padding=1))
    )
    for a, b in zip(ours, exact, strict=True):
        assert (a - b).norm() < 2e-5 * b.norm()


def test_only_float32_training_on_many_whole_tiles_takes_it():
    def taken(layer, side=16):
        return "Winograd" in layer(torch.randn(32, 32, side, side)).grad_fn.name()

    assert taken(Conv3x3(32, 48))
    assert not taken(Conv3x3(32, 48), side=15) and not taken(Conv3x3(32, 48).eval())
    assert not taken(Conv3x3(32, 48), side=8) and not taken(Conv3x3(32, 24))
    with torch.autocast("cpu", torch.bfloat16):
        assert not taken(Conv3x3(32, 48))


def test_a_net_that_has_it_can_be_exported():
    net, x = NETS["fast"](3, 10).eval(), torch.randn(2, 3, 32, 32)
    assert torch.equal(torch.export.export(net, (x,)).module()(x), net(x))
