"""Images that stay on disk, for a folder that is too large for memory."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from augkit._data import pixels


@dataclass(frozen=True, eq=False)
class ImageFiles:
    """Stands in for a uint8 N,C,H,W tensor. Indexing decodes the chosen files, and keeps none."""

    paths: np.ndarray  # one block of bytes: forked workers would each copy a list of strings
    image_shape: tuple[int, int, int]
    view: pixels.View
    dtype, ndim, device = torch.uint8, 4, torch.device("cpu")

    @property
    def shape(self) -> torch.Size:
        return torch.Size((len(self), *self.image_shape))

    def __len__(self) -> int:
        return len(self.paths)

    def pick(self, index: Tensor | np.ndarray | slice) -> "ImageFiles":
        """Some of the files, still on disk."""
        rows = index.numpy() if isinstance(index, Tensor) else index
        return replace(self, paths=self.paths[rows])

    def __getitem__(self, index: Tensor | np.ndarray | slice) -> Tensor:
        paths = [os.fsdecode(path) for path in self.pick(index).paths]
        return torch.from_numpy(pixels.decode(paths, self.image_shape, self.view)[0])

    def index_select(self, dim: int, index: Tensor) -> Tensor:
        return self[index]

    def split(self, size: int) -> Iterator[Tensor]:
        return (self[start : start + size] for start in range(0, len(self), size))
