"""The P×P grid: which pixels each cell holds, and the kernel that mixes two images by a mask."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from augkit.ops.jit import jit_borrowing
from augkit.training.batches import send

SAME_SIZE_INTEGER = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def check_grid(grid: int, height: int, width: int) -> None:
    if grid > min(height, width):
        raise ValueError(f"a {grid}×{grid} grid is finer than the {height}×{width} px images")


@lru_cache(maxsize=64)
def cell_of_pixel(grid: int, side: int) -> np.ndarray:
    """Along one side, each pixel's cell. Cells differ by a pixel where P does not divide it."""
    return np.arange(side) * grid // side


@lru_cache(maxsize=64)
def cell_areas(grid: int, height: int, width: int) -> np.ndarray:
    rows, columns = (np.bincount(cell_of_pixel(grid, side)) for side in (height, width))
    return np.outer(rows, columns).ravel()


def first_share(masks: np.ndarray, height: int, width: int) -> np.ndarray:
    """The true share of pixels that each of N,P,P masks takes from its first image."""
    areas = cell_areas(masks.shape[-1], height, width)
    return (masks.reshape(len(masks), len(areas)) @ areas / (height * width)).astype(np.float32)


def mix_cells(images: Tensor, first: np.ndarray, second: np.ndarray, masks: np.ndarray) -> Tensor:
    """Output i shows `images[first[i]]` in the cells where its mask is 1, else `second[i]`."""
    rows, columns = (cell_of_pixel(masks.shape[-1], side) for side in images.shape[2:])
    if images.device.type != "cpu" or images.requires_grad:
        return mix_cells_torch(images, first, second, masks, rows, columns)
    bits = SAME_SIZE_INTEGER[images.element_size()]  # pixels are only moved, so any type will do
    source = (
        images.contiguous().view(bits).numpy().reshape(*images.shape[:2], rows.size * columns.size)
    )
    out = np.empty((len(first), *source.shape[1:]), source.dtype)
    scratch = np.empty(len(columns), np.bool_), np.empty(source.shape[2], np.bool_)
    mix_cells_numba(source, first, second, masks, rows, columns, *scratch, out)
    return torch.from_numpy(out.reshape(len(out), *images.shape[1:])).view(images.dtype)


def mix_cells_torch(images: Tensor, *plan: np.ndarray) -> Tensor:
    first, second, masks, rows, columns = (send(torch.from_numpy(a), images.device) for a in plan)
    pixel_masks = masks[:, rows][:, :, columns].unsqueeze(1)
    return torch.where(pixel_masks, images[first], images[second])


@jit_borrowing
def mix_cells_numba(
    images: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    masks: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    strip: np.ndarray,
    pixel_mask: np.ndarray,
    out: np.ndarray,
) -> None:
    """Images are N,C,H·W. `strip` is room for one row of `pixel_mask`, which is room for a mask."""
    width = len(strip)
    for i in range(len(out)):
        for y in range(len(rows)):
            if y == 0 or rows[y] != rows[y - 1]:
                cells = masks[i, rows[y]]
                for x in range(width):
                    strip[x] = cells[np.uint64(columns[x])]
            line = pixel_mask[y * width : (y + 1) * width]
            for x in range(width):
                line[x] = strip[x]
        for channel in range(out.shape[1]):
            a, b, mixed = images[first[i], channel], images[second[i], channel], out[i, channel]
            for p in range(len(mixed)):
                from_a, from_b = a[p], b[p]  # reading both lets the compiler vectorise the choice
                mixed[p] = from_a if pixel_mask[p] else from_b
