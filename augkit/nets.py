"""The networks: `fast`, the five-layer `small`, and the papers' Wide ResNets."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from augkit._kernels.winograd import Conv3x3


def conv(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)


def bn_relu(channels: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]


class GlobalAverage(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).mean((1, 2))  # in this order gradients stay channels-last


def head(channels: int, classes: int) -> list[nn.Module]:
    return [GlobalAverage(), nn.Linear(channels, classes)]


class Whitening(nn.Conv2d):
    """A first layer that never learns. It answers with a patch's main patterns, all equally loud.

    Neighbouring pixels are nearly equal, so without it the fine patterns would be learned last.
    """

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__(channels, 2 * min(16, 9 * channels), 3, stride, padding=1, bias=False)
        self.requires_grad_(False)

    def fit(self, images: Tensor) -> None:
        padding = int(min(images.shape[2:]) < 3)
        patches = F.unfold(images.double(), 3, padding=padding, stride=3).mT.flatten(0, 1)
        variances, patterns = torch.linalg.eigh(patches.T @ patches / len(patches))
        filters = (patterns / (variances + 3e-3).sqrt()).T[-self.out_channels // 2 :]
        # Each comes with its negative, so that the ReLU after it loses nothing.
        self.weight.copy_(torch.cat([filters, -filters]).view(self.weight.shape))


class GlobalMax(nn.Module):
    """Each channel's maximum, scaled down: small logits keep a high rate stable."""

    scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("scale", torch.tensor(1 / 8))

    def fit(self, images: int, classes: int) -> None:
        """A small scale also holds the head back. That helps on little data, and hurts on much."""
        gain = min(images * classes / 80_000, classes, 10)  # a head of few classes needs little
        self.scale.fill_(max(gain, 1) ** 0.5 / 8)

    def forward(self, x: Tensor) -> Tensor:
        return F.max_pool2d(x, x.shape[2:]).flatten(1) * self.scale


class LocalContrast(nn.Module):
    """Evens out how loud each place is. Whitening makes the edges of a mask or a box very loud."""

    def forward(self, x: Tensor) -> Tensor:
        return x * (x.square().mean(1, keepdim=True) + 0.3).rsqrt()


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def unit(inputs: int, outputs: int, pooled: bool = False) -> list[nn.Module]:
    """A convolution that starts by passing its input on, and a batch norm that learns no scale."""
    layer, norm = Conv3x3(inputs, outputs), nn.BatchNorm2d(outputs, momentum=0.4)
    nn.init.dirac_(layer.weight.data[:inputs])
    norm.weight.requires_grad_(False)
    return [layer, nn.MaxPool2d(2, ceil_mode=True), norm] if pooled else [layer, norm]


def fast_net(channels: int, classes: int, blocks: tuple[tuple[int, int], ...]) -> nn.Module:
    """After Keller Jordan's airbench: whitening, then blocks of convolve, pool, convolve."""
    whitening = Whitening(channels, stride=2)
    layers: list[nn.Module] = [whitening, nn.ReLU(inplace=True)]
    channels = whitening.out_channels
    for middle, width in blocks:
        layers += [*unit(channels, middle, pooled=True), nn.ReLU(inplace=True)]
        layers += [*unit(middle, width), nn.ReLU(inplace=True)]
        channels = width
    return nn.Sequential(*layers, GlobalMax(), nn.Linear(channels, classes, bias=False))


def fast_residual_net(channels: int, classes: int, widths: tuple[int, ...]) -> nn.Module:
    """The same at full resolution, with two convolutions and a shortcut after each pooling."""
    whitening = Whitening(channels, stride=1)
    layers: list[nn.Module] = [whitening, LocalContrast(), nn.ReLU(inplace=True)]
    for inputs, width in pairwise((whitening.out_channels, *widths)):
        layers += [*unit(inputs, width, pooled=True), nn.GELU()]
        layers += [Residual(*unit(width, width), nn.GELU(), *unit(width, width), nn.GELU())]
    return nn.Sequential(*layers, GlobalMax(), nn.Linear(widths[-1], classes, bias=False))


def five_layer_net(channels: int, classes: int, width: int) -> nn.Module:
    """Five convolutions. The first already halves the image, which makes it cheap on a CPU."""
    layers: list[nn.Module] = []
    for times, stride in [(1, 2), (2, 2), (2, 1), (4, 2), (4, 1)]:
        layers += [conv(channels, times * width, stride), *bn_relu(times * width)]
        channels = times * width
    return nn.Sequential(*layers, *head(channels, classes))


class WideBlock(nn.Module):
    """A pre-activation residual block (Zagoruyko and Komodakis, 2016)."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.activate = nn.Sequential(*bn_relu(inputs))
        self.residual = nn.Sequential(
            conv(inputs, outputs, stride), *bn_relu(outputs), conv(outputs, outputs)
        )
        same_shape = inputs == outputs and stride == 1
        self.project = None if same_shape else conv(inputs, outputs, stride, kernel=1)

    def forward(self, x: Tensor) -> Tensor:
        active = self.activate(x)
        return self.residual(active) + (x if self.project is None else self.project(active))


def wide_resnet(channels: int, classes: int, depth: int, widen: int) -> nn.Module:
    layers: list[nn.Module] = [conv(channels, 16)]
    channels = 16
    for width, stride in [(16 * widen, 1), (32 * widen, 2), (64 * widen, 2)]:
        for block in range((depth - 4) // 6):
            layers.append(WideBlock(channels, width, stride if block == 0 else 1))
            channels = width
    net = nn.Sequential(*layers, *bn_relu(channels), *head(channels, classes))
    for layer in net.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return net


NETS: dict[str, Callable[[int, int], nn.Module]] = {
    "fast-small": partial(fast_net, blocks=((24, 32), (48, 64))),
    "fast": partial(fast_net, blocks=((48, 64), (128, 128))),
    "fast-large": partial(fast_residual_net, widths=(48, 96, 192)),
    "small": partial(five_layer_net, width=16),
    "medium": partial(five_layer_net, width=48),
    "wrn-40-2": partial(wide_resnet, depth=40, widen=2),
    "wrn-28-10": partial(wide_resnet, depth=28, widen=10),
}
