"""Somebody else's transform of one image, called as ours are: uint8 batches in and out."""

import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F
from torchvision import transforms
from torchvision.transforms import v2
from torchvision.transforms.functional import pil_to_tensor, to_pil_image

from augkit.seeding import seeded

KINDS = (to_pil_image, torch.clone, lambda image: image / 255)  # what a transform may expect


class Foreign:
    def __init__(self, transform: Callable, example: Tensor) -> None:
        self.transform, errors = transform, []
        self.normalised = [
            x for x in parts(transform) if isinstance(x, transforms.Normalize | v2.Normalize)
        ]
        for self.kind in KINDS:
            try:  # often, since a step that runs only now and then may be the one that objects
                self(example.expand(32, -1, -1, -1), torch.Generator())
                return
            except (TypeError, ValueError, AttributeError, RuntimeError) as error:
                errors.append(error)
        raise ValueError(f"the transform fails on PIL images and on tensors: {errors[0]}")

    def __call__(self, images: Tensor, generator: torch.Generator) -> Tensor:
        seed = int(torch.randint(2**32, (), generator=generator))
        with seeded(seed):  # timm and albumentations draw from the other two global generators
            states = random.getstate(), np.random.get_state()
            random.seed(seed)
            np.random.seed(seed)
            try:
                made = [self.pixels(self.transform(self.kind(x)), x) for x in images.cpu()]
            finally:
                random.setstate(states[0])
                np.random.set_state(states[1])
        return torch.stack(made).to(images.device)

    def pixels(self, made: Any, like: Tensor) -> Tensor:
        """The model normalises for itself and has one size, so those two steps are undone."""
        image = pil_to_tensor(made) if isinstance(made, Image.Image) else made
        if not isinstance(image, Tensor) or image.ndim != 3 or len(image) not in (1, 3):
            raise TypeError(
                f"it has to give a PIL image or a C,H,W tensor, not {type(made).__name__}"
            )
        if image.is_floating_point():
            for step in reversed(self.normalised):
                std, mean = (torch.as_tensor(x).view(-1, 1, 1) for x in (step.std, step.mean))
                image = image * std + mean
            if not -0.25 < image.mean() < 1.25:
                raise ValueError("its floats have to lie in 0–1, or come from a Normalize")
            image = (255 * image).round().clamp(0, 255).byte()
        if image.shape[1:] != like.shape[1:]:
            image = F.interpolate(image[None], like.shape[1:], mode="bilinear", antialias=True)[0]
        return image[: len(like)].expand_as(like).as_subclass(Tensor)


def parts(transform: Any) -> Iterator[Any]:
    yield transform
    inner = (
        transform
        if isinstance(transform, torch.nn.Sequential)
        else getattr(transform, "transforms", ())
    )
    for one in inner:
        yield from parts(one)
