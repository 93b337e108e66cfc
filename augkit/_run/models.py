"""One wrapper that gives any network the same outside: ours, timm's or the user's own."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from augkit._data import Dataset
from augkit.nets import NETS, GlobalMax, Whitening
from augkit.seeding import seeded

Factory = Callable[[int], nn.Module]  # the number of classes -> a new network


class Unreachable(OSError):
    """Pretrained weights are neither on disk nor to be had."""


class Classifier(nn.Module):
    """A network with its own preprocessing: it takes pixels in 0–255, so augmenting comes first."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, net: nn.Module, mean: Tensor, std: Tensor, layout: torch.memory_format | None = None
    ) -> None:
        super().__init__()
        self.net = net.to(memory_format=layout) if layout else net  # type: ignore[call-overload]
        self.layout = layout or torch.contiguous_format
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
        return self.net(self.prepared(images))

    def prepared(self, images: Tensor) -> Tensor:
        x = (images - self.mean) / self.std  # a grey image broadcasts to the network's channels
        if self.resize_to and x.shape[2:] != self.resize_to:
            x = F.interpolate(x, self.resize_to, mode="bilinear", antialias=True)
        return x.contiguous(memory_format=self.layout)


def pixel_statistics(images: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean and deviation. NumPy's sums do not depend on the number of threads."""
    mean, std = images.numpy().mean((0, 2, 3)), images.numpy().std((0, 2, 3)).clip(min=1)
    return torch.tensor(mean).float(), torch.tensor(std).float()


def timm_config(name: str) -> dict:
    """What timm knows of a model: its input size and normalisation, among others."""
    import timm  # it is slow to load

    name = name.removeprefix("timm/")
    if not timm.is_model(name):
        raise ValueError(f"model {name!r} is none of {', '.join(NETS)}, nor a timm name")
    try:
        config = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:  # an unknown tag after the dot
        raise ValueError(f"model {name!r}: {error}") from None
    return config.to_dict()


def timm_classifier(name: str, classes: int, pretrained: bool, native: bool = False) -> Classifier:
    """With `native`, or pretrained weights, it resizes images to its own size."""
    config = timm_config(name)
    import timm

    try:
        net = timm.create_model(name.removeprefix("timm/"), pretrained, num_classes=classes)
    except Exception as error:  # the Hub's client has many ways to say that there is no network
        if not pretrained:
            raise
        cause = str(error).partition("\n")[0]
        raise Unreachable(f"the weights of {name} could not be downloaded: {cause}") from error
    mean, std = (255 * torch.tensor(config[key]) for key in ("mean", "std"))
    model = Classifier(net, mean, std, torch.channels_last)
    if pretrained:
        heads = config["classifier"]  # the name of the new layer, or the names of two
        new = tuple(f"{head}." for head in ([heads] if isinstance(heads, str) else heads or ()))
        model.learned_before = [w for name, w in net.named_parameters() if not name.startswith(new)]
    if pretrained or native or config["fixed_input_size"]:
        model.resize_to = tuple(config["input_size"][1:])
    return model


def build_model(
    model: str | Factory, data: Dataset, seed: int = 0, pretrained: bool = False
) -> Classifier:
    """One of `NETS`, a timm name or the user's own factory, with seeded weights."""
    with seeded(seed, "weights"):
        if isinstance(model, str) and model not in NETS:
            return timm_classifier(model, data.num_classes, pretrained)
        images = data.train.images  # about a million evenly spread pixels stand for them all
        images = images[:: max(1, len(images) * images.shape[2:].numel() // 2**20)]
        mean, std = pixel_statistics(images)
        if not isinstance(model, str):
            return Classifier(model(data.num_classes), mean, std)
        net = NETS[model](len(mean), data.num_classes)
    for layer in net.children():
        if isinstance(layer, Whitening):
            layer.fit((images - mean.view(-1, 1, 1)) / std.view(-1, 1, 1))
        elif isinstance(layer, GlobalMax):
            layer.fit(len(data.train), data.num_classes)
    return Classifier(net, mean, std, torch.channels_last)
