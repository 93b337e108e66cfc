"""The kernels in batched PyTorch, for any device. They give Pillow's pixels, bit for bit.

A kernel takes uint8 N,C,H,W images and their N steps (see steps.py), and returns new images.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from augkit.ops import steps as ids
from augkit.ops.jit import jit
from augkit.ops.steps import COLUMNS, FILL, KERNEL, KERNEL_COUNT, USER

Kernel = Callable[..., Tensor]


def warp(images: Tensor, steps: Tensor) -> Tensor:
    """Each output pixel looks up where it comes from."""
    _, channels, height, width = images.shape
    _, a, b, c, d, e, f, fill = columns(steps)
    y, x = coordinates(images)
    from_x = ((a * x + c) + b * y) >> 16
    from_y = ((d * x + f) + e * y) >> 16
    near_x, near_y = from_x.clamp(0, width - 1), from_y.clamp(0, height - 1)
    index = near_x.add(near_y, alpha=width).long().flatten(2).expand(-1, channels, -1)
    moved = images.flatten(2).gather(2, index).view_as(images)
    return torch.where((near_x == from_x) & (near_y == from_y), moved, fill.byte())


def box(images: Tensor, steps: Tensor) -> Tensor:
    top, left, bottom, right, _, _, fill = columns(steps)[1 : FILL + 1]
    y, x = coordinates(images)
    inside = ((top <= y) & (y < bottom)) & ((left <= x) & (x < right))
    return torch.where(inside, fill.byte(), images)


def bits(images: Tensor, steps: Tensor) -> Tensor:
    """Invert, Solarize and Posterize."""
    threshold, mask = columns(steps)[1:3]
    return torch.where(images >= threshold, ~images, images) & mask.byte()


def autocontrast(images: Tensor, steps: Tensor) -> Tensor:
    """Stretch each channel so that its darkest value is 0 and its brightest 255."""
    pixels, values = images.flatten(2).long(), arange(256, images)
    low, high = pixels.aminmax(dim=2, keepdim=True)
    # `255 / tensor` would multiply by a reciprocal, and differ from Pillow in the last bit.
    scale = torch.full_like(low, 255, dtype=torch.float64) / (high - low).clamp(min=1)
    table = (rounded(values * scale) - rounded(low * scale)).clamp(0, 255).int()
    table = torch.where(high > low, table, values)
    return table.byte().gather(2, pixels).view_as(images)


def equalize(images: Tensor, steps: Tensor) -> Tensor:
    """Map each value to its rank in its channel, which flattens the histogram."""
    pixels = images.flatten(2).long()
    counts = steps.new_zeros(*pixels.shape[:2], 256)
    counts.scatter_add_(2, pixels, steps.new_ones(1).expand_as(pixels))
    darker = counts.cumsum(2, dtype=torch.int32) - counts
    per_value = darker.gather(2, images.flatten(2).amax(2, keepdim=True).long()) // 255
    table = ((darker + (per_value >> 1)) // per_value.clamp(min=1)).clamp(max=255)
    table = torch.where(per_value > 0, table.byte(), arange(256, images).byte())
    return table.gather(2, pixels).view_as(images)


def brightness(images: Tensor, steps: Tensor) -> Tensor:
    return blend(images.new_zeros(1), images, steps)


def contrast(images: Tensor, steps: Tensor) -> Tensor:
    area = images.shape[2] * images.shape[3]
    mean = (grey(images).sum((2, 3), keepdim=True) + area // 2) // area
    return blend(mean, images, steps)


def color(images: Tensor, steps: Tensor) -> Tensor:
    return blend(grey(images), images, steps)


def sharpness(images: Tensor, steps: Tensor) -> Tensor:
    """The dull version is a 3×3 mean with weight 5 in the middle. The border stays as it is."""
    wide = images.short()
    rows = wide[:, :, :-2] + wide[:, :, 1:-1] + wide[:, :, 2:]
    nine = rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
    smooth = images.clone()
    smooth[:, :, 1:-1, 1:-1] = (nine.add(wide[:, :, 1:-1, 1:-1], alpha=4) + 6) // 13
    return blend(smooth, images, steps)


def pair(images: Tensor, steps: Tensor, partners: Tensor) -> Tensor:
    return blend(images, partners, steps)


def blend(start: Tensor, end: Tensor, steps: Tensor) -> Tensor:
    factor = columns(steps)[1].view(torch.float32)
    start = start.float()
    return (start + rounded(factor * (end - start))).clamp(0, 255).byte()


def grey(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images
    red, green, blue = images.int().split(1, dim=1)
    return ((19595 * red + 32768).add(green, alpha=38470).add(blue, alpha=7471)) >> 16


def rounded(product: Tensor) -> Tensor:
    """Stop a compiler from fusing this product into the next sum, which would round differently."""
    return product.clamp(-1e6, 1e6) if torch.compiler.is_compiling() else product


def columns(steps: Tensor) -> tuple[Tensor, ...]:
    """Each column as N,1,1,1, so that it broadcasts over its images."""
    return steps.view(-1, COLUMNS, 1, 1, 1).unbind(1)


def coordinates(images: Tensor) -> tuple[Tensor, Tensor]:
    return arange(images.shape[2], images)[:, None], arange(images.shape[3], images)


def arange(length: int, beside: Tensor) -> Tensor:
    return torch.arange(length, dtype=torch.int32, device=beside.device)


KERNELS: dict[int, Kernel] = {
    ids.WARP: warp,
    ids.BOX: box,
    ids.BITS: bits,
    ids.AUTOCONTRAST: autocontrast,
    ids.EQUALIZE: equalize,
    ids.BRIGHTNESS: brightness,
    ids.CONTRAST: contrast,
    ids.COLOR: color,
    ids.SHARPNESS: sharpness,
    ids.PAIR: pair,
}


def run(images: Tensor, plan: np.ndarray, originals: Tensor, compiled: bool = False) -> Tensor:
    """Carry out N,S,8 steps. SamplePairing's partners come from `originals`.

    The host holds the plan, so it knows which images need which kernel and never asks the device.
    """
    count, depth, _ = plan.shape
    staged = torch.empty(
        count * depth, COLUMNS, dtype=torch.int32, device="cpu", pin_memory=images.is_cuda
    )
    sizes = _sort_by_kernel(plan, staged.numpy())
    groups = [(int(kernel), int(sizes[step, kernel])) for step, kernel in np.argwhere(sizes)]
    lengths = [size for _, size in groups]
    rows = staged[: sum(lengths)].to(images.device, non_blocking=True)
    images = images.clone()
    for (kernel_id, size), steps, chosen in zip(
        groups, rows.split(lengths), rows[:, 0].long().split(lengths), strict=True
    ):
        kernel = _compiled(kernel_id) if compiled else KERNELS[kernel_id]
        partners = [originals.index_select(0, steps[:, 2])] if kernel_id == ids.PAIR else []
        if size == count:
            images = kernel(images, steps, *partners)
        else:
            images.index_copy_(0, chosen, kernel(images.index_select(0, chosen), steps, *partners))
    return images


@cache
def _compiled(kernel_id: int) -> Kernel:
    kernel = torch.compile(KERNELS[kernel_id])

    def call(*tensors: Tensor) -> Tensor:
        for tensor in tensors:  # how many images need a kernel changes with every draw
            torch._dynamo.maybe_mark_dynamic(tensor, 0)
        return kernel(*tensors)

    return call


@jit
def _sort_by_kernel(plan: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Write the steps to `rows` by position, then kernel, with the image's index in column 0.

    Returns how many there are of each position and kernel.
    """
    count, depth, _ = plan.shape
    sizes = np.zeros((depth, KERNEL_COUNT), np.int64)
    for image in range(count):
        for i in range(depth):
            sizes[i, plan[image, i, KERNEL]] += plan[image, i, KERNEL] > USER
    free, total = np.empty_like(sizes), 0
    for i in range(depth):
        for kernel in range(KERNEL_COUNT):
            free[i, kernel] = total
            total += sizes[i, kernel]
    for image in range(count):
        for i in range(depth):
            kernel = plan[image, i, KERNEL]
            if kernel > USER:
                place = free[i, kernel]
                free[i, kernel] += 1
                rows[place, 0] = image
                for column in range(1, COLUMNS):
                    rows[place, column] = plan[image, i, column]
    return sizes
