"""The small child, Wide ResNets, and one wrapper that gives any network the same outside."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from augkit.datasets import Dataset
from augkit.seeding import seeded

Factory = Callable[[int], nn.Module]  # the number of classes -> a new network


def conv(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)


def bn_relu(channels: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]


class GlobalAverage(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1).mean((1, 2))  # in this order gradients stay channels-last


def head(channels: int, classes: int) -> list[nn.Module]:
    return [GlobalAverage(), nn.Linear(channels, classes)]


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


OUR_MODELS: dict[str, Callable[[int, int], nn.Module]] = {
    "small": partial(five_layer_net, width=16),
    "medium": partial(five_layer_net, width=48),
    "wrn-40-2": partial(wide_resnet, depth=40, widen=2),
    "wrn-28-10": partial(wide_resnet, depth=28, widen=10),
}


class Classifier(nn.Module):
    """A network with its own preprocessing: it takes pixels in 0–255, so augmenting comes first.

    `ours` promises that the network draws no random numbers and never waits for the host. Only
    then can it train beside others and be recorded as a CUDA graph.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, net: nn.Module, mean: Tensor, std: Tensor, ours: bool = False) -> None:
        super().__init__()
        self.net, self.ours = net, ours
        self.layout = torch.channels_last if ours else torch.contiguous_format
        self.resize_to: tuple[int, int] | None = None  # for a network that expects one size
        self.learned_before: list[Tensor] = []  # the pretrained weights, which train gently
        self.register_buffer("mean", mean.view(1, -1, 1, 1))
        self.register_buffer("std", std.view(1, -1, 1, 1))

    def train(self, mode: bool = True) -> "Classifier":
        """Pretrained batch norms keep their statistics: a few new images give far worse ones."""
        super().train(mode)
        for layer in self.modules():
            if self.learned_before and isinstance(layer, nn.modules.batchnorm._BatchNorm):
                layer.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        x = (images - self.mean) / self.std  # a grey image broadcasts to the network's channels
        if self.resize_to and x.shape[2:] != self.resize_to:
            x = F.interpolate(x, self.resize_to, mode="bilinear", antialias=True)
        return self.net(x.contiguous(memory_format=self.layout))


def pixel_statistics(images: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean and deviation, from about a million evenly spread pixels."""
    stride = max(1, len(images) * images.shape[2:].numel() // 2**20)
    pixels = images[::stride].numpy()  # NumPy's sums do not depend on the number of threads
    mean, std = pixels.mean((0, 2, 3)), pixels.std((0, 2, 3)).clip(min=1)
    return torch.tensor(mean).float(), torch.tensor(std).float()


def timm_config(name: str) -> dict:
    """What timm knows of a model: its input size and normalisation, among others."""
    try:
        import timm
    except ImportError:
        raise ValueError(
            f"model {name!r} is none of {', '.join(OUR_MODELS)}; for timm's, pip install timm"
        ) from None
    name = name.removeprefix("timm/")
    if not timm.is_model(name):
        raise ValueError(f"model {name!r} is none of {', '.join(OUR_MODELS)}, nor a timm name")
    try:
        config = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:  # an unknown tag after the dot
        raise ValueError(f"model {name!r}: {error}") from None
    return config.to_dict()


def timm_classifier(name: str, data: Dataset, pretrained: bool) -> Classifier:
    config = timm_config(name)
    import timm

    net = timm.create_model(name.removeprefix("timm/"), pretrained, num_classes=data.num_classes)
    model = Classifier(net, 255 * torch.tensor(config["mean"]), 255 * torch.tensor(config["std"]))
    if pretrained:
        heads = config["classifier"]  # the name of the new layer, or the names of two
        new = tuple(f"{head}." for head in ([heads] if isinstance(heads, str) else heads or ()))
        model.learned_before = [w for name, w in net.named_parameters() if not name.startswith(new)]
    if pretrained or config["fixed_input_size"]:
        model.resize_to = tuple(config["input_size"][1:])
    return model


def build_model(
    model: str | Factory, data: Dataset, seed: int = 0, pretrained: bool = False
) -> Classifier:
    """One of `OUR_MODELS`, a timm name or the user's own factory, with seeded weights."""
    with seeded(seed, "weights"):
        if isinstance(model, str) and model not in OUR_MODELS:
            return timm_classifier(model, data, pretrained)
        mean, std = pixel_statistics(data.train.images)
        if isinstance(model, str):
            net = OUR_MODELS[model](len(mean), data.num_classes)
            return Classifier(net.to(memory_format=torch.channels_last), mean, std, ours=True)  # type: ignore[call-overload]
        return Classifier(model(data.num_classes), mean, std)
