"""A 3×3 convolution with a quarter of the multiplications, for float32 training on a CPU.

This is F(4×4, 3×3) of Lavin and Gray (2016). A 6×6 tile d and a filter g give the 4×4 outputs
Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A, so the sum over channels is one matrix product for each of 36 places.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.backends.cpu import get_cpu_capability

from augkit._kernels.jit import jit_borrowing

BT = [[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0]]
BT += [[0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1]]
AT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
G = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
GG = torch.kron(G, G)
# Numba knows a tuple's length, and so unrolls the sum over it.
B_ROWS, AT_ROWS, A_ROWS = (
    tuple(map(tuple, np.array(rows, np.float32))) for rows in (BT, AT, np.transpose(AT))
)
PIXELS = 2048  # at a time, so that their tiles stay in the cache


@partial(jit_borrowing, fastmath={"contract"})
def combine(weights: tuple, source: np.ndarray, step: int, out: np.ndarray) -> None:
    """The weighted sum of some stretches of `source`, which start `step` apart."""
    for c in range(len(out)):
        total = weights[0] * source[c]
        for k in range(1, len(weights)):
            total += weights[k] * source[np.uint64(k * step + c)]
        out[c] = total


@jit_borrowing
def spread(matrix: tuple, pixels: np.ndarray, strip: np.ndarray, out: np.ndarray) -> None:
    """M d Mᵀ for each tile d. `pixels` is H·W·N·C, `strip` W·N·C, `out` 6,6,H/4,W/4,N·C."""
    down, across, depth = out.shape[2:]
    for y, i in np.ndindex(down, 6):
        combine(matrix[i], pixels[4 * y * len(strip) :], len(strip), strip)
        for j, x in np.ndindex(6, across):
            combine(matrix[j], strip[4 * x * depth :], depth, out[i, j, y, x])


@jit_borrowing
def gather(matrix: tuple, tiles: np.ndarray, strip: np.ndarray, out: np.ndarray) -> None:
    """The way back: `tiles` is flat, `strip` a sixth as long, and `out` is N,H,W,C."""
    count, height, width, channels = out.shape
    for i in range(4):
        combine(matrix[i], tiles, len(strip), strip)
        for tile, (y, x, n) in enumerate(np.ndindex(height // 4, width // 4, count)):
            for j in range(4):
                place = out[n, 4 * y + i, 4 * x + j]
                combine(matrix[j], strip[tile * channels :], len(strip) // 6, place)


def tiles_of(images: Tensor, matrix: tuple) -> Tensor:
    """N,C,H,W images as 36,tiles,C. Tiles of 6×6 overlap, and reach into a border of zeros."""
    (count, channels, height, width), edge = images.shape, (len(matrix[0]) - 4) // 2
    pixels = images.new_zeros(height + 2 * edge, width + 2 * edge, count, channels)
    pixels[edge : edge + height, edge : edge + width] = images.permute(2, 3, 0, 1)
    out = images.new_empty(6, 6, height // 4, width // 4, count * channels)
    spread(matrix, pixels.view(-1).numpy(), np.empty(pixels[0].numel(), np.float32), out.numpy())
    return out.view(36, -1, channels)


def untile(tiles: Tensor, out: Tensor) -> None:
    flat = tiles.view(-1).numpy()
    gather(AT_ROWS, flat, np.empty(len(flat) // 6, np.float32), out.permute(0, 2, 3, 1).numpy())


def transformed(filters: Tensor) -> Tensor:
    """3,3,C,O filters as 36,C,O."""
    return (GG @ filters.reshape(9, -1)).view(36, *filters.shape[2:])


def empty_like(x: Tensor, channels: int) -> Tensor:
    return x.new_empty(len(x), *x.shape[2:], channels).permute(0, 3, 1, 2).detach()


def in_parts(*batches: Tensor) -> Iterator[tuple[Tensor, ...]]:
    size = max(1, PIXELS // batches[0].shape[2:].numel())
    return zip(*(batch.detach().split(size) for batch in batches), strict=True)


class Winograd(torch.autograd.Function):
    """`F.conv2d(x, weight, padding=1)`, where 4 divides the height and the width."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        u, y = transformed(weight.permute(2, 3, 1, 0)), empty_like(x, len(weight))
        for part, out in in_parts(x, y):
            untile(tiles_of(part, B_ROWS) @ u, out)
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, to_y: Tensor) -> tuple[Tensor | None, Tensor]:
        """Both gradients convolve `to_y`: one with the mirrored filters, and one with x."""
        (x, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad[0]
        u = transformed(weight.permute(2, 3, 0, 1).flip(0, 1))
        to_x, to_u = empty_like(x, x.shape[1]), torch.zeros_like(u)
        for slope, part, out in in_parts(to_y, x, to_x):
            tiles = tiles_of(slope, B_ROWS)
            to_u.baddbmm_(tiles.mT, tiles_of(part, A_ROWS))
            if wanted:
                untile(tiles @ u, out)
        to_weight = (GG.T @ to_u.flatten(1)).view(3, 3, *u.shape[1:]).flip(0, 1)
        return to_x if wanted else None, to_weight.permute(2, 3, 0, 1)


class Conv3x3(nn.Conv2d):
    """A plain layer, which trains by `Winograd` where that is measured to be faster."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.training and gains(x, self.out_channels):
            return Winograd.apply(x, self.weight)
        return super().forward(x)


def gains(x: Tensor, outputs: int) -> bool:
    """Our loops are serial, and bfloat16 is too coarse for the transforms."""
    plain = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    one_core = torch.get_num_threads() == 1 and get_cpu_capability() == "AVX2"
    large = outputs >= 48 and x.numel() > 100_000  # else the transforms cost more than they save
    return plain and one_core and large and x.shape[2] % 4 == x.shape[3] % 4 == 0
