"""The patch head, which classifies each cell, and the loss L_T that trains it."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from augkit.seeding import seeded


class WithPatchHead(nn.Module):
    """Any image classifier, plus a linear head on its last feature map, pooled to P×P.

    `example` is a batch of images. A call still gives the image's logits alone.
    """

    def __init__(
        self, model: nn.Module, example: Tensor, num_classes: int, grid: int = 4, seed: int = 0
    ) -> None:
        super().__init__()
        self.model, self.grid = model, grid
        self.channels_last = any(getattr(m, "output_fmt", "") == "NHWC" for m in model.modules())
        self.layer, channels = self.last_feature_map(example[:2])
        with seeded(seed, "patch head"):
            self.head = nn.Linear(channels, num_classes).to(example.device)

    def as_map(self, output: Any) -> Tensor | None:
        """A layer's output as N,C,H,W, if it is laid out in space at all."""
        if not isinstance(output, Tensor) or output.ndim not in (3, 4):
            return None
        if output.ndim == 4:
            return output.permute(0, 3, 1, 2) if self.channels_last else output
        side = math.isqrt(output.shape[1])  # a transformer's tokens; its class tokens come first
        return output[:, -side * side :].unflatten(1, (side, side)).permute(0, 3, 1, 2)

    @contextmanager
    def feature_maps(self, layers: list[str]) -> Iterator[list[tuple[str, Tensor]]]:
        """Collect the maps that these layers give, in the order they are computed."""
        maps: list[tuple[str, Tensor]] = []

        def collect(name: str, layer: nn.Module, inputs: Any, output: Any) -> None:
            if (features := self.as_map(output)) is not None:
                maps.append((name, features))

        with ExitStack() as hooks:
            for name in layers:
                layer = self.model.get_submodule(name)
                hooks.enter_context(layer.register_forward_hook(partial(collect, name)))
            yield maps

    @torch.no_grad()
    def last_feature_map(self, example: Tensor) -> tuple[str, int]:
        """The last layer whose map has at least P×P places, and its number of channels."""
        was_training = self.model.training
        # Attention weights look like maps, and only ever come out of these two kinds of layer.
        named = self.model.named_modules()
        layers = [name for name, layer in named if not isinstance(layer, nn.Dropout | nn.Softmax)]
        with self.feature_maps(layers) as maps:
            self.model.eval()(example)
        self.model.train(was_training)
        for name, features in reversed(dict(maps).items()):
            if len(features) == len(example) and min(features.shape[2:]) >= max(2, self.grid):
                return name, features.shape[1]
        raise ValueError(f"a {self.grid}×{self.grid} grid is finer than the model's feature maps")

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images)

    def both(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The image's logits, N,classes, and those of its patches, N,classes,P,P."""
        with self.feature_maps([self.layer]) as maps:
            logits = self.model(images)
        cells = maps[-1][1]
        if cells.shape[2:] != (self.grid, self.grid):
            cells = F.adaptive_avg_pool2d(cells, self.grid)
        return logits, self.head(cells.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def patchmix_loss(
    model: WithPatchHead,
    images: Tensor,
    soft_labels: Tensor,
    patch_labels: Tensor,
    patch_weight: float = 0.5,
    label_smoothing: float = 0.0,
) -> Tensor:
    """L_T = (L_O + L_P/P²)/2: the mixed image's loss, and the mean loss of its patches."""
    logits, patch_logits = model.both(images)
    image_loss = F.cross_entropy(logits, soft_labels, label_smoothing=label_smoothing)
    patch_loss = F.cross_entropy(patch_logits, patch_labels, label_smoothing=label_smoothing)
    return (1 - patch_weight) * image_loss + patch_weight * patch_loss
