"""The P×P grid: which pixels each cell holds, and the kernel that mixes two images by a mask."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from augkit.ops.jit import jit
from augkit.training.batches import send

SAME_SIZE_INTEGER = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def check_grid(grid: int, height: int, width: int) -> None:
    if grid > min(height, width):
        raise ValueError(f"a {grid}×{grid} grid is finer than the {height}×{width} px images")


@lru_cache(maxsize=64)
def cell_of_pixel(grid: int, side: int) -> np.ndarray:
    """Along one side, each pixel's cell. Cells differ by a pixel where P does not divide it."""
    return np.arange(side) * grid // side


def first_share(masks: np.ndarray, height: int, width: int) -> np.ndarray:
    """The true share of pixels that each of N,P,P masks takes from its first image."""
    grid = masks.shape[-1]
    rows, columns = (np.bincount(cell_of_pixel(grid, side)) for side in (height, width))
    areas = np.outer(rows, columns).ravel()
    return (masks.reshape(len(masks), grid * grid) @ areas / (height * width)).astype(np.float32)


def mix_cells(images: Tensor, first: np.ndarray, second: np.ndarray, masks: np.ndarray) -> Tensor:
    """Output i shows `images[first[i]]` in the cells where its mask is 1, else `second[i]`."""
    rows, columns = (cell_of_pixel(masks.shape[-1], side) for side in images.shape[2:])
    if images.device.type != "cpu" or images.requires_grad:
        return mix_cells_torch(images, first, second, masks, rows, columns)
    out = images.new_empty(len(first), *images.shape[1:])
    bits = SAME_SIZE_INTEGER[images.element_size()]  # pixels are only moved, so any type will do
    source, target = (x.contiguous().view(bits).flatten(2).numpy() for x in (images, out))
    mix_cells_numba(source, first, second, masks, rows, columns, target)
    return out


def mix_cells_torch(images: Tensor, *plan: np.ndarray) -> Tensor:
    first, second, masks, rows, columns = (send(torch.from_numpy(a), images.device) for a in plan)
    pixel_masks = masks[:, rows][:, :, columns].unsqueeze(1)
    return torch.where(pixel_masks, images[first], images[second])


@jit
def mix_cells_numba(
    images: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    masks: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    out: np.ndarray,
) -> None:
    strips = np.empty((masks.shape[1], len(columns)), np.bool_)
    pixel_mask = np.empty((len(rows), len(columns)), np.bool_)
    flat_mask = pixel_mask.ravel()
    for i in range(len(out)):
        for row in range(len(strips)):
            for x in range(len(columns)):
                strips[row, x] = masks[i, row, columns[x]]
        for y in range(len(rows)):
            strip, line = strips[rows[y]], pixel_mask[y]
            for x in range(len(line)):
                line[x] = strip[x]
        for channel in range(out.shape[1]):
            a, b, mixed = images[first[i], channel], images[second[i], channel], out[i, channel]
            for p in range(len(mixed)):
                from_a, from_b = a[p], b[p]  # reading both lets the compiler vectorise the choice
                mixed[p] = from_a if flat_mask[p] else from_b
