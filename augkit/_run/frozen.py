"""A pretrained net whose layers stay frozen, so that each distinct image passes them only once."""

import hashlib
from functools import lru_cache
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from augkit._run.lanes import STEP_DONE
from augkit._run.models import Classifier, timm_classifier
from augkit.batches import Batches
from augkit.probe import Views

if TYPE_CHECKING:
    from augkit._data import Split

BATCH = {"cpu": 8, "cuda": 64}
MOST_REMEMBERED = 10**6  # images, at some 2 kB each


class Trunk:
    """All of a net but its head: uint8 images in, features on the host out."""

    def __init__(self, name: str, device: torch.device, dtype: torch.dtype) -> None:
        self.model = timm_classifier(name, 1, pretrained=True).eval().to(device)
        self.device, self.dtype = device, dtype
        self.known: dict[bytes, Tensor] = {}
        self.width = self.computed(torch.zeros(1, 3, 8, 8)).shape[1]

    @torch.no_grad()
    def computed(self, images: Tensor) -> Tensor:
        """Every batch has one size, so an image's features do not depend on its company."""
        net, size = self.model.net, BATCH[self.device.type]
        x = self.model.prepared(images[torch.arange(size) % len(images)].to(self.device))
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            features = net.forward_head(net.forward_features(x), pre_logits=True)  # type: ignore[operator]
        return features[: len(images)].flatten(1).float().cpu()

    def __call__(self, images: Tensor) -> Tensor:
        if len(self.known) > MOST_REMEMBERED:
            self.known.clear()
        images, shape = images.cpu().contiguous(), repr(images.shape[1:]).encode()
        keys = [shape + hashlib.sha256(image).digest() for image in images.numpy()]
        new = [
            row for key, row in {k: n for n, k in enumerate(keys)}.items() if key not in self.known
        ]
        for start in range(0, len(new), size := BATCH[self.device.type]):
            rows = new[start : start + size]
            self.known.update(
                zip((keys[n] for n in rows), self.computed(images[rows]), strict=True)
            )
        return torch.stack([self.known[key] for key in keys])


trunk_of = lru_cache(maxsize=1)(Trunk)


class Probe(nn.Module):
    """A shared trunk under a head of its own. The head is small, and stays on the host."""

    images_at_once = 256  # the trunk cuts them into its own batches

    def __init__(self, trunk: Trunk, classes: int) -> None:
        super().__init__()
        self.trunk, self.head = trunk, nn.utils.skip_init(nn.Linear, trunk.width, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.trunk(images))

    def plain_views(self, split: "Split") -> Views:
        features = torch.cat([self.trunk(images) for images in split.blocks()])
        return Views(features, self.shares(split.labels), torch.arange(len(split)))

    def views(self, batches: Batches) -> Views:
        """Every image as it is, and then what the batches make of them."""
        owners = batches.order(0, len(batches) * batches.size).split(batches.size)
        parts = [self.plain_views(batches.split)]
        for (images, labels, *_), shown in zip(batches, owners, strict=True):
            parts.append(Views(self.trunk(images), self.shares(labels.cpu()), shown))
            STEP_DONE.get()()
        return Views(*map(torch.cat, zip(*parts, strict=True)))

    def shares(self, labels: Tensor) -> Tensor:
        return labels if labels.ndim == 2 else F.one_hot(labels, self.head.out_features).float()

    def as_classifier(self, name: str) -> Classifier:
        """The same function as one ordinary timm net."""
        model = timm_classifier(name, self.head.out_features, pretrained=True)
        model.net.get_classifier().load_state_dict(self.head.state_dict())  # type: ignore[operator]
        return model
