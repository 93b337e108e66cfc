"""Shuffled, augmented batches, cut from uint8 images that stay on the device or on disk."""

import multiprocessing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from augkit._data import Split
from augkit._data.pixels import cores
from augkit._kernels.transform import Augment
from augkit.seeding import generator_for

Batch = tuple[Tensor, ...]  # the images, then whatever the loss wants to know about them
Fetch = Callable[[Tensor], Tensor]  # indices into the training set -> augmented images
Mix = Callable[[Fetch, Tensor, torch.Generator], Batch]  # (fetch, indices, generator) -> batch

CHUNK_PIXELS = 8192 * 32 * 32  # augmenting many batches in one call keeps a GPU busy
MAX_WORKERS = 32  # each holds two chunks in shared memory


@lru_cache(maxsize=16)
def shuffled(n: int, seed: int, epoch: int) -> Tensor:
    return torch.randperm(n, generator=generator_for(seed, "epoch", epoch))


@dataclass(frozen=True)
class Batches:
    """`steps` batches. Each depends only on the seed and its number, so a run can resume."""

    split: Split  # its images are on the training device or on disk, its labels on the host
    augment: Augment
    steps: int
    batch_size: int = 128
    seed: int = 0
    mix: Mix | None = None

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[Batch]:
        return self.starting_at(0)

    @property
    def size(self) -> int:
        return min(self.batch_size, len(self.split))

    @cached_property
    def per_chunk(self) -> int:
        return max(1, CHUNK_PIXELS // (self.size * self.split.images.shape[2:].numel()))

    def starting_at(self, step: int) -> Iterator[Batch]:
        firsts = range(step - step % self.per_chunk, self.steps, self.per_chunk)
        chunks = self.loader(firsts) if self.split.streamed else map(self.__getitem__, firsts)
        for first, chunk in zip(firsts, chunks, strict=True):
            batches = list(zip(*(tensor.split(self.size) for tensor in chunk), strict=True))
            yield from batches[max(0, step - first) :]

    def __getitem__(self, first: int) -> Batch:
        """The chunk of batches that starts at step `first`."""
        last = min(first + self.per_chunk, self.steps)
        indices = self.order(first * self.size, last * self.size)
        return self.load(indices, generator_for(self.seed, "chunk", first))

    def loader(self, firsts: range) -> DataLoader:
        """Other processes decode and augment the chunks ahead. Each comes out as it would here."""
        multiprocessing.set_forkserver_preload([__name__])  # else each would import torch anew
        how: dict[str, Any] = {"num_workers": min(cores(), MAX_WORKERS, len(firsts))}
        how |= {"pin_memory": torch.cuda.is_available(), "generator": torch.Generator()}
        return DataLoader(self, None, sampler=firsts, **how)  # type: ignore[arg-type]

    def order(self, start: int, stop: int) -> Tensor:
        """A stretch of the endless sequence of shuffled epochs."""
        n = len(self.split)
        epochs = range(start // n, (stop - 1) // n + 1)
        return torch.cat(
            [shuffled(n, self.seed, e)[max(0, start - e * n) : stop - e * n] for e in epochs]
        )

    def load(self, indices: Tensor, generator: torch.Generator) -> Batch:
        images = self.split.images

        def fetch(indices: Tensor) -> Tensor:
            chosen = images.index_select(0, indices.to(images.device))
            return self.augment(chosen, generator=generator)

        if self.mix:
            return self.mix(fetch, indices, generator)
        return fetch(indices), self.split.labels[indices].to(images.device)
