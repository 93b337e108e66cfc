"""Shuffled, augmented batches, cut from uint8 images that stay on the device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from augkit.datasets import Split
from augkit.ops import Augment
from augkit.seeding import generator_for

Batch = tuple[Tensor, ...]  # the images, then whatever the loss wants to know about them
Fetch = Callable[[Tensor], Tensor]  # indices into the training set -> augmented images
Mix = Callable[[Fetch, Tensor, torch.Generator], Batch]  # (fetch, indices, generator) -> batch

CHUNK_PIXELS = 8192 * 32 * 32  # augmenting many batches in one call keeps a GPU busy


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a small host tensor to the device without waiting for the device's other work."""
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@dataclass(frozen=True)
class Batches:
    """`steps` batches. Each depends only on the seed and its number, so a run can resume."""

    split: Split  # its images are on the training device, its labels on the host
    augment: Augment
    steps: int
    batch_size: int = 128
    seed: int = 0
    mix: Mix | None = None

    def starting_at(self, step: int) -> Iterator[Batch]:
        size = min(self.batch_size, len(self.split))
        per_chunk = max(1, CHUNK_PIXELS // (size * self.split.images[0, 0].numel()))
        for first in range(step - step % per_chunk, self.steps, per_chunk):
            indices = self.order(first * size, min(first + per_chunk, self.steps) * size)
            chunk = self.load(indices, generator_for(self.seed, "chunk", first))
            batches = list(zip(*(tensor.split(size) for tensor in chunk), strict=True))
            yield from batches[max(0, step - first) :]

    def order(self, start: int, stop: int) -> Tensor:
        """A stretch of the endless sequence of shuffled epochs."""
        n = len(self.split)
        epochs = [
            torch.randperm(n, generator=generator_for(self.seed, "epoch", epoch))
            for epoch in range(start // n, (stop - 1) // n + 1)
        ]
        return torch.cat(epochs)[start % n :][: stop - start]

    def load(self, indices: Tensor, generator: torch.Generator) -> Batch:
        images = self.split.images

        def fetch(indices: Tensor) -> Tensor:
            chosen = images.index_select(0, send(indices, images.device))
            return self.augment(chosen, generator=generator)

        if self.mix:
            return self.mix(fetch, indices, generator)
        return fetch(indices), send(self.split.labels[indices], images.device)
