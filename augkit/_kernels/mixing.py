"""`patchmix.mix_cells` again, in Numba, for speed on a CPU."""

import numpy as np
import torch
from torch import Tensor

from augkit._kernels.jit import jit_borrowing

SAME_SIZE_INTEGER = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def mix_on_cpu(images: Tensor, *plan: np.ndarray) -> Tensor:
    first, second, masks, rows, columns = plan
    bits = SAME_SIZE_INTEGER[images.element_size()]  # pixels are only moved, so any type will do
    source = (
        images.contiguous().view(bits).numpy().reshape(*images.shape[:2], rows.size * columns.size)
    )
    out = np.empty((len(first), *source.shape[1:]), source.dtype)
    scratch = np.empty(len(columns), np.bool_), np.empty(source.shape[2], np.bool_)
    mix_cells_numba(source, first, second, masks, rows, columns, *scratch, out)
    return torch.from_numpy(out.reshape(len(out), *images.shape[1:])).view(images.dtype)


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
